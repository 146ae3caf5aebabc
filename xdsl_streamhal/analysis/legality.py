"""The legality engine: a `Phase` says which ops and types may be in the IR, and reports each one that may not."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any, TypeAlias

from xdsl.dialects.builtin import ArrayAttr, UnregisteredOp
from xdsl.ir import Attribute, Operation, ParametrizedAttribute, TypeAttribute

from xdsl_streamhal.diagnostics import Diagnostic, PassError, error_at
from xdsl_streamhal.upstream.walks import children_of, types_of


class Legality(Enum):
    LEGAL = auto()
    ILLEGAL = auto()
    RECURSIVELY_LEGAL = auto()
    """The op is legal with all that it contains."""


@dataclass(frozen=True)
class Illegal:
    """`Legality.ILLEGAL`, with a reason that is reported before the phase's own message."""

    reason: str


OpPredicate: TypeAlias = Callable[[Operation], Legality | Illegal | None]
"""Judges an op, or returns None to leave that to the next rule."""

TypeRule: TypeAlias = Legality | Callable[[Any], Legality]


@dataclass(frozen=True)
class Phase:
    """A rule for the op itself beats a predicate, which beats a rule for its dialect. The default is legal."""

    ops: Mapping[type[Operation] | str, Legality] = field(default_factory=dict)
    """By class or by name."""
    predicates: Sequence[OpPredicate] = ()
    dialects: Mapping[str, Legality] = field(default_factory=dict)
    types: Mapping[type[Attribute], TypeRule] = field(default_factory=dict)
    """By class or base class. They are judged on operands and results."""
    checks_declared_types: bool = False
    """Whether types are also judged on block arguments, in properties such as signatures, and within other types."""
    op_message: str = (
        "illegal for this phase of lowering in the stream dialect; expected to have been converted or removed"
    )
    type_message: str = "illegal for this phase of lowering in the stream dialect"

    @cached_property
    def _ops_by_name(self) -> dict[str, Legality]:
        return {each if isinstance(each, str) else each.name: rule for each, rule in self.ops.items()}

    def extended(
        self,
        ops: Mapping[type[Operation] | str, Legality] | None = None,
        predicates: Sequence[OpPredicate] = (),
        dialects: Mapping[str, Legality] | None = None,
        types: Mapping[type[Attribute], TypeRule] | None = None,
    ) -> Phase:
        """This phase with further rules. A rule for the same op, dialect or type replaces the old one."""
        return replace(
            self,
            ops={**self._ops_by_name, **(ops or {})},
            predicates=(*self.predicates, *predicates),
            dialects={**self.dialects, **(dialects or {})},
            types={**self.types, **(types or {})},
        )

    def verify(self, root: Operation) -> None:
        """Raises a `PassError` with every violation."""
        if violations := list(self.violations(root)):
            raise PassError(*violations)

    def violations(self, root: Operation) -> Iterator[Diagnostic]:
        # By identity, since hashing a type costs more than judging it.
        legal_types = set[int]()
        for op, verdict in self._walk(root):
            if verdict is Legality.LEGAL:
                if not self.types or legal_types.issuperset(map(id, types := self._types_in(op))):
                    continue
                legal_types.update(id(each) for each in types if id(each) in legal_types or self.is_legal_type(each))
                messages = [] if legal_types.issuperset(map(id, types)) else self._type_violations(op)
            else:
                messages = [verdict.reason, self.op_message] if isinstance(verdict, Illegal) else [self.op_message]
            yield from (error_at(op, f"'{_name_of(op)}' op {message}") for message in messages)

    def illegal_ops(self, root: Operation) -> Iterator[Operation]:
        return (op for op, verdict in self._walk(root) if verdict is not Legality.LEGAL)

    def _walk(self, root: Operation) -> Iterator[tuple[Operation, Legality | Illegal]]:
        """In pre-order. It does not enter an illegal op, and passes over a recursively legal one."""
        pending = [root]
        while pending:
            op = pending.pop()
            verdict = self.legality_of(op)
            if verdict is Legality.LEGAL and op.regions:
                pending += reversed(children_of(op))
            if verdict is not Legality.RECURSIVELY_LEGAL:
                yield op, verdict

    def legality_of(self, op: Operation) -> Legality | Illegal:
        name = _name_of(op)
        verdict = self._ops_by_name.get(name)
        for predicate in self.predicates:
            verdict = verdict or predicate(op)
        return verdict or self.dialects.get(name.partition(".")[0], Legality.LEGAL)

    def is_legal_type(self, type_: Attribute) -> bool:
        rule = next((self.types[base] for base in type(type_).__mro__ if base in self.types), Legality.LEGAL)
        if (rule if isinstance(rule, Legality) else rule(type_)) is Legality.ILLEGAL:
            return False
        return not self.checks_declared_types or all(map(self.is_legal_type, _parts(type_)))

    def _types_in(self, op: Operation) -> list[Attribute]:
        types = types_of(op)
        if self.checks_declared_types and (op.properties or op.regions):
            types += [each for each in op.properties.values() if TypeAttribute in type(each).__mro__]
            types += [each.type for region in op.regions for block in region.blocks for each in block.args]
        return types

    def _type_violations(self, op: Operation) -> list[str]:
        places: list[tuple[str, Iterable[tuple[object, Attribute]]]] = [
            ("operand {}", enumerate(op.operand_types)),
            ("result {}", enumerate(op.result_types)),
        ]
        if self.checks_declared_types:
            places.append(("'{}'", (each for each in op.properties.items() if isinstance(each[1], TypeAttribute))))
            # A function's signature already speaks for its entry block.
            blocks = [block for region in op.regions for block in region.blocks]["function_type" in op.properties :]
            places += [("block argument {}", enumerate(block.arg_types)) for block in blocks]
        return [
            f"{place.format(key)} type '{type_}' {self.type_message}"
            for place, types in places
            for key, type_ in types
            if not self.is_legal_type(type_)
        ]


def _name_of(op: Operation) -> str:
    return op.op_name.data if op.name == UnregisteredOp.name and isinstance(op, UnregisteredOp) else op.name


def _parts(attribute: Attribute) -> Sequence[Attribute]:
    if isinstance(attribute, ArrayAttr):
        return attribute.data
    return attribute.parameters if isinstance(attribute, ParametrizedAttribute) else ()
