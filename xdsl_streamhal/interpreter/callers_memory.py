"""The caller's memory during a call: values stay as they are, and storage gets what the program writes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.interpreter import PythonValues

from xdsl_streamhal.data.elements import Array, Element, element_of_dtype
from xdsl_streamhal.data.host_arrays import Donation, Null, host_array
from xdsl_streamhal.interpreter.buffers import Buffer, BufferView, Window
from xdsl_streamhal.interpreter.signatures import FunctionSignature, Kind, Port


class Donated(np.ndarray):
    """A checked input whose memory the program may take."""


def write_back(signature: FunctionSignature, inputs: Sequence[Any], checked: Sequence[Any]) -> None:
    """Fills the caller's storage where the program has worked on a copy in the layout that it needs."""
    for port, value, array in zip(signature.inputs, inputs, checked, strict=True):
        storage = _storage(value, port)
        if storage is not None and storage.flags.writeable and not np.may_share_memory(storage, array):
            is_raw = storage.dtype.type is np.void
            np.copyto(storage, array.view(storage.dtype) if is_raw else array, casting="unsafe")


def check_writable(value: Any, port: Port) -> None:
    """For a function without results, which would work on a copy for nothing."""
    if (storage := _storage(value, port)) is not None and not storage.flags.writeable:
        raise ValueError("the function gives its output by writing to this array, which is read-only")


def _storage(value: Any, port: Port) -> Array | None:
    is_output = port.is_storage and port.is_written and not isinstance(value, Donation | Null)
    return host_array(value) if is_output else None


def arrays_in(inputs: Sequence[Any]) -> list[Array]:
    return [array for each in inputs for array in (each if isinstance(each, list) else [each]) if array is not None]


def isolated_inputs(ports: Sequence[Port], inputs: Sequence[Any]) -> list[Any]:
    """The inputs, with a copy of each value that a write to another argument could reach."""
    in_place = [
        (place, array)
        for place, (port, array) in enumerate(zip(ports, inputs, strict=True))
        if array is not None and port.is_written and (port.is_storage or isinstance(array, Donated))
    ]

    def isolated(place: int, value: Any) -> Any:
        if value is None:
            return None
        if isinstance(value, list):
            return [isolated(place, item) for item in value]
        is_reached = any(other != place and np.may_share_memory(value, array) for other, array in in_place)
        return value.copy() if is_reached and not (ports[place].is_storage and ports[place].is_written) else value

    return [*map(isolated, range(len(inputs)), inputs)] if in_place else list(inputs)


def element_in_memory(array: Array, port: Port) -> Element | None:
    return (port.kind is not Kind.BYTES and port.element) or element_of_dtype(array.dtype)


def complete_storage(
    port: Port, array: Array, argument: Any, results: PythonValues, signature: FunctionSignature
) -> None:
    """For what the program could not write in place: a tensor result, or elements that it keeps packed."""
    element = element_in_memory(array, port)
    if port.stored_result is not None:
        result, stored = results[port.stored_result], signature.results[port.stored_result].element
        assert stored is not None
        values = result.read() if isinstance(result, Window) else result
        if port.kind is not Kind.BYTES and (element, array.shape) == (stored, values.shape):
            array[...] = values
        else:
            data = stored.encode(values)
            Buffer(array.reshape(-1).view(np.uint8)).subspan(0, data.size).copy_from(Buffer(data))
    elif element and element.is_packed:
        buffer = argument.buffer if isinstance(argument, BufferView) else argument
        array[...] = element.decode(buffer.data, array.size).reshape(array.shape)
