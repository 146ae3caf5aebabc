"""New ops inherit the location of the op that is rewritten, and errors name a line instead of printing the module."""

from typing import NoReturn

from xdsl.dialects.builtin import UNKNOWN_LOC
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_streamhal.diagnostics import StreamHalError, error_at, place_of
from xdsl_streamhal.upstream.failures import blame, shortened
from xdsl_streamhal.upstream.patching import method_of

_stock_handle_insertion = PatternRewriter.handle_operation_insertion
_stock_emit_error = Operation.emit_error


@method_of(PatternRewriter)
def handle_operation_insertion(self: PatternRewriter, op: Operation) -> None:
    # Ops inside `op` need nothing: the place of an op without one is that of the op around it.
    if op.location is UNKNOWN_LOC and self._current_operation is not None:
        op.location = self._current_operation.location
    _stock_handle_insertion(self, op)


@method_of(Operation)
def emit_error(self: Operation, message: str, underlying_error: Exception) -> NoReturn:
    if isinstance(underlying_error, StreamHalError):
        raise underlying_error
    blame(self, underlying_error)
    if place_of(self) is None:
        _stock_emit_error(self, message, underlying_error)
    underlying_error.add_note(str(error_at(self, shortened(" ".join(message.split())))))
    raise underlying_error
