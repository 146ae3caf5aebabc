"""How the linalg that an importer gave becomes a module that knows its origin and its weights."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntegerType, ModuleOp, Signedness, TensorType

from xdsl_streamhal import upstream
from xdsl_streamhal.analysis.resources.boundary import TENSOR_ATTRIBUTE
from xdsl_streamhal.data.model_weights import attach_weights
from xdsl_streamhal.diagnostics import Diagnostic, IRError
from xdsl_streamhal.dialects import util
from xdsl_streamhal.frontends.formats import ImportedSource


def module_of(source: ImportedSource, context: Context) -> ModuleOp:
    try:
        module = upstream.parse_module(context, source.text, source.name)
    except IRError as error:
        first = error.diagnostics[0]
        line, excerpt = (first.place.line, first.place.excerpt) if first.place else (0, "")
        place = source.origin.place_of_line(source.text, line)
        note = Diagnostic(f"IREE imports it as: {excerpt.strip()}", replace(place, excerpt=""), "note")
        raise IRError(replace(first, place=place, notes=(note,))) from None
    source.origin.adopt(module)
    if source.weights:
        attach_weights(module, source.name, source.weights)
    if source.unsigned_results:
        _declare_unsigned(next(op for op in module.ops if isinstance(op, util.FuncOp)), source.unsigned_results)
    return module


def _declare_unsigned(function: util.FuncOp, results: Sequence[int]) -> None:
    declarations = [DictionaryAttr({}) for _ in function.function_type.outputs]
    for index in results:
        tensor = function.function_type.outputs.data[index]
        assert isinstance(tensor, TensorType) and isinstance(tensor.element_type, IntegerType)
        element = IntegerType(tensor.element_type.bitwidth, Signedness.UNSIGNED)
        declarations[index] = DictionaryAttr({TENSOR_ATTRIBUTE: TensorType(element, tensor.get_shape())})
    function.res_attrs = ArrayAttr(declarations)
