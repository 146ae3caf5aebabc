"""The dynamic sizes of tensors, as index values on the host."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, TensorType
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.utils.type import get_element_type_or_self

from xdsl_streamhal.analysis.host_code import host_steps, is_tensor
from xdsl_streamhal.analysis.sizes import Index
from xdsl_streamhal.analysis.slices import kept_dimensions
from xdsl_streamhal.diagnostics import PassError, error_at
from xdsl_streamhal.dialects import flow, hal, util
from xdsl_streamhal.dialects import iree_tensor_ext as ext
from xdsl_streamhal.dialects.common.attributes import type_of
from xdsl_streamhal.rules import RuleTable
from xdsl_streamhal.transforms.building import builder_at
from xdsl_streamhal.transforms.indices import Indices, mixed, shape_with
from xdsl_streamhal.upstream.syntax import shape_of
from xdsl_streamhal.upstream.tensor import GatherOp

_RULES = RuleTable[Callable[["Shapes", Any, OpResult], Sequence[Index]]]()
_LIKE_THEIR_OPERANDS = ("arith.", "math.", "complex.", "fusion.resize", "tensor.bitcast", "iree_encoding.set_encoding")
_WITH_DESTINATIONS = ("linalg.", "iree_linalg_ext.", "scf.forall")


def is_dynamic(value: SSAValue) -> bool:
    return is_tensor(value) and DYNAMIC_INDEX in shape_of(value.type)


class Shapes:
    """Works each size out from the operands of the op that makes the tensor, just before that op."""

    def __init__(self, functions: Iterable[Operation] = ()) -> None:
        self._known: dict[SSAValue, list[Index]] = {}
        self._replaced: dict[SSAValue, Index] = {}
        for function in functions:
            self.learn(function)

    def learn(self, function: Operation) -> None:
        """In the program's order, so that no answer needs a long chain of others."""
        for op in host_steps(function):
            for operand in op.operands:
                if is_dynamic(operand) and not isinstance(op, flow.TensorTieShapeOp):
                    self.of(operand)

    def of(self, value: SSAValue) -> list[Index]:
        static = shape_of(value.type)
        if isinstance(value.type, TensorType) and DYNAMIC_INDEX not in static:
            return [*static]
        if value not in self._known:
            found = self._derived(value) if isinstance(value, OpResult) and static else None
            if found is None:
                owner = value.owner if isinstance(value.owner, Operation) else value.owner.parent_op()
                name = owner.name if owner else ""
                raise PassError(
                    error_at(owner, f"'{name}' op cannot be sized: nothing tells the shape of {value.type}")
                )
            self._known[value] = [
                size if own == DYNAMIC_INDEX else own for size, own in zip(found, static, strict=True)
            ]
        return [self._current(size) for size in self._known[value]]

    def replace(self, old: SSAValue, new: Index) -> None:
        """For a size whose op is erased."""
        self._replaced[old] = new

    def _current(self, size: Index) -> Index:
        while not isinstance(size, int) and size in self._replaced:
            size = self._replaced[size]
        return size

    def dims(self, value: SSAValue, user: Operation) -> list[SSAValue]:
        return Indices(builder_at(user)).dims(value.type, self.of(value)) if is_tensor(value) else []

    def shaped(self, value: SSAValue, user: Operation) -> flow.ShapedValue:
        return flow.ShapedValue(value, self.dims(value, user))

    def _derived(self, result: OpResult) -> Sequence[Index] | None:
        op = result.op
        if op.name in _RULES:
            return _RULES[op.name](self, op, result)
        tensors = [each for each in op.operands if is_tensor(each)]
        if op.name.startswith(_WITH_DESTINATIONS) and len(tensors) >= len(op.results):
            return self.of(tensors[result.index - len(op.results)])
        return self.of(tensors[0]) if tensors and op.name.startswith(_LIKE_THEIR_OPERANDS) else None


def require_same_count(shapes: Shapes, reshape: Operation, indices: Indices) -> None:
    before, after = shapes.of(reshape.operands[0]), shapes.of(reshape.results[0])
    for size in after:
        indices.require_size(size)
    indices.require("eq", indices.product(*before), indices.product(*after), "a reshape changes the number of elements")


@_RULES.add_for(("tensor.empty", "tensor.generate", "flow.tensor.empty", "flow.tensor.alloca"))
def _given(shapes: Shapes, op: Operation, result: OpResult) -> Sequence[Index]:
    return shape_with(result.type, op.operands)


@_RULES.add_for(("tensor.splat", "flow.tensor.splat", "flow.tensor.tie_shape", "iree_encoding.unset_encoding"))
def _given_after_operand(shapes: Shapes, op: Operation, result: OpResult) -> Sequence[Index]:
    return shape_with(result.type, op.operands[1:])


@_RULES.add_for(
    (
        "tensor.cast",
        "flow.tensor.clone",
        "flow.tensor.barrier",
        "flow.tensor.transfer",
        "hal.tensor.alias",
        "hal.tensor.transients",
        "iree_tensor_ext.compute_barrier.start",
        "iree_tensor_ext.compute_barrier.end",
    )
)
def _like_first(shapes: Shapes, op: Operation, result: OpResult) -> Sequence[Index]:
    return shapes.of(op.operands[0])


@_RULES.add
def _literal(
    shapes: Shapes, op: util.UnfoldableConstantOp | flow.TensorDynamicConstantOp, result: OpResult
) -> Sequence[Index]:
    return shape_of(type_of(op.value))


@_RULES.add
def _passed_on(shapes: Shapes, op: util.OptimizationBarrierOp | hal.TensorBarrierOp, result: OpResult) -> list[Index]:
    return shapes.of(op.operands[result.index])


@_RULES.add_for(("tensor.insert_slice", "tensor.insert", "tensor.scatter"))
def _like_destination(shapes: Shapes, op: Operation, result: OpResult) -> Sequence[Index]:
    return shapes.of(op.operands[1])


@_RULES.add
def _updated(shapes: Shapes, op: flow.TensorUpdateOp | flow.TensorStoreOp, result: OpResult) -> Sequence[Index]:
    return shape_with(result.type, op.target_dims)


@_RULES.add
def _imported(shapes: Shapes, op: hal.TensorImportOp, result: OpResult) -> Sequence[Index]:
    return shape_with(result.type, op.target_dims)


@_RULES.add
def _stated(
    shapes: Shapes,
    op: flow.TensorReshapeOp | flow.TensorBitCastOp | ext.BitCastOp | flow.TensorSliceOp | flow.TensorEncodeOp,
    result: OpResult,
) -> Sequence[Index]:
    return shape_with(result.type, op.result_dims)


@_RULES.add
def _dispatched(
    shapes: Shapes, op: flow.DispatchOp | flow.DispatchRegionOp | flow.DispatchWorkgroupsOp, result: OpResult
) -> Sequence[Index]:
    return shape_with(result.type, op.dims_of_result(result.index))


@_RULES.add
def _chosen(shapes: Shapes, op: arith.SelectOp, result: OpResult) -> Sequence[Index]:
    if is_tensor(op.cond):
        return shapes.of(op.cond)
    indices, pairs = Indices(builder_at(op)), zip(shapes.of(op.lhs), shapes.of(op.rhs), strict=True)
    return [
        one if one == other else indices.builder.insert(arith.SelectOp(op.cond, *indices.values([one, other]))).result
        for one, other in pairs
    ]


@_RULES.add
def _sliced(shapes: Shapes, op: tensor.ExtractSliceOp, result: OpResult) -> Sequence[Index]:
    sizes = mixed(op.static_sizes.get_values(), op.sizes)
    return [sizes[each] for each in kept_dimensions(op, result.type)]


@_RULES.add
def _expanded(shapes: Shapes, op: tensor.ExpandShapeOp, result: OpResult) -> Sequence[Index]:
    return mixed(op.static_output_shape.get_values(), op.dynamic_output_shape)


@_RULES.add
def _collapsed(shapes: Shapes, op: tensor.CollapseShapeOp, result: OpResult) -> Sequence[Index]:
    source, indices = shapes.of(op.src), Indices(builder_at(op))
    return [indices.product(*(source[each.value.data] for each in group)) for group in op.reassociation]


@_RULES.add
def _reshaped(shapes: Shapes, op: tensor.ReshapeOp, result: OpResult) -> Sequence[Index]:
    indices, element = Indices(builder_at(op)), get_element_type_or_self(op.shape.type)
    places = range(len(shape_of(result.type)))
    sizes = (indices.builder.insert(tensor.ExtractOp(op.shape, [indices.value(at)], element)).result for at in places)
    return [indices.of_integer(each) for each in sizes]


@_RULES.add
def _padded(shapes: Shapes, op: tensor.PadOp, result: OpResult) -> Sequence[Index]:
    low, high = mixed(op.static_low.get_values(), op.low), mixed(op.static_high.get_values(), op.high)
    return [Indices(builder_at(op)).sum(*terms) for terms in zip(low, shapes.of(op.source), high, strict=True)]


@_RULES.add
def _gathered(shapes: Shapes, op: GatherOp, result: OpResult) -> Sequence[Index]:
    batch, source, chosen = shapes.of(op.indices)[:-1], shapes.of(op.source), op.gather_dims.get_values()
    keeps_rank = len(shape_of(result.type)) == len(batch) + len(source)
    return [*batch, *(1 if at in chosen else size for at, size in enumerate(source) if keeps_rank or at not in chosen)]


@_RULES.add
def _concatenated(shapes: Shapes, op: tensor.ConcatOp, result: OpResult) -> Sequence[Index]:
    shape, along = [*shapes.of(op.inputs[0])], op.dim.value.data
    shape[along] = Indices(builder_at(op)).sum(*(shapes.of(each)[along] for each in op.inputs))
    return shape
