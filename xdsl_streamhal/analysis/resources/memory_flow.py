"""Where the bytes of a buffer go: through views, regions, calls, globals and kernels, in every phase."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue, Use
from xdsl.traits import IsTerminator, ReturnLike

from xdsl_streamhal.analysis.resources.calls import (
    Dispatch,
    bound_ranges,
    callee_of,
    entry_arguments,
    host_ops,
    interface_subspans,
)
from xdsl_streamhal.analysis.resources.stock_ops import trait_of
from xdsl_streamhal.analysis.resources.uses import has_memory, may_write, sources_of, successors_of, views_of
from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.dialects import stream, util
from xdsl_streamhal.dialects.common.effects import Reads
from xdsl_streamhal.dialects.common.traits import Copies, SharesConstant, Views, values_in


class Step(NamedTuple):
    """From one name of some bytes to the next."""

    value: SSAValue
    offset: SSAValue | int | None = 0
    """Where the part that goes on starts; None if that is not known."""
    length: SSAValue | None = None
    target_offset: SSAValue | int = 0
    """Where in `value` it arrives."""
    is_copy: bool = False
    call: Operation | None = None
    """The call or dispatch by which the step enters a function."""
    inner_offset: SSAValue | int = 0
    """What that function skips of the part."""


class Fate(NamedTuple):
    is_written: bool
    is_kept: bool
    """A global may refer to the memory afterwards."""


class MemoryFlow:
    """Answers for one module, which must not change."""

    def __init__(self, module: Operation) -> None:
        self._module = module
        self._fates: dict[SSAValue, Fate] = {}

    def may_be_written(self, value: SSAValue) -> bool:
        """False only if every use of the memory, through all its aliases, is known to read it."""
        return self.fate(value).is_written

    def fate(self, value: SSAValue) -> Fate:
        if value not in self._fates:
            self._fates[value] = self._follow(value) if has_memory(value) else Fate(False, False)
        return self._fates[value]

    def _follow(self, value: SSAValue) -> Fate:
        is_kept = False
        pending: list[tuple[SSAValue, Operation | None]] = [(value, None)]
        seen = set(pending)
        while pending:
            value, call = pending.pop()
            for use in value.uses:
                if (steps := self.steps(use, call)) is None:
                    return Fate(True, True)
                is_kept |= isinstance(use.operation, util.GlobalStoreOp)
                for step in steps:
                    onward = step.value, step.call or (call if stays_in_call(use) else None)
                    if not step.is_copy and onward not in seen:
                        seen.add(onward)
                        pending.append(onward)
        return Fate(False, is_kept)

    @cached_property
    def globals_of_constants(self) -> set[str]:
        """The globals that are given the very memory of a literal or of a loaded parameter."""
        # The type of a resource already says whether it is a constant.
        makers = (op for op in self._host_ops if op.has_trait(SharesConstant))
        results = (each for op in makers for each in op.results)
        values = list[SSAValue](each for each in results if not isinstance(each.type, stream.ResourceType))
        seen, names = set(values), set[str]()
        for use in (use for value in values for use in value.uses):
            if isinstance(use.operation, util.GlobalStoreOp):
                names.add(use.operation.global_.string_value())
            onward = {step.value for step in self.steps(use, None) or () if not step.is_copy} - seen
            seen |= onward
            values += onward
        return names

    def steps(self, use: Use, call: Operation | None) -> list[Step] | None:
        """Where a use leads, within `call` if that is known. None if it may write, or nothing is known of the op."""
        steps = self._steps(use, call)
        return steps and [each for each in steps if has_memory(each.value)]

    def _steps(self, use: Use, call: Operation | None) -> list[Step] | None:
        op = use.operation
        if (successors := successors_of(use)) is not None:
            return [*map(Step, successors)]
        if isinstance(op, Dispatch):
            return _into_kernel(op, op.operands[use.index])
        if callee_of(op):
            arguments = entry_arguments(op)
            return None if arguments is None else [Step(arguments[use.index], call=op)]
        if (function := _function_left_by(op)) is not None:
            callers = [call] if call else self._callers[symbol_name(function)]
            return [Step(each.results[use.index]) for each in callers if callee_of(each)]
        if isinstance(op, util.GlobalStoreOp):
            name = op.global_.string_value()
            return None if name in self.addressed_globals else [*map(Step, self._loads[name])]
        return _within_op(use)

    @cached_property
    def _callers(self) -> dict[str, list[Operation]]:
        callers: dict[str, list[Operation]] = defaultdict(list)
        for op in self._host_ops:
            if callee := callee_of(op):
                callers[callee.string_value()].append(op)
        return callers

    @cached_property
    def _loads(self) -> dict[str, list[SSAValue]]:
        loads: dict[str, list[SSAValue]] = defaultdict(list)
        for op in self._host_ops:
            if isinstance(op, util.GlobalLoadOp):
                loads[op.global_.string_value()].append(op.result)
        return loads

    @cached_property
    def addressed_globals(self) -> set[str]:
        """The globals whose address is taken, so that anything may happen to them."""
        return {op.global_.string_value() for op in self._host_ops if isinstance(op, util.GlobalAddressOp)}

    @cached_property
    def _host_ops(self) -> list[Operation]:
        return list(host_ops(self._module))


def stays_in_call(use: Use) -> bool:
    return not isinstance(use.operation, util.GlobalStoreOp) and _function_left_by(use.operation) is None


def _function_left_by(op: Operation) -> Operation | None:
    parent = op.parent_op() if trait_of(op, ReturnLike) else None
    return parent if parent is not None and parent.get_attr_or_prop("function_type") is not None else None


def _within_op(use: Use) -> list[Step] | None:
    op, operand = use.operation, use.operation.operands[use.index]

    def field(name: str | None) -> SSAValue | None:
        return next(iter(values_in(op, name)), None)

    # A copy within one buffer has a second use of it, as the target.
    if (copies := op.get_trait(Copies)) and field(copies.field) is operand and operand not in op.operands[: use.index]:
        offset, length, target_offset = field(copies.offset), field(copies.length), field(copies.target_offset)
        return [Step(each, offset or 0, length, target_offset or 0, True) for each in values_in(op, copies.target)]
    if isinstance(op, stream.TensorImportOp) and op.consume:
        return None
    if (views := trait_of(op, Views)) and operand in values_in(op, views.field):
        return [Step(each, field(views.offset) or 0, field(views.length)) for each in views_of(use)]
    if may_write(op, operand) or op.has_trait(IsTerminator):
        return None
    if (reads := trait_of(op, Reads)) and any(operand in values_in(op, name) for name in reads.fields):
        return []
    results = [*filter(has_memory, op.results)]
    if op.has_trait(stream.ProducesOrUpdates):
        return [Step(each, None, is_copy=True) for each in results]
    # An op that views or makes memory may keep this operand in it.
    is_kept = views or any(sources_of(each) == () for each in results)
    return None if is_kept else [*map(Step, results)]


def _into_kernel(op: Dispatch, operand: SSAValue) -> list[Step] | None:
    ranges, bindings = bound_ranges(op), [*filter(has_memory, entry_arguments(op) or ())]
    # Each name of a binding in the kernel, with the binding's number and the bytes that the name skips.
    names: list[tuple[SSAValue, int, SSAValue | int]] = [(each, number, 0) for number, each in enumerate(bindings)]
    if len(bindings) < len(ranges):
        if (subspans := interface_subspans(op)) is None:
            return None
        names = [(each.result, each.binding.value.data, each.byte_offset or 0) for each in subspans]
    # Where resources are values, a kernel that writes to a tied operand gets a copy of it.
    results = [Step(result, is_copy=True) for result in op.results if op.tied_operand(result.index) is operand]
    return results + [
        Step(name, ranges[number].offset, ranges[number].length, 0, bool(results), op, skipped)
        for name, number, skipped in names
        if number < len(ranges) and ranges[number].resource is operand
    ]
