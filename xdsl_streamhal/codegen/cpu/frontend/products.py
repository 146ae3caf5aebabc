"""A structured op seen as a sum of products of two factors, and the ways to compute such a sum that beat its loops."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from xdsl_streamhal.codegen.cpu.kernel.builder import KernelBuilder
from xdsl_streamhal.codegen.cpu.kernel.expressions import Expr, Loop, apply, constant, loops_over, substitute
from xdsl_streamhal.codegen.cpu.kernel.folds import Combiner, combine
from xdsl_streamhal.codegen.cpu.kernel.program import is_fixed
from xdsl_streamhal.codegen.cpu.kernel.tensors import Tensor
from xdsl_streamhal.codegen.cpu.schedule.costs import guess

Point: TypeAlias = Mapping[Expr, Expr]
"""A value for each of some loop variables."""
Total: TypeAlias = Callable[[Point], Expr]
"""The sum at a point of the parallel loops."""

MIN_CHANNELS = 8


@dataclass(frozen=True)
class Factor:
    tensor: Tensor
    indices: Sequence[Expr]

    @property
    def element(self) -> Expr:
        return self.tensor.at(self.indices)

    @property
    def variables(self) -> frozenset[Expr]:
        return frozenset().union(*(each.free for each in self.indices))

    @property
    def is_windowed(self) -> bool:
        return any(len(each.free) > 1 for each in self.indices)

    def at(self, point: Point) -> Expr:
        return self.tensor.at([substitute(each, point) for each in self.indices])


@dataclass(frozen=True)
class Product:
    """The right factor is the one that a contraction will pack: the weights, if there are any."""

    left: Factor
    right: Factor
    parallel: Sequence[Loop]
    reduced: Sequence[Loop]

    def oriented(self) -> Product:
        ranks = [(not each.is_windowed, is_fixed(each.element)) for each in (self.left, self.right)]
        return replace(self, left=self.right, right=self.left) if ranks[0] > ranks[1] else self

    def own_loops(self, factor: Factor) -> list[Loop]:
        other = self.right if factor is self.left else self.left
        return [loop for loop in self.parallel if loop.variable in factor.variables - other.variables]

    def count(self, factor: Factor) -> int:
        """How often each element of the other factor is used."""
        return math.prod(guess(loop.extent) for loop in self.own_loops(factor))

    @property
    def channels(self) -> tuple[int, Loop] | None:
        """The longest reduced loop that has a dimension of the left factor to itself, and that dimension."""
        indices = self.left.indices
        found = [
            (dimension, loop)
            for dimension, position in enumerate(indices)
            for loop in self.reduced
            if position is loop.variable and sum(position in each.free for each in indices) == 1
        ]
        return max(found, key=lambda each: (guess(each[1].extent), each[0]), default=None)


def summed(loops: Sequence[Loop], term: Expr) -> Expr:
    op = "addi" if term.type.startswith("i") else "addf"
    return combine(loops, [Combiner(op, term)], [constant(0, term.type)]).results[0]


def over_loops(loops: Sequence[Loop], value: Expr, builder: KernelBuilder) -> Expr:
    """The same value, loaded from a table that has an entry for each point of the loops on which it depends."""
    variables = [loop.variable for loop in loops if loop.variable in value.free]
    shape = [loop.extent for loop in loops if loop.variable in value.free]
    table = Tensor(shape, value.type, lambda at: substitute(value, dict(zip(variables, at, strict=True))))
    builder.materialize(table)
    return table.at(variables)


def with_channels_last(builder: KernelBuilder, tensor: Tensor, channels: int) -> None:
    if tensor.memory is None or tensor.memory[1][channels].known != 1:
        builder.materialize(tensor, innermost=channels)


def direct_convolution(builder: KernelBuilder, product: Product) -> Total | None:
    """With its channels last, a window is a few long runs of the image, which a tile of registers reads in place."""
    left, right, channels = product.left, product.right, product.channels
    if not left.is_windowed or channels is None or product.count(right) < MIN_CHANNELS:
        return None
    if guess(channels[1].extent) < MIN_CHANNELS:
        return None
    with_channels_last(builder, left.tensor, channels[0])
    loops = [*(loop for loop in product.reduced if loop != channels[1]), channels[1]]
    return lambda point: summed(loops, apply("mulf", left.at(point), right.at(point)))


def depthwise_convolution(builder: KernelBuilder, product: Product) -> Total | None:
    """If the image has its channels last, the vectors lie along them, and the filter must follow."""
    left, right = product.left, product.right
    if not left.is_windowed or product.count(right) != 1 or left.indices[-1] not in right.indices:
        return None
    if all(loop.variable is not left.indices[-1] for loop in product.parallel):
        return None
    with_channels_last(builder, right.tensor, right.indices.index(left.indices[-1]))
    return lambda point: summed(product.reduced, apply("mulf", left.at(point), right.at(point)))


def free_indices(tensor: Tensor) -> list[Expr]:
    return loops_over(tensor.shape)[1]
