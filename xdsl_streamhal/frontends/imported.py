"""The linalg that an importer gave, and how it becomes a module that knows its origin and its weights."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntegerType, ModuleOp, Signedness, TensorType

from xdsl_streamhal import upstream
from xdsl_streamhal.analysis.resources.boundary import TENSOR_ATTRIBUTE
from xdsl_streamhal.data.elements import Array
from xdsl_streamhal.data.model_weights import attach_weights
from xdsl_streamhal.diagnostics import Diagnostic, IRError
from xdsl_streamhal.dialects import util
from xdsl_streamhal.frontends.places import Origin
from xdsl_streamhal.sources import Source


@dataclass(frozen=True, kw_only=True)
class ImportedSource(Source):
    origin: Origin
    weights: Mapping[str, Array] = field(default_factory=dict, repr=False, compare=False)
    unsigned_results: Sequence[int] = ()
    """Those of a model's function, which the importer makes signless."""

    def split(self, separator: re.Pattern[str]) -> list[Source]:
        return [self]

    def module(self, context: Context) -> ModuleOp:
        try:
            module = upstream.parse_module(context, self.text, self.name)
        except IRError as error:
            first = error.diagnostics[0]
            line, excerpt = (first.place.line, first.place.excerpt) if first.place else (0, "")
            place = self.origin.place_of_line(self.text, line)
            note = Diagnostic(f"IREE imports it as: {excerpt.strip()}", replace(place, excerpt=""), "note")
            raise IRError(replace(first, place=place, notes=(note,))) from None
        self.origin.adopt(module)
        if self.weights:
            attach_weights(module, self.name, self.weights)
        if self.unsigned_results:
            _declare_unsigned(next(op for op in module.ops if isinstance(op, util.FuncOp)), self.unsigned_results)
        return module


def _declare_unsigned(function: util.FuncOp, results: Sequence[int]) -> None:
    declarations = [DictionaryAttr({}) for _ in function.function_type.outputs]
    for index in results:
        tensor = function.function_type.outputs.data[index]
        assert isinstance(tensor, TensorType) and isinstance(tensor.element_type, IntegerType)
        element = IntegerType(tensor.element_type.bitwidth, Signedness.UNSIGNED)
        declarations[index] = DictionaryAttr({TENSOR_ATTRIBUTE: TensorType(element, tensor.get_shape())})
    function.res_attrs = ArrayAttr(declarations)
