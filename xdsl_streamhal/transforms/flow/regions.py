"""`flow-form-dispatches`: the work on tensors moves into dispatch regions."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import IndexType, ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass

from xdsl_streamhal.analysis.dispatch_groups import Group, Grouping
from xdsl_streamhal.analysis.host_code import host_functions, is_tensor
from xdsl_streamhal.analysis.resources.liveness import values_used_by
from xdsl_streamhal.analysis.tensor_ops import Reshape
from xdsl_streamhal.dialects import flow
from xdsl_streamhal.transforms.building import builder_at
from xdsl_streamhal.transforms.clean_up import erase_unused
from xdsl_streamhal.transforms.flow.shapes import Shapes

_MOST_SCALAR_STEPS = 8


def _read_back(value: SSAValue, steps: int = _MOST_SCALAR_STEPS) -> list[Operation]:
    """The ops that make a scalar from elements of tensors. A kernel that repeats them spares the host a wait."""
    op = value.owner
    if not isinstance(op, Operation) or is_tensor(value) or isinstance(value.type, IndexType) or not steps:
        return []
    if isinstance(op, tensor.ExtractOp):
        return [op]
    is_arithmetic = op.name.startswith(("arith.", "math.")) and not isinstance(op, arith.ConstantOp)
    earlier = [each for operand in op.operands for each in _read_back(operand, steps - 1)] if is_arithmetic else []
    return [*earlier, op] if earlier else []


def _members(group: Group) -> list[Operation]:
    """A reshape of what comes from outside stays there, where it costs nothing."""
    members: dict[Operation, None] = {}
    for op in group.ops:
        if not isinstance(op, Reshape) or op.operands[0].owner in members or op is group.root:
            members |= dict.fromkeys(each for value in values_used_by(op) for each in _read_back(value))
            members[op] = None
    return [*members]


def _move_into_region(group: Group, results: list[flow.ShapedResult], shared: set[Operation]) -> None:
    root, block, copies = group.root, Block(), dict[SSAValue, SSAValue]()
    region = builder_at(root).insert(flow.DispatchRegionOp(results, Region(block)))
    for old, new in zip(root.results, region.results, strict=True):
        new.name_hint = old.name_hint
        old.replace_all_uses_with(new)
    for op in _members(group):
        if op is not root and (op in shared or not all(map(is_tensor, op.results))):
            block.add_op(op.clone(copies))
            continue
        op.detach()
        block.add_op(op)
        for inner in op.walk():
            if any(each in copies for each in inner.operands):
                inner.operands = [copies.get(each, each) for each in inner.operands]
    block.add_op(flow.ReturnOp(*root.results))


@dataclass(frozen=True)
class FormDispatchesPass(ModulePass):
    """Gives each contraction its producers and its epilogue, and joins elementwise ops and reductions over rows."""

    name = "flow-form-dispatches"

    fuse: bool = True
    """If false, each op is a dispatch of its own."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in host_functions(op):
            shapes, grouping = Shapes(), Grouping(function, self.fuse)
            shapes.learn(function)
            results = [
                [flow.ShapedResult(each.type, shapes.dims(each, group.root)) for each in group.root.results]
                for group in grouping.groups
            ]
            # Going backwards, a view that is a root is still there for those who repeat it.
            for group, types in reversed([*zip(grouping.groups, results, strict=True)]):
                _move_into_region(group, types, grouping.repeatable)
            erase_unused(function)
