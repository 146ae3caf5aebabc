"""`stream.tensor.dispatch`, whose signature gives an encoding for each resource."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, SymbolRefAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import IRDLOperation, opt_prop_def, prop_def, traits_def, var_operand_def, var_result_def
from xdsl.irdl.declarative_assembly_format import (
    AttributeVariable,
    ParsingState,
    TypeDirective,
    VariadicOperandVariable,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from xdsl_streamhal.dialects.common.arguments import Tied, columns, tie_array, with_size
from xdsl_streamhal.dialects.common.constraints import INDEX, INTEGERS, TYPES
from xdsl_streamhal.dialects.common.directives import ON, Directive
from xdsl_streamhal.dialects.common.executables import EntryPoints, entry_point_array
from xdsl_streamhal.dialects.common.operation import SEGMENTS, UNTIED, index_array, op_definition, size_count
from xdsl_streamhal.dialects.common.phrases import read, read_extents, write, write_extents
from xdsl_streamhal.dialects.common.ties import (
    parse_result_list,
    parse_tied_type,
    parsed_operands,
    print_one_or_list,
    print_tied_type,
    take_sizes,
)
from xdsl_streamhal.dialects.common.traits import SizedBy, TiedTo
from xdsl_streamhal.dialects.stream.arguments import EncodedTensor, NewTensor, sized_results
from xdsl_streamhal.dialects.stream.base import WORKLOAD, PlacedOp, ProducesOrUpdates
from xdsl_streamhal.dialects.stream.executables import StreamDispatch
from xdsl_streamhal.dialects.stream.traits import TensorPhase
from xdsl_streamhal.dialects.stream.types import DEVICE_RESOURCE, DISPATCH_OPERAND
from xdsl_streamhal.dialects.util.types import UnusedType


class EncodedSignature(Directive):
    """`(tensor<?xf32>{%n} in type{%size}, index) -> tensor<4xf32> in %operand{%size}`"""

    operands: VariadicOperandVariable
    operand_types: TypeDirective
    operand_sizes: VariadicOperandVariable
    operand_encodings: AttributeVariable
    operand_dims: VariadicOperandVariable
    result_types: TypeDirective
    result_sizes: VariadicOperandVariable
    result_encodings: AttributeVariable
    result_dims: VariadicOperandVariable
    ties: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        def parse_operand() -> list[Any]:
            first, extents = read(parser, "TS")
            if parser.parse_optional_keyword("in"):
                return [first, extents, *read(parser, "TS")]
            return [UnusedType(), [], first, extents]

        def parse_result() -> list[Any]:
            encoding = read(parser, "TD in")
            type, tie = parse_tied_type(parser, parsed_operands(state, self.operands), [row[2] for row in inputs])
            return [*encoding, type, read_extents(parser, size_count(type)), tie]

        inputs = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_operand)
        parser.parse_punctuation("->")
        outputs = parse_result_list(parser, parse_result)
        for rows, encodings, dimensions, types, sizes in (
            (inputs, self.operand_encodings, self.operand_dims, self.operand_types, self.operand_sizes),
            (outputs, self.result_encodings, self.result_dims, self.result_types, self.result_sizes),
        ):
            encodings.set(state, ArrayAttr([row[0] for row in rows]))
            dimensions.set(state, [dimension for row in rows for dimension in row[1]])
            types.set(state, [row[2] for row in rows])
            sizes.set(state, [size for row in rows for size in row[3]])
        if outputs:
            self.ties.set(state, index_array(row[4] for row in outputs))

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        assert isinstance(op, TensorDispatchOp)
        dimensions = iter([*op.operand_encoding_dims, *op.result_encoding_dims])
        sizes = iter([*op.operand_sizes, *op.result_sizes])

        def print_one(encoding: Attribute, value: SSAValue, tied: SSAValue | None = None) -> None:
            if not isinstance(encoding, UnusedType):
                write(printer, "TD in ", encoding, take_sizes(dimensions, encoding))
            print_tied_type(printer, value.type, tied)
            write_extents(printer, take_sizes(sizes, value.type))

        with printer.in_parens():
            printer.print_list(zip(op.operand_encodings, op.mixed_operands, strict=True), lambda pair: print_one(*pair))
        printer.print_string(" -> ")
        encodings = op.result_encodings.data
        print_one_or_list(printer, encodings, lambda i: print_one(encodings[i], op.results[i], op.tied_operand(i)))


@op_definition
class TensorDispatchOp(StreamDispatch, PlacedOp):
    """Runs a kernel on whole tensors.

    A tied result is its operand as the kernel leaves it; other users of that operand still see the old contents.
    """

    name = "stream.tensor.dispatch"

    workload = var_operand_def(INDEX)
    mixed_operands = var_operand_def(DISPATCH_OPERAND)
    operand_sizes = var_operand_def(INDEX)
    operand_encodings = prop_def(TYPES)
    operand_encoding_dims = var_operand_def(INDEX)
    result_sizes = var_operand_def(INDEX)
    result_encodings = prop_def(TYPES)
    result_encoding_dims = var_operand_def(INDEX)
    tied_operands = opt_prop_def(INTEGERS)
    results_ = var_result_def(DEVICE_RESOURCE)

    irdl_options = SEGMENTS
    traits = traits_def(TensorPhase(), ProducesOrUpdates(), TiedTo("mixed_operands"), SizedBy("result_sizes"))
    custom_directives = (EntryPoints, EncodedSignature)
    assembly_format = f"""{ON} {WORKLOAD} `(` $mixed_operands `)` attr-dict `:` custom<EncodedSignature>(
        ref($mixed_operands), type($mixed_operands), $operand_sizes, $operand_encodings, $operand_encoding_dims,
        type($results_), $result_sizes, $result_encodings, $result_encoding_dims, $tied_operands)"""

    def __init__(
        self,
        entry_point: SymbolRefAttr | Sequence[SymbolRefAttr],
        workload: Sequence[SSAValue],
        operands: Sequence[EncodedTensor | SSAValue],
        results: Sequence[NewTensor | Tied],
        *,
        affinity: Attribute | None = None,
    ) -> None:
        inputs = {position: each for position, each in enumerate(operands) if isinstance(each, EncodedTensor)}
        outputs = [inputs[each.position] if isinstance(each, Tied) else each for each in results]
        values = [each if isinstance(each, SSAValue) else with_size(each.resource).value for each in operands]
        _, sizes = columns(each.resource for each in inputs.values())
        types, result_sizes = sized_results(results, operands)
        dims, result_dims = ([dim for each in tensors for dim in each.dims] for tensors in (inputs.values(), outputs))
        encodings = [UnusedType() if isinstance(each, SSAValue) else each.type for each in operands]
        super().__init__(
            operands=[workload, values, sizes, dims, result_sizes, result_dims],
            result_types=[types],
            properties={
                "entry_points": entry_point_array(entry_point),
                "operand_encodings": ArrayAttr(encodings),
                "result_encodings": ArrayAttr([each.type for each in outputs]),
                "tied_operands": tie_array(results),
                "affinity": affinity,
            },
        )

    def verify_(self) -> None:
        self.require_sizes("operand", self.operand_sizes, self.mixed_operands.types)
        self.require_sizes("result", self.result_sizes, self.result_types)
        self.require_count("operand encodings", self.operand_encodings, len(self.mixed_operands))
        self.require_count("result encodings", self.result_encodings, len(self.results))
        self.require_dims(self.operand_encoding_dims, *self.operand_encodings)
        self.require_dims(self.result_encoding_dims, *self.result_encodings)
        self.require_valid_ties(len(self.mixed_operands), len(self.results))
        for tie, encoding in zip(self.tie_indices(), self.result_encodings, strict=False):
            if tie != UNTIED:
                self.require_types("a tied result", [encoding], [self.operand_encodings.data[tie]])
        self.require_entry_points(self.workload)
