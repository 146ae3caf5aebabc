"""A short cut from Python into a native function whose arguments and results are buffer views, or fences to pass.

It reads the caller's numpy arrays and makes the results' arrays in native code, so a call costs about a microsecond.
It declines any input that is not a plain, contiguous array of the right type and shape: the interpreter's calling
convention then converts it, or says what is wrong.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import compress
from typing import Any

from xdsl.ir import Operation

from xdsl_streamhal.codegen.abi import (
    BUFFER_SLOTS,
    ENTRY,
    MAX_RANK,
    READ_ONLY,
    VIEW_SLOTS,
    WORD_BYTES,
    BufferSlot,
    ExitStatus,
    ViewSlot,
)
from xdsl_streamhal.codegen.artifact import SiteKind
from xdsl_streamhal.codegen.cpu.host.views import holds_shape
from xdsl_streamhal.codegen.cpu.llvm.builder import Module, Value
from xdsl_streamhal.codegen.cpu.llvm.types import I1, I8, I32, I64, PTR, VOID
from xdsl_streamhal.codegen.cpu.runtime import memory
from xdsl_streamhal.data.element_codes import DENSE_ROW_MAJOR, code_of
from xdsl_streamhal.data.elements import Element, element_named
from xdsl_streamhal.interpreter import calling
from xdsl_streamhal.interpreter.buffers import Fence
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.signatures import FunctionSignature, Kind, Port
from xdsl_streamhal.targets.base import as_returned
from xdsl_streamhal.targets.cpu import bridge, marshal
from xdsl_streamhal.targets.cpu.loading import NativeFunction
from xdsl_streamhal.targets.cpu.runtime import Runtime

# The words of the environment. Then come the result types as (code, dtype, bits), and the inputs' dtypes.
_FUNCTION, _FUNCTION_ENVIRONMENT, _RUNTIME, _FINISH, _DECLINED, _NONE, _RESULT_TYPES = range(7)
_RESULT_ELEMENTS = (
    "f32",
    "i32",
    "i64",
    "f16",
    "i8",
    "i1",
    "f64",
    "i16",
    *(f"{s}i{b}" for s in "su" for b in (8, 16, 32, 64)),
)


def short_cut_to(
    native: NativeFunction, signature: FunctionSignature, machine: Machine, is_kept: Callable[[Operation, int], bool]
) -> ShortCut | None:
    ports = signature.arguments
    if not _has_only_views(signature) or native.compiled.has_site(SiteKind.OP):
        return None
    if native.compiled.stores_memory and any(port.is_storage for port in ports):
        return None  # A global may be left pointing into the caller's array.

    def finish(lacks_signal: int, address: int) -> Any:
        if native.has_state:
            native.cells.to_interpreter()
        with machine.blaming(signature.function):
            machine.finish_call([Fence()] * lacks_signal)
            results = native.results_from(marshal.words_at(address, native.result_slots)[:])
            return as_returned(calling.owned_outputs(signature, results))

    copied = [
        not port.is_storage and (port.is_written or is_kept(signature.function, place))
        for place, port in enumerate(ports)
        if port.kind.is_data
    ]
    return ShortCut(native.runtime, signature, copied, native, finish)


def _has_only_views(signature: FunctionSignature) -> bool:
    return all(port.kind is Kind.VIEW for port in signature.results) and all(
        port.kind is Kind.VIEW
        and port.shape is not None
        and len(port.shape) <= MAX_RANK
        and port.element is not None
        and port.element.bits in (1, port.element.dtype.itemsize * 8)
        for port in signature.arguments
        if port.kind is not Kind.FENCE
    )


def _overlap(first: Value, second: Value) -> Value:
    start, other_start = (view.word(BufferSlot.DATA).load() for view in (first, second))
    size, other_size = (view.word(BufferSlot.SIZE).load() for view in (first, second))
    return (start < other_start + other_size) & (other_start < start + size)


class ShortCut:
    """`call(inputs)` gives what the function gives, or `NotImplemented`."""

    def __init__(
        self,
        runtime: Runtime,
        signature: FunctionSignature,
        copied: Sequence[bool],
        native: NativeFunction,
        finish: Callable[[int, int], Any],
    ) -> None:
        """`finish(whether a fence lacks its signal, address of slots)` is for results that need a copy or an error.

        The function gets a copy of each input that `copied` marks.
        """
        self._objects: list[Any] = [finish, NotImplemented, None]
        self._native = native  # The words below point into it.
        self._words = [native.entry, native.environment_address, runtime.state, *map(id, self._objects)]
        elements = [*map(element_named, _RESULT_ELEMENTS), *(port.element for port in signature.inputs)]
        self._result_elements = [element for element in dict.fromkeys(elements) if element is not None]
        for element in self._result_elements:
            self._objects.append(element.caller_dtype)
            self._words += [code_of(element), id(self._objects[-1]), element.storage_bits]

        module = Module()
        self._function = module.function(ENTRY, PTR, PTR, PTR, exported=True)
        self._function.is_glue = True
        self._environment, self._inputs = self._function.parameters
        self._emit(signature, copied)
        self._library = runtime.load(module)
        self._memory = (ctypes.c_int64 * len(self._words))(*self._words)
        entry = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object)(self._library.address(ENTRY))
        self.call = partial(entry, ctypes.c_void_p(ctypes.addressof(self._memory)))
        # Whoever keeps `call` keeps the code and its environment.
        vars(self.call)["owner"] = self

    def _object(self, word: int) -> Value:
        return self._environment.word(word).load(PTR)

    def _return_object(self, word: int) -> None:
        self._function.call("Py_IncRef", VOID, self._object(word))
        self._function.return_(self._object(word))

    def _emit(self, signature: FunctionSignature, copied: Sequence[bool]) -> None:
        function, count = self._function, len(signature.results)
        slots = function.stack(I64, VIEW_SLOTS * max(len(signature.arguments), count, 1))
        declined, accepted = function.label(), function.label()
        function.jump_if(function.call("PyTuple_Size", I64, self._inputs).differs(len(signature.inputs)), declined)
        views, fences = self._lay_out(signature.arguments, slots)
        for place, port in enumerate(signature.inputs):
            array = function.call("PyTuple_GetItem", PTR, self._inputs, place)
            self._read_input(array, port, views[place], declined)
        for place, port in enumerate(signature.inputs):
            for other in views[:place] + views[place + 1 :] if port.is_storage else ():
                function.jump_if(_overlap(views[place], other), declined)
        copies = self._copy_inputs(list(compress(views, copied)), declined)
        function.jump(accepted)
        function.place(declined)
        self._return_object(_DECLINED)
        function.place(accepted)

        status = bridge.invoke(self._object(_FUNCTION), slots, self._object(_FUNCTION_ENVIRONMENT))
        for block in copies:
            memory.release(block)
        function.return_if(status.differs(ExitStatus.DONE), 0)
        lacks_signal = reduce(Value.__or__, (each.load().equals(0) for each in fences), function.constant(0, I1))
        if not count:
            with function.when(lacks_signal):
                function.return_(bridge.call_object(self._object(_FINISH), 1, slots))
            self._return_object(_NONE)
            return
        result = self._results(slots, count, lacks_signal)
        with function.loop(0, count) as place:
            memory.release(slots.word(place * VIEW_SLOTS + BufferSlot.OWNER).load(PTR))
        function.return_(result)

    def _lay_out(self, ports: Sequence[Port], slots: Value) -> tuple[list[Value], list[Value]]:
        """The slots of each view, and the word of each fence."""
        views, fences, start = list[Value](), list[Value](), 0
        for port in ports:
            if port.kind is Kind.VIEW:
                views.append(slots.word(start))
            else:
                fences.append(self._function.stack(I64))
                fences[-1].store(int(not port.is_signaled_by_program))
                for place, word in enumerate((fences[-1], WORD_BYTES, 0, 0), start):
                    slots.word(place).store(word)
            start += VIEW_SLOTS if port.kind is Kind.VIEW else BUFFER_SLOTS
        return views, fences

    def _copy_inputs(self, views: Sequence[Value], declined: str) -> list[Value]:
        """Points the views at copies of their bytes, and gives the blocks of those."""
        function, blocks = self._function, list[Value]()
        for view in views:
            size = view.word(BufferSlot.SIZE).load()
            block = memory.allocate(self._object(_RUNTIME), size)
            with function.when(block.equals(0)):
                for earlier in blocks:
                    memory.release(earlier)
                function.jump(declined)
            function.copy_bytes(memory.data_of(block), view.word(BufferSlot.DATA).load(PTR), size)
            view.word(BufferSlot.DATA).store(memory.data_of(block))
            view.word(BufferSlot.OWNER).store(block)
            view.word(BufferSlot.FLAGS).store(0)
            blocks.append(block)
        return blocks

    def _read_input(self, value: Value, port: Port, view: Value, declined: str) -> None:
        function, element, shape = self._function, port.element, port.shape
        is_written = port.is_storage and port.is_written
        assert element is not None and shape is not None
        function.jump_if(bridge.type_of(value).differs(bridge.array_type_in(function)), declined)
        array = bridge.ArrayObject(value)
        needed = bridge.C_CONTIGUOUS | (bridge.WRITEABLE if is_written else 0)
        function.jump_if((array.flags & needed).differs(needed) | array.rank.differs(len(shape)), declined)
        self._check_dtype(array.dtype, element, declined)
        size = function.constant(element.dtype.itemsize)
        for dimension, expected in enumerate(shape):
            extent = array.dims.word(dimension).load()
            if expected is not None:
                function.jump_if(extent.differs(expected), declined)
            view.word(ViewSlot.DIMS + dimension).store(extent)
            size *= extent if expected is None else expected
        fields = {
            BufferSlot.DATA: array.data,
            BufferSlot.SIZE: size,
            BufferSlot.OWNER: 0,
            BufferSlot.FLAGS: 0 if is_written else READ_ONLY,
            ViewSlot.ELEMENT_TYPE: code_of(element),
            ViewSlot.ENCODING: DENSE_ROW_MAJOR,
            ViewSlot.RANK: len(shape),
        }
        for slot, field in fields.items():
            view.word(slot).store(field)

    def _check_dtype(self, given: Value, element: Element, declined: str) -> None:
        function, fits = self._function, self._function.label()
        is_signless = element.kind == "integer" and element.bits > 1
        for dtype in (element.dtype, element.unsigned_dtype) if is_signless else (element.dtype,):
            self._objects.append(dtype)
            self._words.append(id(dtype))
            wanted = self._object(len(self._words) - 1)
            function.jump_if(function.call("PyArray_EquivTypes", I8, given, wanted).differs(0), fits)
        function.jump(declined)
        function.place(fits)

    def _results(self, slots: Value, count: int, lacks_signal: Value) -> Value:
        function = self._function
        odd, done, result = function.label(), function.label(), function.zeroed_variable(PTR)
        dtypes = function.stack(PTR, count)
        function.jump_if(lacks_signal, odd)
        with function.loop(0, count) as place:
            dtypes.word(place).store(self._own_dtype(slots, place, count, odd))
        if count > 1:
            result.set(function.call("PyTuple_New", PTR, count))
            function.jump_if(result.get().equals(0), done)
        with function.loop(0, count) as place:
            view, dtype = slots.word(place * VIEW_SLOTS), dtypes.word(place).load(PTR)
            block, data = view.word(BufferSlot.OWNER).load(PTR), view.word(BufferSlot.DATA).load(PTR)
            array = bridge.new_array(
                block, data, dtype, view.word(ViewSlot.RANK).load(), view.word(ViewSlot.DIMS), bridge.WRITEABLE
            )
            if count == 1:
                result.set(array)
            else:
                with function.when(array.equals(0)):
                    function.call("Py_DecRef", VOID, result.get())
                    result.set(0)
                    function.jump(done)
                function.call("PyTuple_SetItem", I32, result.get(), place, array)
        function.jump(done)
        function.place(odd)
        result.set(bridge.call_object(self._object(_FINISH), lacks_signal.resize(I64), slots))
        function.place(done)
        return result.get()

    def _own_dtype(self, slots: Value, place: Value, count: int, odd: str) -> Value:
        """The dtype of a result that is fresh memory, and overlaps no other. Any other result is odd."""
        function, view = self._function, slots.word(place * VIEW_SLOTS)
        block, size = view.word(BufferSlot.OWNER).load(PTR), view.word(BufferSlot.SIZE).load()
        function.jump_if(block.equals(0), odd)
        references = function.variable(0)
        with function.loop(0, count) as number:
            other = slots.word(number * VIEW_SLOTS)
            references.set(references.get() + other.word(BufferSlot.OWNER).load(PTR).equals(block).resize(I64))
            function.jump_if(number.differs(place) & _overlap(view, other), odd)
        is_shared = block.word(memory.REFERENCES).load_atomic().differs(references.get())
        function.jump_if(is_shared | block.word(memory.KEEPER).load().differs(0), odd)

        found, row = function.label(), function.variable(self._environment)
        with function.loop(0, len(self._result_elements)) as number:
            row.set(self._environment.word(number * 3 + _RESULT_TYPES))
            function.jump_if(row.get().load().equals(view.word(ViewSlot.ELEMENT_TYPE).load()), found)
        function.jump(odd)
        function.place(found)
        rank = view.word(ViewSlot.RANK).load()
        shape = [(rank > each).select(view.word(ViewSlot.DIMS + each).load(), 1) for each in range(MAX_RANK)]
        function.jump_if(~holds_shape(size, row.get().word(2).load(), shape), odd)
        return row.get().word(1).load(PTR)
