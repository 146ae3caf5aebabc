"""Ops that cost less to build and to ask about their traits."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

from xdsl.dialects.builtin import DenseArrayBase, i32
from xdsl.ir import Operation
from xdsl.traits import OpTrait

from xdsl_streamhal.upstream.patching import classmethod_of, method_of

_stock_from_list = DenseArrayBase.from_list
_stock_get_values = vars(DenseArrayBase)["get_values"]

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
