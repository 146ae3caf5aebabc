"""ONNX files, with their weights kept beside the IR."""

from __future__ import annotations

import hashlib
import json
import os
import tempfile
from pathlib import Path

from xdsl_streamhal.data.allocation import ALIGNMENT, aligned_bytes
from xdsl_streamhal.data.model_weights import SCOPE
from xdsl_streamhal.diagnostics import Diagnostic, Fault, IRError, Place
from xdsl_streamhal.frontends import cache, tools
from xdsl_streamhal.frontends.formats import ImportedSource
from xdsl_streamhal.frontends.places import Origin
from xdsl_streamhal.sources import Binary, Source

# A model changes no input, so its one function needs no fences.
_FLAGS = ("--iree-input-type=onnx", "--iree-torch-emit-async-entry-points=false")
_MAX_BYTES = 2 << 30
"""Protobuf's limit."""


def import_model(model: Binary) -> ImportedSource:
    versions = tools.versions("an ONNX model", model.name, tools.COMPILER, "onnx")
    try:
        _check_size(model)
        imported = _cached(model, versions) or _imported(model, versions)
    except OSError as error:
        raise IRError(Diagnostic(f"cannot import this: {error}", Place(model.name))) from None
    except Fault as fault:
        raise IRError(Diagnostic(f"cannot import this: {fault.message}", Place(model.name))) from None
    origin = Origin(Source(imported.nodes, model.name))
    return ImportedSource(
        imported.text, model.name, origin=origin, weights=imported.weights, unsigned_results=imported.unsigned_results
    )


def _check_size(model: Binary) -> None:
    with model.open() as file:
        if file.seek(0, os.SEEK_END) >= _MAX_BYTES:
            raise Fault("a model's own file has a limit of 2 GiB; save its weights as external data")


def _cached(model: Binary, versions: list[str]) -> cache.Import | None:
    with model.open() as file:
        imported = cache.read(cache.key_of(hashlib.file_digest(file, "sha256").hexdigest(), *versions))
    is_current = imported and all(_digest(model, name) == digest for name, digest in imported.files.items())
    return imported if is_current else None


def _digest(model: Binary, name: str) -> str | None:
    """Of a file of external data."""
    if model.folder is None or not (model.folder / name).is_file():
        return None
    with open(model.folder / name, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _imported(model: Binary, versions: list[str]) -> cache.Import:
    with tempfile.TemporaryDirectory(prefix="streamhal-") as scratch:
        key, torch = _to_torch(model, versions, Path(scratch))
        facts = json.loads(Path(scratch, "facts.json").read_bytes())
        text = tools.to_linalg(torch, Origin(Source(facts["nodes"], model.name)), *_FLAGS)
        with open(Path(scratch, "weights"), "rb") as file:
            data = aligned_bytes(os.fstat(file.fileno()).st_size)
            file.readinto(data.data)
    weights = {name: data[start:stop] for name, (start, stop) in facts["weights"].items()}
    cache.write(key, imported := cache.Import(text, facts["nodes"], facts["unsigned_results"], facts["files"], weights))
    return imported


def _to_torch(model: Binary, versions: list[str], scratch: Path) -> tuple[str, bytes]:
    """The key is that of the very bytes that are imported, even if the file has changed since it was looked up."""
    with model.open() as file:
        data = file.read()
    words = [os.path.abspath(model.folder) if model.folder else "", scratch, SCOPE, str(ALIGNMENT)]
    torch = tools.run_script("onnx_to_torch", data, Origin(Source("", model.name)), *words)
    return cache.key_of(hashlib.sha256(data).hexdigest(), *versions), torch
