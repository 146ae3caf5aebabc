"""Judges the forms of one kernel against the form that it had before code generation."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.interpreter import Interpreter, PythonValues
from xdsl.ir import Operation

from xdsl_streamhal.analysis.gpu.workgroups import uses_threads, workgroup_of
from xdsl_streamhal.analysis.other_phases import THREAD_OPS
from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.data.comparison import distance
from xdsl_streamhal.data.draws import Draw
from xdsl_streamhal.data.elements import element_named
from xdsl_streamhal.diagnostics import ExecutionError, HazardError, UnsupportedError, error_at
from xdsl_streamhal.dialects import hal
from xdsl_streamhal.interpreter.buffers import Buffer, Window
from xdsl_streamhal.interpreter.launching import DispatchedKernel, exported_kernel, run_grid
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.preflight import check_runnable
from xdsl_streamhal.program import Program
from xdsl_streamhal.targets.base import Target
from xdsl_streamhal.targets.kernels import launch_shape
from xdsl_streamhal.targets.simt import SimtTarget
from xdsl_streamhal.targets.simt.memory import CheckedAllocation
from xdsl_streamhal.validation.comparison import UNDEFINED, Comparison, Finding, Run
from xdsl_streamhal.validation.kernels.addresses import KernelSimtTarget
from xdsl_streamhal.validation.kernels.inputs import InputRecorder, KernelInputs, Subspan
from xdsl_streamhal.validation.kernels.machine import KernelMachine, KernelTarget
from xdsl_streamhal.validation.kernels.sampling import LARGE_WORK
from xdsl_streamhal.validation.observations import Call, Meter, Observation, listening
from xdsl_streamhal.validation.planning import Plan
from xdsl_streamhal.validation.report import Status

_STRAYS = "the number of bytes changed outside the results"
_RACES = ("data race", "divergent")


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


def outputs_in(inputs: KernelInputs, outputs: Sequence[Subspan], blocks: Sequence[Buffer]) -> Observation:
    """What a launch has left in its memory."""
    seen, bindings = Observation(len(outputs)), inputs.bindings(blocks)
    before = inputs.memory(UNDEFINED)
    for each in outputs:
        name = f"binding {each.binding}" + f" at byte {each.offset}" * bool(each.offset)
        seen.values[name] = np.array(each.window_in(bindings).read())
        each.bytes_in(inputs.bindings(before))[:] = each.bytes_in(bindings)
    strays = sum(np.count_nonzero(old.data != new.data) for old, new in zip(before, blocks, strict=True))
    seen.values[_STRAYS] = np.asarray(strays)
    return seen


@dataclass
class KernelComparison(Comparison):
    """The only input of a call is its number among the launches."""

    launches: Sequence[KernelInputs] = ()
    minds_races: bool = False
    """Passes leave races behind that later ones remove, so those count only while the finished kernel may have one."""
    may_sample: bool = True
    outputs: list[list[Subspan]] = field(default_factory=list, init=False)
    _has_race: bool = field(default=False, init=False)

    @property
    def is_sampled(self) -> bool:
        """Whether only the first and the last workgroup run."""
        return self.may_sample and any(each.work > LARGE_WORK for each in self.launches)

    def checking_target(self, module: ModuleOp) -> str:
        has_tensors = any(each.name == "tensor" for op in module.walk() for each in op.result_types)
        return "simt" if uses_threads(module) and not has_tensors else "reference"

    def target_type(self, name: str) -> type[Target]:
        return KernelSimtTarget if name == "simt" else KernelTarget

    def quickest_target(self, module: ModuleOp) -> type[Target]:
        return KernelTarget

    def outcome(self, run: Run) -> Finding:
        """Where `simt` objects, the results of running one thread at a time decide, unless it is to a race."""
        found = super().outcome(run)
        if run.target != "simt" or found.status in (Status.DIFFERS, Status.UNTRIED):
            return found
        is_race = found.status is Status.HAZARD and found.diagnostics[0].message.startswith(_RACES)
        if is_race and self.minds_races and any(op.name in THREAD_OPS for op in run.module.walk()):
            self._has_race = True
            return found
        self.minds_races &= self._has_race
        if found.status not in (Status.EQUAL, Status.REFERENCE):
            found = super().outcome(replace(run, target="reference"))
            found.target = "reference"
        return found

    def is_stateful(self, module: ModuleOp) -> bool:
        return False

    def make_plan(self, run: Run) -> Plan:
        plan, program = Plan(shows_anything=True), self.load_quietly(run.module)
        machine, self.outputs = program.target.machine, [[] for _ in self.launches]
        for number, launch in enumerate(self.launches):
            plan.calls.append(call := Call(launch.export, [number], Draw(), 1))
            subspans, meter, machine.operation_count = _Subspans(machine), Meter(), 0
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

    def threads_of(self, function: Operation) -> int:
        return shape.threads if (shape := workgroup_of(function)) else 1

    def perform(self, program: Program, call: Call) -> Observation:
        machine, kernel, launch = program.target.machine, self._kernel(program, call), self.launches[call.inputs[0]]
        blocks, is_sampled = launch.memory(UNDEFINED), self.is_sampled and self.reference is not None
        if isinstance(machine, KernelMachine):
            machine.is_sampling = is_sampled
        try:
            with machine.running(), machine.blaming(kernel.function):
                if isinstance(program.target, SimtTarget):
                    _start_threads(program.target, kernel.function, launch, blocks)
                bindings = launch.bindings(blocks)
                run_grid(machine, kernel.function, kernel, launch.workload, launch.constants, bindings, is_sampled)
        except ExecutionError as error:
            if not isinstance(error, HazardError) and error.diagnostics[0].message.startswith("cannot "):
                raise UnsupportedError(*error.diagnostics) from None
            raise
        seen = outputs_in(launch, outputs := self.outputs[call.inputs[0]], blocks)
        if is_sampled:
            before, expected = outputs_in(launch, outputs, launch.memory(UNDEFINED)), self.expected(call.inputs[0])
            for name, values in seen.values.items():
                # A loop on tensors stores all of its result, also the parts that it left undefined.
                is_undefined = values == np.asarray(UNDEFINED).astype(values.dtype) if name != _STRAYS else False
                is_left_out = (distance(values, before.values[name]) == 0) | is_undefined
                seen.values[name] = np.where(is_left_out, expected.values[name], values)
        return seen


def _start_threads(target: SimtTarget, function: Operation, launch: KernelInputs, blocks: Sequence[Buffer]) -> None:
    target.simulator.use_threads(launch_shape(function, target.options))
    target.simulator.memory.forget()
    target.simulator.start_workgroup()
    for number, block in enumerate(blocks):
        inside = [each for each in launch.subspans if launch.ranges[each.binding].block == number]
        size = min((each.element.dtype.itemsize for each in inside), default=1)
        unit = element_named(f"i{min(size, 8) * 8}")
        assert unit is not None
        whole = Window.dense(block, unit, [len(block) // unit.dtype.itemsize])
        name = " and ".join(dict.fromkeys(f"binding {each.binding}" for each in inside))
        is_only_read = not any(each.is_written for each in inside)
        target.simulator.memory.track(CheckedAllocation(name, whole, "global"), is_only_read)
