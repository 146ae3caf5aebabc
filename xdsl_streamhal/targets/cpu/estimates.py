"""How long the interpreter will take for an op on tensors. A guess that is too high costs only a compilation."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, cast

from xdsl.dialects.builtin import DYNAMIC_INDEX, ShapedType
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap

from xdsl_streamhal.analysis.structured import Structured, structured_form
from xdsl_streamhal.interpreter.loop_nest import accumulations_in, broadcasts
from xdsl_streamhal.upstream.syntax import shape_of

_SECONDS_PER_ELEMENT = 1e-9
_SECONDS_PER_STEP = 1e-5
"""What an op costs however few elements it has."""
_BLAS_SPEEDUP = 40
_HALF_SLOWDOWN = 10
_SLOWDOWNS = {
    **dict.fromkeys(("math.erf", "math.erfc"), 200),
    **dict.fromkeys(("math.fma", "math.ipowi"), 50),
    **dict.fromkeys(("arith.remf", "math.powf", "linalg.softmax"), 10),
}
_SLOWDOWN_OF_MATH = 4
_SEARCHED_PER_STEP = 4
"""`arg_compare` takes a step for each improvement, of which sorted values have as many as elements."""


def interpreted_seconds(op: Operation, most_elements: int) -> float:
    """No operand with dynamic sizes has more than `most_elements`."""
    shaped = [each for each in (*op.operands, *op.results) if isinstance(each.type, ShapedType)]
    if not shaped or op.name.startswith(("tensor.", "iree_tensor_ext.", "scf.")) or op.name == "arith.constant":
        return 0.0
    if form := structured_form(op):
        return _structured_seconds(form, most_elements)
    if op.name.endswith("attention"):
        extents = _extents(op.operands, [each.data for each in cast("Any", op.properties["indexing_maps"])])
        return _points(extents, most_elements, op.operands) * _SECONDS_PER_ELEMENT / _BLAS_SPEEDUP
    body = [each for region in op.regions for each in region.walk()]
    elements = max(_points(shape_of(each.type), most_elements, [each]) for each in shaped)
    seconds = elements * _seconds_per_point([op, *body])
    if op.name == "iree_linalg_ext.arg_compare" or (op.name == "iree_linalg_ext.scan" and _must_scan_in_order(op)):
        steps = _longest(
            shape_of(op.operands[0].type), [cast("Any", op.properties["dimension"]).value.data], most_elements
        )
        seconds += steps * len(body) * _SECONDS_PER_STEP / (1 if op.name.endswith("scan") else _SEARCHED_PER_STEP)
    return seconds


def _must_scan_in_order(op: Operation) -> bool:
    return accumulations_in(op.regions[0].block, 1) is None


def _structured_seconds(form: Structured, most_elements: int) -> float:
    operands, body = (*form.inputs, *form.outputs), list(form.body.walk())
    extents = _extents(operands, form.indexing_maps)
    points, reduced = _points(extents, most_elements, operands), [at for at, is_ in enumerate(form.is_reduction) if is_]
    seconds = points * _seconds_per_point(body)
    if not broadcasts(form.body):
        return points * len(body) * _SECONDS_PER_STEP
    if reduced and accumulations_in(form.body, len(form.inputs)) is None:
        return seconds + _longest(extents, reduced, most_elements) * len(body) * _SECONDS_PER_STEP
    is_contraction = reduced and [each.name for each in body[:2]] == ["arith.mulf", "arith.addf"]
    return points * len(body) * _SECONDS_PER_ELEMENT / _BLAS_SPEEDUP if is_contraction else seconds


def _seconds_per_point(ops: Iterable[Operation]) -> float:
    def slowdown(op: Operation) -> int:
        has_halves = any(getattr(each, "element_type", each).name == "f16" for each in op.result_types)
        return (
            _SLOWDOWNS.get(op.name, _SLOWDOWN_OF_MATH if op.name.startswith("math.") else 1)
            + _HALF_SLOWDOWN * has_halves
        )

    return sum(map(slowdown, ops)) * _SECONDS_PER_ELEMENT


def _extents(operands: Sequence[SSAValue], maps: Sequence[AffineMap]) -> list[int]:
    extents = [DYNAMIC_INDEX] * maps[0].num_dims
    for operand, indexing_map in zip(operands, maps, strict=False):
        for result, size in zip(indexing_map.results, shape_of(operand.type), strict=False):
            if isinstance(result, AffineDimExpr) and size != DYNAMIC_INDEX:
                extents[result.position] = size
    return extents


def _points(extents: Sequence[int], most_elements: int, operands: Sequence[SSAValue]) -> float:
    """All dynamic sizes are taken to be the same, and as large as every operand allows."""
    shapes = [shape_of(each.type) for each in operands]
    limits = (
        (most_elements / max(_static_product(shape), 1)) ** (1 / shape.count(DYNAMIC_INDEX))
        for shape in shapes
        if DYNAMIC_INDEX in shape
    )
    return _static_product(extents) * max(min(limits, default=1), 1) ** extents.count(DYNAMIC_INDEX)


def _longest(extents: Sequence[int], loops: Sequence[int], most_elements: int) -> float:
    """The most points that these of the loops can have."""
    chosen = [extents[each] for each in loops]
    return max(_static_product(chosen), most_elements if DYNAMIC_INDEX in chosen else 0)


def _static_product(sizes: Iterable[int]) -> int:
    return math.prod(size for size in sizes if size != DYNAMIC_INDEX)
