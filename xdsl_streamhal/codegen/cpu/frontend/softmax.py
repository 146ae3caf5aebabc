"""`linalg.softmax`, whose weights attention needs too."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl_streamhal.codegen.cpu.frontend.reader import RULES, Reader
from xdsl_streamhal.codegen.cpu.frontend.scalars import narrowed, widened
from xdsl_streamhal.codegen.cpu.kernel.expressions import Expr, apply, constant, loops_over
from xdsl_streamhal.codegen.cpu.kernel.folds import Combiner, combine
from xdsl_streamhal.codegen.cpu.kernel.tensors import Tensor
from xdsl_streamhal.upstream import linalg as more_linalg


class Softmax:
    """The weights along some dimensions, given the scores along them."""

    def __init__(self, score: Callable[[Sequence[Expr]], Expr], extents: Sequence[Expr]) -> None:
        self._score = score
        # A NaN spreads through the sum, so the maximum may ignore it.
        loops, indices = loops_over(extents)
        self.highest = combine(loops, [Combiner("maxf", score(indices))]).results[0]
        loops, indices = loops_over(extents)
        total = combine(loops, [Combiner("addf", self._exponential(indices))]).results[0]
        self._scale = apply("divf", constant(1, total.type), total)

    def _exponential(self, at: Sequence[Expr]) -> Expr:
        return apply("exp", apply("subf_unfused", self._score(at), self.highest))

    def at(self, indices: Sequence[Expr]) -> Expr:
        return apply("mulf", self._exponential(indices), self._scale)


@RULES.add
def _softmax(reader: Reader, op: more_linalg.SoftmaxOp) -> Tensor:
    source, axis = reader.builder.cheap(reader.get(op.input, Tensor)), op.dimension.value.data
    reader.builder.require_equal(source.shape, reader.get(op.output, Tensor).shape)

    def element(at: Sequence[Expr]) -> Expr:
        row = Softmax(lambda along: widened(source.at([*at[:axis], *along, *at[axis + 1 :]])), [source.shape[axis]])
        return narrowed(row.at([at[axis]]), source.type)

    return Tensor(source.shape, source.type, element)
