"""A copy of a specimen that is being changed, and the clean-up that makes it a specimen again."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias, cast

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    ArrayAttr,
    BytesAttr,
    DenseIntOrFPElementsAttr,
    DictionaryAttr,
    FloatAttr,
    FunctionType,
    IntegerAttr,
    StringAttr,
    TensorType,
)
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.transforms.dead_code_elimination import would_be_trivially_dead

from xdsl_streamhal import upstream
from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.analysis.tensor_ops import computes_tensors
from xdsl_streamhal.data.elements import Array, element_of
from xdsl_streamhal.data.host_arrays import for_caller
from xdsl_streamhal.data.model_weights import attached_weights, detach_weights
from xdsl_streamhal.diagnostics import IRError
from xdsl_streamhal.reduction.specimens import Specimen, symbols_used_in
from xdsl_streamhal.validation.dispatches.cases import carrier

Edit: TypeAlias = Callable[[], "Draft"]
"""A change that is made only when its turn comes."""

_MOST_LITERAL_ELEMENTS = 4096


def is_unused(op: Operation) -> bool:
    return not any(each.first_use for each in op.results)


def literal(value: Array, type_: Attribute) -> arith.ConstantOp | None:
    element, typed = element_of(type_), cast(Any, type_)
    if isinstance(type_, TensorType):
        if not typed.has_static_shape() or not value.size:
            return None
        return arith.ConstantOp(DenseIntOrFPElementsAttr(typed, BytesAttr(np.ascontiguousarray(value).tobytes())))
    if element.kind == "complex":
        return None
    return arith.ConstantOp(
        IntegerAttr(int(value), typed) if element.kind == "integer" else FloatAttr(float(value), typed)
    )


class Draft:
    def __init__(self, specimen: Specimen) -> None:
        self.specimen, self.copies = specimen, dict[SSAValue, SSAValue]()
        self.module = specimen.module.clone(self.copies)
        self.ops = dict(zip(specimen.module.walk(), self.module.walk(), strict=True))
        """Like `copies`, by their originals."""
        self.values = {self.copies[name]: value for name, value in specimen.trace.values.items()}
        self.entry = self.ops[specimen.entry] if specimen.entry and specimen.arguments is not None else None
        """The function, if its signature may change."""
        self.inputs = {self.copies[name]: value for name, value in (specimen.arguments or {}).items()}
        self._has_new_signature = False

    @property
    def terminator(self) -> Operation | None:
        return self.entry.regions[0].block.last_op if self.entry else None

    def stand_in(self, result: SSAValue, op: Operation) -> SSAValue | None:
        """An argument or a constant with the value that `result` had."""
        if (value := self.values.get(result)) is None:
            return None
        element = element_of(result.type)
        if self.entry and isinstance(result.type, TensorType) and carrier(element) == element:
            last = max((each.index for each in self.inputs if isinstance(each, BlockArgument)), default=-1)
            argument = self.entry.regions[0].block.insert_arg(result.type, last + 1)
            self.inputs[argument], self._has_new_signature = np.array(for_caller(value, element)), True
            return argument
        if constant := literal(value, result.type) if value.size <= _MOST_LITERAL_ELEMENTS else None:
            Rewriter.insert_op(constant, InsertPoint.before(op))
        return constant.result if constant else None

    def set_results(self, values: list[SSAValue]) -> None:
        assert self.terminator is not None
        self.terminator.operands, self._has_new_signature = values, True

    def finished(self) -> Specimen | None:
        """None if the change has broken the program."""
        self._drop_dead_ops()
        self._drop_dead_symbols()
        inputs = self._settled_inputs(self.entry) if self.entry else self.specimen.inputs
        try:
            upstream.verify(self.module)
        except IRError:
            return None
        return replace(self.specimen, module=self.module, inputs=inputs)

    def _drop_dead_ops(self) -> None:
        """Like symbols, those that were unused before are left to a step of their own: they may be the cause."""
        spared = {copy for original, copy in self.ops.items() if is_unused(original)}
        for op in reversed([each for each in self.module.walk() if each.results and each not in spared]):
            if is_unused(op) and (would_be_trivially_dead(op) or computes_tensors(op) or op.name == "util.global.load"):
                Rewriter.erase_op(op)

    def _drop_dead_symbols(self) -> None:
        private = [op for op in self.module.ops if op.get_attr_or_prop("sym_visibility") == StringAttr("private")]
        used = symbols_used_in(self.module) | {self.specimen.function}
        if dead := [op for op in private if symbol_name(op) in self.specimen.used_symbols - used]:
            for op in dead:
                Rewriter.erase_op(op)
            self._drop_dead_symbols()
        elif attached_weights(self.module) and not any(op.name.endswith(".global") for op in self.module.ops):
            detach_weights(self.module)

    def _settled_inputs(self, function: Operation) -> list[Any]:
        block = function.regions[0].block
        for unused in [each for each in block.args if each in self.inputs and each.first_use is None]:
            block.erase_arg(unused)
            self._has_new_signature = True
        assert block.last_op is not None
        function.properties["function_type"] = FunctionType.from_lists(block.arg_types, block.last_op.operand_types)
        if self._has_new_signature:
            self._describe_ports(function)
        return [self.inputs[each] for each in block.args if each in self.inputs]

    def _describe_ports(self, function: Operation) -> None:
        """Arguments keep their attributes. What speaks of the results, or of the whole signature, is out of date."""
        old = cast(ArrayAttr[DictionaryAttr], function.properties.pop("arg_attrs", ArrayAttr([])))
        assert self.specimen.entry is not None
        kept = {
            self.copies[name]: each for name, each in zip(self.specimen.entry.regions[0].block.args, old, strict=False)
        }
        new = [kept.get(each, DictionaryAttr({})) for each in function.regions[0].block.args]
        if any(each.data for each in new):
            function.properties["arg_attrs"] = ArrayAttr(new)
        function.properties.pop("res_attrs", None)
        function.properties.pop("tied_operands", None)
        function.attributes.pop("iree.reflection", None)
