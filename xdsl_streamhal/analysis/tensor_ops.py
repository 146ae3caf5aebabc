"""What kind of work an op on tensors is, as far as forming dispatches cares."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from enum import Enum, auto

from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseIntOrFPElementsAttr, IndexType
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap

from xdsl_streamhal.analysis.host_code import is_tensor
from xdsl_streamhal.analysis.sizes import TYPICAL_DIMENSION
from xdsl_streamhal.analysis.structured import Structured, structured_form
from xdsl_streamhal.data.elements import element_of
from xdsl_streamhal.upstream.constants import constant_integer, splat_bytes
from xdsl_streamhal.upstream.syntax import shape_of

Reshape = tensor.ExpandShapeOp | tensor.CollapseShapeOp | tensor.CastOp

_COMPUTING_DIALECTS = ("arith", "math", "complex", "linalg", "tensor", "fusion", "iree_linalg_ext", "iree_encoding")
_MOST_INLINED_BYTES = 256
_MOST_LISTED_ELEMENTS = 64
_WIDENINGS = ("arith.extf", "arith.extsi", "arith.extui", "arith.sitofp", "arith.uitofp", "arith.index_cast")
_DIVISIONS = ("divsi", "divui", "remsi", "remui", "floordivsi", "ceildivsi", "ceildivui")
_COSTLY = 20
CHEAP = 4
"""So many operations for each element may be repeated, to spare a trip through memory."""


class Role(Enum):
    FREE = auto()
    """Made of no other tensor, at next to no cost. Each dispatch that needs it makes its own."""
    VIEW = auto()
    """Another way to read a tensor: a reshape, slice, transpose, broadcast or widening. It too is repeated."""
    ELEMENTWISE = auto()
    REDUCTION = auto()
    CONTRACTION = auto()
    """A reduction that uses each element of an operand for many results, as matmuls, convolutions and pools do."""
    OTHER = auto()


def computes_tensors(op: Operation) -> bool:
    """Whether the op makes tensors from values, and does nothing else."""
    if not op.results or not all(map(is_tensor, op.results)) or any(each.type.name == "memref" for each in op.operands):
        return False
    if isinstance(op, arith.SelectOp):
        return is_tensor(op.cond)
    return op.name.partition(".")[0] in _COMPUTING_DIALECTS or op.name == "scf.forall"


def updated_operands(op: Operation) -> Sequence[SSAValue]:
    """For an op that works in place, the operand that each result starts as."""
    if isinstance(op, tensor.InsertSliceOp):
        return [op.dest]
    is_in_place = op.name in ("iree_linalg_ext.scatter", "iree_linalg_ext.sort", "iree_linalg_ext.fft")
    return op.operands[-len(op.results) :] if is_in_place else ()


def typical_count(shape: Sequence[int]) -> int:
    return math.prod(TYPICAL_DIMENSION if size == DYNAMIC_INDEX else size for size in shape)


def typical_bytes(value: SSAValue) -> int:
    return element_of(value.type).byte_length(typical_count(shape_of(value.type)))


def loops_in(indexing_map: AffineMap) -> set[int]:
    return set().union(*(result.used_dims() for result in indexing_map.results))


def loop_sizes(form: Structured) -> list[int]:
    sizes = [DYNAMIC_INDEX] * len(form.is_reduction)
    for operand, indexing_map in zip((*form.inputs, *form.outputs), form.indexing_maps, strict=True):
        for result, size in zip(indexing_map.results, shape_of(operand.type), strict=False):
            if isinstance(result, AffineDimExpr) and size != DYNAMIC_INDEX:
                sizes[result.position] = size
    return sizes


def reads_once(form: Structured, position: int) -> bool:
    """Whether each point of the loops has an element of that operand to itself."""
    own = {each.position for each in form.indexing_maps[position].results if isinstance(each, AffineDimExpr)}
    return all(size == 1 or loop in own for loop, size in enumerate(loop_sizes(form)))


def _inner_ops(op: Operation) -> Iterator[Operation]:
    return (each for region in op.regions for each in region.walk() if each.next_op is not None)


def cost_per_element(op: Operation) -> int:
    """Roughly, in operations."""
    names = (each.name for each in _inner_ops(op) if each.name not in ("arith.constant", "linalg.index", *_WIDENINGS))
    return sum(_COSTLY if name.startswith(("math.", "arith.div", "arith.rem")) else 1 for name in names)


def may_fault(op: Operation) -> bool:
    """Whether the values of its operands can make the op fail."""

    def is_unsafe(inner: Operation) -> bool:
        dialect, _, name = inner.name.partition(".")
        if name in _DIVISIONS:
            return constant_integer(inner.operands[1]) in (None, 0, -1)
        if name in ("extract_slice", "insert_slice", "parallel_insert_slice", "expand_shape", "pad", "pack", "unpack"):
            return any(isinstance(each, IndexType) for each in inner.operand_types)
        return dialect in ("cf", "iree_linalg_ext") or name in ("extract", "insert", "gather", "scatter", "reshape")

    return any(map(is_unsafe, op.walk()))


def _is_small_literal(op: arith.ConstantOp) -> bool:
    value = op.value
    if not isinstance(value, DenseIntOrFPElementsAttr):
        return False
    return splat_bytes(value) is not None or typical_bytes(op.result) <= _MOST_INLINED_BYTES


def _role_of_parallel(op: Operation, form: Structured) -> Role:
    operands, inner = (*form.inputs, *form.outputs), list(_inner_ops(op))
    read = [each for each, argument in zip(operands, form.body.args, strict=True) if argument.first_use]
    tensors = [each for each in (*read, *(value for step in inner for value in step.operands)) if is_tensor(each)]
    if len(op.results) > 1:
        return Role.ELEMENTWISE
    if not tensors:
        return Role.FREE if cost_per_element(op) <= 2 * CHEAP else Role.ELEMENTWISE
    is_no_narrower = element_of(op.results[0].type).bits >= element_of(tensors[0].type).bits
    is_view = len(tensors) == 1 and is_no_narrower and all(each.name in _WIDENINGS for each in inner)
    return Role.VIEW if is_view else Role.ELEMENTWISE


def role_of(op: Operation) -> Role | None:
    """None for an op that the host runs."""
    if not computes_tensors(op):
        return None
    if isinstance(op, arith.ConstantOp):
        return Role.FREE if _is_small_literal(op) else None
    if isinstance(op, tensor.FromElementsOp):
        return Role.FREE if len(op.operands) <= _MOST_LISTED_ELEMENTS else Role.OTHER
    if isinstance(op, tensor.EmptyOp | tensor.SplatOp):
        return Role.FREE
    if isinstance(op, Reshape | tensor.ExtractSliceOp):
        return Role.VIEW
    if op.name in ("tensor.pad", "tensor.generate"):
        return Role.ELEMENTWISE
    if (form := structured_form(op)) is None:
        return Role.REDUCTION if op.name == "linalg.softmax" else Role.OTHER
    reduced = {loop for loop, is_reduction in enumerate(form.is_reduction) if is_reduction}
    if not reduced:
        return _role_of_parallel(op, form)
    shared = (place for place in range(len(form.inputs)) if not reads_once(form, place))
    return Role.CONTRACTION if any(loops_in(form.indexing_maps[each]) & reduced for each in shared) else Role.REDUCTION
