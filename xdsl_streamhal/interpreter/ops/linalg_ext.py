"""`iree_linalg_ext`: scan, scatter, gather, index maps and FFT."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from xdsl.interpreter import InterpreterFunctions, ReturnedValues
from xdsl.ir import Region

from xdsl_streamhal.data.elements import Array
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.dialects import iree_linalg_ext as ext
from xdsl_streamhal.interpreter import elementwise
from xdsl_streamhal.interpreter.destinations import contents, deliver
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.interpreter.shapes import checked_indices
from xdsl_streamhal.upstream.interpretation import implementations


def _is_reorderable(region: Region) -> bool:
    block = region.block
    first, last = block.first_op, block.last_op
    assert first is not None and last is not None
    combines_arguments = first.name in elementwise.REORDERABLE and set(first.operands) == set(block.args)
    return combines_arguments and first.next_op is last and last.operands[0].owner is first


def _scan_first_axis(machine: Machine, region: Region, values: Array) -> None:
    if _is_reorderable(region):
        for level in range(max(len(values) - 1, 0).bit_length()):
            step = 1 << level
            values[step:] = machine.run_ssacfg_region(region, [values[:-step], values[step:]])[0]
    else:
        for index in range(1, len(values)):
            values[index] = machine.run_ssacfg_region(region, [values[index - 1], values[index]])[0]


def _flat_positions(machine: Machine, indices: Sequence[Any], shape: Sequence[int], wanted: Array) -> Array:
    """Where the wanted points lie in a flattened array."""
    if not wanted.any():
        return np.zeros(0, np.int64)
    with machine.only_where(wanted):
        safe = checked_indices(machine, indices, shape)
    return np.broadcast_to(np.ravel_multi_index(safe, shape) if shape else 0, wanted.shape)[wanted]


def _indexed_positions(
    machine: Machine, op: ext.ScatterOp | ext.GatherOp, slices: Sequence[int], whole: Sequence[int]
) -> tuple[Array, Array]:
    """Which elements of the slices take part, and where each lies in the flattened whole."""
    indices, dimensions = contents(machine, op.indices), op.dimension_map.get_values()
    slice_rank = len(whole) - len(dimensions)
    # The last axis of the indices holds one entry per indexed dimension, and may be left out if there is one.
    if len(dimensions) == 1 and indices.ndim == len(slices) - slice_rank:
        indices = indices[..., None]
    if indices.shape[-1] < len(dimensions):
        raise Fault(f"{len(dimensions)} dimensions are indexed, but each index has {indices.shape[-1]} entries")
    batch_rank = indices.ndim - 1
    within = np.indices(slices, sparse=True)[batch_rank:]
    position: list[Any] = [*[np.int64(0)] * (len(whole) - len(within)), *within]
    spread = (..., *[None] * len(within))
    for entry, dimension in enumerate(dimensions):
        position[dimension] = position[dimension] + indices[..., entry].astype(np.int64)[spread]
    wanted = np.broadcast_to(contents(machine, op.mask)[spread] & 1 == 1 if op.mask else True, slices)
    return wanted, _flat_positions(machine, position, whole, wanted)


def _rounds(positions: Array) -> Iterator[Array]:
    """Groups of updates that hit distinct positions. Updates of one position come in their order."""
    by_position = np.argsort(positions, kind="stable")
    in_order = positions[by_position]
    earlier_hits = np.arange(len(positions)) - np.searchsorted(in_order, in_order)
    by_round = by_position[np.argsort(earlier_hits, kind="stable")]
    yield from np.split(by_round, np.cumsum(np.bincount(earlier_hits))[:-1])


@meanings
class LinalgExt(InterpreterFunctions):
    def leave(self, machine: Machine, op: ext.YieldOp) -> ReturnedValues:
        return ReturnedValues(machine.values_of(op.operands))

    def index(self, machine: Machine, op: ext.IndexOp) -> Results:
        """The one tile of a `custom_op` starts at the origin."""
        return (np.int64(0) if isinstance(op.parent_op(), ext.CustomOp) else machine.loop_indices[op.dim.value.data],)

    def scan(self, machine: Machine, op: ext.ScanOp) -> Results:
        axis, total = op.dimension.value.data, np.asarray(contents(machine, op.accumulator))
        values = np.moveaxis(contents(machine, op.input), axis, 0)
        scanned = np.array(values) if op.inclusive.value.data else np.concatenate([total[None], values])[:-1]
        _scan_first_axis(machine, op.region, scanned)
        results = [np.moveaxis(scanned, 0, axis), scanned[-1, ...] if len(scanned) > 1 else total]
        return deliver(machine, [op.output, op.accumulator], results)

    def scatter(self, machine: Machine, op: ext.ScatterOp) -> Results:
        updates, result = np.asarray(contents(machine, op.updates)), np.array(contents(machine, op.original), order="C")
        wanted, positions = _indexed_positions(machine, op, updates.shape, result.shape)
        updates, flat = updates[wanted], result.reshape(-1)
        for chosen in _rounds(positions):
            at = positions[chosen]
            flat[at] = machine.run_ssacfg_region(op.region, [updates[chosen], flat[at]])[0]
        return deliver(machine, [op.original], [result])

    def gather(self, machine: Machine, op: ext.GatherOp) -> Results:
        source, result = contents(machine, op.source), np.array(contents(machine, op.output))
        wanted, positions = _indexed_positions(machine, op, result.shape, source.shape)
        result[wanted] = source.reshape(-1)[positions]
        return deliver(machine, [op.output], [result])

    def map_store(self, machine: Machine, op: ext.MapStoreOp) -> Results:
        source, result = contents(machine, op.input), np.array(contents(machine, op.output), order="C")
        *indices, mask = machine.run_ssacfg_region(op.regions[0], np.indices(source.shape, sparse=True))
        wanted = np.broadcast_to(mask, source.shape)
        result.reshape(-1)[_flat_positions(machine, indices, result.shape, wanted)] = source[wanted]
        return deliver(machine, [op.output], [result])

    def map_load(self, machine: Machine, op: ext.MapLoadOp) -> Results:
        source, shape = contents(machine, op.source), machine.value_of(op.output).shape
        *indices, padding = machine.run_ssacfg_region(op.regions[0], np.indices(shape, sparse=True))
        inside = np.ones(shape, np.bool_)
        for index, size in zip(indices, source.shape, strict=True):
            inside &= (index >= 0) & (index < size)
        result = np.array(np.broadcast_to(padding, shape))
        result[inside] = source.reshape(-1)[_flat_positions(machine, indices, source.shape, inside)]
        return deliver(machine, [op.output], [result])

    def fft(self, machine: Machine, op: ext.FftOp) -> Results:
        """One stage of butterflies of the iterative radix-2 algorithm."""
        real, imaginary, stage = contents(machine, op.real), contents(machine, op.imag), machine.integer(op.stage)
        if not 1 <= stage < 63 or real.shape[-1] % (1 << stage):
            raise Fault(f"a transform of length {real.shape[-1]} has no stage {stage}")
        half = 1 << stage - 1
        if op.real_coeff and op.imag_coeff:
            twiddles = _complex(contents(machine, op.real_coeff), contents(machine, op.imag_coeff))
        else:
            twiddles = np.exp(-1j * np.pi * np.arange(half) / half)
        pairs = _complex(real, imaginary).reshape(-1, 2, half)
        even, odd = pairs[:, 0], pairs[:, 1] * twiddles
        result = np.stack([even + odd, even - odd], 1).reshape(real.shape)
        return deliver(
            machine, [op.real, op.imag], [np.real(result).astype(real.dtype), np.imag(result).astype(real.dtype)]
        )


def _complex(real: Array, imaginary: Array) -> Array:
    return np.stack([real, imaginary], -1).astype(np.float64).view(np.complex128)[..., 0]


IMPLEMENTATIONS = implementations(LinalgExt())
