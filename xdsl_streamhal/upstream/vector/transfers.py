"""`vector.transfer_read` and `transfer_write`: their syntax, and what a permutation map says."""

from typing import Any, TypeAlias

from xdsl.dialects import vector
from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, BoolAttr, IndexType, MemRefType, TensorType, VectorType, i1
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap
from xdsl.parser import Parser
from xdsl.utils.exceptions import VerifyException

from xdsl_streamhal.upstream.patching import classmethod_of, stricter_check
from xdsl_streamhal.upstream.syntax import check_types, shape_of, tensor_types

Transfer: TypeAlias = vector.TransferReadOp | vector.TransferWriteOp


def transferred(op: Transfer) -> SSAValue:
    """The vector that is read or written."""
    return op.result if isinstance(op, vector.TransferReadOp) else op.vector


def memory_dimensions(op: Transfer) -> list[int | None]:
    """The dimension of memory along which each dimension of the vector runs, or None where it is broadcast."""
    return _positions(op.permutation_map.data)


def mask_dimensions(op: Transfer) -> list[int]:
    """The dimension of the vector for each dimension of the mask, which is in the order of memory."""
    return _in_memory_order(op.permutation_map.data)


def declared_in_bounds(op: Transfer) -> list[bool]:
    return [bool(each.value.data) for each in op.in_bounds]


def _positions(permutation: AffineMap) -> list[int | None]:
    return [each.position if isinstance(each, AffineDimExpr) else None for each in permutation.results]


def _in_memory_order(permutation: AffineMap) -> list[int]:
    pairs = [(along, dimension) for dimension, along in enumerate(_positions(permutation)) if along is not None]
    return [dimension for _, dimension in sorted(pairs)]


def _mask_type(vec_type: VectorType, perm_map: AffineMap) -> VectorType:
    """MLIR has no 0-d masks."""
    kept, shape, scalable = _in_memory_order(perm_map), shape_of(vec_type), vec_type.scalable_dims.data
    if not kept:
        return VectorType(i1, [1])
    return VectorType(i1, [shape[each] for each in kept], ArrayAttr(scalable[each] for each in kept))


def _verify_transfer(op: Transfer, memory: Any, vector_type: Any, *others: Any) -> None:
    try:
        _stock_verify_transfer(op, memory, vector_type, *others)
    except AssertionError:
        raise VerifyException(f"cannot move {vector_type} to or from {memory}") from None


_stock_verify_transfer = vector.VectorTransferOperation.verify_op
vector.VectorTransferOperation.verify_op = staticmethod(_verify_transfer)  # pyright: ignore
vector.VectorTransferOperation.infer_transfer_op_mask_type = staticmethod(_mask_type)  # pyright: ignore


@stricter_check(vector.TransferWriteOp)
def _check_write(op: vector.TransferWriteOp) -> None:
    check_types("results", op.result_types, tensor_types([op.source]))


@classmethod_of(vector.TransferReadOp, vector.TransferWriteOp)
def parse(cls: Any, parser: Parser) -> Operation:
    """xDSL's drops the attributes that it does not know."""
    is_read = cls is vector.TransferReadOp
    values = []
    if not is_read:
        values.append(parser.parse_unresolved_operand())
        parser.parse_punctuation(",")
    source = parser.parse_unresolved_operand()
    indices = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, lambda: parser.parse_operand(IndexType()))
    if is_read:
        parser.parse_punctuation(",")
        values.append(parser.parse_unresolved_operand())
    mask = parser.parse_unresolved_operand() if parser.parse_optional_punctuation(",") else None
    attributes, start = parser.parse_optional_attr_dict(), parser.pos
    parser.parse_punctuation(":")
    first = parser.parse_type()
    parser.parse_punctuation(",")
    shaped, vector_type = (first, parser.parse_type()) if is_read else (parser.parse_type(), first)
    if not isinstance(shaped, MemRefType | TensorType):
        parser.raise_error("requires memref or ranked tensor type", start)
    if not isinstance(vector_type, VectorType):
        parser.raise_error("requires vector type", start)
    permutation, in_bounds = attributes.get("permutation_map"), attributes.get("in_bounds", ArrayAttr(()))
    if permutation is None and len(shape_of(vector_type)) > max(
        len(shape_of(shaped)) + len(shape_of(shaped.element_type)), 1
    ):
        parser.raise_error("expected a custom permutation_map when rank(source) != rank(destination)", start)
    if not isinstance(permutation, AffineMapAttr | None):
        parser.raise_error("expected permutation_map to be an affine map", start)
    if not isinstance(in_bounds, ArrayAttr) or any(each not in _BOOLEANS for each in in_bounds):
        parser.raise_error("expected in_bounds to be an array of booleans", start)
    resolved_mask, permutation, in_bounds = cls.resolve_attrs(
        parser, attributes, shaped, vector_type, start, start, mask, start
    )
    memory = parser.resolve_operand(source, shaped)
    if is_read:
        padding = parser.resolve_operand(values[0], shaped.element_type)
        op = cls(memory, indices, padding, vector_type, in_bounds, permutation, resolved_mask)
    else:
        value, result = parser.resolve_operand(values[0], vector_type), shaped if shaped.name == "tensor" else None
        op = cls(value, memory, indices, in_bounds, resolved_mask, permutation, result)
    op.attributes.update({name: value for name, value in attributes.items() if name not in op.properties})
    return op


_BOOLEANS = (BoolAttr.from_bool(False), BoolAttr.from_bool(True))
