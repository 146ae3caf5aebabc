"""`scf.forall`: plain loops, or loops in which each block, warp or thread starts at its own number."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import ExitStack

from xdsl.ir import Operation, SSAValue

from xdsl_streamhal.analysis.gpu.foralls import ForallMapping, level_of, mapping_of
from xdsl_streamhal.codegen.cuda.control_ops import drop_lanes, lanes_where, nested
from xdsl_streamhal.codegen.cuda.gpu_ops import WARP_SIZE, thread_number
from xdsl_streamhal.codegen.cuda.numbers import INDEX
from xdsl_streamhal.codegen.cuda.scalar_ops import named_index
from xdsl_streamhal.codegen.cuda.source import Refusal, operand
from xdsl_streamhal.codegen.cuda.values import Index, Registers, product
from xdsl_streamhal.codegen.cuda.writer import RULES, Writer
from xdsl_streamhal.diagnostics import Fault
from xdsl_streamhal.upstream.constants import constant_integer
from xdsl_streamhal.upstream.scf import ForallOp

MAX_GRID = (2**31 - 1, 65535, 65535)
_GRID_FOR_UNKNOWN_SIZES = (1024, 16, 4)


def _mapping(op: ForallOp) -> ForallMapping | None:
    try:
        return mapping_of(op)
    except Fault as fault:
        raise Refusal(fault.message) from None


def _static_count(bounds: Sequence[SSAValue | int]) -> int | None:
    start, stop, step = (each if isinstance(each, int) else constant_integer(each) for each in bounds)
    return None if start is None or stop is None or not step else len(range(start, stop, step))


def grid_for(function: Operation) -> tuple[int, ...]:
    """A block for each iteration of the first loop over workgroups. Any other grid gives the same results."""
    for op in function.walk():
        if isinstance(op, ForallOp) and level_of(op) == "workgroup" and (mapping := _mapping(op)):
            counts = list(map(_static_count, zip(*op.bounds, strict=True)))
            axes = [[counts[loop] for loop in loops] for loops in (*mapping.axes, (), ())[:3]]
            return tuple(
                otherwise if None in axis else min(math.prod(filter(None, axis)), limit)
                for axis, otherwise, limit in zip(axes, _GRID_FOR_UNKNOWN_SIZES, MAX_GRID, strict=True)
            )
    return 1, 1, 1


def _workers(writer: Writer, mapping: ForallMapping) -> Sequence[tuple[str, object]]:
    """Along each axis, this one's number and how many there are."""
    shape, thread, is_row = writer.workgroup, thread_number(writer), len(mapping.axes) == 1
    if mapping.level == "lane":
        return [(f"{thread} % {WARP_SIZE}", shape.lanes), ("0", 1), ("0", 1)][: len(mapping.axes)]
    if mapping.level == "workgroup":
        block = "blockIdx.x + gridDim.x * (blockIdx.y + i64(gridDim.y) * blockIdx.z)"
        in_row = (block, "i64(gridDim.x) * gridDim.y * gridDim.z")
        return [in_row] if is_row else [(f"blockIdx.{axis}", f"gridDim.{axis}") for axis in "xyz"]
    if is_row:
        return [(thread, shape.threads) if mapping.level == "thread" else (f"{thread} / {WARP_SIZE}", shape.subgroups)]
    (x, width), *others = ((f"threadIdx.{axis}", size) for axis, size in zip("xyz", shape.size, strict=True))
    if mapping.level == "subgroup" and width % shape.lanes:
        raise Refusal(f"subgroups cannot be mapped to x, y and z in {shape}")
    return [(x, width) if mapping.level == "thread" else (f"{x} / {shape.lanes}", width // shape.lanes), *others]


def _count(writer: Writer, bounds: Sequence[SSAValue | int]) -> Index:
    if (known := _static_count(bounds)) is not None:
        return Index(constant=known)
    start, stop, step = map(writer.index, bounds)
    count = writer.constant("count", INDEX, f"{stop} > {start} ? ceil_divide<i64>({stop} - {start}, {step}) : 0")
    return Index((count.item(),), 0, 1)


@RULES.add
def forall(writer: Writer, op: ForallOp) -> None:
    if op.outputs:
        raise Refusal("it has tensors")
    mapping, bounds, arguments = _mapping(op), list(zip(*op.bounds, strict=True)), op.region.block.args
    axes = mapping.axes if mapping else [(loop,) for loop in range(len(bounds))]
    workers = _workers(writer, mapping) if mapping else [("0", 1)] * len(axes)
    counts, indices = [_count(writer, each) for each in bounds], dict[int, Registers]()
    with ExitStack() as loops_entered:
        for loops, (first, stride) in list(zip(axes, workers, strict=True))[:: -1 if mapping else 1]:
            name, total = writer.names.claim("turn"), product(counts[loop] for loop in loops)
            head = f"for (i64 {name} = {first}; {name} < {total}; {name} += {stride})"
            loops_entered.enter_context(nested(writer, head, lanes_where(writer, op, f"{first} < {total}")))
            loops_entered.callback(drop_lanes, writer, op, f"{name} + {stride} < {total}")
            for loop in loops:
                start, _, step = map(writer.index, bounds[loop])
                digit = Index((name if loop == loops[-1] else operand(f"{name} % {counts[loop]}"),), 0, 1)
                is_natural = not start.terms and start.constant >= 0
                indices[loop] = named_index(writer, arguments[loop], start + digit * step, is_natural)
                name = operand(f"{name} / {counts[loop]}")
        writer.write(op.region.block, [indices[loop] for loop in range(len(bounds))])
        if mapping and mapping.level == "workgroup" and writer.shared_bytes:
            # The block's next iteration may use its shared memory anew.
            writer.body.add("__syncthreads();")
