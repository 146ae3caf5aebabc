"""Compiled code on disk, for CPUs and GPUs. Whatever goes wrong here costs a recompile and nothing else."""

from __future__ import annotations

import hashlib

from xdsl_streamhal import caching

_SEAL_BYTES = hashlib.sha256().digest_size
_MAX_BYTES = 512 << 20
_PREFIX = "code-"


def read(key: str) -> bytes | None:
    try:
        entry = (caching.cache_folder() / f"{_PREFIX}{key}.o").read_bytes()
    except OSError:
        return None
    code, seal = entry[:-_SEAL_BYTES], entry[-_SEAL_BYTES:]
    return code if seal == _seal(key, code) else None


def write(key: str, code: bytes) -> None:
    caching.store(_PREFIX, f"{key}.o", lambda file: file.write(code + _seal(key, code)))
    # Keys are hashes, so one write in 256 pays for listing the folder.
    if key.startswith("00"):
        caching.prune(_PREFIX, ".o", _MAX_BYTES)


def _seal(key: str, code: bytes) -> bytes:
    """Covers the key too, so that an entry under another's name counts as damaged."""
    return hashlib.sha256(key.encode() + code).digest()
