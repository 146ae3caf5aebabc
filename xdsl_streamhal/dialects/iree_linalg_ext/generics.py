"""Relatives of `linalg.generic`: one whose body works on tiles, and one that reduces exponentials without overflow."""

from collections.abc import Sequence

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    AnyFloat,
    ArrayAttr,
    DenseArrayBase,
    MemRefType,
    TensorType,
    i64,
)
from xdsl.dialects.utils import EnumAttribute
from xdsl.ir import (
    Attribute,
    SSAValue,
)
from xdsl.ir.affine import AffineMap
from xdsl.irdl import (
    irdl_attr_definition,
    prop_def,
    region_def,
    var_operand_def,
)
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.str_enum import StrEnum
from xdsl.utils.type import get_element_type_or_self

from xdsl_streamhal.dialects.common.constraints import (
    I64_ARRAY,
    TENSOR,
    array_of,
)
from xdsl_streamhal.dialects.common.directives import (
    ATTRIBUTES,
)
from xdsl_streamhal.dialects.common.operation import (
    SEGMENTS,
    op_definition,
)
from xdsl_streamhal.dialects.iree_linalg_ext.base import RESULTS, DestinationOp, body_of, operand_group
from xdsl_streamhal.upstream.syntax import tensor_types


class LoopKind(StrEnum):
    """Whether the steps of a loop are independent."""

    PARALLEL = "parallel"
    REDUCTION = "reduction"


@irdl_attr_definition
class IteratorTypeAttr(EnumAttribute[LoopKind]):
    """The kind of a loop."""

    name = "iree_linalg_ext.iterator_type"

    def __init__(self, kind: LoopKind | str) -> None:
        super().__init__(LoopKind(kind))

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> LoopKind:
        with parser.in_angle_brackets():
            return super().parse_parameter(parser)

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            super().print_parameter(printer)


_LOOPS = "`indexing_maps` `=` $indexing_maps `,` `iterator_types` `=` $iterator_types"
_INS, _OUTS = "`ins` `(` $inputs^ `:` type($inputs) `)`", "`outs` `(` $outputs^ `:` type($outputs) `)`"


class _MappedOperands(DestinationOp):
    inputs = var_operand_def()
    outputs = var_operand_def(TENSOR)
    indexing_maps = prop_def(array_of("affine maps", AffineMapAttr))
    iterator_types = prop_def(array_of("iterator types", IteratorTypeAttr))
    region = region_def("single_block")

    irdl_options = SEGMENTS

    def _build(
        self,
        inputs: Sequence[SSAValue],
        outputs: Sequence[SSAValue],
        indexing_maps: Sequence[AffineMap],
        iterator_types: Sequence[LoopKind | str],
        **properties: Attribute,
    ) -> None:
        super().__init__(
            operands=[inputs, outputs],
            result_types=[tensor_types(outputs)],
            properties={
                "indexing_maps": ArrayAttr(map(AffineMapAttr, indexing_maps)),
                "iterator_types": ArrayAttr(map(IteratorTypeAttr, iterator_types)),
                **properties,
            },
            regions=[body_of(*(self.argument_type(each.type) for each in (*inputs, *outputs)))],
        )

    @staticmethod
    def argument_type(type: Attribute) -> Attribute:
        """What the body gets of an operand of this type."""
        return get_element_type_or_self(type)

    def require_map(self, indexing_map: AffineMap, operand: SSAValue) -> None:
        self.require_count("loops in an indexing map", range(indexing_map.num_dims), len(self.iterator_types))
        rank = operand.type.get_num_dims() if isinstance(operand.type, TensorType) else 0
        self.require_count("results in an indexing map", indexing_map.results, rank)

    def verify_(self) -> None:
        self.require_count("indexing maps", self.indexing_maps, len(self.operands))
        self.require(not any(isinstance(each, MemRefType) for each in self.operand_types), "takes no memrefs")
        types = [*map(self.argument_type, self.operand_types)]
        self.require_body(types, types[len(self.inputs) :])
        self.require_results(*self.outputs)


@op_definition
class CustomOp(_MappedOperands):
    """Ops on tensors that stay in one kernel. The body gets tiles of the operands, which here are the whole."""

    name = "iree_linalg_ext.custom_op"

    assembly_format = f"`{{` {_LOOPS} `}}` {ATTRIBUTES} ({_INS})? ({_OUTS})? $region {RESULTS}"

    def __init__(
        self,
        inputs: Sequence[SSAValue],
        outputs: Sequence[SSAValue],
        indexing_maps: Sequence[AffineMap],
        iterator_types: Sequence[LoopKind | str],
    ) -> None:
        """A symbol in a map stands for a dimension that is not tiled, and the empty map for an operand that is not."""
        self._build(inputs, outputs, indexing_maps, iterator_types)

    @staticmethod
    def argument_type(type: Attribute) -> Attribute:
        if not isinstance(type, TensorType):
            return type
        return TensorType(type.element_type, [DYNAMIC_INDEX] * type.get_num_dims(), type.encoding)

    def verify_(self) -> None:
        super().verify_()
        for attr, operand in zip(self.indexing_maps, self.operands, strict=True):
            if attr.data != AffineMap.empty():
                self.require_map(attr.data, operand)


@op_definition
class ExpReductionOp(_MappedOperands):
    """A `linalg.generic` whose first output is the running maximum of its first input `x`.

    The body gets `2 ** (x - maximum)` for `x`. The outputs in `exp_reduced_operands` are rescaled as the maximum grows.
    """

    name = "iree_linalg_ext.exp_reduction"

    exp_reduced_operands = prop_def(I64_ARRAY)

    assembly_format = f"""`{{` {_LOOPS} `,` `exp_reduced_operands` `=` $exp_reduced_operands `}}` attr-dict
        {operand_group("ins", "inputs")} {operand_group("outs", "outputs")} $region {RESULTS}"""

    def __init__(
        self,
        inputs: Sequence[SSAValue],
        outputs: Sequence[SSAValue],
        indexing_maps: Sequence[AffineMap],
        iterator_types: Sequence[LoopKind | str],
        exp_reduced_operands: Sequence[int],
    ) -> None:
        reduced = DenseArrayBase.from_list(i64, exp_reduced_operands)
        self._build(inputs, outputs, indexing_maps, iterator_types, exp_reduced_operands=reduced)

    def verify_(self) -> None:
        super().verify_()
        firsts = (*self.inputs[:1], *self.outputs[:1])
        is_float = all(isinstance(get_element_type_or_self(each.type), AnyFloat) for each in firsts)
        self.require(len(firsts) == 2 and is_float, "needs a first input and a first output of floats")
        for attr, operand in zip(self.indexing_maps, self.operands, strict=True):
            self.require_map(attr.data, operand)
            self.require(attr.data.is_projected_permutation(), "needs indexing maps that only pick loops")
        reduced = self.exp_reduced_operands.get_values()
        self.require(all(0 < each < len(self.outputs) for each in reduced), "can only rescale outputs after the first")
