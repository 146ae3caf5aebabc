"""Reads a function that computes on tensors, and gets its operands and its results as buffers."""

from __future__ import annotations

from xdsl.ir import Operation

from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.codegen.cpu.frontend import bindings, bodies, linalg, linalg_ext, tensors
from xdsl_streamhal.codegen.cpu.frontend.reader import Reader
from xdsl_streamhal.codegen.cpu.frontend.scalars import scalar_type
from xdsl_streamhal.codegen.cpu.kernel.expressions import Expr, argument
from xdsl_streamhal.codegen.cpu.kernel.program import Kernel
from xdsl_streamhal.codegen.cpu.kernel.tensors import Bytes
from xdsl_streamhal.codegen.cpu.runtime.abi import BUFFER_SLOTS, BufferSlot

_RULE_MODULES = (bindings, bodies, linalg, linalg_ext, tensors)
"""Importing them registers their rules."""


def read_kernel(function: Operation) -> Kernel:
    body = function.regions[0]
    if len(body.blocks) != 1:
        raise Unsupported("branches in a kernel")
    arguments: list[Expr | Bytes] = []
    slot = 0
    for parameter in body.block.args:
        if type := scalar_type(parameter.type):
            arguments.append(argument(slot, type))
            slot += 1
        elif parameter.type.name in ("stream.binding", "util.buffer"):
            arguments.append(
                Bytes(*(argument(slot + each) for each in (BufferSlot.DATA, BufferSlot.SIZE, BufferSlot.FLAGS)))
            )
            slot += BUFFER_SLOTS
        else:
            raise Unsupported(f"a kernel's argument of type {parameter.type}")
    reader = Reader()
    if reader.run(body.block, arguments):
        raise Unsupported("a kernel with results")
    return reader.builder.kernel
