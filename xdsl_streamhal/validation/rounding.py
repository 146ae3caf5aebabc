"""How far rounding alone can move a result.

Passes reorder sums, fuse multiply-adds and approximate functions. What that does to an output depends on the whole
program, so it is measured: the reference runs again with each inexact step rounded differently.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
from xdsl.interpreter import OpImplResult, PythonValues
from xdsl.ir import Operation, SSAValue

from xdsl_streamhal.analysis.structured import structured_form
from xdsl_streamhal.data.comparison import Tolerance, distance
from xdsl_streamhal.data.elements import Array, element_of_dtype
from xdsl_streamhal.interpreter.buffers import Window
from xdsl_streamhal.interpreter.loop_nest import loop_extents
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.targets.base import Target

_RELATIVE = {"f64": 1e-12, "f32": 3e-5, "f16": 2**-10, "bf16": 2**-7}
"""What is allowed without asking why. That is one step for 16 bits, and nothing for fewer."""
_MARGIN = 4
"""Between the largest change that was measured and the largest that is excused."""
_LONGEST_ORDERED_SUM = 1 << 16

_BASIC = {"arith.addf": np.add, "arith.subf": np.subtract, "arith.mulf": np.multiply, "arith.divf": np.divide}
_EXACT_MATH = {"absf", "ceil", "floor", "round", "roundeven", "trunc", "copysign", "clampf"}
_APPROXIMATE = ("math.", "complex.", "varith.", "vector.fma", "vector.outerproduct", "fusion.")
_SUMS = {
    *(f"vector.{name}" for name in ("contract", "reduction", "multi_reduction", "scan")),
    *(f"iree_linalg_ext.{name}" for name in ("attention", "online_attention", "scan", "fft")),
    "linalg.softmax",
    "gpu.subgroup_reduce",
}


def _finite_median(values: Array) -> float:
    values = values[np.isfinite(values)]
    return float(np.median(values)) if values.size else 0.0


def _magnitudes(values: Array) -> Array:
    return np.abs(values.astype(np.complex128 if values.dtype.kind == "c" else np.float64))


def typical_size(values: Array) -> float:
    magnitudes = _magnitudes(values)
    return _finite_median(magnitudes[magnitudes > 0])


def tolerance_for(expected: Array, rtol: float | None, atol: float | None) -> Tolerance:
    """Where none is given, one that fits the element type and the size of the values."""
    element = element_of_dtype(expected.dtype)
    if element is None or element.kind == "integer":
        return Tolerance(0, 0)
    rtol = _RELATIVE.get(element.name.removeprefix("complex<").removesuffix(">"), 0) if rtol is None else rtol
    return Tolerance(rtol, rtol * typical_size(expected) if atol is None else atol)


def slack_for(expected: Array, reruns: Sequence[Array]) -> Array:
    """The distance that rounding explains, per element, from the same output of runs that rounded differently."""
    changes = [distance(each, expected) for each in reruns if each.shape == expected.shape]
    change = np.max([np.zeros(expected.shape), *changes], axis=0)
    if expected.dtype.kind in "iub":
        return _MARGIN * change
    # A few runs leave some elements nearly still by chance, so each is granted what its peers show.
    with np.errstate(all="ignore"):
        magnitudes = np.nan_to_num(_magnitudes(expected), nan=0, posinf=0)
        shared = np.maximum(_finite_median(change), _finite_median(change / magnitudes) * magnitudes)
    return _MARGIN * np.maximum(change, shared)


@cache
def _step(dtype: np.dtype[Any]) -> float:
    """The relative error of an operation. Libraries for the wide types are off by several steps."""
    element = element_of_dtype(dtype)
    if element is None or element.kind == "integer":
        return 0.0
    return float(ml_dtypes.finfo(dtype).eps) * (8 if element.bits >= 32 else 1)


def _is_narrow(dtype: np.dtype[Any]) -> bool:
    return bool(_step(dtype)) and dtype.itemsize < 4


@dataclass(frozen=True)
class Rounding:
    """Another way to round: errors drawn from a seed, or for the sign 0 none but narrow sums in strict order."""

    seed: int
    sign: int

    def target(self, base: type[Target]) -> type[Target]:
        machine = type("RoundingMachine", (_RoundsDifferently, base.machine_type), {"rounding": self})
        return type(base.__name__, (base,), {"machine_type": machine})


ROUNDINGS = (Rounding(0, 0), *(Rounding(seed, sign) for seed in range(3) for sign in (1, -1)))
"""Each draw comes with its opposite, so that a value near a threshold crosses it in one of the two."""


class _RoundsDifferently(Machine):
    rounding: Rounding

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._errors = np.random.default_rng(self.rounding.seed)

    def _disturbed(self, value: Any, amplitude: float, exact: Array | None = None) -> Any:
        if not isinstance(value, np.ndarray | np.generic) or not _step(value.dtype):
            return value
        error = self.rounding.sign * amplitude * self._errors.uniform(-1, 1, value.shape)
        wide = value.astype(np.complex128 if value.dtype.kind == "c" else np.float64) if exact is None else exact
        moved = np.asarray(wide * (1 + error)).astype(value.dtype)
        is_kept = ~np.isfinite(wide) if exact is None else ~np.isfinite(wide) | (exact == value)
        return np.where(is_kept, value, moved)[()]

    def evaluate(self, op: Operation, args: PythonValues) -> OpImplResult:
        if (summed := self._sum_in(op)) is not None:
            return self._evaluate_sum(op, args, *summed)
        result = super().evaluate(op, args)
        is_approximate = op.name.startswith(_APPROXIMATE) and op.name.partition(".")[2] not in _EXACT_MATH
        if not (is_approximate or op.name in _BASIC) or not result.values or not self.rounding.sign:
            return result
        value, exact = result.values[0], None
        if not isinstance(value, np.ndarray | np.generic):
            return result
        if op.name in _BASIC and value.dtype.itemsize < 8 and all(np.shape(each) == value.shape for each in args):
            # Rounding the exact value anew keeps exact results, and lets no long sum get stuck.
            exact = _BASIC[op.name](*(np.asarray(each, np.float64) for each in args))
        return OpImplResult((self._disturbed(value, _step(value.dtype), exact), *result.values[1:]), None)

    def _sum_in(self, op: Operation) -> tuple[Sequence[SSAValue], Sequence[SSAValue], int] | None:
        """The terms, the accumulators and the length of a sum that the op makes in one go."""
        if op.name not in _SUMS and not op.name.startswith("linalg."):
            return None
        values = self.values_of(op.operands)
        if not all(isinstance(each, np.ndarray | np.generic | Window) for each in values):
            return None
        if op.name in _SUMS:
            is_exact = any(word in str(op.properties.get("kind")) for word in ("max", "min"))
            length = max((size for each in values for size in each.shape), default=1)
            return None if is_exact else (op.operands[:2], op.operands[-1:], length)
        form = structured_form(op)
        if form is None or not any(form.is_reduction):
            return None
        if not any(each.name in ("arith.addf", "arith.mulf", "complex.add") for each in form.body.ops):
            return None
        extents = loop_extents(form.indexing_maps, self.values_of([*form.inputs, *form.outputs]))
        return form.inputs, form.outputs, math.prod(np.compress(form.is_reduction, extents).tolist())

    def _evaluate_sum(
        self, op: Operation, args: PythonValues, terms: Sequence[SSAValue], totals: Sequence[SSAValue], length: int
    ) -> OpImplResult:
        """In another order, the error of a sum grows with its length, and follows its terms where they cancel."""
        accumulator = self.value_of(totals[0])
        dtype = accumulator.element.dtype if isinstance(accumulator, Window) else accumulator.dtype
        if not self.rounding.sign:
            self.longest_ordered_reduction = _LONGEST_ORDERED_SUM * _is_narrow(dtype)
            return super().evaluate(op, args)
        amplitude = _step(dtype) * max(1, math.sqrt(length) / 4)
        disturbed = {each: self._disturbed(self.value_of(each), amplitude) for each in terms}
        with self.frame(self.values_used_in(op) | disturbed):
            result = super().evaluate(op, self.values_of(op.operands))
        for total in self.values_of(totals):
            if isinstance(total, Window):
                total.write(self._disturbed(total.read(), amplitude))
        return OpImplResult(tuple(self._disturbed(each, amplitude) for each in result.values), None)
