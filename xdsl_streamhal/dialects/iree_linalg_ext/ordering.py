"""Ops that work along one dimension: sorting, selecting, scanning, and the Fourier transform."""

from collections.abc import Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX, BoolAttr, DenseArrayBase, IntegerAttr, UnitAttr, i1, i32, i64
from xdsl.ir import SSAValue
from xdsl.irdl import operand_def, opt_operand_def, opt_prop_def, prop_def, region_def, var_operand_def

from xdsl_streamhal.dialects.common.arguments import flag
from xdsl_streamhal.dialects.common.constraints import BOOL_ATTR, I64_ATTR, INDEX, INTEGER, SHAPED
from xdsl_streamhal.dialects.common.operation import SEGMENTS, op_definition
from xdsl_streamhal.dialects.iree_linalg_ext.base import (
    DIMENSION,
    RESULTS,
    DestinationOp,
    element_of,
    operand_group,
    pairwise_body,
    shape_of,
    without,
)
from xdsl_streamhal.upstream.syntax import tensor_types


class _AlongDimension(DestinationOp):
    dimension = prop_def(I64_ATTR)
    region = region_def("single_block")


@op_definition
class SortOp(_AlongDimension):
    """Sorts its inputs together. The body gets two elements of each, and says whether the first comes first."""

    name = "iree_linalg_ext.sort"

    inputs = var_operand_def(SHAPED)
    outputs = var_operand_def(SHAPED)
    is_stable = prop_def(BOOL_ATTR, default_value=IntegerAttr(0, i1))

    irdl_options = SEGMENTS
    assembly_format = f"""attr-dict {DIMENSION} (`is_stable` `(` $is_stable^ `)`)?
        (`ins` `(` $inputs^ `:` type($inputs) `)`)? {operand_group("outs", "outputs")} $region {RESULTS}"""

    def __init__(
        self, inputs: Sequence[SSAValue], outputs: Sequence[SSAValue], dimension: int, *, is_stable: bool = False
    ) -> None:
        super().__init__(
            operands=[inputs, outputs],
            result_types=[tensor_types(outputs)],
            properties={"dimension": IntegerAttr(dimension, i64), "is_stable": BoolAttr.from_bool(is_stable)},
            regions=[pairwise_body(*inputs)],
        )

    def __post_init__(self) -> None:
        # Older releases have no `ins`, and sort the `outs` in place.
        count = len(self.operands)
        if count and self.properties.get("operandSegmentSizes") == DenseArrayBase.from_list(i32, [0, count]):
            self.operands = [*self.operands, *self.operands]
            self.properties["operandSegmentSizes"] = DenseArrayBase.from_list(i32, [count, count])
        super().__post_init__()

    def verify_(self) -> None:
        self.require(self.inputs, "needs at least one input")
        elements = [element_of(value) for value in self.inputs]
        self.require_types("output elements", map(element_of, self.outputs), elements)
        self.checked_dimension(self.dimension, self.inputs[0])
        for value in self.operands:
            self.require_shape("an operand", shape_of(value), shape_of(self.inputs[0]))
        self.require_body([element for element in elements for _ in range(2)], [i1])
        self.require_results(*self.outputs)


@op_definition
class ScanOp(_AlongDimension):
    """The running results of combining elements, and the last of them."""

    name = "iree_linalg_ext.scan"

    input = operand_def(SHAPED)
    output = operand_def(SHAPED)
    accumulator = operand_def(SHAPED)
    inclusive = prop_def(BOOL_ATTR)

    assembly_format = f"""attr-dict {DIMENSION} `inclusive` `(` $inclusive `)`
        {operand_group("ins", "input")} {operand_group("outs", "output", "accumulator")} $region {RESULTS}"""

    def __init__(
        self, input: SSAValue, output: SSAValue, accumulator: SSAValue, dimension: int, *, inclusive: bool = True
    ) -> None:
        super().__init__(
            operands=[input, output, accumulator],
            result_types=[tensor_types([output, accumulator])],
            properties={"dimension": IntegerAttr(dimension, i64), "inclusive": BoolAttr.from_bool(inclusive)},
            regions=[pairwise_body(input)],
        )

    def verify_(self) -> None:
        shape, element = shape_of(self.input), element_of(self.input)
        dimension = self.checked_dimension(self.dimension, self.input)
        self.require_shape("an output", shape_of(self.output), shape)
        self.require_shape("an accumulator", shape_of(self.accumulator), without(shape, dimension))
        self.require_types("output elements", map(element_of, (self.output, self.accumulator)), [element] * 2)
        self.require_body([element] * 2, [element])
        self.require_results(self.output, self.accumulator)


def _require_selection(op: "TopkOp | TopkV2Op", indices: SSAValue | None) -> None:
    shape, kept, element = shape_of(op.values), shape_of(op.output_values), element_of(op.values)
    dimension = op.checked_dimension(op.dimension, op.values)
    op.require_count("output dimensions", kept, len(shape))
    op.require_shape("other output dimensions", without(kept, dimension), without(shape, dimension))
    op.require_types("output elements", [element_of(op.output_values)], [element])
    if indices is not None:
        op.require_shape("indices", shape_of(indices), shape)
    if op.output_indices is not None:
        op.require_shape("output indices", shape_of(op.output_indices), kept)
    op.require_body([element] * 2, [i1])
    op.require_results(op.output_values, op.output_indices)


@op_definition
class TopkOp(_AlongDimension):
    """Merges the best elements and their indices into the outputs. The body says whether the first is better."""

    name = "iree_linalg_ext.topk"

    values = operand_def(SHAPED)
    indices = opt_operand_def(SHAPED)
    output_values = operand_def(SHAPED)
    output_indices = operand_def(SHAPED)

    assembly_format = f"""attr-dict {DIMENSION} {operand_group("ins", "values", "indices?")}
        {operand_group("outs", "output_values", "output_indices")} $region {RESULTS}"""

    def __init__(
        self,
        values: SSAValue,
        output_values: SSAValue,
        output_indices: SSAValue,
        dimension: int,
        indices: SSAValue | None = None,
    ) -> None:
        super().__init__(
            operands=[values, indices, output_values, output_indices],
            result_types=[tensor_types([output_values, output_indices])],
            properties={"dimension": IntegerAttr(dimension, i64)},
            regions=[pairwise_body(values)],
        )

    def verify_(self) -> None:
        _require_selection(self, self.indices)


@op_definition
class TopkV2Op(_AlongDimension):
    """The best elements, and optionally their indices, in order only if `is_sorted`."""

    name = "iree_linalg_ext.topk_v2"

    is_sorted = opt_prop_def(UnitAttr)
    values = operand_def(SHAPED)
    input_indices = opt_operand_def(SHAPED)
    output_values = operand_def(SHAPED)
    output_indices = opt_operand_def(SHAPED)

    irdl_options = SEGMENTS
    assembly_format = f"""attr-dict {DIMENSION} (`is_sorted` $is_sorted^)?
        {operand_group("ins", "values", "input_indices?")} {operand_group("outs", "output_values", "output_indices?")}
        $region {RESULTS}"""

    def __init__(
        self,
        values: SSAValue,
        output_values: SSAValue,
        output_indices: SSAValue | None,
        dimension: int,
        indices: SSAValue | None = None,
        *,
        is_sorted: bool = False,
    ) -> None:
        super().__init__(
            operands=[values, indices, output_values, output_indices],
            result_types=[tensor_types([output_values, output_indices])],
            properties={"dimension": IntegerAttr(dimension, i64), "is_sorted": flag(is_sorted)},
            regions=[pairwise_body(values)],
        )

    def verify_(self) -> None:
        _require_selection(self, self.input_indices)


@op_definition
class ArgCompareOp(_AlongDimension):
    """The best element and its index. The body says whether a candidate beats the best so far."""

    name = "iree_linalg_ext.arg_compare"

    input_value = operand_def(SHAPED)
    input_index = opt_operand_def(SHAPED)
    output_value = operand_def(SHAPED)
    output_index = operand_def(SHAPED)
    index_base = opt_operand_def(INDEX)

    irdl_options = SEGMENTS
    assembly_format = f"""attr-dict {DIMENSION} {operand_group("ins", "input_value", "input_index?")}
        {operand_group("outs", "output_value", "output_index")}
        (`index_base` `(` $index_base^ `:` type($index_base) `)`)? $region {RESULTS}"""

    def __init__(
        self,
        values: SSAValue,
        output_value: SSAValue,
        output_index: SSAValue,
        dimension: int,
        indices: SSAValue | None = None,
        index_base: SSAValue | None = None,
    ) -> None:
        super().__init__(
            operands=[values, indices, output_value, output_index, index_base],
            result_types=[tensor_types([output_value, output_index])],
            properties={"dimension": IntegerAttr(dimension, i64)},
            regions=[pairwise_body(values)],
        )

    def verify_(self) -> None:
        shape, element = shape_of(self.input_value), element_of(self.input_value)
        reduced = without(shape, self.checked_dimension(self.dimension, self.input_value))
        self.require_shape("an output", shape_of(self.output_value), reduced)
        self.require_shape("output indices", shape_of(self.output_index), reduced)
        self.require_types("output elements", [element_of(self.output_value)], [element])
        if self.input_index is not None:
            self.require_shape("input indices", shape_of(self.input_index), shape)
        self.require_body([element] * 2, [i1])
        self.require_results(self.output_value, self.output_index)


@op_definition
class FftOp(DestinationOp):
    """One butterfly stage of a radix-2 transform along the last dimension."""

    name = "iree_linalg_ext.fft"

    stage = operand_def(INTEGER)
    real_coeff = opt_operand_def(SHAPED)
    imag_coeff = opt_operand_def(SHAPED)
    real = operand_def(SHAPED)
    imag = operand_def(SHAPED)

    irdl_options = SEGMENTS
    assembly_format = f"""attr-dict {operand_group("ins", "stage", "real_coeff?", "imag_coeff?")}
        {operand_group("outs", "real", "imag")} (`:` type($results_)^)?"""

    def __init__(
        self,
        stage: SSAValue,
        real: SSAValue,
        imag: SSAValue,
        real_coeff: SSAValue | None = None,
        imag_coeff: SSAValue | None = None,
    ) -> None:
        super().__init__(
            operands=[stage, real_coeff, imag_coeff, real, imag], result_types=[tensor_types([real, imag])]
        )

    def verify_(self) -> None:
        shape = shape_of(self.real)
        self.require((self.real_coeff is None) == (self.imag_coeff is None), "needs both coefficients or neither")
        self.require_shape("an imaginary part", shape_of(self.imag), shape)
        self.require(
            shape and (shape[-1] == DYNAMIC_INDEX or shape[-1].bit_count() == 1),
            "needs a length that is a power of two",
        )
        self.require_results(self.real, self.imag)
