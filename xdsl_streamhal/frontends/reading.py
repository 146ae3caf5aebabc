"""The one way in for a program, whatever its format."""

from __future__ import annotations

import os
from collections.abc import Mapping

from xdsl_streamhal.data.elements import Array
from xdsl_streamhal.sources import Source, read_input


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


def weights_of_model(path: str | os.PathLike[str]) -> Mapping[str, Array]:
    """The bytes of the parameters that the import of a model reads."""
    from xdsl_streamhal.frontends.imported import ImportedSource

    source = read_program(path)
    return source.weights if isinstance(source, ImportedSource) else {}
