"""What the ops of `iree_linalg_ext` share: destinations, scalar regions, and their terminator."""

from collections.abc import Callable, Sequence, Set

from xdsl.dialects.builtin import DYNAMIC_INDEX, IntegerAttr, MemRefType, TensorType, VectorType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import prop_def, result_def, traits_def, var_operand_def, var_result_def
from xdsl.traits import (
    EffectInstance,
    IsTerminator,
    MemoryEffect,
    MemoryEffectKind,
    NoMemoryEffect,
    Pure,
    RecursiveMemoryEffect,
    ReturnLike,
)
from xdsl.utils.exceptions import VerifyException

from xdsl_streamhal.dialects.common.constraints import I64_ATTR, INDEX, TENSOR
from xdsl_streamhal.dialects.common.operation import IreeOp, op_definition, shapes_agree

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
        tensors = [output.type for output in outputs if output is not None and isinstance(output.type, TensorType)]
        self.require_types("results", self.result_types, tensors)

    def require_shape(self, what: str, actual: Sequence[int], expected: Sequence[int]) -> None:
        if not shapes_agree(actual, expected):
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
class YieldOp(IreeOp):
    """Ends the body of an op of this dialect."""

    name = "iree_linalg_ext.yield"

    operands_ = var_operand_def()

    traits = traits_def(IsTerminator(), ReturnLike(), Pure())
    assembly_format = "attr-dict ($operands_^ `:` type($operands_))?"


@op_definition
class IndexOp(IreeOp):
    """The position along a loop of the op around it."""

    name = "iree_linalg_ext.index"

    dim = prop_def(I64_ATTR)
    result = result_def(INDEX)

    traits = traits_def(NoMemoryEffect())
    assembly_format = "$dim attr-dict `:` type($result)"

    def verify_(self) -> None:
        self.require(self.dim.value.data >= 0, "needs a dimension that is not negative")
