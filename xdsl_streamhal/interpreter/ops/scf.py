"""`scf`. In a scalar body that runs on arrays a condition is an array too: all points advance under a mask."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects import scf
from xdsl.dialects.builtin import IndexType
from xdsl.interpreter import InterpreterFunctions, ReturnedValues
from xdsl.ir import Region

from xdsl_streamhal.data.elements import element_of
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.upstream.interpretation import implementations


def _run_where(machine: Machine, mask: Any, region: Region, args: Sequence[Any], otherwise: Sequence[Any]) -> Results:
    """The region's results where the mask holds, and `otherwise` at the other points."""
    if np.ndim(mask) == 0:
        return machine.run_ssacfg_region(region, args) if mask else tuple(otherwise)
    with machine.only_where(mask):
        results = machine.run_ssacfg_region(region, args)
    if not otherwise:
        return results
    return tuple(machine.merge(mask, new, old) for new, old in zip(results, otherwise, strict=True))


def _choose(machine: Machine, branches: Sequence[tuple[Any, Region]]) -> Results:
    """The results of branches of which exactly one is taken at each point."""
    results: Results = ()
    taken = [(mask, region) for mask, region in branches if machine.any_active(mask)]
    for mask, region in taken or branches[:1]:
        results = _run_where(machine, mask if len(taken) != 1 else True, region, (), results)
    return results


@meanings
class StructuredControlFlow(InterpreterFunctions):
    def leave(self, machine: Machine, op: scf.YieldOp | scf.ConditionOp | scf.ReduceReturnOp) -> ReturnedValues:
        return ReturnedValues(machine.values_of(op.operands))

    def conditional(self, machine: Machine, op: scf.IfOp) -> Results:
        condition = machine.value_of(op.cond)
        return _choose(machine, [(condition, op.true_region), (~condition, op.false_region)])

    def switch(self, machine: Machine, op: scf.IndexSwitchOp) -> Results:
        index, cases = machine.value_of(op.arg), op.cases.get_values()
        branches = [(index == case, region) for case, region in zip(cases, op.case_regions, strict=True)]
        return _choose(machine, [*branches, (~np.isin(index, cases), op.default_region)])

    def region(self, machine: Machine, op: scf.ExecuteRegionOp) -> Results:
        return machine.run_ssacfg_region(op.region, ())

    def counted_loop(self, machine: Machine, op: scf.ForOp) -> Results:
        element = element_of(op.lb.type)
        read = element.unsigned if "unsignedCmp" in op.properties else element.signed
        index, stop, step = map(read, machine.values_of((op.lb, op.ub, op.step)))
        carried = machine.values_of(op.iter_args)
        running = index < stop
        if machine.any_active(running & (step <= 0)):
            raise Fault("the loop's step is not positive")
        while machine.any_active(running):
            carried = _run_where(machine, running, op.body, (element.wrap(index), *carried), carried)
            running = running & (index + step > index) & (index + step < stop)
            index = index + step
        return carried

    def while_loop(self, machine: Machine, op: scf.WhileOp) -> Results:
        carried, running = machine.values_of(op.arguments), np.True_
        state: Results = ()
        while True:
            state = _run_where(machine, running, op.before_region, carried, state)
            running = running & state[0]
            if not machine.any_active(running):
                return state[1:]
            carried = _run_where(machine, running, op.after_region, state[1:], carried)

    def parallel_loop(self, machine: Machine, op: scf.ParallelOp) -> Results:
        lower, upper, steps = map(machine.integers, (op.lowerBound, op.upperBound, op.step))
        if "unsignedCmp" in op.properties:
            lower, upper, steps = ([each % 2**64 for each in bounds] for bounds in (lower, upper, steps))
        if any(step <= 0 for step in steps):
            raise Fault("the loop's step is not positive")
        ranges, index = map(range, lower, upper, steps), element_of(IndexType())
        totals, reduce = machine.values_of(op.initVals), op.body.block.last_op
        assert reduce is not None
        for point in itertools.product(*ranges):
            terms = machine.run_ssacfg_region(op.body, [index.scalar(each) for each in point])
            pairs = zip(reduce.regions, totals, terms, strict=True)
            totals = tuple(machine.run_ssacfg_region(region, pair)[0] for region, *pair in pairs)
        return totals

    def reduce(self, machine: Machine, op: scf.ReduceOp) -> ReturnedValues:
        return ReturnedValues(machine.values_of(op.operands))


IMPLEMENTATIONS = implementations(StructuredControlFlow())
