"""Parses a module, with every failure as an error at its line."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Input
from xdsl.utils.mlir_lexer import MLIRTokenKind

from xdsl_streamhal.diagnostics import Diagnostic, IRError, Place, StreamHalError, has_position, with_position
from xdsl_streamhal.upstream.failures import cause_of, shortened
from xdsl_streamhal.upstream.parser import IreeParser


@contextmanager
def paused_garbage_collection() -> Iterator[None]:
    """Building or walking a large module frees little, yet makes the collector scan it over and over."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def parse_module(ctx: Context, text: str, name: str, line_offset: int = 0, implicit_module: bool = True) -> ModuleOp:
    """The module in `text`, not yet verified. `line_offset` counts the lines of the file that precede the text."""

    def error_at_offset(offset: int, message: str) -> IRError:
        place = Place.at_offset(Input(text, name), min(offset, len(text)), line_offset)
        return IRError(Diagnostic(message, place))

    parser = None
    try:
        with paused_garbage_collection():
            parser = IreeParser(ctx, text, name, line_offset)
            is_empty = parser._current_token.kind is MLIRTokenKind.EOF
            module = ModuleOp([]) if is_empty and implicit_module else parser.parse_module(implicit_module)
    except StreamHalError:
        raise
    except ParseError as error:
        raise error_at_offset(error.span.start, shortened(" ".join(error.msg.split()))) from None
    except Exception as error:
        raise error_at_offset(parser.pos if parser else 0, cause_of(error)) from error
    if not has_position(module.location):
        module.location = with_position(module.location, parser.lexer.input, 0, line_offset)
    return module
