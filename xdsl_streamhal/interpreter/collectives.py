"""Collectives among one device, where each is a copy. More devices are refused."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation

from xdsl_streamhal.diagnostics import Fault, note_at
from xdsl_streamhal.dialects import stream
from xdsl_streamhal.interpreter.buffers import Buffer, Device
from xdsl_streamhal.interpreter.machine import Machine

SINGLE_DEVICE_CHANNEL = Device("channel")


def check_single_device(machine: Machine, create: Operation, count: int) -> None:
    if count > 1:
        users = (
            op for op in machine.module.walk() if isinstance(op, stream.CmdCollectiveOp | stream.AsyncCollectiveOp)
        )
        raise Fault(
            f"collectives on more than one device are not supported: '{create.name}' asks for {count} participants",
            *(note_at(op, f"'{op.name}' {op.op.data.kind} cannot run on such a channel") for op in users),
        )


def run_collective(collective: stream.CollectiveAttr, buffers: Sequence[Buffer]) -> None:
    """`buffers` holds what is sent, then where it is received."""
    kind = collective.data.kind
    if kind in ("send", "recv") or len(buffers) != 2:
        raise Fault(f"collectives on more than one device are not supported: '{kind}' needs a second one")
    source, target = buffers
    target.subspan(0, len(source)).copy_from(source)
