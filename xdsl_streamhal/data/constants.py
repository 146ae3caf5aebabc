"""The values, and the bytes, that constant attributes stand for."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from xdsl.dialects import builtin
from xdsl.ir import Attribute, TypedAttribute

from xdsl_streamhal.data.allocation import aligned_bytes
from xdsl_streamhal.data.elements import Array, Element, Value, element_of
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.dialects import util
from xdsl_streamhal.upstream.constants import dense_bytes, float_bits, splat_bytes


def missing_data(attr: builtin.DenseResourceAttr) -> str:
    name = attr.resource_handle.data
    if name == "__elided__":
        return (
            "this dump has elided constants (`__elided__`), so it cannot run; print it again with "
            "`iree-compile --compile-to=stream`, without the `--mlir-elide-*` flags"
        )
    return (
        f"the file has no data for dense_resource<{name}>; `iree-compile --compile-to=stream` without "
        "`--mlir-elide-resource-strings-if-larger` prints it at the end of the dump"
    )


def value_of_attribute(attr: Attribute) -> Value:
    """A number as a numpy scalar, or elements as a read-only array."""
    if isinstance(attr, builtin.IntegerAttr):
        return element_of(attr.type).scalar(attr.value.data)
    if isinstance(attr, builtin.FloatAttr):
        element = element_of(attr.type)
        return element.from_bits(element.unsigned_dtype.type(float_bits(attr.value.data, attr.type)))
    if isinstance(attr, builtin.DenseIntOrFPElementsAttr | builtin.DenseResourceAttr):
        return _elements(attr)
    raise Fault(f"constants of the kind '{attr.name}' are not supported")


def _elements(attr: builtin.DenseIntOrFPElementsAttr[Any] | builtin.DenseResourceAttr) -> Array:
    assert isinstance(attr.type, builtin.ShapedType)
    element, shape = element_of(attr.type), attr.type.get_shape()
    if isinstance(attr, builtin.DenseIntOrFPElementsAttr) and (splat := splat_bytes(attr)):
        return np.broadcast_to(_one_per_item(splat, element)[0], shape)
    if (data := dense_bytes(attr)) is None:
        assert isinstance(attr, builtin.DenseResourceAttr)
        raise Fault(missing_data(attr))
    count = math.prod(shape)
    if len(data) == count * element.dtype.itemsize:
        return _one_per_item(data, element).reshape(shape)
    if len(data) == element.byte_length(count):
        return element.decode(np.frombuffer(data, np.uint8), count).reshape(shape)
    raise Fault(f"a constant of type {attr.type} needs {element.byte_length(count)} bytes, but has {len(data)}")


def _one_per_item(data: bytes | memoryview, element: Element) -> Array:
    return element.normalized(np.frombuffer(data, element.dtype))


def bytes_of_attribute(attr: Attribute) -> Array:
    """What IREE puts in a buffer for the attribute."""
    if isinstance(attr, builtin.StringAttr):
        return np.frombuffer(attr.data.encode(), np.uint8)
    if isinstance(attr, builtin.BytesAttr):
        return np.frombuffer(attr.data, np.uint8)
    if isinstance(attr, util.CompositeAttr):
        parts = [bytes_of_attribute(part) for part in attr.values]
        return np.concatenate(parts, out=aligned_bytes(sum(part.size for part in parts))) if parts else aligned_bytes(0)
    if isinstance(attr, util.UninitializedAttr | util.BytePatternAttr):
        assert isinstance(attr.type, builtin.ShapedType)
        data = aligned_bytes(element_of(attr.type).byte_length(math.prod(attr.type.get_shape())))
        if isinstance(attr, util.BytePatternAttr):
            data[:] = attr.pattern.data & 0xFF
        return data
    value = value_of_attribute(attr)
    assert isinstance(attr, TypedAttribute)
    return element_of(attr.get_type()).encode(value)
