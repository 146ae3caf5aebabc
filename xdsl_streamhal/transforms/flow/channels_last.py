"""`flow-channels-last`: between the layers of a convolutional network, the channels of a pixel lie together.

A structured op reads any layout by its indexing maps. So an op's result is laid out anew by permuting its output map,
and a transpose gives the old layout to whoever cannot look through it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from xdsl.context import Context
from xdsl.dialects import linalg, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, AffineMapAttr, ModuleOp, TensorType
from xdsl.ir import Operation, Region, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from xdsl_streamhal.analysis.host_code import host_functions, host_steps
from xdsl_streamhal.analysis.structured import Structured, structured_form
from xdsl_streamhal.analysis.tensor_ops import computes_tensors
from xdsl_streamhal.transforms.flow.shapes import Shapes
from xdsl_streamhal.transforms.host_rewriting import rewrite_host_code
from xdsl_streamhal.transforms.indices import Indices, mixed
from xdsl_streamhal.upstream.linalg.generic import PARALLEL, REDUCTION
from xdsl_streamhal.upstream.linalg.scalars import ScalarBody
from xdsl_streamhal.upstream.syntax import mixed_indices, shape_of

_Item = TypeVar("_Item")
_MIN_CHANNELS = 8


class _Relaid(NamedTuple):
    """A tensor, with the dimension of its old layout that has moved to the end."""

    value: SSAValue
    channels: int


def _moved(items: Sequence[_Item], channels: int) -> list[_Item]:
    return [*items[:channels], *items[channels + 1 :], items[channels]]


def _moved_map(indexing_map: AffineMap, channels: int) -> AffineMap:
    return AffineMap(indexing_map.num_dims, 0, tuple(_moved(indexing_map.results, channels)))


def _moved_type(value: SSAValue, channels: int) -> TensorType:
    assert isinstance(value.type, TensorType)
    return TensorType(value.type.element_type, _moved(value.type.get_shape(), channels))


def _channels_before_windows(op: Operation) -> int | None:
    """For a convolution or a pool whose result has its channels before its pixels, their dimension."""
    form = structured_form(op) if len(op.results) == 1 and computes_tensors(op) else None
    if form is None or not any(form.is_reduction):
        return None
    sums = (each.used_dims() for indexing_map in form.indexing_maps for each in indexing_map.results)
    sliding = set[int]().union(*(loops for loops in sums if len(loops) > 1))
    slides = [isinstance(each, AffineDimExpr) and each.position in sliding for each in form.indexing_maps[-1].results]
    channels = slides.index(True) - 1 if slides[-1:] == [True] else -1
    return channels if channels >= 0 and shape_of(op.results[0].type)[channels] >= _MIN_CHANNELS else None


@dataclass
class MoveChannels(RewritePattern):
    shapes: Shapes
    relaid: dict[SSAValue, _Relaid] = field(default_factory=dict[SSAValue, _Relaid])

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if isinstance(op, tensor.PadOp) and op.source in self.relaid:
            self._pad(op, self.relaid[op.source], rewriter)
        elif isinstance(op, tensor.InsertSliceOp) and op.source in self.relaid:
            self._insert(op, self.relaid[op.source], rewriter)
        elif computes_tensors(op) and (form := structured_form(op)):
            channels = _channels_before_windows(op)
            if channels is not None or any(each in self.relaid for each in form.inputs):
                self._loop_nest(op, form, self._inherited(form) if channels is None else channels, rewriter)

    def _inherited(self, form: Structured) -> int | None:
        """An elementwise op keeps the layout of an operand that it reads in step."""
        pairs = zip(form.inputs, form.indexing_maps, strict=False)
        alike = (self.relaid[each] for each, own in pairs if each in self.relaid and own == form.indexing_maps[-1])
        return next((each.channels for each in alike if len(form.outputs) == 1 and not any(form.is_reduction)), None)

    def _copy(self, source: SSAValue, maps: Sequence[AffineMap], like: SSAValue, rewriter: PatternRewriter) -> SSAValue:
        body = ScalarBody([source, like]).finish(lambda body, element, _: element)
        attributes, kinds = [*map(AffineMapAttr, maps)], [PARALLEL] * maps[0].num_dims
        return rewriter.insert(linalg.ops.GenericOp([source], [like], body, attributes, kinds, [like.type])).results[0]

    def _in_new_layout(self, value: SSAValue, channels: int, rewriter: PatternRewriter) -> SSAValue:
        if value in self.relaid and self.relaid[value].channels == channels:
            return self.relaid[value].value
        type_, same = _moved_type(value, channels), AffineMap.identity(len(shape_of(value.type)))
        empty = rewriter.insert(
            tensor.EmptyOp(Indices(rewriter).dims(type_, _moved(self.shapes.of(value), channels)), type_)
        )
        if isinstance(value.owner, tensor.EmptyOp):
            return empty.tensor
        return self._copy(value, [same, _moved_map(same, channels)], empty.tensor, rewriter)

    def _replace(self, op: Operation, new: Operation, channels: int, rewriter: PatternRewriter) -> None:
        old, value = op.results[0], rewriter.insert(new).results[0]
        empty = rewriter.insert(tensor.EmptyOp(Indices(rewriter).dims(old.type, self.shapes.of(old)), old.type)).tensor
        same = AffineMap.identity(len(shape_of(old.type)))
        back = self._copy(value, [_moved_map(same, channels), same], empty, rewriter)
        self.relaid[back] = _Relaid(value, channels)
        rewriter.replace(op, [], [back])

    def _loop_nest(self, op: Operation, form: Structured, channels: int | None, rewriter: PatternRewriter) -> None:
        inputs, outputs, maps = [*form.inputs], [*form.outputs], [*form.indexing_maps]
        for place, value in enumerate(form.inputs):
            if value in self.relaid:
                inputs[place], maps[place] = (
                    self.relaid[value].value,
                    _moved_map(maps[place], self.relaid[value].channels),
                )
        if channels is not None:
            outputs[0], maps[-1] = self._in_new_layout(outputs[0], channels, rewriter), _moved_map(maps[-1], channels)
        body = (form.body.parent or Region()).clone()
        kinds = [REDUCTION if each else PARALLEL for each in form.is_reduction]
        new = linalg.ops.GenericOp(
            inputs, outputs, body, [*map(AffineMapAttr, maps)], kinds, [each.type for each in outputs]
        )
        if channels is None:
            rewriter.replace(op, new)
        else:
            self._replace(op, new, channels, rewriter)

    def _pad(self, op: tensor.PadOp, source: _Relaid, rewriter: PatternRewriter) -> None:
        if any(each.first_use for each in op.region.block.args):
            return
        (low, static_low), (high, static_high) = (
            mixed_indices(_moved(mixed(static.get_values(), dynamic, simplify=False), source.channels))
            for static, dynamic in ((op.static_low, op.low), (op.static_high, op.high))
        )
        type_ = _moved_type(op.result, source.channels)
        self._replace(
            op,
            tensor.PadOp(source.value, low, high, op.region.clone(), static_low, static_high, type_),
            source.channels,
            rewriter,
        )

    def _insert(self, op: tensor.InsertSliceOp, source: _Relaid, rewriter: PatternRewriter) -> None:
        """That is how branches are concatenated."""
        lists = {name: getattr(op, name).get_values() for name in ("static_offsets", "static_sizes", "static_strides")}
        is_ready = op.dest in self.relaid or isinstance(op.dest.owner, tensor.EmptyOp)
        if not is_ready or len(op.operands) > 2 or DYNAMIC_INDEX in shape_of(op.dest.type):
            return
        if len(shape_of(op.source.type)) == len(shape_of(op.dest.type)):
            dest = self._in_new_layout(op.dest, source.channels, rewriter)
            properties = {name: mixed_indices(_moved(each, source.channels))[1] for name, each in lists.items()}
            new = tensor.InsertSliceOp.build(
                operands=[source.value, dest, [], [], []], result_types=[dest.type], properties=properties
            )
            self._replace(op, new, source.channels, rewriter)


@dataclass(frozen=True)
class ChannelsLastPass(ModulePass):
    """Moves the channels of what convolutions and pools give to the last dimension, if there are several layers."""

    name = "flow-channels-last"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        steps = (each for function in host_functions(op) for each in host_steps(function))
        layers = (
            each
            for each in steps
            if each.name.startswith(("linalg.conv", "linalg.depthwise", "linalg.pooling", "linalg.generic"))
        )
        if sum(_channels_before_windows(each) is not None for each in layers) > 1:
            rewrite_host_code(op, [MoveChannels(Shapes(host_functions(op)))])
