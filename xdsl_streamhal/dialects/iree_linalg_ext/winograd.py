"""The three transforms of a Winograd convolution. Between them, it is a matrix product for each place in a tile.

Each op takes a whole tensor, or with rank 2 a single tile.
"""

from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase, IntegerAttr, i64
from xdsl.ir import SSAValue
from xdsl.irdl import operand_def, prop_def

from xdsl_streamhal.dialects.common.constraints import (
    I64_ARRAY,
    I64_ATTR,
    SHAPED,
)
from xdsl_streamhal.dialects.common.operation import op_definition
from xdsl_streamhal.dialects.iree_linalg_ext.base import RESULTS, DestinationOp, element_of, operand_group, shape_of
from xdsl_streamhal.upstream.syntax import shapes_may_match, tensor_types


def _syntax(dimensions: str) -> str:
    return f"""attr-dict `output_tile_size` `(` $output_tile_size `)` `kernel_size` `(` $kernel_size `)`
        `{dimensions}` `(` ${dimensions} `)`
        {operand_group("ins", "input")} {operand_group("outs", "output")} {RESULTS}"""


class WinogradTransform(DestinationOp):
    DIMENSIONS: ClassVar[str]
    LAYOUTS: ClassVar[tuple[tuple[int, int], tuple[int, int]]]
    """Where height and width may be: before the channels, or last."""
    RANK: ClassVar[int] = 4

    input = operand_def(SHAPED)
    output = operand_def(SHAPED)
    output_tile_size = prop_def(I64_ATTR)
    kernel_size = prop_def(I64_ATTR)

    def __init__(
        self,
        input: SSAValue,
        output: SSAValue,
        dimensions: Sequence[int],
        output_tile_size: int = 6,
        kernel_size: int = 3,
    ) -> None:
        """`dimensions` are those of height and width."""
        super().__init__(
            operands=[input, output],
            result_types=[tensor_types([output])],
            properties={
                "output_tile_size": IntegerAttr(output_tile_size, i64),
                "kernel_size": IntegerAttr(kernel_size, i64),
                self.DIMENSIONS: DenseArrayBase.from_list(i64, dimensions),
            },
        )

    @property
    def input_tile_size(self) -> int:
        return self.output_tile_size.value.data + self.kernel_size.value.data - 1

    @property
    def is_channels_last(self) -> bool:
        return getattr(self, self.DIMENSIONS).get_values() == self.LAYOUTS[0]

    def output_shape(self, shape: Sequence[int]) -> Sequence[int] | None:
        """For an input of this shape, which may have dynamic sizes. None if the input cannot have it."""
        raise NotImplementedError

    def verify_(self) -> None:
        shape = shape_of(self.input)
        self.require(min(self.output_tile_size.value.data, self.kernel_size.value.data) > 0, "needs positive sizes")
        self.require(len(shape) in (2, self.RANK), f"needs an input of rank 2 or {self.RANK}")
        is_laid_out = len(shape) == 2 or getattr(self, self.DIMENSIONS).get_values() in self.LAYOUTS
        self.require(is_laid_out, f"needs the {self.DIMENSIONS} {' or '.join(str([*each]) for each in self.LAYOUTS)}")
        self.require_types("elements", [element_of(self.input)], [element_of(self.output)])
        expected = self.output_shape(shape)
        self.require(expected is not None, "has an input that does not fit its tile and kernel sizes")
        self.require_shape("an output", shape_of(self.output), expected or ())
        self.require_results(self.output)


@op_definition
class WinogradInputTransformOp(WinogradTransform):
    """Cuts an image into overlapping tiles and transforms each: NHWC or NCHW to (tile, tile, N, rows, columns, C)."""

    name = "iree_linalg_ext.winograd.input_transform"

    DIMENSIONS: ClassVar = "image_dimensions"
    LAYOUTS: ClassVar = ((1, 2), (2, 3))

    image_dimensions = prop_def(I64_ARRAY)

    assembly_format = _syntax(DIMENSIONS)

    def output_shape(self, shape: Sequence[int]) -> Sequence[int] | None:
        tile, step = self.input_tile_size, self.output_tile_size.value.data
        if len(shape) == 2:
            return (tile, tile) if max(shape) <= tile else None
        batch, *image, channels = shape if self.is_channels_last else (shape[0], *shape[2:], shape[1])
        tiles = (size if size == DYNAMIC_INDEX else max(0, -((tile - step - size) // step)) for size in image)
        return tile, tile, batch, *tiles, channels


@op_definition
class WinogradFilterTransformOp(WinogradTransform):
    """Transforms each kernel of a filter: HWCF or FCHW to (tile, tile, C, F)."""

    name = "iree_linalg_ext.winograd.filter_transform"

    DIMENSIONS: ClassVar = "kernel_dimensions"
    LAYOUTS: ClassVar = ((0, 1), (2, 3))

    kernel_dimensions = prop_def(I64_ARRAY)

    assembly_format = _syntax(DIMENSIONS)

    def output_shape(self, shape: Sequence[int]) -> Sequence[int] | None:
        height, width, *channels = (
            shape if len(shape) == 2 or self.is_channels_last else (*shape[2:], shape[1], shape[0])
        )
        fits = shapes_may_match((height, width), [self.kernel_size.value.data] * 2)
        return (self.input_tile_size, self.input_tile_size, *channels) if fits else None


@op_definition
class WinogradOutputTransformOp(WinogradTransform):
    """Transforms each tile back and joins them: (tile, tile, N, rows, columns, C) to NHWC or NCHW."""

    name = "iree_linalg_ext.winograd.output_transform"

    DIMENSIONS: ClassVar = "image_dimensions"
    LAYOUTS: ClassVar = ((1, 2), (2, 3))
    RANK: ClassVar = 6

    image_dimensions = prop_def(I64_ARRAY)

    assembly_format = _syntax(DIMENSIONS)

    def output_shape(self, shape: Sequence[int]) -> Sequence[int] | None:
        step = self.output_tile_size.value.data
        if not shapes_may_match(shape[:2], [self.input_tile_size] * 2):
            return None
        if len(shape) == 2:
            return step, step
        batch, *tiles, channels = shape[2:]
        image = [count if count == DYNAMIC_INDEX else count * step for count in tiles]
        return (batch, *image, channels) if self.is_channels_last else (batch, channels, *image)
