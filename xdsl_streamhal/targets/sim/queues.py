"""The queue and the device that an op's affinity names."""

from __future__ import annotations

import re

from xdsl.ir import Operation

from xdsl_streamhal.analysis.affinities import affinity_of

DEFAULT_DEVICE = "device"

_SYMBOL = re.compile(r"@([\w$.]+)")


def queue_of(op: Operation | None) -> str:
    """`gpu`, or `gpu[1]` for one of its queues, from the op's own affinity or the nearest one around it."""
    text = str(affinity_of(op))
    queues = re.search(r"\[[\d, ]+\]", text)
    return ("+".join(_SYMBOL.findall(text)) or DEFAULT_DEVICE) + (queues[0] if queues else "")


def device_of(queue: str) -> str:
    return queue.partition("[")[0]
