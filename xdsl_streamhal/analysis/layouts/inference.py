"""Layouts flow from the anchors, forward and backward, until nothing changes.

Each tie is settled once, by the strongest evidence that reaches it. So the work is linear in the size of the kernel.
"""

from __future__ import annotations

import heapq
import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import Any

from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.traits import IsTerminator

from xdsl_streamhal.analysis.layouts.regrouping import regrouped, spread_like
from xdsl_streamhal.analysis.layouts.ties import Member, Tie, is_vector, ties_of
from xdsl_streamhal.dialects.vector_ext import Layout, Split, ToLayoutOp
from xdsl_streamhal.upstream.syntax import shape_of


def default_layout(type_: Attribute) -> Layout | None:
    """A 0-d vector has only one layout."""
    return None if shape_of(type_) else Layout()


@dataclass
class InferredLayouts:
    defined: dict[SSAValue, Layout] = field(default_factory=dict)
    """The layout in which each value is computed."""
    needed: dict[tuple[Operation, int], Layout | None] = field(default_factory=dict)
    """The layout in which an op takes an operand, if it cares. None asks for the whole vector."""
    cheap: dict[SSAValue, Tie] = field(default_factory=dict)
    """The values that can be computed again in any layout, without touching memory or other threads."""


class _Evidence(IntEnum):
    """Strongest first."""

    OPERAND = auto()
    LOOP_INPUT = auto()
    ANCHOR_ON_RESULT = auto()
    USER_OF_RESULT = auto()
    CHEAP_OPERAND = auto()
    """A shared constant must not carry the layout of one user to another that has a better source."""
    SOME_DIMENSIONS = auto()
    """Every thread then holds the other dimensions in full."""


def infer_layouts(
    function: Operation,
    default: Callable[[Attribute], Layout | None] = default_layout,
    ties: Callable[[Operation], Sequence[Tie]] = ties_of,
) -> InferredLayouts:
    return _Inference(function, ties).run(default)


class _Inference:
    def __init__(self, function: Operation, ties: Callable[[Operation], Sequence[Tie]]) -> None:
        self.found = InferredLayouts()
        self.ops = list(function.walk())[1:]
        self.open: dict[Tie, int] = {}
        """The ties that are not settled, with their place in the program."""
        self.memberships: defaultdict[SSAValue, list[tuple[Tie, Member]]] = defaultdict(list)
        self.queue: list[tuple[_Evidence, int, int, Any]] = []
        self.tickets = itertools.count()
        for op in self.ops:
            for tie in ties(op):
                self.open[tie] = len(self.open)
                for member in tie.members:
                    self.memberships[member.value].append((tie, member))
                if tie.is_cheap and all(each.value in self.found.cheap for each in tie.members if each.use):
                    self.found.cheap.update(dict.fromkeys(op.results, tie))

    def run(self, default: Callable[[Attribute], Layout | None]) -> InferredLayouts:
        found = self.found
        for op in self.ops:
            if isinstance(op, ToLayoutOp) and is_vector(op.input):
                layout = op.layout.layout
                self._define(op.output, layout)
                self._enqueue(_Evidence.ANCHOR_ON_RESULT, 0, (op.input, layout))
                if op.input in found.cheap:
                    found.needed[op, 0] = layout
        self._drain()
        for value in (value for op in self.ops for value in (*op.operands, *op.results)):
            if is_vector(value) and value not in found.defined and (layout := default(value.type)) is not None:
                self._define(value, layout)
                self._drain()
        self._keep_cheap_operands_whole()
        return found

    def _enqueue(self, evidence: _Evidence, place: int, work: Tie | tuple[SSAValue, Layout]) -> None:
        heapq.heappush(self.queue, (evidence, place, next(self.tickets), work))

    def _drain(self) -> None:
        while self.queue:
            evidence, _, _, work = heapq.heappop(self.queue)
            if not isinstance(work, Tie):
                self._define(*work)
            elif work in self.open:
                self._try_to_settle(work, evidence)

    def _evidence_of(self, member: Member) -> _Evidence:
        if member.use and member.value in self.found.cheap:
            return _Evidence.CHEAP_OPERAND
        return _Evidence.LOOP_INPUT if member.is_initial else _Evidence.OPERAND

    def _define(self, value: SSAValue, layout: Layout) -> None:
        if value not in self.found.defined:
            self.found.defined[value] = layout
            for tie, member in self.memberships[value]:
                if tie in self.open:
                    self._enqueue(self._evidence_of(member), self.open[tie] if member.use else -1, tie)

    def _try_to_settle(self, tie: Tie, evidence: _Evidence) -> None:
        defined, must_settle = self.found.defined, evidence is _Evidence.SOME_DIMENSIONS
        sources = [each for each in tie.members if each.value in defined and self._evidence_of(each) <= evidence]
        layouts = (self._regroup if tie.regroups else self._match_labels)(tie, sources, must_settle)
        if layouts is None:
            if any(each.value not in self.found.cheap and defined[each.value].rank for each in sources):
                self._enqueue(_Evidence.SOME_DIMENSIONS, self.open[tie], tie)
            return
        del self.open[tie]
        for member, layout in zip(tie.members, layouts, strict=True):
            if member.use is None:
                self._define(member.value, layout)
            else:
                self.found.needed[member.use] = layout
                if member.value not in defined:
                    self._enqueue(_Evidence.USER_OF_RESULT, 0, (member.value, layout))

    def _match_labels(self, tie: Tie, sources: Sequence[Member], must_settle: bool) -> list[Layout] | None:
        splits: dict[int, Split] = {}
        for source in sources:
            is_first = not splits
            for label, split in zip(source.labels, self.found.defined[source.value], strict=True):
                if label is not None and label not in splits and label not in tie.fixed:
                    split = tie.allowed(label, split)
                    # The two sides of a contraction may claim the same lanes for different dimensions.
                    fits = is_first or not Layout((*splits.values(), split)).clash()
                    splits[label] = split if fits else Split(element=split.size)
        splits.update(tie.fixed)
        for member in tie.members:
            for label, size in zip(member.labels, shape_of(member.value.type), strict=True):
                if label is not None and label not in splits:
                    if not must_settle:
                        return None
                    splits[label] = Split(element=size)
        return [member.layout(splits) for member in tie.members]

    def _regroup(self, tie: Tie, sources: Sequence[Member], must_settle: bool) -> list[Layout] | None:
        known = {each.value: self.found.defined[each.value] for each in sources}
        layout = next(iter(known.values()))
        for member in tie.members:
            if member.value not in known:
                shape = shape_of(member.value.type)
                same_owners = regrouped(layout, shape)
                if same_owners is None and not must_settle:
                    return None
                known[member.value] = spread_like(layout, shape) if same_owners is None else same_owners
        return [known[member.value] for member in tie.members]

    def _keep_cheap_operands_whole(self) -> None:
        """An op that has nothing else to do with layouts is not drawn in by a constant that it shares."""
        found = self.found
        for op in self.ops:
            shared = [at for at, each in enumerate(op.operands) if each in found.cheap and (op, at) not in found.needed]
            own = (each for each in (*op.operands, *op.results) if each not in found.cheap and shape_of(each.type))
            is_carried = op.regions or op.has_trait(IsTerminator)
            if shared and (is_carried or not any(each in found.defined for each in own)):
                found.needed.update({(op, at): None for at in shared if shape_of(op.operands[at].type)})
