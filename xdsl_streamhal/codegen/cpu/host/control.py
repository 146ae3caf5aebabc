"""Branches, loops and calls."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdsl.dialects import cf, func, scf
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from xdsl_streamhal.analysis.kernels import is_kernel
from xdsl_streamhal.codegen.abi import SlotKind
from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.codegen.cpu.emit.arithmetic import llvm_type
from xdsl_streamhal.codegen.cpu.frontend.scalars import element_type
from xdsl_streamhal.codegen.cpu.host.commands import launch, launch_without_code
from xdsl_streamhal.codegen.cpu.host.kinds import kind_of
from xdsl_streamhal.codegen.cpu.host.translator import RULES, Slots, Translator, owner_of
from xdsl_streamhal.codegen.cpu.llvm.builder import Value, Variable
from xdsl_streamhal.codegen.cpu.llvm.types import I64, PTR
from xdsl_streamhal.codegen.cpu.runtime import memory
from xdsl_streamhal.dialects import stream, util
from xdsl_streamhal.upstream.core.symbols import find_symbol

TERMINATORS = ("cf.br", "cf.cond_br", "util.return", "func.return", "scf.yield", "scf.condition", "stream.yield")
_MAX_INLINED_OPS = 50_000
_MAX_INLINED_DEPTH = 32
_SHORT_LOOP = 1 << 16


class _Merge:
    """Values that arrive from several places. Around a loop they must hold their memory themselves.

    A slot that always gets the same number stays a constant, so that static sizes survive loops. What comes round a
    loop is not known yet when its body is written: if it proves to differ, the function is translated again.
    """

    def __init__(self, translator: Translator, types: Sequence[Attribute], holds: bool) -> None:
        function, self._translator, self._number = translator.function, translator, next(translator.merge_numbers)
        self._known: dict[tuple[int, int, int], int | None] = {}
        self._is_read = False
        self._variables = [
            [
                function.zeroed_variable(llvm_type(element_type(type)) if kind_of(type) is SlotKind.SCALAR else I64)
                for _ in range(kind_of(type).slots)
            ]
            for type in types
        ]
        self._holders = {
            place: translator.holder() for place, type in enumerate(types) if holds and kind_of(type).is_counted
        }

    def set(self, values: Sequence[Slots]) -> None:
        blocks = {place: owner_of(values[place]) for place in self._holders}
        for block in blocks.values():
            memory.retain(block)
        for place, holder in self._holders.items():
            memory.release(holder.load(PTR))
            holder.store(blocks[place])
        for place, (variables, value) in enumerate(zip(self._variables, values, strict=True)):
            for at, (variable, slot) in enumerate(zip(variables, value, strict=True)):
                variable.set(slot)
                self._note((self._number, place, at), slot.known)

    def _note(self, key: tuple[int, int, int], number: int | None) -> None:
        varying = self._translator.varying
        if varying is not None and key not in varying and self._known.setdefault(key, number) not in (None, number):
            self._known[key] = None
            if self._is_read:
                varying.add(key)

    def get(self) -> list[Slots]:
        def slot(variable: Variable, number: int | None) -> Value:
            return variable.get() if number is None else self._translator.function.constant(number, variable.type)

        self._is_read = True
        return [
            tuple(slot(each, self._known.get((self._number, place, at))) for at, each in enumerate(variables))
            for place, variables in enumerate(self._variables)
        ]


def run_region(
    translator: Translator, region: Region, arguments: Sequence[Slots], result_types: Sequence[Attribute]
) -> list[Slots]:
    """Returns what the region's terminators pass out of it."""
    if not region.blocks:
        return []
    if len(region.blocks) == 1:
        return translator.all(translator.run_ops(region.block, arguments).operands)
    function, blocks = translator.function, _reverse_postorder(region.blocks[0])
    order = {block: place for place, block in enumerate(blocks)}
    back_edges = [
        (order[to], order[block]) for block in blocks for to in _successors(block) if order[to] <= order[block]
    ]
    # In this order, each block of a cycle lies between the ends of one of its backward branches.
    repeated = {block for first, last in back_edges for block in blocks[first : last + 1]}
    labels = {block: function.label() for block in blocks}
    merges = {block: _Merge(translator, block.arg_types, holds=True) for block in blocks[1:]}
    results, end = _Merge(translator, result_types, holds=False), function.label()

    def branch(source: Block, target: Block, operands: Sequence[SSAValue]) -> None:
        if order[target] <= order[source]:
            translator.poll()
        merges[target].set(translator.all(operands))
        function.jump(labels[target])

    for block in blocks:
        function.place(labels[block])
        with translator.looping(block in repeated):
            terminator = translator.run_ops(block, merges[block].get() if block in merges else arguments)
        if isinstance(terminator, cf.BranchOp):
            branch(block, terminator.successor, terminator.arguments)
        elif isinstance(terminator, cf.ConditionalBranchOp):
            with function.when(translator.scalar(terminator.cond)):
                branch(block, terminator.then_block, terminator.then_arguments)
            branch(block, terminator.else_block, terminator.else_arguments)
        else:
            results.set(translator.all(terminator.operands))
            function.jump(end)
    function.place(end)
    return results.get()


def _successors(block: Block) -> Iterator[Block]:
    return iter(block.last_op.successors if block.last_op else ())


def _reverse_postorder(entry: Block) -> list[Block]:
    """The reachable blocks, each after those that dominate it."""
    finished, seen, path = list[Block](), {entry}, [(entry, _successors(entry))]
    while path:
        following = next((each for each in path[-1][1] if each not in seen), None)
        if following is None:
            finished.append(path.pop()[0])
        else:
            seen.add(following)
            path.append((following, _successors(following)))
    return finished[::-1]


@RULES.add
def _conditional(translator: Translator, op: scf.IfOp) -> list[Slots]:
    condition, results = translator.scalar(op.cond), _Merge(translator, op.result_types, holds=False)
    for region, taken in ((op.true_region, condition), (op.false_region, ~condition)):
        with translator.function.when(taken):
            results.set(run_region(translator, region, [], op.result_types))
    return results.get()


@RULES.add
def _switch(translator: Translator, op: scf.IndexSwitchOp) -> list[Slots]:
    function, number = translator.function, translator.scalar(op.arg)
    results, end = _Merge(translator, op.result_types, holds=False), function.label()
    for case, region in zip(op.cases.get_values(), op.case_regions, strict=True):
        with function.when(number.equals(case)):
            results.set(run_region(translator, region, [], op.result_types))
            function.jump(end)
    results.set(run_region(translator, op.default_region, [], op.result_types))
    function.place(end)
    return results.get()


@RULES.add
def _region(translator: Translator, op: scf.ExecuteRegionOp) -> list[Slots]:
    return run_region(translator, op.region, [], op.result_types)


@RULES.add
def _counted_loop(translator: Translator, op: scf.ForOp) -> list[Slots]:
    if "unsignedCmp" in op.properties:
        raise Unsupported("an unsigned loop")
    function = translator.function
    start, stop, step = map(translator.scalar, (op.lb, op.ub, op.step))
    # The interpreter gets no further than the same check, so it needs no value from outside the loop.
    translator.require(op, (step > 0) | (start >= stop), "has a step that is not positive")
    carried, counter = _Merge(translator, op.result_types, holds=True), function.variable(start)
    carried.set(translator.all(op.iter_args))
    is_short = start.known is not None and stop.known is not None and stop.known - start.known <= _SHORT_LOOP
    with function.when(start < stop), translator.looping(), function.repeat() as finished:
        position = counter.get()
        carried.set(run_region(translator, op.body, [(position,), *carried.get()], op.result_types))
        function.jump_if((stop - position).compare("ule", step), finished)
        counter.set(position.binary("add nsw", step))
        if not is_short or any(_may_be_slow(inner) for inner in op.body.block.ops):
            translator.poll()
    return carried.get()


def _may_be_slow(op: Operation) -> bool:
    return not op.name.startswith(("arith.", "math.", "affine.", "scf.yield", "util.buffer.load", "util.buffer.store"))


@RULES.add
def _while_loop(translator: Translator, op: scf.WhileOp) -> list[Slots]:
    function, carried = translator.function, _Merge(translator, op.operand_types, holds=True)
    carried.set(translator.all(op.arguments))
    with translator.looping(), function.repeat() as finished:
        (condition,), *state = run_region(translator, op.before_region, carried.get(), ())
        function.jump_if(~condition, finished)
        carried.set(run_region(translator, op.after_region, state, ()))
        translator.poll()
    return state


@RULES.add
def _call(translator: Translator, op: util.CallOp | func.CallOp) -> list[Slots]:
    context = translator.context
    callee = find_symbol(op, op.callee)
    if callee is None:
        raise Unsupported(f"the unknown symbol {op.callee}")
    if kernel := context.kernel(callee):
        arguments = translator.all(op.operands)
        launch(translator, op, context.kernel(callee, arguments) or kernel, arguments)
        return []
    if is_kernel(callee) and not context.covers(callee):
        return launch_without_code(translator, op)
    is_recursive = any(callee.is_ancestor(caller) for caller in (*translator.callers, op))
    size = translator.op_count + sum(1 for _ in callee.walk())
    is_affordable = size < _MAX_INLINED_OPS and len(translator.callers) < _MAX_INLINED_DEPTH
    if is_recursive or not is_affordable or not context.covers(callee):
        return translator.leave_to_interpreter(op)
    translator.callers.append(op)
    try:
        return run_region(translator, callee.regions[0], translator.all(op.operands), op.result_types)
    finally:
        translator.callers.pop()


@RULES.add
def _execute(translator: Translator, op: stream.CmdExecuteOp) -> list[Slots]:
    run_region(translator, op.body, translator.all(op.resource_operands), ())
    return [()]


@RULES.add
def _in_order(translator: Translator, op: stream.CmdSerialOp | stream.CmdConcurrentOp) -> None:
    run_region(translator, op.body, [], ())


@RULES.add
def _assertion(translator: Translator, op: cf.AssertOp) -> None:
    translator.require(op, translator.scalar(op.arg), f"failed: {op.msg.data}")


@RULES.add
def _check_status(translator: Translator, op: util.StatusCheckOkOp) -> None:
    translator.require(op, translator.scalar(op.status).equals(0), "got a status that is an error")
