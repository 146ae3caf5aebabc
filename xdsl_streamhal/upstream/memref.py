"""The custom forms of `memref` ops that xDSL reads only generically, or as older releases of MLIR print them."""

from collections.abc import Sequence

from xdsl.dialects import memref
from xdsl.dialects.builtin import (
    I64,
    BoolAttr,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    IndexType,
    IntegerAttr,
    StringAttr,
    TensorType,
    UnitAttr,
    i1,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from xdsl_streamhal.upstream.patching import (
    also_read,
    always,
    amend,
    generic_when,
    hints_of,
    optional_property,
    stricter_check,
)
from xdsl_streamhal.upstream.reshapes import check_cast, check_collapse_shape, check_expand_shape, check_same_elements
from xdsl_streamhal.upstream.syntax import (
    check_index_count,
    element_type_of,
    parse_optional_key,
    shape_of,
    shapes_may_match,
    split_attributes,
)

_ACCESS_HINTS = {"alignment": i64, "nontemporal": i1, "invariant": i1}
_ATOMIC_KINDS = (
    *("addf", "addi", "andi", "assign", "maximumf", "maxnumf", "maxs", "maxu"),
    *("minimumf", "minnumf", "mins", "minu", "mulf", "muli", "ori", "xori"),
)
_ALIGNMENT = {"alignment": optional_property(IntegerAttr[I64])}


def _parse_indices(parser: Parser, delimiter: Parser.Delimiter) -> Sequence[SSAValue]:
    return parser.parse_optional_comma_separated_list(delimiter, lambda: parser.parse_operand(IndexType())) or ()


def _parse_alignment(parser: Parser) -> dict[str, Attribute]:
    return {"alignment": IntegerAttr(parser.parse_integer(), i64)} if parse_optional_key(parser, "alignment") else {}


def _parse_allocation(cls: type[IRDLOperation], parser: Parser) -> Operation:
    operands = [_parse_indices(parser, delimiter) for delimiter in (parser.Delimiter.PAREN, parser.Delimiter.SQUARE)]
    entries = _parse_alignment(parser) | parser.parse_optional_attr_dict()
    parser.parse_punctuation(":")
    return cls.build(operands=operands, result_types=[parser.parse_type()], **split_attributes(cls, entries))


def _print_allocation(op: memref.AllocOp | memref.AllocaOp, printer: Printer) -> None:
    printer.print_operands(op.dynamic_sizes)
    if op.symbol_operands:
        with printer.in_square_brackets():
            printer.print_list(op.symbol_operands, printer.print_operand)
    printer.print_op_attributes(op.attributes)
    printer.print_string(" : ")
    printer.print_attribute(op.memref.type)


def _parse_access(cls: type[IRDLOperation], parser: Parser) -> Operation:
    start, entries = parser.pos, dict[str, Attribute]()
    if cls is memref.AtomicRMWOp:
        entries["kind"] = IntegerAttr(_ATOMIC_KINDS.index(parser.parse_keyword_in(_ATOMIC_KINDS)), i64)
    unresolved: list[UnresolvedOperand] = parser.parse_comma_separated_list(
        parser.Delimiter.NONE, parser.parse_unresolved_operand
    )
    indices = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, lambda: parser.parse_operand(IndexType()))
    while hint := parser.parse_optional_keyword_in(_ACCESS_HINTS):
        with parser.in_parens():
            entries[hint] = IntegerAttr(parser.parse_integer(), _ACCESS_HINTS[hint])
    entries |= parser.parse_optional_attr_dict()
    parser.parse_punctuation(":")
    if cls is memref.AtomicRMWOp:
        signature = parser.parse_function_type()
        types, result_types = signature.inputs.data, signature.outputs.data
    else:
        accessed = parser.parse_type()
        element = [element_type_of(accessed)]
        types, result_types = ([accessed], element) if cls is memref.LoadOp else ([*element, accessed], [])
    operands = [*parser.resolve_operands(unresolved, types, start), *indices]
    return cls.create(operands=operands, result_types=result_types, **split_attributes(cls, entries))


def _print_access(op: memref.LoadOp | memref.StoreOp, printer: Printer) -> None:
    printer.print_string(" ")
    printer.print_list(op.operands[: len(op.operands) - len(op.indices)], printer.print_operand)
    with printer.in_square_brackets():
        printer.print_list(op.indices, printer.print_operand)
    printer.print_op_attributes(op.attributes)
    printer.print_string(" : ")
    printer.print_attribute(op.memref.type)


def _parse_global(cls: type[IRDLOperation], parser: Parser) -> Operation:
    # Stock xDSL needs a visibility.
    entries: dict[str, Attribute] = {"sym_visibility": StringAttr(parser.parse_optional_str_literal() or "public")}
    if parser.parse_optional_keyword("constant"):
        entries["constant"] = UnitAttr()
    entries["sym_name"] = parser.parse_symbol_name()
    parser.parse_punctuation(":")
    entries["type"] = type = parser.parse_type()
    if parser.parse_optional_punctuation("="):
        if parser.parse_optional_keyword("uninitialized"):
            entries["initial_value"] = UnitAttr()
        else:
            parser.parse_keyword("dense")
            contents = TensorType(element_type_of(type), shape_of(type))
            entries["initial_value"] = DenseIntOrFPElementsAttr.parse_with_type(parser, contents)
    entries |= _parse_alignment(parser) | parser.parse_optional_attr_dict()
    return cls.create(**split_attributes(cls, entries))


def _verify_copy(op: memref.CopyOp) -> None:
    source, target = op.operand_types
    if not shapes_may_match(shape_of(source), shape_of(target)):
        raise VerifyException("Expected source and destination to have the same shape.")
    if element_type_of(source) != element_type_of(target):
        raise VerifyException("Expected source and destination to have the same element type.")


@stricter_check(memref.AtomicRMWOp)
def _check_atomic(op: memref.AtomicRMWOp) -> None:
    check_index_count(op.indices, op.memref.type)
    if op.kind.value.data not in range(len(_ATOMIC_KINDS)):
        raise VerifyException(f"has the unknown kind {op.kind.value.data}")


stricter_check(memref.CastOp, memref.MemorySpaceCastOp)(check_cast)
stricter_check(memref.CollapseShapeOp)(check_collapse_shape)
stricter_check(memref.ExpandShapeOp)(check_expand_shape)
stricter_check(memref.ReinterpretCastOp)(check_same_elements)
for _op_type in (memref.AllocOp, memref.AllocaOp):
    amend(_op_type, parse=_parse_allocation, print=_print_allocation)
for _op_type in (memref.CastOp, memref.MemorySpaceCastOp):
    amend(_op_type, syntax="$source attr-dict `:` type($source) `to` type($dest)")
amend(memref.StoreOp, hints=_ALIGNMENT, parse=_parse_access, print=_print_access)
amend(
    memref.LoadOp,
    hints=_ALIGNMENT | {"invariant": optional_property(BoolAttr)},
    parse=_parse_access,
    print=_print_access,
)
amend(memref.AtomicRMWOp, parse=_parse_access)
amend(
    memref.CopyOp,
    syntax="$source `,` $destination attr-dict `:` type($source) `to` type($destination)",
    verifier=_verify_copy,
)
amend(memref.RankOp, syntax="$source attr-dict `:` type($source)")
amend(memref.ExtractAlignedPointerAsIndexOp, syntax="$source `:` type($source) `->` type($aligned_pointer) attr-dict")
amend(
    memref.GlobalOp,
    properties={
        "sym_visibility": optional_property(StringAttr),
        "initial_value": optional_property(UnitAttr | DenseIntOrFPElementsAttr | DenseResourceAttr),
    },
    parse=_parse_global,
)
also_read(memref.DimOp, "attr-dict $source `,` $index `:` type($source)")
generic_when(lambda op: op.alignment is not None, memref.AllocOp, memref.AllocaOp)
generic_when(lambda op: hints_of(op) or op.properties.get("nontemporal"), memref.LoadOp, memref.StoreOp)
generic_when(
    always, memref.CastOp, memref.MemorySpaceCastOp, memref.CopyOp, memref.RankOp, memref.ExtractAlignedPointerAsIndexOp
)
