"""A dispatch whose accesses overlap, as a stream program that binds the same bytes in the same way.

Tensors are values, so a function on them cannot say that a store reaches what another operand is loaded from.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace

import numpy as np
from xdsl.dialects.builtin import NoneAttr, SymbolRefAttr, TensorType

from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.dialects import stream
from xdsl_streamhal.interpreter.buffers import Buffer, Window
from xdsl_streamhal.interpreter.elements import Array, describe, element_of_dtype
from xdsl_streamhal.pipelines import parse, printed
from xdsl_streamhal.validation.dispatches.cases import Case, NotSelfContained, carrier
from xdsl_streamhal.validation.dispatches.on_tensors import constant_for
from xdsl_streamhal.validation.recording import Access, Launch


@dataclass(frozen=True, order=True)
class _Span:
    """Addresses."""

    start: int
    stop: int

    @staticmethod
    def of(memory: Buffer | Window) -> _Span:
        if isinstance(memory, Buffer):
            return _Span(memory.data.ctypes.data, memory.data.ctypes.data + len(memory))
        (first, stop), base = memory.span, memory.buffer.data.ctypes.data
        return _Span(base + first * memory.element.storage_bits // 8, base + memory.element.byte_length(stop))

    def __len__(self) -> int:
        return self.stop - self.start

    def overlaps(self, other: _Span) -> bool:
        return max(self.start, other.start) < min(self.stop, other.stop)

    def holds(self, other: _Span) -> bool:
        return self.start <= other.start and other.stop <= self.stop


def _is_update_in_place(load: Access, store: Access) -> bool:
    """Both reach the same elements through one binding, as IREE arranges again for a function on tensors."""
    is_same_part = len({(_Span.of(each.window), each.window.shape, each.window.strides) for each in (load, store)}) == 1
    return is_same_part and (load.op.operands[0] is store.op.operands[1] or load.op.name.startswith("bufferization."))


def has_aliasing(launch: Launch) -> bool:
    def overlap(one: Access, other: Access) -> bool:
        return _Span.of(one.window).overlaps(_Span.of(other.window))

    for store in launch.stores:
        loads = [each for each in launch.loads if overlap(each, store)]
        if len(loads) > 1 or (loads and not _is_update_in_place(loads[0], store)):
            return True
    return any(itertools.starmap(overlap, itertools.combinations(launch.stores, 2)))


def _bindings(launch: Launch) -> list[Buffer]:
    return [each for each in launch.arguments if isinstance(each, Buffer)]


def _allocations(launch: Launch) -> list[_Span]:
    """The stretches of memory that the bindings cover, in the order of their first binding."""
    spans, merged = list(map(_Span.of, _bindings(launch))), list[_Span]()
    for span in sorted(spans):
        if merged and span.start < merged[-1].stop:
            merged[-1] = _Span(merged[-1].start, max(merged[-1].stop, span.stop))
        else:
            merged.append(span)
    return sorted(merged, key=lambda each: next(index for index, span in enumerate(spans) if each.holds(span)))


def _locate(allocations: list[_Span], memory: Buffer | Window) -> tuple[int, int, int]:
    """The number of its allocation, its offset there and its length."""
    span = _Span.of(memory)
    number = next((index for index, each in enumerate(allocations) if each.holds(span)), None)
    if number is None:
        raise NotSelfContained("it declares more than its bindings hold")
    return number, span.start - allocations[number].start, len(span)


def placement(launch: Launch) -> tuple[tuple[int, int, int], ...]:
    allocations = _allocations(launch)
    return tuple(_locate(allocations, each) for each in _bindings(launch))


def _initial_contents(launch: Launch, allocations: list[_Span]) -> list[Array]:
    """The launch is over, so its stores are undone on a copy."""
    contents = [np.zeros(len(each), np.uint8) for each in allocations]
    for binding in _bindings(launch):
        number, offset, length = _locate(allocations, binding)
        contents[number][offset : offset + length] = binding.data
    for window, values in reversed(launch.overwritten):
        number, offset, length = _locate(allocations, window.buffer)
        replace(window, buffer=Buffer(contents[number][offset : offset + length])).write(values)
    return [each.view(np.int8) for each in contents]


def _final_contents(whole: Window) -> Array:
    """Typed where that can be compared, so that floats get a tolerance."""
    data = whole.buffer.data[: len(_Span.of(whole))].copy()
    is_typed = carrier(whole.element) is whole.element
    return data.view(whole.element.dtype).reshape(whole.shape) if is_typed else data.view(np.int8)


def on_buffers(launch: Launch) -> Case:
    """`@main` takes the bytes of each allocation, and returns each tensor that the kernel stores to."""
    executable = (launch.kernel.parent_op() or launch.kernel).parent_op()
    if not isinstance(executable, stream.ExecutableOp):
        raise NotSelfContained("its bindings overlap, which only a program from before the lowering can say")
    tensors = [each.op.results[0] for each in launch.loads] + [each.op.operands[0] for each in launch.stores]
    if any(isinstance(each.type, TensorType) and each.type.encoding != NoneAttr() for each in tensors):
        raise NotSelfContained("its bindings overlap and hold encoded tensors")
    allocations, lines, numbers = _allocations(launch), list[str](), set[int]()

    def index(number: int) -> str:
        numbers.add(int(number))
        return f"%c{number}"

    def resource(size: int) -> str:
        return f"!stream.resource<external>{{{index(size)}}}"

    types = [resource(len(each)) for each in allocations]
    for number, each in enumerate(allocations):
        tensor = f"tensor<{len(each)}xi8>"
        lines.append(f"%m{number} = stream.tensor.import %in{number} : !hal.buffer_view -> {tensor} in {types[number]}")
    parameters = zip(launch.kernel.regions[0].block.args, launch.arguments, strict=True)
    uniforms = [constant_for(each, value) for each, value in parameters if not isinstance(value, Buffer)]
    lines += [f"%u{number} = arith.constant {each.value}" for number, each in enumerate(uniforms)]
    operands = ", ".join(f"%u{number}" for number in range(len(uniforms)))
    operands = f"({operands} : {', '.join(str(each.result.type) for each in uniforms)})" if uniforms else ""
    workload = f"[{', '.join(map(index, launch.workload))}]" if launch.workload else ""
    ranges = []
    for binding, (number, offset, length) in zip(_bindings(launch), placement(launch), strict=True):
        is_written = any(_Span.of(binding).overlaps(_Span.of(each.window)) for each in launch.stores)
        ranges.append(
            f"{'rw' if is_written else 'ro'} %b{number}[{index(offset)} for {index(length)}] : {types[number]}"
        )
    export = next(
        op for op in executable.walk() if isinstance(op, stream.ExecutableExportOp) and op.function() is launch.kernel
    )
    entry = SymbolRefAttr(symbol_name(executable), [symbol_name(export)])
    captures = ", ".join(f"%m{number} as %b{number}: {type_}" for number, type_ in enumerate(types))
    lines.append(f"%done = stream.cmd.execute with({captures}) {{")
    lines.append(f"stream.cmd.dispatch {entry}{workload}{operands} {{ {', '.join(ranges)} }} }} => !stream.timepoint")
    awaited = ", ".join(f"%m{number}" for number in range(len(types)))
    lines.append(f"%r:{len(types)} = stream.timepoint.await %done => {awaited} : {', '.join(types)}")
    stored = list({(_Span.of(each.whole), each.element): each.whole for each in launch.stores}.values())
    outputs = list(map(_final_contents, stored))
    for result, (whole, array) in enumerate(zip(stored, outputs, strict=True)):
        number, offset, length = _locate(allocations, whole)
        tensor, part = f"tensor<{describe(array.shape, element_of_dtype(array.dtype))}>", resource(length)
        lines.append(f"%p{result} = stream.resource.subview %r#{number}[{index(offset)}] : {types[number]} -> {part}")
        lines.append(f"%out{result} = stream.tensor.export %p{result} : {tensor} in {part} -> !hal.buffer_view")

    views = ", ".join(["!hal.buffer_view"] * len(outputs))
    arguments = ", ".join(f"%in{number}: !hal.buffer_view" for number in range(len(types)))
    text = [
        str(executable),
        f"util.func public @main({arguments}) -> ({views}) attributes {{iree.abi.stub}} {{",
        *(f"%c{number} = arith.constant {number} : index" for number in sorted(numbers)),
        *lines,
        f"util.return {', '.join(f'%out{result}' for result in range(len(outputs)))} : {views} }}",
    ]
    return Case(printed(parse("\n".join(text))), _initial_contents(launch, allocations), outputs)
