"""Making an op in a few steps. xDSL's constructors take many more, and a large module is mostly that."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, TypeVar

from xdsl.dialects.builtin import UNKNOWN_LOC, DenseArrayBase, i32
from xdsl.ir import Attribute, BlockArgument, Operation, OpResult, Region, SSAValue, SSAValues, Use
from xdsl.irdl import AttrSizedOperandSegments, IRDLOperation, OptionalDef, ParsePropInAttrDict, VariadicDef

OPERAND_SEGMENTS = AttrSizedOperandSegments(as_property=True)

_Op = TypeVar("_Op", bound=Operation)
_Defined = TypeVar("_Defined", bound=IRDLOperation)
_Entries = Mapping[str, Any]

_SEQUENCES = frozenset((list, tuple, SSAValues))
_VALUES = frozenset((OpResult, BlockArgument))


def new_op(
    op_type: type[_Op],
    operands: Sequence[SSAValue] = (),
    result_types: Iterable[Attribute] = (),
    properties: Mapping[str, Attribute] = {},
    attributes: Mapping[str, Attribute] = {},
) -> _Op:
    """What `op_type.create` gives for an op without regions and successors."""
    _fill(op := object.__new__(op_type), operands, result_types, dict(properties), dict(attributes))
    return op


def _fill(
    op: Operation,
    operands: Sequence[SSAValue],
    result_types: Iterable[Attribute],
    properties: dict[str, Attribute],
    attributes: dict[str, Attribute],
) -> None:
    uses = []
    for index, value in enumerate(operands):
        first = value.first_use
        value.first_use = use = Use(op, index, None, first)
        if first is not None:
            first._prev_use = use
        uses.append(use)
    op._operands, op._operand_uses = SSAValues(operands), tuple(uses)
    op.results = SSAValues([OpResult(each, op, index) for index, each in enumerate(result_types)])
    op.properties, op.attributes, op.location = properties, attributes, UNKNOWN_LOC
    op._successors = op._successor_uses = op.regions = ()
    # An `ImplicitBuilder` hooks in here.
    (type(op) if _has_own_post_init(type(op)) else Operation).__post_init__(op)


@cache
def _has_own_post_init(op_type: type[Operation]) -> bool:
    """IRDL's adds nothing but defaults."""
    if not issubclass(op_type, IRDLOperation) or op_type.__post_init__ is not IRDLOperation.__post_init__:
        return True
    definition = op_type.get_irdl_definition()
    return any(each.default_value is not None for each in (definition.properties | definition.attributes).values())


@lru_cache(maxsize=4096)
def _segment_sizes(*sizes: int) -> Attribute:
    return DenseArrayBase.from_list(i32, sizes)


@cache
def _layout(op_type: type[IRDLOperation]) -> tuple[list[range], list[range], int, bool] | None:
    """How many values each operand and result may hold, the regions, and whether the op records its segments."""
    definition = op_type.get_irdl_definition()
    is_plain = all(each == OPERAND_SEGMENTS or isinstance(each, ParsePropInAttrDict) for each in definition.options)
    if not is_plain or definition.successors or any(isinstance(each, VariadicDef) for _, each in definition.regions):
        return None

    operands, results = ([_counts(each) for _, each in fields] for fields in (definition.operands, definition.results))
    return operands, results, len(definition.regions), OPERAND_SEGMENTS in definition.options


def _counts(field: object) -> range:
    if isinstance(field, VariadicDef):
        return range(2 if isinstance(field, OptionalDef) else 1 << 31)
    return range(1, 2)


def _flattened(groups: Sequence[Any], counts: list[range]) -> tuple[list[Any], list[int]] | None:
    values, sizes = [], []
    for group, allowed in zip(groups, counts, strict=False):
        if type(group) in _SEQUENCES:
            values += group
            size = len(group)
        elif size := int(group is not None):
            values.append(group)
        if size not in allowed:
            return None
        sizes.append(size)
    return (values, sizes) if len(groups) == len(counts) else None


def initialize(
    op: IRDLOperation,
    *,
    operands: Sequence[Any] | None = None,
    result_types: Sequence[Any] | None = None,
    properties: _Entries | None = None,
    attributes: _Entries | None = None,
    successors: Sequence[Any] | None = None,
    regions: Sequence[Any] | None = None,
) -> None:
    """`IRDLOperation.__init__`, to which it leaves all that is unusual or wrong."""
    if (layout := _layout(type(op))) and not successors:
        operand_counts, result_counts, region_count, has_segments = layout
        values, types = _flattened(operands or (), operand_counts), _flattened(result_types or (), result_counts)
        if (
            values
            and types
            and _VALUES.issuperset(map(type, values[0]))
            and all(Attribute in type(each).__mro__ for each in types[0])
            and [*map(type, regions or ())] == [Region] * region_count
        ):
            given = _without_none(properties)
            if has_segments:
                given[OPERAND_SEGMENTS.attribute_name] = _segment_sizes(*values[1])
            _fill(op, values[0], types[0], given, _without_none(attributes))
            for region in regions or ():
                op.add_region(region)
            return
    IRDLOperation.__init__(
        op,
        operands=operands,
        result_types=result_types,
        properties=properties,
        attributes=attributes,
        successors=successors,
        regions=regions,
    )


def _without_none(entries: _Entries | None) -> dict[str, Attribute]:
    return {name: each for name, each in entries.items() if each is not None} if entries else {}


def build(op_type: type[_Defined], **parts: Any) -> _Defined:
    """`op_type.build`."""
    initialize(op := object.__new__(op_type), **parts)
    return op
