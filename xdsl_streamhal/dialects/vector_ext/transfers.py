"""Transfers in which some dimensions of memory take their indices from vectors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, IndexType, MemRefType, TensorType, VectorType, i1
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineSymExpr
from xdsl.irdl import (
    AnyAttr,
    VarConstraint,
    operand_def,
    opt_operand_def,
    opt_result_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)

from xdsl_streamhal.dialects.common.effects import Reads, Writes
from xdsl_streamhal.dialects.common.operation import SEGMENTS, IreeOp, op_definition
from xdsl_streamhal.upstream.syntax import element_type_of, shape_of

_PLACE = "$base `[` $offsets `]` (` ` `[` $index_vecs^ `:` type($index_vecs) `]`)?"


class IndexedTransfer(IreeOp):
    """The first map gives each index of memory from a dimension of the vector or from a symbol, or as 0.

    Each symbol is an operand among `index_vecs`. The other maps index those, and the mask.
    """

    indexing_maps = prop_def(ArrayAttr[AffineMapAttr])
    irdl_options = SEGMENTS

    @property
    def moved(self) -> SSAValue:
        return self.results[0] if isinstance(self, TransferGatherOp) else self.operands[1]

    def mapped_operands(self: TransferGatherOp | TransferScatterOp) -> list[tuple[SSAValue, list[int]]]:  # pyright: ignore
        """The index vectors and then the mask, each with the dimensions of the moved vector that it runs along."""
        values = [*self.index_vecs, *([self.mask] if self.mask else [])]
        maps = (each.data.results for each in self.indexing_maps.data[1:])
        dimensions = ([each.position for each in results if isinstance(each, AffineDimExpr)] for results in maps)
        return list(zip(values, dimensions, strict=True))

    def verify_(self: TransferGatherOp | TransferScatterOp) -> None:  # pyright: ignore
        shape, rank = shape_of(self.moved.type), len(shape_of(self.base.type))
        self.require_count("offsets", self.offsets, rank)
        self.require_count("indexing maps", self.indexing_maps, 1 + len(self.index_vecs) + bool(self.mask))
        self.require_types("elements", [element_type_of(self.moved.type)], [element_type_of(self.base.type)])
        for each in self.indexing_maps:
            counts = (each.data.num_dims, each.data.num_symbols)
            self.require(counts == (len(shape), len(self.index_vecs)), "needs maps from its dimensions and indices")
        places = self.indexing_maps.data[0].data.results
        self.require_count("results in its first map", places, rank)
        is_plain = (isinstance(each, AffineDimExpr | AffineSymExpr) or each == AffineConstantExpr(0) for each in places)
        self.require(all(is_plain), "needs a dimension, a symbol or 0 for each index of memory")
        for (value, dimensions), each in zip(self.mapped_operands(), self.indexing_maps.data[1:], strict=True):
            self.require(len(set(dimensions)) == len(each.data.results), "needs its other maps to pick dimensions")
            element, sizes = i1 if value is self.mask else IndexType(), [shape[at] for at in dimensions]
            expected = VectorType(element, sizes) if sizes or isinstance(value.type, VectorType) else element
            self.require_types("indices or a mask", [value.type], [expected])


@op_definition
class TransferGatherOp(IndexedTransfer):
    """Reads a vector at indices that vectors give. Where the mask is off it takes the padding."""

    name = "iree_vector_ext.transfer_gather"

    T: ClassVar = VarConstraint("T", AnyAttr())
    base = operand_def(MemRefType | TensorType)
    offsets = var_operand_def(IndexType)
    index_vecs = var_operand_def()
    padding = operand_def(T)
    mask = opt_operand_def(VectorType)
    vector = result_def(VectorType.constr(T))

    traits = traits_def(Reads("base"))
    assembly_format = f"""{_PLACE} `,` $padding (`,` $mask^)? attr-dict
        `:` type($base) `,` type($vector) (`,` type($mask)^)?"""

    def __init__(
        self,
        base: SSAValue,
        offsets: Sequence[SSAValue],
        index_vecs: Sequence[SSAValue],
        maps: ArrayAttr[AffineMapAttr],
        padding: SSAValue,
        type: Attribute,
        mask: SSAValue | None = None,
    ) -> None:
        operands = [base, offsets, index_vecs, padding, mask]
        super().__init__(operands=operands, result_types=[type], properties={"indexing_maps": maps})


@op_definition
class TransferScatterOp(IndexedTransfer):
    """Writes a vector at indices that vectors give, where the mask is on."""

    name = "iree_vector_ext.transfer_scatter"

    base = operand_def(MemRefType | TensorType)
    vector = operand_def(VectorType)
    offsets = var_operand_def(IndexType)
    index_vecs = var_operand_def()
    mask = opt_operand_def(VectorType)
    result = opt_result_def(TensorType)

    traits = traits_def(Writes("base"))
    assembly_format = f"""$vector `into` {_PLACE} (`,` $mask^)? attr-dict
        `:` type($vector) `,` type($base) (`,` type($mask)^)? (`->` type($result)^)?"""

    def __init__(
        self,
        vector: SSAValue,
        base: SSAValue,
        offsets: Sequence[SSAValue],
        index_vecs: Sequence[SSAValue],
        maps: ArrayAttr[AffineMapAttr],
        mask: SSAValue | None = None,
    ) -> None:
        super().__init__(
            operands=[base, vector, offsets, index_vecs, mask],
            result_types=[base.type if isinstance(base.type, TensorType) else None],
            properties={"indexing_maps": maps},
        )
