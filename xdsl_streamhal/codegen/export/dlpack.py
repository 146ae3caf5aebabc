"""DLPack's tensors: checking those of the caller, and handing results over as such."""

from __future__ import annotations

from typing import TypeVar

from xdsl_streamhal.codegen.abi import MAX_RANK, READ_ONLY, VIEW_SLOTS, WORD_BYTES, BufferSlot, ViewSlot
from xdsl_streamhal.codegen.cpu.llvm.builder import Function, Module, Value
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor
from xdsl_streamhal.codegen.cpu.llvm.types import I1, I8, I32, I64, PTR, VOID
from xdsl_streamhal.codegen.cpu.runtime import memory
from xdsl_streamhal.codegen.export.messages import Messages
from xdsl_streamhal.data.allocation import ALIGNMENT
from xdsl_streamhal.data.element_codes import DENSE_ROW_MAJOR, code_of
from xdsl_streamhal.data.elements import Element, element_named
from xdsl_streamhal.data.host_arrays import NARROW_ELEMENTS

_Count = TypeVar("_Count", int, Value)

_CPU = 1
_INT, _UINT, _FLOAT, _COMPLEX, _BOOL = 0, 1, 2, 5, 6
_TYPES = {
    "i1": (_BOOL, 8),
    **{f"f{bits}": (_FLOAT, bits) for bits in (16, 32, 64)},
    **{f"complex<f{bits}>": (_COMPLEX, 2 * bits) for bits in (32, 64)},
    **{name: type for type, name in NARROW_ELEMENTS.items()},
}
_USUAL_ELEMENTS = (*_TYPES, *(f"{prefix}{bits}" for prefix in ("si", "i", "ui") for bits in (8, 16, 32, 64)))
ANY = -1
"""For a dtype, a rank or a size."""


def dtype_of(element: Element) -> int:
    """A `DLDataType` as one number."""
    code, _ = _TYPES.get(element.name, (_UINT if element.name.startswith("ui") else _INT, 0))
    return code | element.storage_bits << 8 | 1 << 16


def translated_type(number: Value, to_dtype: bool) -> Value:
    """From the code of a buffer view to a dtype or back, for a type that is known only at run time. Else 0."""
    result = number.like(0)
    for element in filter(None, map(element_named, _USUAL_ELEMENTS)):
        pair = code_of(element), dtype_of(element)
        result = number.equals(pair[not to_dtype]).select(pair[to_dtype], result)
    return result


def handle_bytes(rank: _Count) -> _Count:
    """An output's handle holds the block of its data, its shape and its strides. Copied data follows."""
    return (rank * (2 * WORD_BYTES) + (WORD_BYTES + ALIGNMENT - 1)) & -ALIGNMENT


class TensorFields:
    """The addresses of the fields of a `DLTensor`."""

    def __init__(self, tensor: Value, processor: Processor) -> None:
        pointer = processor.size_type.bits // 8
        offsets = (0, pointer, pointer + 8, pointer + 12, pointer + 16, 2 * pointer + 16, self.size(processor) - 8)
        fields = map(tensor.offset, offsets)
        self.data, self.device, self.rank, self.dtype, self.shape, self.strides, self.byte_offset = fields

    @staticmethod
    def size(processor: Processor) -> int:
        return 48 if processor.size_type == I64 else 40


def take_input(tensor: Value, view: Value, dtype: int, rank: int, dims: Value) -> Value:
    """Fills the slots of a view, with the dtype as its element type. Gives what is wrong with the tensor, or null."""
    numbers = (tensor.function.constant(each, I32) for each in (dtype, rank))
    return tensor.function.call("take_input", PTR, tensor, view, *numbers, dims)


def hand_over(program: Value, views: Value, count: int, outputs: Value) -> Value:
    """Makes outputs of views with a dtype as their element type, and releases those. Gives whether memory sufficed."""
    return program.function.call("hand_over", I1, program, views, program.function.constant(count, I32), outputs)


def release_output(tensor: Value) -> None:
    tensor.function.call("release_output", VOID, tensor)


class TensorFunctions:
    """Writes the three functions above."""

    def __init__(self, module: Module, processor: Processor, messages: Messages) -> None:
        self._module, self._processor, self._messages = module, processor, messages
        self._define_take_input()
        self._define_is_own()
        self._define_make_output()
        self._define_hand_over()
        self._define_release_output()

    def _define_take_input(self) -> None:
        function = self._module.function("take_input", PTR, PTR, PTR, I32, I32, PTR)
        tensor, view, wanted_type, wanted_rank, wanted_dims = function.parameters

        def refuse_if(condition: Value, cause: str) -> None:
            function.return_if(condition, self._messages.cause(function, cause))

        given = TensorFields(tensor, self._processor)
        dtype, rank = given.dtype.load(I32), given.rank.load(I32)
        shape, strides, data = (each.load(PTR) for each in (given.shape, given.strides, given.data))
        # An enum takes one byte on some systems.
        refuse_if(given.device.load(I8).differs(_CPU), "it is not on the CPU")
        is_integer = (wanted_type & 0xFF) <= _UINT
        fits = ((dtype ^ wanted_type) & is_integer.select(dtype.like(~_UINT), -1)).equals(0)
        refuse_if(~wanted_type.equals(ANY).select((dtype >> 16).equals(1), fits), "its dtype differs")
        has_rank = wanted_rank.equals(ANY).select(rank.compare("ule", MAX_RANK), rank.equals(wanted_rank))
        refuse_if(~has_rank | ((rank > 0) & shape.equals(0)), "its rank differs")
        count, is_dense = function.variable(1), function.variable(function.constant(1, I1))
        with function.loop(rank.like(0), rank) as step:
            dimension = rank - 1 - step
            extent, wanted = shape.word(dimension).load(), function.variable(ANY)
            with function.when(wanted_rank.differs(ANY)):
                wanted.set(wanted_dims.word(dimension).load())
            refuse_if((extent < 0) | (wanted.get().differs(ANY) & extent.differs(wanted.get())), "its shape differs")
            with function.when(strides.differs(0) & (extent > 1)):
                is_dense.set(is_dense.get() & strides.word(dimension).load().equals(count.get()))
            refuse_if(
                _width(count.get()) + _width(extent) > min(self._processor.size_type.bits - 1, 44), "it is too large"
            )
            count.set(count.get() * extent)
            view.word(dimension + ViewSlot.DIMS).store(extent)
        size = (count.get() * (dtype >> 8 & 0xFF).resize(I64) + 7) >> 3
        refuse_if((size > 0) & ~is_dense.get(), "it is not contiguous in row-major order")
        refuse_if((size > 0) & data.equals(0), "its data is NULL")
        fields = {
            BufferSlot.DATA: data.cast("ptrtoint", I64) + given.byte_offset.load(),
            BufferSlot.SIZE: size,
            BufferSlot.OWNER: 0,
            BufferSlot.FLAGS: READ_ONLY,
            ViewSlot.ELEMENT_TYPE: dtype.resize(I64),
            ViewSlot.ENCODING: DENSE_ROW_MAJOR,
            ViewSlot.RANK: rank.resize(I64),
        }
        for slot, value in fields.items():
            view.word(slot).store(value)
        function.return_(0)

    def _define_is_own(self) -> None:
        """Whether a result can be handed over as it lies: no input, global or earlier result shares its bytes."""
        function, size_type = self._module.function("is_own", I1, PTR, I32, I32), self._processor.size_type
        views, count, place = function.parameters

        def fields(number: Value) -> list[Value]:
            slots = (BufferSlot.DATA, BufferSlot.SIZE, BufferSlot.OWNER)
            return [views.word(number * VIEW_SLOTS + slot).load(size_type) for slot in slots]

        (start, size, owner), holders = fields(place), function.variable(count.like(0))
        function.return_if(owner.equals(0), 0)
        with function.loop(count.like(0), count) as number:
            other_start, other_size, other_owner = fields(number)
            with function.when(other_owner.equals(owner)):
                holders.set(holders.get() + 1)
                overlaps = start.compare("ult", other_start + other_size) & other_start.compare("ult", start + size)
                function.return_if((number < place) & overlaps, 0)
        function.return_(owner.cast("inttoptr", PTR).word(memory.REFERENCES).load(I32).equals(holders.get()))

    def _define_make_output(self) -> None:
        function = self._module.function("make_output", I1, PTR, PTR, PTR)
        program, view, tensor = function.parameters
        is_own, rank = view.word(BufferSlot.FLAGS).load(I1), view.word(ViewSlot.RANK).load(I32)
        data, size = view.word(BufferSlot.DATA).load(PTR), view.word(BufferSlot.SIZE).load()
        block = memory.allocate(program, is_own.select(0, size) + handle_bytes(rank).resize(I64))
        function.return_if(block.equals(0), 0)
        handle = memory.data_of(block)
        owner, copy = is_own.select(view.word(BufferSlot.OWNER).load(PTR), 0), handle.offset(handle_bytes(rank))
        memory.retain(owner)
        handle.store(owner)
        with function.when(~is_own & (size > 0)):
            function.copy_bytes(copy, data, size)
        shape, stride = handle.word(1), function.variable(1)
        with function.loop(rank.like(0), rank) as step:
            dimension = rank - 1 - step
            shape.word(dimension).store(extent := view.word(dimension + ViewSlot.DIMS).load())
            shape.word(rank + dimension).store(stride.get())
            stride.set(stride.get() * extent)
        output = TensorFields(tensor, self._processor)
        output.data.store(is_own.select(data, copy))
        output.device.store(rank.like(_CPU))
        output.rank.store(rank)
        output.dtype.store(view.word(ViewSlot.ELEMENT_TYPE).load(I32))
        output.shape.store(shape)
        output.strides.store(shape.word(rank))
        function.return_(1)

    def _define_hand_over(self) -> None:
        function, size = self._module.function("hand_over", I1, PTR, PTR, I32, PTR), TensorFields.size(self._processor)
        program, views, count, outputs = function.parameters
        first, is_done = count.like(0), function.variable(function.constant(1, I1))
        function.set_bytes(outputs, 0, (count * size).resize(I64))
        with function.loop(first, count) as place:
            views.word(place * VIEW_SLOTS + BufferSlot.FLAGS).store(function.call("is_own", I1, views, count, place))
        with function.loop(first, count) as place:
            view = views.word(place * VIEW_SLOTS)
            is_done.set(is_done.get() & function.call("make_output", I1, program, view, outputs.offset(place * size)))
        with function.loop(first, count) as place:
            memory.release(views.word(place * VIEW_SLOTS + BufferSlot.OWNER).load(PTR))
            with function.when(~is_done.get()):
                release_output(outputs.offset(place * size))
        function.return_(is_done.get())

    def _define_release_output(self) -> None:
        function = self._module.function("release_output", VOID, PTR)
        (tensor,) = function.parameters
        shape = TensorFields(tensor, self._processor).shape.load(PTR)
        function.return_if(shape.equals(0))
        handle = shape.word(-1)
        memory.release(handle.load(PTR))
        memory.release(handle.offset(-memory.HEADER_BYTES))
        function.set_bytes(tensor, 0, TensorFields.size(self._processor))


def _width(number: Value) -> Value:
    function: Function = number.function
    return 64 - function.call("llvm.ctlz.i64", I64, number, function.constant(0, I1))
