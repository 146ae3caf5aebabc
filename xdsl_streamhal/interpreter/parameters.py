"""Weights by scope and key, memory-mapped from `.irpa` and `.safetensors` files or given as arrays."""

from __future__ import annotations

import json
import mmap
import os
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from xdsl_streamhal.diagnostics import CallError, Diagnostic, IRError, Place
from xdsl_streamhal.interpreter.buffers import MAX_ALLOCATION_BYTES
from xdsl_streamhal.interpreter.elements import Array
from xdsl_streamhal.interpreter.faults import Fault

Archive: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]
"""A file, or arrays by key."""

ParameterSources: TypeAlias = str | os.PathLike[str] | Mapping[str, Archive] | Sequence[tuple[str, Archive]]
"""A file for the unnamed scope, or archives by scope."""


@dataclass(frozen=True)
class _Splat:
    pattern: bytes
    length: int


class _Damaged(Exception):
    pass


class Parameters:
    """Writes change the process's copy of a parameter, never its file."""

    def __init__(self, sources: ParameterSources = ()) -> None:
        self._scopes: dict[str, dict[str, Array | _Splat]] = {}
        if isinstance(sources, str | os.PathLike):
            sources = [("", sources)]
        for scope, archive in sources.items() if isinstance(sources, Mapping) else sources:
            self._scopes.setdefault(scope, {}).update(_entries(archive))

    def find(self, scope: str, key: str, offset: int, length: int) -> Array:
        """`length` bytes of a parameter."""
        name = f"parameter '{key}' in " + (f"scope '{scope}'" if scope else "the unnamed scope")
        entries = self._scopes.get(scope)
        if entries is None:
            given = ", ".join(f"'{known}'" for known in self._scopes)
            hint = f"the scopes given are {given}" if given else "no parameters were given"
            flag = f"--parameters={scope}=FILE" if scope else "--parameters=FILE"
            raise Fault(f"missing {name}: {hint}; pass {flag}")
        if key not in entries:
            raise Fault(f"missing {name}: the scope has {len(entries)} other parameters")
        entry = entries[key]
        if isinstance(entry, _Splat):
            pattern = np.frombuffer(entry.pattern, np.uint8)
            entry = entries[key] = np.tile(pattern, -(-entry.length // pattern.size))[: entry.length]
        if offset < 0 or length < 0 or offset + length > entry.size:
            raise Fault(f"{name} is too short: it has {entry.size} bytes, and {length} at offset {offset} are needed")
        return entry[offset : offset + length]


def _entries(archive: Archive) -> dict[str, Array | _Splat]:
    if isinstance(archive, Mapping):
        return {key: np.array(value, order="C").reshape(-1).view(np.uint8) for key, value in archive.items()}
    place = Place(os.fspath(archive))
    try:
        with open(archive, "rb") as file:
            is_empty = os.fstat(file.fileno()).st_size == 0
            mapped = b"" if is_empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    except OSError as error:
        raise CallError(Diagnostic(f"cannot read the parameters: {error.strerror}", place)) from None
    data = np.frombuffer(mapped, np.uint8)
    try:
        if mapped[:4] == b"IRPA":
            return dict(_irpa_entries(data))
        if mapped[8:9] == b"{":
            return dict(_safetensors_entries(data))
        raise _Damaged("it is neither an .irpa nor a .safetensors file")
    except _Damaged as error:
        remedy = "`iree-convert-parameters` or `iree-import-onnx --externalize-params` writes a usable file"
        raise IRError(Diagnostic(f"damaged parameter archive: {error}; {remedy}", place)) from None


def _range(data: Array, offset: int, length: int, what: str) -> Array:
    if offset < 0 or length < 0 or offset + length > data.size:
        raise _Damaged(f"{what} needs {length} bytes at offset {offset}, past the end at {data.size}")
    return data[offset : offset + length]


def _unpack(layout: struct.Struct, data: Array, offset: int, what: str) -> tuple[Any, ...]:
    return layout.unpack(_range(data, offset, layout.size, what).tobytes())


# Magic, major and minor version, header size, next header, flags, entry count, then the offset and length of the
# entry, metadata and storage segments.
_IRPA_HEADER = struct.Struct("<4sHHQQQQ6Q")
# Size, type, flags, offset and length of the name and of the metadata, alignment.
_IRPA_ENTRY = struct.Struct("<QIQ4QQ")
_IRPA_SPLAT = struct.Struct("<Q16sB")
_IRPA_DATA = struct.Struct("<QQ")
_IRPA_SKIP_TYPE, _IRPA_SPLAT_TYPE, _IRPA_DATA_TYPE = range(3)
_IRPA_ENTRY_ALIGNMENT = 16


def _irpa_entries(data: Array) -> Iterator[tuple[str, Array | _Splat]]:
    start = 0
    while True:
        magic, major, _, _, next_header, _, count, *segments = _unpack(_IRPA_HEADER, data, start, "the header")
        if magic != b"IRPA" or major != 0:
            raise _Damaged(f"the header at offset {start} is not one of IRPA version 0")
        table, metadata, storage = (
            _range(data, start + segments[2 * i], segments[2 * i + 1], f"the {name} segment")
            if segments[2 * i + 1]
            else data[:0]
            for i, name in enumerate(("entry", "metadata", "storage"))
        )
        yield from _irpa_table(table, count, metadata, storage)
        if not next_header:
            return
        start += next_header


def _irpa_table(table: Array, count: int, metadata: Array, storage: Array) -> Iterator[tuple[str, Array | _Splat]]:
    position = 0
    for _ in range(count):
        size, kind, _, name_offset, name_length, *_ = _unpack(_IRPA_ENTRY, table, position, "an entry")
        if size < _IRPA_ENTRY.size:
            raise _Damaged(f"an entry has the size {size}")
        key = _range(metadata, name_offset, name_length, "a name").tobytes().decode(errors="replace")
        what, rest = f"parameter {key!r}", position + _IRPA_ENTRY.size
        if kind == _IRPA_DATA_TYPE:
            offset, length = _unpack(_IRPA_DATA, table, rest, what)
            yield key, _range(storage, offset, length, what)
        elif kind == _IRPA_SPLAT_TYPE:
            length, pattern, pattern_length = _unpack(_IRPA_SPLAT, table, rest, what)
            if not 0 < pattern_length <= len(pattern) or length > MAX_ALLOCATION_BYTES:
                raise _Damaged(f"{what} repeats {pattern_length} bytes to a length of {length}")
            yield key, _Splat(pattern[:pattern_length], length)
        elif kind != _IRPA_SKIP_TYPE:
            raise _Damaged(f"{what} is kept in another file, or has the unknown type {kind}")
        position += -(-size // _IRPA_ENTRY_ALIGNMENT) * _IRPA_ENTRY_ALIGNMENT


def _safetensors_entries(data: Array) -> Iterator[tuple[str, Array]]:
    # The safetensors package copies each tensor into numpy; reading the header here keeps them mapped.
    (header_length,) = _unpack(struct.Struct("<Q"), data, 0, "the header")
    text = _range(data, 8, header_length, "the header").tobytes()
    storage = data[8 + header_length :]
    try:
        for key, entry in json.loads(text).items():
            if key != "__metadata__":
                start, stop = entry["data_offsets"]
                yield key, _range(storage, start, stop - start, f"parameter {key!r}")
    except (ValueError, TypeError, KeyError, RecursionError):
        raise _Damaged("its header is not a table of tensors") from None
