"""The functions that the runtime and compiled code call, but leave to whoever links them."""

from __future__ import annotations

from xdsl_streamhal.codegen.cpu.llvm.builder import Function, Operand, Value
from xdsl_streamhal.codegen.cpu.llvm.types import I32, VOID

POLL, SITE, DROP = "streamhal_hook_poll", "streamhal_hook_site", "streamhal_hook_drop"


def poll(function: Function) -> Value:
    """Called often during long work, on the caller's thread. Any status but `DONE` stops the call."""
    return function.call(POLL, I32)


def reach_site(context: Value, number: Operand, slots: Value) -> Value:
    """Hands over a site's operands, which its results overwrite. Any status but `DONE` stops the call."""
    return context.function.call(SITE, I32, context, number, slots)


def drop(keeper: Value) -> None:
    """The block that had this as its keeper is no longer in use."""
    keeper.function.call(DROP, VOID, keeper)
