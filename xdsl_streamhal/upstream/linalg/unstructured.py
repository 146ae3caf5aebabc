"""The linalg ops that are no single loop nest: `softmax`, `pack` and `unpack`."""

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    I64,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    ShapedType,
    TensorType,
    i64,
)
from xdsl.dialects.utils import get_dynamic_index_list, print_dynamic_index_list, verify_dynamic_index_list
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    opt_result_def,
    prop_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from xdsl_streamhal.upstream.definitions import op_definition
from xdsl_streamhal.upstream.syntax import (
    check_types,
    element_type_of,
    mixed_indices,
    parse_integer_array,
    parse_mixed_indices,
    parse_optional_key,
    parse_typed_operand,
    shape_of,
    shapes_may_match,
    split_attributes,
    tensor_types,
)


@op_definition
class SoftmaxOp(IRDLOperation):
    """The exponentials along a dimension, divided by their sum."""

    name = "linalg.softmax"
    input = operand_def(ShapedType)
    output = operand_def(ShapedType)
    dimension = prop_def(IntegerAttr[I64])
    result = opt_result_def(TensorType)
    assembly_format = (
        "attr-dict `dimension` `(` $dimension `)` `ins` `(` $input `:` type($input) `)`"
        "`outs` `(` $output `:` type($output) `)` (`->` type($result)^)?"
    )

    def __init__(self, input: SSAValue, output: SSAValue, dimension: int) -> None:
        super().__init__(
            operands=[input, output],
            result_types=[tensor_types([output])],
            properties={"dimension": IntegerAttr(dimension, i64)},
        )

    def verify_(self) -> None:
        shape = shape_of(self.input.type)
        if not shapes_may_match(shape, shape_of(self.output.type)):
            raise VerifyException("incompatible output shape")
        if not 0 <= self.dimension.value.data < len(shape):
            raise VerifyException("incorrect dimension specified")
        check_types("results", self.result_types, tensor_types([self.output]))


def _tiling(inner_dims: Sequence[int], tiles: Attribute, outer_order: Sequence[int]) -> dict[str, Attribute | None]:
    return {
        "inner_dims_pos": DenseArrayBase.from_list(i64, inner_dims),
        "static_inner_tiles": tiles,
        "outer_dims_perm": DenseArrayBase.from_list(i64, outer_order) if outer_order else None,
    }


class _TilingOperation(IRDLOperation):
    """Moves elements between a plain layout and one whose inner dimensions are tiles."""

    HAS_PADDING: ClassVar[bool]

    outer_dims_perm = opt_prop_def(DenseArrayBase.constr(i64))
    inner_dims_pos = prop_def(DenseArrayBase.constr(i64))
    static_inner_tiles = prop_def(DenseArrayBase.constr(i64))
    result = opt_result_def(TensorType)

    @property
    def tiles(self) -> list[SSAValue | int]:
        """The size of the tile along each of `inner_dims_pos`."""
        return get_dynamic_index_list(self.static_inner_tiles.get_values(), self._dynamic_tiles, DYNAMIC_INDEX)

    @property
    def outer_order(self) -> tuple[int, ...]:
        """`outer_dims_perm`, or the identity where that is left out."""
        written = self.outer_dims_perm.get_values() if self.outer_dims_perm is not None else ()
        return written or tuple(range(len(self._shapes[0])))

    @property
    def _dynamic_tiles(self) -> Sequence[SSAValue]:
        assert isinstance(self, PackOp | UnPackOp)
        return self.inner_tiles

    @property
    def _shapes(self) -> list[tuple[int, ...]]:
        """The plain shape and the tiled one."""
        return [shape_of(type) for type in self.operand_types[:2]][:: 1 if self.HAS_PADDING else -1]

    def verify_(self) -> None:
        (plain, tiled), (source, dest) = self._shapes, self.operands[:2]
        positions, sizes = self.inner_dims_pos.get_values(), self.static_inner_tiles.get_values()
        verify_dynamic_index_list(sizes, self._dynamic_tiles, DYNAMIC_INDEX)
        check_types("results", self.result_types, tensor_types([dest]))
        check_types("elements", [element_type_of(source.type)], [element_type_of(dest.type)])
        if len(set(positions) & set(range(len(plain)))) != len(positions) or len(positions) != len(sizes):
            raise VerifyException("invalid inner_dims_pos vector")
        if sorted(self.outer_order) != list(range(len(plain))):
            raise VerifyException("invalid outer_dims_perm vector")
        if any(size < 1 and size != DYNAMIC_INDEX for size in sizes):
            raise VerifyException("invalid zero tile factor")
        outer = list(plain)
        for position, size in zip(positions, sizes, strict=True):
            outer[position] = DYNAMIC_INDEX if DYNAMIC_INDEX in (size, plain[position]) else -(-plain[position] // size)
        needed = [outer[position] for position in self.outer_order]
        # Older releases allow more tiles than are needed.
        is_large_enough = all(
            size == DYNAMIC_INDEX or size >= least for size, least in zip(tiled, needed, strict=False)
        )
        if not is_large_enough or not shapes_may_match(tiled[len(plain) :], sizes):
            raise VerifyException("the packed shape does not match the unpacked shape and the tiles")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source, padding = parser.parse_unresolved_operand(), None
        if cls.HAS_PADDING and parser.parse_optional_keyword("padding_value"):
            with parser.in_parens():
                padding = parse_typed_operand(parser)
        entries: dict[str, Attribute] = {}
        for keyword in ("outer_dims_perm", "inner_dims_pos"):
            if parse_optional_key(parser, keyword):
                entries[keyword] = parse_integer_array(parser)
        parser.parse_keyword("inner_tiles")
        parser.parse_punctuation("=")
        tiles, entries["static_inner_tiles"] = parse_mixed_indices(parser)
        parser.parse_keyword("into")
        dest = parser.parse_unresolved_operand()
        entries |= parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        operands = [parser.resolve_operand(source, parser.parse_type())]
        parser.parse_punctuation("->")
        operands.append(parser.resolve_operand(dest, parser.parse_type()))
        return cls.build(
            operands=[*operands, padding, tiles] if cls.HAS_PADDING else [*operands, tiles],
            result_types=[tensor_types(operands[1:])],
            **split_attributes(cls, entries),
        )

    def print(self, printer: Printer) -> None:
        source, dest = self.operands[:2]
        printer.print_string(" ")
        printer.print_operand(source)
        if isinstance(self, PackOp) and self.padding_value:
            with printer.delimited(" padding_value(", f" : {self.padding_value.type})"):
                printer.print_operand(self.padding_value)
        if self.outer_dims_perm:
            printer.print_string(f" outer_dims_perm = {list(self.outer_order)}")
        printer.print_string(f" inner_dims_pos = {list(self.inner_dims_pos.get_values())} inner_tiles = ")
        print_dynamic_index_list(printer, DYNAMIC_INDEX, self._dynamic_tiles, self.static_inner_tiles.get_values())
        printer.print_string(" into ")
        printer.print_operand(dest)
        # MLIR's parser leaves segment sizes on `unpack` as a plain attribute, and refuses to read them back.
        printer.print_op_attributes(self.attributes, reserved_attr_names=("operandSegmentSizes",))
        printer.print_string(" : ")
        printer.print_list([source.type, dest.type], printer.print_attribute, " -> ")


@op_definition
class PackOp(_TilingOperation):
    """Cuts dimensions into tiles, which become the innermost dimensions. `padding_value` fills partial tiles."""

    name = "linalg.pack"
    HAS_PADDING: ClassVar[bool] = True
    source = operand_def(ShapedType)
    dest = operand_def(ShapedType)
    padding_value = opt_operand_def()
    inner_tiles = var_operand_def(IndexType)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def __init__(
        self,
        source: SSAValue,
        dest: SSAValue,
        inner_dims: Sequence[int],
        tiles: Sequence[SSAValue | int],
        outer_order: Sequence[int] = (),
        padding_value: SSAValue | None = None,
    ) -> None:
        dynamic, static = mixed_indices(tiles)
        super().__init__(
            operands=[source, dest, padding_value, dynamic],
            result_types=[tensor_types([dest])],
            properties=_tiling(inner_dims, static, outer_order),
        )


@op_definition
class UnPackOp(_TilingOperation):
    """Puts the tiles of `linalg.pack` back, and drops their padding."""

    name = "linalg.unpack"
    HAS_PADDING: ClassVar[bool] = False
    source = operand_def(ShapedType)
    dest = operand_def(ShapedType)
    inner_tiles = var_operand_def(IndexType)

    def __init__(
        self,
        source: SSAValue,
        dest: SSAValue,
        inner_dims: Sequence[int],
        tiles: Sequence[SSAValue | int],
        outer_order: Sequence[int] = (),
    ) -> None:
        dynamic, static = mixed_indices(tiles)
        super().__init__(
            operands=[source, dest, dynamic],
            result_types=[tensor_types([dest])],
            properties=_tiling(inner_dims, static, outer_order),
        )
