"""Values that depend only on the thread. Each is computed once, at the start of the kernel."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property, reduce
from typing import Any

from xdsl.dialects import arith, gpu
from xdsl.dialects.builtin import AnyFloat, DenseIntOrFPElementsAttr, FloatAttr, IntegerAttr, VectorType
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from xdsl_streamhal.analysis.gpu.workgroups import WorkgroupShape
from xdsl_streamhal.analysis.sizes import Index
from xdsl_streamhal.dialects.vector_ext import Layout, Split, Spread
from xdsl_streamhal.transforms.building import INDEX
from xdsl_streamhal.upstream.syntax import element_type_of


class ThreadValues:
    def __init__(self, entry: Block, shape: WorkgroupShape) -> None:
        self.shape = shape
        self._entry = entry
        self._last: Operation | None = None
        self._known: dict[Hashable, SSAValue] = {}

    def insert(self, op: Operation, name: str | None = None) -> SSAValue:
        """Adds an op with one result to the start of the kernel."""
        Rewriter.insert_op(op, InsertPoint.after(self._last) if self._last else InsertPoint.at_start(self._entry))
        self._last, op.results[0].name_hint = op, name
        return op.results[0]

    def _once(self, key: Hashable, build: Callable[[], Operation], name: str | None = None) -> SSAValue:
        if key not in self._known:
            self._known[key] = self.insert(build(), name)
        return self._known[key]

    def constant(self, number: float, type_: Attribute = INDEX) -> SSAValue:
        """A scalar, or a vector full of it."""
        element: Any = element_type_of(type_)

        def build() -> Operation:
            if isinstance(type_, VectorType):
                numbers: Any = [float(number) if isinstance(element, AnyFloat) else int(number)]
                return arith.ConstantOp(DenseIntOrFPElementsAttr.from_list(type_, numbers))
            is_float = isinstance(element, AnyFloat)
            return arith.ConstantOp(
                FloatAttr(float(number), element) if is_float else IntegerAttr(int(number), element)
            )

        return self._once((repr(number), type_), build, f"c{number}" if type_ == INDEX else "cst")

    def value(self, index: Index) -> SSAValue:
        return self.constant(index) if isinstance(index, int) else index

    def apply(self, op_type: Callable[[SSAValue, SSAValue], Operation], left: Index, right: Index) -> SSAValue:
        """A binary op of `arith` on values from here."""
        return self._once((op_type, left, right), lambda: op_type(self.value(left), self.value(right)))

    def weighted_sum(self, terms: Iterable[tuple[Index, int]]) -> Index:
        known, parts = 0, []
        for index, weight in terms:
            if isinstance(index, int):
                known += index * weight
            elif weight:
                parts.append(index if weight == 1 else self.apply(arith.MuliOp, index, weight))
        return reduce(lambda a, b: self.apply(arith.AddiOp, a, b), parts + [known] * (known != 0 or not parts))

    @cached_property
    def thread(self) -> Index:
        """The thread's number in its workgroup."""
        x, y, _ = self.shape.size
        ids = [
            self.insert(gpu.ThreadIdOp(gpu.DimensionAttr(axis)), f"thread_{axis}") if size > 1 else 0
            for axis, size in zip(gpu.DimensionEnum, self.shape.size, strict=True)
        ]
        return self.weighted_sum(zip(ids, (1, x, x * y), strict=True))

    @cached_property
    def lane(self) -> Index:
        return self._digit(self.thread, self.shape.threads, Spread(self.shape.lanes, 1), "lane")

    @cached_property
    def subgroup(self) -> Index:
        return self._digit(self.thread, self.shape.threads, Spread(self.shape.subgroups, self.shape.lanes), "subgroup")

    def _digit(self, number: Index, bound: int, spread: Spread, name: str | None = None) -> Index:
        if spread.tile == 1:
            return 0
        digit = number if spread.stride == 1 else self.apply(arith.DivUIOp, number, spread.stride)
        digit = digit if spread.tile * spread.stride >= bound else self.apply(arith.RemUIOp, digit, spread.tile)
        if not isinstance(digit, int) and digit.name_hint is None:
            digit.name_hint = name
        return digit

    def subgroup_coordinate(self, spread: Spread) -> Index:
        return self._digit(self.subgroup, self.shape.subgroups, spread) if spread.tile > 1 else 0

    def lane_coordinate(self, spread: Spread) -> Index:
        return self._digit(self.lane, self.shape.lanes, spread) if spread.tile > 1 else 0

    def first_index(self, split: Split) -> Index:
        """The lowest index of a dimension that the thread holds."""
        subgroup, lane = self.subgroup_coordinate(split.subgroups), self.lane_coordinate(split.threads)
        return self.weighted_sum([(subgroup, split.subgroup_span), (lane, split.element)])

    def is_first_holder(self, layout: Layout) -> SSAValue | None:
        """Whether no lower thread holds the same elements. None if the layout makes no copies."""
        if layout.holders == self.shape.threads:
            return None
        terms = [(self.subgroup_coordinate(each), each.stride * self.shape.lanes) for each in layout.subgroup_spreads]
        terms += [(self.lane_coordinate(each), each.stride) for each in layout.thread_spreads]
        return self.apply(_equal, self.thread, self.weighted_sum(terms))

    def shifted(self, index: Index, offsets: Sequence[int]) -> list[SSAValue]:
        return [self.value(self.weighted_sum([(index, 1), (offset, 1)])) for offset in offsets]


def _equal(left: SSAValue, right: SSAValue) -> Operation:
    return arith.CmpiOp(left, right, "eq")
