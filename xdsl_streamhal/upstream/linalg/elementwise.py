"""`linalg.elementwise`, and xDSL's ops that it has replaced in MLIR, such as `linalg.add`."""

from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, ComplexType, i1
from xdsl.dialects.linalg import ops
from xdsl.ir import Attribute, Region, SSAValue
from xdsl.irdl import prop_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from xdsl_streamhal.upstream.definitions import op_definition
from xdsl_streamhal.upstream.linalg.attributes import ElementwiseKindAttr
from xdsl_streamhal.upstream.linalg.generic import check_results
from xdsl_streamhal.upstream.linalg.named import TableOperation
from xdsl_streamhal.upstream.linalg.scalars import ARITY, ScalarBody
from xdsl_streamhal.upstream.linalg.table import NamedOp, elementwise
from xdsl_streamhal.upstream.patching import classmethod_of, generic_when, stricter_check
from xdsl_streamhal.upstream.syntax import element_type_of, parse_optional_key


@op_definition
class ElementwiseOp(TableOperation):
    """Applies the function `kind` to its inputs, each read through its indexing map."""

    name = "linalg.elementwise"
    kind = prop_def(ElementwiseKindAttr)
    indexing_maps = prop_def(ArrayAttr[AffineMapAttr])

    @classmethod
    def row_for(cls, entries: Mapping[str, Attribute]) -> NamedOp:
        if not isinstance(kind := entries.get("kind"), ElementwiseKindAttr):
            raise VerifyException("requires attribute 'kind'")
        return elementwise(kind.data, ARITY[kind.data])

    @classmethod
    def parse(cls, parser: Parser, **implied: Attribute) -> Any:
        if not implied and parse_optional_key(parser, "kind"):
            implied = {"kind": parser.parse_attribute()}
        return super().parse(
            parser, **(implied or {"kind": ElementwiseKindAttr(ElementwiseKindAttr.parse_parameter(parser))})
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(f" <{self.kind.data}>")
        super().print(printer)


# xDSL's passes match its own classes for `add`, `mul` and a few more, so those ops keep their names.
_KEPT = (ops.AddOp, ops.SubOp, ops.MulOp, ops.MaxOp, ops.MinOp, ops.ExpOp, ops.LogOp, ops.SqrtOp, ops.SelectOp)
stricter_check(ElementwiseOp, *_KEPT)(check_results)


def _mend_body(op_type: Any, function: str) -> None:
    """xDSL adds booleans modulo two where MLIR takes their `or`, and has no body for complex numbers."""
    stock_body = op_type.get_hidden_region

    @classmethod_of(op_type)
    def get_hidden_region(cls: type, inputs: Sequence[SSAValue], outputs: Sequence[SSAValue]) -> Region:
        if not outputs:
            raise VerifyException("expects an output")
        if is_special(outputs[0].type):
            return ScalarBody([*inputs, *outputs]).finish(elementwise(function, 2).compute)
        return stock_body(inputs, outputs)

    def is_special(type: Attribute) -> bool:
        return isinstance(element := element_type_of(type), ComplexType) or (element == i1 and function == "add")

    generic_when(lambda op: any(map(is_special, op.operand_types)), op_type)


for _op_type, _function in ((ops.AddOp, "add"), (ops.SubOp, "sub"), (ops.MulOp, "mul")):
    _mend_body(_op_type, _function)
