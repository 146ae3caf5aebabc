"""Who runs the iterations of an `scf.forall`."""

from __future__ import annotations

from typing import Literal, NamedTuple

from xdsl.ir import Attribute, Operation

from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.dialects.iree_codegen import WorkgroupMappingAttr
from xdsl_streamhal.dialects.iree_gpu import LaneIdAttr
from xdsl_streamhal.upstream.gpu import ForallMappingAttr
from xdsl_streamhal.upstream.scf import ForallOp

Level = Literal["workgroup", "subgroup", "thread", "lane"]

_LEVELS: dict[str, Level] = {
    WorkgroupMappingAttr.name: "workgroup",
    "gpu.block": "workgroup",
    "gpu.warp": "subgroup",
    "gpu.thread": "thread",
    "gpu.lane": "lane",
    LaneIdAttr.name: "lane",
}


class ForallMapping(NamedTuple):
    """Along each axis, a worker takes the iteration with its own number, and every one that is a whole round later."""

    level: Level
    axes: tuple[tuple[int, ...], ...]
    """The loops that x, y and z count through, fastest first. With only one axis the workers are numbered in a row."""


def level_of(op: Operation) -> Level | None:
    """None for any other op, and for a loop whose iterations each worker runs in turn."""
    return None if op.results else worker_of(op)


def worker_of(op: Operation) -> Level | None:
    """Who will run the iterations, also of a loop that is still on tensors."""
    return _LEVELS.get(op.mapping.data[0].name) if isinstance(op, ForallOp) and op.mapping else None


def _place(attribute: Attribute) -> tuple[str, int]:
    """The axis, which is empty for a row, and the rank among the loops of that axis."""
    if isinstance(attribute, WorkgroupMappingAttr):
        return attribute.axis.data, attribute.rank.data
    if isinstance(attribute, LaneIdAttr):
        return "", attribute.rank.data
    assert isinstance(attribute, ForallMappingAttr)
    return (attribute.data, 0) if len(attribute.data) == 1 else ("", int(attribute.data[-1]))


def mapping_of(op: ForallOp) -> ForallMapping | None:
    if (level := level_of(op)) is None or op.mapping is None:
        return None
    places = [_place(each) for each in op.mapping if _LEVELS.get(each.name) == level]
    if len(set(places)) != len(op.staticUpperBound) or len({not axis for axis, _ in places}) > 1:
        raise Fault(f"the mapping {op.mapping} must give each loop its own place among workers of one kind")
    loops = sorted(range(len(places)), key=places.__getitem__)
    axes = ("x", "y", "z") if places[0][0] else ("",)
    return ForallMapping(level, tuple(tuple(loop for loop in loops if places[loop][0] == axis) for axis in axes))
