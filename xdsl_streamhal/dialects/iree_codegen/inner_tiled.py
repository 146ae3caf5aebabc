"""`inner_tiled`: a loop nest around a matrix instruction."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import I64, AffineMapAttr, ArrayAttr, DenseArrayBase, TensorType, VectorType, i64
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap
from xdsl.irdl import opt_prop_def, prop_def, traits_def, var_operand_def, var_result_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from xdsl_streamhal.dialects.common.operation import SEGMENTS, IreeOp, op_definition
from xdsl_streamhal.dialects.iree_gpu import Intrinsic, IntrinsicAttr, MmaSemanticsAttr
from xdsl_streamhal.upstream.syntax import (
    element_type_of,
    parse_entries,
    shape_of,
    shapes_may_match,
    split_attributes,
)

_PRINTED = ("indexing_maps", "iterator_types", "kind", "semantics", "permutations")


@op_definition
class InnerTiledOp(IreeOp):
    """A contraction of tiles. The indexing maps cover the leading dimensions; the rest are an intrinsic's operand.

    With `distributed = true` those hold only the registers of one lane.
    """

    name = "iree_codegen.inner_tiled"

    inputs = var_operand_def(TensorType | VectorType)
    outputs = var_operand_def(TensorType | VectorType)
    indexing_maps = prop_def(ArrayAttr[AffineMapAttr])
    iterator_types = prop_def(ArrayAttr[IteratorTypeAttr])
    kind = prop_def(Attribute)
    semantics = prop_def(Attribute)
    permutations = opt_prop_def(ArrayAttr[DenseArrayBase[I64]])
    """For each operand, which dimension of the intrinsic's tile each of its inner dimensions is."""
    results_ = var_result_def(TensorType | VectorType)

    irdl_options = SEGMENTS
    traits = traits_def(Pure())

    def __init__(
        self,
        kind: Attribute,
        operands: Sequence[SSAValue],
        loops: Sequence[Sequence[int]],
        is_distributed: bool = False,
    ) -> None:
        """`loops` has, for each operand, the loop of each of its outer dimensions. The last operand accumulates."""
        count = len({loop for each in loops for loop in each})
        iterators = (
            IteratorTypeAttr.parallel() if loop in loops[-1] else IteratorTypeAttr.reduction() for loop in range(count)
        )
        maps = (AffineMapAttr(AffineMap(count, 0, tuple(map(AffineDimExpr, each)))) for each in loops)
        super().__init__(
            operands=[operands[:-1], operands[-1:]],
            result_types=[[operands[-1].type]],
            properties={
                "indexing_maps": ArrayAttr(maps),
                "iterator_types": ArrayAttr(iterators),
                "kind": kind,
                "semantics": MmaSemanticsAttr(is_distributed),
            },
        )

    @property
    def intrinsic(self) -> Intrinsic | None:
        """None for a kind that is carried as text."""
        return self.kind.intrinsic if isinstance(self.kind, IntrinsicAttr) else None

    @property
    def is_distributed(self) -> bool:
        return isinstance(self.semantics, MmaSemanticsAttr) and self.semantics.is_distributed

    @property
    def is_opaque(self) -> bool:
        return isinstance(self.semantics, MmaSemanticsAttr) and self.semantics.is_opaque

    @property
    def loops(self) -> list[list[int]]:
        """For each operand, the loop of each of its outer dimensions."""
        return [
            [each.position for each in indexing.data.results if isinstance(each, AffineDimExpr)]
            for indexing in self.indexing_maps
        ]

    def tile_shape(self, operand: int) -> tuple[int, ...]:
        return shape_of(self.operands[operand].type)[len(self.indexing_maps.data[operand].data.results) :]

    @property
    def tile_orders(self) -> list[tuple[int, ...]]:
        """The `permutations`, or else those that change nothing."""
        if self.permutations is None:
            return [tuple(range(len(self.tile_shape(at)))) for at in range(len(self.operands))]
        return [tuple(each.get_values()) for each in self.permutations]

    def set_tile_orders(self, orders: Sequence[Sequence[int]]) -> None:
        self.properties["permutations"] = ArrayAttr(DenseArrayBase.from_list(i64, each) for each in orders)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        names, operands = [], []
        for keyword in ("ins", "outs"):
            parser.parse_keyword(keyword)
            names.append(parser.parse_comma_separated_list(parser.Delimiter.PAREN, parser.parse_unresolved_operand))
        entries = parse_entries(parser)
        for word, group in zip((":", "into"), names, strict=True):
            parser.parse_characters(word)
            types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
            operands.append(parser.resolve_operands(group, types, parser.pos))
        if missing := [name for name in _PRINTED[:-1] if name not in entries]:
            parser.raise_error(f"'{cls.name}' needs {', '.join(missing)}")
        result_types = [[each.type for each in operands[1]]]
        return cls.build(operands=operands, result_types=result_types, **split_attributes(cls, entries))

    def print(self, printer: Printer) -> None:
        for keyword, group in (("ins", self.inputs), ("outs", self.outputs)):
            with printer.delimited(f" {keyword}(", ")"):
                printer.print_list(group, printer.print_operand)
        entries = (f"{name} = {self.properties[name]}" for name in _PRINTED if name in self.properties)
        printer.print_string(f" <{', '.join(entries)}>")
        printer.print_op_attributes(self.attributes)
        inputs, outputs = (", ".join(map(str, group.types)) for group in (self.inputs, self.outputs))
        printer.print_string(f" : {inputs} into {outputs}")

    def verify_(self) -> None:
        self.require_types("results", self.result_types, self.outputs.types)
        self._verify_loops()
        self.require_count("permutations", self.tile_orders, len(self.operands))
        for at, order in enumerate(self.tile_orders):
            is_permutation = sorted(order) == list(range(len(self.tile_shape(at))))
            self.require(is_permutation, f"needs permutation #{at} to order the inner dimensions of its operand")
        try:
            intrinsic = self.intrinsic
        except ValueError as error:
            raise VerifyException(f"has a bad kind: {error}") from None
        if intrinsic:
            self._verify_tiles(intrinsic)

    def _verify_loops(self) -> None:
        self.require_count("indexing maps", self.indexing_maps, len(self.operands))
        extents: dict[int, int] = {}
        for at, (indexing, loops, operand) in enumerate(
            zip(self.indexing_maps, self.loops, self.operands, strict=True)
        ):
            shape, map_ = shape_of(operand.type), indexing.data
            fits = map_.num_dims == len(self.iterator_types) and len(set(loops)) == len(map_.results) < len(shape)
            self.require(fits, f"needs indexing map {at} to be a projected permutation that leaves a tile")
            known = [extents.setdefault(loop, size) for loop, size in zip(loops, shape, strict=False)]
            self.require(shapes_may_match(known, shape[: len(loops)]), f"has operand #{at} that does not fit its loops")
        self.require_count("loops in use", extents, len(self.iterator_types))

    def _verify_tiles(self, intrinsic: Intrinsic) -> None:
        self.require(isinstance(self.semantics, MmaSemanticsAttr), f"needs {MmaSemanticsAttr.name} for its kind")
        self.require_count("inputs", self.inputs, 2)
        self.require_count("outputs", self.outputs, 1)
        parallel = {loop for loop, each in enumerate(self.iterator_types) if each == IteratorTypeAttr.parallel()}
        self.require(set(self.loops[2]) == parallel, "needs its output to have exactly the parallel loops")
        self.require(intrinsic.fragments or not self.is_distributed, f"cannot have {intrinsic.name} per lane")
        for at, (operand, order) in enumerate(zip(self.operands, self.tile_orders, strict=True)):
            shape, element = self.tile_shape(at), intrinsic.element_types[at]
            expected = intrinsic.lane_shape(at) if self.is_distributed else intrinsic.shape(at)
            fits = str(element_type_of(operand.type)) == element and math.prod(shape) == math.prod(expected)
            if not self.is_opaque:
                in_order = (shape[order.index(each)] for each in range(len(order)))
                fits &= [size for size in in_order if size != 1] == [size for size in expected if size != 1]
            wanted = "x".join([*map(str, expected), element])
            self.require(
                fits, f"has operand #{at} of type {operand.type}, but {intrinsic.name} takes tiles of {wanted}"
            )
