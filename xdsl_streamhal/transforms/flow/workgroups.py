"""`flow-isolate-dispatches`: a region gets what it uses as arguments, and its tensors as bindings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import IndexType, ModuleOp
from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint, Rewriter

from xdsl_streamhal.analysis.host_code import host_functions, is_tensor
from xdsl_streamhal.analysis.sizes import Index
from xdsl_streamhal.analysis.tensor_ops import updated_operands
from xdsl_streamhal.diagnostics import PassError, error_at
from xdsl_streamhal.dialects import flow
from xdsl_streamhal.dialects import iree_tensor_ext as ext
from xdsl_streamhal.dialects.common.arguments import Tied
from xdsl_streamhal.transforms.building import builder_at
from xdsl_streamhal.transforms.flow.shapes import Shapes
from xdsl_streamhal.transforms.host_rewriting import rewrite_host_code
from xdsl_streamhal.transforms.indices import mixed
from xdsl_streamhal.transforms.kernel_parts import workgroup_count


def _box_of(op: tensor.ExtractSliceOp | tensor.InsertSliceOp) -> ext.BindingBox:
    def entries(what: str) -> Sequence[Index]:
        return mixed(getattr(op, f"static_{what}").get_values(), getattr(op, what), simplify=False)

    return ext.BindingBox(entries("offsets"), entries("sizes"), entries("strides"))


def _is_scalar_constant(value: SSAValue) -> bool:
    return isinstance(value.owner, arith.ConstantOp) and not is_tensor(value)


class _Isolation:
    def __init__(self, region: flow.DispatchRegionOp, shapes: Shapes) -> None:
        *self.ops, self.end = region.body.block.ops
        self.inside = [inner for op in (*self.ops, self.end) for inner in op.walk()]
        self.region, self.shapes, self.own = region, shapes, {region, *self.inside}
        self.updated = {value.index: target for value, target in map(self._update_in, region.results) if target}

    def _is_outer(self, value: SSAValue) -> bool:
        return (value.owner.parent_op() if isinstance(value.owner, Block) else value.owner) not in self.own

    def _update_in(self, result: OpResult) -> tuple[OpResult, SSAValue | None]:
        """The tensor from outside that the result overwrites, if there is one."""
        value = self.end.operands[result.index]
        if not isinstance(value, OpResult) or self._is_outer(value) or not value.has_one_use():
            return result, None
        targets = updated_operands(value.op)
        return result, targets[value.index] if targets and self._is_outer(targets[value.index]) else None

    def _take_updates(self) -> Block:
        """Each tensor that is overwritten gets a name of its own, so that it gets a binding of its own."""
        names = Block(arg_types=[each.type for each in self.updated.values()])
        for place, name in zip(self.updated, names.args, strict=True):
            value = self.end.operands[place]
            assert isinstance(value, OpResult)
            is_insert = isinstance(value.op, tensor.InsertSliceOp)
            value.op.operands[1 if is_insert else len(value.op.operands) - len(value.op.results) + value.index] = name
        return names

    def isolated(self) -> flow.DispatchWorkgroupsOp:
        region, targets = self.region, self._take_updates().args
        used = dict.fromkeys(each for op in self.inside for each in op.operands if self._is_outer(each))
        names = [*(each for each in used if is_tensor(each) and each not in targets), *targets]
        tensors = [
            self.shapes.shaped(each, region) for each in (*names[: len(names) - len(targets)], *self.updated.values())
        ]
        dims = (size for each in (*tensors, *region.shaped_results) for size in each.dims)
        scalars = dict.fromkeys([*(each for each in used if not is_tensor(each)), *dims])
        passed = [each for each in scalars if not _is_scalar_constant(each)]
        workload = [each for each in passed if isinstance(each.type, IndexType)]
        ties = dict(zip(self.updated, range(len(names) - len(targets), len(names)), strict=True))
        results = [
            Tied(ties[place]) if place in ties else flow.ShapedResult(value.type, sizes)
            for place, (value, sizes) in enumerate(region.shaped_results)
        ]
        count = workgroup_count(len(workload), lambda counts: flow.ReturnOp(*counts))
        new = flow.DispatchWorkgroupsOp(workload, [*tensors, *passed], results, workgroup_count=count)

        block = new.workgroup_body.block
        builder, inner = Builder(InsertPoint.at_end(block)), dict[SSAValue, SSAValue]()
        inner.update(zip(passed, block.args[len(tensors) :], strict=False))
        for value in filter(_is_scalar_constant, scalars):
            inner[value] = builder.insert(_owner(value).clone()).results[0]
        for ordinal, value in enumerate(workload):
            inner[value] = builder.insert(ext.DispatchWorkloadOrdinalOp(inner[value], ordinal)).result

        def bound(argument: SSAValue, sizes: Sequence[SSAValue]) -> flow.ShapedValue:
            binding = flow.ShapedValue(argument, [inner[each] for each in sizes])
            return binding._replace(value=builder.insert(flow.DispatchTieShapeOp(binding)).result) if sizes else binding

        inputs = {name: bound(block.args[place], tensors[place].dims) for place, name in enumerate(names)}
        fresh = iter(block.args[len(tensors) + len(passed) :])
        outputs = [
            inputs[names[each.position]] if isinstance(each, Tied) else bound(next(fresh), each.dims)
            for each in results
        ]
        self._fill(block, inner, inputs, outputs)
        return new

    def _fill(
        self,
        block: Block,
        inner: dict[SSAValue, SSAValue],
        inputs: dict[SSAValue, flow.ShapedValue],
        outputs: Sequence[flow.ShapedValue],
    ) -> None:
        """A slice of a binding is loaded or stored as such, so that the rest of the binding is not touched."""
        loads = {name: ext.DispatchTensorLoadOp(*binding, type=name.type) for name, binding in inputs.items()}
        bindings: dict[SSAValue, flow.ShapedValue] = {load.result: inputs[name] for name, load in loads.items()}
        inner |= {name: load.result for name, load in loads.items()}
        for op in self.inside:
            if any(each in inner for each in op.operands):
                op.operands = [inner.get(each, each) for each in op.operands]
        for op in (*self.ops, self.end):
            op.detach()
        block.add_ops([*loads.values(), *self.ops, self.end])
        for op in self.ops:
            if isinstance(op, tensor.ExtractSliceOp) and op.source in bindings:
                part = builder_at(op).insert(
                    ext.DispatchTensorLoadOp(*bindings[op.source], _box_of(op), op.result.type)
                )
                Rewriter.replace_op(op, [], [part.result])
        values, self.end.operands = tuple(self.end.operands), []
        for place, (value, binding) in enumerate(zip(values, outputs, strict=True)):
            if place in self.updated and isinstance(op := value.owner, tensor.InsertSliceOp):
                store = ext.DispatchTensorStoreOp(op.source, *binding, _box_of(op))
                builder_at(self.end, op).insert(store)
                Rewriter.erase_op(op)
            else:
                builder_at(self.end, self.region).insert(ext.DispatchTensorStoreOp(value, *binding))
        for load in (each for each in loads.values() if not each.result.first_use):
            Rewriter.erase_op(load)


def _owner(value: SSAValue) -> Operation:
    assert isinstance(value, OpResult)
    return value.op


@dataclass
class IsolateRegion(RewritePattern):
    shapes: Shapes

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: flow.DispatchRegionOp, rewriter: PatternRewriter) -> None:
        if len(op.body.blocks) > 1 or not all(map(is_tensor, op.results)):
            raise PassError(error_at(op, f"'{op.name}' op cannot be placed: a kernel has one block, and gives tensors"))
        rewriter.replace(op, _Isolation(op, self.shapes).isolated())


@dataclass(frozen=True)
class IsolateDispatchesPass(ModulePass):
    """Turns each `flow.dispatch.region` into a `flow.dispatch.workgroups`."""

    name = "flow-isolate-dispatches"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite_host_code(op, [IsolateRegion(Shapes(host_functions(op)))])
