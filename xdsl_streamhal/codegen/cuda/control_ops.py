"""Loops, branches and calls. What they carry lives in variables that are declared before them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from xdsl.dialects import func, scf
from xdsl.ir import Operation, Region, SSAValue
from xdsl.traits import SymbolTable

from xdsl_streamhal.analysis.gpu.workgroups import control_values, thread_dependent_values
from xdsl_streamhal.analysis.resources.aliases import may_be_private
from xdsl_streamhal.codegen.cuda.numbers import number_of
from xdsl_streamhal.codegen.cuda.source import WORD, Refusal, operand
from xdsl_streamhal.codegen.cuda.values import Registers, registers, variable_of
from xdsl_streamhal.codegen.cuda.writer import RULES, Writer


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


def _may_diverge(writer: Writer, op: Operation) -> bool:
    return not writer.thread_dependent.isdisjoint(control_values(op))


def lanes_where(writer: Writer, op: Operation, condition: str) -> str:
    """The mask of the lanes that enter a region of the op. It is left out if nothing there needs it."""
    if not _may_diverge(writer, op):
        return writer.active_lanes
    name = writer.names.claim("active")
    writer.body.add(f"u32 {name} = __ballot_sync({writer.active_lanes}, {condition});", name)
    return name


def drop_lanes(writer: Writer, loop: Operation, goes_on: str) -> None:
    """The lanes that leave a loop take part in one last vote."""
    if _may_diverge(writer, loop):
        name = writer.active_lanes
        writer.body.add(f"{name} = __ballot_sync({name}, {goes_on});", name)


@contextmanager
def nested(writer: Writer, head: str, lanes: str) -> Iterator[None]:
    outer, writer.active_lanes = writer.active_lanes, lanes
    with writer.body.block(head):
        yield
    writer.active_lanes = outer


def _branches(writer: Writer, op: Operation, tests: Sequence[str], regions: Sequence[Region]) -> list[Registers]:
    """At most one test holds. The last region is for when none does."""
    variables = _variables(writer, op.results)
    heads = [*(f"{'else ' * bool(at)}if ({test})" for at, test in enumerate(tests)), "else" if tests else ""]
    otherwise = " && ".join(f"!{operand(test)}" for test in tests) or "true"
    masks = [lanes_where(writer, op, each) for each in (*tests, otherwise)]
    for head, lanes, region in zip(heads, masks, regions, strict=True):
        if region.blocks:
            with nested(writer, head, lanes):
                _assign_all(writer, variables, writer.write(region.block), op.results)
    return variables


@RULES.add
def conditional(writer: Writer, op: scf.IfOp) -> list[Registers]:
    return _branches(writer, op, [writer.scalar(op.cond)], op.regions)


@RULES.add
def switch(writer: Writer, op: scf.IndexSwitchOp) -> list[Registers]:
    tests = [f"{writer.scalar(op.arg)} == {each}" for each in op.cases.get_values()]
    return _branches(writer, op, tests, [*op.case_regions, op.default_region])


@RULES.add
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

    def is_running(at: str) -> str:
        return f"{read(at)} < {read(stop)}"

    head = f"for ({number.name} {name} = {start}; {is_running(name)}; {name} += {step})"
    with nested(writer, head, lanes_where(writer, op, is_running(start))):
        _assign_all(writer, variables, writer.write(op.body.block, [registers(name), *variables]), carried)
        drop_lanes(writer, op, is_running(number.wrap(f"{name} + {step}")))
    return variables


@RULES.add
def while_loop(writer: Writer, op: scf.WhileOp) -> list[Registers]:
    before, after = op.before_region.block, op.after_region.block
    carried, results = _variables(writer, before.args, op.arguments), _variables(writer, op.results)
    with nested(writer, "while (true)", lanes_where(writer, op, "true")):
        condition, *state = writer.write(before, carried)
        _assign_all(writer, results, state, op.results)
        drop_lanes(writer, op, condition.item())
        writer.body.add(f"if (!{condition.item()}) break;")
        _assign_all(writer, carried, writer.write(after, results), before.args)
    return results


@RULES.add
def call(writer: Writer, op: func.CallOp) -> list[Any]:
    """The callee's body is written in place."""
    callee = SymbolTable.lookup_symbol(op, op.callee)
    if callee is None or len(callee.regions[0].blocks) != 1 or op in writer.callers:
        raise Refusal("the callee must have a body of one block, and must not be recursive")
    writer.callers.append(op)
    pairs = zip(callee.regions[0].block.args, op.operands, strict=True)
    varying = [each for each, given in pairs if given in writer.thread_dependent or may_be_private(given)]
    writer.thread_dependent |= thread_dependent_values(callee, varying)
    results = writer.write(callee.regions[0].block, [writer[each] for each in op.operands])
    writer.callers.pop()
    writer.homes.clear()  # The next call must not fill this one's arrays.
    return results
