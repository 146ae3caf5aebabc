"""Where an op runs."""

from __future__ import annotations

from xdsl.ir import Attribute, Operation

_ATTRIBUTES = (
    "affinity",
    "execution_affinity",
    "target_affinity",
    "source_affinity",
    "stream.affinity",
    "stream.affinity.default",
)


def affinity_of(op: Operation | None) -> Attribute | None:
    """The op's own affinity, or that of the nearest op around it."""
    while op is not None:
        for name in _ATTRIBUTES:
            if (affinity := op.get_attr_or_prop(name)) is not None:
                return affinity
        op = op.parent_op()
    return None
