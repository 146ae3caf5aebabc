"""A caller's object as a numpy array on the same memory, through DLPack where it has that."""

from __future__ import annotations

import ctypes
import math
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from xdsl_streamhal.data.allocation import row_major_strides
from xdsl_streamhal.data.elements import Array, Element, element_named


@dataclass(frozen=True)
class Donation:
    """An input that the program may overwrite and keep."""

    array: Any


class Null(Enum):
    """`--input=(null)`: a null reference, or zero for a scalar."""

    NULL = "(null)"


def donate(array: Any) -> Donation:
    """Gives an input away, which spares its copy. After the call it holds anything, and a result may lie in it."""
    return Donation(array)


def host_array(value: Any) -> Array:
    if isinstance(value, bytes | bytearray):
        return np.frombuffer(value, np.uint8)
    if not isinstance(value, np.ndarray | np.generic) and hasattr(value, "__dlpack__"):
        try:
            return np.from_dlpack(value)
        except (BufferError, RuntimeError):
            if (array := _narrow_array(value)) is not None:
                return array
            if not hasattr(value, "__array__"):
                raise
    return np.asarray(value)


class _Tensor(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    ]


class _VersionedTensor(ctypes.Structure):
    _fields_ = [("header", ctypes.c_void_p * 3), ("flags", ctypes.c_uint64), ("tensor", _Tensor)]


_READ_ONLY, _ONE_PER_BYTE = 1, 4
_HOST_DEVICES = (1, 3, 11, 13)
"""The CPU, and the pinned and managed memory of CUDA and ROCm."""
NARROW_ELEMENTS = {
    **{(code, bits): f"{prefix}{bits}" for code, prefix in enumerate(("i", "ui")) for bits in (2, 4)},
    (4, 16): "bf16",
    **{
        (code, 8): f"f8{name}"
        for code, name in enumerate(
            ("E3M4", "E4M3", "E4M3B11FNUZ", "E4M3FN", "E4M3FNUZ", "E5M2", "E5M2FNUZ", "E8M0FNU"), 7
        )
    },
    (15, 6): "f6E2M3FN",
    (16, 6): "f6E3M2FN",
    (17, 4): "f4E2M1FN",
}
"""By DLPack's type code and width."""


def _narrow_array(value: Any) -> Array | None:
    """A host tensor of a type that numpy's own import lacks."""
    if value.__dlpack_device__()[0] not in _HOST_DEVICES:
        return None
    try:
        capsule = value.__dlpack__(max_version=(1, 1))
    except TypeError:  # The exporter is older than DLPack 1.
        capsule = value.__dlpack__()
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
    versioned = _VersionedTensor.from_address(address) if name == b"dltensor_versioned" else None
    tensor, flags = (versioned.tensor, versioned.flags) if versioned else (_Tensor.from_address(address), 0)
    if (element := element_named(NARROW_ELEMENTS.get((tensor.code, tensor.bits), ""))) is None:
        return None
    shape = tuple(tensor.shape[: tensor.rank]) if tensor.rank else ()
    strides = tuple(tensor.strides[: tensor.rank]) if tensor.strides else row_major_strides(shape)
    start = tensor.data + tensor.byte_offset
    if tensor.lanes == 1 and (tensor.bits >= 8 or flags & _ONE_PER_BYTE):
        array = _elements_at(start, element.dtype, shape, strides, capsule)
        array.flags.writeable = not flags & _READ_ONLY
        return array if tensor.bits >= 8 else with_own_dtype(element.normalized(array), element)
    if not element.is_packed:
        return None
    if tensor.bits * tensor.lanes == 8:
        # Each item is a byte of several elements, as in PyTorch's `float4_e2m1fn_x2`.
        data = _elements_at(start, np.dtype(np.uint8), shape, strides, capsule).reshape(-1)
        shape = (*shape[:-1], math.prod(shape[-1:]) * tensor.lanes)
    elif tensor.lanes == 1 and strides == row_major_strides(shape):
        data = _elements_at(start, np.dtype(np.uint8), (element.byte_length(math.prod(shape)),), (1,), capsule)
    else:
        return None
    return with_own_dtype(element.decode(data, math.prod(shape)).reshape(shape), element)


def for_caller(array: Array, element: Element) -> Array:
    """Elements in the dtype that callers get. An unsigned one is not sign-extended there."""
    return np.asarray(element.unsigned(array)) if element.caller_dtype != element.dtype else array


def with_own_dtype(array: Array, element: Element) -> Array:
    """Integers that are packed in memory get the dtype that names their width."""
    if element.kind != "integer" or not element.is_packed:
        return array
    import ml_dtypes

    return array.astype(getattr(ml_dtypes, element.name.removeprefix("s").replace("i", "int")))


def _elements_at(
    address: int, dtype: np.dtype[Any], shape: tuple[int, ...], strides: tuple[int, ...], capsule: object
) -> Array:
    if 0 in shape:
        return np.empty(shape, dtype)
    steps = [stride * dtype.itemsize for stride in strides]
    reaches = [(size - 1) * step for size, step in zip(shape, steps, strict=True)]
    before, after = -sum(each for each in reaches if each < 0), sum(each for each in reaches if each > 0)
    memory = (ctypes.c_uint8 * (before + after + dtype.itemsize)).from_address(address - before)
    # A capsule that nobody has consumed frees its tensor when it goes.
    vars(memory)["capsule"] = capsule
    return np.ndarray(shape, dtype, np.frombuffer(memoryview(memory), np.uint8), before, steps)
