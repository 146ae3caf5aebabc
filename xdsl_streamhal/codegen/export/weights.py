"""The image of all read-only data: constants, packed weights and the first contents of variables."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, TypeAlias

import numpy as np

from xdsl_streamhal.codegen.export.launches import KeptKey, KnownLaunch
from xdsl_streamhal.codegen.export.program import FrozenProgram
from xdsl_streamhal.data.allocation import ALIGNMENT
from xdsl_streamhal.data.elements import Array

FINGERPRINT_BYTES = 32
"""An image starts with a hash of the code that it belongs to."""

Pack: TypeAlias = Callable[[KnownLaunch], Mapping[int, Array]]
"""Runs a launch on this machine. Gives what the kernel keeps, by the word of its environment."""


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


@dataclass
class Image:
    size: int = ALIGNMENT
    pieces: list[tuple[int, Array]] = field(default_factory=list[tuple[int, Array]])
    constants: dict[str, int] = field(default_factory=dict[str, int])
    """Where each starts. The parts that no code reads are left out, and other data may lie there."""
    kept: dict[KeptKey, int] = field(default_factory=dict[KeptKey, int])
    _holes: list[range] = field(default_factory=list[range])

    def add_constant(self, name: str, data: Array, parts: Iterable[range]) -> None:
        start = end = self.constants[name] = self.size
        for part in sorted(parts, key=lambda each: each.start):
            self._add_hole(end, start + part.start)
            if start + part.stop > end:
                first = max(end, start + part.start)
                self.pieces.append((first, data[first - start : part.stop]))
                end = start + part.stop
        self.size = aligned(start + data.size)
        self._add_hole(end, self.size)

    def _add_hole(self, start: int, stop: int) -> None:
        if self._holes and self._holes[-1].stop == start:
            start = self._holes.pop().start
        if aligned(start) < stop:
            self._holes.append(range(aligned(start), stop))

    def add(self, data: Array) -> int:
        """Puts it into the first hole that is large enough, or at the end."""
        fitting = (each for each in self._holes if len(each) >= data.size or each.stop == self.size)
        hole = next(fitting, range(self.size, self.size))
        rest = range(aligned(hole.start + data.size), hole.stop)
        self._holes = [kept for each in self._holes if (kept := rest if each is hole else each)]
        self.pieces.append((hole.start, data))
        self.size = max(self.size, rest.start)
        return hole.start

    def write(self, file: IO[bytes], fingerprint: bytes) -> None:
        end = file.write(fingerprint)
        for start, data in sorted((each for each in self.pieces if each[1].size), key=lambda each: each[0]):
            end += file.write(bytes(start - end)) + file.write(np.ascontiguousarray(data).data)
        file.write(bytes(self.size - end))


def image_of(program: FrozenProgram, pack: Pack) -> Image:
    """A weight that is read only in its packed form is stored only in that form."""
    launches = [each for entry in program.entry_points for each in program.launches_of(entry)]
    made: dict[KeptKey, Array] = {}
    for launch in launches:
        if keys := [key for key, _ in launch.keys() if key not in made]:  # noqa: SIM118
            found = pack(launch)
            made |= {key: found[key.word] for key in keys if key.word in found}

    parts: dict[str, list[range]] = {name: [] for name in program.constants}
    used: set[KeptKey] = set()
    for launch in launches:
        arrays = launch.arrays_read(made)
        used.update(key for key, kept in launch.keys() if kept.target is None or kept.target in arrays)  # noqa: SIM118
        for extent in (launch.extent(each) for each in arrays if each.address is not None):
            if extent.constant:
                whole = range(program.constants[extent.constant].size)
                parts[extent.constant].append(whole if extent.start is None else whole[extent.start :][: extent.length])
    for provenance in (each for entry in program.entry_points for each in entry.translation.glue.constants):
        if provenance.is_exposed:
            parts[provenance.constant] = [range(program.constants[provenance.constant].size)]

    image = Image()
    for names in _same_bytes(program.constants, sorted(parts, key=lambda name: not parts[name])):
        image.add_constant(names[0], program.constants[names[0]], [each for name in names for each in parts[name]])
        image.constants |= dict.fromkeys(names, image.constants[names[0]])
    for key in sorted(made, key=lambda each: -made[each].size):
        image.kept[key] = image.add(made[key]) if key in used else ALIGNMENT
    return image


def _same_bytes(constants: Mapping[str, Array], names: Sequence[str]) -> Iterator[list[str]]:
    """Globals may share their memory."""
    groups: dict[tuple[int, int], list[str]] = {}
    for name in names:
        groups.setdefault((constants[name].ctypes.data, constants[name].size), []).append(name)
    return iter(groups.values())
