"""Attributes on declarations and calls, and calls of function values."""

from collections.abc import Sequence
from typing import Any, Self

from xdsl.dialects import func
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FlatSymbolRefAttrConstr,
    FunctionType,
    SymbolRefAttr,
    UnitAttr,
)
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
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

from xdsl_streamhal.upstream.core.symbols import find_symbol
from xdsl_streamhal.upstream.definitions import op_definition
from xdsl_streamhal.upstream.patching import GENERIC_WHEN, QUICK_TRAIT_CHECKS, amend, extend, optional_property
from xdsl_streamhal.upstream.syntax import parse_entries, split_attributes


@op_definition
class ConstantOp(IRDLOperation):
    """A function as a value."""

    name = "func.constant"
    value = prop_def(FlatSymbolRefAttrConstr)
    result = result_def(FunctionType)
    traits = traits_def(Pure())
    assembly_format = "attr-dict $value `:` type($result)"

    def __init__(self, function: str, type: FunctionType) -> None:
        super().__init__(result_types=[type], properties={"value": SymbolRefAttr(function)})

    def verify_(self) -> None:
        function = find_symbol(self, self.value)
        if not isinstance(function, func.FuncOp) or function.function_type != self.result.type:
            raise VerifyException(f"{self.value} is no function of type {self.result.type}")


@op_definition
class CallIndirectOp(IRDLOperation):
    """Calls a function that is a value."""

    name = "func.call_indirect"
    callee = operand_def(FunctionType)
    callee_operands = var_operand_def()
    res = var_result_def()

    def __init__(self, callee: SSAValue, arguments: Sequence[SSAValue]) -> None:
        assert isinstance(callee.type, FunctionType)
        super().__init__(operands=[callee, arguments], result_types=[callee.type.outputs.data])

    def verify_(self) -> None:
        if self.callee.type != FunctionType.from_lists(self.callee_operands.types, self.result_types):
            raise VerifyException(f"operands and results do not match the callee's type {self.callee.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, unresolved = parser.pos, [parser.parse_unresolved_operand(), *parser.parse_op_args_list()]
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        signature = parser.parse_function_type()
        operands = parser.resolve_operands(unresolved, [signature, *signature.inputs], start)
        return cls.create(operands=operands, result_types=signature.outputs.data, attributes=attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.callee)
        printer.print_operands(self.callee_operands)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_attribute(self.callee.type)


def _parse_call(cls: type[IRDLOperation], parser: Parser) -> Operation:
    start, entries = parser.pos, {"callee": parser.parse_attribute()}
    unresolved = parser.parse_op_args_list()
    entries |= parse_entries(parser)
    parser.parse_punctuation(":")
    signature = parser.parse_function_type()
    operands = parser.resolve_operands(unresolved, signature.inputs.data, start)
    return cls.create(operands=operands, result_types=signature.outputs.data, **split_attributes(cls, entries))


def _parse_function(cls: type[IRDLOperation], parser: Parser) -> Operation:
    def parse_slot() -> tuple[Parser.Argument | None, Attribute, DictionaryAttr]:
        argument = parser.parse_optional_argument()
        type = argument.type if argument else parser.parse_type()
        attributes, location = DictionaryAttr(parser.parse_optional_attr_dict()), parser.parse_optional_location()
        if argument:
            argument.location = location
        return argument, type, attributes

    entries: dict[str, Attribute] = {}
    visibility = parser.parse_optional_visibility_keyword()
    entries["sym_name"] = parser.parse_symbol_name()
    inputs, outputs = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_slot), []
    if parser.parse_optional_punctuation("->"):
        outputs = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parse_slot)
        outputs = [(None, parser.parse_type(), DictionaryAttr({}))] if outputs is None else outputs
    entries["function_type"] = FunctionType.from_lists(*([slot[1] for slot in slots] for slots in (inputs, outputs)))
    if visibility:
        entries["sym_visibility"] = visibility
    for name, slots in (("arg_attrs", inputs), ("res_attrs", outputs)):
        if any(slot[2].data for slot in slots):
            entries[name] = ArrayAttr(slot[2] for slot in slots)
    if extra := parser.parse_optional_attr_dict_with_keyword(("sym_name", "function_type", "sym_visibility")):
        entries |= extra.data

    arguments = [slot[0] for slot in inputs if slot[0]]
    if 0 < len(arguments) < len(inputs):
        parser.raise_error("Expected all arguments to be named or all arguments to be unnamed.")
    body = parser.parse_optional_region(arguments or None) or Region()
    return cls.create(regions=[body], **split_attributes(cls, entries))


def _print_function(op: func.FuncOp, printer: Printer) -> None:
    def print_slots(slots: Any, dictionaries: ArrayAttr[DictionaryAttr] | None) -> None:
        def print_slot(position: int) -> None:
            slot = slots[position]
            if not isinstance(slot, Attribute):
                printer.print_operand(slot)
                printer.print_string(": ")
            printer.print_attribute(slot if isinstance(slot, Attribute) else slot.type)
            printer.print_op_attributes(dictionaries.data[position].data if dictionaries else {})
            if printer.print_debuginfo and not isinstance(slot, Attribute):
                printer.print_string(" ")
                printer.print_attribute(slot.location)

        with printer.in_parens():
            printer.print_list(range(len(slots)), print_slot)

    printer.print_string(f" {op.sym_visibility.data} " if op.sym_visibility else " ")
    printer.print_symbol_name(op.sym_name)
    print_slots(op.function_type.inputs.data if op.is_declaration else op.args, op.arg_attrs)
    outputs = op.function_type.outputs.data
    if outputs or op.is_declaration:
        printer.print_string(" -> ")
        if len(outputs) == 1 and not op.res_attrs and not isinstance(outputs[0], FunctionType):
            printer.print_attribute(outputs[0])
        else:
            print_slots(outputs, op.res_attrs)
    flags = {name: value for name, value in op.properties.items() if name == "no_inline"}
    printer.print_op_attributes(op.attributes | flags, print_keyword=True)
    if not op.is_declaration:
        printer.print_string(" ")
        printer.print_region(op.body, print_entry_block_args=False, print_empty_block=False)


def _matches_callee(op: func.CallOp) -> bool:
    """xDSL's check scans the module for each call."""
    callee = find_symbol(op, op.callee)
    signature = FunctionType.from_lists(op.operand_types, op.result_types)
    return isinstance(callee, func.FuncOp) and callee.function_type == signature


def _verify_return(op: func.ReturnOp) -> None:
    """The function is verified after its ops, so it may still lack its type."""
    function: Any = op.parent_op()
    signature = function.properties.get("function_type")
    if isinstance(signature, FunctionType) and signature.outputs.data != tuple(op.operand_types):
        raise VerifyException(
            "Expected arguments to have the same types as the function output "
            f"types: expected {signature.outputs}, got {ArrayAttr(op.operand_types)}"
        )


_NO_INLINE = {"no_inline": optional_property(UnitAttr)}
_SLOT_ATTRIBUTES = dict.fromkeys(("arg_attrs", "res_attrs"), optional_property(ArrayAttr[DictionaryAttr]))

QUICK_TRAIT_CHECKS[func.CallOpSymbolUserOpInterface] = _matches_callee
extend(func.Func, ConstantOp, CallIndirectOp)
amend(func.FuncOp, hints=_NO_INLINE, parse=_parse_function, print=_print_function)
amend(func.CallOp, hints=_NO_INLINE | _SLOT_ATTRIBUTES, parse=_parse_call)
amend(func.ReturnOp, verifier=_verify_return)
# Both read the flag among a function's attributes.
del GENERIC_WHEN[func.FuncOp]
