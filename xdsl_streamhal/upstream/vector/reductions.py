"""Reductions over several dimensions, and contractions."""

from collections.abc import Sequence
from typing import Any, Self

from xdsl.dialects import vector
from xdsl.dialects.arith import FastMathFlagsAttr
from xdsl.dialects.builtin import (
    I64,
    AffineMapAttr,
    AnyFloat,
    ArrayAttr,
    DenseArrayBase,
    IndexType,
    IntegerType,
    StringAttr,
    VectorType,
    i64,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from xdsl_streamhal.upstream.arith import NO_FAST_MATH, parse_fast_math, print_fast_math
from xdsl_streamhal.upstream.definitions import op_definition
from xdsl_streamhal.upstream.keyword_attributes import KeywordAttr
from xdsl_streamhal.upstream.patching import stricter_check
from xdsl_streamhal.upstream.syntax import check_types, element_type_of, shape_of, split_attributes, with_entries

_ITERATOR_TYPES = ("parallel", "reduction")


def check_kind(kind: str, type_: Attribute) -> None:
    element = element_type_of(type_)
    takes_floats, takes_integers = kind in ("add", "mul") or kind.endswith("f"), not kind.endswith("f")
    is_integer = isinstance(element, IntegerType | IndexType)
    if not ((takes_floats and isinstance(element, AnyFloat)) or (takes_integers and is_integer)):
        raise VerifyException(f"unsupported reduction type '{element}' for kind '{kind}'")


@stricter_check(vector.ReductionOp)
def _check_reduction(op: vector.ReductionOp) -> None:
    if (rank := len(shape_of(op.vector.type))) > 1:
        raise VerifyException(f"unsupported reduction rank: {rank}")
    check_kind(op.kind.data, op.dest.type)


@op_definition
class MultiReductionOp(IRDLOperation):
    """Combines `acc` with all elements along `reduction_dims`."""

    name = "vector.multi_reduction"
    source = operand_def(VectorType)
    acc = operand_def()
    kind = prop_def(vector.CombiningKindAttr)
    reduction_dims = prop_def(DenseArrayBase[I64])
    fastmath = prop_def(FastMathFlagsAttr, default_value=NO_FAST_MATH)
    dest = result_def()
    traits = traits_def(Pure())

    def __init__(self, kind: Attribute, source: SSAValue, acc: SSAValue, dimensions: Sequence[int]) -> None:
        properties = {"kind": kind, "reduction_dims": DenseArrayBase.from_list(i64, dimensions)}
        super().__init__(operands=[source, acc], properties=properties, result_types=[acc.type])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        kind = vector.CombiningKindAttr(vector.CombiningKindAttr.parse_parameter(parser))
        parser.parse_punctuation(",")
        source = parser.parse_unresolved_operand()
        parser.parse_punctuation(",")
        acc, entries = parser.parse_unresolved_operand(), parser.parse_optional_attr_dict()
        dimensions = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
        entries |= parse_fast_math(parser) | parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        resolved = parser.resolve_operand(source, parser.parse_type())
        parser.parse_keyword("to")
        return with_entries(cls(kind, resolved, parser.resolve_operand(acc, parser.parse_type()), dimensions), entries)

    def print(self, printer: Printer) -> None:
        printer.print_string(f" <{self.kind.data}>, ")
        printer.print_list(self.operands, printer.print_operand)
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" {list(self.reduction_dims.get_values())}")
        print_fast_math(printer, self.fastmath)
        printer.print_string(f" : {self.source.type} to {self.dest.type}")

    def verify_(self) -> None:
        shape, reduced = shape_of(self.source.type), self.reduction_dims.get_values()
        if len(set(reduced)) != len(reduced) or not set(reduced) <= set(range(len(shape))):
            raise VerifyException(f"cannot reduce the dimensions {list(reduced)} of {self.source.type}")
        kept = [size for dimension, size in enumerate(shape) if dimension not in reduced]
        element = element_type_of(self.source.type)
        expected = VectorType(element, kept) if kept else element
        check_types("an accumulator and a result", [self.acc.type, self.dest.type], [expected] * 2)
        check_kind(self.kind.data, element)


@irdl_attr_definition
class IteratorTypeAttr(KeywordAttr):
    """Whether a loop of a contraction is parallel or reduces."""

    name = "vector.iterator_type"

    def verify(self) -> None:
        if self.data not in _ITERATOR_TYPES:
            raise VerifyException(f"unexpected iterator_type ({self.data})")


@op_definition
class ContractOp(IRDLOperation):
    """Combines `acc` with the products of `lhs` and `rhs`, over the loops that `acc` lacks."""

    name = "vector.contract"
    lhs = operand_def(VectorType)
    rhs = operand_def(VectorType)
    acc = operand_def()
    indexing_maps = prop_def(ArrayAttr[AffineMapAttr])
    iterator_types = prop_def(ArrayAttr[IteratorTypeAttr])
    kind = prop_def(vector.CombiningKindAttr, default_value=vector.CombiningKindAttr(vector.CombiningKindFlag.ADD))
    fastmath = prop_def(FastMathFlagsAttr, default_value=NO_FAST_MATH)
    result = result_def()
    traits = traits_def(Pure())

    def __init__(self, kind: Attribute, operands: Sequence[SSAValue], loops: Sequence[Sequence[int]]) -> None:
        """`loops` has, for each of the three operands, the loop of each of its dimensions."""
        count = len({loop for each in loops for loop in each})
        maps = [AffineMapAttr(AffineMap(count, 0, tuple(map(AffineDimExpr, each)))) for each in loops]
        iterators = [IteratorTypeAttr(_ITERATOR_TYPES[loop not in loops[2]]) for loop in range(count)]
        properties = {"kind": kind, "indexing_maps": ArrayAttr(maps), "iterator_types": ArrayAttr(iterators)}
        super().__init__(operands=operands, properties=properties, result_types=[operands[2].type])

    @property
    def loops(self) -> list[list[int]]:
        """For each operand, the loop of each of its dimensions."""
        return [
            [each.position for each in indexing.data.results if isinstance(each, AffineDimExpr)]
            for indexing in self.indexing_maps
        ]

    @property
    def extents(self) -> list[int]:
        sizes = {
            loop: size
            for loops, operand in zip(self.loops, self.operands, strict=True)
            for loop, size in zip(loops, shape_of(operand.type), strict=True)
        }
        return [sizes[loop] for loop in range(len(self.iterator_types))]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        traits: Any = parser.parse_attribute()
        if traits.name != "dictionary":
            parser.raise_error("expected the contraction's indexing_maps and iterator_types")
        operands = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)
        entries = {"kind": vector.CombiningKindAttr(vector.CombiningKindFlag.ADD), "fastmath": NO_FAST_MATH}
        entries |= dict(traits.data) | parser.parse_optional_attr_dict()
        if isinstance(iterators := entries.get("iterator_types"), ArrayAttr):
            entries["iterator_types"] = ArrayAttr(
                IteratorTypeAttr(each.data) if isinstance(each, StringAttr) else each for each in iterators
            )
        parser.parse_punctuation(":")
        # MLIR ignores any type after those of the two inputs.
        types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)[:2]
        parser.parse_keyword("into")
        types.append(parser.parse_type())
        resolved = parser.resolve_operands(operands, types, parser.pos)
        return cls.create(operands=resolved, result_types=types[-1:], **split_attributes(cls, entries))

    def print(self, printer: Printer) -> None:
        iterators = ArrayAttr(StringAttr(each.data) for each in self.iterator_types)
        traits = {"indexing_maps": self.indexing_maps, "iterator_types": iterators, "kind": self.kind}
        printer.print_op_attributes(traits | ({} if self.fastmath == NO_FAST_MATH else {"fastmath": self.fastmath}))
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_operand)
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" : {self.lhs.type}, {self.rhs.type} into {self.result.type}")

    def verify_(self) -> None:
        count, loops = len(self.iterator_types), self.loops
        if len(loops) != 3:
            raise VerifyException("expected an indexing map for each vector operand")
        for number, (indexing, used, operand) in enumerate(zip(self.indexing_maps, loops, self.operands, strict=True)):
            ranks = {len(indexing.data.results), len(set(used)), len(shape_of(operand.type))}
            if indexing.data.num_dims != count or indexing.data.num_symbols or len(ranks) > 1:
                raise VerifyException(f"expected indexing map {number} to be a projected permutation of its inputs")
        if {*loops[0], *loops[1]} != set(range(count)):
            raise VerifyException("expected all dimensions to be either a LHS or a RHS dimension")
        if set(loops[2]) != {loop for loop, each in enumerate(self.iterator_types) if each.data == "parallel"}:
            raise VerifyException("expected the accumulator to have exactly the parallel dimensions")
        if len(loops[2]) == count:
            raise VerifyException("expected at least one contracting dimension pair")
        extents = self.extents
        for used, operand in zip(loops, self.operands, strict=True):
            if shape_of(operand.type) != tuple(extents[loop] for loop in used):
                raise VerifyException(f"{operand.type} does not fit loops of the sizes {extents}")
        check_types("a result", self.result_types, [self.acc.type])
        check_kind(self.kind.data, self.acc.type)
