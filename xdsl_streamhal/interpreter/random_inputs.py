"""Seeded inputs, made up from a signature."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from xdsl_streamhal.diagnostics import CallError, error_at
from xdsl_streamhal.interpreter.signatures import Signature

DYNAMIC_SIZE = 5
"""Every dynamic dimension gets this size, so that those which must agree do."""


def with_random_inputs(signature: Signature, given: Sequence[Any], seed: int) -> list[Any]:
    """The given inputs, and then random ones for the remaining arguments.

    Floats lie in [-1, 1). Integers lie in 1 to 3, which makes them safe as divisors and usually as indices.
    """
    generator, inputs = np.random.default_rng(seed), list(given)
    for port in signature.inputs[len(given) :]:
        element = port.element
        if element is None or port.shape is None:
            message = f"cannot make up {port.name} of @{signature.name}: nothing states its shape and type"
            raise CallError(error_at(signature.function, message))
        shape = port.example_shape or [DYNAMIC_SIZE if size is None else size for size in port.shape]
        if element.kind == "integer":
            values = element.wrap(generator.integers(0 if element.bits == 1 else 1, 4, shape))
        else:
            real, imaginary = (
                generator.uniform(-1, 1, shape if wanted else ()) for wanted in (True, element.kind == "complex")
            )
            values = real + 1j * imaginary if element.kind == "complex" else real
        inputs.append(np.asarray(values).astype(element.dtype))
    return inputs
