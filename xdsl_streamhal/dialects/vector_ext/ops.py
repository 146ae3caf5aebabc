"""Anchors, the casts between whole and per-thread vectors, and `arg_compare`."""

from __future__ import annotations

from typing import Self

from xdsl.dialects.builtin import IndexType, IntegerAttr, IntegerType, VectorType, i1, i64
from xdsl.dialects.utils import AbstractYieldOperation
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    lazy_traits_def,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent, IsTerminator, Pure, RecursiveMemoryEffect
from xdsl.utils.exceptions import VerifyException

from xdsl_streamhal.dialects.vector_ext.attributes import NestedLayoutAttr
from xdsl_streamhal.dialects.vector_ext.layout import Layout
from xdsl_streamhal.upstream.definitions import op_definition
from xdsl_streamhal.upstream.syntax import (
    check_types,
    element_type_of,
    parse_entries,
    shape_of,
    split_attributes,
    vector_type,
)


@op_definition
class ToLayoutOp(IRDLOperation):
    """The same value in the given layout: an anchor if the value has no layout yet, else a change of layout."""

    name = "iree_vector_ext.to_layout"
    input = operand_def()
    layout = prop_def(NestedLayoutAttr)
    shared_memory_conversion = opt_prop_def(Attribute)
    """If present, the value goes through workgroup memory even where registers would do."""
    mma_kind = opt_prop_def(Attribute)
    output = result_def()
    traits = traits_def(Pure())

    def __init__(self, value: SSAValue, layout: Layout) -> None:
        properties = {"layout": NestedLayoutAttr(layout)}
        super().__init__(operands=[value], properties=properties, result_types=[value.type])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parser.parse_unresolved_operand()
        parser.parse_keyword("to")
        parser.parse_keyword("layout")
        with parser.in_parens():
            entries = {"layout": parser.parse_attribute()}
        entries |= parse_entries(parser)
        parser.parse_punctuation(":")
        type_ = parser.parse_type()
        operands = [parser.resolve_operand(value, type_)]
        return cls.create(operands=operands, result_types=[type_], **split_attributes(cls, entries))

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.input)
        printer.print_string(f" to layout({self.layout})")
        if others := [f"{name} = {value}" for name, value in self.properties.items() if name != "layout"]:
            printer.print_string(f" <{', '.join(others)}>")
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" : {self.input.type}")

    def verify_(self) -> None:
        check_types("a result", self.result_types, self.operand_types)
        type_, covered = self.input.type, self.layout.layout.shape
        if type_.name not in ("vector", "tensor"):
            raise VerifyException(f"needs a vector or a tensor, but got {type_}")
        if len(covered) != len(shape := shape_of(type_)):
            raise VerifyException(f"has a layout of rank {len(covered)} for {type_}, of rank {len(shape)}")
        for dimension, (size, product) in enumerate(zip(shape, covered, strict=True)):
            # A tensor is padded or masked to its layout when it becomes a vector.
            if size != product and type_.name == "vector":
                raise VerifyException(
                    f"has a layout that does not fit {type_}: the tiles of dimension {dimension} multiply to "
                    f"{product}, but its size is {size}; the layout is {self.layout.layout}"
                )


class _CastOp(IRDLOperation):
    input = operand_def(VectorType)
    output = result_def(VectorType)
    traits = traits_def(Pure())
    assembly_format = "$input attr-dict `:` type($input) `->` type($output)"

    def __init__(self, value: SSAValue, shape: tuple[int, ...]) -> None:
        super().__init__(operands=[value], result_types=[vector_type(element_type_of(value.type), shape)])

    def verify_(self) -> None:
        if element_type_of(self.input.type) != element_type_of(self.output.type):
            raise VerifyException("requires the same element type for all operands and results")


@op_definition
class ToSimtOp(_CastOp):
    """A thread's part of a whole vector."""

    name = "iree_vector_ext.to_simt"


@op_definition
class ToSimdOp(_CastOp):
    """The whole vector that the threads' parts make up."""

    name = "iree_vector_ext.to_simd"


@op_definition
class YieldOp(AbstractYieldOperation[Attribute]):
    """Ends the comparator of an `arg_compare`."""

    name = "iree_vector_ext.yield"
    traits = lazy_traits_def(lambda: (IsTerminator(), HasParent(ArgCompareOp), Pure()))


@op_definition
class ArgCompareOp(IRDLOperation):
    """The best value along a dimension, and its index. The region says whether its first argument beats its second."""

    name = "iree_vector_ext.arg_compare"
    input_value = operand_def(VectorType)
    input_index = opt_operand_def(VectorType)
    init_value = operand_def(VectorType)
    init_index = operand_def(VectorType)
    index_base = opt_operand_def(IndexType)
    dimension = prop_def(IntegerAttr)
    comparator = region_def("single_block")
    result_value = result_def(VectorType)
    result_index = result_def(VectorType)
    traits = traits_def(RecursiveMemoryEffect())
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def __init__(
        self,
        values: SSAValue,
        init_value: SSAValue,
        init_index: SSAValue,
        dimension: int,
        indices: SSAValue | None = None,
        index_base: SSAValue | None = None,
    ) -> None:
        super().__init__(
            operands=[values, indices, init_value, init_index, index_base],
            result_types=[init_value.type, init_index.type],
            properties={"dimension": IntegerAttr(dimension, i64)},
            regions=[Region(Block(arg_types=[element_type_of(values.type)] * 2))],
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_operands() -> list[SSAValue]:
            with parser.in_parens():
                names = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)
                parser.parse_punctuation(":")
                types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
            return list(parser.resolve_operands(names, types, parser.pos))

        attributes = parser.parse_optional_attr_dict()
        parser.parse_keyword("dimension")
        with parser.in_parens():
            dimension = IntegerAttr(parser.parse_integer(), i64)
        parser.parse_keyword("ins")
        value, *index = parse_operands()
        parser.parse_keyword("inits")
        inits = parse_operands()
        base = parse_operands() if parser.parse_optional_keyword("index_base") else []
        comparator = parser.parse_region()
        parser.parse_punctuation("->")
        return cls.build(
            operands=[value, index, *inits, base],
            properties={"dimension": dimension},
            attributes=attributes,
            regions=[comparator],
            result_types=parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type),
        )

    def print(self, printer: Printer) -> None:
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" dimension({self.dimension.value.data}) ")
        groups = {
            "ins": [self.input_value, self.input_index],
            "inits": [self.init_value, self.init_index],
            "index_base": [self.index_base],
        }
        for keyword, group in groups.items():
            if values := [each for each in group if each is not None]:
                with printer.delimited(f"{keyword}(", f" : {', '.join(str(each.type) for each in values)}) "):
                    printer.print_list(values, printer.print_operand)
        printer.print_region(self.comparator)
        printer.print_string(f" -> {self.result_value.type}, {self.result_index.type}")

    def verify_(self) -> None:
        shape, dimension = shape_of(self.input_value.type), self.dimension.value.data
        if not 0 <= dimension < len(shape):
            raise VerifyException(f"dimension {dimension} is out of range [0, {len(shape)})")
        element, index = element_type_of(self.input_value.type), element_type_of(self.init_index.type)
        if not isinstance(index, IntegerType | IndexType):
            raise VerifyException(f"needs integer indices, but got {index}")
        reduced = [VectorType(each, shape[:dimension] + shape[dimension + 1 :]) for each in (element, index)]
        check_types("initial values", [self.init_value.type, self.init_index.type], reduced)
        check_types("results", self.result_types, reduced)
        if self.input_index:
            check_types("input indices", [self.input_index.type], [VectorType(index, shape)])
            if self.index_base:
                raise VerifyException("index_base must not be used with explicit indices")
        block = self.comparator.block
        check_types("comparator arguments", block.arg_types, [element, element])
        check_types("comparator results", block.last_op.operand_types if block.last_op else (), [i1])
