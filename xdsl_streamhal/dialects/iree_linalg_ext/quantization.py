"""Affine quantization. Both ops are loop nests, whose scalar bodies follow from their types."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import AffineMapAttr, AnyFloat, ArrayAttr, IntegerType, UnitAttr, i64
from xdsl.ir import Attribute, Region, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.irdl import operand_def, opt_operand_def, opt_prop_def, prop_def
from xdsl.utils.type import get_element_type_or_self

from xdsl_streamhal.dialects.common.arguments import flag, integer_attr
from xdsl_streamhal.dialects.common.constraints import I64_ATTR, SHAPED, array_of
from xdsl_streamhal.dialects.common.operation import op_definition
from xdsl_streamhal.dialects.iree_linalg_ext.base import RESULTS, DestinationOp, operand_group, shape_of
from xdsl_streamhal.upstream.linalg.scalars import ScalarBody
from xdsl_streamhal.upstream.syntax import tensor_types


class Quantization(DestinationOp):
    indexing_maps = prop_def(array_of("affine maps", AffineMapAttr))
    quant_min = opt_prop_def(I64_ATTR)
    quant_max = opt_prop_def(I64_ATTR)
    zp_unsigned = opt_prop_def(UnitAttr)
    input = operand_def(SHAPED)
    scale = operand_def()
    zero_point = opt_operand_def()
    output = operand_def(SHAPED)

    def _set_up(
        self,
        operands: Sequence[SSAValue | None],
        maps: Sequence[AffineMap],
        bounds: Sequence[int | None],
        **flags: bool,
    ) -> None:
        low, high = (integer_attr(each, i64) for each in bounds)
        properties = {"indexing_maps": ArrayAttr(map(AffineMapAttr, maps)), "quant_min": low, "quant_max": high}
        properties |= {name: flag(is_set) for name, is_set in flags.items()}
        super().__init__(operands=operands, result_types=[tensor_types([operands[-1]])], properties=properties)

    def scalar_body(self) -> Region:
        return ScalarBody(self.operands).finish(lambda body, *elements: self.compute(body, *elements[:-1]))

    def compute(
        self, body: ScalarBody, value: SSAValue, scale: SSAValue, zero_point: SSAValue | None = None
    ) -> SSAValue:
        raise NotImplementedError

    def require_quantization(self, real: SSAValue, stored: SSAValue) -> None:
        self.require_count("indexing maps", self.indexing_maps, len(self.operands))
        self.require_results(self.output)
        rank, maps = len(shape_of(self.output)), [each.data for each in self.indexing_maps]
        self.require(all(each.num_dims == rank for each in maps), f"needs indexing maps of {rank} loops")
        self.require(
            all(each.is_projected_permutation() for each in maps), "needs maps that only permute and drop loops"
        )
        extents = dict(zip(maps[-1].results, shape_of(self.output), strict=False))
        self.require(len(extents) == rank, "needs an output map that has all loops")
        for operand, indexing_map in zip(self.operands, maps, strict=True):
            shape = () if operand.type == _element(operand) else shape_of(operand)
            self.require_shape("an operand", shape, [extents[each] for each in indexing_map.results])
        self.require(
            all(isinstance(_element(each), AnyFloat) for each in (real, self.scale)), "needs a float value and scale"
        )
        integers = (_element(each) for each in (stored, self.zero_point) if each is not None)
        self.require(all(isinstance(each, IntegerType) for each in integers), "needs integer storage and zero points")


def _element(value: SSAValue) -> Attribute:
    return get_element_type_or_self(value.type)


def _cast(body: ScalarBody, value: SSAValue, type: Attribute, is_unsigned: object = None) -> SSAValue:
    body.is_unsigned = is_unsigned is not None
    return body.cast(value, type)


_FORMAT = (
    f"attr-dict {operand_group('ins', 'input', 'scale', 'zero_point?')} {operand_group('outs', 'output')} {RESULTS}"
)


@op_definition
class QuantizeAffineOp(Quantization):
    """`clamp(round(input / scale) + zero_point)`, computed in the scale's type. Ties go to the even number."""

    name = "iree_linalg_ext.quantize_affine"

    storage_unsigned = opt_prop_def(UnitAttr)

    assembly_format = _FORMAT

    def __init__(
        self,
        input: SSAValue,
        scale: SSAValue,
        zero_point: SSAValue | None,
        output: SSAValue,
        indexing_maps: Sequence[AffineMap],
        bounds: tuple[int, int],
        *,
        is_unsigned: bool = False,
    ) -> None:
        operands = [input, scale, zero_point, output]
        self._set_up(operands, indexing_maps, bounds, storage_unsigned=is_unsigned, zp_unsigned=is_unsigned)

    def verify_(self) -> None:
        self.require(self.quant_min is not None and self.quant_max is not None, "needs quant_min and quant_max")
        self.require_quantization(self.input, self.output)

    def compute(
        self, body: ScalarBody, value: SSAValue, scale: SSAValue, zero_point: SSAValue | None = None
    ) -> SSAValue:
        value = body.op("math.roundeven", body.apply("div", body.cast(value, scale.type), scale))
        if zero_point is not None:
            value = body.apply("add", value, _cast(body, zero_point, scale.type, self.zp_unsigned))
        for name, bound in (("arith.maxnumf", self.quant_min), ("arith.minnumf", self.quant_max)):
            value = body.op(name, value, body.number(bound.value.data if bound is not None else 0, scale.type))
        return _cast(body, value, _element(self.output), self.storage_unsigned)


@op_definition
class DequantizeAffineOp(Quantization):
    """`(input - zero_point) * scale`, multiplied in the scale's type."""

    name = "iree_linalg_ext.dequantize_affine"

    input_unsigned = opt_prop_def(UnitAttr)

    assembly_format = _FORMAT

    def __init__(
        self,
        input: SSAValue,
        scale: SSAValue,
        zero_point: SSAValue | None,
        output: SSAValue,
        indexing_maps: Sequence[AffineMap],
        *,
        is_unsigned: bool = False,
    ) -> None:
        operands = [input, scale, zero_point, output]
        self._set_up(operands, indexing_maps, (None, None), input_unsigned=is_unsigned, zp_unsigned=is_unsigned)

    def verify_(self) -> None:
        self.require_quantization(self.output, self.input)

    def compute(
        self, body: ScalarBody, value: SSAValue, scale: SSAValue, zero_point: SSAValue | None = None
    ) -> SSAValue:
        is_unsigned = self.input_unsigned
        if zero_point is not None and isinstance(value.type, IntegerType):
            wide = IntegerType(min(max(2 * value.type.bitwidth, 8), 64))
            value = body.apply(
                "sub", _cast(body, value, wide, is_unsigned), _cast(body, zero_point, wide, self.zp_unsigned)
            )
            is_unsigned = None
        return body.cast(body.apply("mul", _cast(body, value, scale.type, is_unsigned), scale), _element(self.output))
