"""The C function for each public function: tensors in, fences supplied, tensors out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from xdsl_streamhal.codegen.abi import BUFFER_SLOTS, VIEW_SLOTS, WORD_BYTES, BufferSlot, ExitStatus, SlotKind, ViewSlot
from xdsl_streamhal.codegen.cpu.llvm.builder import Operand, Value
from xdsl_streamhal.codegen.cpu.llvm.types import I1, I32, I64, PTR
from xdsl_streamhal.codegen.cpu.runtime import memory
from xdsl_streamhal.codegen.export import dlpack
from xdsl_streamhal.codegen.export.allocation import Field
from xdsl_streamhal.codegen.export.instance import FAILED, InstanceCode, is_unusable
from xdsl_streamhal.codegen.export.messages import opening
from xdsl_streamhal.codegen.export.program import EntryPoint
from xdsl_streamhal.data.element_codes import code_of, element_of_code
from xdsl_streamhal.data.elements import Element, describe, element_named
from xdsl_streamhal.diagnostics import place_of
from xdsl_streamhal.interpreter.signatures import Kind, Port


class Output(NamedTuple):
    """What is known of one before the call."""

    element: Element | None
    shape: tuple[int | None, ...] | None
    note: str = ""

    def __str__(self) -> str:
        return ("any tensor" if self.shape is None else describe(self.shape, self.element)) + self.note


def outputs_of(entry: EntryPoint) -> list[Output]:
    outputs: list[Output] = []
    for port, slots in zip(entry.signature.results, entry.translation.glue.results, strict=True):
        if port.kind is Kind.VIEW:
            code, rank = slots[ViewSlot.ELEMENT_TYPE].known, slots[ViewSlot.RANK].known
            shape = None if rank is None or rank < 0 else tuple(each.known for each in slots[ViewSlot.DIMS :][:rank])
            outputs.append(Output(None if code is None else element_of_code(code), shape))
        elif port.kind is Kind.BYTES:
            outputs.append(Output(element_named("ui8"), (slots[BufferSlot.SIZE].known,)))
        elif port.kind.is_data:
            outputs.append(Output(port.element, ()))
    for port in (entry.signature.arguments[place] for place in entry.written_back):
        note = f", inputs[{entry.signature.inputs.index(port)}] after the call"
        outputs.append(Output(port.element, port.shape, note))
    return outputs


class EntryFunction:
    """Writes `int name(program, inputs, outputs)`."""

    def __init__(self, instance: InstanceCode, entry: EntryPoint, name: str) -> None:
        self._instance, self._entry, self._messages = instance, entry, instance.messages
        self._function = function = instance.module.function(name, I32, PTR, PTR, PTR, exported=True)
        function.is_glue = True
        self._program, self._inputs, self._tensors = function.parameters
        self._outputs, self._tensor_bytes = outputs_of(entry), dlpack.TensorFields.size(instance.processor)
        self._place = self._messages.place(function, opening(place_of(entry.signature.function)))
        self._failed = function.label()
        sides = (entry.compiled.inputs, entry.compiled.outputs)
        self._slots = function.stack(I64, max(1, *(sum(each.kind.slots for each in side) for side in sides)))
        self._views = function.stack(I64, VIEW_SLOTS * max(len(self._outputs), 1))
        self._copies = {place: function.stack(I64, VIEW_SLOTS) for place, is_ in enumerate(entry.copied) if is_}
        self._fences: list[Value] = []
        self._emit()

    def _emit(self) -> None:
        function, program, entry, count = self._function, self._program, self._entry, len(self._outputs)
        function.return_if(is_unusable(program), FAILED)
        program.word(Field.RAN_OUT).store(function.constant(0, I1))
        held = [*self._copies.values(), *(self._views.word(place * VIEW_SLOTS) for place in range(count))]
        for view in held:
            view.word(BufferSlot.OWNER).store(0)
        lacks_arrays = (self._inputs.equals(0) & bool(entry.signature.inputs)) | (self._tensors.equals(0) & bool(count))
        self._fail_if(lacks_arrays, "the array of inputs or of outputs is NULL")
        self._take_arguments()
        status = function.call(entry.compiled.symbol, I32, self._slots, program.word(self._instance.environment(entry)))
        function.jump_if(status.differs(ExitStatus.DONE), self._failed)
        self._gather_outputs()
        for view in self._copies.values():
            memory.release(view.word(BufferSlot.OWNER).load(PTR))
        function.return_if(dlpack.hand_over(program, self._views, count, self._tensors), 0)
        self._messages.report(program, self._place, self._instance.lack_of_memory(program))
        function.return_(FAILED)

        function.place(self._failed)
        for view in held:
            memory.release(view.word(BufferSlot.OWNER).load(PTR))
        with function.when(self._tensors.differs(0)):
            function.set_bytes(self._tensors, 0, count * self._tensor_bytes)
        function.return_(FAILED)

    def _fail_if(self, condition: Value, cause: str | Value, place: Value | None = None) -> None:
        with self._function.when(condition):
            text = self._messages.cause(self._function, cause) if isinstance(cause, str) else cause
            self._messages.report(self._program, self._place if place is None else place, text)
            self._function.jump(self._failed)

    def _take_arguments(self) -> None:
        function, entry, start, taken = self._function, self._entry, 0, 0
        scratch = function.stack(I64, VIEW_SLOTS)
        for place, (port, type) in enumerate(zip(entry.signature.arguments, entry.compiled.inputs, strict=True)):
            slots = self._slots.word(start)
            if port.kind is Kind.FENCE:
                self._fences.append(function.stack(I64))
                self._fences[-1].store(int(not port.is_signaled_by_program))
                _store_words(slots, (self._fences[-1].cast("ptrtoint", I64), WORD_BYTES, 0, 0))
            elif port.kind.is_data:
                view = self._copies.get(place, slots if port.kind is Kind.VIEW else scratch)
                self._take_input(taken, port, view, place in self._copies)
                if port.kind is Kind.SCALAR:
                    assert port.element is not None
                    slots.store(0)
                    function.copy_bytes(slots, view.word(BufferSlot.DATA).load(PTR), port.element.dtype.itemsize)
                elif view is not slots:
                    function.copy_bytes(slots, view, type.kind.slots * WORD_BYTES)
                if port.kind is Kind.VIEW:
                    self._set_element_code(port, slots.word(ViewSlot.ELEMENT_TYPE))
                taken += 1
            start += type.kind.slots

    def _take_input(self, number: int, port: Port, view: Value, is_copied: bool) -> None:
        function, signature = self._function, self._entry.signature
        dims = np.array([dlpack.ANY if each is None else each for each in port.shape or ()], "<i8").tobytes()
        problem = dlpack.take_input(
            self._inputs.offset(number * self._tensor_bytes),
            view,
            dlpack.dtype_of(port.element) if port.element else dlpack.ANY,
            dlpack.ANY if port.shape is None else len(port.shape),
            function.address_of(function.module.constant_bytes(dims, alignment=WORD_BYTES)),
        )
        wanted = f"input {number} of @{signature.name} must be {Output(port.element, port.shape)}, but "
        place = self._messages.place(function, opening(place_of(port.origin)) + wanted)
        self._fail_if(problem.differs(0), problem, place)
        if is_copied:
            size = view.word(BufferSlot.SIZE).load()
            block = memory.allocate(self._program, size)
            self._fail_if(block.equals(0), self._instance.lack_of_memory(self._program))
            function.copy_bytes(memory.data_of(block), view.word(BufferSlot.DATA).load(PTR), size)
            _store_words(view, (memory.data_of(block).cast("ptrtoint", I64), size, block.cast("ptrtoint", I64), 0))

    def _set_element_code(self, port: Port, word: Value) -> None:
        word.store(code_of(port.element) if port.element else dlpack.translated_type(word.load(), to_dtype=False))

    def _gather_outputs(self) -> None:
        """Makes a view of each, which holds its reference."""
        function, entry, start, views = self._function, self._entry, 0, list[Value]()
        problems: list[tuple[Value, str]] = []
        for type in entry.compiled.outputs:
            slots, start = self._slots.word(start), start + type.kind.slots
            if type.kind is SlotKind.FENCE:
                with function.when(slots.word(BufferSlot.SIZE).load() >= 0):
                    self._fences.append(function.stack(I64))
                    self._fences[-1].store(slots.load(PTR).load())
                with function.when(slots.word(BufferSlot.SIZE).load() < 0):
                    self._fences[-1].store(1)
                memory.release(slots.word(BufferSlot.OWNER).load(PTR))
            elif type.kind.slots:
                views.append(view := self._views.word(len(views) * VIEW_SLOTS))
                self._as_view(slots, type.kind, view, self._outputs[len(views) - 1].element)
                problems.append((view.word(BufferSlot.SIZE).load() < 0, "a result is null"))
        for number, place in enumerate(entry.written_back, len(views)):
            function.copy_bytes(self._views.word(number * VIEW_SLOTS), self._copies[place], VIEW_SLOTS * WORD_BYTES)
            self._copies[place].word(BufferSlot.OWNER).store(0)
        problems += [(each.load().equals(0), "deadlock: nothing has signalled a fence") for each in self._fences]
        for condition, cause in problems:
            self._fail_if(condition, cause)

    def _as_view(self, slots: Value, kind: SlotKind, view: Value, element: Element | None) -> None:
        if kind is SlotKind.SCALAR:
            assert element is not None
            _store_words(view, (slots.cast("ptrtoint", I64), element.dtype.itemsize, 0, 0))
            view.word(ViewSlot.RANK).store(0)
        else:
            self._function.copy_bytes(view, slots, kind.slots * WORD_BYTES)
        if kind.slots == BUFFER_SLOTS:
            _store_words(view.word(ViewSlot.RANK), (1, view.word(BufferSlot.SIZE).load()))
        word = view.word(ViewSlot.ELEMENT_TYPE)
        word.store(dlpack.dtype_of(element) if element else dlpack.translated_type(word.load(), to_dtype=True))


def _store_words(address: Value, words: Sequence[Operand]) -> None:
    for place, word in enumerate(words):
        address.word(place).store(word)
