"""`stream-encode-tensors`: shapes become sizes, and positions become offsets. Tensors lie dense, in row-major order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import ModuleOp, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_streamhal.analysis.host_code import host_functions
from xdsl_streamhal.analysis.legality import Phase
from xdsl_streamhal.analysis.resources.storage import is_resource
from xdsl_streamhal.analysis.sizes import Index, factors
from xdsl_streamhal.data.elements import element_of
from xdsl_streamhal.diagnostics import PassError, error_at
from xdsl_streamhal.dialects import stream
from xdsl_streamhal.dialects.common.arguments import SizedValue, Tied
from xdsl_streamhal.dialects.stream.arguments import NewResource, ResourceRange
from xdsl_streamhal.dialects.stream.types import lifetime_of
from xdsl_streamhal.transforms.conversion import Conversion, ConversionPattern
from xdsl_streamhal.transforms.indices import Indices, shape_with
from xdsl_streamhal.transforms.stream.fills import FillKernels, pattern_of


def _size(indices: Indices, encoding: Attribute, shape: Sequence[Index]) -> Index:
    bits = element_of(encoding).storage_bits
    if bits % 8 == 0:
        return indices.product(*shape, bits // 8)
    return indices.quotient(indices.sum(indices.product(*shape, bits), 7), 8)


def _whole_bytes(op: Operation, indices: Indices, encoding: Attribute, count: Index) -> Index:
    if factors([count, element_of(encoding).storage_bits])[0] % 8:
        raise PassError(error_at(op, f"'{op.name}' op cannot be sized: its part of {encoding} may end within a byte"))
    return _size(indices, encoding, [count])


def _offset(
    op: Operation, indices: Indices, encoding: Attribute, dims: Sequence[SSAValue], position: Sequence[SSAValue]
) -> Index:
    return _whole_bytes(op, indices, encoding, indices.linear(position, shape_with(encoding, dims)))


def _range(indices: Indices, resource: SizedValue, offset: Index, length: Index) -> ResourceRange:
    return ResourceRange(resource, *indices.values([offset, indices.sum(offset, length), length]))


class ComputeSize(ConversionPattern):
    def convert(self, op: stream.TensorSizeOfOp, rewriter: PatternRewriter) -> None:
        indices = Indices(rewriter)
        rewriter.replace(
            op, [], [indices.value(_size(indices, op.encoding, shape_with(op.encoding, op.encoding_dims)))]
        )


class EncodeEmpty(ConversionPattern):
    def convert(self, op: stream.TensorEmptyOp, rewriter: PatternRewriter) -> None:
        rewriter.replace(op, stream.AsyncAllocaOp(op.result_size, lifetime_of(op.result), affinity=op.affinity))


class EncodeConstant(ConversionPattern):
    def convert(self, op: stream.TensorConstantOp, rewriter: PatternRewriter) -> None:
        indices = Indices(rewriter)
        size = indices.value(
            _size(indices, op.result_encoding, shape_with(op.result_encoding, op.result_encoding_dims))
        )
        rewriter.replace(op, stream.AsyncConstantOp(op.value, size, lifetime_of(op.result), affinity=op.affinity))


@dataclass
class EncodeSplat(ConversionPattern):
    """It also narrows the 64-bit patterns that the async phase allows."""

    kernels: FillKernels

    def convert(self, op: stream.TensorSplatOp | stream.AsyncSplatOp, rewriter: PatternRewriter) -> None:
        if isinstance(op, stream.AsyncSplatOp) and (op.value.type != i64 or op.await_timepoint):
            return
        size, lifetime = op.result_size, lifetime_of(op.result)
        if pattern := pattern_of(op.value, rewriter):
            rewriter.replace(op, stream.AsyncSplatOp(pattern, size, lifetime, affinity=op.affinity))
        else:
            fresh = rewriter.insert(stream.AsyncAllocaOp(size, lifetime, affinity=op.affinity)).result
            whole = _range(Indices(rewriter), SizedValue(fresh, size), 0, size)
            rewriter.replace(op, self.kernels.fill(op.value, whole, rewriter, op.affinity))


@dataclass
class EncodeFill(ConversionPattern):
    kernels: FillKernels

    def convert(self, op: stream.TensorFillOp | stream.AsyncFillOp, rewriter: PatternRewriter) -> None:
        indices, target = Indices(rewriter), SizedValue(op.target, op.target_size)
        if isinstance(op, stream.TensorFillOp):
            offset = _offset(op, indices, op.target_encoding, op.target_encoding_dims, op.start_indices)
            length = _whole_bytes(op, indices, op.target_encoding, indices.product(*op.lengths))
        elif op.value.type == i64:
            offset, length = op.target_offset, op.target_length
        else:
            return
        rewriter.replace(
            op, self.kernels.fill(op.value, _range(indices, target, offset, length), rewriter, op.affinity)
        )


class EncodeClone(ConversionPattern):
    """Two encodings differ at most by padding at the end."""

    def convert(self, op: stream.TensorCloneOp | stream.TensorEncodeOp, rewriter: PatternRewriter) -> None:
        source, lifetime = SizedValue(op.source, op.source_size), lifetime_of(op.result)
        if factors([op.source_size]) == factors([op.result_size]):
            rewriter.replace(op, stream.AsyncCloneOp(source, lifetime, affinity=op.affinity))
            return
        fresh = rewriter.insert(stream.AsyncAllocaOp(op.result_size, lifetime, affinity=op.affinity)).result
        shared = _range(
            Indices(rewriter), source, 0, rewriter.insert(arith.MinUIOp(source.size, op.result_size)).result
        )
        rewriter.replace(op, stream.AsyncCopyOp(shared, fresh, shared.offset, shared.end, affinity=op.affinity))


class EncodeSlice(ConversionPattern):
    def convert(self, op: stream.TensorSliceOp, rewriter: PatternRewriter) -> None:
        indices = Indices(rewriter)
        offset = _offset(op, indices, op.source_encoding, op.source_encoding_dims, op.start_indices)
        part = _range(indices, SizedValue(op.source, op.source_size), offset, op.result_size)
        result = rewriter.insert(stream.AsyncSliceOp(part, affinity=op.affinity)).result
        if result.type != op.result.type:
            result = rewriter.insert(stream.AsyncCastOp(result, lifetime_of(op.result))).result
        rewriter.replace(op, [], [result])


class EncodeUpdate(ConversionPattern):
    def convert(self, op: stream.TensorUpdateOp, rewriter: PatternRewriter) -> None:
        indices, update, target = Indices(rewriter), SizedValue(op.update, op.update_size), op.target
        shape = shape_with(op.update_encoding, op.update_encoding_dims)
        if shape != shape_with(op.target_encoding, op.target_encoding_dims):
            _whole_bytes(op, indices, op.update_encoding, indices.product(*shape))
        offset = _offset(op, indices, op.target_encoding, op.target_encoding_dims, op.start_indices)
        part = _range(indices, SizedValue(target, op.target_size), offset, update.size)
        rewriter.replace(op, stream.AsyncUpdateOp(update, part.resource, part.offset, part.end, affinity=op.affinity))


class EncodeLoad(ConversionPattern):
    def convert(self, op: stream.TensorLoadOp, rewriter: PatternRewriter) -> None:
        indices = Indices(rewriter)
        offset = indices.value(_offset(op, indices, op.source_encoding, op.source_encoding_dims, op.indices))
        rewriter.replace(op, stream.AsyncLoadOp(SizedValue(op.source, op.source_size), offset, op.result.type))


class EncodeStore(ConversionPattern):
    def convert(self, op: stream.TensorStoreOp, rewriter: PatternRewriter) -> None:
        indices = Indices(rewriter)
        _whole_bytes(op, indices, op.target_encoding, 1)
        offset = indices.value(_offset(op, indices, op.target_encoding, op.target_encoding_dims, op.indices))
        rewriter.replace(op, stream.AsyncStoreOp(op.value, SizedValue(op.target, op.target_size), offset))


class EncodeDispatch(ConversionPattern):
    """The kernel gets the whole of each resource."""

    def convert(self, op: stream.TensorDispatchOp, rewriter: PatternRewriter) -> None:
        zero, sizes, ties = Indices(rewriter).value(0), iter(op.operand_sizes), dict(enumerate(op.tie_indices()))

        def whole(resource: SSAValue) -> ResourceRange:
            return ResourceRange(SizedValue(resource, size := next(sizes)), zero, size, size)

        operands = [whole(each) if is_resource(each) else each for each in op.mixed_operands]
        results = [
            Tied(ties[result.index]) if op.tied_operand(result.index) else NewResource(size, lifetime_of(result))
            for result, size in zip(op.results, op.result_sizes, strict=True)
        ]
        new = stream.AsyncDispatchOp(op.entry_points.data, op.workload, operands, results, affinity=op.affinity)
        new.attributes |= op.attributes
        rewriter.replace(op, new)


@dataclass(frozen=True)
class EncodeTensorsPass(ModulePass):
    """Turns the tensor phase into the async phase, where a resource is a value that has only a size."""

    name = "stream-encode-tensors"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        kernels = FillKernels(op)
        simple = (ComputeSize, EncodeEmpty, EncodeConstant, EncodeClone, EncodeSlice, EncodeUpdate, EncodeDispatch)
        patterns = [*(each() for each in (*simple, EncodeLoad, EncodeStore)), EncodeSplat(kernels), EncodeFill(kernels)]
        conversion = Conversion(lambda type_: type_, patterns, Phase())
        for function in host_functions(op):
            conversion.apply(function)
