"""Judges the forms of one kernel against the form that it had before code generation."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.interpreter import Interpreter, PythonValues
from xdsl.ir import Operation

from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.data.draws import Draw
from xdsl_streamhal.data.elements import Array
from xdsl_streamhal.diagnostics import ExecutionError, HazardError, UnsupportedError, error_at
from xdsl_streamhal.dialects import hal
from xdsl_streamhal.interpreter.buffers import Window
from xdsl_streamhal.interpreter.launching import DispatchedKernel, exported_kernel, run_grid
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.preflight import check_runnable
from xdsl_streamhal.program import Program
from xdsl_streamhal.validation.comparison import UNDEFINED, Comparison, Run
from xdsl_streamhal.validation.kernels.inputs import InputRecorder, KernelInputs, Subspan
from xdsl_streamhal.validation.observations import Call, Meter, Observation, listening
from xdsl_streamhal.validation.planning import Plan


def record_inputs(
    host: Comparison, module: ModuleOp, numbers: Sequence[int], most: int
) -> dict[str, list[KernelInputs]]:
    """The launches of each executable during those calls."""
    program = host.load_quietly(module)
    recorder = InputRecorder(program.target.machine, most)
    count = sum(isinstance(op, hal.ExecutableOp) for op in module.ops)
    with listening(program, recorder), suppress(ExecutionError):
        for number in sorted({each for last in numbers for each in host.history(module, last)}):
            host.perform(program, host.plan.calls[number])
            if sum(len(each) == most for each in recorder.by_executable.values()) == count:
                break
    return {name: list(each.values()) for name, each in recorder.by_executable.items() if each}


@dataclass
class _Subspans(Interpreter.Listener):
    machine: Machine
    found: dict[Subspan, None] = field(default_factory=dict)

    def did_interpret_op(self, op: Operation, results: PythonValues) -> None:
        if isinstance(op, hal.InterfaceBindingSubspanOp) and isinstance(results[0], Window):
            self.found[Subspan.of(self.machine, op, results[0])] = None


def outputs_in(inputs: KernelInputs, outputs: Sequence[Subspan], blocks: Sequence[Array]) -> Observation:
    """What a launch has left in its memory."""
    seen, bindings = Observation(len(outputs)), inputs.bindings(blocks)
    before = inputs.memory(UNDEFINED)
    for each in outputs:
        name = f"binding {each.binding}" + f" at byte {each.offset}" * bool(each.offset)
        seen.values[name] = np.array(each.window_in(bindings).read())
        each.bytes_in(inputs.bindings(before))[:] = each.bytes_in(bindings)
    strays = sum(np.count_nonzero(old != new) for old, new in zip(before, blocks, strict=True))
    seen.values["the number of bytes changed outside the results"] = np.asarray(strays)
    return seen


@dataclass
class KernelComparison(Comparison):
    """The only input of a call is its number among the launches."""

    launches: Sequence[KernelInputs] = ()
    outputs: list[Sequence[Subspan]] = field(default_factory=list, init=False)

    def checking_target(self, module: ModuleOp) -> str:
        return "simt" if super().checking_target(module) == "simt" else "reference"

    def is_stateful(self, module: ModuleOp) -> bool:
        return False

    def make_plan(self, run: Run) -> Plan:
        plan, program = Plan(shows_anything=True), self.load_quietly(run.module)
        machine, self.outputs = program.target.machine, [[] for _ in self.launches]
        for number, launch in enumerate(self.launches):
            plan.calls.append(call := Call(launch.export, [number], Draw(), 1))
            subspans, meter = _Subspans(machine), Meter()
            with listening(program, subspans), listening(program, meter):
                self.perform(program, call)
            self.outputs[number] = [each for each in subspans.found if each.is_written]
            plan.work[call.function] += meter.ops + meter.elements + machine.operation_count
        return plan

    def _kernel(self, program: Program, call: Call) -> DispatchedKernel:
        machine, launch = program.target.machine, self.launches[call.inputs[0]]
        variants = (variant for executable in program.module.ops for variant in executable.regions[0].ops)
        exports = (op for variant in variants for region in variant.regions for op in region.ops)
        export = next((op for op in exports if symbol_name(op) == launch.export), None)
        with machine.running(), machine.blaming(export or program.module):
            kernel = exported_kernel(machine, export, launch.workload) if export else None
        if kernel is None or kernel.function.regions[0].blocks[0].args:
            raise UnsupportedError(error_at(export, "the kernel no longer takes its bindings from `hal.interface`"))
        if kernel.function not in machine.constants:
            check_runnable(machine, [kernel.function])
            machine.constants[kernel.function] = None
        return kernel

    def prepare(self, program: Program, call: Call) -> Operation:
        return self._kernel(program, call).function

    def perform(self, program: Program, call: Call) -> Observation:
        machine, kernel, launch = program.target.machine, self._kernel(program, call), self.launches[call.inputs[0]]
        blocks = launch.memory(UNDEFINED)
        try:
            with machine.running(), machine.blaming(kernel.function):
                run_grid(machine, kernel.function, kernel, launch.workload, launch.constants, launch.bindings(blocks))
        except ExecutionError as error:
            if not isinstance(error, HazardError) and error.diagnostics[0].message.startswith("cannot "):
                raise UnsupportedError(*error.diagnostics) from None
            raise
        return outputs_in(launch, self.outputs[call.inputs[0]], blocks)
