"""A kernel of a real model is too slow to interpret in full, so only its first and its last workgroup run."""

from __future__ import annotations

from xdsl.ir import Operation
from xdsl.traits import IsTerminator

from xdsl_streamhal.analysis.gpu.foralls import worker_of
from xdsl_streamhal.interpreter.snapshots import LOADS, STORES

LARGE_WORK = 500_000
"""The work from which on a launch is sampled."""

_SOURCES = (*LOADS, "iree_codegen.load_from_buffer", "tensor.empty", "bufferization.alloc_tensor")
_SINKS = (*STORES, "iree_codegen.store_to_buffer")


def is_whole_kernel(loop: Operation) -> bool:
    """Whether a loop over workgroups leaves as they were the elements of the iterations that are left out."""
    function = loop.parent_op()
    if worker_of(loop) != "workgroup" or function is None or not function.name.endswith(".func") or loop.parent is None:
        return False
    starts = (each.owner for each in loop.operands if each.type.name == "tensor")
    stores = {use.operation for each in loop.results for use in each.uses}
    others = (op for op in loop.parent.ops if op is not loop and op not in stores and not op.has_trait(IsTerminator))
    return (
        all(isinstance(each, Operation) and each.name in _SOURCES for each in starts)
        and all(each.name in _SINKS for each in stores)
        and all((op.results and not op.regions) or op.name == "memref.dealloc" for op in others)
    )
