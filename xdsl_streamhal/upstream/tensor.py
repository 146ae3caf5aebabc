"""The `tensor` ops that xDSL lacks, and MLIR's rules for the shapes of those it has."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from xdsl.dialects import tensor
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseArrayBase,
    IndexType,
    IntegerType,
    TensorType,
    UnitAttr,
    UnrankedTensorType,
    i64,
)
from xdsl.dialects.utils import DynamicIndexList, verify_dynamic_index_list
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    VarConstraint,
    base,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import Pure, RecursiveMemoryEffect, SingleBlockImplicitTerminator
from xdsl.utils.exceptions import VerifyException

from xdsl_streamhal.upstream.definitions import op_definition
from xdsl_streamhal.upstream.patching import (
    also_read,
    amend,
    extend,
    generic_when,
    has_attributes,
    stricter_check,
)
from xdsl_streamhal.upstream.reshapes import check_cast, check_collapse_shape, check_expand_shape, check_same_elements
from xdsl_streamhal.upstream.syntax import (
    check_dynamic_sizes,
    check_index_count,
    check_types,
    element_type_of,
    mixed_indices,
    shape_of,
    shapes_may_match,
)

_ANY_TENSOR = base(TensorType) | base(UnrankedTensorType)
_INTEGERS = DenseArrayBase.constr(i64)


@op_definition
class BitcastOp(IRDLOperation):
    """The same bits as elements of another type of the same width."""

    name = "tensor.bitcast"
    source = operand_def(_ANY_TENSOR)
    dest = result_def(_ANY_TENSOR)
    traits = traits_def(Pure())
    assembly_format = "$source attr-dict `:` type($source) `to` type($dest)"

    def __init__(self, source: SSAValue, type: Attribute) -> None:
        super().__init__(operands=[source], result_types=[type])

    def verify_(self) -> None:
        source, dest = self.source.type, self.dest.type
        widths = {getattr(element_type_of(type), "bitwidth", None) for type in (source, dest)}
        is_ranked = isinstance(source, TensorType) and isinstance(dest, TensorType)
        if len(widths) != 1 or None in widths or (is_ranked and not shapes_may_match(shape_of(source), shape_of(dest))):
            raise VerifyException(f"operand type '{source}' and result type '{dest}' are cast incompatible")


@op_definition
class RankOp(IRDLOperation):
    """The number of dimensions."""

    name = "tensor.rank"
    tensor = operand_def(_ANY_TENSOR)
    result = result_def(IndexType())
    traits = traits_def(Pure())
    assembly_format = "$tensor attr-dict `:` type($tensor)"

    def __init__(self, tensor: SSAValue) -> None:
        super().__init__(operands=[tensor], result_types=[IndexType()])


@op_definition
class GenerateOp(IRDLOperation):
    """A tensor whose body yields the element at each index."""

    name = "tensor.generate"
    dynamicExtents = var_operand_def(IndexType())
    result = result_def(TensorType)
    body = region_def("single_block")
    traits = traits_def(RecursiveMemoryEffect(), SingleBlockImplicitTerminator(tensor.YieldOp))
    assembly_format = "$dynamicExtents $body attr-dict `:` type($result)"

    def __init__(self, type: TensorType, dims: Sequence[SSAValue] = ()) -> None:
        super().__init__(
            operands=[dims], result_types=[type], regions=[Region(Block(arg_types=[IndexType()] * type.get_num_dims()))]
        )

    def verify_(self) -> None:
        check_dynamic_sizes(self.dynamicExtents, self.result.type)
        _check_element_body(self)


@op_definition
class GatherOp(IRDLOperation):
    """The slices of `source` at the coordinates that `indices` gives for `gather_dims`."""

    name = "tensor.gather"
    source = operand_def(TensorType)
    indices = operand_def(TensorType)
    gather_dims = prop_def(_INTEGERS)
    unique = opt_prop_def(UnitAttr)
    result = result_def(TensorType)
    traits = traits_def(Pure())
    assembly_format = (
        "$source `[` $indices `]` `gather_dims` `(` $gather_dims `)` (`unique` $unique^)?"
        "attr-dict `:` functional-type(operands, results)"
    )

    def __init__(self, source: SSAValue, indices: SSAValue, dims: Sequence[int], *, unique: bool = False) -> None:
        shape = [
            *shape_of(indices.type)[:-1],
            *(1 if at in dims else size for at, size in enumerate(shape_of(source.type))),
        ]
        super().__init__(
            operands=[source, indices],
            result_types=[TensorType(element_type_of(source.type), shape)],
            properties={"gather_dims": DenseArrayBase.from_list(i64, dims), "unique": UnitAttr() if unique else None},
        )

    def verify_(self) -> None:
        _check_slices_at(self.gather_dims, self.source.type, self.indices.type, self.result.type)


@op_definition
class ScatterOp(IRDLOperation):
    """`dest` with slices of `source` at the coordinates that `indices` gives for `scatter_dims`, which must differ."""

    name = "tensor.scatter"
    T: ClassVar = VarConstraint("T", base(TensorType))
    source = operand_def(TensorType)
    dest = operand_def(T)
    indices = operand_def(TensorType)
    scatter_dims = prop_def(_INTEGERS)
    unique = opt_prop_def(UnitAttr)
    result = result_def(T)
    traits = traits_def(Pure())
    assembly_format = (
        "$source `into` $dest `[` $indices `]` `scatter_dims` `(` $scatter_dims `)` (`unique` $unique^)?"
        "attr-dict `:` functional-type(operands, results)"
    )

    def __init__(self, source: SSAValue, dest: SSAValue, indices: SSAValue, dims: Sequence[int]) -> None:
        super().__init__(
            operands=[source, dest, indices],
            result_types=[dest.type],
            properties={"scatter_dims": DenseArrayBase.from_list(i64, dims), "unique": UnitAttr()},
        )

    def verify_(self) -> None:
        _check_slices_at(self.scatter_dims, self.dest.type, self.indices.type, self.source.type)


@op_definition
class ParallelInsertSliceOp(IRDLOperation):
    """One iteration's part of a shared output of `scf.forall`."""

    name = "tensor.parallel_insert_slice"
    source = operand_def(TensorType)
    dest = operand_def(TensorType)
    offsets = var_operand_def(IndexType())
    sizes = var_operand_def(IndexType())
    strides = var_operand_def(IndexType())
    static_offsets = prop_def(_INTEGERS)
    static_sizes = prop_def(_INTEGERS)
    static_strides = prop_def(_INTEGERS)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = tensor.InsertSliceOp.assembly_format
    custom_directives = (DynamicIndexList,)

    def __init__(
        self,
        source: SSAValue,
        dest: SSAValue,
        offsets: Sequence[SSAValue | int],
        sizes: Sequence[SSAValue | int],
        strides: Sequence[SSAValue | int],
    ) -> None:
        dynamic, static = zip(*map(mixed_indices, (offsets, sizes, strides)), strict=True)
        super().__init__(
            operands=[source, dest, *dynamic],
            properties=dict(zip(("static_offsets", "static_sizes", "static_strides"), static, strict=True)),
        )

    def verify_(self) -> None:
        for name in ("offsets", "sizes", "strides"):
            verify_dynamic_index_list(getattr(self, f"static_{name}").get_values(), getattr(self, name), DYNAMIC_INDEX)
        _check_slice(self)


def _check_slices_at(dimensions: DenseArrayBase[Any], whole: Attribute, indices: Attribute, slices: Attribute) -> None:
    chosen, shape, coordinates = dimensions.get_values(), shape_of(whole), shape_of(indices)
    if not isinstance(element_type_of(indices), IntegerType | IndexType):
        raise VerifyException("the indices must be integers")
    if list(chosen) != sorted(set(chosen) & set(range(len(shape)))) or coordinates[-1:] != (len(chosen),):
        raise VerifyException("expects increasing dimensions, one for each coordinate in the indices")
    kept = (*coordinates[:-1], *(1 if position in chosen else size for position, size in enumerate(shape)))
    dropped = (*coordinates[:-1], *(size for position, size in enumerate(shape) if position not in chosen))
    if shape_of(slices) not in (kept, dropped) or element_type_of(slices) != element_type_of(whole):
        raise VerifyException(f"the slices of {whole} at {indices} do not make {slices}")


@stricter_check(tensor.PadOp)
def _check_element_body(op: Operation) -> None:
    block, type = op.regions[0].block, op.results[0].type
    check_types("body arguments", block.arg_types, [IndexType()] * len(shape_of(type)))
    check_types("yielded values", block.last_op.operand_types if block.last_op else (), [element_type_of(type)])


def _verify_pad(op: tensor.PadOp) -> None:
    source, low, high = shape_of(op.source.type), op.static_low.get_values(), op.static_high.get_values()
    verify_dynamic_index_list(low, op.low, DYNAMIC_INDEX)
    verify_dynamic_index_list(high, op.high, DYNAMIC_INDEX)
    if not len(source) == len(low) == len(high):
        raise VerifyException("expects a low and a high padding for each dimension of the source")
    padded = [DYNAMIC_INDEX if DYNAMIC_INDEX in parts else sum(parts) for parts in zip(low, source, high, strict=True)]
    if not shapes_may_match(padded, shape_of(op.result.type)):
        raise VerifyException(f"specified type {op.result.type} does not match the padded source")


def _verify_reshape(op: tensor.ReshapeOp) -> None:
    source, result = shape_of(op.source.type), shape_of(op.result.type)
    check_same_elements(op)
    if shape_of(op.shape.type) != (len(result),):
        raise VerifyException("length of shape operand differs from the result's tensor rank")
    if DYNAMIC_INDEX not in (*source, *result) and math.prod(source) != math.prod(result):
        raise VerifyException("source and destination tensor should have the same number of elements")


@stricter_check(tensor.ExtractSliceOp, tensor.InsertSliceOp)
def _check_slice(op: tensor.ExtractSliceOp | tensor.InsertSliceOp | ParallelInsertSliceOp) -> None:
    whole, part = (op.source, op.result) if isinstance(op, tensor.ExtractSliceOp) else (op.dest, op.source)
    check_types("elements", [element_type_of(part.type)], [element_type_of(whole.type)])
    if not len(op.static_offsets) == len(op.static_sizes) == len(op.static_strides) == len(shape_of(whole.type)):
        raise VerifyException(f"expects an offset, a size and a stride for each dimension of {whole.type}")
    remaining = list(shape_of(part.type))
    for size in op.static_sizes.get_values():
        if remaining[:1] == [size]:
            remaining.pop(0)
        elif size != 1:
            remaining.append(size)
            break
    if remaining:
        raise VerifyException(f"the sizes of the slice do not make {part.type}")


@stricter_check(tensor.EmptyOp)
def _check_empty(op: tensor.EmptyOp) -> None:
    check_dynamic_sizes(op.dynamic_sizes, op.tensor.type)


@stricter_check(tensor.ExtractOp, tensor.InsertOp)
def _check_element_access(op: tensor.ExtractOp | tensor.InsertOp) -> None:
    check_index_count(op.indices, (op.tensor if isinstance(op, tensor.ExtractOp) else op.dest).type)


@stricter_check(tensor.FromElementsOp)
def _check_from_elements(op: tensor.FromElementsOp) -> None:
    shape = shape_of(op.result.type)
    if DYNAMIC_INDEX in shape or math.prod(shape) != len(op.elements):
        raise VerifyException(f"{len(op.elements)} elements do not make {op.result.type}")


extend(tensor.Tensor, BitcastOp, RankOp, GenerateOp, GatherOp, ScatterOp, ParallelInsertSliceOp)
amend(tensor.EmptyOp, syntax="`(` $dynamic_sizes `)` attr-dict `:` type($tensor)")
generic_when(has_attributes, tensor.EmptyOp)
amend(tensor.PadOp, verifier=_verify_pad)
amend(tensor.ReshapeOp, verifier=_verify_reshape)
amend(tensor.ExpandShapeOp, verifier=check_expand_shape)
stricter_check(tensor.CastOp)(check_cast)
stricter_check(tensor.CollapseShapeOp)(check_collapse_shape)
also_read(tensor.ReshapeOp, "$source `(` $shape `)` attr-dict `:` functional-type(operands, results)")
also_read(tensor.YieldOp, "$arguments attr-dict `:` type($arguments)")
