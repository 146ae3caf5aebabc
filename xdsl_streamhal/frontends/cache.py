"""Imports on disk. An entry is a parameter archive with the weights, and the rest as one more parameter."""

from __future__ import annotations

import hashlib
import json
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from xdsl_streamhal import caching
from xdsl_streamhal.data.archives import read_archive, write_irpa
from xdsl_streamhal.data.elements import Array
from xdsl_streamhal.diagnostics import StreamHalError

_PREFIX, _SUFFIX = "import-", ".irpa"
_MAX_BYTES = 8 << 30


@dataclass(frozen=True)
class Import:
    text: str
    nodes: str = ""
    """A line for each node of a model."""
    unsigned_results: Sequence[int] = ()
    files: Mapping[str, str] = field(default_factory=dict)
    """The digests of the model's external data, by their paths from its folder."""
    weights: Mapping[str, Array] = field(default_factory=dict)


@cache
def _own_code() -> str:
    files = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(each.read_bytes() for each in files)).hexdigest()


def key_of(digest: str, *versions: str) -> str:
    return hashlib.sha256(" ".join([digest, *versions, _own_code()]).encode()).hexdigest()


def read(key: str) -> Import | None:
    try:
        entries = read_archive(caching.cache_folder() / f"{_PREFIX}{key}{_SUFFIX}")
    except StreamHalError:
        return None
    # Plain data only: a damaged kind could stand for a pattern of any length.
    parts = [(name, entry.stored) for name, entry in entries]
    if len(parts) < 2 or parts[0][1].tobytes() != _seal(key, parts[1:]):
        return None
    return Import(**json.loads(parts[1][1].tobytes()), weights=dict(parts[2:]))


def write(key: str, imported: Import) -> None:
    rest = json.dumps({name: value for name, value in vars(imported).items() if name != "weights"}).encode()
    parts = [("import", np.frombuffer(rest, np.uint8)), *imported.weights.items()]
    if sum(data.size for _, data in parts) < _MAX_BYTES:
        seal = ("seal", np.frombuffer(_seal(key, parts), np.uint8))
        caching.store(_PREFIX, f"{key}{_SUFFIX}", lambda file: write_irpa(file, [seal, *parts]))
        caching.prune(_PREFIX, _SUFFIX, _MAX_BYTES)


def _seal(key: str, parts: Iterable[tuple[str, Array]]) -> bytes:
    """Shows damage, and an entry under another's name."""
    checksums = [(name, data.size, zlib.crc32(data.data)) for name, data in parts]
    return hashlib.sha256(json.dumps([key, checksums]).encode()).digest()
