"""How large an arena must be for any call, if the program's sizes are static."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import NamedTuple

from xdsl_streamhal.codegen.abi import BUFFER_SLOTS, MAX_RANK, WORD_BYTES, BufferSlot, SlotKind, ViewSlot
from xdsl_streamhal.codegen.cpu.addresses import Address
from xdsl_streamhal.codegen.cpu.llvm.builder import Value
from xdsl_streamhal.codegen.cpu.runtime.memory import HEADER_BYTES
from xdsl_streamhal.codegen.cpu.runtime.threads import scratch_stride
from xdsl_streamhal.codegen.export.allocation import block_bytes
from xdsl_streamhal.codegen.export.dlpack import handle_bytes
from xdsl_streamhal.codegen.export.launches import StoredBytes
from xdsl_streamhal.codegen.export.program import EntryPoint, FrozenProgram, byte_count
from xdsl_streamhal.data.allocation import ALIGNMENT


class Budget(NamedTuple):
    fixed: int
    per_thread: int
    lacks_passed_inputs: bool
    """Whether it leaves out the bytes of outputs that are inputs of a size that nothing states."""


class _DynamicSize(Exception):
    pass


def _known(size: int | None) -> int:
    if size is None:
        raise _DynamicSize
    return max(size, 0)


def _total(sizes: Iterable[int | None]) -> int:
    return sum(block_bytes(_known(each)) for each in sizes)


def budget_of(program: FrozenProgram) -> Budget | None:
    """At the bottom lies what host code holds. On top come the memory of one kernel at a time, and then the outputs."""
    entries = program.entry_points
    has_state = any(each.compiled.stores_memory for each in entries)
    cells = sum(
        use.is_replaced and use.type is not None and use.type.kind.is_counted for use in program.globals.values()
    )
    try:
        held = [_held_bytes(each, cells if has_state else None) for each in entries]
        on_top, per_thread = [_total(_output_sizes(each, has_state)) for each in entries], scratch_stride(0)
        for place, entry in enumerate(entries):
            for launch in program.launches_of(entry):
                for footprint in launch.kernel.footprints:
                    on_top[place] = max(on_top[place], _total(launch.allocations(footprint)))
                    strides = (scratch_stride(_known(launch.number(each))) for each in footprint.scratch)
                    per_thread = max([per_thread, *strides])
    except _DynamicSize:
        return None
    # A block that a global holds keeps the free ones below it from being merged.
    fixed = sum(held) + max(on_top) if has_state else max(map(int.__add__, held, on_top))
    results = ((each, slots) for each in entries for slots in each.translation.glue.results)
    return Budget(fixed + HEADER_BYTES, per_thread, any(_is_unsized_input(*each) for each in results))


def _is_unsized_input(entry: EntryPoint, result: Sequence[Value]) -> bool:
    if len(result) < BUFFER_SLOTS or (size := result[BufferSlot.SIZE]).known is not None:
        return False
    return any(len(each) == len(result) and each[BufferSlot.SIZE] is size for each in entry.translation.glue.arguments)


def _held_bytes(entry: EntryPoint, cells: int | None) -> int:
    """While a place allocates anew, each loop argument and each global may still hold one of its earlier blocks."""
    glue = entry.translation.glue
    copies = [(byte_count(port), False) for port in compress(entry.signature.arguments, entry.copied)]
    return sum(
        _total([size]) * (1 + glue.carriers * repeats + (cells or 0)) for size, repeats in (*glue.allocations, *copies)
    )


def _output_sizes(entry: EntryPoint, has_state: bool) -> Iterator[int]:
    glue, earlier = entry.translation.glue, list[StoredBytes]()
    for slots, type in zip(glue.results, entry.compiled.outputs, strict=True):
        if type.kind is SlotKind.SCALAR:
            yield handle_bytes(0) + WORD_BYTES
        elif _is_unsized_input(entry, slots):
            yield handle_bytes(MAX_RANK) + ALIGNMENT
        elif type.kind in (SlotKind.BUFFER, SlotKind.VIEW):
            data, size = slots[BufferSlot.DATA], _known(slots[BufferSlot.SIZE].known)
            rank = slots[ViewSlot.RANK].known if type.kind is SlotKind.VIEW else 1
            extent = (
                StoredBytes(data.provenance, data.start, size)
                if isinstance(data, Address)
                else StoredBytes(None, None, size)
            )
            is_own = extent.provenance and extent.provenance.is_allocated and not any(map(extent.may_overlap, earlier))
            yield handle_bytes(MAX_RANK if rank is None else max(rank, 0)) + size * (has_state or not is_own)
            earlier.append(extent)
    for place in entry.written_back:
        yield handle_bytes(MAX_RANK) + _known(byte_count(entry.signature.arguments[place]))
