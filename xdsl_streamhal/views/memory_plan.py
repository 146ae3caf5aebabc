"""Which bytes of a slab each command uses, as a picture. It reads the IR, be it ours or IREE's."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from xdsl_streamhal.analysis.resources.calls import host_ops
from xdsl_streamhal.diagnostics import CallError, error_at
from xdsl_streamhal.dialects import stream
from xdsl_streamhal.dialects.stream.traits import Access
from xdsl_streamhal.dialects.stream.types import Lifetime, lifetime_of
from xdsl_streamhal.upstream.constants import constant_integer
from xdsl_streamhal.views.markup import Svg, escape

_WIDTH, _LABELS, _MARGIN, _ROW, _TOP = 900, 300, 16, 22, 28
_MOST_ROWS, _LONGEST_LABEL = 200, 44


class _Touch(NamedTuple):
    is_write: bool
    resource: SSAValue
    offset: SSAValue
    length: SSAValue


def _touches(op: Operation) -> list[_Touch]:
    if isinstance(op, stream.CmdDispatchOp):
        writes = (bool(each.value.data & Access.WRITE) for each in op.resource_accesses)
        return [*map(_Touch, writes, op.resources, op.resource_offsets, op.resource_lengths)]
    if isinstance(op, stream.CmdCopyOp):
        return [
            _Touch(False, op.source, op.source_offset, op.length),
            _Touch(True, op.target, op.target_offset, op.length),
        ]
    return [_Touch(True, op.target, op.target_offset, op.target_length)] if isinstance(op, stream.CmdFillOp) else []


def _slabs(module: ModuleOp) -> Iterator[tuple[int, SSAValue, stream.CmdExecuteOp]]:
    for op in (each for each in host_ops(module) if isinstance(each, stream.CmdExecuteOp)):
        for slab, size in zip(op.body.block.args, map(constant_integer, op.resource_operand_sizes), strict=True):
            if size and lifetime_of(slab) is Lifetime.TRANSIENT:
                yield size, slab, op


def show_memory_plan(module: ModuleOp) -> Svg:
    """For the largest slab of a module in the command phase: a row per command, with what it reads and writes."""
    if (largest := max(_slabs(module), key=lambda each: each[0], default=None)) is None:
        raise CallError(error_at(module, "there is no memory plan to show: no command uses a slab of a fixed size"))
    size, slab, region = largest
    commands, scale = [op for op in region.walk() if _touches(op)][:_MOST_ROWS], (_WIDTH - _LABELS - _MARGIN) / size
    height = _TOP + len(commands) * _ROW
    parts = [
        f'<line class="rule" x1="{x}" x2="{x}" y1="{_TOP - 6}" y2="{height}"/>'
        f'<text class="faint" x="{x}" y="{_TOP - 11}" text-anchor="{anchor}">{number:,} bytes</text>'
        for x, anchor, number in ((_LABELS, "start", 0), (_WIDTH - _MARGIN, "end", size))
    ]
    for row, op in enumerate(commands):
        y, name = _TOP + row * _ROW, op.name
        if isinstance(op, stream.CmdDispatchOp):
            name = op.entry_points.data[0].string_value().rpartition(".")[2]
        parts.append(f'<text x="8" y="{y + 12}">{escape(name[:_LONGEST_LABEL])}</text>')
        for is_write, resource, *ends in _touches(op):
            offset, length = map(constant_integer, ends)
            if resource is slab and offset is not None and length is not None:
                tooltip = f"{'writes' if is_write else 'reads'} {length:,} bytes at {offset:,}"
                box = f'x="{_LABELS + offset * scale:.1f}" y="{y}" width="{max(length * scale - 1, 1):.1f}" height="16"'
                parts.append(
                    f'<g><title>{tooltip}</title><rect class="bar {"wait" * (not is_write)}" {box} rx="3"/></g>'
                )
    title = "The slab of temporaries: what each command writes (solid) and reads (dashed)"
    parts.append(f'<text class="faint" x="8" y="{height + 16}">{title}</text>')
    return Svg("".join(parts), _WIDTH, height + 26, title)
