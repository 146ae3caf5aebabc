"""Finding the size of a resource, for the ops that a pass puts beside its user."""

from __future__ import annotations

from xdsl.builder import Builder
from xdsl.ir import Operation, SSAValue

from xdsl_streamhal.dialects import stream
from xdsl_streamhal.dialects.common.arguments import SizedValue, size_of
from xdsl_streamhal.dialects.stream.base import StreamOp


def sized_for(user: Operation, resource: SSAValue, builder: Builder) -> SizedValue:
    """Sizes do not travel through calls and loops, so where neither end tells, the resource is asked."""
    ranges = user.access_ranges() if isinstance(user, StreamOp) else ()
    size = size_of(resource) or next((each.resource_size for each in ranges if each.resource is resource), None)
    return SizedValue(resource, size or builder.insert(stream.ResourceSizeOp(resource)).result)
