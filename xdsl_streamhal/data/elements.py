"""How MLIR's element types are held in numpy, and in memory.

An integer is held sign-extended in the smallest signed dtype that fits, and `i1` as `bool`. Ops decide the sign.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray
from xdsl.dialects import builtin
from xdsl.ir import Attribute

from xdsl_streamhal.diagnostics import Fault

Array: TypeAlias = NDArray[Any]
Value: TypeAlias = Any
"""A numpy scalar or array."""

_NUMPY_FLOATS = {"f16": np.float16, "f32": np.float32, "f64": np.float64}
_COMPLEX = {"f32": np.complex64, "f64": np.complex128}
_NARROW_FLOATS = {
    "bf16": ("bfloat16", 16),
    "f8E5M2": ("float8_e5m2", 8),
    "f8E4M3": ("float8_e4m3", 8),
    "f8E4M3FN": ("float8_e4m3fn", 8),
    "f8E5M2FNUZ": ("float8_e5m2fnuz", 8),
    "f8E4M3FNUZ": ("float8_e4m3fnuz", 8),
    "f8E4M3B11FNUZ": ("float8_e4m3b11fnuz", 8),
    "f8E3M4": ("float8_e3m4", 8),
    "f8E8M0FNU": ("float8_e8m0fnu", 8),
    "f6E2M3FN": ("float6_e2m3fn", 6),
    "f6E3M2FN": ("float6_e3m2fn", 6),
    "f4E2M1FN": ("float4_e2m1fn", 4),
}


@dataclass(frozen=True)
class Element:
    """One element type."""

    name: str
    kind: Literal["integer", "float", "complex"]
    bits: int
    dtype: np.dtype[Any]

    @cached_property
    def storage_bits(self) -> int:
        """The bits that an element takes in a buffer. IREE packs widths of 2 and 4, and rounds the others up."""
        return self.bits if self.bits in (2, 4) else self.dtype.itemsize * 8

    @cached_property
    def is_packed(self) -> bool:
        return self.storage_bits < 8

    @cached_property
    def unsigned_dtype(self) -> np.dtype[Any]:
        return np.dtype(f"u{self.dtype.itemsize}")

    @cached_property
    def caller_dtype(self) -> np.dtype[Any]:
        """The dtype in which callers get such elements."""
        return self.unsigned_dtype if self.name.startswith("ui") else self.dtype

    @cached_property
    def _spare_bits(self) -> int:
        return self.dtype.itemsize * 8 - self.bits

    def byte_length(self, count: int) -> int:
        return -(-count * self.storage_bits // 8)

    def signed(self, value: Value) -> Value:
        return -value.astype(np.int8) if self.bits == 1 else value

    def unsigned(self, value: Value) -> Value:
        """The bits of an element of any kind, zero-extended."""
        bits = value.view(self.unsigned_dtype)
        return bits & ((1 << self.bits) - 1) if self._spare_bits else bits

    def wrap(self, integers: Value) -> Value:
        """The low bits of any integers, as this integer type."""
        if self.bits == 1:
            return (integers & 1).astype(np.bool_)
        held = integers.astype(self.dtype, copy=False)
        return (held << self._spare_bits) >> self._spare_bits if self._spare_bits else held

    def from_bits(self, bits: Value) -> Value:
        return self.wrap(bits) if self.kind == "integer" else bits.view(self.dtype)

    def scalar(self, number: Any) -> Value:
        if self.kind == "integer":
            return self.wrap(np.uint64(int(number) % 2**64))
        return np.asarray(number).astype(self.dtype)[()]

    def decode(self, data: Array, count: int) -> Array:
        """The first `count` elements in the bytes: a view where memory holds them as numpy does, else a copy."""
        data = data[: self.byte_length(count)]
        if self.is_packed:
            shifts = np.arange(0, 8, self.bits, dtype=np.uint8)
            return self.from_bits(((data[:, None] >> shifts) & ((1 << self.bits) - 1)).reshape(-1)[:count])
        return self.normalized(data.view(self.dtype))

    def normalized(self, stored: Array) -> Array:
        """Stored elements without whatever lies in their spare bits."""
        if self.kind == "integer" and self._spare_bits:
            return self.wrap(stored.view(self.unsigned_dtype))
        return stored

    def encode(self, values: Value) -> Array:
        """The elements as bytes, in row-major order."""
        flat = np.ascontiguousarray(values).reshape(-1)
        if not self.is_packed:
            return flat.view(np.uint8)
        per_byte = 8 // self.bits
        bits = np.pad(self.unsigned(flat), (0, -flat.size % per_byte)).reshape(-1, per_byte)
        return np.bitwise_or.reduce(bits << np.arange(0, 8, self.bits, dtype=np.uint8), axis=1)


@cache
def element_named(name: str) -> Element | None:
    """The element type that MLIR spells `name`, if it is one that we can run."""
    width = name.removeprefix("s").removeprefix("u").removeprefix("i")
    if name == "index":
        return Element(name, "integer", 64, np.dtype(np.int64))
    if "i" in name[:2] and width.isdecimal() and len(width) < 3 and 1 <= (bits := int(width)) <= 64:
        size = next(size for size in (1, 2, 4, 8) if bits <= size * 8)
        return Element(name, "integer", bits, np.dtype(np.bool_ if bits == 1 else f"i{size}"))
    if name in _NUMPY_FLOATS:
        dtype = np.dtype(_NUMPY_FLOATS[name])
        return Element(name, "float", dtype.itemsize * 8, dtype)
    if name in _NARROW_FLOATS:
        import ml_dtypes

        type_name, bits = _NARROW_FLOATS[name]
        return Element(name, "float", bits, np.dtype(getattr(ml_dtypes, type_name)))
    if name.startswith("complex<") and (scalar_type := _COMPLEX.get(name[8:-1])):
        dtype = np.dtype(scalar_type)
        return Element(name, "complex", dtype.itemsize * 8, dtype)
    return None


@cache
def element_of(type_: Attribute) -> Element:
    """The element of a scalar type, or of a tensor, vector or memref."""
    if isinstance(type_, builtin.TensorType) and type_.encoding.name == "iree_encoding.packed_storage":
        raise Fault(f"values of type {type_} are not supported: an i1 takes a byte here")
    if isinstance(type_, builtin.ContainerType) and not isinstance(type_, builtin.ComplexType):
        return element_of(type_.get_element_type())
    if (element := element_named(str(type_))) is None:
        raise Fault(f"values of type {type_} are not supported")
    return element


@cache
def element_of_dtype(dtype: np.dtype[Any]) -> Element | None:
    """The element type that a caller's array stands for."""
    if dtype.kind == "b":
        return element_named("i1")
    if dtype.name.removeprefix("u").removeprefix("int").isdecimal():
        return element_named("i" + dtype.name.rpartition("int")[2])
    names = {np.dtype(scalar_type).name: name for name, scalar_type in _NUMPY_FLOATS.items()}
    names |= {np.dtype(scalar_type).name: f"complex<{name}>" for name, scalar_type in _COMPLEX.items()}
    names |= {type_name: name for name, (type_name, _) in _NARROW_FLOATS.items()}
    return element_named(names.get(dtype.name, ""))


def is_numeric(type_: Attribute) -> bool:
    """Whether this is a scalar type that we can run."""
    return element_named(str(type_)) is not None


def describe(shape: tuple[int | None, ...], element: Element | None) -> str:
    """A shape and an element type as IREE's tools write them: `2x?xf32`."""
    return "x".join([*("?" if size is None else str(size) for size in shape), element.name if element else "?"])


def as_signless(array: Array, element: Element) -> Array:
    """A caller's array of this element type, as the interpreter holds it."""
    if array.dtype == element.dtype:
        return array
    if element.kind == "integer" and array.dtype.kind not in "iu":
        return element.wrap(array.astype(np.int8))
    return array.view(element.dtype)


def strided_view(array: Array, shape: Sequence[int], strides: Sequence[int]) -> Array:
    """A view from the array's first element on, with strides in bytes. The caller has checked the bounds."""
    if array.dtype.type.__module__ == "numpy":
        return as_strided(array, shape, strides)
    # numpy's array interface, which `as_strided` goes through, cannot name the types of ml_dtypes.
    return as_strided(array.view(f"u{array.itemsize}"), shape, strides).view(array.dtype)
