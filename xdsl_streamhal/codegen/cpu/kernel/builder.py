"""Builds a kernel from loads, lazy tensors and stores, and gathers the checks that make it safe.

A front end for another kind of input needs only this and `tensors`.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from xdsl_streamhal.codegen.abi import READ_ONLY
from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.codegen.cpu.kernel.expressions import (
    FALSE,
    MAX_COUNT,
    TRUE,
    Expr,
    Loop,
    apply,
    bits_of,
    bytes_of,
    ceiling,
    checked,
    compare,
    constant,
    index,
    is_float,
    loops_over,
    maximum,
    minimum,
    product,
    select,
    terms_of,
    walk,
    within,
)
from xdsl_streamhal.codegen.cpu.kernel.folds import folds_in
from xdsl_streamhal.codegen.cpu.kernel.program import Array, Kernel, LoopStage, Store, loads_in
from xdsl_streamhal.codegen.cpu.kernel.tensors import (
    Bytes,
    Indices,
    Slice,
    StridedView,
    Tensor,
    row_major_strides,
    strided,
)
from xdsl_streamhal.codegen.cpu.kernel.updates import Scatter

_MAX_COEFFICIENT = 2**10
_PACKED_WIDTHS = (2, 4)


class KernelBuilder:
    def __init__(self, may_speculate: bool = False) -> None:
        self.kernel, self.may_speculate, self.has_speculated = Kernel(), may_speculate, False
        self._outputs: list[Array] = []
        self._last_store: tuple[LoopStage, tuple[Expr, ...], list[Expr]] | None = None

    # Checks

    def require(self, condition: Expr) -> None:
        if condition is FALSE:
            raise Unsupported("a check that the kernel needs always fails")
        if condition is not TRUE and condition not in self.kernel.requirements:
            _refuse_computed(condition)
            self.kernel.requirements.append(condition)

    def require_elements(self, count: Expr) -> None:
        """For code that needs an element to fall back on. A kernel whose results are empty runs none of it."""
        self.require(condition := compare("sgt", count, 0))
        self.kernel.moot_if_empty.add(condition)

    def speculates(self) -> bool:
        """Asks whether the kernel may fail on values that are rare but valid. If so, it will need a fallback."""
        self.has_speculated = self.may_speculate
        return self.may_speculate

    def require_equal(self, left: Sequence[Expr], right: Sequence[Expr]) -> None:
        for one, other in zip(left, right, strict=True):
            self.require(compare("eq", one, other))

    def require_countable(self, sizes: Sequence[Expr]) -> None:
        """No size is negative, and no product of them overflows."""
        fixed = math.prod(max(size.known, 1) for size in sizes if size.known is not None)
        if fixed > MAX_COUNT:
            raise Unsupported("a shape is too large")
        count = None
        for size in sizes:
            self.require(compare("sge", size, 0))
            if size.known is None:
                factor = apply("sitofp", apply("maxsi", size, index(1)), type="f64")
                count = apply("mulf", count or constant(fixed, "f64"), factor)
        if count is not None:
            self.require(apply("cmpf", count, constant(MAX_COUNT, "f64"), type="i1", detail="ole"))

    def require_slice(self, shape: Sequence[Expr], part: Slice) -> None:
        for extent, offset, size, step in zip(shape, part.offsets, part.sizes, part.steps, strict=True):
            self.require(compare("sge", step, 1))
            self.require_countable([size, step])
            self.require(within(offset, extent + 1))
            self.require(compare("slt", offset + (size - 1) * step, extent))

    def require_within(self, position: Expr, extent: Expr) -> bool:
        """Requires an index to stay in bounds at all points of its loops. Returns False if its range is unknown."""
        terms, offset = terms_of(position)
        if within(position, extent) is TRUE:
            return True
        if abs(offset) > MAX_COUNT or any(abs(coefficient) > _MAX_COEFFICIENT for _, coefficient in terms):
            return False
        low = high = index(offset)
        for term, coefficient in terms:
            if term.extent is None:
                return False
            reach = (term.extent - 1) * coefficient
            low, high = (low, high + reach) if coefficient > 0 else (low + reach, high)
        condition = compare("sge", low, 0) & compare("slt", high, extent)
        if condition is not FALSE:
            self.require(condition)
        return condition is not FALSE

    def element(self, tensor: Tensor, indices: Sequence[Expr], reached: Expr = TRUE) -> Expr:
        """An element at indices that may be out of bounds, which is a fault where `reached` holds."""
        self.cheap(tensor)
        safe: list[Expr] = []
        for position, extent in zip(indices, tensor.shape, strict=True):
            if reached is not TRUE:
                position = select(reached, position, index(0))
            if not self.require_within(position, extent):
                self.require_elements(extent)
                position = checked(position, within(position, extent), 0)
            safe.append(position)
        return tensor.at(safe)

    # Memory

    def subspan(self, memory: Bytes, offset: Expr, size: Expr | None = None) -> Bytes:
        self.require(compare("sge", offset, 0) & compare("sle", offset, memory.size))
        if size is not None:
            self.require(compare("ule", size, memory.size - offset))
        return replace(memory, address=memory.address + offset, size=memory.size - offset if size is None else size)

    def load(self, window: StridedView) -> Tensor:
        if bits_of(window.type) in _PACKED_WIDTHS:
            return self._load_packed(window)
        array = self._array(window)
        array.follows = tuple(self._outputs)
        return _loaded(array, window.type, window.shape, window.strides)

    def store(self, window: StridedView, tensor: Tensor) -> None:
        self.require_equal(window.shape, tensor.shape)
        self.require(compare("eq", window.memory.flags & index(READ_ONLY), 0))
        if bits_of(window.type) in _PACKED_WIDTHS:
            self._store_packed(window, tensor)
            return
        array = self._array(window)
        if self._can_take_place_of(tensor, window):
            assert tensor.memory is not None
            tensor.memory[0].address, tensor.memory[0].flags = array.address, array.flags
            self._outputs.append(tensor.memory[0])
            return
        self._outputs.append(array)

        # Results that share their work share their loops.
        if self._last_store is not None and self._last_store[1] == window.shape:
            stage, _, indices = self._last_store
            store = Store(array, window.position(indices), _to_memory(tensor.at(indices)))
            if self.kernel.stages[-1] is stage and _share_work(stage.values, store.value):
                self.kernel.stages[-1] = LoopStage(stage.loops, (*stage.stores, store))
                self._last_store = (self.kernel.stages[-1], window.shape, indices)
                return
        loops, indices = loops_over(window.shape)
        stage = LoopStage(tuple(loops), (Store(array, window.position(indices), _to_memory(tensor.at(indices))),))
        self.kernel.stages.append(stage)
        self._last_store = (stage, window.shape, indices)

    def _load_packed(self, window: StridedView) -> Tensor:
        covering, skipped = _covering_bytes(window)
        array = replace(
            self._array(covering),
            type=f"i{bits_of(window.type)}",
            length=covering.shape[0] * (8 // bits_of(window.type)),
            follows=tuple(self._outputs),
            is_packed=True,
        )
        return Tensor(
            window.shape, window.type, lambda at: _from_memory(array.load(window.position(at) + skipped), window.type)
        )

    def _store_packed(self, window: StridedView, tensor: Tensor) -> None:
        """Whole bytes are stored. At either end, they keep the bits that lie outside the window."""
        (covering, skipped), count, bits = _covering_bytes(window), product(window.shape), bits_of(window.type)
        self.require(compare("eq", window.span, count))
        elements, _ = self.materialize(Tensor(tensor.shape, tensor.type, tensor.at))
        is_whole = skipped.known == 0 and (count % (8 // bits)).known == 0
        before = None if is_whole else self.load(covering)

        def byte(at: Indices) -> Expr:
            total = constant(0, "i8")
            for place in range(8 // bits):
                position = at[0] * (8 // bits) + place - skipped
                element = elements.load(position if before is None else minimum(maximum(position, 0), count - 1))
                field = apply("shli", element, constant(place * bits, "i8"))
                field = field if before is None else select(within(position, count), field, before.at(at))
                total = apply("ori", total, field & constant((1 << bits) - 1 << place * bits, "i8"))
            return total

        self.store(covering, Tensor(covering.shape, "i8", byte))

    def _can_take_place_of(self, tensor: Tensor, window: StridedView) -> bool:
        """Whether the tensor is a temporary that may as well be computed in the window, before any other store."""
        if tensor.memory is None or self._last_store is not None or tensor.memory[1] != window.strides:
            return False
        array = tensor.memory[0]
        is_scattered = any(isinstance(each, Scatter) and each.stores[0].array is array for each in self.kernel.stages)
        return array.address is None and array.contents is None and (array.length.known is not None or is_scattered)

    def literal(self, contents: bytes, type: str, shape: Sequence[Expr]) -> Tensor:
        array = Array(_memory_type(type), product(shape), contents=contents)
        return _loaded(array, type, shape, row_major_strides(shape))

    def temporary(self, shape: Sequence[Expr], type: str, innermost: int = -1) -> Tensor:
        """Memory of the kernel's own, which the caller's stages fill. It is row-major but for one dimension."""
        self.require_countable(shape)
        order = _ending_with(innermost, len(shape))
        strides = dict(zip(order, row_major_strides([shape[each] for each in order]), strict=True))
        return _loaded(
            Array(_memory_type(type), product(shape)), type, shape, tuple(strides[each] for each in range(len(shape)))
        )

    def fill(self, temporary: Tensor, loops: Sequence[Loop], elements: Mapping[Indices, Expr]) -> None:
        """Adds a stage that stores these elements at each point of the loops."""
        stores = (store_into(temporary, at, value) for at, value in elements.items())
        self.kernel.stages.append(LoopStage(tuple(loops), tuple(stores)))

    def in_memory(self, tensor: Tensor) -> tuple[Array, Indices]:
        return tensor.memory or self.materialize(tensor)

    def cheap(self, tensor: Tensor) -> Tensor:
        """Readies a tensor for reading each element often or in any order: what is reduced gets stored."""
        if folds_in(tensor.at(loops_over(tensor.shape)[1])):
            self.materialize(tensor)
        return tensor

    def materialize(self, tensor: Tensor, innermost: int = -1) -> tuple[Array, Indices]:
        """Computes the tensor once into memory of the kernel's own, from which it is read from now on."""
        stored = self.temporary(tensor.shape, tensor.type, innermost)
        whole = Slice.at([index(0)] * len(tensor.shape), tensor.shape)
        parts = [(whole, tensor)]
        if tensor.patch is not None and len(tensor.patch[1].kept) == len(tensor.shape):
            background, part, source = tensor.patch
            parts = [(whole, background), (part, source)]
        for part, source in parts:
            loops, indices = loops_over(part.shape)
            order = [
                loop
                for each in _ending_with(innermost, len(indices))
                for loop in loops
                if loop.variable is indices[each]
            ]
            self.fill(stored, order, {tuple(part.source_indices(tuple(indices))): source.at(indices)})
        assert stored.memory is not None
        tensor.redefine(stored.at)
        tensor.memory, tensor.patch = stored.memory, None
        return stored.memory

    def _array(self, window: StridedView) -> Array:
        type, memory = _memory_type(window.type), window.memory
        address = memory.address + window.offset * bytes_of(type)
        _refuse_computed(address)
        self.require(compare("sle", (window.offset + window.span) * bytes_of(type), memory.size))
        return Array(type, window.span, address, memory.flags, is_weight=memory.is_weight)


def store_into(temporary: Tensor, indices: Sequence[Expr], value: Expr) -> Store:
    assert temporary.memory is not None
    array, strides = temporary.memory
    return Store(array, strided(indices, strides), _to_memory(value))


def _ending_with(last: int, rank: int) -> list[int]:
    return sorted(range(rank), key=lambda dimension: dimension == last)


def _loaded(array: Array, type: str, shape: Sequence[Expr], strides: Indices) -> Tensor:
    tensor = Tensor(shape, type, lambda at: _from_memory(array.load(strided(at, strides)), type))
    tensor.memory = array, strides
    return tensor


def _refuse_computed(expr: Expr) -> None:
    if expr.free or folds_in(expr) or any(load.detail.address is None for load in loads_in(expr)):
        raise Unsupported("a size or an offset is computed from whole tensors")


def _share_work(values: Sequence[Expr], value: Expr) -> bool:
    work = {expr for expr in walk(*values) if expr.free and expr.op not in ("symbol", "sum", "muli")}
    return any(expr in work for expr in walk(value))


def _covering_bytes(window: StridedView) -> tuple[StridedView, Expr]:
    """The bytes in which packed elements lie, and how many other elements come first in them."""
    per_byte = 8 // bits_of(window.type)
    skipped = window.offset % per_byte
    count = select(compare("eq", window.span, 0), index(0), ceiling(skipped + window.span, per_byte))
    return StridedView(window.memory, "i8", (count,), (index(1),), window.offset // per_byte), skipped


def _memory_type(type: str) -> str:
    return type if bits_of(type) == 8 * bytes_of(type) else f"i{8 * bytes_of(type)}"


def _from_memory(value: Expr, type: str) -> Expr:
    if bits_of(value.type) > bits_of(type):
        value = apply("trunci", value, type=f"i{bits_of(type)}")
    return value if value.type == type else apply("bitcast", value, type=type)


def _to_memory(value: Expr) -> Expr:
    """Spare bits repeat the sign of an integer, and are zero for `i1` and floats."""
    if (stored := _memory_type(value.type)) == value.type:
        return value
    if is_float(value.type):
        return apply("extui", apply("bitcast", value, type=f"i{bits_of(value.type)}"), type=stored)
    return apply("extui" if value.type == "i1" else "extsi", value, type=stored)
