"""Memory as the hardware sees it. IREE's kernels read past the end of a view on purpose, and throw that away."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from xdsl.dialects.builtin import MemRefType, ModuleOp

from xdsl_streamhal.data.elements import Value
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.dialects.amdgpu import AddressSpaceAttr
from xdsl_streamhal.interpreter.buffers import Window
from xdsl_streamhal.interpreter.ops.vector_memory import PlainMemory, VectorAccess, VectorMemory
from xdsl_streamhal.interpreter.vectors import as_vector
from xdsl_streamhal.targets.simt import SimtInterpreter, SimtTarget
from xdsl_streamhal.targets.simt.memory import CheckedMemory


def _is_described(access: VectorAccess) -> bool:
    spaces = (each.memory_space for each in access.op.operand_types if isinstance(each, MemRefType))
    return any(isinstance(each, AddressSpaceAttr) for each in spaces)


def _by_address(access: VectorAccess) -> VectorAccess:
    """Behind one of AMD's buffer descriptors, an access beyond the buffer reads 0 and writes nothing."""
    window = access.memory
    count = len(window.buffer) * 8 // window.element.storage_bits
    steps = (index * stride for index, stride in zip(access.indices, window.strides, strict=True))
    address, mask = sum(steps, as_vector(np.asarray(window.offset), len(access.shape))), access.mask
    if _is_described(access):
        mask = (address >= 0) & (address < count) & (True if mask is None else mask)
    return replace(access, memory=Window(window.buffer, window.element, (count,), (1,)), indices=[address], mask=mask)


class AddressedMemory(PlainMemory):
    def load(self, access: VectorAccess) -> Value:
        try:
            return super().load(access)
        except Fault:
            if not isinstance(access.memory, Window):
                raise
            return super().load(_by_address(access))

    def store(self, access: VectorAccess, values: Value) -> None:
        try:
            super().store(access, values)
        except Fault:
            if not isinstance(access.memory, Window):
                raise
            super().store(_by_address(access), values)


class _DescribedMemory(CheckedMemory):
    def load(self, access: VectorAccess) -> Value:
        return super().load(_by_address(access) if _is_described(access) else access)


class _DescribingSimt(SimtInterpreter):
    def __init__(self, module: ModuleOp, **arguments: Any) -> None:
        super().__init__(module, **arguments)
        self.memory = _DescribedMemory(self)
        self.register_implementations(VectorMemory(self.memory), override=True)


class KernelSimtTarget(SimtTarget):
    machine_type = _DescribingSimt
