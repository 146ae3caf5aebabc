"""Conversions between tensors and memrefs that have a layout or a memory space."""

from xdsl.dialects import bufferization
from xdsl.dialects.builtin import MemRefType, TensorType, UnrankedMemRefType, UnrankedTensorType
from xdsl.ir import Attribute, Operation
from xdsl.irdl import IRDLOperation, base
from xdsl.irdl.declarative_assembly_format import CustomDirective, ParsingState, PrintingState, irdl_custom_directive
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from xdsl_streamhal.upstream.patching import amend, generic_when, has_attributes, optional_property
from xdsl_streamhal.upstream.syntax import check_types, element_type_of, parse_properties, shape_of, shapes_may_match

_TENSOR = base(TensorType) | base(UnrankedTensorType)
_MEMREF = base(MemRefType) | base(UnrankedMemRefType)


def _verify_same_contents(op: Operation) -> None:
    source, target, *_ = *op.operand_types, *op.result_types
    if element_type_of(source) != element_type_of(target) or not shapes_may_match(shape_of(source), shape_of(target)):
        raise VerifyException(f"{source} and {target} differ in shape or element type")


def _verify_materialize(op: bufferization.MaterializeInDestinationOp) -> None:
    _verify_same_contents(op)
    is_tensor = isinstance(op.dest.type, TensorType | UnrankedTensorType)
    check_types("results", op.result_types, [op.dest.type] * is_tensor)


@irdl_custom_directive
class Properties(CustomDirective):
    """`<{memory_space = 1}>`. An op that has one is printed in the generic form."""

    def parse(self, parser: Parser, state: ParsingState) -> None:
        state.properties.update(parse_properties(parser))

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        pass


amend(
    bufferization.AllocTensorOp,
    hints={"memory_space": optional_property(Attribute)},
    syntax=(bufferization.AllocTensorOp.assembly_format or "").replace("attr-dict", "custom<Properties>() attr-dict"),
    directives=[Properties],
)
amend(bufferization.ToTensorOp, types={"tensor": _TENSOR}, verifier=_verify_same_contents)
amend(
    bufferization.ToBufferOp,
    types={"tensor": _TENSOR},
    syntax="$tensor (`read_only` $read_only^)? attr-dict `:` type($tensor) `to` type($memref)",
    verifier=_verify_same_contents,
)
amend(
    bufferization.MaterializeInDestinationOp,
    types={"source": _TENSOR, "dest": _TENSOR | _MEMREF, "result": _TENSOR},
    verifier=_verify_materialize,
)
generic_when(has_attributes, bufferization.ToBufferOp)
