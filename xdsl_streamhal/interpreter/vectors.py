"""Vectors as arrays. Before a vector's own axes a value may have one for the threads of a workgroup.

numpy is quick only along the axis that is innermost in memory, and a thread's vector is short. So new arrays are made
in Fortran order, which puts the threads there.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from xdsl.ir import Attribute, Block, SSAValue

from xdsl_streamhal.analysis.gpu.combining import combining_op, neutral_element
from xdsl_streamhal.data.elements import Array, Value, element_of
from xdsl_streamhal.interpreter.elementwise import RULES
from xdsl_streamhal.upstream.syntax import element_type_of, shape_of


def rank_of(value: SSAValue) -> int:
    return len(shape_of(value.type))


def leading(value: Value, rank: int) -> tuple[int, ...]:
    """The axes before those of a vector of this rank."""
    return value.shape[: value.ndim - rank]


def as_vector(scalar: Value, rank: int) -> Value:
    """A scalar, in a shape that broadcasts with vectors of this rank."""
    return scalar.reshape(scalar.shape + (1,) * rank) if scalar.ndim else scalar


def along(dimension: int, rank: int, size: int) -> Array:
    """The indices of one dimension of a vector."""
    return np.arange(size).reshape((size,) + (1,) * (rank - 1 - dimension))


def placed(value: Value, dimensions: Sequence[int], rank: int) -> Array:
    """A vector whose dimensions become `dimensions` of `rank` many. The others have size 1."""
    lead = leading(value, len(dimensions))
    sizes = dict(zip(dimensions, value.shape[len(lead) :], strict=True))
    order = sorted(range(len(dimensions)), key=dimensions.__getitem__)
    ordered = np.transpose(value, [*range(len(lead)), *(len(lead) + each for each in order)])
    return ordered.reshape((*lead, *(sizes.get(dimension, 1) for dimension in range(rank))))


@cache
def combiner(kind: str, type_: Attribute) -> Callable[[Any, Any], Any]:
    op = combining_op(kind, *Block(arg_types=[element_type_of(type_)] * 2).args)
    return partial(RULES[op.name], op)


def neutral(kind: str, type_: Attribute) -> Value:
    return element_of(type_).scalar(neutral_element(kind, type_))


def reduced(kind: str, type_: Attribute, values: Array, axes: Sequence[int]) -> Value:
    """Combines in a tree, which keeps the rounding errors of long sums small."""
    for axis in sorted((each % values.ndim for each in axes), reverse=True):
        rows = values.transpose(axis, *(each for each in range(values.ndim) if each != axis))
        while (count := len(rows)) > 1:
            pairs = combiner(kind, type_)(rows[: count // 2], rows[count // 2 : count // 2 * 2])
            rows = np.concatenate((pairs, rows[-1:])) if count % 2 else pairs
        values = rows[0]
    return values
