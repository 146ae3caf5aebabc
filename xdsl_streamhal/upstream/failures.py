"""Ties the exceptions that pass through xDSL to the op at which they were raised."""

import struct

from xdsl.ir import Operation
from xdsl.utils.exceptions import DiagnosticException

_FAILING_OP = "_streamhal_failing_op"
_LONGEST_MESSAGE = 600


def failing_op(error: BaseException) -> Operation | None:
    """The op that was being verified or rewritten when `error` was raised, if there was one."""
    return vars(error).get(_FAILING_OP)


def blame(op: Operation, error: BaseException) -> None:
    vars(error).setdefault(_FAILING_OP, op)


def cause_of(error: BaseException) -> str:
    """The reason for an exception of xDSL's, as one line of bounded length."""
    if isinstance(error, RecursionError):
        return "the IR is nested too deeply"
    if isinstance(error, MemoryError):
        return "out of memory"
    if isinstance(error, struct.error):
        return "has a number that is out of range for its type"
    text = " ".join(str(error).split())
    # Some verifiers of xDSL's raise a plain `Exception`.
    is_worded = type(error) is Exception or isinstance(error, DiagnosticException | ValueError | NotImplementedError)
    if not is_worded or not text:
        text = f"is malformed ({type(error).__name__}{': ' if text else ''}{text})"
    return shortened(text)


def shortened(message: str) -> str:
    """xDSL's messages quote attributes, which can hold megabytes of constants."""
    half = _LONGEST_MESSAGE // 2
    return message if len(message) <= _LONGEST_MESSAGE else f"{message[:half]} ... {message[-half:]}"
