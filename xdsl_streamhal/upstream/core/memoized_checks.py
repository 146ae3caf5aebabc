"""Most ops of a module look like an earlier one. A check that sees only types and attributes runs once for them all."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from xdsl.ir import Attribute, Operation, ParametrizedAttribute
from xdsl.irdl import OpDef
from xdsl.traits import IsolatedFromAbove

from xdsl_streamhal.upstream.patching import method_of

_passed: ContextVar[set[tuple[object, ...]] | None] = ContextVar("passed_checks", default=None)

_stock_verify_definition = OpDef.verify
_stock_verify_isolation = IsolatedFromAbove.verify


@contextmanager
def remembering_checks() -> Iterator[None]:
    """For one walk that checks the scope of values itself. The IR must not change meanwhile."""
    token = _passed.set(set())
    try:
        yield
    finally:
        _passed.reset(token)


@cache
def _as_singleton(kind: type[Attribute]) -> type[Attribute] | None:
    """The class itself if all its instances are equal. Passes make a new one for each op."""
    return kind if issubclass(kind, ParametrizedAttribute) and not kind.get_irdl_definition().parameters else None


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
        parts += (*entries, *map(id, entries.values()), None)
    return parts


def passed_before(op: Operation, check: Callable[[Any], None], subject: object) -> bool:
    """Runs `check(op)`, unless an op with the same signature has passed the check that `subject` stands for."""
    passed = _passed.get()
    if passed is None:
        check(op)
        return False
    key = (subject, *_signature(op))
    if key in passed:
        return True
    check(op)
    passed.add(key)
    return False


@method_of(OpDef)
def verify(self: OpDef, op: Operation) -> None:
    if passed_before(op, _stock_verify_definition.__get__(self), OpDef):
        for trait in self.traits:
            trait.verify(op)


def _verify_isolation(self: IsolatedFromAbove, op: Operation) -> None:
    if _passed.get() is None:
        _stock_verify_isolation(self, op)


IsolatedFromAbove.verify = _verify_isolation
