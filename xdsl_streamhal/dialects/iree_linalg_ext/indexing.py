"""Ops that move elements to or from computed positions."""

from collections.abc import Sequence

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    BoolAttr,
    DenseArrayBase,
    IndexType,
    IntegerType,
    MemRefType,
    TensorType,
    VectorType,
    i1,
    i64,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import operand_def, opt_operand_def, prop_def, region_def

from xdsl_streamhal.dialects.common.constraints import BOOL_ATTR, I64_ARRAY, SHAPED, instance_of
from xdsl_streamhal.dialects.common.operation import op_definition
from xdsl_streamhal.dialects.iree_linalg_ext.base import (
    RESULTS,
    DestinationOp,
    body_of,
    element_of,
    operand_group,
    pairwise_body,
    shape_of,
)
from xdsl_streamhal.upstream.syntax import tensor_types


class _Indexed(DestinationOp):
    dimension_map = prop_def(I64_ARRAY)

    def require_slices(self, slices: SSAValue, indices: SSAValue, mask: SSAValue | None, whole: SSAValue) -> None:
        """`slices` has batch dimensions like `indices`, then the trailing dimensions of `whole`."""
        mapped = self.dimension_map.get_values()
        depth, rank = len(mapped), len(shape_of(whole))
        self.require(
            0 < depth <= rank and sorted(mapped) == list(range(depth)), "needs a permutation as its dimension map"
        )
        self.require(isinstance(element_of(indices), IntegerType | IndexType), "needs integer indices")
        self.require_types("elements", [element_of(slices)], [element_of(whole)])
        batch_rank = len(shape_of(slices)) - (rank - depth)
        self.require(batch_rank >= 0, "has slices of too low a rank")
        batch = shape_of(slices)[:batch_rank]
        is_depth_implicit = depth == 1 and len(shape_of(indices)) == batch_rank
        # IREE takes any last extent, so that is checked when the op runs.
        self.require_shape("indices", shape_of(indices), batch if is_depth_implicit else (*batch, DYNAMIC_INDEX))
        if mask is not None:
            self.require_shape("a mask", shape_of(mask), batch)


@op_definition
class ScatterOp(_Indexed):
    """Combines slices into `original` at given indices. The body gets the update, then the old value."""

    name = "iree_linalg_ext.scatter"

    updates = operand_def(SHAPED)
    indices = operand_def(SHAPED)
    mask = opt_operand_def(SHAPED)
    original = operand_def(SHAPED)
    unique_indices = prop_def(BOOL_ATTR)
    region = region_def("single_block")

    assembly_format = f"""attr-dict `dimension_map` `=` $dimension_map `unique_indices` `(` $unique_indices `)`
        {operand_group("ins", "updates", "indices", "mask?")} {operand_group("outs", "original")} $region {RESULTS}"""

    def __init__(
        self,
        updates: SSAValue,
        indices: SSAValue,
        original: SSAValue,
        dimension_map: Sequence[int],
        mask: SSAValue | None = None,
        *,
        unique_indices: bool = False,
    ) -> None:
        super().__init__(
            operands=[updates, indices, mask, original],
            result_types=[tensor_types([original])],
            properties={
                "dimension_map": DenseArrayBase.from_list(i64, dimension_map),
                "unique_indices": BoolAttr.from_bool(unique_indices),
            },
            regions=[pairwise_body(original)],
        )

    def verify_(self) -> None:
        self.require_slices(self.updates, self.indices, self.mask, self.original)
        element = element_of(self.original)
        self.require_body([element] * 2, [element])
        self.require_results(self.original)


@op_definition
class GatherOp(_Indexed):
    """The slices of `source` at given indices."""

    name = "iree_linalg_ext.gather"

    source = operand_def(SHAPED)
    indices = operand_def(SHAPED)
    mask = opt_operand_def(SHAPED)
    output = operand_def(SHAPED)

    assembly_format = f"""attr-dict `dimension_map` `=` $dimension_map
        {operand_group("ins", "source", "indices", "mask?")} {operand_group("outs", "output")} {RESULTS}"""

    def __init__(
        self,
        source: SSAValue,
        indices: SSAValue,
        output: SSAValue,
        dimension_map: Sequence[int],
        mask: SSAValue | None = None,
    ) -> None:
        super().__init__(
            operands=[source, indices, mask, output],
            result_types=[tensor_types([output])],
            properties={"dimension_map": DenseArrayBase.from_list(i64, dimension_map)},
        )

    def verify_(self) -> None:
        self.require_slices(self.output, self.indices, self.mask, self.source)
        self.require_results(self.output)


def _indices(value: SSAValue) -> list[Attribute]:
    return [IndexType()] * len(shape_of(value))


@op_definition
class MapStoreOp(DestinationOp):
    """Writes each element where the body sends its position, if the body's last value is true."""

    name = "iree_linalg_ext.map_store"

    input = operand_def(instance_of("a tensor, memref or vector", TensorType | MemRefType | VectorType))
    output = operand_def(SHAPED)
    transformation_region = region_def("single_block")

    assembly_format = f"""attr-dict $input `into` $output $transformation_region
        `:` type($input) `into` type($output) {RESULTS}"""

    def __init__(self, input: SSAValue, output: SSAValue) -> None:
        super().__init__(
            operands=[input, output], result_types=[tensor_types([output])], regions=[body_of(*_indices(input))]
        )

    def verify_(self) -> None:
        self.require_types("elements", [element_of(self.input)], [element_of(self.output)])
        self.require_body(_indices(self.input), [*_indices(self.output), i1])
        self.require_results(self.output)


@op_definition
class MapLoadOp(DestinationOp):
    """Reads each element from where the body sends its position, or takes the body's last value outside the source."""

    name = "iree_linalg_ext.map_load"

    source = operand_def(SHAPED)
    output = operand_def(SHAPED)
    transformation_region = region_def("single_block")

    assembly_format = f"""attr-dict $source `into` $output $transformation_region
        `:` type($source) `into` type($output) {RESULTS}"""

    def __init__(self, source: SSAValue, output: SSAValue) -> None:
        super().__init__(
            operands=[source, output], result_types=[tensor_types([output])], regions=[body_of(*_indices(output))]
        )

    def verify_(self) -> None:
        self.require_types("elements", [element_of(self.source)], [element_of(self.output)])
        self.require_body(_indices(self.output), [*_indices(self.source), element_of(self.source)])
        self.require_results(self.output)
