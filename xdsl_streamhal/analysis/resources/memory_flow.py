"""Where the bytes of a buffer go: through views, regions, calls, globals and kernels, in every phase."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from xdsl.dialects.builtin import FixedBitwidthType, IndexType, SymbolRefAttr, TensorType, VectorType
from xdsl.ir import Operation, SSAValue, Use

from xdsl_streamhal.analysis.kernels import TARGET_ATTRIBUTE
from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.dialects import stream, util
from xdsl_streamhal.upstream.core.symbols import find_symbol


class Step(NamedTuple):
    """From one name of some bytes to the next."""

    value: SSAValue
    offset: SSAValue | int | None = 0
    """Where the part that goes on starts; None if that is not known."""
    length: SSAValue | None = None
    target_offset: SSAValue | int = 0
    """Where in `value` it arrives."""
    is_copy: bool = False
    call: Operation | None = None
    """The call or dispatch by which the step enters a function."""


class Fate(NamedTuple):
    is_written: bool
    is_kept: bool
    """A global may refer to the memory afterwards."""


def _twins(*names: str) -> list[str]:
    return [f"{dialect}.{name}" for dialect in ("hal", "hal_inline") for name in names]


def _ops(prefix: str, names: str) -> list[str]:
    return [f"{prefix}.{name}" for name in names.split()]


_READERS = {
    *("iree_tensor_ext.dispatch.tensor.load", "bufferization.to_tensor", "memref.dim", "memref.load"),
    *("hal.buffer.load", "hal.buffer.assert", *_twins("buffer.length")),
    *_twins(*_ops("buffer_view", "assert dim rank element_type encoding_type trace")),
    *_ops("vector", "load gather maskedload transfer_read"),
    *_ops("util", "cmp.eq cmp.ne list.size string.format"),
    *_ops("util.buffer", "load size compare hash dealloc"),
    *_ops("stream.resource", "load size dealloca retain release is_terminal"),
    *_ops("stream.cmd", "flush invalidate discard"),
    *_ops("stream", "tensor.load tensor.trace async.load"),
    *_ops("check", "expect_all_true expect_eq expect_eq_const expect_almost_eq expect_almost_eq_const"),
}
_RENAMINGS = {
    *("arith.select", "builtin.unrealized_conversion_cast", "flow.dispatch.tie_shape", "hal_inline.buffer.storage"),
    *_twins("buffer_view.buffer"),
    *_ops("util", "buffer.storage cast list.get switch"),
    *_ops("memref", "assume_alignment cast collapse_shape expand_shape reinterpret_cast subview"),
    *_ops("stream", "tensor.import tensor.export timepoint.barrier async.barrier async.cast async.transfer"),
}
_PARTS: dict[str, tuple[str, str | None]] = {
    **dict.fromkeys(_ops("stream.resource", "subview try_map"), ("source_offset", "result_size")),
    **dict.fromkeys(_twins("buffer.subspan"), ("source_offset", "length")),
    **dict.fromkeys(_twins("buffer_view.create"), ("source_offset", "source_length")),
    "stream.file.constant": ("source_offset", "source_length"),
    "stream.binding.subspan": ("byte_offset", None),
    "util.buffer.subspan": ("source_offset", "result_size"),
    "hal_inline.buffer.wrap": ("offset", "length"),
    "memref.view": ("byte_shift", None),
}
_COPIED_PARTS = {
    **dict.fromkeys(("util.buffer.slice", "stream.async.slice"), ("source_offset", "result_size")),
    "hal_inline.buffer.allocate.initialized": ("offset", "length"),
}
_COPIES = {"util.buffer.copy", "stream.cmd.copy", "stream.file.read", "stream.file.write"}
_VALUE_OPS = {
    *_ops("stream.async", "clone copy fill store update"),
    *_ops("stream.tensor", "clone fill slice store update"),
}
"""Resources are values to these: they leave their operands as they are."""
_REGIONS = {"stream.cmd.execute", "stream.async.execute", "stream.async.concurrent"}
_CONSTANTS = ("util.buffer.constant", "io_parameters.load")
_CALLS = ("util.call", "func.call")
_DISPATCHES = (stream.CmdDispatchOp, stream.AsyncDispatchOp, stream.TensorDispatchOp)


def has_memory(value: SSAValue) -> bool:
    is_plain = isinstance(value.type, FixedBitwidthType | IndexType | TensorType | VectorType)
    return not is_plain and value.type.name not in ("complex", "stream.timepoint", "hal.fence", "hal.device")


def entry_arguments(call: Any) -> Sequence[SSAValue] | None:
    """The arguments of the function that a call or a dispatch runs, if it has a body."""
    is_dispatch = isinstance(call, _DISPATCHES)
    symbol = call.attributes.get(TARGET_ATTRIBUTE, call.entry_points.data[0]) if is_dispatch else call.callee
    callee = find_symbol(call, symbol) if isinstance(symbol, SymbolRefAttr) else None
    if isinstance(callee, stream.ExecutableExportOp):
        callee = callee.function()
    entry = callee.regions[0].first_block if callee and callee.regions else None
    return entry.args if entry else None


def passed_values(call: Any) -> dict[SSAValue, SSAValue]:
    """The operand of a call or a dispatch that each argument of its function gets."""
    arguments = entry_arguments(call) or ()
    if not isinstance(call, _DISPATCHES):
        return dict(zip(arguments, call.operands, strict=False))
    operands = call.operands[len(call.workload) :]
    if isinstance(call, stream.CmdDispatchOp):
        operands = (*call.uniform_operands, *call.resources)
    elif isinstance(call, stream.AsyncDispatchOp | stream.TensorDispatchOp):
        operands = call.resource_operands if isinstance(call, stream.AsyncDispatchOp) else call.mixed_operands
    scalars = [each for each in operands if not has_memory(each)]
    scalars = [*call.workload, *scalars] if TARGET_ATTRIBUTE in call.attributes else scalars
    passed = dict(zip((each for each in arguments if not has_memory(each)), scalars, strict=False))
    return passed | dict(zip(filter(has_memory, arguments), filter(has_memory, operands), strict=False))


class MemoryFlow:
    """Answers for one module, which must not change."""

    def __init__(self, module: Operation) -> None:
        self._module = module
        self._fates: dict[SSAValue, Fate] = {}

    def may_be_written(self, value: SSAValue) -> bool:
        """False only if every use of the memory, through all its aliases, is known to read it."""
        return self.fate(value).is_written

    def fate(self, value: SSAValue) -> Fate:
        if value not in self._fates:
            self._fates[value] = self._follow(value) if has_memory(value) else Fate(False, False)
        return self._fates[value]

    def _follow(self, value: SSAValue) -> Fate:
        is_kept = False
        pending: list[tuple[SSAValue, Operation | None]] = [(value, None)]
        seen = set(pending)
        while pending:
            value, call = pending.pop()
            for use in value.uses:
                if (steps := self.steps(use, call)) is None:
                    return Fate(True, True)
                is_kept |= use.operation.name == "util.global.store"
                for step in steps:
                    onward = step.value, step.call or (call if stays_in_call(use) else None)
                    if not step.is_copy and onward not in seen:
                        seen.add(onward)
                        pending.append(onward)
        return Fate(False, is_kept)

    @cached_property
    def globals_of_constants(self) -> set[str]:
        """The globals that are given the very memory of a literal or of a loaded parameter."""
        values = [each for op in host_ops(self._module) if op.name in _CONSTANTS for each in op.results]
        seen, names = set(values), set[str]()
        for use in (use for value in values for use in value.uses):
            if isinstance(use.operation, util.GlobalStoreOp):
                names.add(use.operation.global_.string_value())
            onward = {step.value for step in self.steps(use, None) or () if not step.is_copy} - seen
            seen |= onward
            values += onward
        return names

    def steps(self, use: Use, call: Operation | None) -> list[Step] | None:
        """Where a use leads, within `call` if that is known. None if it may write, or nothing is known of the op."""
        steps = self._steps(use.operation, use.index, call)
        return steps and [each for each in steps if has_memory(each.value)]

    def _steps(self, op: Any, index: int, call: Operation | None) -> list[Step] | None:
        name = op.name
        if name in _READERS:
            return []
        if name in _RENAMINGS:
            return None if getattr(op, "consume", None) else [*map(Step, op.results)]
        if part := _PARTS.get(name) or _COPIED_PARTS.get(name):
            offset, length = (None if field is None else getattr(op, field) for field in part)
            return [Step(each, offset, length, is_copy=name in _COPIED_PARTS) for each in op.results]
        if name in _COPIES:
            return [Step(op.target, op.source_offset, op.length, op.target_offset, True)] if index == 0 else None
        if name in _VALUE_OPS:
            return [Step(op.results[0], 0 if name.endswith("clone") else None, is_copy=True)]
        if name == "stream.tensor.encode":
            return []
        if name in ("stream.timepoint.await", "util.optimization_barrier"):
            return [Step(op.results[index])]
        if name in _REGIONS:
            return [Step(op.body.block.args[index])]
        if name in _CALLS:
            arguments = entry_arguments(op)
            return None if arguments is None else [Step(arguments[index], call=op)]
        if isinstance(op, _DISPATCHES):
            return _into_kernel(op, op.operands[index])
        if name in ("util.return", "func.return"):
            callers = [call] if call else self._users[symbol_name(op.parent_op())]
            return [Step(each.results[index]) for each in callers if each.name in _CALLS and index < len(each.results)]
        if name == "util.global.store":
            users = self._users[op.global_.string_value()]
            is_addressed = any(each.name == "util.global.address" for each in users)
            return None if is_addressed else [Step(each.results[0]) for each in users if each.name not in _CALLS]
        if "parameter" in name:
            return _parameter_steps(op, op.operands[index])
        successors = _successors(op, index)
        return None if successors is None else [*map(Step, successors)]

    @cached_property
    def _users(self) -> dict[str, list[Operation]]:
        """The calls of each function, and the ops that load each global or take its address."""
        users: dict[str, list[Operation]] = defaultdict(list)
        for op in host_ops(self._module):
            if op.name in _CALLS:
                users[op.callee.string_value()].append(op)
            elif op.name in ("util.global.load", "util.global.address"):
                users[op.global_.string_value()].append(op)
        return users


def stays_in_call(use: Use) -> bool:
    return use.operation.name not in ("util.return", "func.return", "util.global.store")


def host_ops(module: Operation) -> Iterator[Any]:
    for top in module.regions[0].ops:
        if not isinstance(top, stream.ExecutableOp):
            yield from top.walk()


def _into_kernel(op: Any, operand: SSAValue) -> list[Step] | None:
    is_command = isinstance(op, stream.CmdDispatchOp)
    operands = op.resources if is_command else getattr(op, "mixed_operands", None) or op.resource_operands
    resources, bindings = [*filter(has_memory, operands)], [*filter(has_memory, entry_arguments(op) or ())]
    if len(bindings) < len(resources):
        return None
    prefix = "resource" if is_command else "resource_operand"
    offsets, lengths = (getattr(op, f"{prefix}_{field}", None) for field in ("offsets", "lengths"))
    # Where resources are values, a kernel that writes to a tied operand gets a copy of it.
    tied = [] if is_command else [(operands[at], op.results[n]) for n, at in enumerate(op.tie_indices()) if at >= 0]
    results = [Step(result, is_copy=True) for source, result in tied if source is operand]
    return results + [
        Step(bindings[n], offsets[n] if offsets else 0, lengths[n] if lengths else None, 0, bool(results), op)
        for n, resource in enumerate(resources)
        if resource is operand
    ]


def _parameter_steps(op: Any, operand: SSAValue) -> list[Step] | None:
    """Scopes, keys and what goes into a parameter are read."""
    if any(getattr(op, field, None) is operand for field in ("target", "target_buffer")):
        return None
    return [*map(Step, op.results)] if getattr(op, "source", None) is operand else []


def _successors(op: Any, index: int) -> list[SSAValue] | None:
    """The values that an operand of a branch, a loop or a terminator becomes."""
    parent = op.parent_op()
    if op.name == "cf.br":
        return [op.successor.args[index]]
    if op.name == "cf.cond_br":
        return [(*op.then_block.args, *op.else_block.args)[index - 1]]
    if op.name == "scf.for":
        return [op.body.block.args[index - 2], op.results[index - 3]]
    if op.name == "scf.while":
        return [op.before_region.block.args[index]]
    if op.name == "scf.condition":
        return [parent.after_region.block.args[index - 1], parent.results[index - 1]]
    if op.name == "scf.yield" and parent.name == "scf.while":
        return [parent.before_region.block.args[index]]
    if op.name == "scf.yield" and parent.name == "scf.for":
        return [parent.body.block.args[index + 1], parent.results[index]]
    return [parent.results[index]] if op.name in ("scf.yield", "stream.yield") else None
