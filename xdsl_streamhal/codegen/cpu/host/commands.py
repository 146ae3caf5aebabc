"""Dispatches, and what orders them: timepoints and fences. Work runs as soon as it is submitted."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.ir import Operation, SSAValue

from xdsl_streamhal.analysis.kernels import BINDING_TYPES, TARGET_ATTRIBUTE, argument_types
from xdsl_streamhal.codegen.abi import BUFFER_SLOTS, WORD_BYTES, BufferSlot, ExitStatus
from xdsl_streamhal.codegen.artifact import Referent, SiteKind
from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.codegen.cpu.addresses import Address
from xdsl_streamhal.codegen.cpu.host.buffers import allocate, buffer_of, bytes_at
from xdsl_streamhal.codegen.cpu.host.kinds import find_kind
from xdsl_streamhal.codegen.cpu.host.translator import RULES, Slots, Translator
from xdsl_streamhal.codegen.cpu.llvm.builder import Value
from xdsl_streamhal.codegen.cpu.llvm.types import I1, I32, I64
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.dialects import hal, stream
from xdsl_streamhal.dialects.common.executables import Export
from xdsl_streamhal.interpreter.signatures import function_type
from xdsl_streamhal.upstream.core.symbols import find_symbol

_WithoutEffect = (
    stream.CmdFlushOp
    | stream.CmdInvalidateOp
    | stream.CmdDiscardOp
    | stream.ResourceRetainOp
    | stream.TimepointImmediateOp
    | stream.TimepointJoinOp
)


def launch(
    translator: Translator, op: Operation, kernel: str, arguments: Sequence[Slots], is_valid: Value | None = None
) -> None:
    def call() -> Value:
        entry, environment = (translator.address_of(each, kernel) for each in (Referent.ENTRY, Referent.ENVIRONMENT))
        slots = [slot.plain if isinstance(slot, Address) else slot for value in arguments for slot in value]
        status = translator.function.call(entry, I32, translator.outgoing(slots), environment)
        if translator.context.counts_launches:
            _count(translator.address_of(Referent.COUNTERS), status, arguments)
        return status

    translator.result.glue.launches.append((kernel, arguments))
    problem = "failed: an access is out of bounds, a divisor is zero, bindings overlap, or memory is short"
    translator.attempt(op, translator.function.constant(1, I1) if is_valid is None else is_valid, problem, call)


def _count(counters: Value, status: Value, arguments: Sequence[Slots]) -> None:
    sizes = (each[BufferSlot.SIZE] for each in arguments if len(each) == BUFFER_SLOTS)
    is_done = status.equals(ExitStatus.DONE).resize(I64)
    for word, amount in enumerate((is_done, is_done * reduce(Value.__add__, sizes, is_done.like(0)))):
        counters.word(word).store(counters.word(word).load() + amount)


def launch_without_code(translator: Translator, op: Operation) -> list[Slots]:
    return translator.site(op, SiteKind.KERNEL, "runs a kernel that needs the interpreter")


def _launch_arguments(op: stream.CmdDispatchOp) -> tuple[Operation, list[SSAValue | int | None]]:
    """The function that a dispatch runs. Each argument is a scalar, a binding by its number, or None for a zero.

    A negative number -1 - n stands for the length of binding n.
    """
    bindings, target = range(len(op.resources)), op.attributes.get(TARGET_ATTRIBUTE)
    found = find_symbol(op, target if isinstance(target, SymbolRefAttr) else op.entry_points.data[0])
    function = found.function() if isinstance(found, Export) else found
    if function is None or function_type(function) is None or not function.regions[0].blocks:
        raise Fault("the module has no code for the kernel")
    if isinstance(found, hal.ExecutableExportOp) and found.fallback():
        raise Fault("the export has a condition")
    if isinstance(target, SymbolRefAttr):
        lengths = [-1 - number for number in bindings]
        return function, [*op.workload, *op.uniform_operands, *bindings, *[None] * len(bindings), *lengths]
    types = argument_types(function)
    takes_binding = [each.name in BINDING_TYPES for each in types]
    scalars = tuple(each for each in types if each.name not in BINDING_TYPES)
    if (sum(takes_binding), scalars) != (len(bindings), tuple(op.uniform_operands.types)):
        raise Fault("the kernel takes other operands")
    sources = iter(op.uniform_operands), iter(bindings)
    return function, [next(sources[is_binding]) for is_binding in takes_binding]


@RULES.add
def _dispatch(translator: Translator, op: stream.CmdDispatchOp) -> list[Slots] | None:
    try:
        function, sources = _launch_arguments(op)
    except Fault:
        return launch_without_code(translator, op)
    kernel, parameters = translator.context.kernel(function), argument_types(function)
    if kernel is None or len(parameters) != len(sources):
        return launch_without_code(translator, op)
    ranges = [
        bytes_at(translator, *each) for each in zip(op.resources, op.resource_offsets, op.resource_lengths, strict=True)
    ]

    def argument(source: SSAValue | int | None) -> Slots:
        if source is None:
            return (translator.function.constant(0),)
        if isinstance(source, int):
            return ranges[source][0] if source >= 0 else (ranges[-1 - source][0].size,)
        return translator.values[source]

    arguments, is_valid = [argument(source) for source in sources], translator.function.constant(1, I1)
    if any(
        len(value) != (kind.slots if (kind := find_kind(each)) else -1)
        for value, each in zip(arguments, parameters, strict=True)
    ):
        return launch_without_code(translator, op)
    for _, is_inside in ranges:
        is_valid &= is_inside
    return launch(translator, op, translator.context.kernel(function, arguments) or kernel, arguments, is_valid)


@RULES.add
def _nothing(translator: Translator, op: _WithoutEffect) -> list[Slots]:
    return [()] * len(op.results)


@RULES.add
def _device(translator: Translator, op: hal.DevicesGetOp) -> list[Slots]:
    if translator.integer(op.index).known != 0:
        raise Unsupported("a device that may not exist")
    return [()]


@RULES.add
def _await(translator: Translator, op: stream.TimepointAwaitOp) -> list[Slots]:
    return translator.all(op.resource_operands)


@RULES.add
def _barrier(translator: Translator, op: stream.TimepointBarrierOp) -> list[Slots]:
    return [translator.values[op.resource], ()]


@RULES.add
def _create_fences(translator: Translator, op: hal.FenceCreateOp | stream.TimepointExportOp) -> list[Slots]:
    fences = [allocate(translator, op, translator.function.constant(WORD_BYTES)) for _ in _fences(op.results)]
    for fence in fences:
        fence.pointer.store(int(isinstance(op, stream.TimepointExportOp)))
    return list(fences)


@RULES.add
def _signal(translator: Translator, op: hal.FenceSignalOp | stream.TimepointChainExternalOp) -> None:
    for value in _fences(op.operands[isinstance(op, stream.TimepointChainExternalOp) :]):
        fence = buffer_of(translator, value)
        with translator.function.when(fence.size >= 0):
            fence.pointer.store(1)


@RULES.add
def _import_fences(translator: Translator, op: stream.TimepointImportOp) -> list[Slots]:
    _require_reached(translator, op, op.operands)
    return [()]


@RULES.add
def _wait(translator: Translator, op: hal.FenceAwaitOp) -> list[Slots]:
    if not (translator.integer(op.timeout_millis) < 0).known:
        raise Unsupported("a wait that may time out")
    _require_reached(translator, op, op.fences)
    return [(translator.function.constant(0, I32),)]


def _require_reached(translator: Translator, op: Operation, fences: Sequence[SSAValue]) -> None:
    for value in _fences(fences):
        fence = buffer_of(translator, value)
        if (fence.size >= 0).known != 0:
            with translator.function.when(fence.size >= 0):
                translator.require(op, fence.pointer.load().differs(0), "waits for a fence that nothing has signalled")


def _fences(values: Sequence[SSAValue]) -> Sequence[SSAValue]:
    if any(value.type.name != "hal.fence" for value in values):
        raise Unsupported("a timepoint from or to something other than a fence")
    return values
