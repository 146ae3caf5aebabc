"""Within a kernel, bindings become host buffers and dispatch tensors become memrefs. The linalg in between stays."""

from __future__ import annotations

from xdsl.dialects import arith, bufferization, memref, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, StridedLayoutAttr, TensorType, UnitAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_streamhal.analysis.legality import Legality, Phase
from xdsl_streamhal.analysis.slices import kept_dimensions
from xdsl_streamhal.dialects import iree_tensor_ext as ext
from xdsl_streamhal.dialects import stream, util
from xdsl_streamhal.transforms.building import INDEX, constant
from xdsl_streamhal.transforms.conversion import Conversion, ConversionPattern
from xdsl_streamhal.upstream.construction import build, new_op
from xdsl_streamhal.upstream.syntax import shape_of

_WRITABLE = {"writable": UnitAttr()}
_Access = ext.DispatchTensorLoadOp | ext.DispatchTensorStoreOp


def _convert_type(type_: Attribute) -> Attribute:
    if isinstance(type_, ext.DispatchTensorType):
        bound = type_.bound_type
        return MemRefType(bound.element_type if isinstance(bound, TensorType) else bound, shape_of(bound))
    return util.BufferType() if isinstance(type_, stream.BindingType) else type_


def _times(left: int | None, right: int | None) -> int | None:
    """A product in which None is not known before the run."""
    return 0 if 0 in (left, right) else None if left is None or right is None else left * right


def _known(values: tuple[int, ...]) -> list[int | None]:
    return [None if value == DYNAMIC_INDEX else value for value in values]


def _subview_type(op: _Access, whole: MemRefType, kept: list[int]) -> MemRefType:
    strides: list[int | None] = []
    stride: int | None = 1
    for size in reversed(_known(whole.get_shape())):
        strides.insert(0, stride)
        stride = _times(stride, size)
    starts = list(map(_times, _known(op.static_offsets.get_values()), strides))
    steps = list(map(_times, _known(op.static_strides.get_values()), strides))
    layout = StridedLayoutAttr([steps[each] for each in kept], None if None in starts else sum(filter(None, starts)))
    return MemRefType(whole.element_type, [op.static_sizes.get_values()[each] for each in kept], layout)


def _accessed_part(
    op: _Access, whole: SSAValue, sizes: tuple[SSAValue, ...], tensor_type: Attribute, rewriter: PatternRewriter
) -> SSAValue:
    assert isinstance(whole.type, MemRefType)
    kept = kept_dimensions(op, tensor_type)
    has_all = op.static_sizes.get_values() == whole.type.get_shape() and tuple(op.sizes) == sizes
    is_plain = not any(op.static_offsets.get_values()) and set(op.static_strides.get_values()) <= {1}
    if has_all and is_plain and len(kept) == whole.type.get_num_dims():
        return whole
    subview = build(
        memref.SubviewOp,
        operands=[whole, op.offsets, op.sizes, op.strides],
        properties={name: op.properties[name] for name in ("static_offsets", "static_sizes", "static_strides")},
        result_types=[_subview_type(op, whole.type, kept)],
    )
    return rewriter.insert(subview).result


def _cast(value: SSAValue, type_: Attribute, rewriter: PatternRewriter) -> SSAValue:
    """A dispatch tensor's slice may know more of its sizes than the tensor does, or fewer."""
    assert isinstance(type_, TensorType)
    return value if shape_of(value.type) == type_.get_shape() else rewriter.insert(tensor.CastOp(value, type_)).dest


def _with_shape_of(tensor_type: Attribute, part: SSAValue) -> TensorType:
    assert isinstance(tensor_type, TensorType)
    if (shape := shape_of(part.type)) == tensor_type.get_shape():
        return tensor_type
    return TensorType(tensor_type.element_type, shape, tensor_type.encoding)


class LowerSubspan(ConversionPattern):
    """A subspan is a typed view of the binding's storage. Its offset adds to the binding's."""

    def convert(self, op: stream.BindingSubspanOp, rewriter: PatternRewriter) -> None:
        size = rewriter.insert(util.BufferSizeOp(op.binding)).result
        if isinstance(op.result.type, util.BufferType):
            rest = rewriter.insert(arith.SubiOp(size, op.byte_offset)).result
            rewriter.replace(op, util.BufferSubspanOp(op.binding, size, op.byte_offset, rest))
            return
        storage = rewriter.insert(util.BufferStorageOp(op.binding, size))
        shift = rewriter.insert(new_op(arith.AddiOp, [storage.offset, op.byte_offset], [INDEX])).result
        view = build(memref.ViewOp, operands=[storage.result, shift, op.dims], result_types=[op.result.type])
        rewriter.replace(op, view)


class LowerTensorLoad(ConversionPattern):
    """A load takes the values as they are now. It is not `restrict`, because bindings may alias."""

    def convert(self, op: ext.DispatchTensorLoadOp, rewriter: PatternRewriter) -> None:
        part = _accessed_part(op, op.source, tuple(op.source_dims), op.result.type, rewriter)
        loaded = build(bufferization.ToTensorOp, operands=[part], result_types=[_with_shape_of(op.result.type, part)])
        rewriter.replace(op, [], [_cast(rewriter.insert(loaded).tensor, op.result.type, rewriter)])


class LowerTensorStore(ConversionPattern):
    """A store materializes the tensor in its part of the view."""

    def convert(self, op: ext.DispatchTensorStoreOp, rewriter: PatternRewriter) -> None:
        part = _accessed_part(op, op.target, tuple(op.target_dims), op.value.type, rewriter)
        operands = [_cast(op.value, _with_shape_of(op.value.type, part), rewriter), part]
        store = new_op(bufferization.MaterializeInDestinationOp, operands, properties=_WRITABLE)
        rewriter.replace(op, store)


class DropWorkloadOrdinal(ConversionPattern):
    """The ordinal only tells a code generator how to count workgroups."""

    def convert(self, op: ext.DispatchWorkloadOrdinalOp, rewriter: PatternRewriter) -> None:
        rewriter.replace(op, [], [op.operand])


class UseSingleWorkgroup(ConversionPattern):
    """Where a code generator would choose, there is one workgroup of one thread."""

    def convert(
        self,
        op: ext.DispatchWorkgroupCountFromSliceOp
        | ext.DispatchWorkgroupCountSplitReductionModifierOp
        | stream.DispatchWorkgroupSizeOp,
        rewriter: PatternRewriter,
    ) -> None:
        rewriter.replace(op, [], [constant(rewriter, 1)] * len(op.results))


_INLINED = Phase(
    dialects={"stream": Legality.ILLEGAL},
    op_message="cannot be inlined: only an exported function can read its bindings and its grid",
)


def bindings_conversion() -> Conversion:
    """To apply to each function of a kernel."""
    patterns = [LowerSubspan(), LowerTensorLoad(), LowerTensorStore(), DropWorkloadOrdinal(), UseSingleWorkgroup()]
    return Conversion(_convert_type, patterns, _INLINED)
