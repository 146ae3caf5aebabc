"""Parsing of ops and regions: each op learns its position, and a region costs only as much as it holds."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import AttributeInvT, Block, Operation, Region, SSAValue
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Span
from xdsl.utils.mlir_lexer import MLIRTokenKind

from xdsl_streamhal.diagnostics import StreamHalError, with_position
from xdsl_streamhal.upstream.failures import cause_of
from xdsl_streamhal.upstream.parser.limits import DEEPEST_NESTING
from xdsl_streamhal.upstream.syntax import without_counters


class PlacedOperations(Parser):
    line_offset = 0

    @cached_property
    def _early_uses(self) -> dict[str, Span[str]]:
        """Where each value that is not yet defined was first used."""
        return {}

    def parse_module(self, allow_implicit_module: bool = True) -> ModuleOp:
        try:
            return super().parse_module(allow_implicit_module)
        except ParseError as error:
            # xDSL reports these at the end of the file.
            if error.msg.startswith("values used but not defined"):
                name = next(iter(self.forward_ssa_references))
                error.span = self._early_uses.get(name, error.span)
                error.msg = f"use of undeclared SSA value name %{name}"
            raise

    def resolve_operand(self, operand: UnresolvedOperand, type: AttributeInvT) -> SSAValue[AttributeInvT]:
        span = operand.span
        name = span.input.content[span.start + 1 : span.end]
        values = self.ssa_values.get(name)
        if values is None:
            if name not in self.forward_ssa_references:
                self._early_uses[name] = span
        elif operand.index < len(values) and ((known := values[operand.index]._type) is type or known == type):
            return cast("SSAValue[AttributeInvT]", values[operand.index])
        return super().resolve_operand(operand, type)

    def parse_operation(self) -> Operation:
        bindings = self._parse_op_result_list()
        name = self._current_token
        is_custom = name.kind is MLIRTokenKind.BARE_IDENT
        if not is_custom and name.kind is not MLIRTokenKind.STRING_LIT:
            self.raise_error("operation name expected")
        op_type = self._get_op_by_name(name.text if is_custom else name.kind.get_string_literal_value(name.span))
        op = self.parse_named_op(op_type, start := self.pos)
        location = self.parse_optional_location() or op.location
        op.location = with_position(location, self.lexer.input, start, self.line_offset)

        if bindings:
            results = tuple(op.results)
            if (bound := sum([count for _, count in bindings])) != len(results):
                self.raise_error(
                    f"Operation has {len(results)} results, but was given {bound} to bind.", bindings[0][0]
                )
            first = 0
            for span, count in bindings:
                self._register_ssa_definition(span.text[1:], results[first : first + count], span)
                first += count
        return op

    def parse_named_op(self, op_type: type[Operation], start: int) -> Operation:
        """From the op's name, which stands at `start`, up to its location."""
        name, dialect_stack = self._consume_token(), self._parser_state.dialect_stack
        dialect_stack.append(op_type.dialect_name())
        try:
            is_custom = name.kind is MLIRTokenKind.BARE_IDENT
            op = op_type.parse(self) if is_custom else self._parse_generic_operation(op_type)
        except (ParseError, StreamHalError):
            raise
        except Exception as error:
            # xDSL's constructors and attributes refuse bad input with assertions and exceptions of any kind.
            raise ParseError(name.span, f"'{op_type.name}' op {cause_of(error)}") from error
        dialect_stack.pop()
        return op

    def _parse_op_result_list(self) -> list[tuple[Span[str], int]]:
        state = self._parser_state
        name, lexer = state.current_token, state.lexer
        if name.kind is not MLIRTokenKind.PERCENT_IDENT or not lexer.input.content.startswith(" = ", lexer.pos):
            return super()._parse_op_result_list()
        lexer.pos += 3
        state.current_token = lexer.lex()
        return [(name.span, 1)]

    def parse_optional_region(self, arguments: Sequence[Parser.Argument] | None = None) -> Region | None:
        if self._current_token.kind is not MLIRTokenKind.L_BRACE:
            return None
        # The stack has an entry for each op that is being parsed, on top of `builtin`.
        if len(self._parser_state.dialect_stack) > DEEPEST_NESTING + 1:
            self.raise_error(f"regions are nested more than {DEEPEST_NESTING} deep")
        self._consume_token()
        outer_value_count, outer_blocks = len(self.ssa_values), (self.blocks, self.forward_block_references)
        self.blocks, self.forward_block_references = {}, defaultdict(list)

        region = Region()
        is_labelled = self._current_token.kind is MLIRTokenKind.CARET_IDENT
        if arguments and is_labelled:
            self.raise_error("invalid block name in region with named arguments")
        if not is_labelled and (arguments is not None or self._current_token.kind is not MLIRTokenKind.R_BRACE):
            region.add_block(self._parse_entry_block(arguments or ()))
        while self.parse_optional_punctuation("}") is None:
            if self._current_token.kind is not MLIRTokenKind.CARET_IDENT:
                self.raise_error("expected an operation, a block or '}'")
            label = self._current_token
            region.add_block(block := self._parse_block())
            block.name_hint = without_counters(block.name_hint or "") or None
            # xDSL forgets where a block was defined if a branch named it first.
            self.blocks[label.text[1:]] = block, label.span
        for name, uses in self.forward_block_references.items():
            self.raise_error(f"reference to an undefined block ^{name}", uses[0])

        # Names are never redefined, so those of this region are the newest in the table.
        while len(self.ssa_values) > outer_value_count:
            self.ssa_values.popitem()
        self.blocks, self.forward_block_references = outer_blocks
        return region

    def _parse_entry_block(self, arguments: Sequence[Parser.Argument]) -> Block:
        block = Block(arg_types=[argument.type for argument in arguments])
        for value, argument in zip(block.args, arguments, strict=True):
            value.location = argument.location or value.location
            self._register_ssa_definition(argument.name.text[1:], (value,), argument.name)
        self._parse_block_body(block)
        return block

    def _register_ssa_definition(self, name: str, values: Sequence[SSAValue], span: Span[str]) -> None:
        is_new = name not in self.ssa_values and name not in self.forward_ssa_references
        if is_new:
            self.ssa_values[name] = tuple(values)
        else:
            super()._register_ssa_definition(name, values, span)
        if SSAValue.is_valid_name(name):
            for value in values:
                value._name = without_counters(name) or None
