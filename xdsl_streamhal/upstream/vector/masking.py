"""Constant masks, and `vector.mask` around another op."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects import vector
from xdsl.dialects.builtin import I64, DenseArrayBase, VectorType, i1, i64
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    lazy_traits_def,
    operand_def,
    opt_operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent, IsTerminator, Pure, RecursiveMemoryEffect
from xdsl.utils.exceptions import VerifyException

from xdsl_streamhal.upstream.definitions import op_definition
from xdsl_streamhal.upstream.syntax import check_types, parse_arrow_types, print_arrow_types, shape_of
from xdsl_streamhal.upstream.vector.memory import GatherOp
from xdsl_streamhal.upstream.vector.reductions import ContractOp, MultiReductionOp
from xdsl_streamhal.upstream.vector.shapes import check_shape
from xdsl_streamhal.upstream.vector.transfers import Transfer, mask_dimensions, transferred

vector.CreateMaskOp.traits.add_trait(Pure())


@op_definition
class ConstantMaskOp(IRDLOperation):
    """True at the indices that are below `mask_dim_sizes` in every dimension."""

    name = "vector.constant_mask"
    mask_dim_sizes = prop_def(DenseArrayBase[I64])
    result = result_def(VectorType)
    traits = traits_def(Pure())
    assembly_format = "$mask_dim_sizes attr-dict `:` type($result)"

    def __init__(self, sizes: Sequence[int], shape: Sequence[int]) -> None:
        super().__init__(
            result_types=[VectorType(i1, shape)], properties={"mask_dim_sizes": DenseArrayBase.from_list(i64, sizes)}
        )

    def verify_(self) -> None:
        shape, sizes = shape_of(self.result.type), self.mask_dim_sizes.get_values()
        check_shape("a result", self.result, shape, i1)
        if len(sizes) != max(len(shape), 1):
            raise VerifyException("must specify array attr of size equal vector result rank")
        if any(not 0 <= size <= extent for size, extent in zip(sizes, shape or (1,), strict=True)):
            raise VerifyException("array attr of size out of bounds of vector result dimension size")


@op_definition
class YieldOp(AbstractYieldOperation[Attribute]):
    """Ends the region of a `vector.mask` with the results of its op."""

    name = "vector.yield"
    traits = lazy_traits_def(lambda: (IsTerminator(), HasParent(MaskOp), Pure()))


@op_definition
class MaskOp(IRDLOperation):
    """Runs the one op in its region only at the points of its iteration space where the mask is on."""

    name = "vector.mask"
    mask = operand_def(VectorType)
    passthru = opt_operand_def()
    body = region_def("single_block")
    results_ = var_result_def()
    traits = traits_def(RecursiveMemoryEffect())

    def __init__(self, mask: SSAValue, masked: Operation) -> None:
        body = Region(Block([masked, YieldOp(*masked.results)]))
        super().__init__(operands=[mask, None], regions=[body], result_types=[masked.result_types])

    @property
    def masked(self) -> Operation:
        assert self.body.block.first_op is not None
        return self.body.block.first_op

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)
        body, attributes = parser.parse_region(()), parser.parse_optional_attr_dict()
        if not isinstance(last := body.block.last_op, YieldOp):
            body.block.add_op(YieldOp(*(last.results if last else ())))
        parser.parse_punctuation(":")
        mask_type, types = parser.parse_type(), parse_arrow_types(parser)
        resolved = parser.resolve_operands(operands, [mask_type, *types][: len(operands)], parser.pos)
        return cls.create(operands=resolved, regions=[body], result_types=types, attributes=attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_operand)
        printer.print_string(" ")
        printer.print_region(self.body)
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" : {self.mask.type}")
        print_arrow_types(printer, self.result_types)

    def verify_(self) -> None:
        ops = list(self.body.block.ops)
        if not 1 <= len(ops) <= 2 or not isinstance(ops[-1], YieldOp):
            raise VerifyException("expects only one operation to mask")
        check_types("results", self.result_types, ops[-1].operand_types)
        if self.passthru:
            check_types("results", self.result_types, [self.passthru.type])
        if len(ops) == 2:
            if tuple(ops[1].operands) != tuple(ops[0].results):
                raise VerifyException("expects all the results from the MaskableOpInterface to be returned")
            if self.passthru and not isinstance(ops[0], vector.TransferReadOp | GatherOp):
                raise VerifyException("doesn't expect a passthru argument for this maskable operation")
            check_shape("a mask", self.mask, _iteration_space(ops[0]), i1)


def _iteration_space(op: Operation) -> list[int]:
    if isinstance(op, Transfer):
        shape = shape_of(transferred(op).type)
        return [shape[dimension] for dimension in mask_dimensions(op)] or [1]
    if isinstance(op, ContractOp):
        return op.extents
    if isinstance(op, GatherOp):
        return list(shape_of(op.result.type))
    if isinstance(op, MultiReductionOp | vector.ReductionOp):
        return list(shape_of(op.operands[0].type))
    raise VerifyException(f"cannot mask '{op.name}'")


def mask_around(op: Operation) -> SSAValue | None:
    """The mask of the `vector.mask` that holds the op, if one does."""
    parent = op.parent_op()
    return parent.mask if isinstance(parent, MaskOp) else None
