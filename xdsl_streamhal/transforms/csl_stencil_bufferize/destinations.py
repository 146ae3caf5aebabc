"""Gives the applies their accumulators, destinations and scratch buffers, and places every tensor in them."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from xdsl.dialects import func, stencil, tensor
from xdsl.dialects.builtin import ModuleOp, TensorType, UnitAttr
from xdsl.ir import Attribute, Block, BlockArgument, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from xdsl_streamhal.analysis.resources.aliases import Aliases
from xdsl_streamhal.analysis.resources.liveness import Liveness
from xdsl_streamhal.analysis.resources.parts import Extent, MemoryPart
from xdsl_streamhal.analysis.structured import structured_form
from xdsl_streamhal.dialects import csl_stencil
from xdsl_streamhal.transforms.building import builder_at
from xdsl_streamhal.transforms.csl_stencil_bufferize import applies
from xdsl_streamhal.transforms.csl_stencil_bufferize.applies import column_type, is_tensor, refuse
from xdsl_streamhal.transforms.csl_stencil_bufferize.placement import FILLED, Placement, Slot, is_undefined
from xdsl_streamhal.transforms.csl_stencil_bufferize.scheduling import schedule
from xdsl_streamhal.upstream.syntax import shape_of


class Buffers:
    """The buffers of one function. They are allocated at its start, and each apply can use them anew."""

    def __init__(self, function: func.FuncOp) -> None:
        self._start = InsertPoint.at_start(function.body.blocks[0])
        self._shared: list[SSAValue] = []

    def new(self, type_: Attribute, name: str, user: Operation) -> SSAValue:
        op = tensor.EmptyOp((), type_)
        op.tensor.name_hint, op.location, op.attributes[FILLED] = name, user.location, UnitAttr()
        Rewriter.insert_op(op, self._start)
        return op.tensor

    def shared(self, type_: TensorType[Attribute], name: str, user: Operation, busy: Collection[SSAValue]) -> SSAValue:
        """An accumulator has exactly its type. A scratch buffer may be longer."""

        def fits(held: TensorType[Attribute]) -> bool:
            is_longer = len(held.shape) == len(type_.shape) == 1 and held.get_shape() > type_.get_shape()
            return held == type_ or (name == "scratch" and is_longer and held.element_type == type_.element_type)

        if not (
            found := next((each for each in self._shared if each not in busy and fits(column_type(each.type))), None)
        ):
            self._shared.append(found := self.new(type_, name, user))
        return found


class _RegionPlacement(Placement):
    def __init__(self, apply: csl_stencil.ApplyOp, block: Block, buffers: Buffers, aliases: Aliases) -> None:
        def new_buffer(type_: TensorType[Attribute]) -> SSAValue:
            busy = [applies.operand_of(apply, argument) for argument in block.args]
            return applies.pass_into(apply, block, buffers.shared(type_, "scratch", apply, list(filter(None, busy))))

        schedule(block)
        super().__init__(block, new_buffer)
        self.apply, self.aliases = apply, aliases
        terminator = block.last_op
        assert terminator is not None
        self.terminator = terminator

    def own(self, argument: SSAValue) -> Slot:
        """Makes a tensor argument writable."""
        argument.name_hint = argument.name_hint or "acc"
        self.define(argument, place := self.place_of(argument))
        self.writable.append((place, argument))
        return self.slot_of(argument)

    def _field_of(self, root: SSAValue) -> SSAValue | None:
        is_field = isinstance(root.type, stencil.FieldType)
        return applies.operand_of(self.apply, root) if is_field and isinstance(root, BlockArgument) else None

    def may_alias(self, first: SSAValue, second: SSAValue) -> bool:
        one, other = self._field_of(first), self._field_of(second)
        return one is not None and other is not None and self.aliases.may_alias(one, other)

    def place_of_access(self, op: csl_stencil.AccessOp) -> MemoryPart:
        if not any(op.offset):
            # A field may be passed more than once. One of its arguments stands for all.
            field = applies.operand_of(self.apply, op.op) if isinstance(op.op, BlockArgument) else None
            same = (each for each in self.block.args if field and applies.operand_of(self.apply, each) is field)
            return self.place_of(next(same, op.op))
        if op.op is not self.apply.receive_chunk.block.args[0]:
            return MemoryPart(self.place_of(op.op).root, None)
        rows = csl_stencil.neighbours(self.apply)
        if tuple(op.offset) not in rows:
            refuse(op, f"the neighbour {list(op.offset)} is not in 'swaps'")
        row = [Extent(rows.index(tuple(op.offset)), 1), Extent(0, shape_of(op.result.type)[0])]
        self.writable.append((place := self.place_of(op.op).slice(row, [1]), op.result))
        return place


class _FirstRegion(_RegionPlacement):
    def run(self) -> None:
        received, _, accumulator = self.block.args[:3]
        self.define(received, self.place_of(received))
        self.borrowed.add(received)
        slot = self.own(accumulator)
        self.goals[self.terminator.operands[0]] = slot
        super().run()
        self.store([slot])
        self.terminator.operands = (accumulator,)


class _SecondRegion(_RegionPlacement):
    def _middle(self, destination: SSAValue, value: SSAValue) -> Slot:
        argument, builder = (
            applies.pass_into(self.apply, self.block, destination),
            builder_at(self.block.ops.first or self.terminator),
        )
        column, length = column_type(destination.type), shape_of(value.type)[0]
        access = builder.insert(csl_stencil.AccessOp(argument, applies.OWN_COLUMN, column))
        start = (column.get_shape()[0] - length) // 2
        middle = applies.slice_of(builder, access.result, start, length)
        place = self.place_of_access(access).slice([Extent(start, length)], [0])
        middle.name_hint = "middle"
        self.writable.append((place, middle))
        return Slot(place, lambda _: middle)

    def run(self) -> None:
        if not csl_stencil.only_communicates(self.apply):
            self.own(self.block.args[1])
        argument_count = len(self.block.args)
        slots = [self._middle(*pair) for pair in zip(self.apply.dest, self.terminator.operands, strict=True)]
        for value, slot in reversed(list(zip(self.terminator.operands, slots, strict=True))):
            self.goals[value] = slot
        super().run()
        places = [self.place_of(value) for value in self.terminator.operands]
        # Where all results have to be copied anyway, the yield says so best.
        if any(self.overlap(place, slot.place) for place in places for slot in slots):
            self.store(slots)
            self.terminator.operands = ()
        _erase_unused_views(self.block)
        for argument in reversed(self.block.args[argument_count:]):
            if argument.first_use is None and self.terminator.operands:
                applies.drop_argument(self.apply, argument)


def _erase_unused_views(root: Operation | Block) -> None:
    for op in reversed(list(root.walk())):
        is_view = (
            isinstance(op, tensor.ExtractSliceOp | tensor.EmptyOp | csl_stencil.AccessOp) or op.name == "arith.constant"
        )
        if is_view and is_tensor(op.results[0]) and op.results[0].first_use is None:
            Rewriter.erase_op(op)


def _give_accumulator(op: csl_stencil.ApplyOp, buffers: Buffers) -> None:
    initial, type_ = op.accumulator, column_type(op.accumulator.type)
    if csl_stencil.only_communicates(op):
        buffer = buffers.new(type_, "prefetched", op)
        assert op.parent is not None
        later = Liveness(op.parent).users_after(initial, op)
        initial.replace_uses_with_if(buffer, lambda use: any(user.is_ancestor(use.operation) for user in later))
    else:
        buffer = buffers.shared(type_, "accumulator", op, ())
    if not is_undefined(initial):
        applies.copy_into(builder_at(op), initial, buffer)
    op.operands[1] = buffer


def _other_blocks(op: Operation) -> Iterator[Block]:
    """Those that are not the regions of an apply on tensors."""
    for nested in op.walk():
        if not (isinstance(nested, csl_stencil.ApplyOp) and is_tensor(nested.accumulator)) and not structured_form(
            nested
        ):
            yield from (block for region in nested.regions for block in region.blocks)


def assign_destinations(module: ModuleOp) -> None:
    aliases = Aliases(module)
    for function in [op for op in module.walk() if isinstance(op, func.FuncOp) and not op.is_declaration]:
        buffers = Buffers(function)
        for block in list(_other_blocks(function)):
            Placement(
                block, lambda type_, at=block.first_op or function, new=buffers.new: new(type_, "buffer", at)
            ).run()
        ops = [op for op in function.walk() if isinstance(op, csl_stencil.ApplyOp) and is_tensor(op.accumulator)]
        for op in ops:
            _give_accumulator(op, buffers)
        # The second regions need the longer buffers, which the first ones can then use a part of.
        for op in ops:
            _SecondRegion(op, op.done_exchange.block, buffers, aliases).run()
        for op in ops:
            _FirstRegion(op, op.receive_chunk.block, buffers, aliases).run()
        _erase_unused_views(function)
        for op in ops:
            for argument in (*op.receive_chunk.block.args[3:], *op.done_exchange.block.args[2:]):
                if is_tensor(argument) and argument.first_use is None:
                    applies.drop_argument(op, argument)
        _erase_unused_views(function)
