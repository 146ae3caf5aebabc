"""A dispatch whose accesses overlap, as a stream program that binds the same bytes in the same way.

Tensors are values, so a function on them cannot say that a store reaches what another operand is loaded from.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from xdsl.dialects.builtin import NoneAttr, SymbolRefAttr, TensorType
from xdsl.ir import BlockArgument

from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.data.elements import Array, describe, element_of_dtype
from xdsl_streamhal.dialects import stream
from xdsl_streamhal.interpreter.buffers import Buffer, Window
from xdsl_streamhal.pipelines import parse, printed
from xdsl_streamhal.validation.dispatches.cases import Case, NotSelfContained, carrier
from xdsl_streamhal.validation.dispatches.on_tensors import constant_for
from xdsl_streamhal.validation.recording import Launch, Transferred


@dataclass(frozen=True, order=True)
class _Addresses:
    start: int
    stop: int

    @staticmethod
    def of(memory: Buffer | Window) -> _Addresses:
        if isinstance(memory, Buffer):
            return _Addresses(memory.data.ctypes.data, memory.data.ctypes.data + len(memory))
        (first, stop), base = memory.span, memory.buffer.data.ctypes.data
        return _Addresses(base + first * memory.element.storage_bits // 8, base + memory.element.byte_length(stop))

    def __len__(self) -> int:
        return self.stop - self.start

    def overlaps(self, other: _Addresses) -> bool:
        return max(self.start, other.start) < min(self.stop, other.stop)

    def holds(self, other: _Addresses) -> bool:
        return self.start <= other.start and other.stop <= self.stop


def _is_update_in_place(load: Transferred, store: Transferred) -> bool:
    """Both reach the same elements through one binding, as IREE arranges again for a function on tensors."""
    is_same_part = (
        len({(_Addresses.of(each.window), each.window.shape, each.window.strides) for each in (load, store)}) == 1
    )
    return is_same_part and (load.op.operands[0] is store.op.operands[1] or load.op.name.startswith("bufferization."))


def has_aliasing(launch: Launch) -> bool:
    def overlap(one: Transferred, other: Transferred) -> bool:
        return _Addresses.of(one.window).overlaps(_Addresses.of(other.window))

    for store in launch.stores:
        loads = [each for each in launch.loads if overlap(each, store)]
        if len(loads) > 1 or (loads and not _is_update_in_place(loads[0], store)):
            return True
    return any(itertools.starmap(overlap, itertools.combinations(launch.stores, 2)))


def _bindings(launch: Launch) -> list[Buffer]:
    return [each for each in launch.arguments if isinstance(each, Buffer)]


def _allocations(launch: Launch) -> list[_Addresses]:
    """The stretches of memory that the bindings cover, in the order of their first binding."""
    spans, merged = list(map(_Addresses.of, _bindings(launch))), list[_Addresses]()
    for span in sorted(spans):
        if merged and span.start < merged[-1].stop:
            merged[-1] = _Addresses(merged[-1].start, max(merged[-1].stop, span.stop))
        else:
            merged.append(span)
    return sorted(merged, key=lambda each: next(index for index, span in enumerate(spans) if each.holds(span)))


def _locate(allocations: list[_Addresses], memory: Buffer | Window) -> tuple[int, int, int]:
    """The number of its allocation, its offset there and its length."""
    span = _Addresses.of(memory)
    number = next((index for index, each in enumerate(allocations) if each.holds(span)), None)
    if number is None:
        raise NotSelfContained("it declares more than its bindings hold")
    return number, span.start - allocations[number].start, len(span)


def placement(launch: Launch) -> tuple[tuple[int, int, int], ...]:
    allocations = _allocations(launch)
    return tuple(_locate(allocations, each) for each in _bindings(launch))


def _initial_contents(launch: Launch, allocations: list[_Addresses]) -> list[Array]:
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
    data = whole.buffer.data[: len(_Addresses.of(whole))].copy()
    is_typed = carrier(whole.element) is whole.element
    return data.view(whole.element.dtype).reshape(whole.shape) if is_typed else data.view(np.int8)


class _HostCode:
    """The body of `@main`, as text. It is in the async phase, the latest that `iree-compile` takes as its input."""

    def __init__(self, launch: Launch) -> None:
        self.launch, self.allocations = launch, _allocations(launch)
        self.lines: list[str] = []
        self.numbers: set[int] = set()

    def index(self, number: int) -> str:
        self.numbers.add(int(number))
        return f"%c{number}"

    def resource(self, size: int) -> str:
        return f"!stream.resource<external>{{{self.index(size)}}}"

    def operand(self, parameter: BlockArgument) -> tuple[str, str]:
        """Each binding imports its allocation anew, behind a barrier, or else IREE would copy it to keep it a value."""
        name, value = f"%a{parameter.index}", self.launch.arguments[parameter.index]
        if not isinstance(value, Buffer):
            self.lines.append(f"{name} = arith.constant {constant_for(parameter, value).value}")
            return name, str(parameter.type)
        number, offset, length = _locate(self.allocations, value)
        size = len(self.allocations[number])
        self.lines += [
            f"{name}_view = util.optimization_barrier %in{number} : !hal.buffer_view",
            f"{name} = stream.tensor.import consume {name}_view : !hal.buffer_view"
            f" -> tensor<{size}xi8> in {self.resource(size)}",
        ]
        extent = f"{self.index(offset)} to {self.index(offset + length)} for {self.index(length)}"
        return f"{name}[{extent}]", self.resource(size)

    def dispatch(self, entry: SymbolRefAttr, written: Sequence[int]) -> None:
        operands = [self.operand(each) for each in self.launch.kernel.regions[0].block.args]
        names, types = (", ".join(each) for each in zip(*operands, strict=True))
        workload = f"[{', '.join(map(self.index, self.launch.workload))}]" * bool(self.launch.workload)
        results = ", ".join(f"%a{each}{operands[each][1].partition('>')[2]}" for each in written)
        self.lines.append(
            f"%r:{len(written)} = stream.async.dispatch {entry}{workload}({names}) : ({types}) -> ({results})"
        )

    def export(self, name: str, result: int, whole: Window, contents: Array) -> None:
        number, offset, length = _locate(self.allocations, whole)
        source, part = self.resource(len(self.allocations[number])), self.resource(length)
        tensor = f"tensor<{describe(contents.shape, element_of_dtype(contents.dtype))}>"
        self.lines += [
            f"{name}_part = stream.async.slice %r#{result}[{self.index(offset)} to {self.index(offset + length)}]"
            f" : {source} -> {part}",
            f"{name} = stream.tensor.export {name}_part : {tensor} in {part} -> !hal.buffer_view",
        ]

    def function(self, results: Sequence[str]) -> str:
        arguments = ", ".join(f"%in{number}: !hal.buffer_view" for number in range(len(self.allocations)))
        views = ", ".join(["!hal.buffer_view"] * len(results))
        head = f"util.func public @main({arguments}) -> ({views}) attributes {{iree.abi.stub}} {{"
        constants = (f"%c{number} = arith.constant {number} : index" for number in sorted(self.numbers))
        return "\n".join([head, *constants, *self.lines, f"util.return {', '.join(results)} : {views} }}"])


def _binding_of(store: Transferred) -> int:
    subspan = store.op.operands[1].owner
    if not isinstance(subspan, stream.BindingSubspanOp) or not isinstance(subspan.binding, BlockArgument):
        raise NotSelfContained("it does not store straight to a binding")
    return subspan.binding.index


def on_buffers(launch: Launch) -> Case:
    """`@main` takes the bytes of each allocation, and returns each tensor that the kernel stores to."""
    executable = (launch.kernel.parent_op() or launch.kernel).parent_op()
    if not isinstance(executable, stream.ExecutableOp):
        raise NotSelfContained("its bindings overlap, which only a program from before the lowering can say")
    tensors = [each.op.results[0] for each in launch.loads] + [each.op.operands[0] for each in launch.stores]
    if any(isinstance(each.type, TensorType) and each.type.encoding != NoneAttr() for each in tensors):
        raise NotSelfContained("its bindings overlap and hold encoded tensors")
    exports = (op for op in executable.walk() if isinstance(op, stream.ExecutableExportOp))
    export = next(op for op in exports if op.function() is launch.kernel)
    stores = list({each.op.operands[1]: each for each in launch.stores}.values())
    host, written = _HostCode(launch), sorted(set(map(_binding_of, stores)))
    host.dispatch(SymbolRefAttr(symbol_name(executable), [symbol_name(export)]), written)
    outputs = {f"%out{number}": _final_contents(each.whole) for number, each in enumerate(stores)}
    for (name, contents), store in zip(outputs.items(), stores, strict=True):
        host.export(name, written.index(_binding_of(store)), store.whole, contents)
    text = printed(parse(f"{executable!s}\n{host.function(list(outputs))}"))
    return Case(text, _initial_contents(launch, host.allocations), list(outputs.values()))
