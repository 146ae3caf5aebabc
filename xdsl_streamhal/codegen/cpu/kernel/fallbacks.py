"""A slower form of a kernel, for the valid launches that the fast form declines and no interpreter can take over."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import combinations

from xdsl_streamhal.codegen.cpu.kernel.expressions import (
    Expr,
    apply,
    bytes_of,
    checked,
    compare,
    constant,
    index,
    loops_over,
    maximum,
    minimum,
    select,
    substitute,
    terms_of,
    walk,
)
from xdsl_streamhal.codegen.cpu.kernel.program import Array, Kernel, LoopStage, Store, loads_in
from xdsl_streamhal.codegen.cpu.kernel.updates import Update


def may_lack_elements(kernel: Kernel) -> bool:
    """Whether a tensor that it pads, inserts or looks into may be empty although there is something to store."""
    needed = {size for each in kernel.moot_if_empty & {*kernel.requirements} for size in _factors(each.operands[0])}
    return any(not needed <= {loop.extent for loop in stage.loops} for stage in kernel.stages if _results(stage))


def results_kept_apart(kernel: Kernel) -> Iterator[tuple[Array, Array]]:
    """The pairs of results that the fast form declines if they overlap."""
    for stage in kernel.stages:
        yield from combinations(_results(stage), 2)
    for array in _read_back(kernel):
        yield from ((array, other) for other in _results(*kernel.stages) if other is not array)


def _results(*stages: LoopStage) -> list[Array]:
    return [*dict.fromkeys(each.array for stage in stages for each in stage.stores if each.array.address is not None)]


def _read_back(kernel: Kernel) -> list[Array]:
    read = {load.detail for stage in kernel.stages for load in loads_in(*stage.values)}
    return [array for array in _results(*kernel.stages) if array in read]


def _factors(count: Expr) -> Iterator[Expr]:
    terms, offset = terms_of(count)
    if len(terms) > 1 or offset:
        yield count
        return
    for term, _ in terms:
        yield from (each for part in term.operands for each in _factors(part)) if term.op == "muli" else [term]


def fallback_of(kernel: Kernel) -> Kernel:
    """Its results may overlap, and its tensors may be empty."""
    kernel = replace(kernel, stages=[*_one_result_each(kernel)])
    return _tolerating_empty_tensors(kernel) if may_lack_elements(kernel) else kernel


def _one_result_each(kernel: Kernel) -> Iterator[LoopStage]:
    """A result that a later stage reads is computed in a temporary, where no other result overwrites it."""
    moved = {array: Array(array.type, array.length) for array in _read_back(kernel)}

    def redirected(value: Expr) -> Expr:
        loads = {each: moved[each.detail].load(*each.operands) for each in loads_in(value) if each.detail in moved}
        return _rewritten(value, loads)

    for stage in kernel.stages:
        yield from _apart(stage.rewritten(redirected, lambda array: moved.get(array, array)))
        for array in (each for each in _results(stage) if each in moved):
            loops, (at,) = loops_over([array.length])
            yield LoopStage(tuple(loops), (Store(array, at, moved[array].load(at)),))


def _apart(stage: LoopStage) -> Iterator[LoopStage]:
    if isinstance(stage, Update):
        yield stage  # Its stores belong together. If they are several, they are read back, and so are temporaries.
        return
    yield from (LoopStage(stage.loops, (each,)) for each in stage.stores if each.array.address is not None)
    if temporary := tuple(each for each in stage.stores if each.array.address is None):
        yield LoopStage(stage.loops, temporary)


def _rewritten(value: Expr, replacements: dict[Expr, Expr]) -> Expr:
    """The replacements come in the order of `walk`, and may hold earlier originals."""
    done: dict[Expr, Expr] = {}
    for old, new in replacements.items():
        done[old] = substitute(new, done)
    return substitute(value, done)


def _tolerating_empty_tensors(kernel: Kernel) -> Kernel:
    """The elements of an empty tensor are computed and then discarded, so they only have to be harmless."""

    @cache
    def padded(array: Array) -> Array:
        if array.length.bounds[0] > 0:
            return array
        if array.address is None:
            return Array(array.type, maximum(array.length, 1))
        spare = Array(array.type, index(1), contents=bytes(bytes_of(array.type)))
        return replace(array, address=select(compare("sgt", array.length, 0), array.address, spare.start))

    def harmless(expr: Expr) -> Expr:
        if expr.op == "load":
            return padded(expr.detail).load(maximum(minimum(expr.operands[0], expr.detail.length - 1), 0))
        if expr.op == "keep":
            return padded(expr.detail).keep(*expr.operands)
        (value, holds), may_go_on = expr.operands, expr.operands[1]
        for load in loads_in(holds):
            may_go_on = apply("ori", may_go_on, compare("sle", load.detail.length, 0))
        return checked(select(holds, value, constant(expr.detail, value.type)), may_go_on, expr.detail)

    def tolerant(value: Expr) -> Expr:
        changes = {each: harmless(each) for each in walk(value) if each.op in ("load", "keep", "checked")}
        return _rewritten(value, changes)

    return Kernel(
        [each for each in kernel.requirements if each not in kernel.moot_if_empty],
        stages=[stage.rewritten(tolerant, lambda to: to if to.address else padded(to)) for stage in kernel.stages],
        slot_names=kernel.slot_names,
    )
