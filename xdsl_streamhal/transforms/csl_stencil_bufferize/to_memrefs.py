"""The conversion of types, and of each op to its twin on memrefs. By now every tensor has its place."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field

from xdsl.dialects import arith, func, memref, stencil, tensor
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    DenseIntOrFPElementsAttr,
    DictionaryAttr,
    MemRefType,
    ModuleOp,
    StridedLayoutAttr,
    TensorType,
)
from xdsl.ir import Attribute, Operation
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern, op_type_rewrite_pattern

from xdsl_streamhal.analysis.legality import Legality, Phase
from xdsl_streamhal.analysis.slices import kept_dimensions
from xdsl_streamhal.analysis.structured import structured_form
from xdsl_streamhal.dialects import csl_stencil
from xdsl_streamhal.transforms.conversion import Conversion, ConversionPattern
from xdsl_streamhal.transforms.csl_stencil_bufferize.applies import refuse, retype_arguments

_BUFFERIZED = Phase(
    dialects=dict.fromkeys(("bufferization", "dmp", "stencil", "tensor"), Legality.ILLEGAL),
    types={TensorType: Legality.ILLEGAL, stencil.StencilType: Legality.ILLEGAL},
    checks_declared_types=True,
    op_message="cannot be bufferized; the input must be what `convert-stencil-to-csl-stencil` gives",
    type_message="cannot be bufferized; run `stencil-tensorize-z-dimension` first",
)


def _convert_type(type_: Attribute) -> Attribute:
    if isinstance(type_, TensorType):
        return MemRefType(type_.get_element_type(), type_.get_shape())
    is_field_of_columns = isinstance(type_, stencil.FieldType) and isinstance(type_.element_type, MemRefType)
    return type_.element_type if is_field_of_columns else type_  # pyright: ignore[reportAttributeAccessIssue]


class RecordFieldBounds(RewritePattern):
    """A memref does not say how wide the halo is, so the function's signature keeps that."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: func.FuncOp, rewriter: PatternRewriter, /) -> None:
        types = op.function_type.inputs.data
        entries = [dict(each.data) for each in op.arg_attrs] if op.arg_attrs else [{} for _ in types]
        for type_, entry in zip(types, entries, strict=True):
            if isinstance(type_, stencil.FieldType) and isinstance(type_.bounds, stencil.StencilBoundsAttr):
                entry[csl_stencil.BOUNDS_ATTRIBUTE] = type_.bounds
        if any(entries) and not op.is_declaration:
            op.arg_attrs = ArrayAttr(map(DictionaryAttr, entries))


class ConvertConstant(ConversionPattern):
    """A constant stays a constant, and does not become a global."""

    def convert(self, op: arith.ConstantOp, rewriter: PatternRewriter) -> None:
        if isinstance(type_ := op.result.type, MemRefType):
            if not isinstance(op.value, DenseIntOrFPElementsAttr):
                refuse(op, "its elements must be given as `dense<...>`")
            op.value = DenseIntOrFPElementsAttr(type_, op.value.data)  # pyright: ignore[reportArgumentType]


class ConvertAllocation(ConversionPattern):
    """What is left of `tensor.empty` is a buffer. So is a field of the program's own."""

    def convert(self, op: tensor.EmptyOp | stencil.AllocOp, rewriter: PatternRewriter) -> None:
        if isinstance(op.results[0].type, MemRefType):
            rewriter.replace(op, memref.AllocOp([], [], op.results[0].type))


class ConvertAccess(ConversionPattern):
    """An access to the own column is the column itself."""

    def convert(self, op: csl_stencil.AccessOp, rewriter: PatternRewriter) -> None:
        if not any(op.offset):
            op.result.replace_all_uses_with(op.op)
            rewriter.erase(op)


class ConvertExtractSlice(ConversionPattern):
    """A slice is a view."""

    def convert(self, op: tensor.ExtractSliceOp, rewriter: PatternRewriter) -> None:
        static = (op.static_offsets, op.static_sizes, op.static_strides)
        rewriter.replace(op, memref.SubviewOp(op.source, op.offsets, (), (), *static, op.result.type))


class ConvertInsertSlice(ConversionPattern):
    """The slice has been computed, or copied, where it belongs."""

    def convert(self, op: tensor.InsertSliceOp, rewriter: PatternRewriter) -> None:
        op.result.replace_all_uses_with(op.dest)
        rewriter.erase(op)


class ConvertExtract(ConversionPattern):
    """An element is loaded."""

    def convert(self, op: tensor.ExtractOp, rewriter: PatternRewriter) -> None:
        rewriter.replace(op, memref.LoadOp.get(op.tensor, op.indices))


class WriteToOutputs(RewritePattern):
    """A structured op writes to its `outs`, which take the place of its results."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not op.results or (form := structured_form(op)) is None:
            return
        for result, output in zip(op.results, form.outputs, strict=True):
            result.replace_all_uses_with(output)
        if op.name == "linalg.copy" and op.operands[0].type == op.operands[1].type:
            rewriter.insert(memref.CopyOp(*op.operands))
        else:
            regions = [op.detach_region(region) for region in op.regions]
            parts = {"properties": dict(op.properties), "attributes": dict(op.attributes), "regions": regions}
            rewriter.insert(op.create(operands=op.operands, **parts))  # pyright: ignore[reportArgumentType]
        rewriter.erase(op)


class InferLayouts(RewritePattern):
    """Gives each view its strides and offset, and each region of an apply the types of the views that it is passed."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: memref.SubviewOp | csl_stencil.ApplyOp, rewriter: PatternRewriter, /) -> None:
        if isinstance(op, csl_stencil.ApplyOp):
            retype_arguments(op)
        elif not isinstance(op.result.type.layout, StridedLayoutAttr) and isinstance(op.source.type, MemRefType):
            source, view = op.source.type, op.result.type
            strides = source.get_strides() or ()
            offset = source.layout.get_offset() if isinstance(source.layout, StridedLayoutAttr) else 0
            for start, stride in zip(op.static_offsets.get_values(), strides, strict=True):
                offset = None if offset is None or stride is None or start == DYNAMIC_INDEX else offset + start * stride
            steps = op.static_strides.get_values()
            kept = [(strides[each], steps[each]) for each in kept_dimensions(op, view)]
            layout = StridedLayoutAttr(
                [stride and (None if step == DYNAMIC_INDEX else stride * step) for stride, step in kept], offset
            )
            rewriter.replace_value_with_new_type(
                op.result, MemRefType(view.element_type, view.shape, layout, view.memory_space)
            )


@dataclass
class MergeEqualViews(RewritePattern):
    """`lower-csl-stencil` sums all neighbours in one instruction only if each sum goes to the very same view."""

    seen: dict[Hashable, memref.SubviewOp] = field(default_factory=dict)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: memref.SubviewOp, rewriter: PatternRewriter, /) -> None:
        key = (op.parent, *op.operands, op.static_offsets, op.static_sizes, op.static_strides, op.result.type)
        if (first := self.seen.setdefault(key, op)) is not op:
            rewriter.replace(op, [], [first.result])


def convert_to_memrefs(module: ModuleOp) -> None:
    PatternRewriteWalker(RecordFieldBounds(), apply_recursively=False).rewrite_module(module)
    patterns = [
        ConvertConstant(),
        ConvertAllocation(),
        ConvertAccess(),
        ConvertExtractSlice(),
        ConvertInsertSlice(),
        ConvertExtract(),
    ]
    Conversion(_convert_type, patterns, _BUFFERIZED).apply(module)
    for pattern in (WriteToOutputs(), InferLayouts(), MergeEqualViews()):
        PatternRewriteWalker(pattern, apply_recursively=False).rewrite_module(module)
