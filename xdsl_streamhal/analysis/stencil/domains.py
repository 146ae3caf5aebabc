"""Which points each op of a stencil program works on.

After `distribute-stencil`, a function describes one rank of a grid, but its fields are still the whole problem's.
All ranks together work on the local bounds, stretched over the grid.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

from xdsl.dialects import stencil
from xdsl.ir import Attribute, Operation, SSAValue


@dataclass(frozen=True)
class Box:
    """The points from `lower` up to, but without, `upper`."""

    lower: tuple[int, ...]
    upper: tuple[int, ...]

    @staticmethod
    def of(described: Attribute | None) -> Box | None:
        """The bounds in an attribute or a type, if they are known."""
        bounds = described.bounds if isinstance(described, stencil.StencilType) else described
        return Box(tuple(bounds.lb), tuple(bounds.ub)) if isinstance(bounds, stencil.StencilBoundsAttr) else None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(max(0, upper - lower) for lower, upper in zip(self.lower, self.upper, strict=True))

    def shifted(self, offset: Sequence[int]) -> Box:
        return Box(_added(self.lower, offset), _added(self.upper, offset))

    def along(self, dimensions: Sequence[int]) -> Box:
        return Box(*(tuple(corner[each] for each in dimensions) for corner in (self.lower, self.upper)))

    def between(self, dimension: int, lower: int, upper: int) -> Box:
        """The part that lies in a range of one dimension."""
        lowers, uppers = list(self.lower), list(self.upper)
        lowers[dimension], uppers[dimension] = max(lowers[dimension], lower), min(uppers[dimension], upper)
        return Box(tuple(lowers), tuple(uppers))

    def within(self, outer: Box) -> tuple[slice, ...]:
        """Where this box lies in an array that covers `outer`."""
        corners = zip(self.lower, self.upper, outer.lower, strict=True)
        return tuple(slice(max(0, lower - origin), max(0, upper - origin)) for lower, upper, origin in corners)

    def __or__(self, other: Box) -> Box:
        return Box(tuple(map(min, self.lower, other.lower)), tuple(map(max, self.upper, other.upper)))

    def __contains__(self, other: Box) -> bool:
        return len(self.lower) == len(other.lower) and self | other == self

    def __str__(self) -> str:
        return "x".join(f"[{lower},{upper}]" for lower, upper in zip(self.lower, self.upper, strict=True))


def _added(point: Sequence[int], offset: Sequence[int]) -> tuple[int, ...]:
    return tuple(each + (offset[index] if index < len(offset) else 0) for index, each in enumerate(point))


def topologies(root: Operation) -> Iterator[tuple[Operation, tuple[int, ...]]]:
    """Each op that names a grid of ranks or processing elements, with that grid's shape."""
    for op in root.walk():
        if op.name == "dmp.swap":
            yield op, op.properties["strategy"].comm_layout().as_tuple()  # pyright: ignore[reportAttributeAccessIssue]
        elif op.name in ("csl_stencil.apply", "csl_stencil.prefetch"):
            yield op, op.properties["topo"].as_tuple()  # pyright: ignore[reportAttributeAccessIssue]


def access_dimensions(op: stencil.AccessOp) -> Sequence[int]:
    """The dimensions of the apply along which the accessed value extends."""
    return tuple(op.offset_mapping) if op.offset_mapping is not None else range(len(op.offset))


def combined_parts(op: stencil.CombineOp, index: int, box: Box) -> Iterator[tuple[SSAValue, Box]]:
    """The operands that make up one result, each with its share of `box`."""
    dimension, split, shared = op.dim.value.data, op.index.value.data, len(op.lower)
    lower = [*op.lower, *op.lowerext, *[None] * len(op.upperext)][index]
    upper = [*op.upper[:shared], *[None] * len(op.lowerext), *op.upperext][index]
    for source, start, stop in ((lower, box.lower[dimension], split), (upper, split, box.upper[dimension])):
        if source is not None and 0 not in (part := box.between(dimension, start, stop)).shape:
            yield source, part


class Domains:
    """The bounds within one function, inferred from its stores where the types do not state them."""

    def __init__(self, function: Operation) -> None:
        self.ranks: tuple[int, ...] = next((shape for _, shape in topologies(function)), ())
        self.core: tuple[int, ...] = (1,) * len(self.ranks)
        """How many points each rank owns, along each dimension that is distributed."""
        self._demanded: dict[SSAValue, Box] = {}
        self._domains: dict[Operation, Box] = {}
        ops = list(function.walk())
        if self.ranks and (store := next((store for op in ops for store in _stores(op)), None)):
            stored, field = store
            self.core = stored.shape[: len(self.ranks)]
            if self.on_all_ranks(stored) not in field:
                self.ranks = self.core = ()  # The fields are local too: the function is one rank's alone.
        for op in reversed(ops):
            self._infer(op)

    def on_all_ranks(self, local: Box) -> Box:
        growth = [(count - 1) * size for count, size in zip(self.ranks, self.core, strict=False)]
        return Box(local.lower, _added(local.upper, growth))

    def local(self, op: Operation) -> Box | None:
        """The points that one rank computes in an apply or a combine; None if nothing needs them."""
        return self._domains.get(op)

    def _demand(self, value: SSAValue, box: Box) -> None:
        self._demanded[value] = self._demanded.get(value, box) | box

    def _infer(self, op: Operation) -> None:
        stated = Box.of(op.properties.get("bounds")) or next(filter(None, map(Box.of, op.result_types)), None)
        demands = [self._demanded[result] for result in op.results if result in self._demanded]
        if (box := stated or (reduce(Box.__or__, demands) if demands else None)) is None:
            return
        self._domains[op] = box
        if isinstance(op, stencil.StoreOp | stencil.BufferOp) or op.name == "dmp.swap":
            self._demand(op.operands[0], box)
        elif isinstance(op, stencil.CombineOp):
            for index, result in enumerate(op.results):
                if wanted := Box.of(result.type) or self._demanded.get(result):
                    for source, part in combined_parts(op, index, wanted):
                        self._demand(source, part)
        elif isinstance(op, stencil.ApplyOp):
            for operand, argument in zip(op.args, op.region.block.args, strict=False):
                for user in (use.operation for use in argument.uses):
                    if isinstance(user, stencil.AccessOp):
                        self._demand(operand, box.along(access_dimensions(user)).shifted(tuple(user.offset)))
                    elif isinstance(user, stencil.DynAccessOp):
                        self._demand(operand, box.shifted(tuple(user.lb)) | box.shifted(tuple(user.ub)))


def _stores(op: Operation) -> Iterator[tuple[Box, Box]]:
    """What the op writes to fields that outlive the function, and those fields' bounds."""
    fields = [op.field] if isinstance(op, stencil.StoreOp) else op.dest if isinstance(op, stencil.ApplyOp) else ()
    for field in fields:
        stored, whole = Box.of(op.properties.get("bounds")), Box.of(field.type)
        if stored and whole and not isinstance(field.owner, stencil.AllocOp):
            yield stored, whole
