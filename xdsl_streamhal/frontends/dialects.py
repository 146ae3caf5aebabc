"""MLIR that we do not read ourselves: bytecode, and the dialects of PyTorch, ONNX, TOSA and StableHLO."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable

from xdsl_streamhal.frontends import cache, tools
from xdsl_streamhal.frontends.imported import ImportedSource
from xdsl_streamhal.frontends.places import Origin
from xdsl_streamhal.sources import Binary, Source

_DIALECTS = ("torch", "torch_c", "tm_tensor", "tosa", "stablehlo", "vhlo", "chlo", "ml_program")
_NAMES = "|".join(_DIALECTS)
# Comments and strings are matched to be passed over. An attribute's or a resource's name is told by what follows it.
_FOREIGN = re.compile(
    rf"""//.*
    | "({_NAMES})\.[\w.]+"\s*\(\s*[%)]
    | "[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"
    | !(torch)\.
    | (?<![\w.$@%\#!^<-])({_NAMES})\.[\w.]++(?![ \t]*[=,:}}])""",
    re.VERBOSE,
)


def foreign_dialect(text: str) -> str | None:
    """The first dialect in the text that takes an importer."""
    if not any(f"{each}." in text for each in _DIALECTS):
        return None
    return next((found[found.lastindex] for found in _FOREIGN.finditer(text) if found.lastindex), None)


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
