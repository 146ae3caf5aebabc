"""Which function a call or a dispatch runs, and what it passes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.ir import Operation, SSAValue

from xdsl_streamhal.analysis.kernels import TARGET_ATTRIBUTE
from xdsl_streamhal.analysis.resources.stock_ops import trait_of
from xdsl_streamhal.analysis.resources.uses import has_memory
from xdsl_streamhal.dialects import hal, stream
from xdsl_streamhal.dialects.common.executables import Executable, Export
from xdsl_streamhal.dialects.common.traits import CallsFunction
from xdsl_streamhal.upstream.core.symbols import find_symbol

Dispatch = stream.CmdDispatchOp | stream.AsyncDispatchOp | stream.TensorDispatchOp


class BoundRange(NamedTuple):
    """What a kernel sees of a resource. A length of None is all of it."""

    resource: SSAValue
    offset: SSAValue | int = 0
    length: SSAValue | None = None


def host_ops(module: Operation) -> Iterator[Operation]:
    for top in module.regions[0].ops:
        if not isinstance(top, Executable):
            yield from top.walk()


def callee_of(op: Operation) -> SymbolRefAttr | None:
    """The function that the op calls, if it is a call."""
    callee = op.get_attr_or_prop("callee")
    return callee if isinstance(callee, SymbolRefAttr) and trait_of(op, CallsFunction) else None


def kernel_operands(dispatch: Dispatch) -> Sequence[SSAValue]:
    """The scalars and resources, as ties count them."""
    if isinstance(dispatch, stream.CmdDispatchOp):
        return *dispatch.uniform_operands, *dispatch.resources
    return dispatch.resource_operands if isinstance(dispatch, stream.AsyncDispatchOp) else dispatch.mixed_operands


def bound_ranges(dispatch: Dispatch) -> list[BoundRange]:
    resources = filter(has_memory, kernel_operands(dispatch))
    if isinstance(dispatch, stream.CmdDispatchOp):
        return [*map(BoundRange, resources, dispatch.resource_offsets, dispatch.resource_lengths)]
    if isinstance(dispatch, stream.AsyncDispatchOp):
        return [*map(BoundRange, resources, dispatch.resource_operand_offsets, dispatch.resource_operand_lengths)]
    return [*map(BoundRange, resources)]


def _target_of(call: Operation) -> Operation | None:
    symbol = (
        call.attributes.get(TARGET_ATTRIBUTE, call.entry_points.data[0])
        if isinstance(call, Dispatch)
        else callee_of(call)
    )
    return find_symbol(call, symbol) if isinstance(symbol, SymbolRefAttr) else None


def function_run_by(call: Operation) -> Operation | None:
    callee = _target_of(call)
    return callee.function() if isinstance(callee, Export) else callee


def entry_arguments(call: Operation) -> Sequence[SSAValue] | None:
    """The arguments of the function that a call or a dispatch runs, if it has a body."""
    callee = function_run_by(call)
    entry = callee.regions[0].first_block if callee and callee.regions else None
    return entry.args if entry else None


def interface_subspans(dispatch: Dispatch) -> list[hal.InterfaceBindingSubspanOp] | None:
    """All the ops by which the kernel of a `hal.executable` takes its bindings. None if they may be elsewhere too."""
    export = _target_of(dispatch)
    kernel = export.function() if isinstance(export, hal.ExecutableExportOp) and not export.fallback() else None
    if kernel is None or not kernel.regions[0].blocks or any(map(callee_of, kernel.walk())):
        return None
    return [op for op in kernel.walk() if isinstance(op, hal.InterfaceBindingSubspanOp)]


def passed_values(call: Operation) -> dict[SSAValue, SSAValue]:
    """The operand of a call or a dispatch that each argument of its function gets."""
    arguments = entry_arguments(call) or ()
    if not isinstance(call, Dispatch):
        return dict(zip(arguments, call.operands, strict=False))
    operands = kernel_operands(call)
    scalars = [each for each in operands if not has_memory(each)]
    scalars = [*call.workload, *scalars] if TARGET_ATTRIBUTE in call.attributes else scalars
    passed = dict(zip((each for each in arguments if not has_memory(each)), scalars, strict=False))
    return passed | dict(zip(filter(has_memory, arguments), filter(has_memory, operands), strict=False))
