"""The folder of work that need not be done twice. Whatever goes wrong here costs that work again and nothing else."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

_DRAFT_SECONDS = 3600


def cache_folder() -> Path:
    if chosen := os.environ.get("STREAMHAL_CACHE_DIR"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("xdsl-streamhal")


def store(prefix: str, name: str, write: Callable[[IO[bytes]], object]) -> None:
    """Writes the file `prefix + name` whole or not at all."""
    folder = cache_folder()
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        descriptor, draft = tempfile.mkstemp(dir=folder, prefix=prefix, suffix=".tmp")
        try:
            with os.fdopen(descriptor, "wb") as file:
                write(file)
            os.replace(draft, folder / f"{prefix}{name}")
        finally:
            Path(draft).unlink(missing_ok=True)


def prune(prefix: str, suffix: str, max_bytes: float) -> None:
    """Deletes the drafts that killed processes left, and the oldest entries beyond the size limit.

    Only files with this prefix and suffix count, since the folder may hold others.
    """
    with suppress(OSError):
        files = [(path.stat(), path) for path in cache_folder().glob(f"{prefix}*") if path.suffix in (suffix, ".tmp")]
        total = 0
        for status, path in sorted(files, key=lambda each: -each[0].st_mtime):
            total += status.st_size
            if total > max_bytes or (path.suffix == ".tmp" and time.time() - status.st_mtime > _DRAFT_SECONDS):
                path.unlink(missing_ok=True)
