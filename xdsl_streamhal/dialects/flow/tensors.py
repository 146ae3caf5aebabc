"""`flow.tensor.*`: what the host does with whole tensors, between dispatches."""

from collections.abc import Sequence

from xdsl.dialects.builtin import (
    StringAttr,
    TensorType,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import IRDLOperation, operand_def, prop_def, result_def, traits_def, var_operand_def
from xdsl.irdl.declarative_assembly_format import (
    AttributeVariable,
    OperandVariable,
    ParsingState,
    TypeDirective,
    VariadicOperandVariable,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.type import get_element_type_or_self

from xdsl_streamhal.dialects.common.attributes import type_of
from xdsl_streamhal.dialects.common.constraints import INDEX, LOADABLE, PRIMITIVE, STRING, TENSOR, Satisfies, same
from xdsl_streamhal.dialects.common.directives import ATTRIBUTES, Directive, Rows, dims, shaped
from xdsl_streamhal.dialects.common.effects import AllocatesResults, HasOutsideEffect
from xdsl_streamhal.dialects.common.operation import SEGMENTS, IreeOp, op_definition
from xdsl_streamhal.dialects.common.phrases import read, write
from xdsl_streamhal.dialects.common.shapes import (
    MaybeShaped,
    MaybeShapedResult,
    ShapedValue,
    TensorAndElement,
    result_with_dims,
    shaped_operands,
    with_dims,
    with_their_dims,
)
from xdsl_streamhal.dialects.common.traits import TiedTo
from xdsl_streamhal.dialects.iree_tensor_ext import Reinterpretation
from xdsl_streamhal.upstream.syntax import shapes_may_match

_TYPED = Satisfies[Attribute]("a value with a type", lambda attr: type_of(attr) is not None)


class ShapeAware(IreeOp):
    """An op whose fields `…_dims` each give the dynamic dimensions of the tensor in the field `…`."""

    def verify_(self) -> None:
        for name, _ in self.get_irdl_definition().operands:
            if name.endswith("_dims"):
                self.require_dims(getattr(self, name), getattr(self, name.removesuffix("_dims")).type)

    def require_indices(self, what: str, indices: Sequence[SSAValue], tensor: SSAValue) -> None:
        assert isinstance(tensor.type, TensorType)
        self.require_count(what, indices, tensor.type.get_num_dims())

    def require_element(self, element: Attribute, tensor: SSAValue) -> None:
        self.require_types("elements", [element], [get_element_type_or_self(tensor.type)])

    def require_alike(self, first: SSAValue, second: SSAValue) -> None:
        assert isinstance(first.type, TensorType) and isinstance(second.type, TensorType)
        self.require_element(first.type.element_type, second)
        self.require(first.type.get_num_dims() == second.type.get_num_dims(), "needs tensors of one rank")


class TypedValue(Directive):
    """An attribute, whose type is that of the result."""

    value: AttributeVariable
    type: TypeDirective

    def parse(self, parser: Parser, state: ParsingState) -> None:
        start, value = parser.pos, parser.parse_attribute()
        if (type := type_of(value)) is None:
            parser.raise_error("expected a value with a type", start)
        self.value.set(state, value)
        self.type.set(state, [type])

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        write(printer, "A", self.value.get(op))


@op_definition
class TensorConstantOp(IreeOp):
    """A literal tensor, or one that a parameter archive supplies."""

    name = "flow.tensor.constant"

    value = prop_def(_TYPED)
    result = result_def(TENSOR)

    traits = traits_def(Pure())
    custom_directives = (TypedValue,)
    assembly_format = "attr-dict custom<TypedValue>($value, type($result))"

    def __init__(self, value: Attribute) -> None:
        super().__init__(result_types=[type_of(value)], properties={"value": value})

    def verify_(self) -> None:
        self.require(type_of(self.value) == self.result.type, "needs a value of its result's type")


@op_definition
class TensorDynamicConstantOp(IreeOp):
    """A literal tensor whose shape and contents no pass may rely on. Tests of dynamic shapes use it."""

    name = "flow.tensor.dynamic_constant"

    value = prop_def(_TYPED)
    result = result_def(TENSOR)

    assembly_format = "attr-dict $value `->` type($result)"

    def __init__(self, value: Attribute, type: Attribute) -> None:
        super().__init__(result_types=[type], properties={"value": value})

    def verify_(self) -> None:
        literal, type = type_of(self.value), self.result.type
        fits = (
            isinstance(literal, TensorType)
            and literal.element_type == type.element_type
            and shapes_may_match(literal.get_shape(), type.get_shape())
        )
        self.require(fits, f"has a value that is no {type}")


@op_definition
class TensorTieShapeOp(IreeOp):
    """A tensor, with the values of its dynamic dimensions."""

    name = "flow.tensor.tie_shape"

    operand = operand_def(same(TENSOR))
    dynamic_dims = var_operand_def(INDEX)
    result = result_def(same(TENSOR))

    traits = traits_def(Pure())
    assembly_format = f"$operand attr-dict `:` {shaped('result', 'dynamic_dims')}"

    def __init__(self, operand: MaybeShaped) -> None:
        operand = with_dims(operand)
        super().__init__(operands=[*operand], result_types=[operand.value.type])

    def verify_(self) -> None:
        self.require_dims(self.dynamic_dims, self.result.type)


@op_definition
class TensorReshapeOp(Reinterpretation):
    """The elements of a tensor in another shape."""

    name = "flow.tensor.reshape"

    def verify_(self) -> None:
        super().verify_()
        self.require_types("elements", [self.result.type.element_type], [get_element_type_or_self(self.source.type)])


@op_definition
class TensorBitCastOp(Reinterpretation):
    """The bytes of a tensor with another shape and element type."""

    name = "flow.tensor.bitcast"


@op_definition
class TensorLoadOp(ShapeAware):
    """One element of a tensor."""

    name = "flow.tensor.load"

    source = operand_def(TENSOR)
    source_dims = var_operand_def(INDEX)
    indices = var_operand_def(INDEX)
    result = result_def(LOADABLE)

    irdl_options = SEGMENTS
    traits = traits_def(Pure())
    custom_directives = (TensorAndElement,)
    assembly_format = f"""$source (`` `[` $indices^ `]`)? `:` custom<TensorAndElement>(type($source), type($result))
        {dims("source_dims")} {ATTRIBUTES}"""

    def __init__(self, source: MaybeShaped, indices: Sequence[SSAValue] = ()) -> None:
        source = with_dims(source)
        super().__init__(operands=[*source, indices], result_types=[get_element_type_or_self(source.value.type)])

    def verify_(self) -> None:
        super().verify_()
        self.require_element(self.result.type, self.source)


@op_definition
class TensorStoreOp(ShapeAware):
    """A tensor with one element replaced."""

    name = "flow.tensor.store"

    value = operand_def(LOADABLE)
    target = operand_def(same(TENSOR))
    target_dims = var_operand_def(INDEX)
    indices = var_operand_def(INDEX)
    result = result_def(same(TENSOR))

    irdl_options = SEGMENTS
    traits = traits_def(Pure())
    custom_directives = (TensorAndElement,)
    assembly_format = f"""$value `,` $target (`` `[` $indices^ `]`)?
        `:` custom<TensorAndElement>(type($target), type($value)) {dims("target_dims")} {ATTRIBUTES}"""

    def __init__(self, value: SSAValue, target: MaybeShaped, indices: Sequence[SSAValue] = ()) -> None:
        target = with_dims(target)
        super().__init__(operands=[value, *target, indices], result_types=[target.value.type])

    def verify_(self) -> None:
        super().verify_()
        self.require_element(self.value.type, self.target)


class _NewTensor(ShapeAware):
    result_dims = var_operand_def(INDEX)
    result = result_def(TENSOR)

    assembly_format = f"`:` {shaped('result')} {ATTRIBUTES}"

    def __init__(self, result: MaybeShapedResult) -> None:
        type, result_dims = result_with_dims(result)
        super().__init__(operands=[result_dims], result_types=[type])


@op_definition
class TensorAllocaOp(_NewTensor):
    """A tensor of undefined contents, in storage of its own."""

    name = "flow.tensor.alloca"

    traits = traits_def(AllocatesResults())


@op_definition
class TensorEmptyOp(_NewTensor):
    """A tensor of undefined contents."""

    name = "flow.tensor.empty"

    traits = traits_def(Pure())


@op_definition
class TensorSplatOp(ShapeAware):
    """A tensor whose elements are all one value."""

    name = "flow.tensor.splat"

    value = operand_def(PRIMITIVE)
    result_dims = var_operand_def(INDEX)
    result = result_def(TENSOR)

    traits = traits_def(Pure())
    custom_directives = (TensorAndElement,)
    assembly_format = f"""$value `:` custom<TensorAndElement>(type($result), type($value)) {dims("result_dims")}
        {ATTRIBUTES}"""

    def __init__(self, value: SSAValue, result: MaybeShapedResult) -> None:
        type, result_dims = result_with_dims(result)
        super().__init__(operands=[value, result_dims], result_types=[type])

    def verify_(self) -> None:
        super().verify_()
        self.require_element(self.value.type, self.result)


class _SameTensor(ShapeAware):
    operand = operand_def(same(TENSOR))
    operand_dims = var_operand_def(INDEX)
    result = result_def(same(TENSOR))

    traits = traits_def(Pure())


_SAME_TENSOR = f"$operand `:` {shaped('result', 'operand_dims')}"


@op_definition
class TensorCloneOp(_SameTensor):
    """A copy of a tensor."""

    name = "flow.tensor.clone"

    assembly_format = f"{_SAME_TENSOR} {ATTRIBUTES}"

    def __init__(self, operand: MaybeShaped) -> None:
        operand = with_dims(operand)
        super().__init__(operands=[*operand], result_types=[operand.value.type])


class _PlacedTensor(_SameTensor):
    target = prop_def()

    def __init__(self, operand: MaybeShaped, target: Attribute) -> None:
        operand = with_dims(operand)
        super().__init__(operands=[*operand], result_types=[operand.value.type], properties={"target": target})


@op_definition
class TensorBarrierOp(_PlacedTensor):
    """A tensor, which must exist as a whole on the target device."""

    name = "flow.tensor.barrier"

    traits = traits_def(TiedTo("operand"))
    assembly_format = f"{_SAME_TENSOR} `on` $target {ATTRIBUTES}"


@op_definition
class TensorTransferOp(_PlacedTensor):
    """A copy of a tensor on the target device."""

    name = "flow.tensor.transfer"

    assembly_format = f"{_SAME_TENSOR} `to` $target {ATTRIBUTES}"


@op_definition
class TensorEncodeOp(ShapeAware):
    """The elements of a tensor in the layout of another encoding."""

    name = "flow.tensor.encode"

    operand = operand_def(TENSOR)
    operand_dims = var_operand_def(INDEX)
    result_dims = var_operand_def(INDEX)
    result = result_def(TENSOR)

    irdl_options = SEGMENTS
    traits = traits_def(Pure())
    assembly_format = f"$operand `:` {shaped('operand')} `->` {shaped('result')} {ATTRIBUTES}"

    def __init__(self, operand: MaybeShaped, result: MaybeShapedResult) -> None:
        type, result_dims = result_with_dims(result)
        super().__init__(operands=[*with_dims(operand), result_dims], result_types=[type])

    def verify_(self) -> None:
        super().verify_()
        self.require_alike(self.result, self.operand)


@op_definition
class TensorSliceOp(ShapeAware):
    """A copy of a box of a tensor."""

    name = "flow.tensor.slice"

    source = operand_def(TENSOR)
    source_dims = var_operand_def(INDEX)
    start_indices = var_operand_def(INDEX)
    lengths = var_operand_def(INDEX)
    result_dims = var_operand_def(INDEX)
    result = result_def(TENSOR)

    irdl_options = SEGMENTS
    traits = traits_def(Pure())
    assembly_format = f"""$source `[` $start_indices `for` $lengths `]`
        `:` {shaped("source")} `->` {shaped("result")} {ATTRIBUTES}"""

    def __init__(
        self,
        source: MaybeShaped,
        start_indices: Sequence[SSAValue],
        lengths: Sequence[SSAValue],
        result: MaybeShapedResult,
    ) -> None:
        type, result_dims = result_with_dims(result)
        super().__init__(operands=[*with_dims(source), start_indices, lengths, result_dims], result_types=[type])

    def verify_(self) -> None:
        super().verify_()
        self.require_alike(self.result, self.source)
        self.require_indices("start indices", self.start_indices, self.source)
        self.require_indices("lengths", self.lengths, self.source)


class TiedTensor(Directive):
    """`%target as tensor<?xf32>{%n}`: the result of an op that updates its target."""

    target: OperandVariable
    type: TypeDirective
    dims: VariadicOperandVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        # The tie is implied, so IREE takes any name or none.
        if parser.parse_optional_unresolved_operand():
            parser.parse_keyword("as")
        type, extents = read(parser, "TD")
        self.type.set(state, [type])
        self.dims.set(state, extents)

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        target = self.target.get(op)
        write(printer, "% as TD", target, target.type, self.dims.get(op))


TIED_TENSOR = "custom<TiedTensor>(ref($target), type($result), $target_dims)"


@op_definition
class TensorUpdateOp(ShapeAware):
    """A tensor with a box replaced by another tensor."""

    name = "flow.tensor.update"

    target = operand_def(same(TENSOR))
    target_dims = var_operand_def(INDEX)
    start_indices = var_operand_def(INDEX)
    update = operand_def(TENSOR)
    update_dims = var_operand_def(INDEX)
    result = result_def(same(TENSOR))

    irdl_options = SEGMENTS
    traits = traits_def(Pure(), TiedTo("target"))
    custom_directives = (TiedTensor,)
    assembly_format = f"""$update `,` $target `[` $start_indices `]` `:` {shaped("update")}
        `->` {TIED_TENSOR} {ATTRIBUTES}"""

    def __init__(self, update: MaybeShaped, target: MaybeShaped, start_indices: Sequence[SSAValue]) -> None:
        target = with_dims(target)
        super().__init__(operands=[*target, start_indices, *with_dims(update)], result_types=[target.value.type])

    def verify_(self) -> None:
        super().verify_()
        self.require_alike(self.update, self.target)
        self.require_indices("start indices", self.start_indices, self.target)


class TracedValues(Rows):
    ROW = "% : TD"
    BRACKETS = "[]"


@op_definition
class TensorTraceOp(IreeOp):
    """Prints tensors under a key. Traces appear in the order of the program."""

    name = "flow.tensor.trace"

    key = prop_def(STRING)
    values = var_operand_def(TENSOR)
    value_dims = var_operand_def(INDEX)

    irdl_options = SEGMENTS
    traits = traits_def(HasOutsideEffect())
    custom_directives = (TracedValues,)
    assembly_format = f"$key `=` custom<TracedValues>($values, type($values), $value_dims) {ATTRIBUTES}"

    def __init__(self, key: str, values: Sequence[MaybeShaped]) -> None:
        super().__init__(operands=[*shaped_operands(values)], properties={"key": StringAttr(key)})

    @property
    def shaped_values(self) -> list[ShapedValue]:
        return with_their_dims(self.values, self.value_dims)

    def verify_(self) -> None:
        self.require_dims(self.value_dims, *self.values.types)
