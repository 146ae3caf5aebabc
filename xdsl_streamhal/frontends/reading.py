"""The one way in for a program, whatever its format. The importers' code is loaded only when it is needed."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_streamhal.frontends.formats import ImportedSource, foreign_dialect
from xdsl_streamhal.sources import Source, read_input

if TYPE_CHECKING:
    from xdsl_streamhal.data.elements import Array


def read_program(path: str | os.PathLike[str]) -> Source:
    """The IR of a file, or of standard input for `-`. Bytecode is turned into text, and a model is imported."""
    given = read_input(path)
    if isinstance(given, Source):
        return given
    if given.format == "bytecode":
        from xdsl_streamhal.frontends.dialects import text_of_bytecode

        return text_of_bytecode(given)
    from xdsl_streamhal.frontends.onnx_models import import_model

    return import_model(given)


def imported_module(source: Source, context: Context, may_import: bool) -> ModuleOp | None:
    """The module of a model, or of text in the dialect of a front end. None for any other source."""
    if not isinstance(source, ImportedSource):
        if not may_import or not (dialect := foreign_dialect(source.text)):
            return None
        from xdsl_streamhal.frontends.dialects import import_text

        source = import_text(source, dialect)
    from xdsl_streamhal.frontends.imported import module_of

    return module_of(source, context)


def weights_of_model(path: str | os.PathLike[str]) -> Mapping[str, Array]:
    """The bytes of the parameters that the import of a model reads."""
    source = read_program(path)
    return source.weights if isinstance(source, ImportedSource) else {}
