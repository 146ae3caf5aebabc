"""`stencil` and `dmp`. The body of an apply runs on many points at once, and all ranks share the fields."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from xdsl.dialects import stencil
from xdsl.dialects.experimental import dmp
from xdsl.interpreter import InterpreterFunctions, ReturnedValues
from xdsl.ir import Operation, SSAValue

from xdsl_streamhal.analysis.stencil.domains import Box, Domains, access_dimensions, combined_parts
from xdsl_streamhal.analysis.symbols import function_around
from xdsl_streamhal.data.elements import Array, element_of
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.interpreter.buffers import Window
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.interpreter.points import Neighbourhood, Points
from xdsl_streamhal.interpreter.shapes import check_fits, checked_indices
from xdsl_streamhal.upstream.interpretation import implementations
from xdsl_streamhal.upstream.syntax import shape_of

_SLAB_POINTS = 1 << 16
"""How many points the body runs on at once: its temporaries then stay in the cache."""


def domains_of(machine: Machine, op: Operation) -> Domains:
    body = function_around(op).regions[0].blocks[0]
    cache: dict[Any, Any] = machine.constants
    if body not in cache:
        cache[body] = Domains(function_around(op))
    return cache[body]


def points_of(machine: Machine, value: SSAValue) -> Points:
    held = machine.value_of(value)
    if isinstance(held, Points):
        return held
    box = Box.of(value.type)
    if box is None or not isinstance(held, Window):
        raise Fault(f"cannot tell which points {value.type} covers")
    check_fits(held.shape[: len(box.shape)], box.shape)
    data = held.read()
    if not np.may_share_memory(data, held.buffer.data):
        raise Fault(f"fields of {held.element.name} are not supported")
    return Points(box, data)


def _new_points(box: Box, type_: Any) -> Points:
    return Points(box, np.zeros(box.shape + shape_of(type_.get_element_type()), element_of(type_).dtype))


def _check_exchanged(domains: Domains, op: stencil.AccessOp, exchanged: Sequence[Box]) -> None:
    """What a rank reads of other ranks' points must have been sent to it."""
    local, distributed = domains.local(op.get_apply()), range(len(domains.ranks))
    if local is None or not distributed or list(access_dimensions(op))[: len(distributed)] != list(distributed):
        return
    wanted = local.along(distributed).shifted(tuple(op.offset))
    present = np.zeros(wanted.shape, np.bool_)
    for box in (Box((0,) * len(distributed), domains.core), *exchanged):
        present[box.along(distributed).within(wanted)] = True
    if not present.all():
        raise Fault(f"the neighbour {list(op.offset)} is not in the 'swaps' of the dmp.swap before this apply")


@meanings
class Stencils(InterpreterFunctions):
    def _element(self, op: Operation, values: Array, rank: int) -> Any:
        """The value in a body of what an access has read at all points."""
        if values.ndim > rank:
            raise Fault("a stencil whose elements are tensors runs only on --target=wafer")
        return values

    def _stored(self, op: Operation, value: Any) -> Any:
        """The reverse of `_element`."""
        return value

    def _slabs(self, op: stencil.ApplyOp, box: Box) -> Iterator[Box]:
        rows = max(1, _SLAB_POINTS // max(1, math.prod(box.shape[1:])))
        return (box.between(0, start, start + rows) for start in range(box.lower[0], box.upper[0], rows))

    def allocate(self, machine: Machine, op: stencil.AllocOp) -> Results:
        if (box := Box.of(op.field.type)) is None:
            raise Fault("cannot allocate a field of unknown bounds")
        field = _new_points(domains_of(machine, op).on_all_ranks(box), op.field.type)
        return (replace(field, written=np.zeros(field.data.shape, np.bool_)),)

    def rename(self, machine: Machine, op: stencil.CastOp | stencil.ExternalLoadOp | stencil.BufferOp) -> Results:
        return (machine.value_of(op.operands[0]),)

    def external_store(self, machine: Machine, op: stencil.ExternalStoreOp) -> None:
        source, target = machine.values_of(op.operands)
        if source is not target:
            data = points_of(machine, op.temp).data
            check_fits(data.shape, target.shape)
            target.write(data)

    def load(self, machine: Machine, op: stencil.LoadOp) -> Results:
        return (points_of(machine, op.field).copy(),)

    def store(self, machine: Machine, op: stencil.StoreOp) -> None:
        box = domains_of(machine, op).on_all_ranks(Box(tuple(op.bounds.lb), tuple(op.bounds.ub)))
        points_of(machine, op.field).write(box, points_of(machine, op.temp).read(box))

    def swap(self, machine: Machine, op: dmp.SwapOp) -> Results:
        points = points_of(machine, op.input_stencil)
        boxes = [Box((0,) * each.dims, each.size).shifted(each.offset) for each in op.swaps]
        # Until shapes are inferred, the list of exchanges is empty and says nothing.
        exchanged = boxes if Box.of(op.input_stencil.type) else None
        if op.swapped_values:
            return (replace(points, exchanged=exchanged),)
        points.exchanged = exchanged and exchanged + (points.exchanged or [])
        return ()

    def combine(self, machine: Machine, op: stencil.CombineOp) -> Results:
        domains, results = domains_of(machine, op), []
        if domains.ranks:
            raise Fault("cannot run 'stencil.combine' in a distributed function")
        for index, result in enumerate(op.results):
            box = Box.of(result.type) or domains.local(op)
            results.append(box and _new_points(box, result.type))
            for source, part in combined_parts(op, index, box) if box else ():
                points = points_of(machine, source)
                for dimension, (lower, upper) in enumerate(zip(points.box.lower, points.box.upper, strict=True)):
                    part = part.between(dimension, lower, upper)
                if 0 not in part.shape:
                    results[-1].write(part, points.read(part))
        return tuple(results)

    def apply(self, machine: Machine, op: stencil.ApplyOp) -> Results:
        domains = domains_of(machine, op)
        if (local := domains.local(op)) is None:
            return (None,) * len(op.res)
        box = domains.on_all_ranks(local)
        operands = [
            points_of(machine, each) if isinstance(each.type, stencil.StencilType) else machine.value_of(each)
            for each in op.args
        ]
        results: dict[int, Points] = {}
        for slab in self._slabs(op, box):
            for index, part, steps, values in self._computed(machine, op, slab, operands):
                if index not in results:
                    results[index] = Points(box, np.zeros(box.shape + values.shape[len(box.shape) :], values.dtype))
                results[index].data[part.within(box)][steps] = values
        for index, destination in enumerate(op.dest):
            points_of(machine, destination).write(box, results[index].data)
        return tuple(results[index] for index in range(len(op.res)))

    def _computed(
        self, machine: Machine, op: stencil.ApplyOp, slab: Box, operands: Sequence[Any]
    ) -> Iterator[tuple[int, Box, tuple[slice, ...], Array]]:
        """Runs the body on a slab. Each item says which points of which result get which values."""
        terminator, rank = op.region.block.last_op, len(slab.shape)
        assert isinstance(terminator, stencil.ReturnOp)
        unroll = tuple(terminator.unroll or (1,) * rank)
        origin = domains_of(machine, op).local(op) or slab
        # An unrolled body runs at the first point of each block, and returns the values of the whole block.
        lower = tuple(
            at + (first - at) % step for at, first, step in zip(slab.lower, origin.lower, unroll, strict=True)
        )
        upper = tuple(at - (at - 1 - first) % step for at, first, step in zip(slab.upper, lower, unroll, strict=True))
        centre, steps = Box(lower, upper), tuple(slice(None, None, step) for step in unroll)
        if 0 in centre.shape:
            return
        outer, machine.loop_indices = machine.loop_indices, np.ix_(*map(np.arange, lower, upper))
        try:
            arguments = [Neighbourhood(each, centre) if isinstance(each, Points) else each for each in operands]
            returned = iter(machine.run_isolated(op.region, tuple(arguments)))
        finally:
            machine.loop_indices = outer
        for index in range(len(op.res) + len(op.dest)):
            for offset in np.ndindex(unroll):
                values = np.asarray(self._stored(terminator, next(returned)))
                yield (
                    index,
                    centre.shifted(offset),
                    steps,
                    np.broadcast_to(values, centre.shape + values.shape[rank:])[steps],
                )

    def access(self, machine: Machine, op: stencil.AccessOp) -> Results:
        seen, dimensions = machine.value_of(op.temp), access_dimensions(op)
        if seen.points.exchanged is not None:
            _check_exchanged(domains_of(machine, op), op, seen.points.exchanged)
        rank = len(seen.centre.shape)
        values = seen.points.read(seen.centre.along(dimensions).shifted(tuple(op.offset)))
        absent = [dimension for dimension in range(rank) if dimension not in dimensions]
        return (self._element(op, np.expand_dims(values, absent), rank),)

    def access_anywhere(self, machine: Machine, op: stencil.DynAccessOp) -> Results:
        seen = machine.value_of(op.temp)
        box = seen.points.box
        indices = [index - lower for index, lower in zip(machine.values_of(op.offset), box.lower, strict=True)]
        return (seen.points.data[checked_indices(machine, indices, box.shape)],)

    def index(self, machine: Machine, op: stencil.IndexOp) -> Results:
        dimension, domains = op.dim.value.data, domains_of(machine, op)
        position = machine.loop_indices[dimension]
        if dimension < len(domains.ranks):
            position = position % domains.core[dimension]  # A rank knows only its own coordinates.
        return (position + tuple(op.offset)[dimension],)

    def result(self, machine: Machine, op: stencil.StoreResultOp) -> Results:
        if op.arg is None:
            raise Fault("cannot run 'stencil.store_result' without a value")
        return (machine.value_of(op.arg),)

    def leave(self, machine: Machine, op: stencil.ReturnOp) -> ReturnedValues:
        return ReturnedValues(machine.values_of(op.operands))


IMPLEMENTATIONS = implementations(Stencils())
