"""Commands run at once, in order."""

from __future__ import annotations

from xdsl.dialects.builtin import FunctionType, SymbolRefAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from xdsl_streamhal.analysis.kernels import TARGET_ATTRIBUTE
from xdsl_streamhal.dialects import stream, util
from xdsl_streamhal.transforms.conversion import ConversionPattern
from xdsl_streamhal.transforms.stream_to_hal_inline.storage import host_storage, reached


class DropCacheHint(ConversionPattern):
    """Host memory is coherent."""

    def convert(
        self, op: stream.CmdFlushOp | stream.CmdInvalidateOp | stream.CmdDiscardOp, rewriter: PatternRewriter
    ) -> None:
        rewriter.erase(op)


class LowerFill(ConversionPattern):
    """A fill runs on the target's host storage."""

    def convert(self, op: stream.CmdFillOp, rewriter: PatternRewriter) -> None:
        target = host_storage(op.target, rewriter)
        rewriter.replace(op, util.BufferFillOp(op.value, target, op.target_size, op.target_offset, op.target_length))


class LowerCopy(ConversionPattern):
    """A copy runs between the two host storages."""

    def convert(self, op: stream.CmdCopyOp, rewriter: PatternRewriter) -> None:
        source = host_storage(op.source, rewriter), op.source_size, op.source_offset
        target = host_storage(op.target, rewriter), op.target_size, op.target_offset
        rewriter.replace(op, util.BufferCopyOp(*source, *target, op.length))


class LowerDispatch(ConversionPattern):
    """A dispatch calls the function that its export became."""

    def convert(self, op: stream.CmdDispatchOp, rewriter: PatternRewriter) -> None:
        target = op.attributes[TARGET_ATTRIBUTE]
        assert isinstance(target, SymbolRefAttr)
        buffers = [host_storage(resource, rewriter) for resource in op.resources]
        arguments = [*op.workload, *op.uniform_operands, *buffers, *op.resource_offsets, *op.resource_lengths]
        rewriter.replace(op, util.CallOp(target.string_value(), arguments, []))


class LowerFunction(ConversionPattern):
    """A command function takes storage for each resource, whatever its lifetime, so that every call agrees with it."""

    def convert(self, op: stream.CmdFuncOp, rewriter: PatternRewriter) -> None:
        def argument_type(type_: Attribute) -> Attribute:
            return util.BufferType() if isinstance(type_, stream.ResourceType) else self.conversion.converted(type_)

        inputs, outputs = op.function_type.inputs, op.function_type.outputs
        type_ = FunctionType.from_lists([*map(argument_type, inputs)], [*map(self.conversion.converted, outputs)])
        body = rewriter.move_region_contents_to_new_regions(op.body)
        function = util.FuncOp(op.sym_name.data, type_, body)
        function.properties = op.properties | function.properties
        function.attributes |= op.attributes
        rewriter.replace(op, function)


class LowerCall(ConversionPattern):
    """A resource is passed as storage, offset and length."""

    def convert(self, op: stream.CmdCallOp, rewriter: PatternRewriter) -> None:
        ranges = zip(op.resource_operand_offsets, op.resource_operand_lengths, strict=True)
        arguments: list[SSAValue] = []
        for operand, type_ in zip(op.resource_operands, self.original(op).operands, strict=False):
            is_resource = isinstance(type_, stream.ResourceType)
            arguments += (host_storage(operand, rewriter), *next(ranges)) if is_resource else (operand,)
        rewriter.replace(op, util.CallOp(op.callee.string_value(), arguments, op.result_types))


class InlineCommands(ConversionPattern):
    """A region of commands is its body. Running concurrent ones in order is one of their schedules."""

    def convert(
        self, op: stream.CmdExecuteOp | stream.CmdSerialOp | stream.CmdConcurrentOp, rewriter: PatternRewriter
    ) -> None:
        block = op.body.block
        if isinstance(block.last_op, stream.YieldOp):
            rewriter.erase(block.last_op)
        rewriter.inline_block(block, InsertPoint.before(op), op.operands[: len(block.args)])
        rewriter.replace(op, [], [reached(rewriter) for _ in op.results])


PATTERNS = [DropCacheHint, LowerFill, LowerCopy, LowerDispatch, LowerFunction, LowerCall, InlineCommands]
