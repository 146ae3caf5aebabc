"""Object code on disk. Whatever goes wrong here costs a recompile and nothing else."""

from __future__ import annotations

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path

_SEAL_BYTES = hashlib.sha256().digest_size


def cache_folder() -> Path:
    if chosen := os.environ.get("STREAMHAL_CACHE_DIR"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("xdsl-streamhal")


def read(key: str) -> bytes | None:
    try:
        entry = (cache_folder() / f"{key}.o").read_bytes()
    except OSError:
        return None
    code, seal = entry[:-_SEAL_BYTES], entry[-_SEAL_BYTES:]
    return code if seal == _seal(key, code) else None


def write(key: str, code: bytes) -> None:
    folder = cache_folder()
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        descriptor, draft = tempfile.mkstemp(dir=folder, suffix=".tmp")
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(code + _seal(key, code))
            os.replace(draft, folder / f"{key}.o")
        finally:
            Path(draft).unlink(missing_ok=True)


def _seal(key: str, code: bytes) -> bytes:
    """Covers the key too, so that an entry under another's name counts as damaged."""
    return hashlib.sha256(key.encode() + code).digest()
