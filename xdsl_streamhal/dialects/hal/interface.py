"""`hal.interface.*`: how the kernel of a `hal.executable`, which has no arguments, gets its operands and its grid."""

from collections.abc import Iterable, Sequence

from xdsl.dialects.builtin import ArrayAttr, IntAttr, NoneAttr, ShapedType, StringAttr, i32
from xdsl.ir import Attribute, ParametrizedAttribute, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.irdl.declarative_assembly_format import AttributeVariable, ParsingState
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from xdsl_streamhal.dialects.common.constraints import (
    I32_ATTR,
    INDEX,
    INDEX_ATTR,
    PRIMITIVE,
)
from xdsl_streamhal.dialects.common.directives import Directive, shaped
from xdsl_streamhal.dialects.common.executables import WorkgroupCount, WorkgroupID, WorkgroupSize
from xdsl_streamhal.dialects.common.operation import SEGMENTS, IreeOp, dynamic_dim_count, index_attr, op_definition
from xdsl_streamhal.dialects.common.phrases import read, write
from xdsl_streamhal.dialects.common.shapes import MaybeShapedResult, result_with_dims
from xdsl_streamhal.dialects.hal.flags import DescriptorFlags, LayoutFlags
from xdsl_streamhal.upstream.syntax import parse_optional_key

_DESCRIPTOR_TYPES = ("uniform_buffer", "storage_buffer")


@irdl_attr_definition
class PipelineBindingAttr(ParametrizedAttribute):
    """The kind of one binding of a kernel, and whether the kernel only reads it."""

    name = "hal.pipeline.binding"

    kind: StringAttr
    flags: IntAttr

    def __init__(self, *, read_only: bool = False, indirect: bool = False, kind: str = "storage_buffer") -> None:
        names = DescriptorFlags.NAMES
        super().__init__(StringAttr(kind), IntAttr(read_only * names["ReadOnly"] | indirect * names["Indirect"]))

    @property
    def is_read_only(self) -> bool:
        return bool(self.flags.data & DescriptorFlags.NAMES["ReadOnly"])

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            start, kind = parser.pos, parser.parse_identifier()
            if kind not in _DESCRIPTOR_TYPES:
                parser.raise_error(f"expected {' or '.join(_DESCRIPTOR_TYPES)}", start)
            return StringAttr(kind), IntAttr(
                DescriptorFlags.read(parser) if parser.parse_optional_punctuation(",") else 0
            )

    def print_parameters(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_string(self.kind.data)
            if self.flags.data:
                printer.print_string(", ")
                printer.print_identifier_or_string_literal(DescriptorFlags.spelled(self.flags.data))


@irdl_attr_definition
class PipelineLayoutAttr(ParametrizedAttribute):
    """What a kernel takes: a number of 32-bit constants, and bindings."""

    name = "hal.pipeline.layout"

    bindings: ArrayAttr[PipelineBindingAttr]
    constants: IntAttr
    flags: IntAttr | NoneAttr

    def __init__(self, bindings: Iterable[PipelineBindingAttr], constants: int = 0) -> None:
        super().__init__(ArrayAttr(bindings), IntAttr(constants), NoneAttr())

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        def key(name: str) -> None:
            parser.parse_keyword(name)
            parser.parse_punctuation("=")

        def binding() -> Attribute:
            return parser.parse_optional_attribute() or PipelineBindingAttr.new(
                PipelineBindingAttr.parse_parameters(parser)
            )

        constants, flags = 0, NoneAttr()
        with parser.in_angle_brackets():
            if parse_optional_key(parser, "constants"):
                constants = parser.parse_integer(allow_boolean=False, allow_negative=False)
                parser.parse_punctuation(",")
            key("bindings")
            bindings = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, binding)
            if parser.parse_optional_punctuation(","):
                key("flags")
                flags = IntAttr(LayoutFlags.read(parser))
        return ArrayAttr(bindings), IntAttr(constants), flags

    def print_parameters(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            if self.constants.data:
                printer.print_string(f"constants = {self.constants.data}, ")
            write(printer, "bindings = A", self.bindings)
            if isinstance(self.flags, IntAttr):
                printer.print_string(f", flags = {LayoutFlags.spelled(self.flags.data)}")


class InterfaceLayout(Directive):
    """`layout(<bindings = […]>)`, where the attribute's name may be left out."""

    layout: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        read(parser, "layout(")
        layout = parser.parse_optional_attribute() or PipelineLayoutAttr.new(
            PipelineLayoutAttr.parse_parameters(parser)
        )
        self.layout.set(state, layout)
        parser.parse_punctuation(")")

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        layout = self.layout.get(op)
        assert isinstance(layout, PipelineLayoutAttr)
        printer.print_string("layout")
        with printer.in_parens():
            layout.print_parameters(printer)


_WORKGROUP = "`[` $dimension `]` (`upper_bound` $upper_bound^)? attr-dict `:` type($result)"


@op_definition
class InterfaceWorkgroupIDOp(WorkgroupID):
    """The position of this workgroup along a dimension."""

    name = "hal.interface.workgroup.id"

    upper_bound = opt_prop_def(INDEX_ATTR)

    assembly_format = _WORKGROUP


@op_definition
class InterfaceWorkgroupCountOp(WorkgroupCount):
    """The number of workgroups along a dimension."""

    name = "hal.interface.workgroup.count"

    upper_bound = opt_prop_def(INDEX_ATTR)

    assembly_format = _WORKGROUP


@op_definition
class InterfaceWorkgroupSizeOp(WorkgroupSize):
    """The extent of a workgroup along a dimension."""

    name = "hal.interface.workgroup.size"

    upper_bound = opt_prop_def(INDEX_ATTR)

    assembly_format = _WORKGROUP


@op_definition
class InterfaceConstantLoadOp(IreeOp):
    """One of the constants of the dispatch."""

    name = "hal.interface.constant.load"

    layout = prop_def(PipelineLayoutAttr)
    ordinal = prop_def(INDEX_ATTR)
    alignment = opt_prop_def(INDEX_ATTR)
    values = opt_prop_def(ArrayAttr)
    result = result_def(PRIMITIVE)

    traits = traits_def(Pure())
    custom_directives = (InterfaceLayout,)
    assembly_format = """custom<InterfaceLayout>($layout) `ordinal` `(` $ordinal `)` (`alignment` `(` $alignment^ `)`)?
        (`values` `(` $values^ `)`)? attr-dict `:` type($result)"""

    def __init__(self, layout: PipelineLayoutAttr, ordinal: int, type: Attribute = i32) -> None:
        super().__init__(result_types=[type], properties={"layout": layout, "ordinal": index_attr(ordinal)})

    def verify_(self) -> None:
        ordinal, count = self.ordinal.value.data, self.layout.constants.data
        self.require(0 <= ordinal < count, f"asks for constant {ordinal}, but the layout has {count}")


@op_definition
class InterfaceBindingSubspanOp(IreeOp):
    """A typed view of one of the bindings of the dispatch, from a byte offset on: a dispatch tensor or a memref."""

    name = "hal.interface.binding.subspan"

    layout = prop_def(PipelineLayoutAttr)
    binding = prop_def(INDEX_ATTR)
    byte_offset = opt_operand_def(INDEX)
    dynamic_dims = var_operand_def(INDEX)
    alignment = opt_prop_def(INDEX_ATTR)
    descriptor_flags = opt_prop_def(I32_ATTR)
    result = result_def()

    irdl_options = SEGMENTS
    traits = traits_def(Pure())
    custom_directives = (InterfaceLayout, DescriptorFlags)
    assembly_format = f"""custom<InterfaceLayout>($layout) `binding` `(` $binding `)` (`alignment` `(` $alignment^ `)`)?
        (`offset` `(` $byte_offset^ `)`)? (`flags` `(` custom<DescriptorFlags>($descriptor_flags)^ `)`)? attr-dict
        `:` {shaped("result", "dynamic_dims")}"""

    def __init__(
        self,
        layout: PipelineLayoutAttr,
        binding: int,
        result: MaybeShapedResult,
        byte_offset: SSAValue | None = None,
        *,
        alignment: int | None = None,
    ) -> None:
        type, dynamic_dims = result_with_dims(result)
        super().__init__(
            operands=[byte_offset, dynamic_dims],
            result_types=[type],
            properties={"layout": layout, "binding": index_attr(binding), "alignment": index_attr(alignment)},
        )

    @property
    def dims(self) -> Sequence[SSAValue]:
        """The size of each dynamic dimension."""
        return self.dynamic_dims[: dynamic_dim_count(self.result.type)]

    def verify_(self) -> None:
        type, binding, count = self.result.type, self.binding.value.data, len(self.layout.bindings)
        if isinstance(type, ShapedType):
            self.require_dims(self.dynamic_dims, type)
        self.require(0 <= binding < count, f"asks for binding {binding}, but the layout has {count}")
