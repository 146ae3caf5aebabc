"""Facts about symbols that passes and the interpreter both ask for."""

from __future__ import annotations

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation

KERNEL_ATTRIBUTE = "hal_inline.kernel"
"""Marks a function that was an export of an executable."""


def symbol_name(op: Operation) -> str:
    """The name that the op defines, or the empty string."""
    name = op.get_attr_or_prop("sym_name")
    return name.data if isinstance(name, StringAttr) else ""
