"""Errors of a running program, before they have a place."""

from xdsl_streamhal.diagnostics import Fault


def cause_of(error: Exception) -> BaseException | None:
    """What a traceback should show before the diagnostic. A fault itself adds nothing to it."""
    return error.__cause__ if isinstance(error, Fault) else error


def out_of_bounds(offset: int, length: int, size: int) -> Fault:
    return Fault(f"out of bounds: {length} bytes at offset {offset} of a buffer of {size} bytes")


def index_out_of_bounds(index: int, dimension: int, size: int) -> Fault:
    return Fault(f"out of bounds: index {index} in dimension {dimension} of size {size}")


def null_value(what: str = "buffer") -> Fault:
    return Fault(f"the {what} is null")


def division_by_zero() -> Fault:
    return Fault("integer division by zero")


def read_only_write() -> Fault:
    return Fault("write to read-only memory")
