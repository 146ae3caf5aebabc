"""What the ops of `iree_linalg_ext` share: destinations, scalar regions, and their terminator."""

from collections.abc import Callable, Sequence, Set

from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, IntegerAttr, MemRefType, TensorType, VectorType, i64
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import prop_def, result_def, traits_def, var_result_def
from xdsl.traits import (
    EffectInstance,
    MemoryEffect,
    MemoryEffectKind,
    NoMemoryEffect,
    RecursiveMemoryEffect,
)
from xdsl.utils.exceptions import VerifyException

from xdsl_streamhal.dialects.common.constraints import I64_ATTR, INDEX, TENSOR
from xdsl_streamhal.dialects.common.operation import IreeOp, op_definition
from xdsl_streamhal.dialects.common.terminators import Return
from xdsl_streamhal.upstream.syntax import shapes_may_match, tensor_types

RESULTS = "(`->` type($results_)^)?"
DIMENSION = "`dimension` `(` $dimension `)`"


def operand_group(keyword: str, *names: str) -> str:
    """`ins(%a, %b : type, type)`. A name that ends in `?` is optional."""

    def listed(spell: Callable[[str], str]) -> str:
        first, *rest = names
        return " ".join(
            [spell(first), *(f"(`,` {spell(n[:-1])}^)?" if n[-1] == "?" else f"`,` {spell(n)}" for n in rest)]
        )

    return f"`{keyword}` `(` {listed(lambda name: f'${name}')} `:` {listed(lambda name: f'type(${name})')} `)`"


def shape_of(value: SSAValue) -> tuple[int, ...]:
    assert isinstance(value.type, TensorType | MemRefType | VectorType)
    return value.type.get_shape()


def element_of(value: SSAValue) -> Attribute:
    assert isinstance(value.type, TensorType | MemRefType | VectorType)
    return value.type.element_type


def without(shape: Sequence[int], dimension: int) -> list[int]:
    return [*shape[:dimension], *shape[dimension + 1 :]]


def body_of(*types: Attribute) -> Region:
    """An empty block, for the caller to fill and to end with a `YieldOp`."""
    return Region(Block(arg_types=types))


def pairwise_body(*values: SSAValue) -> Region:
    """A body that gets two elements of each value."""
    return body_of(*(element_of(value) for value in values for _ in range(2)))


class _PureOnTensors(MemoryEffect):
    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance]:
        if any(isinstance(type, MemRefType) for type in op.operand_types):
            return {EffectInstance(MemoryEffectKind.READ), EffectInstance(MemoryEffectKind.WRITE)}
        return set()


class DestinationOp(IreeOp):
    """An op that has a result for each tensor among its `outs`, and writes a memref in place."""

    results_ = var_result_def(TENSOR)

    traits = traits_def(_PureOnTensors(), RecursiveMemoryEffect())

    def require_results(self, *outputs: SSAValue | None) -> None:
        self.require_types("results", self.result_types, tensor_types(outputs))

    def require_shape(self, what: str, actual: Sequence[int], expected: Sequence[int]) -> None:
        if not shapes_may_match(actual, expected):
            have, need = (
                "x".join("?" if n == DYNAMIC_INDEX else str(n) for n in shape) for shape in (actual, expected)
            )
            raise VerifyException(f"'{self.name}' op has {what} of shape [{have}], but needs [{need}]")

    def checked_dimension(self, dimension: IntegerAttr, value: SSAValue) -> int:
        position, rank = dimension.value.data, len(shape_of(value))
        self.require(0 <= position < rank, f"has the dimension {position}, but its operand has rank {rank}")
        return position

    def require_body(self, arguments: Sequence[Attribute], yielded: Sequence[Attribute]) -> None:
        block = self.regions[0].block
        self.require_types("block arguments", block.arg_types, arguments)
        if not isinstance(block.last_op, YieldOp):
            raise VerifyException(f"'{self.name}' op needs a body that ends in {YieldOp.name}")
        self.require_types("yielded values", block.last_op.operand_types, yielded)


@op_definition
class YieldOp(Return):
    """Ends the body of an op of this dialect."""

    name = "iree_linalg_ext.yield"


@op_definition
class IndexOp(IreeOp):
    """The position along a loop of the op around it."""

    name = "iree_linalg_ext.index"

    dim = prop_def(I64_ATTR)
    result = result_def(INDEX)

    traits = traits_def(NoMemoryEffect())
    assembly_format = "$dim attr-dict `:` type($result)"

    def __init__(self, dim: int) -> None:
        super().__init__(result_types=[IndexType()], properties={"dim": IntegerAttr(dim, i64)})

    def verify_(self) -> None:
        self.require(self.dim.value.data >= 0, "needs a dimension that is not negative")
