"""Decides where each tensor of one block lies, and makes `outs` say so.

Afterwards every op can work in place on its `outs`, and every `tensor.insert_slice` finds its source already there.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects import tensor
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, Block, Operation, OpResult, SSAValue
from xdsl.rewriter import Rewriter

from xdsl_streamhal.analysis.resources.liveness import Liveness
from xdsl_streamhal.analysis.resources.parts import Extent, MemoryPart
from xdsl_streamhal.analysis.resources.updates import may_update_in_place, needs_initial_value
from xdsl_streamhal.analysis.slices import kept_dimensions
from xdsl_streamhal.analysis.structured import Structured, structured_form
from xdsl_streamhal.dialects import csl_stencil
from xdsl_streamhal.transforms.building import builder_at
from xdsl_streamhal.transforms.csl_stencil_bufferize.applies import column_type, copy_into, is_tensor, slice_of
from xdsl_streamhal.transforms.indices import mixed
from xdsl_streamhal.upstream.syntax import shape_of

FILLED = "csl_stencil.filled"
"""Marks, while this pass runs, a `tensor.empty` that stands for a buffer and so may hold values."""


def is_undefined(value: SSAValue) -> bool:
    return isinstance(value, OpResult) and isinstance(value.op, tensor.EmptyOp) and FILLED not in value.op.attributes


@dataclass(frozen=True)
class Slot:
    """A place, and how to get a tensor that stands for it in front of an op."""

    place: MemoryPart
    view: Callable[[Operation], SSAValue]


def _sliced(whole: MemoryPart, op: tensor.ExtractSliceOp | tensor.InsertSliceOp, part: Attribute) -> MemoryPart:
    sizes, steps = op.static_sizes.get_values(), op.static_strides.get_values()
    extents = list(map(Extent.at, mixed(op.static_offsets.get_values(), op.offsets), sizes, steps))
    return whole.slice(extents, kept_dimensions(op, part))


class Placement:
    """One walk over a block. A subclass says what memory the block has, and where its results must end up."""

    def __init__(self, block: Block, new_buffer: Callable[[TensorType[Attribute]], SSAValue]) -> None:
        self.block = block
        self.new_buffer = new_buffer
        self.liveness = Liveness(block)
        self.places: dict[SSAValue, MemoryPart] = {}
        self.live: dict[SSAValue, None] = {}
        self.writable: list[tuple[MemoryPart, SSAValue]] = []
        """The memory that may be written, each with a tensor that covers it."""
        self.borrowed: set[SSAValue] = set()
        """Roots that are writable, but only a last resort before a new buffer."""
        self.goals: dict[SSAValue, Slot] = {}
        """Where results of the block should be computed, so that they need no copy."""
        self._inserts = [op for op in block.ops if isinstance(op, tensor.InsertSliceOp)]

    # Facts

    def may_alias(self, first: SSAValue, second: SSAValue) -> bool:
        """Of two distinct roots."""
        return False

    def place_of_access(self, op: csl_stencil.AccessOp) -> MemoryPart:
        raise NotImplementedError

    def define(self, value: SSAValue, place: MemoryPart) -> None:
        self.places[value] = place
        self.live[value] = None

    def place_of(self, value: SSAValue) -> MemoryPart:
        """A tensor that nothing has placed is its own memory, and is only read."""
        return self.places.get(value) or MemoryPart.whole(value, csl_stencil.local_shape(value.type))

    def slot_of(self, value: SSAValue) -> Slot:
        return Slot(self.place_of(value), lambda _: value)

    def overlap(self, first: MemoryPart, second: MemoryPart) -> bool:
        return (first.root is second.root or self.may_alias(first.root, second.root)) and first.may_meet(second)

    def is_writable(self, place: MemoryPart) -> bool:
        return any(zone.covers(place) for zone, _ in self.writable)

    def needed_after(self, op: Operation, place: MemoryPart) -> list[SSAValue]:
        """The values that a write to `place` by `op` would destroy too early."""
        self.live = {value: None for value in self.live if self.liveness.end(value) >= self.liveness.position[op]}
        return [
            value
            for value in self.live
            if self.overlap(self.places[value], place)
            and not all(self._ignores(user, value, place) for user in self.liveness.users_after(value, op))
        ]

    def _ignores(self, user: Operation, value: SSAValue, place: MemoryPart) -> bool:
        """Whether `user` takes `value` only to replace all that it has in `place`."""
        if not isinstance(user, tensor.InsertSliceOp) or user.dest is not value or user.source is value:
            return False
        return _sliced(self.places[value], user, user.source.type).covers(place)

    def _goals_of(self, op: Operation, value: SSAValue) -> Iterator[Slot]:
        if value in self.goals:
            yield self.goals[value]
        for user in self.liveness.users.get(value, ()):
            if isinstance(user, tensor.InsertSliceOp) and user.source is value and self._is_ready(user, op):
                yield self._slot_of_insert(user)

    def _is_ready(self, insert: tensor.InsertSliceOp, op: Operation) -> bool:
        """Whether the slice that `insert` writes can be named in front of `op`."""
        is_early = all(self.liveness.start(each) < self.liveness.position[op] for each in insert.offsets)
        return is_early and insert.dest in self.places

    def _slot_of_insert(self, insert: tensor.InsertSliceOp) -> Slot:
        whole, part = insert.dest, insert.source.type

        def view(op: Operation) -> SSAValue:
            offsets = mixed(insert.static_offsets.get_values(), insert.offsets, simplify=False)
            sizes, steps = insert.static_sizes.get_values(), insert.static_strides.get_values()
            return builder_at(op).insert(tensor.ExtractSliceOp(whole, offsets, sizes, steps, part)).result

        return Slot(_sliced(self.place_of(whole), insert, part), view)

    def _pending_goals(self, op: Operation) -> Iterator[tuple[SSAValue, Slot]]:
        """The places that later ops want for their results."""
        position = self.liveness.position[op]
        yield from ((value, slot) for value, slot in self.goals.items() if self.liveness.start(value) > position)
        for insert in self._inserts:
            if self.liveness.start(insert.source) > position and self._is_ready(insert, op):
                yield insert.source, self._slot_of_insert(insert)

    # Choosing

    def _spare_slots(self, type_: TensorType[Attribute]) -> Iterator[Slot]:
        shape = type_.get_shape()
        for zone, whole in self.writable:
            held = column_type(whole.type)
            if held == type_:
                yield Slot(zone, lambda _, whole=whole: whole)
            elif held.element_type == type_.element_type and len(shape) == len(held.get_shape()) == 1:
                for start in range(0, held.get_shape()[0] - shape[0] + 1, max(1, shape[0])):
                    place = zone.slice([Extent(start, shape[0])], [0])
                    yield Slot(
                        place, lambda op, whole=whole, start=start: slice_of(builder_at(op), whole, start, shape[0])
                    )

    def _choose(
        self, op: Operation, value: SSAValue, preferred: Sequence[Slot], is_safe: Callable[[MemoryPart], bool]
    ) -> Slot:
        """The first slot that `op` can write `value` to, without taking the place that a later result wants."""
        type_, pending = column_type(value.type), list(self._pending_goals(op))

        def is_usable(place: MemoryPart) -> bool:
            return self.is_writable(place) and is_safe(place) and not self.needed_after(op, place)

        def is_gone_in_time(place: MemoryPart) -> bool:
            later = (result for result, goal in pending if self.overlap(goal.place, place))
            return all(self.liveness.end(value) <= self.liveness.start(each) for each in later)

        if goal := next((slot for slot in self._goals_of(op, value) if is_usable(slot.place)), None):
            return goal
        goals = [slot for result, slot in pending if result.type == type_]
        candidates = sorted(
            [*preferred, *goals, *self._spare_slots(type_)], key=lambda slot: slot.place.root in self.borrowed
        )
        found = next((slot for slot in candidates if is_usable(slot.place) and is_gone_in_time(slot.place)), None)
        if found is None and value in self.goals:
            # This result must be copied anyway, and another copy is cheaper than another buffer.
            found = next((slot for slot in preferred if is_usable(slot.place)), None)
        return found or self._new_slot(type_)

    def _new_slot(self, type_: TensorType[Attribute]) -> Slot:
        buffer = self.new_buffer(type_)
        self.writable.append((MemoryPart.whole(buffer, shape_of(buffer.type)), buffer))
        return next(slot for slot in self._spare_slots(type_) if slot.place.root is buffer)

    def _moved(self, op: Operation, value: SSAValue, avoid: Sequence[MemoryPart] = ()) -> Slot:
        """A copy of `value`, made in front of `op`, in memory that neither `op` nor a later op still reads."""
        busy = [*avoid, *(self.place_of(each) for each in op.operands if is_tensor(each))]
        slots = self._spare_slots(type_ := column_type(value.type))
        free = (each for each in slots if not any(self.overlap(each.place, place) for place in busy))
        slot = next((each for each in free if not self._is_in_use(op, each.place)), None) or self._new_slot(type_)
        target = slot.view(op)
        copy = target if is_undefined(value) else copy_into(builder_at(op), value, target)
        return Slot(slot.place, lambda _: copy)

    def _is_in_use(self, op: Operation, place: MemoryPart) -> bool:
        position = self.liveness.position[op]
        return any(self.liveness.end(each) >= position and self.overlap(self.places[each], place) for each in self.live)

    def _redirect(self, op: Operation, users: Sequence[Operation], value: SSAValue, slot: Slot) -> SSAValue:
        """Makes `users` take the tensor in `slot` for `value`."""
        copy, everyone = slot.view(op), self.liveness.users[value]
        value.replace_uses_with_if(copy, lambda use: any(user.is_ancestor(use.operation) for user in users))
        self.liveness.users[copy] = list(users)
        self.liveness.users[value] = [user for user in everyone if user not in users]
        self.define(copy, slot.place)
        return copy

    def _evict(self, op: Operation, place: MemoryPart) -> None:
        """Moves out of `place` whatever is needed after `op`."""
        for value in self.needed_after(op, place):
            self._redirect(op, self.liveness.users_after(value, op), value, self._moved(op, value, [place]))

    def _write(self, op: Operation, value: SSAValue, slot: Slot) -> None:
        """Copies `value` to `slot` in front of `op`, unless it is there."""
        place = self.place_of(value)
        if is_undefined(value) or (place.root is slot.place.root and place.lines_up_with(slot.place)):
            return
        self._evict(op, slot.place)
        if self.overlap(place, slot.place) and not place.lines_up_with(slot.place):
            value = self._moved(op, value, [slot.place]).view(op)
        copy_into(builder_at(op), value, slot.view(op))

    def store(self, slots: Sequence[Slot]) -> None:
        """Brings the operands of the block's terminator to their slots, in order."""
        terminator = self.block.last_op
        assert terminator is not None
        # Each value gets a stand-in op that uses it, so that the later ones count as live during the earlier copies.
        stores = [csl_stencil.YieldOp(value) for value in terminator.operands]
        for value in set(terminator.operands):
            self.liveness.users[value].remove(terminator)
        for store in stores:
            builder_at(terminator).insert(store)
            self.liveness.position[store] = len(self.liveness.position)
            self.liveness.users[store.operands[0]].append(store)
        for store, slot in zip(stores, slots, strict=True):
            self._write(store, store.operands[0], slot)
            self.writable = [(zone, whole) for zone, whole in self.writable if not self.overlap(zone, slot.place)]
        for store in stores:
            Rewriter.erase_op(store)

    # The walk

    def _place_structured(self, op: Operation, form: Structured) -> None:
        taken: list[MemoryPart] = []
        for index, (output, result) in enumerate(zip(form.outputs, op.results, strict=True)):

            def is_safe(place: MemoryPart, index: int = index) -> bool:
                for position, operand in enumerate(form.inputs):
                    read = self.place_of(operand)
                    is_in_step = read.lines_up_with(place) and may_update_in_place(form, position, index)
                    if is_tensor(operand) and self.overlap(read, place) and not is_in_step:
                        return False
                others = [each for at, each in enumerate(form.outputs) if at > index and needs_initial_value(form, at)]
                return not any(self.overlap(each, place) for each in (*taken, *map(self.place_of, others)))

            if needs_initial_value(form, index):
                slot = self.slot_of(output)
                if not self.is_writable(slot.place) or not is_safe(slot.place) or self.needed_after(op, slot.place):
                    slot = self._moved(op, output, taken)
            else:
                inputs = sorted(
                    (each for each in form.inputs if each.type == result.type), key=lambda each: each is not output
                )
                slot = self._choose(op, result, [self.slot_of(each) for each in inputs], is_safe)
            op.operands[len(form.inputs) + index] = slot.view(op)
            taken.append(slot.place)
        for result, place in zip(op.results, taken, strict=True):
            self.define(result, place)

    def _place_insert(self, op: tensor.InsertSliceOp) -> None:
        if not self.is_writable(self.place_of(op.dest)):
            slot = self._moved(op, op.dest)
            op.operands[1] = slot.view(op)
            self.places[op.dest] = slot.place
        self.define(op.result, self.place_of(op.dest))
        self.live.pop(op.result)
        self._write(op, op.source, self._slot_of_insert(op))
        self.live[op.result] = None

    def _drop_hints(self) -> None:
        """An `outs` operand that is not read must not keep its tensor alive."""
        for op in self.block.ops:
            if op.results and (form := structured_form(op)):
                read = [*form.inputs, *(each for at, each in enumerate(form.outputs) if needs_initial_value(form, at))]
                for hint in {each for each in form.outputs if each not in read}:
                    self.liveness.users[hint].remove(op)

    def run(self) -> None:
        self._drop_hints()
        for op in list(self.liveness.position):
            if isinstance(op, csl_stencil.AccessOp) and is_tensor(op.result):
                self.define(op.result, self.place_of_access(op))
            elif isinstance(op, tensor.ExtractSliceOp):
                self.define(op.result, _sliced(self.place_of(op.source), op, op.result.type))
            elif isinstance(op, tensor.InsertSliceOp):
                self._place_insert(op)
            elif op.results and (form := structured_form(op)):
                self._place_structured(op, form)
