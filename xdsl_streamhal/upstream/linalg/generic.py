"""What all structured ops share: `ins` and `outs`, and their checks. Also `linalg.generic` with several results."""

from collections.abc import Sequence
from functools import cache
from typing import Any, cast

from xdsl.dialects.builtin import AnyFloat, ArrayAttr, DictionaryAttr, IntegerType, StringAttr
from xdsl.dialects.linalg.abstract_ops import LinalgStructuredOperation
from xdsl.dialects.linalg.attrs import IteratorType, IteratorTypeAttr
from xdsl.dialects.linalg.ops import GenericOp, IndexOp, TransposeOp, YieldOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from xdsl_streamhal.upstream.op_checks import check_once
from xdsl_streamhal.upstream.patching import also_read, amend, classmethod_of, generic_when, stricter_check
from xdsl_streamhal.upstream.syntax import (
    check_types,
    element_type_of,
    parse_arrow_types,
    parse_optional_key,
    parse_properties,
    split_attributes,
    tensor_types,
)

PARALLEL, REDUCTION = IteratorTypeAttr.parallel(), IteratorTypeAttr.reduction()

_ITERATOR_TYPES: dict[str, Attribute] = {str(kind): IteratorTypeAttr(kind) for kind in IteratorType}


def parse_operand_group(parser: Parser, keyword: str) -> Sequence[SSAValue]:
    """Nothing, or `keyword(%a, %b : type, type)`."""
    start = parser.pos
    if not parser.parse_optional_keyword(keyword):
        return ()
    parser.parse_punctuation("(")
    if parser.parse_optional_punctuation(")"):
        return ()
    operands = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)
    parser.parse_punctuation(":")
    types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
    parser.parse_punctuation(")")
    return parser.resolve_operands(operands, types, start)


def parse_ins_and_outs(parser: Parser) -> tuple[Sequence[SSAValue], Sequence[SSAValue]]:
    return parse_operand_group(parser, "ins"), parse_operand_group(parser, "outs")


def print_ins_and_outs(printer: Printer, inputs: Sequence[SSAValue], outputs: Sequence[SSAValue]) -> None:
    for keyword, operands in (("ins", inputs), ("outs", outputs)):
        if operands:
            with printer.delimited(f" {keyword}(", ")"):
                printer.print_list(operands, printer.print_operand)
                printer.print_string(" : ")
                printer.print_list([operand.type for operand in operands], printer.print_attribute)


def parse_trailing_attributes(parser: Parser) -> dict[str, Attribute]:
    return parser.parse_optional_attr_dict() if parse_optional_key(parser, "attrs") else {}


def verify_loop_nest(op: Operation) -> None:
    """xDSL's check that the indexing maps, the shapes and the body's arguments agree."""
    # `linalg.map`, `reduce` and `broadcast` have the members of that class without deriving from it.
    check_once(cast(LinalgStructuredOperation, op), LinalgStructuredOperation.verify_)


amend(GenericOp, verifier=verify_loop_nest)
generic_when(lambda op: len(op.results) > 1, GenericOp)


@cache
def _iterator_types(kinds: ArrayAttr[Attribute]) -> ArrayAttr[Attribute]:
    return ArrayAttr(_ITERATOR_TYPES.get(kind.data, kind) if isinstance(kind, StringAttr) else kind for kind in kinds)


def has_plain_elements(op: Operation) -> bool:
    """Stock xDSL builds the body that a custom form leaves out only for integers and floats."""
    return all(isinstance(element_type_of(each), AnyFloat | IntegerType) for each in op.operand_types)


@stricter_check(GenericOp, TransposeOp)
def check_results(op: LinalgStructuredOperation) -> None:
    """The results are the outputs that are tensors, and the body yields an element for each output."""
    outputs, terminator = op.outputs, op.body.block.last_op
    check_types("results", op.result_types, tensor_types(outputs))
    if not isinstance(terminator, YieldOp):
        raise VerifyException("expects its body to end with 'linalg.yield'")
    check_types("yielded values", terminator.operand_types, [element_type_of(output.type) for output in outputs])


@stricter_check(IndexOp)
def _check_loop_exists(op: IndexOp) -> None:
    parent = op.parent_op()
    while parent and not hasattr(parent, "get_iterator_types"):
        parent = parent.parent_op()
    structured: Any = parent
    if parent is None:
        raise VerifyException("expected parent op with LinalgOp interface")
    if op.dim.value.data not in range(count := len(structured.get_iterator_types())):
        raise VerifyException(f"expected dim ({op.dim.value.data}) to be lower than the number of loops ({count})")


also_read(YieldOp, "($arguments^)? attr-dict `:` type($arguments)")

# xDSL allows it in `linalg.generic` only.
IndexOp.traits._traits = frozenset()


@classmethod_of(GenericOp)
def parse(cls: type[GenericOp], parser: Parser) -> GenericOp:
    start, traits = parser.pos, parser.parse_attribute()
    entries = dict(traits.data) if isinstance(traits, DictionaryAttr) else {}
    kinds = entries.get("iterator_types")
    if "indexing_maps" not in entries or not isinstance(kinds, ArrayAttr):
        parser.raise_error("expected a dictionary with indexing_maps and iterator_types", start)
    entries["iterator_types"] = _iterator_types(kinds)
    entries |= parse_properties(parser) | parser.parse_optional_attr_dict()
    operands = parse_ins_and_outs(parser)
    entries |= parse_trailing_attributes(parser)
    body = parser.parse_region()
    result_types = parse_arrow_types(parser)
    # xDSL also reads several types without parentheses.
    while result_types and parser.parse_optional_punctuation(","):
        result_types.append(parser.parse_type())
    return cls.build(operands=operands, result_types=[result_types], regions=[body], **split_attributes(cls, entries))
