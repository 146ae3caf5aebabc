"""Ops that cost less to build, to verify and to ask about their traits."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

from xdsl.dialects.builtin import DenseArrayBase, i32
from xdsl.ir import Operation
from xdsl.irdl import OpDef, VariadicDef, VarIRConstruct, operations
from xdsl.traits import OpTrait
from xdsl.utils.exceptions import VerifyException

from xdsl_streamhal.upstream.patching import classmethod_of, method_of

_stock_from_list = DenseArrayBase.from_list
_stock_get_values = vars(DenseArrayBase)["get_values"]
_stock_verify_count = operations.verify_variadic_size
_stock_verify_regions = operations.irdl_op_verify_regions
_stock_verify_values = operations.irdl_op_verify_arg_list

_LONGEST_SHARED_ARRAY = 16


@lru_cache(maxsize=4096)
def _segment_sizes(sizes: tuple[int, ...]) -> DenseArrayBase[Any]:
    return _stock_from_list(i32, sizes)


@classmethod_of(DenseArrayBase)
def from_list(cls: type, data_type: Any, data: Sequence[Any]) -> DenseArrayBase[Any]:
    if data_type is i32 and len(data := tuple(data)) <= _LONGEST_SHARED_ARRAY:
        return _segment_sizes(data)
    return _stock_from_list(data_type, data)


@method_of(DenseArrayBase)
def get_values(self: DenseArrayBase[Any]) -> tuple[Any, ...]:
    """Each access to an operand by its name asks for the op's segment sizes."""
    state = vars(self)
    if "_values" not in state:
        state["_values"] = _stock_get_values(self)
    return state["_values"]


@cache
def _traits_of_type(traits: frozenset[OpTrait], trait_type: type) -> tuple[OpTrait, ...]:
    return tuple(trait for trait in traits if isinstance(trait, trait_type))


@classmethod_of(Operation)
def get_trait(cls: type[Operation], trait: type | OpTrait) -> OpTrait | None:
    if isinstance(trait, type):
        found = _traits_of_type(cls.traits.traits, trait)
        return found[0] if found else None
    return next((each for each in cls.traits if each == trait), None)


@classmethod_of(Operation)
def get_traits_of_type(cls: type[Operation], trait_type: type) -> list[OpTrait]:
    return list(_traits_of_type(cls.traits.traits, trait_type))


@method_of(operations)
def verify_variadic_size(op: Operation, definition: OpDef, construct: VarIRConstruct) -> None:
    if construct is not VarIRConstruct.SUCCESSOR or definition.successors or op._successors:
        _stock_verify_count(op, definition, construct)


@method_of(operations)
def irdl_op_verify_regions(op: Operation, definition: OpDef, context: Any) -> None:
    if definition.regions or op.regions:
        _stock_verify_regions(op, definition, context)


@method_of(operations)
def irdl_op_verify_arg_list(op: Operation, definition: OpDef, construct: Any, context: Any) -> None:
    """Without groups, each value has its own constraint. xDSL's general way words any failure."""
    is_operands = construct is VarIRConstruct.OPERAND
    fields, values = (definition.operands, op._operands) if is_operands else (definition.results, op.results)
    if len(fields) == len(values) and not any(isinstance(field, VariadicDef) for _, field in fields):
        with suppress(VerifyException):
            for (_, field), value in zip(fields, values, strict=True):
                field.constr.verify((value._type,), context)
            return
    _stock_verify_values(op, definition, construct, context)
