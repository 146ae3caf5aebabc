"""`stream-verify-async-access-ranges`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, SSAValue
from xdsl.passes import ModulePass

from xdsl_streamhal.diagnostics import PassError, error_at
from xdsl_streamhal.dialects.stream.base import StreamOp
from xdsl_streamhal.dialects.stream.traits import AccessRange
from xdsl_streamhal.upstream.constants import constant_integer


def _exceeds(value: int | None, limit: int | None) -> bool:
    return value is not None and limit is not None and value > limit


def _fault(start: int | None, end: int | None, length: int | None, size: int | None) -> str | None:
    """The first thing that is wrong with a range, as far as its numbers are known."""
    faults = {
        "start > end": _exceeds(start, end),
        "length > end": _exceeds(length, end),
        "start + length != end": start is not None and length is not None and end not in (None, start + length),
        "start > resource size": _exceeds(start, size),
        "length > resource size": _exceeds(length, size),
        "end > resource size": _exceeds(end, size),
    }
    return next((text for text, holds in faults.items() if holds), None)


def _numbers(access: AccessRange) -> list[int | None]:
    values = (access.start, access.end, access.length, access.resource_size)
    return [None if value is None else constant_integer(value) for value in values]


def _name(value: SSAValue) -> str:
    if value.name_hint:
        return f"%{value.name_hint}"
    return f"%arg{value.index}" if isinstance(value, BlockArgument) else f"from '{getattr(value.owner, 'name', '')}'"


def _messages(op: StreamOp) -> Iterator[str]:
    for access in op.access_ranges():
        if fault := _fault(*(numbers := _numbers(access))):
            start, end, length, size = ("?" if number is None else number for number in numbers)
            kinds = "|".join(str(kind.name).title() for kind in access.access)
            resource = _name(access.resource)
            span = f"[{start} to {end} for {length}]"
            yield f"has invalid {kinds} access range {span} of resource {resource} with size {size}; {fault}"


@dataclass(frozen=True)
class VerifyAccessRangesPass(ModulePass):
    """Verifies that constant ranges are consistent, and lie within their resources."""

    name = "stream-verify-async-access-ranges"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        ops = (each for each in op.walk() if isinstance(each, StreamOp))
        if errors := [error_at(each, f"'{each.name}' op {message}") for each in ops for message in _messages(each)]:
            raise PassError(*errors)
