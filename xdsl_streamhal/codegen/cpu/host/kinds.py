"""The types that native host code has, and how many slots a value of each takes."""

from __future__ import annotations

from enum import Enum, auto
from functools import lru_cache

from xdsl.ir import Attribute

from xdsl_streamhal.codegen.cpu.frontend.scalars import scalar_type
from xdsl_streamhal.codegen.cpu.runtime.abi import BUFFER_SLOTS, VIEW_SLOTS


class SlotKind(Enum):
    SCALAR = auto()
    BUFFER = auto()
    VIEW = auto()
    FENCE = auto()
    """A buffer of one word, which says whether the fence is signalled."""
    TIMEPOINT = auto()
    """Work runs at once, so a timepoint holds nothing; nor does a device."""
    DEVICE = auto()

    @property
    def slots(self) -> int:
        return _SLOTS.get(self, 0)

    @property
    def is_counted(self) -> bool:
        """Whether its first slots are those of a buffer."""
        return self.slots >= BUFFER_SLOTS


_SLOTS = {SlotKind.SCALAR: 1, SlotKind.BUFFER: BUFFER_SLOTS, SlotKind.VIEW: VIEW_SLOTS, SlotKind.FENCE: BUFFER_SLOTS}
_KINDS = {
    **dict.fromkeys(("util.buffer", "hal.buffer", "stream.resource", "stream.binding", "stream.file"), SlotKind.BUFFER),
    "hal.buffer_view": SlotKind.VIEW,
    "hal.fence": SlotKind.FENCE,
    "stream.timepoint": SlotKind.TIMEPOINT,
    "hal.device": SlotKind.DEVICE,
}


@lru_cache(maxsize=256)
def find_kind(type: Attribute) -> SlotKind | None:
    return SlotKind.SCALAR if scalar_type(type) else _KINDS.get(type.name)


def kind_of(type: Attribute) -> SlotKind:
    kind = find_kind(type)
    assert kind is not None, f"{type} passed the check of coverage"
    return kind
