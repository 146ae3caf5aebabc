"""Finds the connected elementwise ops that can be one region.

A region stands where its last op stood. So a group grows until an op outside it uses one of its values: all such users
then come after the region, and no cycle can arise.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from xdsl.dialects import tensor
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from xdsl_streamhal.analysis.fusion.pointwise import Pointwise, broadcast_of, cast_of, pointwise_form, steps_of
from xdsl_streamhal.dialects.fusion.steps import AS_IT_IS
from xdsl_streamhal.transforms.fusion.regions import join
from xdsl_streamhal.transforms.fusion.stretches import Stretches

_SEVERAL = object()


def computation_of(op: Operation) -> Pointwise | None:
    """The form of an elementwise op that is more than a broadcast or a transpose."""
    form = pointwise_form(op)
    is_move = form and op.name.startswith("linalg.") and form.copied and form.copied.read != AS_IT_IS
    return None if is_move else form


def is_row_concat(op: Operation) -> bool:
    return isinstance(op, tensor.ConcatOp) and op.dim.value.data == 0


@dataclass(eq=False)
class _Group:
    """A set of a union-find structure."""

    destination: object
    is_open: bool = True
    merged_into: _Group | None = None
    ops: list[tuple[Operation, Pointwise]] = field(default_factory=list[tuple[Operation, Pointwise]])

    @property
    def root(self) -> _Group:
        group = self
        while (parent := group.merged_into) is not None:
            group.merged_into = parent.merged_into or parent
            group = group.merged_into
        return group


def _destinations(stretch: Sequence[Operation], forms: dict[Operation, Pointwise]) -> dict[Operation, object]:
    """Which part of a concat each op works for. A value that the members of a batch share must not join them."""
    found: dict[Operation, object] = {}
    for op in reversed(stretch):
        is_concat = is_row_concat(op)
        if is_concat or (op in found and (op in forms or steps_of(op))):
            for operand in op.operands:
                part = operand if is_concat else found[op]
                if isinstance(operand.owner, Operation) and found.setdefault(operand.owner, part) is not part:
                    found[operand.owner] = _SEVERAL
    return found


def _groups(stretch: Sequence[Operation]) -> list[_Group]:
    forms = {op: form for op in stretch if (form := computation_of(op))}
    destinations = _destinations(stretch, forms)
    group_of: dict[SSAValue, _Group] = {}
    for op in stretch:
        own = _Group(destinations.get(op))
        inputs = forms[op].inputs.values() if op in forms else ()
        direct = {value for value, read in inputs if read == AS_IT_IS}
        direct -= {value for value, read in inputs if read != AS_IT_IS}
        used = [(each, group_of[each].root) for inner in op.walk() for each in inner.operands if each in group_of]
        for value, group in used:
            group.is_open &= value in direct and group.destination is own.destination
        if op in forms:
            first, *others = [*dict.fromkeys(group for _, group in used if group.is_open)] or [own]
            for group in others:
                group.merged_into = first
            group_of.update(dict.fromkeys(op.results, first))
    for op, form in forms.items():
        group_of[op.results[0]].root.ops.append((op, form))
    return [group for group in dict.fromkeys(group_of.values()) if group.ops]


class JoinConnected(RewritePattern):
    """Connected elementwise ops become one region, with the broadcasts and constants that they read."""

    def __init__(self, stretches: Stretches) -> None:
        self.stretches = stretches
        groups = (group for stretch in stretches.all for group in _groups(stretch))
        self._ending_at = {group.ops[-1][0]: group.ops for group in groups}

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        ops = self._ending_at.pop(op, ())
        # Casts alone are left to be steps, which may stand before a resize.
        if all(cast_of(each) for each, _ in ops):
            return
        if len(ops) > 1 or any(broadcast_of(each.owner) for each in op.operands):
            join(ops, self.stretches, rewriter)
