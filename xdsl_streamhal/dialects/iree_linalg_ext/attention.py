"""Scaled dot-product attention. The body changes each score before the softmax."""

from collections.abc import Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX, AffineMapAttr, AnyFloat, ArrayAttr, DictionaryAttr, f32
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap
from xdsl.irdl import operand_def, opt_operand_def, opt_prop_def, prop_def, region_def
from xdsl.utils.exceptions import VerifyException

from xdsl_streamhal.dialects.common.constraints import SHAPED, array_of, instance_of
from xdsl_streamhal.dialects.common.operation import op_definition
from xdsl_streamhal.dialects.iree_linalg_ext.base import RESULTS, DestinationOp, body_of, operand_group, shape_of
from xdsl_streamhal.upstream.syntax import tensor_types

_INPUTS = f"attr-dict {operand_group('ins', 'query', 'key', 'value', 'scale', 'mask?')}"
_FLOAT = instance_of("a float", AnyFloat)


class _Attention(DestinationOp):
    indexing_maps = prop_def(array_of("affine maps", AffineMapAttr))
    decomposition_config = opt_prop_def(DictionaryAttr)
    region = region_def("single_block")

    def require_attention(self, *outputs: SSAValue) -> None:
        self.require_count("indexing maps", self.indexing_maps, len(self.operands))
        extents: dict[AffineExpr, int] = {}
        for operand, indexing_map in zip(self.operands, self.indexing_maps, strict=True):
            shape = () if isinstance(operand.type, AnyFloat) else shape_of(operand)
            self.require_count("results in an indexing map", indexing_map.data.results, len(shape))
            for loop, extent in zip(indexing_map.data.results, shape, strict=True):
                if extent != DYNAMIC_INDEX and extents.setdefault(loop, extent) != extent:
                    raise VerifyException(f"'{self.name}' op has the extents {extents[loop]} and {extent} for {loop}")
        score = self.region.block.arg_types
        self.require(len(score) == 1 and isinstance(score[0], AnyFloat), "needs a body with one float argument")
        self.require_body(score, score)
        self.require_results(*outputs)


@op_definition
class AttentionOp(_Attention):
    """`softmax(query @ key.T * scale + mask) @ value`"""

    name = "iree_linalg_ext.attention"

    query = operand_def(SHAPED)
    key = operand_def(SHAPED)
    value = operand_def(SHAPED)
    scale = operand_def(_FLOAT)
    mask = opt_operand_def(SHAPED)
    output = operand_def(SHAPED)

    assembly_format = f"{_INPUTS} {operand_group('outs', 'output')} $region {RESULTS}"

    def __init__(
        self,
        query: SSAValue,
        key: SSAValue,
        value: SSAValue,
        scale: SSAValue,
        output: SSAValue,
        indexing_maps: Sequence[AffineMap],
        mask: SSAValue | None = None,
        score_type: Attribute = f32,
    ) -> None:
        super().__init__(
            operands=[query, key, value, scale, mask, output],
            result_types=[tensor_types([output])],
            properties={"indexing_maps": ArrayAttr(map(AffineMapAttr, indexing_maps))},
            regions=[body_of(score_type)],
        )

    def verify_(self) -> None:
        self.require_attention(self.output)


@op_definition
class OnlineAttentionOp(_Attention):
    """Attention before the division, with the running maximum and sum that let it go on over more keys."""

    name = "iree_linalg_ext.online_attention"

    query = operand_def(SHAPED)
    key = operand_def(SHAPED)
    value = operand_def(SHAPED)
    scale = operand_def(_FLOAT)
    mask = opt_operand_def(SHAPED)
    output = operand_def(SHAPED)
    max = operand_def(SHAPED)
    sum = operand_def(SHAPED)

    assembly_format = f"{_INPUTS} {operand_group('outs', 'output', 'max', 'sum')} $region {RESULTS}"

    def __init__(
        self,
        query: SSAValue,
        key: SSAValue,
        value: SSAValue,
        scale: SSAValue,
        output: SSAValue,
        max: SSAValue,
        sum: SSAValue,
        indexing_maps: Sequence[AffineMap],
        mask: SSAValue | None = None,
        score_type: Attribute = f32,
    ) -> None:
        super().__init__(
            operands=[query, key, value, scale, mask, output, max, sum],
            result_types=[tensor_types([output, max, sum])],
            properties={"indexing_maps": ArrayAttr(map(AffineMapAttr, indexing_maps))},
            regions=[body_of(score_type)],
        )

    def verify_(self) -> None:
        self.require_attention(self.output, self.max, self.sum)
