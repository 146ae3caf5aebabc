"""MLIR that we do not read ourselves: bytecode, and the dialects of PyTorch, ONNX, TOSA and StableHLO."""

from __future__ import annotations

import hashlib
from collections.abc import Callable

from xdsl_streamhal.frontends import cache, tools
from xdsl_streamhal.frontends.formats import ImportedSource
from xdsl_streamhal.frontends.places import Origin
from xdsl_streamhal.sources import Binary, Source


def import_text(source: Source, dialect: str) -> ImportedSource:
    versions = tools.versions(f"the dialect '{dialect}'", source.name, tools.COMPILER)
    origin = Origin(source)
    text = _converted(source.text.encode(errors="replace"), versions, tools.to_linalg, origin)
    return ImportedSource(text, source.name, origin=origin)


def text_of_bytecode(bytecode: Binary) -> Source:
    versions = tools.versions("MLIR bytecode", bytecode.name, tools.COMPILER)
    with bytecode.open() as file:
        return Source(
            _converted(file.read(), versions, tools.to_text, Origin(Source("", bytecode.name))), bytecode.name
        )


def _converted(data: bytes, versions: list[str], convert: Callable[[bytes, Origin], str], origin: Origin) -> str:
    key = cache.key_of(hashlib.sha256(data).hexdigest(), convert.__name__, *versions)
    if not (imported := cache.read(key)):
        cache.write(key, imported := cache.Import(convert(data, origin)))
    return imported.text
