"""The decorator of our ops. A program uses few of the ops that it imports, so each is defined on first use."""

from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from itertools import accumulate
from struct import unpack
from typing import Any, TypeVar

from xdsl.ir import Operation, OpTraits, SSAValues
from xdsl.irdl import IRDLOperation, OpDef, OptionalDef, ParsePropInAttrDict, VariadicDef
from xdsl.irdl.operations import BeforeVariadicSingleAccessor, get_accessors_from_op_def
from xdsl.traits import OpTrait

from xdsl_streamhal.upstream.assembly_format import DeferredFormat
from xdsl_streamhal.upstream.construction import OPERAND_SEGMENTS
from xdsl_streamhal.upstream.walks import in_order

_Op = TypeVar("_Op", bound=IRDLOperation)


def op_definition(op_type: type[_Op]) -> type[_Op]:
    """Like `irdl_op_definition`, but the properties that the format does not name print as in MLIR.

    A mistake in the definition or in the format shows when the op is first used.
    """
    declared = {**vars(op_type), "assembly_format": None}

    def get_irdl_definition(cls: type[_Op]) -> OpDef:
        # A copy holds the declared fields, so that another thread never sees a class that is half defined.
        _define(op_type, type(op_type)(op_type.__name__, op_type.__bases__, declared))
        return op_type.get_irdl_definition()

    members: dict[str, Any] = {
        "get_irdl_definition": classmethod(get_irdl_definition),
        "get_trait": classmethod(_get_trait),
        "traits": _all_traits(op_type),
        "walk": _walk,
    }
    if op_type.assembly_format is not None:
        members |= DeferredFormat(op_type.assembly_format, op_type, has_prop_dict=True).methods()
    for name, member in members.items():
        setattr(op_type, name, member)
    return op_type


def _all_traits(op_type: type[Operation]) -> OpTraits:
    """Its own and those of its bases. An interpreter asks each op for them, so they must not need the definition."""
    declared = [vars(base)["traits"] for base in op_type.__mro__ if "traits" in vars(base)]
    return OpTraits(lambda: tuple(trait for traits in declared for trait in traits.gen_traits()))


def _define(op_type: type[IRDLOperation], declaration: Any) -> None:
    definition = OpDef.from_pyrdl(declaration)
    definition.traits = op_type.traits
    members = accessors_of(definition, declaration.verify_)
    if op_type.assembly_format is not None:
        definition.assembly_format = op_type.assembly_format
        definition.options.append(ParsePropInAttrDict())
    # The definition comes last, since it tells that the class is complete.
    for name in sorted(members, key=lambda name: name == "get_irdl_definition"):
        setattr(op_type, name, members[name])


def accessors_of(definition: OpDef, verifier: Callable[[Any], None] | None) -> dict[str, Any]:
    """The members that IRDL gives to an op's class, without `parse` and `print`."""
    syntax, definition.assembly_format = definition.assembly_format, None
    members = get_accessors_from_op_def(definition, verifier)
    definition.assembly_format = syntax
    for quick, fields in ((_LeadingOperand, definition.operands), (_LeadingResult, definition.results)):
        for name, _ in fields:
            if type(stock := members[name]) is BeforeVariadicSingleAccessor:
                members[name] = quick(stock.construct, stock.idx)
    if OPERAND_SEGMENTS in definition.options:
        members |= {name: _segment(index, field) for index, (name, field) in enumerate(definition.operands)}
    return members


class _LeadingOperand(BeforeVariadicSingleAccessor):
    def __get__(self, obj: Operation, objtype: object = None) -> Any:
        return tuple.__getitem__(obj._operands, self.idx)


class _LeadingResult(BeforeVariadicSingleAccessor):
    def __get__(self, obj: Operation, objtype: object = None) -> Any:
        return tuple.__getitem__(obj.results, self.idx)


@lru_cache(maxsize=4096)
def _segment_starts(sizes: bytes) -> tuple[int, ...]:
    return tuple(accumulate(unpack(f"<{len(sizes) // 4}i", sizes), initial=0))


def _segment(index: int, field: object) -> property:
    """xDSL would decode and sum the sizes of the segments at each access to an operand."""
    is_optional, is_group = isinstance(field, OptionalDef), isinstance(field, VariadicDef)

    def operands(op: Operation) -> object:
        sizes: Any = op.properties["operandSegmentSizes"]
        starts = _segment_starts(sizes.data.data)
        found = tuple.__getitem__(op._operands, slice(starts[index], starts[index + 1]))
        if is_optional:
            return found[0] if found else None
        return SSAValues(found) if is_group else found[0]

    return property(operands)


@cache
def _first_of_type(traits: frozenset[OpTrait], trait_type: type) -> OpTrait | None:
    return next((trait for trait in traits if isinstance(trait, trait_type)), None)


def _get_trait(cls: type[Operation], trait: type | OpTrait) -> OpTrait | None:
    if isinstance(trait, type):
        return _first_of_type(cls.traits.traits, trait)
    return next((each for each in cls.traits if each == trait), None)


def _walk(op: Operation, *, reverse: bool = False, region_first: bool = False) -> Iterator[Operation]:
    return Operation.walk(op, reverse=reverse, region_first=region_first) if reverse or region_first else in_order(op)
