"""The scalar ops that find one element of an input behind its prologue."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, TypeAlias

from xdsl.builder import Builder
from xdsl.dialects import arith, linalg, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseIntOrFPElementsAttr, FloatAttr, TensorType, f32, i64
from xdsl.ir import Attribute, Operation, SSAValue

from xdsl_streamhal.analysis.sizes import Index
from xdsl_streamhal.dialects.fusion import Input
from xdsl_streamhal.dialects.fusion.steps import NEAREST, Cast, Crop, Form, Resize, Step, Transpose, with_sources
from xdsl_streamhal.transforms.building import INDEX, constant

_Layer: TypeAlias = Sequence[tuple[Any, Form]]
"""One step of each member, and what it reads."""


def _equality(left: SSAValue, right: SSAValue) -> Operation:
    return arith.CmpiOp(left, right, "eq")


class Sampler:
    """Writes into the body of a loop nest over the members of a region. What differs between them comes from tables."""

    def __init__(self, outside: Builder, inside: Builder, lengths: Sequence[int]) -> None:
        self._outside, self._inside, self._lengths = outside, inside, lengths
        self._known: dict[Any, SSAValue] = {}

    def loop_index(self, loop: int) -> Index:
        """Within the member."""
        if loop > 0 or len(self._lengths) == 1:
            return self._index(loop)
        if max(self._lengths) == 1:
            return 0
        firsts = [0, *accumulate(self._lengths[:-1])]
        return self._apply(arith.SubiOp, self._index(0), self._parameter(firsts))

    def element(self, inputs: Sequence[Input], at: Sequence[Index]) -> SSAValue:
        """`inputs` has one for each member. They have the same source, and steps of the same kinds."""
        layers = zip(*(with_sources(read.steps, Form.of(value.type)) for value, read in inputs), strict=True)
        return self._through(inputs[0].value, list(layers), at)

    def _through(self, source: SSAValue, layers: Sequence[_Layer], at: Sequence[Index]) -> SSAValue:
        if not layers:
            op = tensor.ExtractOp(source, [self._value(each) for each in at], Form.of(source.type).element)
            return self._inside.insert(op).result
        *earlier, layer = layers
        step: Step = layer[0][0]
        match step:
            case Cast():
                return self._inside.insert(step.applied_to(self._through(source, earlier, at))).results[0]
            case Transpose(permutation):
                return self._through(source, earlier, [at[permutation.index(each)] for each in range(len(at))])
            case Crop():
                inner = [self._parameter([crop.offsets[d] for crop, _ in layer]) for d in range(len(step.sizes))]
                for d, position in zip(step.kept, at, strict=True):
                    distance = self._product(position, self._parameter([crop.strides[d] for crop, _ in layer]))
                    inner[d] = self._sum(inner[d], distance)
                return self._through(source, earlier, inner)
            case Resize():
                return self._resized(source, earlier, layer, at)

    def _resized(self, source: SSAValue, earlier: Sequence[_Layer], layer: _Layer, at: Sequence[Index]) -> SSAValue:
        changed = [step.changed(form.shape) for step, form in layer]
        sizes: dict[int, tuple[Index, Index]] = {}
        for d in sorted({each for dimensions in changed for each in dimensions}):
            old = self._parameter([form.shape[d] for _, form in layer])
            if old == DYNAMIC_INDEX:
                old = self._outside.insert(tensor.DimOp(source, constant(self._outside, d))).result
            sizes[d] = old, self._parameter([step.shape[d] for step, _ in layer])
        if layer[0][0].mode == NEAREST:
            inner = list(at)
            for d, (old, new) in sizes.items():
                inner[d] = self._apply(arith.DivUIOp, self._product(at[d], old), new)
            return self._through(source, earlier, inner)

        element: Any = layer[0][1].element
        wide = element if element.bitwidth >= 32 else f32

        def interpolated(dimensions: Sequence[int], at: Sequence[Index]) -> SSAValue:
            if not dimensions:
                value = self._through(source, earlier, at)
                return value if wide == element else self._inside.insert(arith.ExtFOp(value, wide)).result
            *first, d = dimensions
            *taps, weight = self._linear_taps(at[d], *sizes[d], wide)
            low, high = (interpolated(first, [*at[:d], tap, *at[d + 1 :]]) for tap in taps)
            rise = self._apply(arith.MulfOp, self._apply(arith.SubfOp, high, low), weight)
            between = self._apply(arith.AddfOp, low, rise)
            if all(isinstance(each, int) for each in sizes[d]):
                return between
            # A size that stays the same is not interpolated: that would spread infinities to their neighbours.
            is_same = self._apply(_equality, *sizes[d])
            return self._apply(arith.SelectOp, is_same, low, between)

        result = interpolated(list(sizes), at)
        return result if wide == element else self._inside.insert(arith.TruncFOp(result, element)).result

    def _linear_taps(self, at: Index, old: Index, new: Index, type: Any) -> tuple[SSAValue, SSAValue, SSAValue]:
        """As `analysis.fusion.resampling.linear_taps`."""
        doubled = self._product(new, 2)
        middle = self._apply(arith.SubiOp, self._product(self._sum(self._product(at, 2), 1), old), new)
        position = self._apply(arith.MaxSIOp, middle, 0)
        low, rest = self._apply(arith.DivUIOp, position, doubled), self._apply(arith.RemUIOp, position, doubled)
        high = self._apply(arith.MinSIOp, self._sum(low, 1), self._sum(old, -1))
        return low, high, self._apply(arith.DivfOp, self._float(rest, type), self._float(doubled, type))

    def _parameter(self, values: Sequence[int]) -> Index:
        """The value for the member that this row belongs to."""
        if len(set(values)) == 1:
            return values[0]
        key = tuple(values)
        if key not in self._known:
            rows = [value for value, length in zip(values, self._lengths, strict=True) for _ in range(length)]
            contents = DenseIntOrFPElementsAttr.from_list(TensorType(i64, [len(rows)]), rows)
            table = self._outside.insert(arith.ConstantOp(contents)).result
            entry = self._inside.insert(tensor.ExtractOp(table, [self._index(0)], i64)).result
            self._known[key] = self._cast(arith.IndexCastOp, entry, INDEX)
        return self._known[key]

    # Each scalar is computed once.

    def _once(self, key: Any, make: Callable[[], Operation]) -> SSAValue:
        if key not in self._known:
            self._known[key] = self._inside.insert(make()).results[0]
        return self._known[key]

    def _index(self, loop: int) -> SSAValue:
        return self._once(("loop", loop), lambda: linalg.ops.IndexOp(loop))

    def _value(self, index: Index) -> SSAValue:
        if isinstance(index, int) and index not in self._known:
            self._known[index] = constant(self._inside, index)
        return self._known[index] if isinstance(index, int) else index

    def _apply(self, op_type: Any, *operands: Index) -> SSAValue:
        return self._once((op_type, *operands), lambda: op_type(*map(self._value, operands)))

    def _cast(self, op_type: Any, value: SSAValue, type: Attribute) -> SSAValue:
        return self._once((op_type, value, type), lambda: op_type(value, type))

    def _float(self, index: Index, type: Any) -> SSAValue:
        if isinstance(index, int):
            return self._once((type, index), lambda: arith.ConstantOp(FloatAttr(float(index), type)))
        return self._cast(arith.SIToFPOp, self._cast(arith.IndexCastOp, index, i64), type)

    def _sum(self, left: Index, right: Index) -> Index:
        if isinstance(left, int) and isinstance(right, int):
            return left + right
        return left if right == 0 else right if left == 0 else self._apply(arith.AddiOp, left, right)

    def _product(self, left: Index, right: Index) -> Index:
        if isinstance(left, int) and isinstance(right, int):
            return left * right
        return left if right == 1 else right if left == 1 else self._apply(arith.MuliOp, left, right)
