"""`stream-convert-from-flow`: each tensor becomes a resource, whose shape the ops that use it state."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr, TensorType
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_streamhal.analysis.host_code import has_tensors, host_functions, host_steps, is_tensor
from xdsl_streamhal.analysis.legality import Phase
from xdsl_streamhal.diagnostics import PassError, error_at
from xdsl_streamhal.dialects import flow, hal, stream, util
from xdsl_streamhal.dialects.common.arguments import SizedValue, Tied, size_of
from xdsl_streamhal.dialects.common.shapes import with_their_dims
from xdsl_streamhal.dialects.stream.arguments import EncodedTensor, NewTensor
from xdsl_streamhal.dialects.stream.types import Lifetime
from xdsl_streamhal.transforms.building import builder_at, constant
from xdsl_streamhal.transforms.conversion import Conversion, ConversionPattern
from xdsl_streamhal.transforms.flow.shapes import Shapes
from xdsl_streamhal.transforms.indices import Indices, shape_with
from xdsl_streamhal.transforms.stream.executables import convert_executable
from xdsl_streamhal.transforms.stream.execution import joined
from xdsl_streamhal.upstream.syntax import shape_of

_ANY = stream.ResourceType(Lifetime.UNKNOWN)


def _affinity(op: Operation) -> Attribute | None:
    return op.properties.get("affinity") or op.attributes.get("stream.affinity")


def _new(
    builder: Builder, type_: Attribute, dims: Sequence[SSAValue], lifetime: Lifetime = Lifetime.UNKNOWN
) -> NewTensor:
    return NewTensor(type_, builder.insert(stream.TensorSizeOfOp(type_, dims)).storage_size, dims, lifetime)


def _encoded(builder: Builder, resource: SSAValue, type_: Attribute, dims: Sequence[SSAValue]) -> EncodedTensor:
    return EncodedTensor(SizedValue(resource, size_of(resource) or _new(builder, type_, dims).size), type_, dims)


def _moved(builder: Builder, source: SizedValue | SSAValue, lifetime: Lifetime) -> SSAValue:
    return builder.insert(stream.AsyncTransferOp(source, lifetime)).result


def _cast(builder: Builder, source: SizedValue | SSAValue, lifetime: Lifetime) -> SSAValue:
    return builder.insert(stream.AsyncCastOp(source, lifetime)).result


class _FromFlow(ConversionPattern):
    def operand(self, op: Operation, value: SSAValue, dims: Sequence[SSAValue], builder: Builder) -> EncodedTensor:
        """For an op that takes the tensor once, or always under one type."""
        return _encoded(builder, value, self.original(op).operands[op.operands.index(value)], dims)

    def result(self, op: Operation, dims: Sequence[SSAValue], builder: Builder) -> NewTensor:
        return _new(builder, self.original(op).results[0], dims)


class KeepResource(_FromFlow):
    """A resource has no shape to change, and as a value it needs no copy."""

    def convert(
        self,
        op: flow.TensorReshapeOp
        | flow.TensorBitCastOp
        | flow.TensorTieShapeOp
        | flow.TensorBarrierOp
        | hal.TensorTransientsOp,
        rewriter: PatternRewriter,
    ) -> None:
        rewriter.replace(op, [], [op.operands[0]])


class ConvertClone(_FromFlow):
    def convert(
        self, op: flow.TensorCloneOp | flow.TensorTransferOp | flow.TensorEncodeOp, rewriter: PatternRewriter
    ) -> None:
        source = self.operand(op, op.operand, op.operand_dims, rewriter)
        if isinstance(op, flow.TensorTransferOp):
            rewriter.replace(op, stream.AsyncTransferOp(source.resource, Lifetime.UNKNOWN, target_affinity=op.target))
        elif isinstance(op, flow.TensorEncodeOp):
            rewriter.replace(op, stream.TensorEncodeOp(source, self.result(op, op.result_dims, rewriter)))
        else:
            rewriter.replace(op, stream.TensorCloneOp(source, affinity=_affinity(op)))


class ConvertNew(_FromFlow):
    def convert(
        self, op: flow.TensorEmptyOp | flow.TensorAllocaOp | flow.TensorSplatOp, rewriter: PatternRewriter
    ) -> None:
        result = self.result(op, op.result_dims, rewriter)
        if isinstance(op, flow.TensorSplatOp):
            rewriter.replace(op, stream.TensorSplatOp(op.value, result, affinity=_affinity(op)))
        else:
            rewriter.replace(op, stream.TensorEmptyOp(result, affinity=_affinity(op)))


class ConvertLiteral(_FromFlow):
    def convert(self, op: flow.TensorConstantOp, rewriter: PatternRewriter) -> None:
        value, type_ = op.value, self.original(op).results[0]
        if isinstance(value, flow.NamedParameterAttr):
            value = stream.NamedParameterAttr.new(value.parameters)
        made = rewriter.insert(stream.TensorConstantOp(value, type_, affinity=_affinity(op))).result
        rewriter.replace(op, [], [_cast(rewriter, SizedValue(made, _new(rewriter, type_, ()).size), Lifetime.UNKNOWN)])


def _require_one_run(op: Operation, part: EncodedTensor | NewTensor, whole: EncodedTensor, builder: Builder) -> None:
    """`stream` moves one run of bytes, where `flow` names a box."""
    indices, rows = Indices(builder), 1
    for size, extent in zip(shape_with(part.type, part.dims), shape_with(whole.type, whole.dims), strict=False):
        if rows != 1 and size != extent:
            if isinstance(rows, int) and isinstance(size, int) and isinstance(extent, int) and rows * size:
                raise PassError(error_at(op, f"'{op.name}' op cannot be placed: its part is not one run of memory"))
            gaps = indices.product(indices.difference(rows, 1), rows, size, indices.difference(extent, size))
            indices.require("eq", gaps, 0, "the part is not one run of memory")
        rows = indices.product(rows, size)


class ConvertTensorSlice(_FromFlow):
    def convert(self, op: flow.TensorSliceOp, rewriter: PatternRewriter) -> None:
        source, result = (
            self.operand(op, op.source, op.source_dims, rewriter),
            self.result(op, op.result_dims, rewriter),
        )
        _require_one_run(op, result, source, rewriter)
        rewriter.replace(op, stream.TensorSliceOp(source, op.start_indices, op.lengths, result, affinity=_affinity(op)))


class ConvertUpdate(_FromFlow):
    def convert(self, op: flow.TensorUpdateOp, rewriter: PatternRewriter) -> None:
        update_type = self.original(op).operands[-1 - len(op.update_dims)]
        update, target = (
            _encoded(rewriter, op.update, update_type, op.update_dims),
            self.operand(op, op.target, op.target_dims, rewriter),
        )
        _require_one_run(op, update, target, rewriter)
        rewriter.replace(op, stream.TensorUpdateOp(update, target, op.start_indices, affinity=_affinity(op)))


class ConvertLoad(_FromFlow):
    """Only the element travels to the host."""

    def convert(self, op: flow.TensorLoadOp, rewriter: PatternRewriter) -> None:
        source, rank = self.operand(op, op.source, op.source_dims, rewriter), len(op.indices)
        if rank:
            assert isinstance(source.type, TensorType)
            one = _new(rewriter, TensorType(source.type.element_type, [1] * rank), ())
            part = stream.TensorSliceOp(source, op.indices, [constant(rewriter, 1)] * rank, one)
            source = EncodedTensor(rewriter.insert(part).result, one.type)
        staged = source._replace(resource=_moved(rewriter, source.resource, Lifetime.STAGING))
        rewriter.replace(op, stream.TensorLoadOp(staged, [constant(rewriter, 0)] * rank, op.result.type))


class ConvertStore(_FromFlow):
    def convert(self, op: flow.TensorStoreOp, rewriter: PatternRewriter) -> None:
        target, ones = self.operand(op, op.target, op.target_dims, rewriter), [constant(rewriter, 1)] * len(op.indices)
        rewriter.replace(op, stream.TensorFillOp(op.value, target, op.indices, ones))


class ConvertTrace(_FromFlow):
    def convert(self, op: flow.TensorTraceOp, rewriter: PatternRewriter) -> None:
        tensors = _with_types(rewriter, op.values, self.original(op).operands, op.value_dims)
        staged = [
            each._replace(resource=_moved(rewriter, each.resource, Lifetime.STAGING))
            for each in tensors
            if isinstance(each, EncodedTensor)
        ]
        rewriter.replace(op, stream.TensorTraceOp(op.key.data, staged))


def _dims_by_type(types: Sequence[Attribute], dims: Sequence[SSAValue]) -> list[Sequence[SSAValue]]:
    return [each.dims for each in with_their_dims(Block(arg_types=types).args, dims)]


def _with_types(
    builder: Builder, values: Sequence[SSAValue], types: Sequence[Attribute], dims: Sequence[SSAValue]
) -> list[EncodedTensor | SSAValue]:
    rows = zip(values, types, _dims_by_type(types[: len(values)], dims), strict=False)
    return [_encoded(builder, *row) if isinstance(row[1], TensorType) else row[0] for row in rows]


class ConvertDispatch(_FromFlow):
    """In `stream`, a resource that is passed twice is one memory. So what is overwritten must not be read as well."""

    def convert(self, op: flow.DispatchOp, rewriter: PatternRewriter) -> None:
        original, ties = self.original(op), dict(enumerate(op.tie_indices()))
        operands = _with_types(rewriter, op.arguments, original.operands[len(op.workload) :], op.argument_dims)
        results: list[NewTensor | Tied] = []
        for place, dims in enumerate(_dims_by_type(original.results, op.result_dims)):
            if (target := op.tied_operand(place)) is None:
                results.append(_new(rewriter, original.results[place], dims))
                continue
            results.append(Tied(ties[place]))
            if isinstance(tied := operands[ties[place]], EncodedTensor) and [*op.arguments].count(target) > 1:
                operands[ties[place]] = tied._replace(resource=rewriter.insert(stream.TensorCloneOp(tied)).result)
        new = stream.TensorDispatchOp(op.entry_points.data, op.workload, operands, results, affinity=_affinity(op))
        rewriter.replace(op, new)


def _after_fence(builder: Builder, resource: SSAValue, fence: SSAValue | None) -> SSAValue:
    if fence is None:
        return resource
    ready = builder.insert(stream.TimepointImportOp([fence])).result_timepoint
    return builder.insert(stream.TimepointAwaitOp(ready, [resource])).results[0]


class ConvertImport(_FromFlow):
    def convert(self, op: hal.TensorImportOp, rewriter: PatternRewriter) -> None:
        type_, source, encoding = self.original(op).results[0], op.source, op.target_encoding
        if isinstance(source.type, hal.BufferViewType) and isinstance(encoding, TensorType):
            codes = [
                rewriter.insert(each).result
                for each in (hal.ElementTypeOp(encoding.element_type), hal.EncodingTypeOp())
            ]
            shape = Indices(rewriter).values(shape_with(encoding, op.target_dims))
            label = op.label.data if isinstance(op.label, StringAttr) else "tensor"
            rewriter.insert(hal.BufferViewAssertOp(source, label, codes[0], codes[1], shape))
        if op.byte_offset is not None:
            raise PassError(error_at(op, f"'{op.name}' op cannot be placed: a resource starts where its buffer does"))
        result = _new(rewriter, type_, op.target_dims, Lifetime.EXTERNAL)
        new = stream.TensorImportOp(source, result, consume=op.consume is not None, affinity=op.affinity)
        resource = _after_fence(rewriter, rewriter.insert(new).result, op.wait_fence)
        if any(_is_storage(use.operation, source) for use in source.uses):
            # The tensor must keep its value when the program writes to the storage.
            rewriter.replace(op, stream.AsyncCloneOp(resource, Lifetime.UNKNOWN))
        else:
            rewriter.replace(op, [], [_cast(rewriter, resource, Lifetime.UNKNOWN)])


def _is_storage(user: Operation, buffer: SSAValue) -> bool:
    return isinstance(user, hal.TensorAliasOp) and user.storage is buffer


class ConvertAlias(_FromFlow):
    def convert(self, op: hal.TensorAliasOp, rewriter: PatternRewriter) -> None:
        source = self.operand(op, op.source, op.source_dims, rewriter)
        result = _new(rewriter, source.type, source.dims, Lifetime.EXTERNAL)
        storage = rewriter.insert(stream.TensorImportOp(op.storage, result, consume=True, affinity=op.affinity)).result
        target = source._replace(resource=_after_fence(rewriter, storage, op.wait_fence))
        zeros = [constant(rewriter, 0)] * len(shape_of(source.type))
        update = rewriter.insert(stream.TensorUpdateOp(source, target, zeros, affinity=op.affinity))
        rewriter.replace(op, [], [_cast(rewriter, update.result, Lifetime.UNKNOWN)])


class ConvertExport(_FromFlow):
    def convert(self, op: hal.TensorExportOp, rewriter: PatternRewriter) -> None:
        source = self.operand(op, op.source, op.source_dims, rewriter)
        external = EncodedTensor(_cast(rewriter, source.resource, Lifetime.EXTERNAL), op.source_encoding, source.dims)
        rewriter.replace(op, stream.TensorExportOp(external, op.target.type, affinity=op.affinity))


class ConvertBarrier(_FromFlow):
    def convert(self, op: hal.TensorBarrierOp, rewriter: PatternRewriter) -> None:
        sized = (
            SizedValue(each, size_of(each) or rewriter.insert(stream.ResourceSizeOp(each)).result)
            for each in op.sources
        )
        barriers = [rewriter.insert(stream.TimepointBarrierOp(each)) for each in sized]
        done = joined([each.result_timepoint for each in barriers], rewriter)
        done = done or rewriter.insert(stream.TimepointImmediateOp()).result_timepoint
        rewriter.insert(stream.TimepointChainExternalOp(done, [op.signal_fence]))
        rewriter.replace(op, [], [each.result for each in barriers])


def _export_checked_tensors(function: Operation) -> None:
    """`check` compares buffer views."""
    shapes = Shapes()
    for op in (each for each in host_steps(function) if each.name.startswith("check.")):
        for place, operand in [each for each in enumerate(op.operands) if is_tensor(each[1])]:
            op.operands[place] = builder_at(op).insert(hal.TensorExportOp(shapes.shaped(operand, op))).target


_PATTERNS = (
    KeepResource,
    ConvertClone,
    ConvertNew,
    ConvertLiteral,
    ConvertTensorSlice,
    ConvertUpdate,
    ConvertLoad,
    ConvertStore,
    ConvertTrace,
    ConvertDispatch,
    ConvertImport,
    ConvertAlias,
    ConvertExport,
    ConvertBarrier,
)


@dataclass(frozen=True)
class ConvertFromFlowPass(ModulePass):
    """Turns `flow` and `hal.tensor` ops into the tensor phase of `stream`."""

    name = "stream-convert-from-flow"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        conversion = Conversion(
            lambda type_: _ANY if isinstance(type_, TensorType) else type_, [each() for each in _PATTERNS], Phase()
        )
        for top in list(op.ops):
            if isinstance(top, flow.ExecutableOp):
                convert_executable(top)
            elif isinstance(top, util.GlobalOp):
                top.properties["type"] = conversion.converted(top.type)
        for function in filter(has_tensors, host_functions(op)):
            _export_checked_tensors(function)
            conversion.apply(function)
