"""Resources and files become buffers."""

from __future__ import annotations

from xdsl.dialects import arith
from xdsl.dialects.builtin import i1, i8
from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_streamhal.dialects import hal_inline, stream, util
from xdsl_streamhal.transforms.building import INDEX, constant
from xdsl_streamhal.transforms.conversion import ConversionPattern
from xdsl_streamhal.transforms.stream_to_hal_inline.storage import allocate, host_storage, is_external, like, reached


class LowerAlloc(ConversionPattern):
    """An allocation is zeroed unless it says `uninitialized`."""

    def convert(self, op: stream.ResourceAllocOp, rewriter: PatternRewriter) -> None:
        size = op.storage_size
        result, storage = allocate(op.result, size, rewriter)
        if not op.uninitialized:
            rewriter.insert(util.BufferFillOp(constant(rewriter, 0, i8), storage, size, constant(rewriter, 0), size))
        rewriter.replace(op, [], [result])


class LowerAlloca(ConversionPattern):
    """A queued allocation is ready at once."""

    def convert(self, op: stream.ResourceAllocaOp, rewriter: PatternRewriter) -> None:
        rewriter.replace(op, [], [allocate(op.result, op.storage_size, rewriter)[0], reached(rewriter)])


class DropLifetimeHint(ConversionPattern):
    """A buffer is freed when nothing refers to it any more."""

    def convert(self, op: stream.ResourceDeallocaOp | stream.ResourceRetainOp, rewriter: PatternRewriter) -> None:
        rewriter.replace(op, [], [reached(rewriter) for _ in op.results])


class LowerOwnershipQuery(ConversionPattern):
    """No owner is ever told that it is the last."""

    def convert(self, op: stream.ResourceReleaseOp | stream.ResourceIsTerminalOp, rewriter: PatternRewriter) -> None:
        rewriter.replace(op, [], [constant(rewriter, 0, i1)])


class LowerSize(ConversionPattern):
    """Each kind of buffer knows its size."""

    def convert(self, op: stream.ResourceSizeOp, rewriter: PatternRewriter) -> None:
        rewriter.replace(op, (hal_inline.BufferLengthOp if is_external(op.operand) else util.BufferSizeOp)(op.operand))


class LowerTryMap(ConversionPattern):
    """Host memory can always be mapped."""

    def convert(self, op: stream.ResourceTryMapOp, rewriter: PatternRewriter) -> None:
        size = rewriter.insert(util.BufferSizeOp(op.source)).result
        span = rewriter.insert(util.BufferSubspanOp(op.source, size, op.source_offset, op.result_size)).result
        rewriter.replace(op, [], [constant(rewriter, 1, i1), like(op.result, span, op.result_size, rewriter)])


class LowerLoad(ConversionPattern):
    """The host reads the storage directly."""

    def convert(self, op: stream.ResourceLoadOp, rewriter: PatternRewriter) -> None:
        source, length = host_storage(op.source, rewriter), rewriter.insert(util.SizeOfOp(op.result.type)).size
        rewriter.replace(op, util.BufferLoadOp(source, op.source_size, op.source_offset, length, op.result.type))


class LowerStore(ConversionPattern):
    """The host writes the storage directly."""

    def convert(self, op: stream.ResourceStoreOp, rewriter: PatternRewriter) -> None:
        target, length = host_storage(op.target, rewriter), rewriter.insert(util.SizeOfOp(op.value.type)).size
        rewriter.replace(op, util.BufferStoreOp(op.value, target, op.target_size, op.target_offset, length))


class LowerSubview(ConversionPattern):
    """A subview aliases its source."""

    def convert(self, op: stream.ResourceSubviewOp, rewriter: PatternRewriter) -> None:
        if is_external(op.source):
            rewriter.replace(op, hal_inline.BufferSubspanOp(op.source, op.source_offset, op.result_size))
        else:
            rewriter.replace(op, util.BufferSubspanOp(op.source, op.source_size, op.source_offset, op.result_size))


class LowerConstantFile(ConversionPattern):
    """A file is the bytes that it holds."""

    def convert(self, op: stream.FileConstantOp, rewriter: PatternRewriter) -> None:
        rewriter.replace(op, util.BufferSubspanOp(op.source, op.source_size, op.source_offset, op.source_length))


def _file_position(file: SSAValue, offset: SSAValue, rewriter: PatternRewriter) -> tuple[SSAValue, SSAValue, SSAValue]:
    size = rewriter.insert(util.BufferSizeOp(file)).result
    return file, size, rewriter.insert(arith.IndexCastOp(offset, INDEX)).result


class LowerFileRead(ConversionPattern):
    """Reading a file is a copy."""

    def convert(self, op: stream.FileReadOp, rewriter: PatternRewriter) -> None:
        source, target = _file_position(op.source, op.source_offset, rewriter), host_storage(op.target, rewriter)
        rewriter.insert(util.BufferCopyOp(*source, target, op.target_size, op.target_offset, op.length))
        rewriter.replace(op, [], [reached(rewriter)])


class LowerFileWrite(ConversionPattern):
    """Writing a file is a copy."""

    def convert(self, op: stream.FileWriteOp, rewriter: PatternRewriter) -> None:
        source, target = host_storage(op.source, rewriter), _file_position(op.target, op.target_offset, rewriter)
        rewriter.insert(util.BufferCopyOp(source, op.source_size, op.source_offset, *target, op.length))
        rewriter.replace(op, [], [reached(rewriter)])


PATTERNS = [
    LowerAlloc,
    LowerAlloca,
    DropLifetimeHint,
    LowerOwnershipQuery,
    LowerSize,
    LowerTryMap,
    LowerLoad,
    LowerStore,
    LowerSubview,
    LowerConstantFile,
    LowerFileRead,
    LowerFileWrite,
]
