"""How many registers the vectors of one thread need."""

from __future__ import annotations

import itertools
import math
from collections import Counter

from xdsl.dialects import arith, scf, ub, vector
from xdsl.dialects.builtin import VectorType
from xdsl.ir import Operation, SSAValue

from xdsl_streamhal.analysis.gpu.combining import bit_width
from xdsl_streamhal.analysis.resources.liveness import block_of
from xdsl_streamhal.dialects.vector_ext import ToLayoutOp
from xdsl_streamhal.upstream import vector as more_vector

REGISTER_BITS = 32

_RENAMING = (
    ToLayoutOp,
    more_vector.ExtractStridedSliceOp,
    more_vector.InsertStridedSliceOp,
    more_vector.ShapeCastOp,
    more_vector.TransposeOp,
    vector.BroadcastOp,
    vector.ExtractOp,
    vector.InsertOp,
)
"""Their results are registers of their operands."""


def peak_registers(function: Operation) -> int:
    """The most 32-bit registers that vectors fill at any one time, with the ops in their order. Constants fill none."""
    ops = list(function.walk())
    starts = {op: time for time, op in enumerate(ops)}
    ends = dict(starts)
    for op in reversed(ops[1:]):
        holder = op.parent_op() or function
        ends[holder] = max(ends[holder], ends[op])
    changes = Counter[int]()
    lives: dict[SSAValue, tuple[int, int]] = {}
    owners: dict[SSAValue, set[SSAValue]] = {}
    for op in ops:
        used = set[SSAValue]().union(*(owners.get(each, {each}) for each in op.operands))
        if isinstance(op, _RENAMING):
            owners[op.results[0]] = used
            continue
        for owner in filter(lives.__contains__, used):
            birth, death = lives[owner]
            loop = _outermost_loop(op, owner)
            lives[owner] = birth, max(death, ends[loop] + 1 if loop else starts[op])
        if not isinstance(op, arith.ConstantOp | ub.PoisonOp):
            arguments = [each for region in op.regions for block in region.blocks for each in block.args]
            for values, time in ((arguments, starts[op]), (op.results, ends[op])):
                lives.update({each: (time, time) for each in values if isinstance(each.type, VectorType)})
    for value, (birth, death) in lives.items():
        assert isinstance(value.type, VectorType)
        count = math.ceil(value.type.element_count() * bit_width(value.type) / REGISTER_BITS)
        changes[birth] += count
        changes[death] -= count
    return max(itertools.accumulate(changes[time] for time in sorted(changes)), default=0)


def _outermost_loop(user: Operation, value: SSAValue) -> Operation | None:
    """The loop around the use that the value is defined outside of, and must outlast."""
    block = block_of(value)
    loop = None
    while user.parent is not block and (holder := user.parent_op()) is not None:
        loop, user = (
            loop if isinstance(holder, scf.IfOp | scf.IndexSwitchOp) or holder.parent is None else holder,
            holder,
        )
    return loop
