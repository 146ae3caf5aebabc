"""Which ops on tensors share a dispatch.

A group has one root, whose results are all that others see of it. So it can run where its root stands, and no two
groups wait for each other. Contractions and reductions first grow forwards, to take their epilogues. Then, going
backwards, each other op joins the group that is its only user, or starts one.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.dialects import arith, tensor
from xdsl.ir import Operation, SSAValue, Use
from xdsl.utils.type import get_element_type_or_self

from xdsl_streamhal.analysis.host_code import host_steps, is_tensor
from xdsl_streamhal.analysis.slices import SlicingOp, is_one_run
from xdsl_streamhal.analysis.structured import structured_form
from xdsl_streamhal.analysis.tensor_ops import (
    CHEAP,
    Reshape,
    Role,
    cost_per_element,
    loop_sizes,
    may_fault,
    reads_once,
    role_of,
    typical_bytes,
    typical_count,
    updated_operands,
)
from xdsl_streamhal.data.elements import element_of
from xdsl_streamhal.upstream.syntax import shape_of

_MOST_OPS = 48
"""On one path through a group. The kernel compiler's time and depth grow with them."""
_FEW_ELEMENTS = 4096
"""A kernel can keep so many for itself, rather than compute them again."""


@dataclass(eq=False)
class Group:
    root: Operation
    ops: list[Operation] = field(default_factory=list[Operation])
    """In the program's order. A free op or a view may be in several groups, and on the host as well."""
    takes_producers: bool = True


class _Reading(NamedTuple):
    """How a group gets at the elements of a value."""

    depth: int = 0
    repeated_cost: int | None = None
    """If it may read an element several times, the cost of the ops on the way that are repeated with it."""
    view: Operation | None = None


def is_host_work(op: Operation) -> bool:
    """Whether `flow` has an op for it, which needs no kernel."""
    if isinstance(op, tensor.ExtractSliceOp | tensor.InsertSliceOp):
        return _is_plain_copy(op, op.source if isinstance(op, tensor.ExtractSliceOp) else op.dest)
    if op.name == "linalg.fill":
        return op.operands[0].type == get_element_type_or_self(op.results[0].type)
    return isinstance(op, Reshape | tensor.EmptyOp | tensor.SplatOp | tensor.InsertOp | arith.ConstantOp)


def _is_plain_copy(op: SlicingOp, whole: SSAValue) -> bool:
    return is_one_run(op, whole.type) and element_of(whole.type).storage_bits % 8 == 0


def _has_same_rows(op: Operation) -> bool:
    """Whether a reshape only splits dimensions, or adds and drops those of size 1."""
    source, result = ([size for size in shape_of(each.type) if size != 1] for each in (op.operands[0], *op.results))
    return len(result) >= len(source)


def _joins_rows(op: Operation) -> bool:
    """Whether a kernel would have to divide to find each element of a reshape's rows."""
    if not isinstance(op, tensor.CollapseShapeOp) or not op.reassociation.data:
        return False
    shape = shape_of(op.src.type)
    return sum(shape[each.value.data] != 1 for each in op.reassociation.data[-1]) > 1


def _points(op: Operation) -> int:
    form = structured_form(op)
    return typical_count(loop_sizes(form) if form else shape_of(op.results[0].type))


def _is_plain_product(op: Operation) -> bool:
    form = structured_form(op)
    return form is not None and all(each.is_projected_permutation() for each in form.indexing_maps)


def _turns_rows(op: Operation) -> bool:
    form = structured_form(op)
    return form is not None and len({each.results[-1:] for each in form.indexing_maps if len(each.results) > 1}) > 1


class Grouping:
    def __init__(self, function: Operation, fuse: bool = True) -> None:
        self._place = {op: place for place, op in enumerate(host_steps(function))}
        self._roles = {op: role for op in self._place if (role := role_of(op))}
        self._find_expansions()
        self._owners: dict[Operation, Group] = {}
        self._readings: dict[Operation, dict[Group, _Reading]] = {}
        self._fuse = fuse
        for op, role in self._roles.items() if fuse else ():
            if role in (Role.CONTRACTION, Role.REDUCTION) and op not in self._owners:
                members = self._with_epilogue(op)
                self._owners.update(dict.fromkeys(members, Group(members[-1])))
        for op in reversed(self._roles):
            self._place_op(op)
        self.groups = [group for op in self._roles if (group := self._owners.get(op)) and group.root is op]
        for group in self.groups:
            group.ops.reverse()
        self.repeatable = {op for op, role in self._roles.items() if role is Role.FREE or op not in self._owners}
        """The ops of which a group takes a copy."""

    def _find_expansions(self) -> None:
        """A few cheap ops that give far more bytes than they read, as a dequantisation does, count as a view."""
        behind: dict[SSAValue, tuple[int, int]] = {}  # The bytes and the cost that go into a view.
        for op, role in self._roles.items():
            if role not in (Role.VIEW, Role.ELEMENTWISE) or len(op.results) > 1:
                continue
            form = structured_form(op)
            sources = [
                behind.get(each, (typical_bytes(each), 0))
                for each in (form.inputs if form else op.operands[:1])
                if is_tensor(each)
            ]
            size, cost = sum(size for size, _ in sources), cost_per_element(op) + sum(cost for _, cost in sources)
            if form and sources and cost <= CHEAP and 2 * size <= typical_bytes(op.results[0]) and not may_fault(op):
                self._roles[op] = role = Role.VIEW
            if role is Role.VIEW:
                behind[op.results[0]] = min(size, typical_bytes(op.results[0])), cost

    def _step_of(self, use: Use) -> Operation:
        op = use.operation
        while op not in self._place and (parent := op.parent_op()):
            op = parent
        return op

    def _uses(self, op: Operation) -> Iterator[Use]:
        return (use for result in op.results for use in result.uses)

    # Forwards

    def _with_epilogue(self, anchor: Operation) -> list[Operation]:
        """The longest run of the anchor's users, theirs and so on, of which only the last has other users."""
        members, best, waiting, first = [anchor], 1, list[tuple[int, int, Use]](), anchor
        # Reductions after a contraction stay with it only if they turn out to be the softmax of attention.
        is_sure, has_softmax = True, False
        while len(members) < _MOST_OPS:
            if not waiting and is_sure and self._may_end_with(members[-1]):
                best = len(members)
            for use in self._uses(members[-1]):
                heapq.heappush(waiting, (self._place.get(self._step_of(use), -1), id(use), use))
            uses = [heapq.heappop(waiting)] if waiting else []
            while waiting and waiting[0][0] == uses[0][0]:
                uses.append(heapq.heappop(waiting))
            if not uses or (op := uses[0][2].operation).parent is not anchor.parent or op in self._owners:
                break
            role = self._roles.get(op)
            if not is_sure and role is Role.CONTRACTION and has_softmax and not waiting and len(uses) == 1:
                anchor, is_sure = op, True
            elif not all(self._continues(anchor, use, not is_sure) for *_, use in uses):
                is_after_scores = (
                    anchor is first and self._roles[anchor] is Role.CONTRACTION and _is_plain_product(anchor)
                )
                if not (is_sure and is_after_scores and all(self._continues(anchor, use, True) for *_, use in uses)):
                    break
                is_sure = False
            has_softmax |= not is_sure and any(each.name in ("math.exp", "linalg.softmax") for each in op.walk())
            members.append(op)
        return members[:best]

    def _may_end_with(self, op: Operation) -> bool:
        """What users can repeat is better left to them, unless it only moves elements."""
        if isinstance(op, Reshape):
            return False
        is_wider = typical_bytes(op.results[0]) > max(
            typical_bytes(each) for each in op.operands[: -len(op.results)] or op.results
        )
        users = (self._step_of(use) for use in self._uses(op))
        return self._roles[op] is not Role.VIEW or not is_wider or not all(each in self._roles for each in users)

    def _continues(self, anchor: Operation, use: Use, is_softmax: bool) -> bool:
        op, role = use.operation, self._roles.get(use.operation)
        is_over_rows = is_softmax or self._roles[anchor] is Role.REDUCTION
        if isinstance(op, Reshape):
            return _has_same_rows(op) or is_over_rows
        if role not in (Role.VIEW, Role.ELEMENTWISE, Role.REDUCTION):
            return False
        if (form := structured_form(op)) is None:
            return is_softmax and op.name == "linalg.softmax"
        if is_over_rows:
            points = typical_count(shape_of(anchor.results[0].type)) if is_softmax else _points(anchor)
            return _points(op) == points if role is Role.REDUCTION else _points(op) <= points
        # A contraction reads a transposed operand faster than it writes a transposed result.
        return (
            role is not Role.REDUCTION and reads_once(form, use.index) and not (role is Role.VIEW and _turns_rows(op))
        )

    # Backwards

    def _place_op(self, op: Operation) -> None:
        readings, is_needed_outside = self._readings_of(op)
        role, group = self._roles[op], self._owners.get(op)
        if group is not None:
            readings = {group: _Reading() if group.root is op else readings.get(group, _Reading())}
        elif role is Role.FREE or (role is Role.VIEW and self._fuse):
            is_deep = any(each.depth > _MOST_OPS for each in readings.values())
            if role is Role.VIEW and (is_needed_outside or is_deep or _joins_rows(op)):
                readings, is_needed_outside = {}, True
            if is_needed_outside and not is_host_work(op):
                readings[self._start(op)] = _Reading()
        elif self._fuse and not is_needed_outside and self._can_join(op, readings):
            self._owners[op] = next(iter(readings))
        else:
            readings = {} if is_host_work(op) else {self._start(op): _Reading()}
        self._readings[op] = readings
        for each in readings:
            each.ops.append(op)

    def _start(self, op: Operation) -> Group:
        takes_producers = self._roles[op] is not Role.OTHER or isinstance(op, tensor.InsertSliceOp)
        self._owners[op] = Group(op, takes_producers=takes_producers)
        return self._owners[op]

    def _can_join(self, op: Operation, readings: dict[Group, _Reading]) -> bool:
        if self._roles[op] is not Role.ELEMENTWISE or len(readings) != 1:
            return False
        ((group, (depth, repeated_cost, _)),) = readings.items()
        if group.root.parent is not op.parent or depth > _MOST_OPS or len(group.ops) > 4 * _MOST_OPS:
            return False
        return repeated_cost is None or repeated_cost + cost_per_element(op) <= CHEAP or _points(op) <= _FEW_ELEMENTS

    def _readings_of(self, op: Operation) -> tuple[dict[Group, _Reading], bool]:
        """The groups that could compute the op's results themselves, and whether anything needs them in memory."""
        found: dict[Group, _Reading] = {}
        is_needed_outside, is_free = False, self._roles[op] is Role.FREE
        for use in self._uses(op):
            user = self._step_of(use)
            is_updated = use.operation.operands[use.index] in updated_operands(user)
            is_needed_outside |= is_updated or not self._readings.get(user)
            for group, onward in {} if is_updated else self._readings.get(user, {}).items():
                if not (group.takes_producers or is_free):
                    is_needed_outside = True
                    continue
                new = self._through(user, use, onward)
                found[group] = _merged(found[group], new) if group in found else new
        return found, is_needed_outside

    def _through(self, user: Operation, use: Use, onward: _Reading) -> _Reading:
        form, view = structured_form(user), onward.view
        if isinstance(user, tensor.ExtractSliceOp) or (form and use.operation is user and _turns_rows(user)):
            view = user
        if onward.repeated_cost is not None:
            return _Reading(onward.depth + 1, onward.repeated_cost + cost_per_element(user), view)
        is_once = use.operation is user and (reads_once(form, use.index) if form else user.name != "linalg.softmax")
        return _Reading(onward.depth + 1, None if is_once else 0, view)


def _merged(one: _Reading, other: _Reading) -> _Reading:
    costs = [each.repeated_cost for each in (one, other) if each.repeated_cost is not None]
    apart = None if one.view is other.view else 0
    return _Reading(max(one.depth, other.depth), max(costs, default=apart), one.view)
