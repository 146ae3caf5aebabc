"""Dispatches, and what orders them: timepoints and fences. Work runs as soon as it is submitted."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.ir import Operation, SSAValue

from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.codegen.cpu.host.buffers import allocate, buffer_of, bytes_at
from xdsl_streamhal.codegen.cpu.host.effects import launch_arguments
from xdsl_streamhal.codegen.cpu.host.kinds import find_kind
from xdsl_streamhal.codegen.cpu.host.translator import NativeCode, Slots, Translator, translates
from xdsl_streamhal.codegen.cpu.llvm.builder import Value
from xdsl_streamhal.codegen.cpu.llvm.types import I1, I32, PTR
from xdsl_streamhal.codegen.cpu.runtime.abi import WORD_BYTES
from xdsl_streamhal.diagnostics import Fault


def launch(
    translator: Translator, op: Operation, kernel: NativeCode, arguments: Sequence[Slots], is_valid: Value | None = None
) -> None:
    def call() -> Value:
        entry, environment = (
            translator.environment_word(word).cast("inttoptr", PTR)
            for word in (kernel.entry, kernel.environment_address)
        )
        return translator.function.call(
            entry, I32, translator.outgoing([slot for value in arguments for slot in value]), environment
        )

    translator.result.launches = True
    translator.result.kept_alive.append(kernel)
    translator.attempt(op, translator.function.constant(1, I1) if is_valid is None else is_valid, call)


@translates("stream.cmd.dispatch")
def _dispatch(translator: Translator, op: Any) -> list[Slots] | None:
    translator.result.launches = True
    try:
        function, sources = launch_arguments(translator.context.machine, op)
    except Fault:
        return translator.interpret(op)
    kernel, parameters = translator.context.kernel(function), function.regions[0].blocks[0].args
    if kernel is None or len(parameters) != len(sources):
        return translator.interpret(op)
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
        len(value) != (kind.slots if (kind := find_kind(each.type)) else -1)
        for value, each in zip(arguments, parameters, strict=True)
    ):
        return translator.interpret(op)
    for _, is_inside in ranges:
        is_valid &= is_inside
    return launch(translator, op, kernel, arguments, is_valid)


@translates("stream.cmd.flush", "stream.cmd.invalidate", "stream.cmd.discard", "stream.resource.retain")
@translates("stream.timepoint.immediate", "stream.timepoint.join")
def _nothing(translator: Translator, op: Any) -> list[Slots]:
    return [()] * len(op.results)


@translates("hal.devices.get")
def _device(translator: Translator, op: Any) -> list[Slots]:
    if translator.integer(op.index).known != 0:
        raise Unsupported("a device that may not exist")
    return [()]


@translates("stream.timepoint.await")
def _await(translator: Translator, op: Any) -> list[Slots]:
    return translator.all(op.resource_operands)


@translates("stream.timepoint.barrier")
def _barrier(translator: Translator, op: Any) -> list[Slots]:
    return [translator.values[op.resource], ()]


@translates("hal.fence.create", "stream.timepoint.export")
def _create_fences(translator: Translator, op: Any) -> list[Slots]:
    fences = [allocate(translator, op, translator.function.constant(WORD_BYTES)) for _ in _fences(op.results)]
    for fence in fences:
        fence.pointer.store(int(op.name == "stream.timepoint.export"))
    return list(fences)


@translates("hal.fence.signal", "stream.timepoint.chain_external")
def _signal(translator: Translator, op: Any) -> None:
    for value in _fences(op.operands[op.name != "hal.fence.signal" :]):
        fence = buffer_of(translator, value)
        with translator.function.when(fence.size >= 0):
            fence.pointer.store(1)


@translates("stream.timepoint.import")
def _import_fences(translator: Translator, op: Any) -> list[Slots]:
    _require_reached(translator, op, op.operands)
    return [()]


@translates("hal.fence.await")
def _wait(translator: Translator, op: Any) -> list[Slots]:
    if not (translator.integer(op.timeout_millis) < 0).known:
        raise Unsupported("a wait that may time out")
    _require_reached(translator, op, op.fences)
    return [(translator.function.constant(0, I32),)]


def _require_reached(translator: Translator, op: Operation, fences: Sequence[SSAValue]) -> None:
    for value in _fences(fences):
        fence = buffer_of(translator, value)
        if (fence.size >= 0).known != 0:
            with translator.function.when(fence.size >= 0):
                translator.require(op, fence.pointer.load().differs(0))


def _fences(values: Sequence[SSAValue]) -> Sequence[SSAValue]:
    if any(value.type.name != "hal.fence" for value in values):
        raise Unsupported("a timepoint from or to something other than a fence")
    return values
