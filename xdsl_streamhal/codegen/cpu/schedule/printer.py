"""A schedule as text: the stages as they will run, each with what was decided for it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdsl_streamhal.codegen.cpu.kernel.printer import KernelPrinter
from xdsl_streamhal.codegen.cpu.kernel.program import Kernel
from xdsl_streamhal.codegen.cpu.schedule.attention import BlockedAttention
from xdsl_streamhal.codegen.cpu.schedule.contractions import Contraction
from xdsl_streamhal.codegen.cpu.schedule.nests import Nest
from xdsl_streamhal.codegen.cpu.schedule.stages import Step
from xdsl_streamhal.codegen.cpu.schedule.updates import InOrder


def printed_schedule(kernel: Kernel, steps: Sequence[Step]) -> str:
    printer = KernelPrinter(kernel, [step.stage for step in steps])
    for step in steps:
        if isinstance(step, BlockedAttention):
            roles = (
                f"queries {printer.variables([step.queries])} along the vectors; keys {printer.variables([step.keys])}"
            )
            printer.stage(step.stage, [f"attention: {roles} in blocks"])
        elif isinstance(step, InOrder):
            printer.stage(step.stage, [f"up to {step.lanes} points at a time"])
        else:
            remarks = _of_contraction(step, printer) if isinstance(step, Contraction) else _of_nest(step, printer)
            printer.stage(step.stage, remarks)
    return str(printer)


def _of_contraction(step: Contraction, printer: KernelPrinter) -> Iterator[str]:
    roles = {"batch": step.batch, "rows": step.rows, "columns": [step.column], "depth": step.fold.loops}
    yield "contraction: " + "; ".join(f"{role} {printer.variables(loops)}" for role, loops in roles.items() if loops)
    yield f"register tile: {step.tile_rows} x {step.tile_columns}, in vectors of {step.lanes} {step.type}"
    yield "both operands are packed" if step.packs_left else "the operand along the columns is packed"


def _of_nest(step: Nest, printer: KernelPrinter) -> Iterator[str]:
    loops = step.stage.loops
    yield f"nest: vectors along {printer.variables(loops[-1:])}" if step.is_vector else "nest: one point at a time"
    if loops:
        yield f"an item of work: {' x '.join(map(printer.text, step.blocks))} points"
    for load in step.transposed:
        yield f"{printer.array(load.detail)} is transposed through a tile"
    for row in step.rows:
        yield f"{printer.array(row)} keeps a row for each thread"
    if step.repeats_points:
        yield "neighbouring points share their loads"
