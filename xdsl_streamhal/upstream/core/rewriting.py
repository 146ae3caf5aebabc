"""In IR that our parser read, new ops inherit the place of the rewritten op, and errors name a line."""

from typing import NoReturn

from xdsl.dialects.builtin import UNKNOWN_LOC
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter

from xdsl_streamhal.diagnostics import StreamHalError, error_at, has_position
from xdsl_streamhal.upstream.failures import blame, shortened
from xdsl_streamhal.upstream.patching import method_of

_stock_handle_insertion = PatternRewriter.handle_operation_insertion
_stock_emit_error = Operation.emit_error


@method_of(PatternRewriter)
def handle_operation_insertion(self: PatternRewriter, op: Operation) -> None:
    # Ops inside `op` need nothing: the place of an op without one is that of the op around it.
    matched = self._current_operation
    if op.location is UNKNOWN_LOC and matched is not None and has_position(matched.location):
        op.location = matched.location
    _stock_handle_insertion(self, op)


@method_of(Operation)
def emit_error(self: Operation, message: str, underlying_error: Exception) -> NoReturn:
    if isinstance(underlying_error, StreamHalError):
        raise underlying_error
    blame(self, underlying_error)
    if not _was_read_by_us(self):
        _stock_emit_error(self, message, underlying_error)
    underlying_error.add_note(str(error_at(self, shortened(" ".join(message.split())))))
    raise underlying_error


def _was_read_by_us(op: Operation | None) -> bool:
    return op is not None and (has_position(op.location) or _was_read_by_us(op.parent_op()))
