"""Transposing a block of memory with vectors."""

from __future__ import annotations

from xdsl_streamhal.codegen.cpu.llvm.builder import Value
from xdsl_streamhal.codegen.cpu.llvm.processor import CACHE_LINE_BYTES, Processor
from xdsl_streamhal.codegen.cpu.llvm.types import Type

_MAX_SQUARE = 8


def transpose_block(
    source: Value,
    source_step: Value,
    target: Value,
    target_step: Value,
    rows: Value,
    columns: Value,
    element: Type,
    ahead: Value,
    processor: Processor,
) -> None:
    """`target[row * target_step + column] = source[column * source_step + row]`, in squares of vectors.

    Meanwhile it fetches the block that lies `ahead` elements further on in the source.
    """
    function, lanes = source.function, min(processor.lanes(element.bits), _MAX_SQUARE)
    whole_rows, whole_columns = rows // lanes * lanes, columns // lanes * lanes
    with function.loop(0, whole_columns, lanes) as column, function.loop(0, whole_rows, lanes) as row:
        corner = source.offset(column * source_step + row, element)
        with function.when((row % max(CACHE_LINE_BYTES * 8 // element.bits, lanes)).equals(0)):
            for place in range(lanes):
                function.prefetch(corner.offset(source_step * place + ahead, element), keep_close=False)
        vectors = _transposed(corner, source_step, element, lanes)
        for place, vector in enumerate(vectors):
            target.offset((row + place) * target_step + column, element).store(vector)
    for first_row, first_column, last_column in ((0, whole_columns, columns), (whole_rows, 0, whole_columns)):
        with function.loop(first_column, last_column) as column, function.loop(first_row, rows) as row:
            value = source.offset(column * source_step + row, element).load(element)
            target.offset(row * target_step + column, element).store(value)


def _transposed(corner: Value, step: Value, element: Type, lanes: int) -> list[Value]:
    """Shuffles within 16 bytes are the cheap ones, so the loads do the rest: they join pieces of several rows."""
    piece = min(128 // element.bits, lanes)
    result: list[Value] = []
    for column in range(0, lanes, piece):
        vectors: list[Value] = []
        for row in range(piece):
            parts = [
                corner.offset(step * each + column, element).load(element.times(piece))
                for each in range(row, lanes, piece)
            ]
            while len(parts) > 1:
                parts = [
                    low.shuffle(range(2 * low.lanes), high) for low, high in zip(parts[::2], parts[1::2], strict=True)
                ]
            vectors += parts
        # Interleaving the first half of the rows with the second, log2(piece) times, transposes each square.
        for _ in range(piece.bit_length() - 1):
            pairs = zip(vectors[: piece // 2], vectors[piece // 2 :], strict=True)
            vectors = [low.shuffle(_interleaving(lanes, piece, half), high) for low, high in pairs for half in (0, 1)]
        result += vectors
    return result


def _interleaving(lanes: int, piece: int, half: int) -> list[int]:
    starts = (start + half * piece // 2 for start in range(0, lanes, piece))
    return [start + place + operand for start in starts for place in range(piece // 2) for operand in (0, lanes)]
