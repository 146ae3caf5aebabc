"""Replacing a result in constant time. xDSL copies all operands of a user in order to change one of them."""

from collections.abc import Sequence

from xdsl.ir import OpResult, SSAValues


def swap_results(old: Sequence[OpResult], new: Sequence[OpResult]) -> None:
    """Each of `old`, with its uses and its name, takes the place of one of `new`, and the other way round."""
    results = {op: list(op.results) for op in {each.op for each in (*old, *new)}}
    for one, other in zip(old, new, strict=True):
        results[one.op][one.index], results[other.op][other.index] = other, one
        (one.op, one.index), (other.op, other.index) = (other.op, other.index), (one.op, one.index)
    for op, swapped in results.items():
        op.results = SSAValues(tuple(swapped))
