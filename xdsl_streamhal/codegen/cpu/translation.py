"""A kernel or a host function as LLVM IR, with what a loader must know of it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.ir import Operation

from xdsl_streamhal.codegen.artifact import Reference, SiteKind
from xdsl_streamhal.codegen.cpu.llvm.builder import Module


class SiteOrigin(NamedTuple):
    op: Operation
    callers: tuple[Operation, ...]
    kind: SiteKind
    problem: str
    known_slots: tuple[int | None, ...]


@dataclass
class Translation:
    module: Module = field(default_factory=Module)
    environment: list[Reference] = field(default_factory=list[Reference])
    sites: list[SiteOrigin] = field(default_factory=list[SiteOrigin])
    stores_memory: bool = False
