"""Pieces that all generated kernels have."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.builder import Builder
from xdsl.ir import Block, Operation, Region, SSAValue

from xdsl_streamhal.dialects import iree_tensor_ext as ext
from xdsl_streamhal.transforms.building import INDEX
from xdsl_streamhal.upstream.linalg import named_op_type


def filled(builder: Builder, value: SSAValue, target: SSAValue) -> SSAValue:
    return builder.insert(named_op_type("fill")([value], [target])).results[0]


def workgroup_count(workload_count: int, make_return: Callable[[Sequence[SSAValue]], Operation]) -> Region:
    """The region of an export that leaves the grid to the code generator."""
    block = Block(arg_types=[INDEX] * workload_count)
    counts = ext.DispatchWorkgroupCountFromSliceOp(block.args)
    block.add_ops([counts, make_return(counts.results)])
    return Region(block)
