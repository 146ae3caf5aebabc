"""`stream-load-constants`: a constant is mapped from the module's own bytes, or loaded as a parameter."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import DictionaryAttr, IntegerAttr, ModuleOp, StringAttr, i64
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from xdsl_streamhal.data.allocation import ALIGNMENT
from xdsl_streamhal.dialects import stream, util
from xdsl_streamhal.dialects.common.arguments import SizedValue
from xdsl_streamhal.dialects.common.attributes import NamedParameter
from xdsl_streamhal.dialects.stream.types import Lifetime, lifetime_of
from xdsl_streamhal.transforms.building import builder_at, constant
from xdsl_streamhal.transforms.host_rewriting import rewrite_host_code


def _awaited(builder: Builder, timepoint: SSAValue, resource: SizedValue) -> SSAValue:
    return builder.insert(stream.TimepointAwaitOp(timepoint, [resource], sync=True)).results[0]


class LoadParameter(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: stream.AsyncConstantOp, rewriter: PatternRewriter) -> None:
        if not isinstance(op.value, NamedParameter):
            return
        _, scope, key, config = op.value.parameters
        offset = config.data.get("offset") if isinstance(config, DictionaryAttr) else None
        start = constant(rewriter, offset.value.data if isinstance(offset, IntegerAttr) else 0, i64)
        load = stream.CmdParameterLoadOp(
            [rewriter.insert(util.BufferConstantOp(key)).result],
            [start],
            [op.result_size],
            lifetime_of(op.result),
            op.await_timepoint,
            scope=rewriter.insert(util.BufferConstantOp(scope)).result if isinstance(scope, StringAttr) else None,
            affinity=op.affinity,
        )
        resource, done = rewriter.insert(load).results
        rewriter.replace(op, [], [_awaited(rewriter, done, SizedValue(resource, op.result_size))])


class MapLiteral(RewritePattern):
    """A device that cannot map the bytes gets a copy of them, and so does a resource that may change."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: stream.AsyncConstantOp, rewriter: PatternRewriter) -> None:
        data, zero = rewriter.insert(util.BufferConstantOp(op.value, ALIGNMENT)).result, constant(rewriter, 0)
        size, lifetime = op.result_size, lifetime_of(op.result)

        def copy(builder: Builder) -> SSAValue:
            memory = builder.insert(stream.ResourceAllocOp(size, lifetime, uninitialized=True, affinity=op.affinity))
            file = builder.insert(stream.FileConstantOp(SizedValue(data, size), zero, size, affinity=op.affinity))
            start = constant(builder, 0, i64)
            read = stream.FileReadOp(file.result, start, memory.result, zero, size, affinity=op.affinity)
            return _awaited(builder, builder.insert(read).result_timepoint, SizedValue(memory.result, size))

        if lifetime is not Lifetime.CONSTANT:
            rewriter.replace(op, [], [copy(rewriter)])
            return
        mapping = rewriter.insert(stream.ResourceTryMapOp(data, zero, size, affinity=op.affinity))
        otherwise = Block([end := scf.YieldOp()])
        end.location = op.location
        end.operands = [copy(builder_at(end))]
        rewriter.replace(op, scf.IfOp(mapping.did_map, [op.result.type], [scf.YieldOp(mapping.result)], [otherwise]))


@dataclass(frozen=True)
class LoadConstantsPass(ModulePass):
    """Replaces each `stream.async.constant` by ops of the command phase."""

    name = "stream-load-constants"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite_host_code(op, [LoadParameter(), MapLiteral()])
