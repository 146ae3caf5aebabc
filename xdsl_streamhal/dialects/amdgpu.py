"""What IREE's kernels use of MLIR's `amdgpu` dialect."""

from typing import Self

from xdsl.dialects.builtin import BoolAttr, IntegerAttr, IntegerType, MemRefType, UnitAttr, i32, i64
from xdsl.ir import Attribute, Dialect, SSAValue
from xdsl.irdl import (
    irdl_attr_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from xdsl_streamhal.dialects.common.effects import HasOutsideEffect
from xdsl_streamhal.dialects.common.operation import SEGMENTS, IreeOp, op_definition
from xdsl_streamhal.dialects.common.phrases import read, write
from xdsl_streamhal.dialects.rocdl import MfmaPermutationAttr, SchedGroupMaskAttr
from xdsl_streamhal.upstream.keyword_attributes import KeywordAttr
from xdsl_streamhal.upstream.syntax import element_type_of, shape_of, with_entries


@irdl_attr_definition
class AddressSpaceAttr(KeywordAttr):
    """Global memory that is reached through a buffer descriptor."""

    name = "amdgpu.address_space"
    KEYWORDS = ("fat_raw_buffer", "buffer_rsrc", "fat_structured_buffer")


@op_definition
class FatRawBufferCastOp(IreeOp):
    """The same elements, behind a buffer descriptor."""

    name = "amdgpu.fat_raw_buffer_cast"

    source = operand_def(MemRefType)
    validBytes = opt_operand_def(i64)
    cacheSwizzleStride = opt_operand_def(IntegerType(14))
    boundsCheck = prop_def(BoolAttr, default_value=BoolAttr.from_bool(True))
    resetOffset = opt_prop_def(UnitAttr)
    result = result_def(MemRefType)

    irdl_options = SEGMENTS
    traits = traits_def(Pure())
    assembly_format = """$source (`validBytes` `(` $validBytes^ `)`)?
        (`cacheSwizzleStride` `(` $cacheSwizzleStride^ `)`)? (`boundsCheck` `(` $boundsCheck^ `)`)?
        (`resetOffset` $resetOffset^)? attr-dict `:` type($source) `to` type($result)"""

    def __init__(self, source: SSAValue) -> None:
        space = AddressSpaceAttr("fat_raw_buffer")
        assert isinstance(source.type, MemRefType)
        type_ = MemRefType(source.type.element_type, source.type.shape, source.type.layout, space)
        super().__init__(operands=[source, None, None], result_types=[type_])

    def verify_(self) -> None:
        before, after = ((shape_of(each.type), element_type_of(each.type)) for each in (self.source, self.result))
        self.require(before == after, "must keep the shape and the element type")


@irdl_attr_definition
class DppPermAttr(KeywordAttr):
    """Which lane each lane takes its value from."""

    name = "amdgpu.dpp_perm"
    KEYWORDS = (
        *("quad_perm", "row_shl", "row_shr", "row_ror", "wave_shl", "wave_shr", "wave_ror", "wave_rol"),
        *("row_mirror", "row_half_mirror", "row_bcast_15", "row_bcast_31"),
    )


_DPP_DEFAULTS = {
    "row_mask": IntegerAttr(15, i32),
    "bank_mask": IntegerAttr(15, i32),
    "bound_ctrl": BoolAttr.from_bool(False),
}


@op_definition
class DppOp(IreeOp):
    """A value from a nearby lane. A lane that is masked, or has no source and no `bound_ctrl`, keeps the old one."""

    name = "amdgpu.dpp"

    old = operand_def()
    src = operand_def()
    kind = prop_def(DppPermAttr)
    permArgument = opt_prop_def(Attribute)
    row_mask = prop_def(IntegerAttr)
    bank_mask = prop_def(IntegerAttr)
    bound_ctrl = prop_def(BoolAttr)
    result = result_def()

    def __init__(self, old: SSAValue, source: SSAValue, kind: str, argument: Attribute | None = None) -> None:
        properties = {"kind": DppPermAttr(kind), "permArgument": argument, **_DPP_DEFAULTS}
        super().__init__(operands=[old, source], result_types=[source.type], properties=properties)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, names, kind = parser.pos, read(parser, "%%"), parser.parse_keyword_in(DppPermAttr.KEYWORDS)
        argument = read(parser, "A)") if parser.parse_optional_punctuation("(") else ()
        options: dict[str, Attribute] = {}
        while name := parser.parse_optional_keyword_in(_DPP_DEFAULTS):
            with parser.in_parens():
                options[name] = IntegerAttr(parser.parse_integer(), _DPP_DEFAULTS[name].type)
        attributes = parser.parse_optional_attr_dict()
        old, source = parser.resolve_operands(names, read(parser, ":T") * 2, start)
        return with_entries(cls(old, source, kind, *argument), options | attributes)

    def print(self, printer: Printer) -> None:
        write(printer, " % % ", self.old, self.src)
        printer.print_string(self.kind.data + f"({self.permArgument})" * (self.permArgument is not None))
        for name, default in _DPP_DEFAULTS.items():
            if (value := self.properties[name]) != default:
                printer.print_string(f" {name}({str(value).removesuffix(' : i32')})")
        printer.print_op_attributes(self.attributes)
        write(printer, " : T", self.result.type)

    def verify_(self) -> None:
        self.require_types("operands", self.operand_types, [self.result.type] * 2)


@op_definition
class MfmaOp(IreeOp):
    """One lane's share of a subgroup's matrix instruction, without its modifiers."""

    name = "amdgpu.mfma"

    sourceA = operand_def()
    sourceB = operand_def()
    destC = operand_def()
    m = prop_def(IntegerAttr)
    n = prop_def(IntegerAttr)
    k = prop_def(IntegerAttr)
    abid = opt_prop_def(IntegerAttr(0, i32))
    cbsz = opt_prop_def(IntegerAttr(0, i32))
    blocks = opt_prop_def(IntegerAttr(1, i32))
    blgp = opt_prop_def(MfmaPermutationAttr)
    destD = result_def()

    traits = traits_def(Pure())

    def __init__(self, lhs: SSAValue, rhs: SSAValue, total: SSAValue, m: int, n: int, k: int) -> None:
        sizes = {"m": IntegerAttr(m, i32), "n": IntegerAttr(n, i32), "k": IntegerAttr(k, i32)}
        super().__init__(operands=[lhs, rhs, total], result_types=[total.type], properties=sizes)

    @property
    def shape(self) -> str:
        return "x".join(str(each.value.data) for each in (self.m, self.n, self.k))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, sizes = parser.pos, parser.parse_dimension_list()
        if len(sizes) != 3:
            parser.raise_error("expected the sizes MxNxK", start)
        names = read(parser, "% * % + %")
        attributes = parser.parse_optional_attr_dict()
        lhs, rhs, total = parser.resolve_operands(names, read(parser, ": T, T, T"), start)
        return with_entries(cls(lhs, rhs, total, *sizes), attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.shape} ")
        write(printer, "% * % + %", *self.operands)
        printer.print_op_attributes(self.attributes)
        write(printer, " : T, T, T", *self.operand_types)

    def verify_(self) -> None:
        self.require(min(each.value.data for each in (self.m, self.n, self.k)) > 0, "needs positive sizes")
        self.require_types("a result", self.result_types, [self.destC.type])


@op_definition
class LdsBarrierOp(IreeOp):
    """A barrier that orders only the accesses to workgroup memory."""

    name = "amdgpu.lds_barrier"

    traits = traits_def(HasOutsideEffect())
    assembly_format = "attr-dict"

    def __init__(self) -> None:
        super().__init__()


@op_definition
class SchedBarrierOp(IreeOp):
    """Tells the back end which instructions it may move past this point. It orders no threads."""

    name = "amdgpu.sched_barrier"

    opts = prop_def(SchedGroupMaskAttr)

    traits = traits_def(HasOutsideEffect())

    def __init__(self, allowed: str = "none") -> None:
        super().__init__(properties={"opts": SchedGroupMaskAttr(allowed)})

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        read(parser, "allow =")
        return with_entries(cls(SchedGroupMaskAttr.parse_kinds(parser)), parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        printer.print_string(f" allow = {self.opts.data}")
        printer.print_op_attributes(self.attributes)


AmdGpu = Dialect(
    "amdgpu", [DppOp, FatRawBufferCastOp, LdsBarrierOp, MfmaOp, SchedBarrierOp], [AddressSpaceAttr, DppPermAttr]
)
