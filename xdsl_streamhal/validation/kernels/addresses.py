"""Memory as the hardware sees it. IREE's kernels read past the end of a view on purpose, and throw that away."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from xdsl.dialects.builtin import MemRefType

from xdsl_streamhal.data.elements import Value
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.dialects.amdgpu import AddressSpaceAttr
from xdsl_streamhal.interpreter.buffers import Window
from xdsl_streamhal.interpreter.ops.vector_memory import PlainMemory, VectorAccess


def _by_address(access: VectorAccess) -> VectorAccess:
    """Behind one of AMD's buffer descriptors, an access beyond the buffer reads 0 and writes nothing."""
    window = access.memory
    count = len(window.buffer) * 8 // window.element.storage_bits
    steps = (index * stride for index, stride in zip(access.indices, window.strides, strict=True))
    address, mask = sum(steps, np.int64(window.offset)), access.mask
    spaces = (each.memory_space for each in access.op.operand_types if isinstance(each, MemRefType))
    if any(isinstance(each, AddressSpaceAttr) for each in spaces):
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
