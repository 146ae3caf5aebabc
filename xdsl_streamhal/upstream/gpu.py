"""What the threads of a workgroup use of MLIR's `gpu` dialect: ids, barriers, address spaces and subgroup ops."""

from enum import StrEnum
from typing import Any, ClassVar, Self

from xdsl.dialects import gpu, vector
from xdsl.dialects.builtin import ArrayAttr, IndexType, IntegerAttr, IntegerType, MemRefType, UnitAttr, i1, i32
from xdsl.ir import Attribute, Data, Operation, SSAValue
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    irdl_attr_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from xdsl_streamhal.upstream.definitions import op_definition
from xdsl_streamhal.upstream.keyword_attributes import KeywordAttr
from xdsl_streamhal.upstream.patching import (
    always,
    amend,
    classmethod_of,
    extend,
    generic_when,
    hints_of,
    method_of,
    optional_property,
)
from xdsl_streamhal.upstream.syntax import parse_optional_key, split_attributes, with_entries
from xdsl_streamhal.upstream.vector.reductions import check_kind


@irdl_attr_definition
class AddressSpaceAttr(KeywordAttr):
    """Which threads share a memory."""

    name = "gpu.address_space"
    KEYWORDS = ("global", "workgroup", "private", "constant")


@irdl_attr_definition
class BarrierScopeAttr(KeywordAttr):
    """Which threads meet at a barrier."""

    name = "gpu.barrier_scope"
    KEYWORDS = ("subgroup", "workgroup", "cluster")


@irdl_attr_definition
class ShuffleModeAttr(KeywordAttr):
    """How a shuffle's offset names the other lane."""

    name = "gpu.shuffle_mode"
    KEYWORDS = ("xor", "up", "down", "idx")


class ForallMappingAttr(KeywordAttr):
    KEYWORDS = ("x", "y", "z", *(f"linear_dim_{rank}" for rank in range(10)))


@irdl_attr_definition
class BlockMappingAttr(ForallMappingAttr):
    """Maps a loop of an `scf.forall` to workgroups."""

    name = "gpu.block"


@irdl_attr_definition
class WarpMappingAttr(ForallMappingAttr):
    """Maps a loop of an `scf.forall` to subgroups."""

    name = "gpu.warp"


@irdl_attr_definition
class ThreadMappingAttr(ForallMappingAttr):
    """Maps a loop of an `scf.forall` to threads."""

    name = "gpu.thread"


@irdl_attr_definition
class LaneMappingAttr(ForallMappingAttr):
    """Maps a loop of an `scf.forall` to the lanes of a subgroup."""

    name = "gpu.lane"


WORKGROUP = AddressSpaceAttr("workgroup")
_NUMBERED_WORKGROUP_SPACE = 3


def is_workgroup_memory(type_: Attribute) -> bool:
    space = type_.memory_space if isinstance(type_, MemRefType) else None
    return space == WORKGROUP or (isinstance(space, IntegerAttr) and space.value.data == _NUMBERED_WORKGROUP_SPACE)


class _Unbracketed(str):
    """A keyword in the spelling of stock xDSL and of older releases of MLIR, which is kept in print."""

    @property
    def value(self) -> str:
        return str(self)


@classmethod_of(gpu.DimensionAttr, gpu.AllReduceOpAttr)
def parse_parameter(cls: Any, parser: AttrParser) -> Any:
    """MLIR has moved from `#gpu<dim x>` to `#gpu.dim<x>`, and reduces with all of the vector dialect's kinds."""
    is_bracketed = parser.parse_optional_punctuation("<")
    kinds = [*cls.enum_type, *(vector.CombiningKindFlag if cls is gpu.AllReduceOpAttr else ())]
    word = parser.parse_identifier()
    if (kind := next((each for each in kinds if each == word), None)) is None:
        parser.raise_error(f"expected one of {', '.join(dict.fromkeys(kinds))}, but got '{word}'")
    if is_bracketed:
        parser.parse_punctuation(">")
    return kind if is_bracketed else _Unbracketed(kind)


@method_of(gpu.DimensionAttr, gpu.AllReduceOpAttr)
def print_parameter(self: Data[StrEnum], printer: Printer) -> None:
    printer.print_string(self.data if isinstance(self.data, _Unbracketed) else f"<{self.data}>")


IDS_BY_DIMENSION = (gpu.ThreadIdOp, gpu.BlockIdOp, gpu.BlockDimOp, gpu.GridDimOp, gpu.GlobalIdOp)
_TYPED_IDS = (gpu.SubgroupIdOp, gpu.SubgroupSizeOp, gpu.NumSubgroupsOp)


def axis_of(op: Operation) -> int:
    """0, 1 or 2 for an op that asks about x, y or z."""
    dimension = op.properties["dimension"]
    assert isinstance(dimension, gpu.DimensionAttr)
    return "xyz".index(dimension.data)


def _parse_id(cls: type[IRDLOperation], parser: Parser) -> Operation:
    entries: dict[str, Attribute] = {}
    if cls in IDS_BY_DIMENSION:
        entries["dimension"] = gpu.DimensionAttr(parser.parse_str_enum(gpu.DimensionEnum))
    if parser.parse_optional_keyword("upper_bound"):
        entries["upper_bound"] = IntegerAttr(parser.parse_integer(), IndexType())
    entries |= parser.parse_optional_attr_dict()
    type_ = parser.parse_type() if parser.parse_optional_punctuation(":") else IndexType()
    return cls.create(result_types=[type_], **split_attributes(cls, entries))


def _print_id(op: Operation, printer: Printer) -> None:
    printer.print_string(f" {'xyz'[axis_of(op)]}")
    if isinstance(bound := op.properties.get("upper_bound"), IntegerAttr):
        printer.print_string(f" upper_bound {bound.value.data}")
    printer.print_op_attributes(op.attributes)


for _id_type in (*IDS_BY_DIMENSION, *_TYPED_IDS, gpu.LaneIdOp):
    amend(_id_type, hints={"upper_bound": optional_property(IntegerAttr)}, parse=_parse_id, print=_print_id)
    _id_type.traits.add_trait(Pure())
generic_when(always, *_TYPED_IDS, gpu.LaneIdOp)
# MLIR and stock xDSL have no spelling of a dimension in common.
generic_when(lambda op: isinstance(op.dimension.data, _Unbracketed), *IDS_BY_DIMENSION)


def barrier(*spaces: str) -> gpu.BarrierOp:
    """A barrier that orders these address spaces."""
    return gpu.BarrierOp.create(properties={"address_spaces": ArrayAttr(map(AddressSpaceAttr, spaces))})


def fenced_spaces(op: gpu.BarrierOp) -> list[str]:
    """The address spaces whose accesses the barrier orders. One that names none orders all."""
    spaces: Any = op.properties.get("address_spaces")
    return ["global", "workgroup"] if spaces is None else [each.data for each in spaces]


def barrier_scope(op: gpu.BarrierOp) -> str:
    scope = op.properties.get("scope")
    return scope.data if isinstance(scope, BarrierScopeAttr) else "workgroup"


def _parse_barrier(cls: type[IRDLOperation], parser: Parser) -> Operation:
    entries: dict[str, Attribute] = {}
    if parser.parse_optional_keyword("memfence"):
        entries["address_spaces"] = parser.parse_attribute()
    if parser.parse_optional_keyword("scope"):
        entries["scope"] = BarrierScopeAttr(BarrierScopeAttr.parse_parameter(parser))
    return cls.create(**split_attributes(cls, entries | parser.parse_optional_attr_dict()))


def _print_barrier(op: gpu.BarrierOp, printer: Printer) -> None:
    if (spaces := op.properties.get("address_spaces")) is not None:
        printer.print_string(f" memfence {spaces}")
    if (scope := barrier_scope(op)) != "workgroup":
        printer.print_string(f" scope <{scope}>")
    printer.print_op_attributes(op.attributes)


amend(
    gpu.BarrierOp,
    properties={"address_spaces": optional_property(ArrayAttr[AddressSpaceAttr])},
    hints={"scope": optional_property(BarrierScopeAttr, BarrierScopeAttr("workgroup"))},
    parse=_parse_barrier,
    print=_print_barrier,
)
generic_when(lambda op: "address_spaces" not in op.properties and not hints_of(op), gpu.BarrierOp)


def is_power_of_two(number: int) -> bool:
    return number > 0 and number & (number - 1) == 0


@op_definition
class SubgroupReduceOp(IRDLOperation):
    """Gives each lane the reduction over its cluster: `cluster_size` lanes that lie `cluster_stride` apart."""

    name = "gpu.subgroup_reduce"
    T: ClassVar = VarConstraint("T", AnyAttr())
    value = operand_def(T)
    op = prop_def(gpu.AllReduceOpAttr)
    uniform = opt_prop_def(UnitAttr)
    cluster_size = opt_prop_def(IntegerAttr)
    cluster_stride = prop_def(IntegerAttr, default_value=IntegerAttr(1, i32))
    result = result_def(T)

    def __init__(self, kind: Any, value: SSAValue, size: int | None = None, stride: int = 1) -> None:
        properties = {
            "op": gpu.AllReduceOpAttr(kind),
            "cluster_size": None if size is None else IntegerAttr(size, i32),
            "cluster_stride": IntegerAttr(stride, i32),
        }
        super().__init__(operands=[value], properties=properties, result_types=[value.type])

    def cluster(self, subgroup_size: int) -> tuple[int, int]:
        """Its size and stride."""
        size = subgroup_size if self.cluster_size is None else self.cluster_size.value.data
        return size, self.cluster_stride.value.data

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        kind, value = parser.parse_str_enum(vector.CombiningKindFlag), parser.parse_unresolved_operand()
        is_uniform, cluster = parser.parse_optional_keyword("uniform"), {}
        if parser.parse_optional_keyword("cluster"):
            with parser.in_parens():
                for keyword in ("size", "stride"):
                    if parse_optional_key(parser, keyword):
                        cluster[keyword] = parser.parse_integer()
                        parser.parse_optional_punctuation(",")
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type_ = parser.parse_function_type()
        if type_.inputs != type_.outputs:
            parser.raise_error("expected the operand and the result to have one type")
        op = cls(kind, parser.resolve_operands([value], type_.inputs.data, parser.pos)[0], **cluster)
        op.uniform = UnitAttr() if is_uniform else None
        return with_entries(op, attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.op.data} ")
        printer.print_operand(self.value)
        printer.print_string(" uniform" if self.uniform else "")
        if self.cluster_size is not None:
            size, stride = self.cluster(0)
            printer.print_string(f" cluster(size = {size}{f', stride = {stride}' * (stride != 1)})")
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" : ({self.value.type}) -> {self.result.type}")

    def verify_(self) -> None:
        if self.op.data not in list(vector.CombiningKindFlag):
            raise VerifyException(f"unknown reduction '{self.op.data}'")
        check_kind(self.op.data, self.value.type)
        for what, number in zip(("size", "stride"), self.cluster(1), strict=True):
            if not is_power_of_two(number):
                raise VerifyException(f"cluster {what} {number} is not a power of two")
        if self.cluster_size is None and self.cluster(1)[1] != 1:
            raise VerifyException("cluster stride can only be specified if cluster size is specified")


@op_definition
class ShuffleOp(IRDLOperation):
    """The value of another lane among the first `width`, and whether there is such a lane."""

    name = "gpu.shuffle"
    T: ClassVar = VarConstraint("T", AnyAttr())
    value = operand_def(T)
    offset = operand_def(i32)
    width = operand_def(i32)
    mode = prop_def(ShuffleModeAttr)
    result = result_def(T)
    valid = result_def(i1)

    def __init__(self, mode: str, value: SSAValue, offset: SSAValue, width: SSAValue) -> None:
        properties = {"mode": ShuffleModeAttr(mode)}
        super().__init__(operands=[value, offset, width], properties=properties, result_types=[value.type, i1])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        mode = parser.parse_identifier()
        operands = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        op = cls(mode, *parser.resolve_operands(operands, [parser.parse_type(), i32, i32], parser.pos))
        return with_entries(op, attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.mode.data} ")
        printer.print_list(self.operands, printer.print_operand)
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" : {self.value.type}")


@op_definition
class BallotOp(IRDLOperation):
    """An integer with a bit for each lane of the subgroup, which is set if the lane is here with a true predicate."""

    name = "gpu.ballot"
    predicate = operand_def(i1)
    result = result_def(IntegerType)
    assembly_format = "$predicate attr-dict `:` type($result)"

    def __init__(self, predicate: SSAValue, type: Attribute = i32) -> None:
        super().__init__(operands=[predicate], result_types=[type])


extend(gpu.GPU, AddressSpaceAttr, BarrierScopeAttr, ShuffleModeAttr, BallotOp, ShuffleOp, SubgroupReduceOp)
extend(gpu.GPU, BlockMappingAttr, LaneMappingAttr, ThreadMappingAttr, WarpMappingAttr)
