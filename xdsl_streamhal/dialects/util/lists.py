"""Resizable lists."""

from collections.abc import Sequence

from xdsl.dialects.builtin import IndexType, TensorType, UnrankedTensorType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import IRDLOperation, operand_def, opt_operand_def, result_def, traits_def, var_operand_def
from xdsl.irdl.declarative_assembly_format import ParsingState, TypeDirective
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect

from xdsl_streamhal.dialects.common.constraints import INDEX
from xdsl_streamhal.dialects.common.directives import Directive, Rows
from xdsl_streamhal.dialects.common.effects import AllocatesResults, Reads, Writes
from xdsl_streamhal.dialects.common.operation import op_definition
from xdsl_streamhal.dialects.common.phrases import write
from xdsl_streamhal.dialects.util.base import UtilOp
from xdsl_streamhal.dialects.util.types import ListType, ObjectType, VariantType


def _element_type(list_type: Attribute) -> Attribute:
    return list_type.element_type if isinstance(list_type, ListType) else list_type


def _require_element(op: UtilOp, list_type: Attribute, type: Attribute) -> None:
    element = _element_type(list_type)
    tensors = TensorType | UnrankedTensorType
    fits = (
        element == type
        or isinstance(element, VariantType | ObjectType)
        or isinstance(type, VariantType | ObjectType)
        or (isinstance(element, tensors) and isinstance(type, tensors))
    )
    op.require(fits, f"uses {type} as an element of a {list_type}")


class ListThenElement(Directive):
    """`!util.list<?> -> i32`, or only the list if the element has its type."""

    list: TypeDirective
    element: TypeDirective

    def parse(self, parser: Parser, state: ParsingState) -> None:
        type = parser.parse_type()
        self.list.set(state, [type])
        self.element.set(
            state, [parser.parse_type() if parser.parse_optional_punctuation("->") else _element_type(type)]
        )

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        (type,), (element,) = self.list.get(op), self.element.get(op)
        write(printer, "T" if element == _element_type(type) else "T -> T", type, element)


class ElementThenList(ListThenElement):
    """`i32 -> !util.list<?>`, or only the list if the element has its type."""

    def parse(self, parser: Parser, state: ParsingState) -> None:
        first = parser.parse_type()
        is_explicit = parser.parse_optional_punctuation("->")
        self.list.set(state, [parser.parse_type() if is_explicit else first])
        self.element.set(state, [first if is_explicit else _element_type(first)])

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        (type,), (element,) = self.list.get(op), self.element.get(op)
        if element != _element_type(type):
            write(printer, "T -> ", element)
        printer.print_attribute(type)


class TypedValues(Rows):
    ROW = "% : T"
    BRACKETS = "[]"
    ON_ONE_LINE = True


@op_definition
class ListCreateOp(UtilOp):
    """A new empty list."""

    name = "util.list.create"

    initial_capacity = opt_operand_def(INDEX)
    result = result_def(ListType)

    traits = traits_def(AllocatesResults())
    assembly_format = "($initial_capacity^)? attr-dict `:` type($result)"

    def __init__(self, element_type: Attribute, initial_capacity: SSAValue | None = None) -> None:
        super().__init__(operands=[initial_capacity], result_types=[ListType(element_type)])


@op_definition
class ListConstructOp(UtilOp):
    """A new list of the operands."""

    name = "util.list.construct"

    values = var_operand_def()
    result = result_def(ListType)

    traits = traits_def(AllocatesResults())
    custom_directives = (TypedValues,)
    assembly_format = "custom<TypedValues>($values, type($values)) attr-dict `:` type($result)"

    def __init__(self, element_type: Attribute, values: Sequence[SSAValue]) -> None:
        super().__init__(operands=[values], result_types=[ListType(element_type)])

    def verify_(self) -> None:
        for value in self.values:
            _require_element(self, self.result.type, value.type)


@op_definition
class ListSizeOp(UtilOp):
    """The number of elements."""

    name = "util.list.size"

    list = operand_def(ListType)
    result = result_def(INDEX)

    traits = traits_def(Reads("list"))
    assembly_format = "$list attr-dict `:` type($list)"

    def __init__(self, list: SSAValue) -> None:
        super().__init__(operands=[list], result_types=[IndexType()])


@op_definition
class ListResizeOp(UtilOp):
    """Cuts a list short, or extends it with zeros and nulls."""

    name = "util.list.resize"

    list = operand_def(ListType)
    new_size = operand_def(INDEX)

    traits = traits_def(Writes("list"))
    assembly_format = "$list `,` $new_size attr-dict `:` type($list)"

    def __init__(self, list: SSAValue, new_size: SSAValue) -> None:
        super().__init__(operands=[list, new_size])


@op_definition
class ListGetOp(UtilOp):
    """Reads an element."""

    name = "util.list.get"

    list = operand_def(ListType)
    index = operand_def(INDEX)
    result = result_def()

    traits = traits_def(MemoryReadEffect())
    custom_directives = (ListThenElement,)
    assembly_format = "$list `[` $index `]` attr-dict `:` custom<ListThenElement>(type($list), type($result))"

    def __init__(self, list: SSAValue, index: SSAValue, type: Attribute | None = None) -> None:
        super().__init__(operands=[list, index], result_types=[type or _element_type(list.type)])

    def verify_(self) -> None:
        _require_element(self, self.list.type, self.result.type)


@op_definition
class ListSetOp(UtilOp):
    """Writes an element."""

    name = "util.list.set"

    list = operand_def(ListType)
    index = operand_def(INDEX)
    value = operand_def()

    traits = traits_def(MemoryWriteEffect())
    custom_directives = (ElementThenList,)
    assembly_format = "$list `[` $index `]` `,` $value attr-dict `:` custom<ElementThenList>(type($list), type($value))"

    def __init__(self, list: SSAValue, index: SSAValue, value: SSAValue) -> None:
        super().__init__(operands=[list, index, value])

    def verify_(self) -> None:
        _require_element(self, self.list.type, self.value.type)
