"""The queue and the device that an op's affinity names."""

from __future__ import annotations

from xdsl.ir import Operation

from xdsl_streamhal.analysis.affinities import affinity_of
from xdsl_streamhal.dialects.hal.affinities import device_queues

DEFAULT_DEVICE = "device"


def queue_of(op: Operation | None) -> str:
    """`gpu`, or `gpu[1]` for one of its queues, from the op's own affinity or the nearest one around it."""
    choices = device_queues(affinity_of(op))
    queues = next((str(each.queues) for each in choices if each.queues), "")
    return ("+".join(each.device.data for each in choices) or DEFAULT_DEVICE) + queues


def device_of(queue: str) -> str:
    return queue.partition("[")[0]
