"""Tensors that travel with their dynamic dimensions: what constructors take, and the syntax."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from xdsl.dialects.builtin import ShapedType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import IRDLOperation, opt_prop_def, traits_def, var_operand_def, var_result_def
from xdsl.irdl.declarative_assembly_format import ParsingState, TypeDirective
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.type import get_element_type_or_self

from xdsl_streamhal.dialects.common.arguments import Tied
from xdsl_streamhal.dialects.common.constraints import INDEX, INTEGERS
from xdsl_streamhal.dialects.common.directives import Directive
from xdsl_streamhal.dialects.common.operation import SEGMENTS, IreeOp, dynamic_dim_count
from xdsl_streamhal.dialects.common.traits import TiedTo


class ShapedValue(NamedTuple):
    """`%value : tensor<?x?xf32>{%rows, %columns}`"""

    value: SSAValue
    dims: Sequence[SSAValue] = ()


class ShapedResult(NamedTuple):
    """`-> tensor<?x?xf32>{%rows, %columns}`"""

    type: Attribute
    dims: Sequence[SSAValue] = ()


MaybeShaped = SSAValue | ShapedValue
"""An operand. A plain value will do if it has no dynamic dimensions."""

MaybeShapedResult = Attribute | ShapedResult
"""A result. A plain type will do if it has no dynamic dimensions."""


def with_dims(value: MaybeShaped) -> ShapedValue:
    return value if isinstance(value, ShapedValue) else ShapedValue(value)


def result_with_dims(result: MaybeShapedResult) -> ShapedResult:
    return result if isinstance(result, ShapedResult) else ShapedResult(result)


def shaped_operands(operands: Iterable[MaybeShaped]) -> tuple[list[SSAValue], list[SSAValue]]:
    """The values, and the dimensions of all in one list."""
    shaped = [*map(with_dims, operands)]
    return [each.value for each in shaped], [dim for each in shaped for dim in each.dims]


def shaped_results(
    results: Iterable[MaybeShapedResult | Tied], operands: Sequence[MaybeShaped] = ()
) -> tuple[list[Attribute], list[SSAValue]]:
    """The types, and the dimensions of all in one list."""

    def shaped(result: MaybeShapedResult | Tied) -> ShapedResult:
        if not isinstance(result, Tied):
            return result_with_dims(result)
        value, dims = with_dims(operands[result.position])
        return ShapedResult(value.type, dims)

    found = [*map(shaped, results)]
    return [each.type for each in found], [dim for each in found for dim in each.dims]


def with_their_dims(values: Iterable[SSAValue], dims: Iterable[SSAValue]) -> list[ShapedValue]:
    """Hands out the dimensions that an op holds in one list."""
    remaining = iter(dims)
    return [ShapedValue(value, tuple(islice(remaining, dynamic_dim_count(value.type)))) for value in values]


SHAPED_SIGNATURE = """custom<SizedFunctionType>(ref($arguments), type($arguments), $argument_dims,
    type($results_), $result_dims, $tied_operands)"""


class ShapedCall(IreeOp):
    """An op that passes tensors and scalars on, and whose results may be tied to them."""

    arguments = var_operand_def()
    argument_dims = var_operand_def(INDEX)
    result_dims = var_operand_def(INDEX)
    tied_operands = opt_prop_def(INTEGERS)
    results_ = var_result_def()

    irdl_options = SEGMENTS
    traits = traits_def(TiedTo("arguments"))

    @property
    def shaped_arguments(self) -> list[ShapedValue]:
        return with_their_dims(self.arguments, self.argument_dims)

    @property
    def shaped_results(self) -> list[ShapedValue]:
        return with_their_dims(self.results, self.result_dims)

    def dims_of_result(self, position: int) -> Sequence[SSAValue]:
        return self.shaped_results[position].dims

    def require_signature(self) -> None:
        self.require_dims(self.argument_dims, *self.arguments.types)
        self.require_dims(self.result_dims, *self.result_types)
        self.require_valid_ties(len(self.arguments), len(self.results))


class TensorAndElement(Directive):
    """The type of a tensor, which also gives that of one of its elements."""

    tensor: TypeDirective
    element: TypeDirective

    def parse(self, parser: Parser, state: ParsingState) -> None:
        start, type = parser.pos, parser.parse_type()
        if not isinstance(type, ShapedType):
            parser.raise_error("expected a tensor type", start)
        self.tensor.set(state, [type])
        self.element.set(state, [get_element_type_or_self(type)])

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        printer.print_attribute(self.tensor.get(op)[0])
