"""The calling convention: a caller's arrays become arguments, and results become arrays that the caller owns."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from xdsl.interpreter import PythonValues
from xdsl.ir import Operation

from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.data.allocation import aligned_copy
from xdsl_streamhal.data.elements import Array, as_signless, describe, element_of_dtype
from xdsl_streamhal.data.host_arrays import Donation, Null, for_caller, host_array
from xdsl_streamhal.data.notation import exact_scalar
from xdsl_streamhal.diagnostics import CallError, Fault, error_at
from xdsl_streamhal.interpreter.buffers import Buffer, BufferView, Device, Fence, Owner, Window
from xdsl_streamhal.interpreter.callers_memory import (
    Donated,
    arrays_in,
    check_writable,
    complete_storage,
    element_in_memory,
    isolated_inputs,
)
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.signatures import FunctionSignature, Kind, Port, function_type, port_of_type
from xdsl_streamhal.interpreter.state import detach_from_caller


def _as_array(value: Any, port: Port) -> Array:
    if port.element and type(value) in (bool, int, float, complex, list, tuple):
        numbers = np.array(value, object)
        if all(isinstance(number, int | float | complex) for number in numbers.flat):
            exact = [exact_scalar(number, port.element) for number in numbers.flat]
            return np.array(exact, port.element.dtype).reshape(numbers.shape)
    array = host_array(value)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())


def checked_input(value: Any, port: Port) -> Array:
    """The value as an array of the port's shape and element type. Raises ValueError with what is wrong."""
    array, wanted = _as_array(value, port), port.element
    given = element_of_dtype(array.dtype)
    if port.kind is Kind.BYTES and not array.dtype.hasobject:
        return array
    if wanted and array.dtype.itemsize == wanted.dtype.itemsize:
        # An `.npy` file cannot name bf16 and its kin: they come back as plain bytes.
        is_raw = array.dtype.type is np.void and not array.dtype.names and wanted.kind == "float" and wanted.bits < 32
        are_integers = given and given.kind == wanted.kind == "integer" and (given.bits == 1) == (wanted.bits == 1)
        given = wanted if is_raw or are_integers else given
    shape_fits = port.shape is None or (
        len(port.shape) == array.ndim
        and all(size in (None, got) for size, got in zip(port.shape, array.shape, strict=True))
    )
    if given is None or not shape_fits or (wanted and given != wanted):
        got = element_of_dtype(array.dtype)
        described = describe(array.shape, got) if got else f"{array.dtype} of shape {list(array.shape)}"
        raise ValueError(f"expected {port}, but got {described}")
    held = as_signless(array, given)
    if given.bits % 8 and given.bits > 1 and given.kind == "integer":
        if np.any((held < -(1 << given.bits - 1)) | (held >= 1 << given.bits)):
            raise ValueError(f"it holds values that do not fit {given.name}")
        held = given.wrap(held)
    return held if wanted else array


def checked_inputs(signature: FunctionSignature, inputs: Sequence[Any]) -> list[Any]:
    ports = signature.inputs
    if len(inputs) != len(ports):
        expected = f"{len(ports)} input{'s' * (len(ports) != 1)}" + (
            f" ({', '.join(map(str, ports))})" if ports else ""
        )
        raise CallError(error_at(signature.function, f"@{signature.name} takes {expected}, but got {len(inputs)}"))
    checked = []
    for port, value in zip(ports, inputs, strict=True):
        try:
            checked.append(_checked(value, port))
            if not signature.outputs:
                check_writable(value, port)
        except (ValueError, TypeError, BufferError, RuntimeError) as error:
            raise CallError(error_at(port.origin, f"{port.name} of @{signature.name}: {error}")) from None
    return checked


def _checked(value: Any, port: Port) -> Any:
    is_donated = isinstance(value, Donation)
    value = value.array if is_donated else value
    if value is Null.NULL:
        if port.kind in (Kind.TENSOR, Kind.MEMORY) or port.stored_result is not None or port.was_tensor:
            raise ValueError(f"expected {port}, but got {value.value}")
        return checked_input(0, port) if port.kind is Kind.SCALAR else None
    if port.kind is Kind.LIST:
        return [_checked(item, Port(port.name, Kind.VIEW)) for item in value]
    array = checked_input(value, port)
    if port.is_storage and port.is_written:
        return np.require(array, requirements=["C", "W"])
    return array.view(Donated) if is_donated and port.is_written else array


def _to_argument(machine: Machine, array: Any, port: Port) -> Any:
    if array is None:
        return None
    if port.kind is Kind.LIST:
        kinds = (Kind.VIEW if item.ndim else Kind.SCALAR for item in array)
        ports = (Port(port.name, kind, is_written=port.is_written) for kind in kinds)
        return [_to_argument(machine, *pair) for pair in zip(array, ports, strict=True)]
    if port.kind is Kind.SCALAR:
        return array[()]
    if port.kind is Kind.TENSOR:
        return array
    element = element_in_memory(array, port)
    if port.kind is Kind.MEMORY and element:
        window = machine.new_window(element, array.shape)
        window.write(array)
        return window
    is_donated, array = isinstance(array, Donated), np.asarray(array)
    data = element.encode(as_signless(array, element)) if element else array.ravel().view(np.uint8)
    is_callers = np.may_share_memory(data, array)
    if not port.is_written:
        buffer = machine.adopt(data, Owner(borrowed=is_callers)).as_read_only()
    elif port.is_storage:
        buffer = machine.adopt(data, Owner(borrowed=True))
    else:
        is_free = data.flags.writeable and (is_donated or not is_callers)
        buffer = machine.adopt(data if is_free else aligned_copy(data), Owner())
    if port.kind is Kind.BYTES and port.element and port.shape is not None:
        buffer.check_range(0, port.element.byte_length(math.prod(size or 0 for size in port.shape)))
    return BufferView.of(buffer, element, array.shape) if port.kind is Kind.VIEW and element else buffer


def _supplied(machine: Machine, port: Port) -> Any:
    if port.kind is not Kind.FENCE:
        return machine.immediate if port.kind is Kind.TIMEPOINT else Device()
    fence = Fence()
    if not port.is_signaled_by_program:
        machine.signal(fence)
    return fence


def _to_output(value: Any, port: Port, taken: set[Owner] | None) -> Any:
    """With `taken`, the array shares memory with nothing else: no input, global or earlier result."""
    if isinstance(value, list):
        return [_to_output(item, Port(port.name, Kind.VIEW), taken) for item in value]
    if value is None:
        raise Fault(f"{port.name} is null")
    if isinstance(value, BufferView):
        value = value.window
    if isinstance(value, Buffer):
        owner, array = value.owner, value.read_bytes() if taken is not None else value.lend()
    elif isinstance(value, Window):
        owner, array = value.buffer.owner, for_caller(value.read(), value.element)
    else:
        owned = np.array(value, order="C")
        owned = for_caller(owned, port.element) if port.element else owned
        return owned if port.kind is Kind.TENSOR else owned[()]
    if taken is None:
        return array
    is_shared = owner.borrowed or owner.retained or owner in taken or not array.flags.writeable
    taken.add(owner)
    return np.array(array, order="C", copy=True if is_shared else None)


def invoke(machine: Machine, signature: FunctionSignature, inputs: Sequence[Any]) -> list[Any]:
    """The outputs of a function, for inputs that `checked_inputs` gave."""
    with machine.blaming(signature.function):
        remaining = iter(isolated_inputs(signature.inputs, inputs))
        arguments = tuple(
            _to_argument(machine, next(remaining), port) if port.kind.is_data else _supplied(machine, port)
            for port in signature.arguments
        )
        try:
            results = machine.call_entry(signature.function, arguments)
            ports = list(zip((*signature.results, *signature.arguments), (*results, *arguments), strict=True))
            machine.finish_call([value for port, value in ports if not port.kind.is_data])
        finally:
            arrays = arrays_in(inputs)
            for name, value in machine.globals.items():
                machine.globals[name] = detach_from_caller(machine, value, arrays)
        values = [value for port, value in ports[: len(results)] if port.kind.is_data]
        values += [value for port, value in ports[len(results) :] if port.kind is Kind.MEMORY]
        outputs = owned_outputs(signature, values)
        machine.output_elements = [each.element if isinstance(each, BufferView) else None for each in values]
        given = (value for port, value in ports[len(results) :] if port.kind.is_data)
        for port, array, argument in zip(signature.inputs, inputs, given, strict=True):
            if port.is_storage and port.is_written and array is not None:
                complete_storage(port, array, argument, results, signature)
        return outputs


def owned_outputs(signature: FunctionSignature, values: Sequence[Any]) -> list[Any]:
    taken: set[Owner] = set()
    return [_to_output(value, port, taken) for port, value in zip(signature.outputs, values, strict=True)]


def external(
    machine: Machine, python_function: Callable[..., Any]
) -> Callable[[Operation, PythonValues], PythonValues]:
    """A Python function as the body of a declared function. It gets the program's own memory, and may write to it."""

    def call(declaration: Operation, arguments: PythonValues) -> PythonValues:
        type_, name = function_type(declaration), symbol_name(declaration)
        assert type_ is not None
        inputs = [port_of_type(f"argument {index}", each, declaration) for index, each in enumerate(type_.inputs)]
        results = [port_of_type(f"result {index}", each, declaration) for index, each in enumerate(type_.outputs)]
        pairs = list(zip(inputs, arguments, strict=True))
        fences = [value for port, value in pairs if port.kind is Kind.FENCE and value is not None]
        to_signal = [fence for fence in fences if not fence.reached]
        for fence in (fence for fence in fences if fence.reached):
            machine.require(fence)
        given = [_to_output(value, port, None) for port, value in pairs if port.kind.is_data]
        try:
            returned = python_function(*given)
        except Exception as error:
            raise Fault(f"external function @{name} raised {type(error).__name__}: {error}") from error
        for fence in to_signal:
            machine.signal(fence)
        values = () if returned is None else returned if isinstance(returned, tuple) else (returned,)
        if len(values) != len(results):
            raise Fault(f"external function @{name} returned {len(values)} values instead of {len(results)}")
        try:
            owned = [np.array(checked_input(value, port)) for port, value in zip(results, values, strict=True)]
        except ValueError as error:
            raise Fault(f"a result of external function @{name}: {error}") from None
        return tuple(
            _to_argument(
                machine,
                array.view(Donated) if port.kind in (Kind.VIEW, Kind.BYTES) else array,
                replace(port, is_written=True),
            )
            for port, array in zip(results, owned, strict=True)
        )

    return call


def typed_like(value: Any, output: Array) -> Array:
    """An expected value. Plain numbers, and bf16 from a file, take the type of the output."""
    try:
        return checked_input(value, Port("", Kind.VIEW, element_of_dtype(output.dtype)))
    except ValueError:
        return np.asarray(value)
