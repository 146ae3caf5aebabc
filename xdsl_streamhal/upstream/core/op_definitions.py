"""Ops that cost less to define, to build and to ask about their traits and symbols."""

from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
from itertools import chain
from typing import Any

from xdsl.dialects.builtin import DenseArrayBase, StringAttr, SymbolRefAttr, i32
from xdsl.ir import Block, Operation
from xdsl.irdl import AttrSizedOperandSegments, IRDLOperation, OpDef, ParsePropInAttrDict
from xdsl.irdl.declarative_assembly_format import FormatProgram, ParsingState
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import OpTrait, SymbolOpInterface, SymbolTable

from xdsl_streamhal.upstream.patching import classmethod_of, method_of, side_table

_stock_compile_format = FormatProgram.from_str
_stock_from_list = DenseArrayBase.from_list
_stock_get_values = vars(DenseArrayBase)["get_values"]
_stock_lookup_symbol = SymbolTable.lookup_symbol

_LONGEST_SHARED_ARRAY = 16
_OPERAND_SEGMENTS = AttrSizedOperandSegments(as_property=True)


class _DeferredFormat:
    """An assembly format that is compiled when an op first needs it. A program uses few of the ops it imports."""

    def __init__(self, syntax: str, definition: OpDef) -> None:
        self.syntax = syntax
        self.definition = definition
        self.has_segments = _OPERAND_SEGMENTS in definition.options
        self.has_plain_options = all(each in (_OPERAND_SEGMENTS, ParsePropInAttrDict()) for each in definition.options)

    @cached_property
    def program(self) -> FormatProgram:
        return _stock_compile_format(self.syntax, self.definition)

    def parse(self, parser: Parser, op_type: type[IRDLOperation]) -> IRDLOperation:
        program, definition, state = self.program, self.definition, ParsingState(op_type)
        for statement in program.stmts:
            statement.parse(parser, state)
        program.resolve_constraint_variables(state, definition)
        unresolved: Any = state.operands
        operand_types = program.resolve_operand_types(state, definition)
        result_types = program.resolve_result_types(state, definition)
        operands = [
            parser.resolve_operands(group, types, parser.pos)
            for group, types in zip(unresolved, operand_types, strict=True)
        ]
        entries: dict[str, Any] = {"attributes": state.attributes, "properties": state.properties}
        if state.regions or state.successors or not self.has_plain_options:
            parts: dict[str, Any] = {"regions": state.regions, "successors": state.successors}
            return op_type.build(operands=operands, result_types=result_types, **parts, **entries)
        # The format has fixed the shape of each group, which `build` would check again at some cost.
        if self.has_segments:
            state.properties["operandSegmentSizes"] = _segment_sizes(tuple(map(len, operands)))
        return op_type.create(operands=[*chain(*operands)], result_types=[*chain(*result_types)], **entries)

    def print(self, printer: Printer, op: IRDLOperation) -> None:
        self.program.print(printer, op)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.program, name)


@classmethod_of(FormatProgram)
def from_str(cls: type, input: str, op_def: OpDef) -> _DeferredFormat:
    return _DeferredFormat(input, op_def)


@lru_cache(maxsize=4096)
def _segment_sizes(sizes: tuple[int, ...]) -> DenseArrayBase[Any]:
    return _stock_from_list(i32, sizes)


@classmethod_of(DenseArrayBase)
def from_list(cls: type, data_type: Any, data: Sequence[Any]) -> DenseArrayBase[Any]:
    if data_type is i32 and len(data := tuple(data)) <= _LONGEST_SHARED_ARRAY:
        return _segment_sizes(data)
    return _stock_from_list(data_type, data)


@method_of(DenseArrayBase)
def get_values(self: DenseArrayBase[Any]) -> tuple[Any, ...]:
    """Each access to an operand by its name asks for the op's segment sizes."""
    state = vars(self)
    if "_values" not in state:
        state["_values"] = _stock_get_values(self)
    return state["_values"]


@cache
def _traits_of_type(traits: frozenset[OpTrait], trait_type: type) -> tuple[OpTrait, ...]:
    return tuple(trait for trait in traits if isinstance(trait, trait_type))


@classmethod_of(Operation)
def get_trait(cls: type[Operation], trait: type | OpTrait) -> OpTrait | None:
    if isinstance(trait, type):
        found = _traits_of_type(cls.traits.traits, trait)
        return found[0] if found else None
    return next((each for each in cls.traits if each == trait), None)


@classmethod_of(Operation)
def get_traits_of_type(cls: type[Operation], trait_type: type) -> list[OpTrait]:
    return list(_traits_of_type(cls.traits.traits, trait_type))


def _symbol_name(op: Operation) -> str | None:
    symbol = op.get_trait(SymbolOpInterface)
    name = symbol and symbol.get_sym_attr_name(op)
    return None if name is None else name.data


def _symbol_in(block: Block, name: str) -> Operation | None:
    """Looks in an index of the block, which is rebuilt whenever its answer is missing or out of date."""
    index = side_table(block, "_symbols")
    op = index.get(name)
    if op is None or op.parent is not block or _symbol_name(op) != name:
        index.clear()
        index.update((_symbol_name(each), each) for each in reversed(block.ops))
    return index.get(name)


@classmethod_of(SymbolTable)
def lookup_symbol(cls: type, op: Operation, name: str | StringAttr | SymbolRefAttr) -> Operation | None:
    table: Operation | None = op
    while table is not None and not table.has_trait(SymbolTable):
        table = table.parent_op()
    if table is None:
        return _stock_lookup_symbol(op, name)
    root, *nested = (name.root_reference, *name.nested_references) if isinstance(name, SymbolRefAttr) else (name,)
    found = _symbol_in(table.regions[0].block, root if isinstance(root, str) else root.data)
    for inner in nested:
        found = found and lookup_symbol(cls, found, inner)
    return found
