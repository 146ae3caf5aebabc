"""`hal.tensor.*`: where the caller's buffers and fences meet the tensors of a program."""

from collections.abc import Sequence

from xdsl.dialects.builtin import (
    TensorType,
    UnitAttr,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.irdl.declarative_assembly_format import (
    AttributeVariable,
    ParsingState,
    TypeDirective,
    VariadicOperandVariable,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from xdsl_streamhal.dialects.common.arguments import flag, string_attr
from xdsl_streamhal.dialects.common.constraints import (
    INDEX,
    STRING,
    TENSOR,
    instance_of,
    same,
)
from xdsl_streamhal.dialects.common.directives import ATTRIBUTES, ON, THEN, Directive, OptionalString, dims, shaped
from xdsl_streamhal.dialects.common.effects import AllocatesResults, HasOutsideEffect, Reads, Writes
from xdsl_streamhal.dialects.common.operation import SEGMENTS, IreeOp, dynamic_dim_count, op_definition
from xdsl_streamhal.dialects.common.phrases import write
from xdsl_streamhal.dialects.common.shapes import MaybeShaped, MaybeShapedResult, result_with_dims, with_dims
from xdsl_streamhal.dialects.common.traits import TiedTo
from xdsl_streamhal.dialects.hal.types import FENCE, BufferType, BufferViewType

_STORAGE = instance_of("a !hal.buffer or a !hal.buffer_view", BufferType | BufferViewType)
_WAIT = f"(`wait` `(` $wait_fence^ `)` {THEN})?"


class TypeAlias(Directive):
    """`tensor<4xui8> as tensor<4xi8>`: what the caller sees, and what the program does. One type stands for both."""

    encoding: AttributeVariable
    type: TypeDirective

    def parse(self, parser: Parser, state: ParsingState) -> None:
        self.encoding.set(state, encoding := parser.parse_type())
        self.type.set(state, [parser.parse_type() if parser.parse_optional_keyword("as") else encoding])

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        encoding, (type,) = self.encoding.get(op), self.type.get(op)
        write(printer, "T" if encoding == type else "T as T", encoding, type)


class _Crossing(IreeOp):
    label = opt_prop_def(STRING, prop_name="name")
    affinity = opt_prop_def()

    custom_directives = (OptionalString, TypeAlias)

    def require_encoding(self, encoding: TensorType, tensor: SSAValue, dynamic_dims: Sequence[SSAValue]) -> None:
        self.require_dims(dynamic_dims, tensor.type)
        self.require(
            dynamic_dim_count(encoding) == len(dynamic_dims),
            f"needs as many dynamic dimensions in {encoding} as in {tensor.type}",
        )


@op_definition
class TensorImportOp(_Crossing):
    """The tensor in a buffer or a buffer view, once the fence is reached. A view must have the encoding's type.

    With `consume`, the caller gives the memory up, and the program may write to it.
    """

    name = "hal.tensor.import"

    source = operand_def(_STORAGE)
    target_encoding = prop_def(TENSOR)
    target_dims = var_operand_def(INDEX)
    consume = opt_prop_def(UnitAttr)
    wait_fence = opt_operand_def(FENCE)
    byte_offset = opt_operand_def(INDEX)
    target = result_def(TENSOR)

    irdl_options = SEGMENTS
    traits = traits_def(Reads("source"), HasOutsideEffect())
    assembly_format = f"""{ON} {_WAIT} (`consume` $consume^)? $source (`offset` `(` $byte_offset^ `)`)?
        custom<OptionalString>($name) `:` type($source) `->` custom<TypeAlias>($target_encoding, type($target))
        {dims("target_dims")} attr-dict"""

    def __init__(
        self,
        source: SSAValue,
        result: MaybeShapedResult,
        name: str | None = None,
        *,
        encoding: Attribute | None = None,
        consume: bool = False,
        wait_fence: SSAValue | None = None,
        byte_offset: SSAValue | None = None,
        affinity: Attribute | None = None,
    ) -> None:
        type, target_dims = result_with_dims(result)
        super().__init__(
            operands=[source, target_dims, wait_fence, byte_offset],
            result_types=[type],
            properties={
                "target_encoding": encoding or type,
                "consume": flag(consume),
                "name": string_attr(name),
                "affinity": affinity,
            },
        )

    def verify_(self) -> None:
        self.require_encoding(self.target_encoding, self.target, self.target_dims)


@op_definition
class TensorExportOp(_Crossing):
    """A tensor as a buffer, or as a buffer view with the encoding's type."""

    name = "hal.tensor.export"

    source = operand_def(TENSOR)
    source_encoding = prop_def(TENSOR)
    source_dims = var_operand_def(INDEX)
    target = result_def(_STORAGE)

    traits = traits_def(AllocatesResults())
    assembly_format = f"""{ON} $source custom<OptionalString>($name)
        `:` custom<TypeAlias>($source_encoding, type($source)) {dims("source_dims")} `->` type($target) attr-dict"""

    def __init__(
        self,
        source: MaybeShaped,
        name: str | None = None,
        *,
        type: Attribute | None = None,
        encoding: Attribute | None = None,
        affinity: Attribute | None = None,
    ) -> None:
        """The result is a buffer view, unless `type` says otherwise."""
        source = with_dims(source)
        super().__init__(
            operands=[*source],
            result_types=[type or BufferViewType()],
            properties={
                "source_encoding": encoding or source.value.type,
                "name": string_attr(name),
                "affinity": affinity,
            },
        )

    def verify_(self) -> None:
        self.require_encoding(self.source_encoding, self.source, self.source_dims)


@op_definition
class TensorAliasOp(IreeOp):
    """A tensor, which is placed in the caller's storage once the fence is reached."""

    name = "hal.tensor.alias"

    source = operand_def(same(TENSOR))
    source_dims = var_operand_def(INDEX)
    storage = operand_def(_STORAGE)
    wait_fence = opt_operand_def(FENCE)
    affinity = opt_prop_def()
    result = result_def(same(TENSOR))

    irdl_options = SEGMENTS
    traits = traits_def(Writes("storage"), TiedTo("source"))
    assembly_format = f"{ON} {_WAIT} $source `:` {shaped('source')} `to` $storage `:` type($storage) attr-dict"

    def __init__(
        self,
        source: MaybeShaped,
        storage: SSAValue,
        *,
        wait_fence: SSAValue | None = None,
        affinity: Attribute | None = None,
    ) -> None:
        source = with_dims(source)
        super().__init__(
            operands=[*source, storage, wait_fence], result_types=[source.value.type], properties={"affinity": affinity}
        )

    def verify_(self) -> None:
        self.require_dims(self.source_dims, self.source.type)


@op_definition
class TensorTransientsOp(IreeOp):
    """A tensor, with storage of the caller's that the temporaries on the way to it may use."""

    name = "hal.tensor.transients"

    source = operand_def(same(TENSOR))
    source_dims = var_operand_def(INDEX)
    storage = operand_def(_STORAGE)
    affinity = opt_prop_def()
    result = result_def(same(TENSOR))

    traits = traits_def(Pure(), TiedTo("source"))
    assembly_format = f"{ON} $source `:` {shaped('source')} `from` $storage `:` type($storage) attr-dict"

    def __init__(self, source: MaybeShaped, storage: SSAValue, *, affinity: Attribute | None = None) -> None:
        source = with_dims(source)
        super().__init__(
            operands=[*source, storage], result_types=[source.value.type], properties={"affinity": affinity}
        )

    def verify_(self) -> None:
        self.require_dims(self.source_dims, self.source.type)


class Joined(Directive):
    """`(%a, %b : type, type)`, which are also the types of the results."""

    sources: VariadicOperandVariable
    source_types: TypeDirective
    result_types: TypeDirective

    def parse(self, parser: Parser, state: ParsingState) -> None:
        with parser.in_parens():
            self.sources.parse(parser, state)
            parser.parse_punctuation(":")
            types = parser.parse_optional_undelimited_comma_separated_list(
                parser.parse_optional_type, parser.parse_type
            )
        self.source_types.set(state, types or [])
        self.result_types.set(state, types or [])

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        with printer.in_parens():
            printer.print_list(self.sources.get(op), printer.print_ssa_value)
            printer.print_string(" : ")
            printer.print_list(op.result_types, printer.print_attribute)


@op_definition
class TensorBarrierOp(IreeOp):
    """Signals a fence once the tensors are computed, and gives them."""

    name = "hal.tensor.barrier"

    sources = var_operand_def(TENSOR)
    signal_fence = operand_def(FENCE)
    results_ = var_result_def(TENSOR)

    traits = traits_def(HasOutsideEffect(), TiedTo("sources"))
    custom_directives = (Joined,)
    assembly_format = f"""`join` `` custom<Joined>($sources, type($sources), type($results_))
        {THEN} $signal_fence `:` type($signal_fence) {ATTRIBUTES}"""

    def __init__(self, sources: Sequence[SSAValue], signal_fence: SSAValue) -> None:
        super().__init__(operands=[sources, signal_fence], result_types=[[each.type for each in sources]])

    def verify_(self) -> None:
        self.require_types("results", self.result_types, self.sources.types)
