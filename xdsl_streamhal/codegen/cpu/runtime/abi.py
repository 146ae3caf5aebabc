"""How native functions call each other.

Every kernel and host function is `status(slots, environment)`. `slots` points to 64-bit words that hold the arguments,
and that the results overwrite. `environment` points to words that belong to one loaded program.
"""

from enum import IntEnum

ENTRY = "entry"
"""The name of the function that a compiled module is there for."""

WORD_BYTES = 8
MAX_RANK = 8


class ExitStatus(IntEnum):
    DONE = 0
    RAISED = 1
    """A Python exception is pending."""
    DECLINED = 2
    """A check failed, and what the kernel reads is unchanged. The interpreter takes over, and names the fault."""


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
