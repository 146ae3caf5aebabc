"""Most ops of a module look like an earlier one. A check that sees only types and attributes runs once for them all."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from functools import cache
from typing import Any, TypeVar

from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr
from xdsl.ir import Attribute, Operation, ParametrizedAttribute
from xdsl.irdl import OpDef, traits_def
from xdsl.traits import IsolatedFromAbove, OpTrait

from xdsl_streamhal.upstream.patching import QUICK_TRAIT_CHECKS

_Op = TypeVar("_Op", bound=Operation)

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
    """Passes make new numbers and segment sizes for each op, so those go by their contents."""
    if type(attribute) is IntegerAttr:
        return attribute.value.data, _as_singleton(type(attribute.type)) or id(attribute.type)
    return (attribute.data.data, id(attribute.elt_type)) if type(attribute) is DenseArrayBase else id(attribute)


def _signature(op: Operation) -> list[object]:
    """All that constraints see of an op. Equal spellings were parsed into one object, so identity will do."""
    parts: list[object] = [type(op), len(op._operands), len(op.results), len(op._successors)]
    values = [*op._operands, *op.results]
    for region in op.regions:
        entry = region.first_block
        parts.append(entry and (len(entry.args), entry is region.last_block))
        values += entry.args if entry else ()
    parts += [_as_singleton(type(value._type)) or id(value._type) for value in values]
    for entries in (op.properties, op.attributes):
        parts += (*entries, *map(_identity, entries.values()), None)
    return parts


def check_once(op: _Op, check: Callable[[_Op], None]) -> None:
    """Runs `check(op)`, unless an op with the same signature has passed it in this walk."""
    passed = _passed.get()
    if passed is None:
        check(op)
    elif (key := (check, *_signature(op))) not in passed:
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

    def check_constraints(op: Operation) -> None:
        definition.verify(op)

    def verify(op: Operation) -> None:
        check_once(op, check_constraints)
        for check in checks:
            check(op)

    return verify


def _check_of(trait: OpTrait) -> Callable[[Operation], None] | None:
    if type(trait).verify in (OpTrait.verify, IsolatedFromAbove.verify):
        return None
    if passes := QUICK_TRAIT_CHECKS.get(type(trait)):
        return lambda op: None if passes(op) else trait.verify(op)
    return trait.verify
