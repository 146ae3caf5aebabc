"""The base class of our ops, and the checks that their verifiers share."""

from collections.abc import Iterable, Mapping, Sized
from typing import Any

from xdsl.dialects.builtin import DYNAMIC_INDEX, ArrayAttr, IndexType, IntegerAttr, MemRefType, TensorType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import AttrSizedOperandSegments, IRDLOperation
from xdsl.utils.exceptions import VerifyException

import xdsl_streamhal.dialects.opaque  # noqa: F401  (any op may hold attributes that are carried as text)
from xdsl_streamhal.dialects.common.traits import TiedTo, values_in
from xdsl_streamhal.upstream.construction import build, initialize
from xdsl_streamhal.upstream.definitions import op_definition

__all__ = [
    "SEGMENTS",
    "UNTIED",
    "IreeOp",
    "SizeAwareType",
    "dynamic_dim_count",
    "index_array",
    "index_attr",
    "op_definition",
    "ops_of",
    "require_entries",
    "size_count",
]

SEGMENTS = (AttrSizedOperandSegments(as_property=True),)
UNTIED = -1


class SizeAwareType:
    """A type whose values travel with their size in bytes: `!stream.resource<*>{%size}`."""

    def accepts(self, other: Attribute) -> bool:
        """Whether a global or a signature of this type takes a value of the other."""
        return self == other


def dynamic_dim_count(type: Attribute | None) -> int:
    type = getattr(type, "bound_type", type)
    return type.get_shape().count(DYNAMIC_INDEX) if isinstance(type, TensorType | MemRefType) else 0


def size_count(type: Attribute) -> int:
    """How many operands give the extent of a value of this type."""
    return 1 if isinstance(type, SizeAwareType) else dynamic_dim_count(type)


def index_attr(value: int | None) -> IntegerAttr[IndexType] | None:
    return None if value is None else IntegerAttr(value, IndexType())


def index_array(values: Iterable[int]) -> ArrayAttr[IntegerAttr[IndexType]]:
    return ArrayAttr([IntegerAttr(value, IndexType()) for value in values])


def ops_of(namespace: Mapping[str, Any]) -> list[type[Operation]]:
    """The ops that a module defines or re-exports, given its `globals()`."""
    return [value for value in namespace.values() if isinstance(value, type) and _is_defined_op(value)]


def _is_defined_op(candidate: type) -> bool:
    return "get_irdl_definition" in vars(candidate) and IreeOp in candidate.__mro__


class IreeOp(IRDLOperation):
    """An op of one of IREE's dialects."""

    __init__ = initialize  # pyright: ignore[reportAssignmentType]
    build = classmethod(build)  # pyright: ignore[reportAssignmentType]

    def tied_operand(self, result_index: int) -> SSAValue | None:
        """The operand whose storage that result shares, if there is one."""
        if (trait := self.get_trait(TiedTo)) is None:
            return None
        candidates = values_in(self, trait.field)
        position = result_index
        if "tied_operands" in self.get_irdl_definition().properties:
            ties = self.tie_indices()
            position = ties[result_index] if result_index < len(ties) else UNTIED
        return candidates[position] if 0 <= position < len(candidates) else None

    def tie_indices(self) -> list[int]:
        """The `tied_operands` property, as numbers."""
        ties = self.properties.get("tied_operands")
        return [tie.value.data for tie in ties.data] if isinstance(ties, ArrayAttr) else []

    def require(self, condition: object, message: str) -> None:
        if not condition:
            raise VerifyException(f"'{self.name}' op {message}")

    def require_count(self, what: str, values: Sized, expected: int) -> None:
        if len(values) != expected:
            raise VerifyException(f"'{self.name}' op has {len(values)} {what}, but needs {expected}")

    def require_types(self, what: str, actual: Iterable[Attribute], expected: Iterable[Attribute]) -> None:
        actual, expected = tuple(actual), tuple(expected)
        if actual != expected:
            have, need = (", ".join(map(str, types)) for types in (actual, expected))
            raise VerifyException(f"'{self.name}' op has {what} of types ({have}), but needs ({need})")

    def require_dims(self, dims: Sized, *types: Attribute) -> None:
        self.require_count("dynamic dimensions", dims, sum(map(dynamic_dim_count, types)))

    def require_sizes(self, what: str, sizes: Sized, types: Iterable[Attribute]) -> None:
        self.require_count(f"{what} sizes", sizes, sum(map(size_count, types)))

    def require_valid_ties(self, operand_count: int, result_count: int) -> None:
        if ties := self.tie_indices():
            if len(ties) > result_count:
                self.require_count("tied operand indices", ties, result_count)
            self.require(all(UNTIED <= tie < operand_count for tie in ties), "ties a result to a missing operand")


def require_entries(op: IreeOp, keys: Sized, *columns: Sized) -> None:
    """A batch of parameter transfers has a key and one of each other value for each entry."""
    op.require(len(keys), "needs at least one parameter")
    for column in columns:
        op.require_count("offsets, lengths or results", column, len(keys))
