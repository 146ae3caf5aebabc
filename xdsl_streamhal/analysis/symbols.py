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


def function_around(op: Operation) -> Operation:
    """The function or the initializer that the op is, or stands in. Outside any, the outermost op."""
    while op.get_attr_or_prop("function_type") is None and op.name != "util.initializer" and (parent := op.parent_op()):
        op = parent
    return op


def qualified_name(op: Operation) -> str:
    """The op's name after those of the symbols that hold it, below the outermost module."""
    parent = op.parent_op()
    outer = qualified_name(parent) if parent and parent.parent_op() else ""
    return "::".join(filter(None, (outer, symbol_name(op))))
