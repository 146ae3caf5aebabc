"""Smaller programs with smaller tensors. Axes that must have one size shrink together."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias, cast

import numpy as np
from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase, TensorType, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr
from xdsl.rewriter import Rewriter
from xdsl.utils.disjoint_set import DisjointSet

from xdsl_streamhal.analysis.structured import Structured, structured_form
from xdsl_streamhal.data.elements import Array
from xdsl_streamhal.dialects import util
from xdsl_streamhal.reduction.drafts import Draft, Edit, literal
from xdsl_streamhal.reduction.specimens import Specimen

_Axis: TypeAlias = tuple[SSAValue, int]
_SMALL = 4
_Slice = tensor.ExtractSliceOp | tensor.InsertSliceOp


def _part_of(op: _Slice) -> SSAValue:
    return op.result if isinstance(op, tensor.ExtractSliceOp) else op.source


def _kept_dimensions(op: _Slice) -> list[int]:
    """For each axis of the slice, that of the whole. A slice may leave out those of size 1."""
    sizes = iter(enumerate(op.static_sizes.get_values()))
    shape = cast(TensorType[Attribute], _part_of(op).type).get_shape()
    return [next(index for index, size in sizes if size == wanted) for wanted in shape]


class _Axes:
    """Which axes of a function's tensors are equal, and which follow from others."""

    def __init__(self, values: Mapping[SSAValue, Array], ops: Sequence[Operation]) -> None:
        self.sizes = {(name, axis): size for name, value in values.items() for axis, size in enumerate(value.shape)}
        self._values, self._equal = values, DisjointSet([*self.sizes])
        self._rules: list[tuple[_Axis, Sequence[_Axis], Callable[..., int]]] = []
        for op in ops:
            if all(each in values for each in (*op.operands, *op.results) if isinstance(each.type, TensorType)):
                self._relate(op)

    def _of(self, value: SSAValue) -> list[_Axis]:
        return [(value, axis) for axis in range(self._values[value].ndim)] if value in self._values else []

    def _join(self, axes: Sequence[_Axis]) -> None:
        for one, other in itertools.pairwise(axes):
            self._equal.union(one, other)

    def _relate(self, op: Operation) -> None:
        if form := structured_form(op):
            self._relate_loops(op, form)
        elif isinstance(op, tensor.PadOp):
            for inner, outer in zip(self._of(op.source), self._of(op.result), strict=True):
                if padding := self.sizes[outer] - self.sizes[inner]:
                    self._rules.append((outer, [inner], lambda size, padding=padding: size + padding))
                    self._rules.append((inner, [outer], lambda size, padding=padding: size - padding))
                else:
                    self._join([inner, outer])
        elif isinstance(op, tensor.CollapseShapeOp | tensor.ExpandShapeOp):
            flat, split = (op.result, op.src) if isinstance(op, tensor.CollapseShapeOp) else (op.src, op.result)
            for index, group in enumerate(op.reassociation):
                parts = [(split, each.value.data) for each in group if self.sizes[split, each.value.data] != 1]
                if len(parts) > 1:
                    self._rules.append(((flat, index), parts, lambda *sizes: math.prod(sizes)))
                else:
                    self._join([(flat, index), *parts])
        elif isinstance(op, _Slice):
            whole = op.source if isinstance(op, tensor.ExtractSliceOp) else op.dest
            for part, dimension in zip(self._of(_part_of(op)), _kept_dimensions(op), strict=True):
                self._join([part, (whole, dimension)] * (self.sizes[part] == self.sizes[whole, dimension]))
            if isinstance(op, tensor.InsertSliceOp):
                self._relate_alike([op.dest, op.result])
        else:
            self._relate_alike([*op.operands, *op.results])

    def _relate_alike(self, values: Sequence[SSAValue]) -> None:
        """For ops of which we know nothing: tensors of one shape match axis by axis, and others by size."""
        is_one_shape = len({self._values[each].shape for each in values if self._of(each)}) == 1
        alike = defaultdict[int, list[_Axis]](list)
        for axis in (axis for each in values for axis in self._of(each)):
            alike[axis[1] if is_one_shape else self.sizes[axis]].append(axis)
        for axes in alike.values():
            self._join(axes)

    def _relate_loops(self, op: Operation, form: Structured) -> None:
        operands = zip((*form.inputs, *form.outputs), form.indexing_maps, strict=True)
        indexed = [pair for value, map_ in operands for pair in zip(self._of(value), map_.results, strict=False)]
        loops = dict[int, _Axis]()
        for axis, index in indexed:
            if isinstance(index, AffineDimExpr):
                self._join([axis, loops.setdefault(index.position, axis)])
        for axis, index in indexed:
            if not isinstance(index, AffineDimExpr) and len(loops) == len(form.is_reduction):
                self._rules.append((axis, [loops[each] for each in sorted(loops)], partial(_reach, index)))
        for pair in zip(form.outputs, op.results, strict=False):
            self._relate_alike(pair)

    def classes(self) -> list[_Axis]:
        """One of each set of equal axes, the longest first."""
        roots = dict.fromkeys(self._equal.find(each) for each, size in self.sizes.items() if size > 1)
        return sorted(roots, key=lambda each: -self.sizes[each])

    def resized(self, wanted: Mapping[_Axis, int]) -> dict[_Axis, int] | None:
        find, sizes, is_changing = self._equal.find, self.sizes | dict(wanted), True
        while is_changing:
            is_changing = False
            for target, sources, rule in self._rules:
                if any(sizes[find(each)] < self.sizes[each] for each in sources):
                    size = rule(*(sizes[find(each)] for each in sources))
                    if size < 1:
                        return None
                    if size < sizes[find(target)]:
                        sizes[find(target)], is_changing = size, True
        return {each: sizes[find(each)] for each in self.sizes}

    def free(self) -> list[_Axis]:
        derived = {self._equal.find(target) for target, _, _ in self._rules}
        return [each for each in self.classes() if each not in derived]


def _reach(index: AffineExpr, *extents: int) -> int:
    return index.eval([each - 1 for each in extents], []) + 1


def _retyped(value: SSAValue, shape: Sequence[int]) -> TensorType[Attribute]:
    old = cast(TensorType[Attribute], value.type)
    sizes = [was if was == DYNAMIC_INDEX else size for was, size in zip(old.get_shape(), shape, strict=True)]
    return TensorType(old.element_type, sizes, old.encoding)


def _shrunk(specimen: Specimen, sizes: Mapping[_Axis, int], keeps_end: bool) -> Draft:
    """Inputs and constants keep their first elements, or their last."""
    draft = Draft(specimen)
    for original, value in specimen.trace.values.items():
        if (shape := tuple(sizes[original, axis] for axis in range(value.ndim))) == value.shape:
            continue
        old, part = draft.copies[original], tuple(slice(-size, None) if keeps_end else slice(size) for size in shape)
        is_literal = isinstance(old.owner, arith.ConstantOp | util.UnfoldableConstantOp)
        if is_literal and (constant := literal(value[part], _retyped(old, shape))):
            cast(Operation, old.owner).properties["value"] = constant.value
        new = Rewriter.replace_value_with_new_type(old, _retyped(old, shape))
        if old in draft.inputs:
            draft.inputs[new] = np.array(np.asarray(draft.inputs.pop(old))[part])
    for original, op in draft.ops.items():
        if isinstance(original, _Slice) and isinstance(op, _Slice):
            static, shape = [*op.static_sizes.get_values()], cast(Any, _part_of(op).type).get_shape()
            for dimension, size in zip(_kept_dimensions(original), shape, strict=True):
                static[dimension] = size
            op.static_sizes = DenseArrayBase.from_list(i64, static)
        elif isinstance(op, tensor.ExpandShapeOp):
            op.static_output_shape = DenseArrayBase.from_list(i64, op.result.type.get_shape())
    return draft


def shrink_shapes(specimen: Specimen) -> Iterator[Edit]:
    if specimen.arguments is None or specimen.entry is None:
        return
    axes = _Axes(specimen.trace.values, [*specimen.entry.regions[0].block.ops])
    wishes = [({each: _SMALL for each in axes.free() if axes.sizes[each] > _SMALL}, False)]
    for axis in axes.classes():
        size = axes.sizes[axis]
        half = (size + 1) // 2
        wishes += [({axis: 1}, False), ({axis: half}, False), ({axis: half}, True)]
        wishes += [({axis: size - 1}, False)] * (size <= 2 * _SMALL)
    for wanted, keeps_end in wishes:
        if wanted and (sizes := axes.resized(wanted)):
            yield partial(_shrunk, specimen, sizes, keeps_end)
