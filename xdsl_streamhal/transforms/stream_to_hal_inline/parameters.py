"""Parameter ops become their `io_parameters` twins, which the host waits for on the spot."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from xdsl.builder import Builder
from xdsl.dialects.builtin import i32, i64
from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_streamhal.dialects import hal, io_parameters, stream, util
from xdsl_streamhal.transforms.building import constant
from xdsl_streamhal.transforms.conversion import ConversionPattern
from xdsl_streamhal.transforms.stream_to_hal_inline.fences import local_device, new_fence, wait_for
from xdsl_streamhal.transforms.stream_to_hal_inline.storage import allocate, hal_buffer, like, reached

_ANY_QUEUE = -1
_HOST_VISIBLE_DEVICE_LOCAL = 0x32
_MAPPED_IMMUTABLE_STORAGE = 0x1080C03

_Values = Sequence[SSAValue]


@contextmanager
def _queued(builder: Builder) -> Iterator[io_parameters.Queue]:
    """The device, queue, wait fence and signal fence of a transfer. Afterwards the host waits for it."""
    device = local_device(builder)
    nothing = builder.insert(util.NullOp(hal.FenceType())).result
    done = new_fence(device, builder)
    yield io_parameters.Queue(device, constant(builder, _ANY_QUEUE, i64), nothing, done)
    wait_for([done], builder)


def _gather(
    builder: Builder,
    scope: SSAValue | None,
    keys: _Values,
    offsets: _Values,
    target: SSAValue,
    at: _Values,
    lengths: _Values,
) -> None:
    with _queued(builder) as queue:
        builder.insert(io_parameters.GatherOp(queue, keys, offsets, target, at, lengths, scope=scope))


class LowerParameterLoad(ConversionPattern):
    """Constants stay loads, which map the parameter. What may be written gets memory of its own."""

    def convert(self, op: stream.CmdParameterLoadOp, rewriter: PatternRewriter) -> None:
        results, sizes = op.results[:-1], op.result_sizes
        if all(
            getattr(type_, "lifetime", None) is stream.Lifetime.CONSTANT for type_ in self.original(op).results[:-1]
        ):
            with _queued(rewriter) as queue:
                memory = constant(rewriter, _HOST_VISIBLE_DEVICE_LOCAL, i32)
                usage = constant(rewriter, _MAPPED_IMMUTABLE_STORAGE, i32)
                load = io_parameters.LoadOp(
                    queue, op.source_keys, op.source_offsets, sizes, memory, usage, scope=op.source_scope
                )
                rewriter.insert(load)
            buffers = [like(*each, rewriter) for each in zip(results, load.results, sizes, strict=True)]
        else:
            buffers = [allocate(result, size, rewriter)[0] for result, size in zip(results, sizes, strict=True)]
            for buffer, key, offset, size in zip(buffers, op.source_keys, op.source_offsets, sizes, strict=True):
                target = hal_buffer(buffer, size, rewriter)
                _gather(rewriter, op.source_scope, [key], [offset], target, [constant(rewriter, 0)], [size])
        rewriter.replace(op, [], [*buffers, reached(rewriter)])


class LowerRead(ConversionPattern):
    """A read is a gather of one range."""

    def convert(self, op: stream.CmdParameterReadOp | stream.CmdParameterGatherOp, rewriter: PatternRewriter) -> None:
        target = hal_buffer(op.target, op.target_size, rewriter)
        if isinstance(op, stream.CmdParameterReadOp):
            _gather(
                rewriter,
                op.source_scope,
                [op.source_key],
                [op.source_offset],
                target,
                [op.target_offset],
                [op.target_length],
            )
        else:
            _gather(
                rewriter,
                op.source_scope,
                op.source_keys,
                op.source_offsets,
                target,
                op.target_offsets,
                op.target_lengths,
            )
        rewriter.replace(op, [], [reached(rewriter)])


class LowerWrite(ConversionPattern):
    """A write is a scatter of one range."""

    def convert(self, op: stream.CmdParameterWriteOp | stream.CmdParameterScatterOp, rewriter: PatternRewriter) -> None:
        source = hal_buffer(op.source, op.source_size, rewriter)
        if isinstance(op, stream.CmdParameterWriteOp):
            ranges = [op.source_offset], [op.source_length], [op.target_key], [op.target_offset]
        else:
            ranges = op.source_offsets, op.source_lengths, op.target_keys, op.target_offsets
        with _queued(rewriter) as queue:
            rewriter.insert(io_parameters.ScatterOp(queue, source, *ranges, scope=op.target_scope))
        rewriter.replace(op, [], [reached(rewriter)])


PATTERNS = [LowerParameterLoad, LowerRead, LowerWrite]
