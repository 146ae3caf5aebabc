"""Seeded inputs, made up from a signature."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.random import Generator
from xdsl.dialects.builtin import DictionaryAttr, StringAttr, TensorType
from xdsl.ir import IRNode, Operation

from xdsl_streamhal.diagnostics import CallError, error_at
from xdsl_streamhal.interpreter.elements import Array, Element, element_named
from xdsl_streamhal.interpreter.signatures import Port, Signature

DYNAMIC_SIZE = 5
"""The size of every dynamic dimension unless a draw says otherwise, so that those which must agree do."""

_SMALL = range(1, 4)
"""Safe as divisors, and as indices into all but the shortest tables."""

_DECLARED_INPUT = re.compile(r"%[^:]+: (?:tensor<((?:[\d?]+x)*)(\w+(?:<\w+>)?))?")

_Shape = Sequence[int]


def _magnitudes(low: float, high: float, signs: Sequence[int]) -> Callable[[Generator, _Shape], Array]:
    return lambda random, shape: random.choice(signs, shape) * 10 ** random.uniform(low, high, shape)


FLOATS: dict[str, Callable[[Generator, _Shape], Array]] = {
    "unit": lambda random, shape: random.uniform(-1, 1, shape),
    "tens": lambda random, shape: random.uniform(-10, 10, shape),
    "halves": lambda random, shape: random.integers(-6, 7, shape) / 2,
    "positive": lambda random, shape: random.uniform(0.1, 4, shape),
    "tiny": lambda random, shape: random.uniform(-0.01, 0.01, shape),
    "mixed": _magnitudes(-2, 2.5, (-1, 1)),
    "fractions": lambda random, shape: random.uniform(0.01, 1, shape),
    "large": _magnitudes(1, 6, (1,)),
    "negative": _magnitudes(-1, 6, (-1,)),
    "minute": _magnitudes(-12, -3, (-1, 1)),
}


def _whole_range(random: Generator, shape: _Shape, bits: int) -> Array:
    """Half of them shortened: among full-length numbers alone, a quotient or a shift is nearly always the same."""
    shortened_by = random.integers(0, bits, shape) * random.integers(0, 2, shape)
    return random.integers(-(1 << bits - 1), 1 << bits - 1, shape) >> shortened_by


def _edges(random: Generator, shape: _Shape, bits: int) -> Array:
    top = (1 << bits - 1) - 1
    return random.choice([-top - 1, -top, -2, -1, 1, 2, top - 1, top], shape)


INTEGERS: dict[str, Callable[[Generator, _Shape, int], Array]] = {
    "whole": _whole_range,
    "edges": _edges,
    "near": lambda random, shape, _: random.integers(1, 13, shape) * random.choice((-1, 1), shape),
    "ties": lambda random, shape, _: random.integers(-2, 3, shape),
    "counts": lambda random, shape, _: random.integers(1, 13, shape),
}
"""Beside these there is `small`, and a number, which stands for the indices below it."""


@dataclass(frozen=True)
class Draw:
    """How to make up one set of inputs. As text it is `SEED[:FLOATS[:INTEGERS,…[:SIZE,…[:THRESHOLD,…]]]]`."""

    seed: int = 0
    floats: str = "unit"
    integers: tuple[str, ...] = ()
    """The range of each integer input, in turn."""
    sizes: tuple[int, ...] = ()
    """The size of each dynamic dimension, in turn."""
    thresholds: tuple[int | float, ...] = ()
    """Most integers are moved to or beside one of the integers here, and most floats to or around one of the floats."""

    @staticmethod
    def parse(text: str) -> Draw:
        """Raises ValueError for anything else."""
        seed, floats, integers, sizes, thresholds = text.split(":") + [""] * (4 - text.count(":"))
        ranges = tuple(filter(None, integers.split(",")))
        draw = Draw(int(seed), floats or "unit", ranges, tuple(map(int, filter(None, sizes.split(",")))))
        numbers = [
            int(each) if each.lstrip("-").isdecimal() else float(each) for each in filter(None, thresholds.split(","))
        ]
        draw = replace(draw, thresholds=tuple(numbers))
        is_range = (each in (*INTEGERS, "small") or 0 < int(each) < 1 << 63 for each in ranges)
        if not all(-(1 << 63) <= each < 1 << 63 for each in numbers):
            raise ValueError(text)
        if min(0, draw.seed, *draw.sizes) < 0 or draw.floats not in FLOATS or not all(is_range):
            raise ValueError(text)
        return draw

    def __str__(self) -> str:
        lists = (",".join(map(str, each)) for each in (self.integers, self.sizes, self.thresholds))
        parts = [str(self.seed), self.floats, *lists]
        return ":".join(parts).rstrip(":").removesuffix(":unit")


def ports_to_make_up(signature: Signature, given: Sequence[Any]) -> list[Port]:
    """IREE checks no argument that is unused or only handed back. Its declaration of the function has the type."""
    reflection = signature.function.attributes.get("iree.reflection")
    declaration = reflection.data.get("iree.abi.declaration") if isinstance(reflection, DictionaryAttr) else None
    declared = (
        _DECLARED_INPUT.findall(declaration.data.partition("->")[0]) if isinstance(declaration, StringAttr) else []
    )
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


def _finite(values: Array, element: Element) -> Array:
    """The numbers as elements. Those that a narrow type cannot hold are replaced by ones."""
    with np.errstate(all="ignore"):
        held = np.asarray(values).astype(element.dtype)
        return np.where(np.isfinite(held), held, np.ones((), element.dtype))


def _at_thresholds(values: Array, element: Element, draw: Draw, random: Generator) -> Array:
    is_integer, shape = element.kind == "integer", np.shape(values)
    thresholds = [each for each in draw.thresholds if isinstance(each, int) == is_integer]
    if not thresholds or element.name in ("i1", "index"):
        return values
    chosen = random.choice(thresholds, shape)
    around = (
        chosen + random.choice((-1, 0, 0, 1), shape) if is_integer else chosen * random.choice((0.75, 1, 1.5, 4), shape)
    )
    return np.where(random.random(shape) < 0.75, around, values)


def with_random_inputs(signature: Signature, given: Sequence[Any], draw: Draw) -> list[Any]:
    """The given inputs, and then random ones for the remaining arguments."""
    random, inputs = np.random.default_rng(draw.seed), list(given)
    small = cache(lambda: _small_integers_for(signature.function.get_toplevel_object()))
    ranges, sizes = itertools.cycle(draw.integers or ["small"]), itertools.cycle(draw.sizes or [DYNAMIC_SIZE])

    def integers(name: str, shape: _Shape, bits: int) -> Array:
        if name in INTEGERS:
            return INTEGERS[name](random, shape, bits)
        return random.choice(small(), shape) if name == "small" else random.integers(0, int(name), shape)

    for port in ports_to_make_up(signature, given):
        element = port.element
        if element is None or port.shape is None:
            message = f"cannot make up {port.name} of @{signature.name}: nothing states its shape and type"
            raise CallError(error_at(signature.function, message))
        shape = port.example_shape or [next(sizes) if size is None else size for size in port.shape]
        if element.kind == "integer":
            values = integers(next(ranges) if takes_integers(port) else "2", shape, element.bits)
            inputs.append(np.asarray(element.wrap(np.asarray(_at_thresholds(values, element, draw, random)))))
        else:
            values = _at_thresholds(FLOATS[draw.floats](random, shape), element, draw, random)
            imaginary = 1j * FLOATS[draw.floats](random, shape) if element.kind == "complex" else 0
            inputs.append(_finite(values + imaginary, element))
    return inputs
