"""`iree_codegen`, `iree_gpu` and `amdgpu`: what a kernel holds only while IREE compiles it."""

from dataclasses import replace

import numpy as np
from xdsl.dialects import memref
from xdsl.interpreter import InterpreterFunctions, ReturnedValues

from xdsl_streamhal.dialects import amdgpu, iree_codegen, iree_gpu
from xdsl_streamhal.interpreter.buffers import Window
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.interpreter.microkernels import call_microkernel
from xdsl_streamhal.interpreter.snapshots import snapshot, store
from xdsl_streamhal.upstream.interpretation import implementations


@meanings
class CodeGeneration(InterpreterFunctions):
    def load(self, machine: Machine, op: iree_codegen.LoadFromBufferOp) -> Results:
        return (snapshot(machine, op, machine.value_of(op.buffer)),)

    def store(self, machine: Machine, op: iree_codegen.StoreToBufferOp) -> None:
        store(machine.value_of(op.buffer), machine.value_of(op.tensor))

    def metadata(
        self, machine: Machine, op: iree_codegen.ExtractStridedMetadataOp | memref.ExtractStridedMetaDataOp
    ) -> Results:
        window = machine.value_of(op.source)
        numbers = map(np.int64, (window.offset, *window.shape, *window.strides))
        return Window(window.buffer, window.element, (), ()), *numbers

    def hint(self, machine: Machine, op: iree_codegen.WorkgroupCountHintOp) -> None:
        """The launch has read it."""

    def scheduling_hint(self, machine: Machine, op: amdgpu.SchedBarrierOp) -> None:
        """Ops run in their order anyway."""

    def leave(self, machine: Machine, op: iree_codegen.YieldOp | iree_gpu.YieldOp) -> ReturnedValues:
        return ReturnedValues(machine.values_of(op.operands))

    def identity(
        self,
        machine: Machine,
        op: iree_codegen.FusionBarrierOp
        | iree_codegen.IndexHintOp
        | iree_codegen.SwizzleHintOp
        | iree_gpu.BufferResourceCastOp
        | iree_gpu.ValueBarrierOp,
    ) -> Results:
        return machine.values_of(op.operands[: len(op.results)])

    def describe_buffer(self, machine: Machine, op: amdgpu.FatRawBufferCastOp) -> Results:
        """Hardware reads zero beyond the descriptor. `simt` calls that out of bounds if it has an effect."""
        window = machine.value_of(op.source)
        if np.ndim(window.offset) or window.element.is_packed:
            return (window,)
        start, size = window.offset if op.resetOffset else 0, window.element.dtype.itemsize
        length = machine.integer(op.validBytes) if op.validBytes else max(window.span[1] - start, 0) * size
        if not start and length >= len(window.buffer):
            return (window,)
        described = window.buffer.subspan(start * size, min(length, len(window.buffer) - start * size))
        return (replace(window, buffer=described, offset=window.offset - start),)

    def microkernel(self, machine: Machine, op: iree_codegen.UKernelGenericOp) -> Results:
        return call_microkernel(machine, op)


IMPLEMENTATIONS = implementations(CodeGeneration())
