"""Ties the exceptions that pass through xDSL to the op at which they were raised."""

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
    text = " ".join(str(error).split())
    if not isinstance(error, DiagnosticException | ValueError | NotImplementedError) or not text:
        text = f"is malformed ({type(error).__name__}{': ' if text else ''}{text})"
    return shortened(text)


def shortened(message: str) -> str:
    """xDSL's messages quote attributes, which can hold megabytes of constants."""
    half = _LONGEST_MESSAGE // 2
    return message if len(message) <= _LONGEST_MESSAGE else f"{message[:half]} ... {message[-half:]}"
