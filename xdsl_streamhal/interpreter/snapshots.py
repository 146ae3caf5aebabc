"""Tensors that are loaded from memory and stored to it. A loaded tensor keeps its value whatever is stored later."""

from __future__ import annotations

import numpy as np
from xdsl.ir import Operation

from xdsl_streamhal.analysis.kernels import is_kernel
from xdsl_streamhal.data.elements import Array, Value
from xdsl_streamhal.interpreter.buffers import Window
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.shapes import check_fits

LOADS = ("iree_tensor_ext.dispatch.tensor.load", "bufferization.to_tensor")
STORES = ("iree_tensor_ext.dispatch.tensor.store", "bufferization.materialize_in_destination")
_PURE_DIALECTS = ("arith.", "math.", "complex.", "tensor.", "linalg.", "iree_linalg_ext.")


def snapshot(machine: Machine, load: Operation, window: Window) -> Array:
    """The window's elements, copied only if they may be overwritten while the tensor is in use."""
    values = window.read()
    if load not in machine.constants:
        machine.constants[load] = _is_safe_without_copy(load)
    return values if machine.constants[load] else np.array(values)


def _is_safe_without_copy(load: Operation) -> bool:
    """Whether this is the usual kernel, which computes and then ends with its only store."""
    function, block = load.parent_op(), load.parent
    if function is None or block is None or block.last_op is None or not is_kernel(function):
        return False
    last = block.last_op.prev_op
    if last is None or last.name not in STORES or len(function.regions[0].blocks) > 1:
        return False
    later, op = [], load.next_op
    while op is not None and op is not last:
        later.append(op)
        op = op.next_op
    return all(each.results and (each.name.startswith(_PURE_DIALECTS) or _only_reads(each)) for each in later)


def _only_reads(op: Operation) -> bool:
    return not op.regions and not op.name.endswith(".call")


def store(window: Window, values: Value) -> None:
    check_fits(np.shape(values), window.shape)
    window.write(values)
