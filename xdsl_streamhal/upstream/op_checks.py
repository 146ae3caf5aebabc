"""Most ops of a module look like an earlier one. A check that sees only types and attributes runs once for them all."""

from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from functools import cache
from typing import Any, TypeVar

from xdsl.dialects.builtin import ArrayAttr, DenseArrayBase, IntegerAttr
from xdsl.ir import Attribute, Operation, ParametrizedAttribute
from xdsl.irdl import OpDef, VerificationContext, traits_def
from xdsl.traits import IsolatedFromAbove, OpTrait

from xdsl_streamhal.upstream.patching import QUICK_TRAIT_CHECKS

_Op = TypeVar("_Op", bound=Operation)

_LONGEST_LIST = 16
_SYMBOL_PROPERTIES = ("sym_name", "sym_visibility", "function_type", "function_ref", "callee", "entry_points", "global")

_passed: ContextVar[set[tuple[object, ...]] | None] = ContextVar("passed_checks", default=None)


@contextmanager
def remembering_checks() -> Iterator[None]:
    """For one walk. The IR must not change meanwhile."""
    token = _passed.set(set())
    try:
        yield
    finally:
        _passed.reset(token)


@cache
def _as_singleton(kind: type[Attribute]) -> type[Attribute] | None:
    """The class itself if all its instances are equal. Passes make a new one for each op."""
    return kind if issubclass(kind, ParametrizedAttribute) and not kind.get_irdl_definition().parameters else None


def _identity(attribute: Attribute) -> object:
    """Passes make new numbers, lists and segment sizes for each op, so those go by their contents."""
    if type(attribute) is IntegerAttr:
        return attribute.value.data, _as_singleton(type(attribute.type)) or id(attribute.type)
    if type(attribute) is ArrayAttr and len(attribute.data) <= _LONGEST_LIST:
        return ArrayAttr, *map(_identity, attribute.data)
    return (attribute.data.data, id(attribute.elt_type)) if type(attribute) is DenseArrayBase else id(attribute)


def signature_of(op: Operation, but_for: Container[str] = ()) -> tuple[object, ...]:
    """All that constraints see of an op, but for the values of some properties.

    Equal spellings were parsed into one object, so identity will do, for as long as the op holds on to its parts.
    """
    parts: list[object] = [type(op), len(op._operands), len(op.results), len(op._successors)]
    values = [*op._operands, *op.results]
    for region in op.regions:
        entry = region.first_block
        parts.append(entry and (len(entry.args), entry is region.last_block))
        values += entry.args if entry else ()
    for value in values:
        parts.append(_as_singleton(type(value._type)) or id(value._type))
    for name, each in op.properties.items():
        parts += name, name in but_for or _identity(each)
    if op.attributes:
        parts += (None, *op.attributes, *map(_identity, op.attributes.values()))
    return tuple(parts)


def check_once(op: _Op, check: Callable[[_Op], None], but_for: Container[str] = ()) -> None:
    """Runs `check(op)`, unless an op with the same signature has passed it in this walk."""
    passed = _passed.get()
    if passed is None:
        check(op)
    elif (key := (check, signature_of(op, but_for))) not in passed:
        check(op)
        passed.add(key)


def verifier_of(op_type: type[Operation]) -> Callable[[Any], None]:
    """What `op_type.verify_` does, less the check of isolation, which the caller makes as it walks."""
    whole = op_type.verify_
    # IRDL joins the definition's checks and the op's own in a closure, and keeps the latter nowhere else.
    cells = dict(zip(whole.__code__.co_freevars, whole.__closure__ or (), strict=True))
    if cells.keys() != {"op_def", "custom_verify"}:
        return whole
    definition: OpDef = copy(cells["op_def"].cell_contents)
    checks = [check for trait in definition.traits if (check := _check_of(trait))]
    checks.append(cells["custom_verify"].cell_contents)
    definition.traits = traits_def()

    # Few ops have the same symbols, so these are checked on their own.
    symbols = {
        name: each.constr
        for name, each in definition.properties.items()
        if name in _SYMBOL_PROPERTIES and not each.constr.variables()
    }

    no_variables = VerificationContext()

    def check_constraints(op: Operation) -> None:
        definition.verify(op)

    def verify(op: Operation) -> None:
        check_once(op, check_constraints, symbols)
        for name, constraint in symbols.items():
            if name in op.properties:
                constraint.verify(op.properties[name], no_variables)
        for check in checks:
            check(op)

    return verify


def _check_of(trait: OpTrait) -> Callable[[Operation], None] | None:
    if type(trait).verify in (OpTrait.verify, IsolatedFromAbove.verify):
        return None
    if passes := QUICK_TRAIT_CHECKS.get(type(trait)):
        return lambda op: None if passes(op) else trait.verify(op)
    return trait.verify
