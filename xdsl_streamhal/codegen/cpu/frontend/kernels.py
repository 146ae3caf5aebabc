"""Reads a function that computes on tensors, and gets its operands and its results as buffers."""

from __future__ import annotations

from collections.abc import Collection
from importlib import import_module

from xdsl.ir import Operation

from xdsl_streamhal.analysis.kernels import BINDING_TYPES, argument_types
from xdsl_streamhal.codegen.abi import BufferSlot
from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.codegen.cpu.frontend import (
    bindings,
    bodies,
    complex_numbers,
    fourier,
    linalg,
    linalg_ext,
    ordering,
    scatters,
    softmax,
    tensors,
)
from xdsl_streamhal.codegen.cpu.frontend.reader import Reader
from xdsl_streamhal.codegen.cpu.frontend.scalars import scalar_type
from xdsl_streamhal.codegen.cpu.kernel.builder import KernelBuilder
from xdsl_streamhal.codegen.cpu.kernel.expressions import Expr, argument
from xdsl_streamhal.codegen.cpu.kernel.program import Kernel
from xdsl_streamhal.codegen.cpu.kernel.tensors import Bytes
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor
from xdsl_streamhal.dialects import util

_RULE_MODULES = (bindings, bodies, complex_numbers, fourier, linalg, linalg_ext, ordering, scatters, softmax, tensors)
"""Importing them registers their rules."""


def read_kernel(function: Operation, processor: Processor, weights: Collection[int] = ()) -> Kernel:
    """The `weights` are the arguments that are expected to be constants."""
    builder = _read(function, Reader(processor, KernelBuilder(may_speculate=True)), weights)
    if builder.has_speculated:
        builder.kernel.fallback = _read(function, Reader(processor), weights).kernel
    return builder.kernel


def _read(function: Operation, reader: Reader, weights: Collection[int]) -> KernelBuilder:
    body = function.regions[0]
    if len(body.blocks) != 1:
        raise Unsupported("branches in a kernel")
    if any(isinstance(op, util.BufferStorageOp) for op in body.block.ops):
        # Only such a kernel has memrefs, whose dialects are slow to import.
        import_module(f"{__package__}.memrefs")
    if any(op.name.startswith("fusion.") for op in body.block.ops):
        import_module(f"{__package__}.regions")
    arguments: list[Expr | Bytes] = []
    names = reader.builder.kernel.slot_names
    for position, parameter in enumerate(argument_types(function)):
        slot, name = len(names), f"arg{position}"
        if type := scalar_type(parameter):
            arguments.append(argument(slot, type))
            names.append(name)
        elif parameter.name in (*BINDING_TYPES, "util.buffer"):
            address, size, flags = (
                argument(slot + each) for each in (BufferSlot.DATA, BufferSlot.SIZE, BufferSlot.FLAGS)
            )
            arguments.append(Bytes(address, size, flags, position in weights))
            names += (f"{name}.{each.name.lower()}" for each in BufferSlot)
        else:
            raise Unsupported(f"a kernel's argument of type {parameter}")
    reader.interface = () if body.block.args else arguments
    if reader.run(body.block, arguments if body.block.args else ()):
        raise Unsupported("a kernel with results")
    return reader.builder
