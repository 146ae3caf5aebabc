"""A kernel or a host function as LLVM IR, with what a loader or an export must know of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.ir import Operation

from xdsl_streamhal.codegen.artifact import Reference, SiteKind
from xdsl_streamhal.codegen.cpu.addresses import Address, Provenance
from xdsl_streamhal.codegen.cpu.kernel.expressions import Expr
from xdsl_streamhal.codegen.cpu.kernel.program import Array
from xdsl_streamhal.codegen.cpu.llvm.builder import Module, Value


class SiteOrigin(NamedTuple):
    op: Operation
    callers: tuple[Operation, ...]
    kind: SiteKind
    problem: str
    known_slots: tuple[int | None, ...] | None
    """None where the hook gets no operands."""


class Kept(NamedTuple):
    """Something that a kernel makes of constants at its first launch."""

    word: int
    """The head of its list in the environment."""
    sources: Sequence[Array]
    size: Expr
    target: Array | None = None
    """The temporary that it stands in for. None for a packed operand."""


@dataclass
class KernelFootprint:
    """The memory that a kernel uses, in terms of its arguments."""

    inputs: Sequence[Array]
    outputs: Sequence[Array]
    temporaries: Sequence[Array]
    in_place: set[tuple[Array, Array]] = field(default_factory=set)
    """An input that overlaps an output is copied, unless the two are such a pair and start at one address."""
    scratch: list[Expr] = field(default_factory=list)
    """For each job on the thread pool, the bytes of each thread."""
    reads: list[tuple[Array, int | None]] = field(default_factory=list)
    """With a word, the array is read there only to make what is kept under that word."""
    kept: list[Kept] = field(default_factory=list)


@dataclass
class Glue:
    """What a host function does with memory. A value is its slots."""

    arguments: Sequence[Sequence[Value]] = ()
    results: Sequence[Sequence[Value]] = ()
    constants: list[Provenance] = field(default_factory=list)
    launches: list[tuple[str, Sequence[Sequence[Value]]]] = field(default_factory=list)
    allocations: list[tuple[int | None, bool]] = field(default_factory=list)
    """The size of each, and whether it is in a loop."""
    carriers: int = 0
    """How many other places hold a block, such as the arguments of loops."""

    @staticmethod
    def memory_of(value: Sequence[Value]) -> Provenance | None:
        return value[0].provenance if value and isinstance(value[0], Address) else None


@dataclass
class Translation:
    module: Module = field(default_factory=Module)
    environment: list[Reference] = field(default_factory=list[Reference])
    sites: list[SiteOrigin] = field(default_factory=list[SiteOrigin])
    stores_memory: bool = False
    footprints: list[KernelFootprint] = field(default_factory=list[KernelFootprint])
    """Of a kernel, one for each way in which it may run."""
    glue: Glue = field(default_factory=Glue)
