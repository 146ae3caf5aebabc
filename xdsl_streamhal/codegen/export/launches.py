"""What a launch reads and allocates, as far as its arguments are known before the program runs."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from xdsl_streamhal.codegen.cpu.addresses import Address, Provenance
from xdsl_streamhal.codegen.cpu.kernel.expressions import Expr, constant, substitute, walk
from xdsl_streamhal.codegen.cpu.kernel.program import Array
from xdsl_streamhal.codegen.cpu.llvm.builder import Value
from xdsl_streamhal.codegen.cpu.translation import Kept, KernelFootprint, Translation


class StoredBytes(NamedTuple):
    """Some bytes. None stands for what is not known."""

    provenance: Provenance | None
    start: int | None
    length: int | None

    @property
    def constant(self) -> str:
        return self.provenance.constant if self.provenance else ""

    def may_overlap(self, other: StoredBytes) -> bool:
        if (
            self.constant
            or other.constant
            or (self.provenance and other.provenance and self.provenance is not other.provenance)
        ):
            return False
        if self.start is None or self.length is None or other.start is None or other.length is None:
            return True
        return self.start < other.start + other.length and other.start < self.start + self.length


class KeptKey(NamedTuple):
    """Names something that a kernel makes of constants alone."""

    symbol: str
    word: int
    sources: tuple[tuple[str, int], ...]
    """The constants, and the places in them."""


class KnownArguments:
    def __init__(self, arguments: Sequence[Sequence[Value]]) -> None:
        self.arguments, self.slots = arguments, [slot for value in arguments for slot in value]

    def number(self, expr: Expr) -> int | None:
        """An address counts from the start of its memory."""
        arguments = {each: self.slots[each.detail] for each in walk(expr) if each.op == "argument"}
        numbers = {each: slot.start if isinstance(slot, Address) else slot.known for each, slot in arguments.items()}
        known = {each: constant(number, each.type) for each, number in numbers.items() if number is not None}
        return substitute(expr, known).known

    def extent(self, array: Array) -> StoredBytes:
        assert array.address is not None
        slots = (self.slots[each.detail] for each in walk(array.address) if each.op == "argument")
        provenances = [slot.provenance for slot in slots if isinstance(slot, Address)]
        if len(provenances) == 1:
            return StoredBytes(provenances[0], self.number(array.address), self.number(array.byte_length))
        for each in provenances:
            each.is_exposed = True
        return StoredBytes(None, None, self.number(array.byte_length))


class KnownLaunch(KnownArguments):
    def __init__(self, symbol: str, kernel: Translation, arguments: Sequence[Sequence[Value]]) -> None:
        super().__init__(arguments)
        self.symbol, self.kernel = symbol, kernel

    def keys(self) -> Iterator[tuple[KeptKey, Kept]]:
        for kept in (each for footprint in self.kernel.footprints for each in footprint.kept):
            extents = [self.extent(source) for source in kept.sources]
            sources = tuple((each.constant, each.start) for each in extents if each.constant and each.start is not None)
            if len(sources) == len(extents):
                yield KeptKey(self.symbol, kept.word, sources), kept

    def arrays_read(self, made: Collection[KeptKey]) -> set[Array]:
        """Those that the kernel still reads once it has these."""
        ready = {key.word for key, _ in self.keys() if key in made}
        return {array for each in self.kernel.footprints for array, word in each.reads if word not in ready}

    def allocations(self, footprint: KernelFootprint) -> list[int | None]:
        sizes = [self.number(each.byte_length) for each in footprint.temporaries]
        written = {array: self.extent(array) for array in footprint.outputs}
        for array in footprint.inputs:
            read = self.extent(array)
            if any(
                read.may_overlap(extent)
                and not ((array, output) in footprint.in_place and read.start is not None and read[:2] == extent[:2])
                for output, extent in written.items()
            ):
                sizes.append(read.length)
        return sizes
