"""Object code on disk. Whatever goes wrong here costs a recompile and nothing else."""

from __future__ import annotations

import hashlib
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

_SEAL_BYTES = hashlib.sha256().digest_size
_MAX_BYTES = 512 << 20
_DRAFT_SECONDS = 3600
_PREFIX = "code-"
"""Only files of this name are ever deleted, since the folder may hold others."""


def cache_folder() -> Path:
    if chosen := os.environ.get("STREAMHAL_CACHE_DIR"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("xdsl-streamhal")


def read(key: str) -> bytes | None:
    try:
        entry = (cache_folder() / f"{_PREFIX}{key}.o").read_bytes()
    except OSError:
        return None
    code, seal = entry[:-_SEAL_BYTES], entry[-_SEAL_BYTES:]
    return code if seal == _seal(key, code) else None


def write(key: str, code: bytes) -> None:
    folder = cache_folder()
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        descriptor, draft = tempfile.mkstemp(dir=folder, prefix=_PREFIX, suffix=".tmp")
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(code + _seal(key, code))
            os.replace(draft, folder / f"{_PREFIX}{key}.o")
        finally:
            Path(draft).unlink(missing_ok=True)
        # Keys are hashes, so one write in 256 pays for listing the folder.
        if key.startswith("00"):
            _prune(folder)


def _prune(folder: Path) -> None:
    """Deletes the drafts that killed processes left, and the oldest entries beyond the size limit."""
    files = [(path.stat(), path) for path in folder.glob(f"{_PREFIX}*") if path.suffix in (".o", ".tmp")]
    total = 0
    for status, path in sorted(files, key=lambda each: -each[0].st_mtime):
        total += status.st_size
        if total > _MAX_BYTES or (path.suffix == ".tmp" and time.time() - status.st_mtime > _DRAFT_SECONDS):
            path.unlink(missing_ok=True)


def _seal(key: str, code: bytes) -> bytes:
    """Covers the key too, so that an entry under another's name counts as damaged."""
    return hashlib.sha256(key.encode() + code).digest()
