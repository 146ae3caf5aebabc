"""`vector`: transfers, loads, stores, gathers and scatters, each as the elements that it names."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects import vector
from xdsl.interpreter import InterpreterFunctions
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineSymExpr

from xdsl_streamhal.data.elements import Array, Value, element_of
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.dialects.vector_ext import TransferGatherOp, TransferScatterOp
from xdsl_streamhal.interpreter.buffers import Window
from xdsl_streamhal.interpreter.faults import index_out_of_bounds
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.interpreter.vectors import along, as_vector, leading, placed, rank_of
from xdsl_streamhal.upstream import vector as more_vector
from xdsl_streamhal.upstream.interpretation import implementations
from xdsl_streamhal.upstream.syntax import shape_of


@dataclass(slots=True)
class VectorAccess:
    """The elements of a memref or tensor that an op loads or stores. Indices and mask broadcast to `shape`."""

    op: Operation
    memory: Any
    shape: tuple[int, ...]
    indices: list[Value]
    mask: Value | None = None


class PlainMemory:
    """Carries out accesses, on no more of the memory than the box around their elements."""

    def load(self, access: VectorAccess) -> Value:
        """What comes back where the mask is off means nothing."""
        values = np.zeros(access.shape, element_of(access.op.results[0].type).dtype)
        selected, box, indices = self._locate(access)
        if box is not None:
            values[selected] = (box.read() if isinstance(box, Window) else box)[indices]
        return values

    def store(self, access: VectorAccess, values: Value) -> None:
        selected, box, indices = self._locate(access)
        if isinstance(box, Window):
            is_covered = np.zeros(box.shape, np.bool_)
            is_covered[indices] = True
            contents = np.empty(box.shape, box.element.dtype) if is_covered.all() else box.read().copy()
            contents[indices] = values[selected] if indices else values[selected][0]
            box.write(contents)
        elif box is not None:
            box[indices] = values[selected] if indices else values[selected][0]

    def _locate(self, access: VectorAccess) -> tuple[Array, Any, tuple[Array, ...]]:
        selected = np.broadcast_to(True if access.mask is None else access.mask, access.shape)
        if not selected.any():
            return selected, None, ()
        memory, indices = access.memory, [np.broadcast_to(each, access.shape)[selected] for each in access.indices]
        for dimension, (index, size) in enumerate(zip(indices, memory.shape, strict=True)):
            if (outside := index[(index < 0) | (index >= size)]).size:
                raise index_out_of_bounds(int(outside[0]), dimension, size)
        if not isinstance(memory, Window):
            return selected, memory, tuple(indices)
        starts = [int(each.min()) for each in indices]
        relative = tuple(each - start for each, start in zip(indices, starts, strict=True))
        return selected, memory.slice(starts, [int(each.max()) + 1 for each in relative], [1] * len(starts)), relative


def _both(left: Value | None, right: Value) -> Value:
    return right if left is None else left & right


def _masks(
    machine: Machine, op: vector.TransferReadOp | vector.TransferWriteOp | more_vector.GatherOp | more_vector.ScatterOp
) -> list[Value]:
    return [machine.value_of(each) for each in (op.mask, more_vector.mask_around(op)) if each is not None]


def _check_elements(memory: SSAValue, value: SSAValue) -> None:
    if element_of(memory.type) != element_of(value.type) or "vector" in str(memory.type):
        raise Fault(f"cannot move {value.type} to or from {memory.type}: their element types differ")


def _transfer(machine: Machine, op: more_vector.Transfer) -> VectorAccess:
    if op not in machine.constants:
        _check_elements(op.source, more_vector.transferred(op))
        shape, dimensions = shape_of(more_vector.transferred(op).type), more_vector.memory_dimensions(op)
        in_bounds = more_vector.declared_in_bounds(op)
        machine.constants[op] = (
            tuple(1 if each is None else size for each, size in zip(dimensions, shape, strict=True)),
            [
                (each, along(at, len(shape), shape[at]), in_bounds[at])
                for at, each in enumerate(dimensions)
                if each is not None
            ],
        )
    shape, steps = machine.constants[op]
    memory, mask = machine.value_of(op.source), None
    indices = [as_vector(machine.value_of(each), len(shape)) for each in op.indices]
    for dimension, offsets, is_in_bounds in steps:
        index = indices[dimension] = np.add(indices[dimension], offsets, order="F")
        if not is_in_bounds:
            mask = _both(mask, (index >= 0) & (index < as_vector(np.asarray(memory.shape[dimension]), len(shape))))
    for each in _masks(machine, op):
        mask = _both(mask, placed(each if steps else each[..., 0], more_vector.mask_dimensions(op), len(shape)))
    return VectorAccess(op, memory, shape, indices, mask)


def _block(
    machine: Machine,
    op: vector.LoadOp | vector.StoreOp | vector.MaskedLoadOp | vector.MaskedStoreOp,
    value: SSAValue,
    mask: SSAValue | None = None,
) -> VectorAccess:
    """The vector runs along the last dimensions of memory."""
    _check_elements(op.base, value)
    shape = shape_of(value.type)
    indices = [as_vector(machine.value_of(each), len(shape)) for each in op.indices]
    for dimension, size in enumerate(shape):
        if size > 1:
            indices[dimension - len(shape)] = indices[dimension - len(shape)] + along(dimension, len(shape), size)
    return VectorAccess(op, machine.value_of(op.base), shape, indices, machine.value_of(mask) if mask else None)


def _indexed(machine: Machine, op: more_vector.GatherOp | more_vector.ScatterOp) -> VectorAccess:
    """An index that runs past the end of a row goes on in the next."""
    memory, shape, mask = machine.value_of(op.base), shape_of(op.indices.type), None
    carry = element_of(op.indices.type).signed(machine.value_of(op.indices)).astype(np.int64)
    indices = [as_vector(machine.value_of(each), len(shape)) for each in op.offsets]
    for dimension in reversed(range(len(indices))):
        index = indices[dimension] + carry
        carry, indices[dimension] = np.divmod(index, max(memory.shape[dimension], 1)) if dimension else (0, index)
    for each in _masks(machine, op):
        mask = _both(mask, each)
    return VectorAccess(op, memory, shape, indices, mask)


def _mapped(machine: Machine, op: TransferGatherOp | TransferScatterOp) -> VectorAccess:
    shape = shape_of(op.moved.type)
    given = [placed(machine.value_of(value), dimensions, len(shape)) for value, dimensions in op.mapped_operands()]
    indices = [as_vector(machine.value_of(each), len(shape)) for each in op.offsets]
    for at, place in enumerate(op.indexing_maps.data[0].data.results):
        if isinstance(place, AffineDimExpr):
            indices[at] = indices[at] + along(place.position, len(shape), shape[place.position])
        elif isinstance(place, AffineSymExpr):
            indices[at] = indices[at] + given[place.position]
    return VectorAccess(op, machine.value_of(op.base), shape, indices, given[-1] if op.mask else None)


def _guard_of(read: Operation) -> SSAValue | None:
    """A buffer descriptor makes any read safe, so IREE turns a mask into the condition of a `select` after the read."""
    space = getattr(read.operands[0].type, "memory_space", None)
    use = read.results[0].get_unique_use() if space is not None and space.name == "amdgpu.address_space" else None
    if use is None or use.operation.name != "arith.select" or use.index != 1 or use.operation.parent is not read.parent:
        return None
    condition, origin = use.operation.operands[0], use.operation.operands[0].owner
    is_later = isinstance(origin, Operation) and origin.parent is read.parent and read.is_before_in_block(origin)
    return None if is_later or condition.type.name == "vector" else condition


@meanings
class VectorMemory(InterpreterFunctions):
    def __init__(self, memory: PlainMemory) -> None:
        self.memory = memory

    def _load(self, machine: Machine, access: VectorAccess, otherwise: Value) -> Results:
        if (guard := _guard_of(access.op)) is not None:
            is_used = as_vector(machine.value_of(guard), len(access.shape))
            access.mask, otherwise = (
                _both(access.mask, is_used),
                np.zeros((), access.memory.element.dtype) if otherwise is None else otherwise,
            )
        values, shape = self.memory.load(access), shape_of(access.op.results[0].type)
        if access.mask is not None:
            values = np.where(access.mask, values, otherwise)
        if shape != access.shape:
            values = np.broadcast_to(values, leading(values, len(shape)) + shape)
        parent = access.op.parent_op()
        if isinstance(parent, more_vector.MaskOp) and parent.passthru:
            mask = machine.value_of(parent.mask)
            if isinstance(access.op, vector.TransferReadOp):
                mask = placed(mask, more_vector.mask_dimensions(access.op), len(shape))
            values = np.where(mask, values, machine.value_of(parent.passthru))
        return (values[()],)

    def read(self, machine: Machine, op: vector.TransferReadOp) -> Results:
        return self._load(machine, _transfer(machine, op), as_vector(machine.value_of(op.padding), rank_of(op.result)))

    def read_mapped(self, machine: Machine, op: TransferGatherOp) -> Results:
        return self._load(machine, _mapped(machine, op), as_vector(machine.value_of(op.padding), rank_of(op.vector)))

    def write(self, machine: Machine, op: vector.TransferWriteOp | TransferScatterOp) -> Results:
        access = _mapped(machine, op) if isinstance(op, TransferScatterOp) else _transfer(machine, op)
        if op.result:
            access.memory = np.array(access.memory)
        self.memory.store(access, machine.value_of(op.vector))
        return (access.memory,) if op.result else ()

    def load(self, machine: Machine, op: vector.LoadOp) -> Results:
        return self._load(machine, _block(machine, op, op.result), None)

    def store(self, machine: Machine, op: vector.StoreOp) -> None:
        self.memory.store(_block(machine, op, op.vector), machine.value_of(op.vector))

    def masked_load(self, machine: Machine, op: vector.MaskedLoadOp) -> Results:
        return self._load(machine, _block(machine, op, op.result, op.mask), machine.value_of(op.pass_thru))

    def masked_store(self, machine: Machine, op: vector.MaskedStoreOp) -> None:
        self.memory.store(_block(machine, op, op.value_to_store, op.mask), machine.value_of(op.value_to_store))

    def gather(self, machine: Machine, op: more_vector.GatherOp) -> Results:
        return self._load(machine, _indexed(machine, op), machine.value_of(op.pass_thru))

    def scatter(self, machine: Machine, op: more_vector.ScatterOp) -> None:
        self.memory.store(_indexed(machine, op), machine.value_of(op.values))


IMPLEMENTATIONS = implementations(VectorMemory(PlainMemory()))
