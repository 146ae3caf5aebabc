"""One op on tensors as machine code, for operands of given shapes and strides."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from xdsl.dialects import arith, tensor
from xdsl.ir import Block, Operation, SSAValue

from xdsl_streamhal.analysis.fusion.pointwise import pointwise_form
from xdsl_streamhal.codegen.abi import ENTRY, ExitStatus
from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.codegen.cpu.emit.launch import emit_kernel
from xdsl_streamhal.codegen.cpu.frontend.kernels import Reader
from xdsl_streamhal.codegen.cpu.frontend.scalars import SCALAR_OPS, element_type, number, scalar_op
from xdsl_streamhal.codegen.cpu.kernel.expressions import Expr, apply, argument, bytes_of, index
from xdsl_streamhal.codegen.cpu.kernel.program import Kernel
from xdsl_streamhal.codegen.cpu.kernel.tensors import Bytes, StridedView, Tensor
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor
from xdsl_streamhal.codegen.cpu.regions.nests import Body, Piece, RegionSource, stages_of
from xdsl_streamhal.codegen.cpu.regions.tables import FIRST_ARRAY_SLOT, Operand, Tables
from xdsl_streamhal.codegen.cpu.runtime import memory
from xdsl_streamhal.codegen.cpu.schedule.stages import schedule_kernel
from xdsl_streamhal.data.allocation import MAX_ALLOCATION_BYTES
from xdsl_streamhal.data.constants import value_of_attribute
from xdsl_streamhal.data.elements import Array, element_of
from xdsl_streamhal.dialects import fusion
from xdsl_streamhal.dialects.fusion import BatchMember, Input
from xdsl_streamhal.dialects.fusion.ops import is_scalar
from xdsl_streamhal.dialects.fusion.steps import AS_IT_IS, Form, Read
from xdsl_streamhal.targets.cpu import bridge
from xdsl_streamhal.targets.cpu.runtime import the_runtime

_MAX_BODY_OPS = 2000


class TensorKernel:
    """`values` are all that the op uses from outside. The arrays are aligned, and have no negative stride."""

    def __init__(self, op: Operation, values: Sequence[SSAValue], arrays: Sequence[Array]) -> None:
        self._runtime = runtime = the_runtime()
        operands = {
            value: Operand(
                slot, element_type(value.type), array.shape, [each // array.itemsize for each in array.strides]
            )
            for slot, (value, array) in enumerate(zip(values, arrays, strict=True), FIRST_ARRAY_SLOT)
        }
        if any(array.size == 0 for array in arrays):
            raise Unsupported("an empty tensor")
        tables = Tables()
        kernel, results = _read_region(op, operands, tables, runtime.processor) or _read_plain(op, operands)
        self._tables = tables.block()
        self._results = [
            (element_of(type).dtype, (ctypes.c_int64 * len(each.shape))(*each.shape), each.span * bytes_of(each.type))
            for type, each in zip(op.result_types, results, strict=True)
        ]
        emitted = emit_kernel(kernel, schedule_kernel(kernel, runtime.processor), runtime.processor)
        self._library = runtime.load(emitted.module)
        self._entry = self._library.address(ENTRY)
        self._environment = (ctypes.c_int64 * (len(emitted.environment) + 1))()
        self._slots = ctypes.c_int64 * (FIRST_ARRAY_SLOT + len(operands) + len(results))

    def __call__(self, arrays: Sequence[Array]) -> tuple[Array, ...] | None:
        """The results, in memory from the runtime's pool. None if a check failed, which the interpreter will name."""
        results = tuple(self._new_array(*each) for each in self._results)
        slots = self._slots()
        slots[:] = [
            self._tables.ctypes.data,
            ctypes.addressof(slots),
            *(each.ctypes.data for each in (*arrays, *results)),
        ]
        return results if self._runtime.invoke(self._entry, slots, self._environment) == ExitStatus.DONE else None

    def _new_array(self, dtype: Any, shape: Any, size: int) -> Array:
        block = self._runtime.allocate(size)
        if not block:
            raise MemoryError
        try:
            data = block + memory.HEADER_BYTES
            return self._runtime.new_array(block, data, dtype, len(shape), ctypes.addressof(shape), bridge.WRITEABLE)
        finally:
            self._runtime.release(block)


def _results_of(op: Operation, shapes: Sequence[Sequence[int]], operand_count: int) -> list[Operand]:
    if any(not 0 < math.prod(shape) <= MAX_ALLOCATION_BYTES // 8 for shape in shapes):
        raise Unsupported("a result that is empty or too large")
    return [
        Operand(slot, element_type(type), shape, [math.prod(shape[d + 1 :]) for d in range(len(shape))])
        for slot, (type, shape) in enumerate(
            zip(op.result_types, shapes, strict=True), FIRST_ARRAY_SLOT + operand_count
        )
    ]


# Regions, and the plain ops that are regions of one op


def _read_region(
    op: Operation, operands: Mapping[SSAValue, Operand], tables: Tables, processor: Processor
) -> tuple[Kernel, list[Operand]] | None:
    forms = {value: Form(tuple(each.shape), Form.of(value.type).element) for value, each in operands.items()}
    if (region := _as_region(op, forms)) is None:
        return None
    members, body = region
    pieces, rows = list[Piece](), 0
    for shape, inputs in members:
        pieces.append(
            Piece(shape, tuple(RegionSource(operands[value], forms[value], read) for value, read in inputs), rows)
        )
        rows += sum(shape[:1])
    shape = (rows, *members[0].shape[1:]) if members[0].shape else ()
    results = _results_of(op, [shape] * len(op.results), len(operands))
    return Kernel(stages=stages_of(pieces, body, results, tables, processor)), results


def _as_region(op: Operation, forms: Mapping[SSAValue, Form]) -> tuple[list[BatchMember], Body] | None:
    if isinstance(op, fusion.ResizeOp):
        return [BatchMember(op.step.after(forms[op.source]).shape, (Input(op.source, Read((op.step,))),))], list
    if isinstance(op, tensor.ConcatOp):
        if op.dim.value.data != 0 or len({form.shape[1:] for form in forms.values()}) > 1:
            raise Unsupported("a concat along another dimension than the first")
        return [BatchMember(forms[each].shape, (Input(each, AS_IT_IS),)) for each in op.inputs], list
    if isinstance(op, fusion.RegionOp):
        block = op.regions[0].block if op.regions else None
        return op.members, _body(block, block.args) if block else list
    if form := pointwise_form(op):
        names = list(form.inputs)
        body = _body(form.body, names) if form.body else partial(_compute, [op], names, op.results)
        return [BatchMember(form.shape, tuple(form.inputs.values()))], body
    return None


def _body(block: Block, names: Sequence[SSAValue]) -> Body:
    *ops, last = block.ops
    if len(ops) > _MAX_BODY_OPS:
        raise Unsupported("a very long body")
    return partial(_compute, ops, names, last.operands)


def _compute(
    ops: Sequence[Operation], names: Sequence[SSAValue], results: Sequence[SSAValue], arguments: Sequence[Expr]
) -> list[Expr]:
    known = dict(zip(names, arguments, strict=True))
    for op in ops:
        if isinstance(op, arith.ConstantOp):
            value = number(value_of_attribute(op.value), element_type(op.result.type))
        elif op.name in SCALAR_OPS:
            value = scalar_op(op, [known[each] for each in op.operands])
        else:
            raise Unsupported(f"'{op.name}' in a region")
        # A product is rounded before it is added to, as it is when the two are ops of their own.
        known[op.results[0]] = apply("mulf_unfused", *value.operands) if value.op == "mulf" else value
    return [known[each] for each in results]


# Contractions, reductions, and whatever else the kernels of dispatches may hold


def _window(operand: Operand) -> StridedView:
    memory = Bytes(argument(operand.slot), index(operand.span * bytes_of(operand.type)), index(0))
    return StridedView(
        memory, operand.type, tuple(map(index, operand.shape)), tuple(map(index, operand.strides)), index(0)
    )


class _OpReader(Reader):
    def results_of(self, op: Operation) -> list[Tensor]:
        results = self._read(op)
        return results if isinstance(results, list) else [results]


def _read_plain(op: Operation, operands: Mapping[SSAValue, Operand]) -> tuple[Kernel, list[Operand]]:
    reader = _OpReader()
    for value, operand in operands.items():
        loaded = reader.builder.load(_window(operand))
        reader.values[value] = loaded.at(()) if is_scalar(value.type) else loaded
    tensors = reader.results_of(op)
    results = _results_of(op, [[size.known or 0 for size in each.shape] for each in tensors], len(operands))
    for result, elements in zip(results, tensors, strict=True):
        reader.builder.store(_window(result), elements)
    return reader.builder.kernel, results
