"""`host-clean-up`: what the other passes of the middle end leave behind."""

from __future__ import annotations

from collections import ChainMap
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, ShapedType
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import Pure
from xdsl.transforms.dead_code_elimination import would_be_trivially_dead

from xdsl_streamhal.analysis.host_code import has_host_regions, host_functions, host_steps
from xdsl_streamhal.analysis.resources.storage import Storages, is_work, overwritten_operands
from xdsl_streamhal.analysis.tensor_ops import computes_tensors
from xdsl_streamhal.dialects import stream
from xdsl_streamhal.dialects.common.arguments import size_of


@dataclass(frozen=True)
class CleanUpPass(ModulePass):
    """Computes each size and offset once, and erases what nothing uses. Kernels stay as they are.

    Unlike `cse`, it takes linear time, and knows that work on tensors and on resource values has no other effect.
    """

    name = "host-clean-up"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host_functions(op):
            known = ChainMap[object, Operation]()
            for block in function.regions[0].blocks:
                _share_scalars(block, known if block.prev_block is None else known.new_child(), function)
            erase_unused(function)


def _key(op: Operation) -> object:
    """Equal for ops that give the same scalars, and None for any other op."""
    if isinstance(op, arith.ConstantOp):
        return op.value if isinstance(op.value, IntegerAttr) else None
    is_scalar = op.results and not any(isinstance(each, ShapedType | stream.ResourceType) for each in op.result_types)
    is_pure = op.name.startswith("arith.") or op.has_trait(Pure, value_if_unregistered=False)
    if op.regions or op.attributes or not is_scalar or not is_pure:
        return None
    return op.name, tuple(op.operands), op.result_types, tuple(op.properties.items())


def _share_scalars(block: Block, known: ChainMap[object, Operation], function: Operation) -> None:
    for op in block.ops:
        if has_host_regions(op):
            for inner in (each for region in op.regions for each in region.blocks):
                _share_scalars(inner, known.new_child(), function)
        elif isinstance(op, stream.ResourceSizeOp) and (size := size_of(op.operand)):
            Rewriter.replace_op(op, [], [size])
        elif (key := _key(op)) is None:
            continue
        elif key in known:
            Rewriter.replace_op(op, [], known[key].results)
        elif isinstance(op, arith.ConstantOp):
            op.detach()
            Rewriter.insert_op(op, InsertPoint.at_start(function.regions[0].blocks[0]))
            known.maps[-1][key] = op
        else:
            known[key] = op


def erase_unused(function: Operation) -> None:
    storages = Storages()
    for op in reversed([*host_steps(function)]):
        if not op.results or any(result.first_use for result in op.results):
            continue
        if is_work(op):
            is_needed = any(map(storages.is_callers, overwritten_operands(op)))
        else:
            is_needed = not computes_tensors(op) and not would_be_trivially_dead(op)
        if not is_needed:
            Rewriter.erase_op(op)
