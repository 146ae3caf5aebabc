"""The threads that a kernel is meant for."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

from xdsl.dialects import cf, scf
from xdsl.ir import Operation, SSAValue
from xdsl.traits import IsTerminator

from xdsl_streamhal.analysis.gpu.foralls import level_of
from xdsl_streamhal.analysis.other_phases import THREAD_OPS
from xdsl_streamhal.analysis.resources.aliases import may_be_private
from xdsl_streamhal.analysis.symbols import function_around
from xdsl_streamhal.diagnostics import CallError
from xdsl_streamhal.dialects.iree_codegen import DispatchConfigOp, InnerTiledOp, TranslationInfoAttr
from xdsl_streamhal.dialects.iree_gpu import Intrinsic
from xdsl_streamhal.dialects.vector_ext import Layout, ToLayoutOp
from xdsl_streamhal.upstream.gpu import is_power_of_two
from xdsl_streamhal.upstream.scf import ForallOp

TRANSLATION_INFO = "translation_info"
DEFAULT_SUBGROUP_SIZE = 32
MAX_THREADS = 1 << 16
_DIFFER_BY_THREAD = THREAD_OPS - {"gpu.block_dim", "gpu.num_subgroups", "gpu.subgroup_size"}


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

    def lack_for(self, intrinsic: Intrinsic) -> str | None:
        """Why these threads cannot run the matrix instruction."""
        if not intrinsic.fragments:
            return f"{intrinsic.name} does not say which lane holds which element"
        if intrinsic.lanes != self.subgroup_size:
            return (
                f"{intrinsic.name} needs a subgroup size of {intrinsic.lanes}, but the kernel has {self.subgroup_size}"
            )
        if self.threads % intrinsic.lanes:
            return f"{intrinsic.name} needs whole subgroups of {intrinsic.lanes}, but there are {self.threads} threads"
        return None


def declared_sizes(function: Operation) -> tuple[tuple[int, int, int] | None, int | None]:
    """The workgroup size and the subgroup size in the function's `translation_info`, or later its `dispatch_config`."""
    info = function.attributes.get(TRANSLATION_INFO)
    if info is None and (config := DispatchConfigOp.of(function)) and config.workgroup_size is not None:
        lanes = config.subgroup_size.value.data if config.subgroup_size is not None else None
        return three_sizes("a workgroup size", config.workgroup_size.get_values()), lanes
    if not isinstance(info, TranslationInfoAttr):
        return None, None
    return three_sizes("a workgroup size", info.workgroup_size) if info.workgroup_size else None, info.subgroup_size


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
            found.setdefault(function_around(anchor), anchor)
    return found


def differs_by_thread(op: Operation) -> bool:
    """Whether the op's results, or the indices that it gives its body, depend on the thread that runs it."""
    if isinstance(op, InnerTiledOp):
        return op.is_distributed
    return op.name in _DIFFER_BY_THREAD or level_of(op) not in (None, "workgroup")


def uses_threads(function: Operation) -> bool:
    """Whether some of its code is written for a single thread."""
    return any(map(differs_by_thread, function.walk()))


def control_values(op: Operation) -> Sequence[SSAValue]:
    """The values that decide which of the op's blocks run, and how often."""
    if isinstance(op, scf.ForOp):
        return op.lb, op.ub, op.step
    if isinstance(op, ForallOp):
        return (*op.operands, *(op.region.block.args if differs_by_thread(op) else ()))
    if isinstance(op, scf.IfOp | scf.IndexSwitchOp):
        return op.operands
    ends = (block.last_op for region in op.regions for block in region.blocks)
    return [end.operands[0] for end in ends if isinstance(end, scf.ConditionOp | cf.ConditionalBranchOp | cf.SwitchOp)]


def thread_dependent_values(function: Operation, arguments: Sequence[SSAValue] = ()) -> set[SSAValue]:
    """The values that may differ between threads, if of the function's arguments only these do."""
    pending: list[SSAValue] = [
        result
        for op in function.walk()
        if differs_by_thread(op) or "callee" in op.properties or any(map(may_be_private, op.operands))
        for result in (op.region.block.args if isinstance(op, ForallOp) else op.results)
    ]
    pending += arguments
    found = set(pending)
    while pending:
        value = pending.pop()
        for user in (use.operation for use in value.uses):
            holder = (user.parent_op() if user.has_trait(IsTerminator) else None) or user
            reached = [each for region in holder.regions for block in region.blocks for each in block.args]
            if isinstance(holder, scf.ForOp) and value not in control_values(holder):
                del reached[0]
            elif holder is function:
                del reached[: len(function.regions[0].blocks[0].args)]
            pending += {*reached, *holder.results} - found
            found.update(reached, holder.results)
    return found


def checked_grid(grid: Sequence[int]) -> tuple[int, int, int]:
    try:
        return three_sizes("a grid", grid)
    except ValueError as error:
        raise CallError(str(error)) from None
