"""How native functions call each other.

Every kernel and host function is `status(slots, environment)`. `slots` points to 64-bit words that hold the arguments,
and that the results overwrite. `environment` points to words that belong to one loaded program.
"""

from enum import IntEnum, StrEnum, auto
from typing import NamedTuple

VERSION = 4
"""Goes up whenever saved artifacts no longer fit this file, the runtime's functions or their own format."""

ENTRY = "entry"
"""The name of the function that a module is there for, until the compiler gives it a symbol."""

WORD_BYTES = 8
MAX_RANK = 8


class ExitStatus(IntEnum):
    DONE = 0
    RAISED = 1
    """A hook has failed, and knows why."""
    DECLINED = 2
    """A check failed, and what the kernel reads is unchanged. The caller hands the launch to its site."""


class BufferSlot(IntEnum):
    """The slots of a buffer, a resource or a binding."""

    DATA = 0
    SIZE = 1
    """In bytes; `NULL_SIZE` for a null buffer, which so fails every range check."""
    OWNER = 2
    """The counted block that keeps the data alive, or 0 if it lives as long as the program."""
    FLAGS = 3


class ViewSlot(IntEnum):
    """The slots that a buffer view has after those of its buffer."""

    ELEMENT_TYPE = 4
    ENCODING = 5
    RANK = 6
    DIMS = 7


NULL_SIZE = -1
BUFFER_SLOTS = len(BufferSlot)
VIEW_SLOTS = ViewSlot.DIMS + MAX_RANK

READ_ONLY = 1
CONSTANT = 2
"""The contents stay the same as long as the program lives, so they may be packed once."""


class SlotKind(StrEnum):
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


class SlotType(NamedTuple):
    kind: SlotKind
    element: str = ""
    """Of a scalar, as MLIR spells it."""


def null_slots(kind: SlotKind) -> list[int]:
    """A null buffer or view, or a zero."""
    slots = [0] * kind.slots
    if kind.is_counted:
        slots[BufferSlot.SIZE] = NULL_SIZE
    if kind is SlotKind.VIEW:
        slots[ViewSlot.RANK] = NULL_SIZE
    return slots
