"""Smaller programs with fewer ops. Each step gives its edits with the boldest first."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TypeVar

from xdsl.dialects import scf
from xdsl.dialects.builtin import SymbolRefAttr, TensorType
from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import ConstantLike, IsTerminator

from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.reduction.drafts import Draft, Edit, is_unused
from xdsl_streamhal.reduction.specimens import Specimen, is_written_out
from xdsl_streamhal.upstream.core.symbols import find_symbol

_T = TypeVar("_T")


def _chunks(items: Sequence[_T], size: int) -> Iterator[Sequence[_T]]:
    """Of `size` items, then of half as many, down to single ones. The last come first, since nothing needs them."""
    while True:
        yield from (items[max(0, end - size) : end] for end in range(len(items), 0, -max(size, 1)))
        if size <= 1:
            return
        size = (size + 1) // 2


def _is_trivial(op: Operation) -> bool:
    """Whether an argument in its place would be no simpler."""
    is_scalar_constant = op.has_trait(ConstantLike) and not isinstance(op.results[0].type, TensorType)
    return is_scalar_constant or op.name == "tensor.empty"


def _is_source(op: Operation) -> bool:
    """Whether it makes a value from no other tensor, and so should stay with its users for as long as it can."""
    return bool(op.results) and all(isinstance(each, OpResult) and _is_trivial(each.op) for each in op.operands)


def _bypass(op: Operation, result: SSAValue) -> SSAValue | None:
    """An operand of the result's type, or else the latest such value in its block."""
    if alike := next((each for each in op.operands if each.type == result.type), None):
        return alike
    assert op.parent is not None
    earlier = op.prev_op
    while earlier is not None:
        if alike := next((each for each in earlier.results if each.type == result.type), None):
            return alike
        earlier = earlier.prev_op
    return next((each for each in op.parent.args if each.type == result.type), None)


def _remove(draft: Draft, op: Operation) -> None:
    """An op stays if one of its results has no substitute."""
    for result in (each for each in op.results if each.first_use):
        if (substitute := draft.stand_in(result, op) or _bypass(op, result)) is None:
            return
        result.replace_all_uses_with(substitute)
    Rewriter.erase_op(op)


def _without(specimen: Specimen, chunk: Sequence[Operation]) -> Draft:
    """What the ops gave becomes an input, and what only they took becomes a result."""
    draft = Draft(specimen)
    ops = [draft.ops[each] for each in chunk]
    taken = [value for op in ops for inner in op.walk() for value in inner.operands if value in draft.values]
    computed = [each for each in taken if isinstance(each, OpResult) and each.op not in ops and not _is_source(each.op)]
    for op in reversed(ops):
        _remove(draft, op)
    if end := draft.terminator:
        orphans = [each for each in computed if each.first_use is None and isinstance(each.type, TensorType)]
        results = [*dict.fromkeys(each for each in (*end.operands, *orphans) if each not in draft.inputs)]
        if results and results != [*end.operands]:
            draft.set_results(results)
    return draft


def _steps(block: Block) -> list[Operation]:
    return [op for op in block.ops if not op.has_trait(IsTerminator) and (is_unused(op) or not _is_trivial(op))]


def drop_symbols(specimen: Specimen) -> Iterator[Edit]:
    used = specimen.used_symbols | {specimen.function}
    unused = [op for op in specimen.module.ops if symbol_name(op) not in used]
    yield from (partial(_without, specimen, chunk) for chunk in _chunks(unused, len(unused)))


def _without_results(specimen: Specimen, dropped: Sequence[int]) -> Draft:
    draft = Draft(specimen)
    assert draft.terminator is not None
    draft.set_results([each for index, each in enumerate(draft.terminator.operands) if index not in dropped])
    return draft


def drop_results(specimen: Specimen) -> Iterator[Edit]:
    end = specimen.entry.regions[0].block.last_op if specimen.entry and specimen.arguments is not None else None
    count = len(end.operands) if end else 0
    if count > 1:
        yield from (partial(_without_results, specimen, chunk) for chunk in _chunks(range(count), count // 2))


def cut_work(specimen: Specimen) -> Iterator[Edit]:
    """Runs of the function's own ops."""
    blocks = specimen.entry.regions[0].blocks if specimen.entry else ()
    work = [op for block in blocks for op in _steps(block) if not _is_source(op)]
    yield from (partial(_without, specimen, chunk) for chunk in _chunks(work, (len(work) + 1) // 2))


def cut_the_rest(specimen: Specimen) -> Iterator[Edit]:
    """Weights and fills, and then the ops in loops, kernels and other functions."""
    own = {*specimen.entry.regions[0].blocks} if specimen.entry else set[Block]()
    blocks = [each for op in specimen.module.ops for each in op.walk_blocks()]
    sources = [op for block in blocks if block in own for op in _steps(block) if _is_source(op)]
    for ops in (sources, *(_steps(block) for block in blocks if block not in own and is_written_out(block))):
        yield from (partial(_without, specimen, chunk) for chunk in _chunks(ops, len(ops)))


def _bodies(op: Operation) -> Iterator[tuple[Block, Sequence[SSAValue]]]:
    """Blocks that can take the op's place, with their arguments."""
    if isinstance(op, scf.ForOp):
        yield op.body.block, (op.lb, *op.iter_args)
    elif isinstance(op, scf.IfOp):
        yield from ((block, ()) for region in op.regions for block in region.blocks)
    elif isinstance(name := op.get_attr_or_prop("callee"), SymbolRefAttr) and op.name in ("func.call", "util.call"):
        callee = find_symbol(op, name)
        if callee and len(callee.regions[0].blocks) == 1:
            yield callee.regions[0].clone().block, op.operands


def _unwrapped(specimen: Specimen, original: Operation, index: int) -> Draft:
    op = (draft := Draft(specimen)).ops[original]
    block, arguments = [*_bodies(op)][index]
    end = block.last_op
    assert end is not None
    Rewriter.inline_block(block, InsertPoint.before(op), arguments)
    Rewriter.replace_op(op, [], end.operands)
    Rewriter.erase_op(end)
    return draft


def unwrap(specimen: Specimen) -> Iterator[Edit]:
    """A loop becomes its first turn, a branch one of its arms, and a call the function's body."""
    for op in specimen.module.walk():
        yield from (partial(_unwrapped, specimen, op, index) for index, _ in enumerate(_bodies(op)))
