"""Loops, branches and calls. What they carry lives in variables that are declared before them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from xdsl.dialects import func, scf
from xdsl.ir import Region, SSAValue
from xdsl.traits import SymbolTable

from xdsl_streamhal.codegen.cuda.numbers import number_of
from xdsl_streamhal.codegen.cuda.source import WORD, Refusal
from xdsl_streamhal.codegen.cuda.values import Registers, registers, variable_of
from xdsl_streamhal.codegen.cuda.writer import Writer, rule


def _assign_all(
    writer: Writer, targets: Sequence[Registers], values: Sequence[Registers], like: Sequence[SSAValue]
) -> None:
    """All at once: a value that lies in one of the targets is copied before any of those changes."""
    changing, moves = {variable_of(each.flat[0]) for each in targets}, []
    for target, value, each in zip(targets, values, like, strict=True):
        if (target != value).any():
            number = number_of(each.type)
            is_at_risk = not changing.isdisjoint(WORD.findall(" ".join(value.flat)))
            moves.append((target, number, writer.gathered(value, number) if is_at_risk else value))
    for target, number, value in moves:
        writer.assign(target, number, str, (value, number))


def _variables(writer: Writer, like: Sequence[SSAValue], initial: Sequence[SSAValue] = ()) -> list[Registers]:
    variables = [writer.variable_like(each) for each in like]
    if initial:
        _assign_all(writer, variables, [writer[each] for each in initial], like)
    return variables


def _branches(
    writer: Writer, results: Sequence[SSAValue], heads: Sequence[str], regions: Sequence[Region]
) -> list[Registers]:
    variables = _variables(writer, results)
    for head, region in zip(heads, regions, strict=True):
        if region.blocks:
            with writer.body.block(head):
                _assign_all(writer, variables, writer.write(region.block), results)
    return variables


@rule
def conditional(writer: Writer, op: scf.IfOp) -> list[Registers]:
    return _branches(writer, op.results, [f"if ({writer.scalar(op.cond)})", "else"], op.regions)


@rule
def switch(writer: Writer, op: scf.IndexSwitchOp) -> list[Registers]:
    tests = [
        f"{'else ' * bool(at)}if ({writer.scalar(op.arg)} == {each})" for at, each in enumerate(op.cases.get_values())
    ]
    return _branches(writer, op.results, [*tests, "else" if tests else ""], [*op.case_regions, op.default_region])


@rule
def counted_loop(writer: Writer, op: scf.ForOp) -> list[Registers]:
    counter, *carried = op.body.block.args
    variables, number, name = (
        _variables(writer, carried, op.iter_args),
        number_of(op.lb.type),
        writer.names.claim(counter.name_hint or "k"),
    )
    start, stop, step = map(writer.scalar, (op.lb, op.ub, op.step))
    writer.multiples[name] = math.gcd(writer.index(op.lb).multiple, writer.index(op.step).multiple)
    if writer.is_natural(op.lb):
        writer.naturals.add(name)
    read = number.unsigned if "unsignedCmp" in op.properties else str
    with writer.body.block(f"for ({number.name} {name} = {start}; {read(name)} < {read(stop)}; {name} += {step})"):
        _assign_all(writer, variables, writer.write(op.body.block, [registers(name), *variables]), carried)
    return variables


@rule
def while_loop(writer: Writer, op: scf.WhileOp) -> list[Registers]:
    before, after = op.before_region.block, op.after_region.block
    carried, results = _variables(writer, before.args, op.arguments), _variables(writer, op.results)
    with writer.body.block("while (true)"):
        condition, *state = writer.write(before, carried)
        _assign_all(writer, results, state, op.results)
        writer.body.add(f"if (!{condition.item()}) break;")
        _assign_all(writer, carried, writer.write(after, results), before.args)
    return results


@rule
def call(writer: Writer, op: func.CallOp) -> list[Any]:
    """The callee's body is written in place."""
    callee = SymbolTable.lookup_symbol(op, op.callee)
    if callee is None or len(callee.regions[0].blocks) != 1 or op in writer.callers:
        raise Refusal("the callee must have a body of one block, and must not be recursive")
    writer.callers.append(op)
    results = writer.write(callee.regions[0].block, [writer[each] for each in op.operands])
    writer.callers.pop()
    writer.homes.clear()  # The next call must not fill this one's arrays.
    return results
