"""What a kernel of a `hal` executable was launched with, in a form from which the launch can be made again."""

from __future__ import annotations

import hashlib
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from xdsl.interpreter import Interpreter, PythonValues
from xdsl.ir import Operation

from xdsl_streamhal.analysis.resources.calls import Dispatch
from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.data.allocation import ALIGNMENT, aligned_bytes
from xdsl_streamhal.data.elements import Array, Element
from xdsl_streamhal.dialects import hal
from xdsl_streamhal.interpreter.buffers import Buffer, Window
from xdsl_streamhal.interpreter.machine import Machine


@dataclass(frozen=True)
class Subspan:
    """A tensor in a binding."""

    binding: int
    offset: int
    element: Element
    shape: tuple[int, ...]
    is_read: bool
    is_written: bool

    @staticmethod
    def of(machine: Machine, op: hal.InterfaceBindingSubspanOp, window: Window) -> Subspan:
        type_, offset = str(op.result.type), machine.integer(op.byte_offset) if op.byte_offset else 0
        is_read, is_written = "<writeonly:" not in type_, "<readonly:" not in type_
        return Subspan(op.binding.value.data, offset, window.element, window.shape, is_read, is_written)

    def bytes_in(self, bindings: Sequence[Buffer]) -> Array:
        length = self.element.byte_length(math.prod(self.shape))
        return bindings[self.binding].data[self.offset : self.offset + length]

    def window_in(self, bindings: Sequence[Buffer]) -> Window:
        return Window.dense(Buffer(self.bytes_in(bindings)), self.element, self.shape)


@dataclass(frozen=True)
class BlockRange:
    block: int
    start: int
    length: int


@dataclass
class KernelInputs:
    """Bindings that overlapped lie in one block of memory, so that they overlap again."""

    export: str
    workload: PythonValues
    constants: PythonValues
    ranges: list[BlockRange]
    subspans: dict[Subspan, Array | None] = field(default_factory=dict)
    """With the bytes that each had, unless the kernel only writes it."""
    work: int = 0
    """The elements that it reaches and the steps of its structured ops."""

    @property
    def block_sizes(self) -> list[int]:
        sizes = defaultdict[int, int](int)
        for each in self.ranges:
            sizes[each.block] = max(sizes[each.block], each.start + each.length)
        return [sizes[number] for number in range(len(sizes))]

    def memory(self, undefined: int) -> list[Buffer]:
        """The blocks. Bytes that the kernel has no business with are 0."""
        blocks = [Buffer(aligned_bytes(size)) for size in self.block_sizes]
        bindings = self.bindings(blocks)
        for subspan, data in sorted(self.subspans.items(), key=lambda each: each[1] is not None):
            if data is None:
                subspan.window_in(bindings).write(subspan.element.scalar(undefined))
            else:
                subspan.bytes_in(bindings)[:] = data
        return blocks

    def bindings(self, blocks: Sequence[Buffer]) -> list[Buffer]:
        return [blocks[each.block].subspan(each.start, each.length) for each in self.ranges]

    def digest(self) -> bytes:
        digest = hashlib.sha256(repr((self.export, self.workload, self.constants, self.ranges)).encode())
        for data in self.subspans.values():
            digest.update(b"" if data is None else data.data)
        return digest.digest()


def _ranges(bindings: Sequence[Buffer]) -> list[BlockRange]:
    found, block, start, end = {}, -1, 0, 0
    for number, binding in sorted(enumerate(bindings), key=lambda each: each[1].data.ctypes.data):
        if (address := binding.data.ctypes.data) >= end:
            block, start = block + 1, address - address % ALIGNMENT
        end = max(end, address + len(binding))
        found[number] = BlockRange(block, address - start, len(binding))
    return [found[number] for number in range(len(bindings))]


def _around(op: Operation, kind: str) -> Operation | None:
    parent = op.parent_op()
    return parent if parent is None or parent.name.endswith(kind) else _around(parent, kind)


class InputRecorder(Interpreter.Listener):
    """Keeps the first few distinct launches of each executable, in the order of their first launches."""

    def __init__(self, machine: Machine, most: int) -> None:
        self.machine, self.most = machine, most
        self.by_executable: dict[str, dict[bytes, KernelInputs]] = {}
        self._workload: PythonValues = ()
        self._steps = 0
        self._open: tuple[str, KernelInputs] | None = None

    def will_interpret_op(self, op: Operation, args: PythonValues) -> None:
        if isinstance(op, Dispatch):
            self._workload, self._steps = self.machine.values_of(op.workload), self.machine.operation_count

    def did_interpret_op(self, op: Operation, results: PythonValues) -> None:
        if isinstance(op, hal.InterfaceBindingSubspanOp) and isinstance(results[0], Window):
            self._note(op, results[0])
        elif isinstance(op, Dispatch) and self._open:
            (executable, inputs), self._open = self._open, None
            inputs.work = (
                self.machine.operation_count - self._steps + sum(math.prod(each.shape) for each in inputs.subspans)
            )
            self.by_executable[executable].setdefault(inputs.digest(), inputs)

    def _note(self, op: hal.InterfaceBindingSubspanOp, window: Window) -> None:
        interface: Sequence[Any] = self.machine.interface
        bindings = [each for each in interface if isinstance(each, Buffer)]
        if self._open is None:
            function, executable = _around(op, ".func"), _around(op, "hal.executable")
            if (
                not (function and executable)
                or len(self.by_executable.setdefault(symbol_name(executable), {})) >= self.most
            ):
                return
            constants = tuple(each for each in interface if not isinstance(each, Buffer))
            self._open = (
                symbol_name(executable),
                KernelInputs(symbol_name(function), self._workload, constants, _ranges(bindings)),
            )
        if (subspan := Subspan.of(self.machine, op, window)) not in (subspans := self._open[1].subspans):
            subspans[subspan] = np.array(subspan.bytes_in(bindings)) if subspan.is_read else None
