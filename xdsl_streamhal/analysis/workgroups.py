"""The threads that a kernel is meant for."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

from xdsl.ir import Operation

from xdsl_streamhal.dialects.vector_ext import Layout, ToLayoutOp
from xdsl_streamhal.upstream.gpu import is_power_of_two

TRANSLATION_INFO = "translation_info"
DEFAULT_SUBGROUP_SIZE = 32
MAX_THREADS = 1 << 16

SIZE_FIELD = re.compile(r"\s*\bworkgroup_size\s*=\s*\[([^]]*)]")
SUBGROUP_FIELD = re.compile(r"\s*\bsubgroup_size\s*=\s*(-?\d+)")


def three_sizes(what: str, sizes: int | Sequence[int]) -> tuple[int, int, int]:
    """Sizes along x, y and z, of which the last may be left out. Raises ValueError."""
    given = list(sizes) if isinstance(sizes, Sequence) else [sizes]
    if not 1 <= len(given) <= 3 or not all(isinstance(each, Integral) and each > 0 for each in given):
        raise ValueError(f"{what} is one to three positive integers, not {given}")
    x, y, z = map(int, (*given, 1, 1)[:3])
    return x, y, z


@dataclass(frozen=True)
class WorkgroupShape:
    """Threads are numbered along x first, and consecutive threads form a subgroup."""

    size: tuple[int, int, int]
    subgroup_size: int = DEFAULT_SUBGROUP_SIZE

    def __post_init__(self) -> None:
        if not is_power_of_two(self.subgroup_size):
            raise ValueError(f"the subgroup size {self.subgroup_size} is not a power of two")
        if self.threads > MAX_THREADS:
            raise ValueError(f"too many threads: a workgroup may have {MAX_THREADS}, not {self.threads}")

    @property
    def threads(self) -> int:
        return math.prod(self.size)

    @property
    def lanes(self) -> int:
        return min(self.threads, self.subgroup_size)

    @property
    def subgroups(self) -> int:
        return -(-self.threads // self.subgroup_size)

    def __str__(self) -> str:
        return f"{'x'.join(map(str, self.size))} threads in subgroups of {self.subgroup_size}"

    def misfit(self, layout: Layout) -> str | None:
        """Why these threads cannot hold a vector in the layout."""
        subgroups, lanes = layout.span()
        if clash := layout.clash():
            return clash
        if self.threads % self.lanes or not is_power_of_two(self.lanes):
            return f"the workgroup's {self.threads} threads do not fill whole subgroups of {self.subgroup_size}"
        if lanes > self.lanes:
            return f"it needs {lanes} lanes, but a subgroup has {self.lanes}"
        if subgroups > self.subgroups:
            return f"it needs {subgroups} subgroups, but the workgroup of {self} has {self.subgroups}"
        return None


def declared_sizes(function: Operation) -> tuple[tuple[int, int, int] | None, int | None]:
    """The workgroup size and the subgroup size in the function's `translation_info`. Raises ValueError."""
    # Its configuration, in braces, may use the same names.
    text = str(function.attributes.get(TRANSLATION_INFO, "")).partition("{")[0]
    size, subgroup_size = SIZE_FIELD.search(text), SUBGROUP_FIELD.search(text)
    sizes = [int(each) for each in re.findall(r"-?\d+", size[1])] if size else []
    return three_sizes("a workgroup size", sizes) if sizes else None, int(subgroup_size[1]) if subgroup_size else None


def workgroup_of(
    function: Operation, size: int | Sequence[int] | None = None, subgroup_size: int | None = None
) -> WorkgroupShape | None:
    """The given sizes, and the function's where none is given. Raises ValueError."""
    declared_size, declared_subgroup_size = declared_sizes(function)
    chosen = declared_size if size is None else three_sizes("a workgroup size", size)
    lanes = next(each for each in (subgroup_size, declared_subgroup_size, DEFAULT_SUBGROUP_SIZE) if each is not None)
    return WorkgroupShape(chosen, lanes) if chosen else None


def anchored_functions(module: Operation) -> dict[Operation, ToLayoutOp]:
    """The functions that hold anchors, each with its first. For an anchor outside any function, the module."""
    found: dict[Operation, ToLayoutOp] = {}
    for anchor in module.walk():
        if isinstance(anchor, ToLayoutOp):
            holder: Operation = anchor
            while holder.get_attr_or_prop("function_type") is None and (parent := holder.parent_op()):
                holder = parent
            found.setdefault(holder, anchor)
    return found
