"""Seeded inputs, made up from a signature."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.ir import IRNode, Operation

from xdsl_streamhal.analysis.resources.boundary import declaration_of
from xdsl_streamhal.data.allocation import MAX_ALLOCATION_BYTES
from xdsl_streamhal.data.draws import DYNAMIC_SIZE, FLOATS, INTEGERS, Draw, Shape, as_finite, at_thresholds
from xdsl_streamhal.data.elements import Array, element_named
from xdsl_streamhal.diagnostics import CallError, error_at
from xdsl_streamhal.interpreter.signatures import FunctionSignature, Port

_SMALL = range(1, 4)
"""Safe as divisors, and as indices into all but the shortest tables."""

_DECLARED_INPUT = re.compile(r"%[^:]+: (?:tensor<((?:[\d?]+x)*)(\w+(?:<\w+>)?))?")


def ports_to_make_up(signature: FunctionSignature, given: Sequence[Any]) -> list[Port]:
    """IREE checks no argument that is unused or only handed back. Its declaration of the function has the type."""
    declared = _DECLARED_INPUT.findall(declaration_of(signature.function).partition("->")[0])
    ports = list(signature.inputs)
    for index, (port, (sizes, element)) in enumerate(zip(ports, declared, strict=False)):
        if port.shape is None:
            shape = tuple(None if size == "?" else int(size) for size in sizes.split("x")[:-1])
            ports[index] = replace(port, shape=shape, element=element_named(element))
    return ports[len(given) :]


def dynamic_axes(port: Port) -> list[int]:
    """The dimensions whose size a draw chooses."""
    return [] if port.example_shape else [axis for axis, size in enumerate(port.shape or ()) if size is None]


def takes_integers(port: Port) -> bool:
    return port.element is not None and port.element.kind == "integer" and port.element.bits > 1


def _small_integers_for(module: IRNode) -> range:
    """Data may index a table of two or three rows, such as a language model's for token types."""
    sizes = [
        size
        for op in (module.walk() if isinstance(module, Operation) else ())
        if op.name == "tensor.extract" and isinstance(table := op.operands[0].type, TensorType)
        for index, size in zip(op.operands[1:], table.get_shape(), strict=True)
        if 1 < size < _SMALL.stop and getattr(index.owner, "name", "") not in ("arith.constant", "linalg.index")
    ]
    return range(min(sizes)) if sizes else _SMALL


def with_random_inputs(signature: FunctionSignature, given: Sequence[Any], draw: Draw) -> list[Any]:
    """The given inputs, and then random ones for the remaining arguments."""
    random, inputs = np.random.default_rng(draw.seed), list(given)
    function = next((port.origin for port in signature.arguments if port.was_tensor), None) or signature.function
    small = cache(lambda: _small_integers_for(function.get_toplevel_object()))
    ranges, sizes = itertools.cycle(draw.integers or ["small"]), itertools.cycle(draw.sizes or [DYNAMIC_SIZE])

    def integers(name: str, shape: Shape, bits: int) -> Array:
        if name in INTEGERS:
            return INTEGERS[name](random, shape, bits)
        return random.choice(small(), shape) if name == "small" else random.integers(0, int(name), shape)

    for port in ports_to_make_up(signature, given):
        element = port.element
        if element is None or port.shape is None:
            message = f"cannot make up {port.name} of @{signature.name}: nothing states its shape and type"
            raise CallError(error_at(signature.function, message))
        shape = port.example_shape or [next(sizes) if size is None else size for size in port.shape]
        if (size := element.byte_length(math.prod(max(each, 1) for each in shape))) > MAX_ALLOCATION_BYTES:
            message = f"cannot make up {port.name} of @{signature.name}: its {size} bytes are over the limit of 1 TiB"
            raise CallError(error_at(signature.function, message))
        if element.kind == "integer":
            values = integers(next(ranges) if takes_integers(port) else "2", shape, element.bits)
            inputs.append(np.asarray(element.wrap(np.asarray(at_thresholds(values, element, draw, random)))))
        else:
            values = at_thresholds(FLOATS[draw.floats](random, shape), element, draw, random)
            imaginary = 1j * FLOATS[draw.floats](random, shape) if element.kind == "complex" else 0
            inputs.append(as_finite(values + imaginary, element))
    return inputs
