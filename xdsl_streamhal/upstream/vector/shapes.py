"""Ops that build vectors and move their elements."""

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

from xdsl.dialects import vector
from xdsl.dialects.builtin import I64, ArrayAttr, DenseArrayBase, IndexType, IntegerAttr, VectorType, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    VarConstraint,
    base,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from xdsl_streamhal.upstream.definitions import op_definition
from xdsl_streamhal.upstream.patching import stricter_check
from xdsl_streamhal.upstream.syntax import check_types, element_type_of, shape_of, split_attributes, vector_type

_MOST_LISTED_ELEMENTS = 1 << 20


def check_shape(what: str, value: SSAValue, shape: Sequence[int], element: Attribute) -> None:
    check_types(what, [value.type], [vector_type(element, tuple(shape))])


@stricter_check(vector.BroadcastOp)
def _check_broadcast(op: vector.BroadcastOp) -> None:
    source, result = shape_of(op.source.type), shape_of(op.vector.type)
    if len(source) > len(result):
        raise VerifyException("source rank higher than destination rank")
    for size, stretched in zip(reversed(source), reversed(result), strict=False):
        if size not in (1, stretched):
            raise VerifyException(f"dimension mismatch ({size} vs. {stretched})")


@stricter_check(vector.ExtractOp, vector.InsertOp)
def _check_position(op: vector.ExtractOp | vector.InsertOp) -> None:
    whole, part = (op.vector, op.result) if isinstance(op, vector.ExtractOp) else (op.dest, op.source)
    shape, position = shape_of(whole.type), op.get_mixed_position()
    for index, size in zip(position, shape, strict=False):
        if isinstance(index, int) and not -1 <= index < size:
            raise VerifyException(f"position {index} is outside a dimension of size {size}")
    if shape_of(part.type) != shape[len(position) :]:
        raise VerifyException(f"{part.type} is not what lies at a position of {len(position)} indices in {whole.type}")


@op_definition
class StepOp(IRDLOperation):
    """0, 1, 2, …"""

    name = "vector.step"
    result = result_def(VectorType)
    traits = traits_def(Pure())
    assembly_format = "attr-dict `:` type($result)"

    def __init__(self, length: int) -> None:
        super().__init__(result_types=[VectorType(IndexType(), [length])])

    def verify_(self) -> None:
        element = element_type_of(self.result.type)
        if len(shape_of(self.result.type)) != 1 or not (element == IndexType() or element.name == "integer_type"):
            raise VerifyException("result must be a vector of integers of rank 1")


@op_definition
class TransposeOp(IRDLOperation):
    """Dimension `i` of the result is dimension `permutation[i]` of the source."""

    name = "vector.transpose"
    vector = operand_def(VectorType)
    permutation = prop_def(DenseArrayBase[I64])
    result = result_def(VectorType)
    traits = traits_def(Pure())
    assembly_format = "$vector `,` $permutation attr-dict `:` type($vector) `to` type($result)"

    def __init__(self, source: SSAValue, permutation: Sequence[int]) -> None:
        shape = shape_of(source.type)
        super().__init__(
            operands=[source],
            properties={"permutation": DenseArrayBase.from_list(i64, permutation)},
            result_types=[vector_type(element_type_of(source.type), tuple(shape[each] for each in permutation))],
        )

    def verify_(self) -> None:
        shape, permutation = shape_of(self.vector.type), self.permutation.get_values()
        if sorted(permutation) != list(range(len(shape))):
            raise VerifyException(f"{list(permutation)} is not a permutation of {len(shape)} dimensions")
        check_shape("a result", self.result, [shape[each] for each in permutation], element_type_of(self.vector.type))


@op_definition
class ShapeCastOp(IRDLOperation):
    """The same elements in row-major order, in another shape."""

    name = "vector.shape_cast"
    source = operand_def(VectorType)
    result = result_def(VectorType)
    traits = traits_def(Pure())
    assembly_format = "$source attr-dict `:` type($source) `to` type($result)"

    def __init__(self, source: SSAValue, shape: Sequence[int]) -> None:
        super().__init__(operands=[source], result_types=[vector_type(element_type_of(source.type), tuple(shape))])

    def verify_(self) -> None:
        before, after = (math.prod(shape_of(each.type)) for each in (self.source, self.result))
        if before != after:
            raise VerifyException(f"has different number of elements at source ({before}) and result ({after})")
        check_shape("a result", self.result, shape_of(self.result.type), element_type_of(self.source.type))


@op_definition
class InterleaveOp(IRDLOperation):
    """Takes elements from `lhs` and `rhs` in turn, along the last dimension."""

    name = "vector.interleave"
    T: ClassVar = VarConstraint("T", base(VectorType))
    lhs = operand_def(T)
    rhs = operand_def(T)
    result = result_def(VectorType)
    traits = traits_def(Pure())
    assembly_format = "$lhs `,` $rhs attr-dict `:` type($lhs) `->` type($result)"

    def __init__(self, operands: Sequence[SSAValue], result_types: Sequence[Attribute] = ()) -> None:
        types = result_types or [_with_last_dimension(operands[0], lambda size: 2 * size)]
        super().__init__(operands=[*operands], result_types=[*types])

    def verify_(self) -> None:
        _check_doubled(self.lhs, self.result)


@op_definition
class DeinterleaveOp(IRDLOperation):
    """The elements at even and at odd places of the last dimension."""

    name = "vector.deinterleave"
    T: ClassVar = VarConstraint("T", base(VectorType))
    source = operand_def(VectorType)
    even = result_def(T)
    odd = result_def(T)
    traits = traits_def(Pure())
    assembly_format = "$source attr-dict `:` type($source) `->` type($even)"

    def __init__(self, source: SSAValue) -> None:
        half = _with_last_dimension(source, lambda size: size // 2)
        super().__init__(operands=[source], result_types=[half, half])

    def verify_(self) -> None:
        _check_doubled(self.even, self.source)


def _with_last_dimension(value: SSAValue, resize: Callable[[int], int]) -> VectorType:
    *leading, last = shape_of(value.type) or (1,)
    return VectorType(element_type_of(value.type), [*leading, resize(last)])


def _check_doubled(half: SSAValue, whole: SSAValue) -> None:
    *leading, last = shape_of(half.type) or (1,)
    if shape_of(whole.type) != (*leading, 2 * last) or element_type_of(whole.type) != element_type_of(half.type):
        raise VerifyException(f"{whole.type} is not {half.type} with twice the last dimension")


@op_definition
class FromElementsOp(IRDLOperation):
    """A vector of scalars, given in row-major order."""

    name = "vector.from_elements"
    elements = var_operand_def()
    dest = result_def(VectorType)
    traits = traits_def(Pure())

    def __init__(self, elements: Sequence[SSAValue], shape: Sequence[int]) -> None:
        super().__init__(operands=[elements], result_types=[VectorType(elements[0].type, shape)])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        elements = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type_ = parser.parse_type()
        operands = [parser.resolve_operand(each, element_type_of(type_)) for each in elements]
        return cls.create(operands=operands, result_types=[type_], attributes=attributes)

    def print(self, printer: Printer) -> None:
        _print_operands_and_type(printer, self, self.dest.type)

    def verify_(self) -> None:
        check_types("operands", self.operand_types, _element_types(self.dest.type))


@op_definition
class ToElementsOp(IRDLOperation):
    """The scalars of a vector, in row-major order."""

    name = "vector.to_elements"
    source = operand_def(VectorType)
    elements = var_result_def()
    traits = traits_def(Pure())

    def __init__(self, source: SSAValue) -> None:
        super().__init__(operands=[source], result_types=[_element_types(source.type)])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source, attributes = parser.parse_unresolved_operand(), parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type_ = parser.parse_type()
        operands = [parser.resolve_operand(source, type_)]
        return cls.create(operands=operands, result_types=_element_types(type_), attributes=attributes)

    def print(self, printer: Printer) -> None:
        _print_operands_and_type(printer, self, self.source.type)

    def verify_(self) -> None:
        check_types("results", self.result_types, _element_types(self.source.type))


def _element_types(type_: Attribute) -> list[Attribute]:
    count = math.prod(shape_of(type_))
    if not 0 <= count <= _MOST_LISTED_ELEMENTS:
        raise VerifyException(f"lists the elements of {type_}, but the limit is {_MOST_LISTED_ELEMENTS}")
    return [element_type_of(type_)] * count


def _print_operands_and_type(printer: Printer, op: IRDLOperation, type_: Attribute) -> None:
    printer.print_string(" ")
    printer.print_list(op.operands, printer.print_operand)
    printer.print_op_attributes(op.attributes)
    printer.print_string(" : ")
    printer.print_attribute(type_)


def _integers(values: Sequence[int]) -> ArrayAttr[IntegerAttr]:
    return ArrayAttr([IntegerAttr(value, i64) for value in values])


class _StridedSliceOp(IRDLOperation):
    offsets = prop_def(ArrayAttr[IntegerAttr])
    strides = prop_def(ArrayAttr[IntegerAttr])
    traits = traits_def(Pure())

    @property
    def starts(self) -> list[int]:
        return [each.value.data for each in self.offsets]

    @classmethod
    def _parse_entries(cls, parser: Parser) -> dict[str, Any]:
        """Today's MLIR writes `offsets = […], …`; older releases put the same in the attribute dictionary."""
        entries: dict[str, Attribute] = {}
        while name := parser.parse_optional_identifier():
            parser.parse_punctuation("=")
            entries[name] = parser.parse_attribute()
            parser.parse_optional_punctuation(",")
        entries |= parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        return split_attributes(cls, entries)

    def _print(self, printer: Printer, keyword: str) -> None:
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_operand)
        lists: Any = sorted(self.properties.items())
        printer.print_string(" " + ", ".join(f"{name} = {[each.value.data for each in of]}" for name, of in lists))
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" : {self.operands[0].type} {keyword} {self.results[0].type}")

    def _check_slice(self, sizes: Sequence[int], shape: Sequence[int]) -> None:
        if any(stride.value.data != 1 for stride in self.strides):
            raise VerifyException("expected strides to be confined to [1, 2)")
        if not len(self.starts) == len(sizes) <= len(shape):
            raise VerifyException(f"has {len(self.starts)} offsets for {len(sizes)} sizes in rank {len(shape)}")
        for dimension, (start, size, extent) in enumerate(zip(self.starts, sizes, shape, strict=False)):
            if start < 0 or size < 1 or start + size > extent:
                raise VerifyException(f"the slice leaves dimension {dimension}, of size {extent}")


@op_definition
class ExtractStridedSliceOp(_StridedSliceOp):
    """A box within the leading dimensions."""

    name = "vector.extract_strided_slice"
    source = operand_def(VectorType)
    sizes = prop_def(ArrayAttr[IntegerAttr])
    result = result_def(VectorType)

    def __init__(self, source: SSAValue, offsets: Sequence[int], sizes: Sequence[int]) -> None:
        super().__init__(
            operands=[source],
            result_types=[VectorType(element_type_of(source.type), [*sizes, *shape_of(source.type)[len(sizes) :]])],
            properties={
                "offsets": _integers(offsets),
                "sizes": _integers(sizes),
                "strides": _integers([1] * len(sizes)),
            },
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source, entries = parser.parse_unresolved_operand(), cls._parse_entries(parser)
        operands = [parser.resolve_operand(source, parser.parse_type())]
        parser.parse_keyword("to")
        return cls.create(operands=operands, result_types=[parser.parse_type()], **entries)

    def print(self, printer: Printer) -> None:
        self._print(printer, "to")

    def verify_(self) -> None:
        shape, sizes = shape_of(self.source.type), [each.value.data for each in self.sizes]
        self._check_slice(sizes, shape)
        check_shape("a result", self.result, [*sizes, *shape[len(sizes) :]], element_type_of(self.source.type))


@op_definition
class InsertStridedSliceOp(_StridedSliceOp):
    """`dest` with a box in its trailing dimensions replaced."""

    name = "vector.insert_strided_slice"
    source = operand_def(VectorType)
    dest = operand_def(VectorType)
    result = result_def(VectorType)

    def __init__(self, source: SSAValue, dest: SSAValue, offsets: Sequence[int]) -> None:
        super().__init__(
            operands=[source, dest],
            result_types=[dest.type],
            properties={"offsets": _integers(offsets), "strides": _integers([1] * len(shape_of(source.type)))},
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source = parser.parse_unresolved_operand()
        parser.parse_punctuation(",")
        dest, entries = parser.parse_unresolved_operand(), cls._parse_entries(parser)
        operands = [parser.resolve_operand(source, parser.parse_type())]
        parser.parse_keyword("into")
        operands.append(parser.resolve_operand(dest, parser.parse_type()))
        return cls.create(operands=operands, result_types=[operands[1].type], **entries)

    def print(self, printer: Printer) -> None:
        self._print(printer, "into")

    def verify_(self) -> None:
        part, whole = shape_of(self.source.type), shape_of(self.dest.type)
        self._check_slice([1] * (len(whole) - len(part)) + list(part), whole)
        check_shape("a source", self.source, part, element_type_of(self.dest.type))
        check_types("a result", self.result_types, [self.dest.type])
