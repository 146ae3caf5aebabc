"""Seeded inputs, made up from a signature."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.ir import IRNode, Operation

from xdsl_streamhal.diagnostics import CallError, error_at
from xdsl_streamhal.interpreter.signatures import Signature

DYNAMIC_SIZE = 5
"""Every dynamic dimension gets this size, so that those which must agree do."""


_INTEGERS = range(1, 4)
"""Safe as divisors, and as indices into all but the shortest tables."""


def _integers_for(module: IRNode) -> range:
    """Data may index a table of two or three rows, such as a language model's for token types."""
    sizes = [
        size
        for op in (module.walk() if isinstance(module, Operation) else ())
        if op.name == "tensor.extract" and isinstance(table := op.operands[0].type, TensorType)
        for index, size in zip(op.operands[1:], table.get_shape(), strict=True)
        if 1 < size < _INTEGERS.stop and getattr(index.owner, "name", "") not in ("arith.constant", "linalg.index")
    ]
    return range(min(sizes)) if sizes else _INTEGERS


def with_random_inputs(signature: Signature, given: Sequence[Any], seed: int) -> list[Any]:
    """The given inputs, and then random ones for the remaining arguments. Floats lie in [-1, 1)."""
    generator, inputs = np.random.default_rng(seed), list(given)
    integers = cache(lambda: _integers_for(signature.function.get_toplevel_object()))
    for port in signature.inputs[len(given) :]:
        element = port.element
        if element is None or port.shape is None:
            message = f"cannot make up {port.name} of @{signature.name}: nothing states its shape and type"
            raise CallError(error_at(signature.function, message))
        shape = port.example_shape or [DYNAMIC_SIZE if size is None else size for size in port.shape]
        if element.kind == "integer":
            choices = range(2) if element.bits == 1 else integers()
            values = element.wrap(generator.choice(choices, shape))
        else:
            real, imaginary = (
                generator.uniform(-1, 1, shape if wanted else ()) for wanted in (True, element.kind == "complex")
            )
            values = real + 1j * imaginary if element.kind == "complex" else real
        inputs.append(np.asarray(values).astype(element.dtype))
    return inputs
