"""The ways in which a mend changes xDSL: replace a method, amend an op, add ops to a dialect."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from xdsl.ir import Attribute, Dialect, Operation
from xdsl.irdl import (
    AttrConstraint,
    IRDLOperation,
    OptPropertyDef,
    ParsePropInAttrDict,
    irdl_to_attr_constraint,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import OpTrait
from xdsl.utils.exceptions import ParseError

from xdsl_streamhal.upstream.assembly_format import DeferredFormat
from xdsl_streamhal.upstream.definitions import accessors_of

_FunctionT = TypeVar("_FunctionT", bound=Callable[..., Any])

OPS_ON_DEMAND: dict[str, Callable[[], type[Operation]]] = {}
"""Ops of xDSL's dialects whose classes are made when their name is first looked up."""

STRICTER_CHECKS: dict[type[Operation], Callable[[Any], None]] = {}
"""Rules of MLIR's that xDSL does not check. Only `verify` applies them, since a mend must not refuse what xDSL took."""

QUICK_TRAIT_CHECKS: dict[type[OpTrait], Callable[[Any], bool]] = {}
"""Whether an op surely passes a slow check of xDSL's. If not, `verify` runs that check for its message."""

ADDED_HINTS: dict[type[Operation], dict[str, Attribute | None]] = {}
"""Added properties that stock xDSL may ignore without changing a result, each with its default."""

GENERIC_WHEN: dict[type[Operation], Callable[[Any], object]] = {}
"""When stock xDSL would refuse or misread the custom form that MLIR has for an op."""


def hints_of(op: Operation) -> dict[str, Attribute]:
    """The op's added hints that differ from their defaults."""
    defaults = ADDED_HINTS.get(type(op), {})
    return {name: op.properties[name] for name in defaults if op.properties.get(name) not in (None, defaults[name])}


def generic_when(condition: Callable[[Any], object], *op_types: type[Operation]) -> None:
    GENERIC_WHEN.update(dict.fromkeys(op_types, condition))


def always(op: Operation) -> bool:
    return True


def has_attributes(op: Operation) -> bool:
    return bool(op.attributes)


def method_of(*owners: type) -> Callable[[_FunctionT], _FunctionT]:
    """Makes the decorated function the one of that name in each of xDSL's classes."""

    def replace(function: _FunctionT) -> _FunctionT:
        for owner in owners:
            setattr(owner, function.__name__, function)
        return function

    return replace


def classmethod_of(*owners: type) -> Callable[[_FunctionT], _FunctionT]:
    """Like `method_of`, for a class method."""

    def replace(function: _FunctionT) -> _FunctionT:
        for owner in owners:
            setattr(owner, function.__name__, classmethod(function))
        return function

    return replace


def side_table(owner: object, name: str) -> dict[Any, Any]:
    """A table that lives as long as a parser or printer, which may be older than the mends."""
    state = vars(owner)
    if name not in state:
        state[name] = {}
    return state[name]


def optional_property(constraint: Any, default: Attribute | None = None) -> OptPropertyDef:
    return OptPropertyDef(irdl_to_attr_constraint(constraint), default)


def amend(
    op_type: type[IRDLOperation],
    *,
    types: Mapping[str, AttrConstraint[Any]] = {},
    properties: Mapping[str, OptPropertyDef] = {},
    hints: Mapping[str, OptPropertyDef] = {},
    syntax: str | None = None,
    directives: Sequence[Any] = (),
    parse: Callable[[Any, Parser], Operation] | None = None,
    print: Callable[[Any, Printer], None] | None = None,
    verifier: Callable[[Any], None] | None = None,
) -> None:
    """Widens one of xDSL's ops in place, so that xDSL's own passes still recognise it.

    `types` gives new constraints to operands and results by name, `properties` and `hints` add properties, `syntax` is
    a new assembly format, and `parse`, `print` and `verifier` take the place of the op's own `parse`, `print` and
    `verify_`. An op with a hint is printed so that stock xDSL reads it; it must refuse one with another new property.
    """
    if hints:
        ADDED_HINTS[op_type] = {name: added.default_value for name, added in hints.items()}
        generic_when(hints_of, op_type)
        properties = {**properties, **hints}
    definition = op_type.get_irdl_definition()
    for name, value in (*definition.operands, *definition.results):
        if name in types:
            value.constr = type(value)(types[name]).constr
    for name, added in properties.items():
        definition.properties[name] = added
        if (name, "property") not in definition.accessor_names.values():
            definition.accessor_names[name] = (name, "property")
    if properties:
        definition.options.append(ParsePropInAttrDict())
    definition.custom_directives.update({directive.__name__: directive for directive in directives})

    accessors = accessors_of(definition, verifier)
    if syntax or parse:
        definition.assembly_format = syntax
    if syntax:
        accessors |= DeferredFormat(syntax, op_type).methods()
    if parse:
        accessors["parse"] = classmethod(parse)
    if print:
        accessors["print"] = print
    if not verifier:
        del accessors["verify_"]
    for name, accessor in accessors.items():
        setattr(op_type, name, accessor)


def also_read(op_type: type[IRDLOperation], syntax: str) -> None:
    """Reads MLIR's assembly format too, for an op whose attributes stand elsewhere in xDSL's."""
    parse_stock, program = op_type.parse, DeferredFormat(syntax, op_type)

    @classmethod_of(op_type)
    def parse(cls: type[IRDLOperation], parser: Parser) -> Operation:
        start = parser.pos
        try:
            return parse_stock(parser)
        except ParseError:
            parser._resume_from(start)
            with suppress(ParseError):
                return program.parse(parser, cls)
            raise

    generic_when(has_attributes, op_type)


def extend(dialect: Dialect, *added: type[Operation] | type[Attribute]) -> None:
    """Adds ops and attributes to one of xDSL's dialects."""
    for definition in added:
        if issubclass(definition, Operation):
            dialect._operations.append(definition)
        else:
            dialect._attributes.append(definition)


def stricter_check(*op_types: type[Operation]) -> Callable[[_FunctionT], _FunctionT]:
    def register(check: _FunctionT) -> _FunctionT:
        STRICTER_CHECKS.update(dict.fromkeys(op_types, check))
        return check

    return register
