"""Reading `.irpa`, `.safetensors` and `.gguf` files, and writing the first.

A file is read whole, not mapped: a mapping would show whatever is saved over the file later, or end the process.
"""

from __future__ import annotations

import json
import math
import operator
import os
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np

from xdsl_streamhal.data.allocation import ALIGNMENT, MAX_ALLOCATION_BYTES, aligned_bytes
from xdsl_streamhal.data.elements import Array, Element, element_named
from xdsl_streamhal.diagnostics import CallError, Diagnostic, Fault, IRError, Place


@dataclass
class Entry:
    stored: Array
    element: Element | None = None
    """None for plain bytes."""
    repeated_to: int | None = None
    """For a pattern that is repeated to so many bytes."""
    _repeated: Array = field(default_factory=lambda: np.zeros(0, np.uint8), init=False)

    @property
    def size(self) -> int:
        return self.stored.size if self.repeated_to is None else self.repeated_to

    @property
    def data(self) -> Array:
        return self.first(self.size)

    def first(self, count: int) -> Array:
        """A pattern is repeated only about as far as it is read: a few bytes of a file may claim any length."""
        if self.repeated_to is None:
            return self.stored[:count]
        if count > (known := self._repeated).size:
            self._repeated = np.tile(self.stored, -(-min(max(count, 2 * known.size), self.size) // self.stored.size))
            self._repeated[: known.size] = known
        return self._repeated[:count]


class _Damaged(Exception):
    pass


def read_archive(path: str | os.PathLike[str]) -> list[tuple[str, Entry]]:
    place = Place(os.fspath(path))
    try:
        with open(path, "rb") as file:
            start = file.peek(9)
            if start[:4] not in (b"IRPA", b"GGUF") and start[8:9] != b"{":
                raise _Damaged("it is not an .irpa, a .safetensors or a .gguf file")
            data = aligned_bytes(os.fstat(file.fileno()).st_size)
            data = data[: file.readinto(data.data)]
        if start[:4] == b"GGUF":
            return list(_gguf_entries(path, data))
        return list(_irpa_entries(data) if start[:4] == b"IRPA" else _safetensors_entries(data))
    except OSError as error:
        raise CallError(Diagnostic(f"cannot read the parameters: {error.strerror}", place)) from None
    except Fault as fault:
        raise CallError(Diagnostic(f"cannot read the parameters: {fault.message}", place)) from None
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


def _irpa_entries(data: Array) -> Iterator[tuple[str, Entry]]:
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


def _irpa_table(table: Array, count: int, metadata: Array, storage: Array) -> Iterator[tuple[str, Entry]]:
    position = 0
    for _ in range(count):
        size, kind, _, name_offset, name_length, *_ = _unpack(_IRPA_ENTRY, table, position, "an entry")
        if size < _IRPA_ENTRY.size:
            raise _Damaged(f"an entry has the size {size}")
        key = _range(metadata, name_offset, name_length, "a name").tobytes().decode(errors="replace")
        what, rest = f"parameter {key!r}", position + _IRPA_ENTRY.size
        if kind == _IRPA_DATA_TYPE:
            offset, length = _unpack(_IRPA_DATA, table, rest, what)
            yield key, Entry(_range(storage, offset, length, what))
        elif kind == _IRPA_SPLAT_TYPE:
            length, pattern, pattern_length = _unpack(_IRPA_SPLAT, table, rest, what)
            if not 0 < pattern_length <= len(pattern) or length > MAX_ALLOCATION_BYTES:
                raise _Damaged(f"{what} repeats {pattern_length} bytes to a length of {length}")
            yield key, Entry(np.frombuffer(pattern[:pattern_length], np.uint8), repeated_to=length)
        elif kind != _IRPA_SKIP_TYPE:
            raise _Damaged(f"{what} is kept in another file, or has the unknown type {kind}")
        position += -(-size // _IRPA_ENTRY_ALIGNMENT) * _IRPA_ENTRY_ALIGNMENT


def write_irpa(file: IO[bytes], parameters: Sequence[tuple[str, Array]]) -> None:
    """Writes the bytes of each key, aligned."""
    table, names, storage_length = bytearray(), bytearray(), 0
    for key, data in parameters:
        name, size = key.encode(), _IRPA_ENTRY.size + _IRPA_DATA.size
        table += bytes(-len(table) % _IRPA_ENTRY_ALIGNMENT)
        table += _IRPA_ENTRY.pack(size, _IRPA_DATA_TYPE, 0, len(names), len(name), 0, 0, ALIGNMENT)
        table += _IRPA_DATA.pack(storage_length, data.size)
        names += name
        storage_length += _padded(data.size)
    table_start = _padded(_IRPA_HEADER.size)
    names_start = table_start + _padded(len(table))
    segments = table_start, len(table), names_start, len(names), names_start + _padded(len(names)), storage_length
    header = _IRPA_HEADER.pack(b"IRPA", 0, 0, _IRPA_HEADER.size, 0, 0, len(parameters), *segments)
    for part in (header, table, names, *(data.data for _, data in parameters)):
        file.write(part)
        file.write(bytes(-len(part) % ALIGNMENT))


def _padded(size: int) -> int:
    return size + -size % ALIGNMENT


_ELEMENTS = {
    "BOOL": "i1",
    "C64": "complex<f32>",
    "F4": "f4E2M1FN",
    "F8_E4M3": "f8E4M3FN",
    "F8_E8M0": "f8E8M0FNU",
    **{f"F8_{name}": f"f8{name}" for name in ("E5M2", "E4M3FNUZ", "E5M2FNUZ")},
    **{f"U{bits}": f"i{bits}" for bits in (16, 32, 64)},
}


def _typed(name: str) -> Element | None:
    """The element that safetensors and GGUF call so. `U8` is their word for plain bytes."""
    return element_named(_ELEMENTS.get(name, name.lower()))


def _safetensors_entries(data: Array) -> Iterator[tuple[str, Entry]]:
    # The safetensors package would hold each tensor a second time.
    (header_length,) = _unpack(struct.Struct("<Q"), data, 0, "the header")
    text = _range(data, 8, header_length, "the header").tobytes()
    storage = data[8 + header_length :]
    try:
        table = {key: entry for key, entry in json.loads(text).items() if key != "__metadata__"}
        end = 0
        for key, entry in sorted(table.items(), key=lambda each: each[1]["data_offsets"]):
            (start, stop), element, what = entry["data_offsets"], _typed(entry["dtype"]), f"parameter {key!r}"
            if start != end:
                raise _Damaged(f"{what} starts at {start}, but the one before it ends at {end}")
            stored, end = _range(storage, start, stop - start, what), stop
            if element and element.byte_length(math.prod(map(operator.index, entry["shape"]))) != stored.size:
                raise _Damaged(f"{what} has {stored.size} bytes, which its shape and type do not take")
            yield key, Entry(stored, element)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise _Damaged("its header is not a table of tensors") from None
    if end != storage.size:
        raise _Damaged(f"its tensors take {end} of the {storage.size} bytes after the header")


def _gguf_entries(path: str | os.PathLike[str], data: Array) -> Iterator[tuple[str, Entry]]:
    import gguf

    class ArchiveReader(gguf.GGUFReader):
        def _get(self, offset: int, dtype: Any, count: int = 1, override_order: Any = None) -> Array:
            # The package reads past the end unawares, which a wrong count makes endless.
            self.data = data  # pyright: ignore[reportAttributeAccessIssue]
            _range(data, int(offset), int(count) * np.dtype(dtype).itemsize, "a field of the GGUF file")
            return super()._get(offset, dtype, count, override_order)

    try:
        with np.errstate(all="ignore"):
            reader = ArchiveReader(path)
    except (ValueError, KeyError, IndexError, OverflowError, RecursionError) as error:
        raise _Damaged(f"it cannot be read as GGUF: {error}") from None
    for tensor in reader.tensors:
        stored = _range(data, tensor.data_offset, tensor.n_bytes, f"parameter {tensor.name!r}")
        # Quantized blocks are plain bytes to a program.
        element = _typed(tensor.tensor_type.name)
        if reader.endianess is gguf.GGUFEndian.BIG:
            if element is None:
                raise _Damaged(f"the GGUF tensor {tensor.name!r} is quantized and big-endian")
            stored = stored.view(element.unsigned_dtype).byteswap(inplace=True).view(np.uint8)
        yield tensor.name, Entry(stored, element)
