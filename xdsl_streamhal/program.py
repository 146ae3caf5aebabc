"""A loaded program: its functions as Python calls."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xdsl.dialects.builtin import ModuleOp

from xdsl_streamhal.data.draws import Draw
from xdsl_streamhal.data.model_weights import embed_weights
from xdsl_streamhal.diagnostics import CallError, Diagnostic, ExecutionError, error_at
from xdsl_streamhal.forks import fork_waits
from xdsl_streamhal.interpreter.parameters import ParameterSources
from xdsl_streamhal.interpreter.random_inputs import with_random_inputs
from xdsl_streamhal.interpreter.signatures import FunctionSignature
from xdsl_streamhal.pipelines import ModuleSource, Pipeline, as_commands, did_you_mean, transform
from xdsl_streamhal.targets import target_named
from xdsl_streamhal.targets.base import Options, Target
from xdsl_streamhal.upstream.reading import paused_garbage_collection

if TYPE_CHECKING:
    from xdsl_streamhal.codegen.artifact import Artifact
    from xdsl_streamhal.targets.sim.timeline import Timeline

_OP_BY_OP = {"cpu": "reference", "cuda": "simt"}
"""Where to run instead, if the values between ops have to be seen."""


class UnknownFunctionError(CallError, AttributeError):
    """Also an `AttributeError`, so that `hasattr` works on a program."""


@dataclass(frozen=True)
class CheckReport:
    passed: int
    failures: tuple[Diagnostic, ...]

    def __str__(self) -> str:
        return f"{self.passed} checks passed, {len(self.failures)} failed"


class Program:
    """A module on a target. `program.main(x)` and `program["main$async"](x)` call its functions.

    A function whose name is also an attribute of this class is reached by its name in brackets.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        self._functions: dict[str, Callable[..., Any]] = {}

    def __getitem__(self, name: str) -> Callable[..., Any]:
        if name not in self._functions:
            self._functions[name] = self.target.function(name)
        return self._functions[name]

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("__") or "target" not in vars(self):
            raise AttributeError(name)
        try:
            function = vars(self)[name] = self[name]
        except CallError as error:
            raise UnknownFunctionError(*error.diagnostics) from None
        return function

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.functions]

    def __repr__(self) -> str:
        return f"<Program on {type(self.target).__name__}: {', '.join(self.functions)}>"

    @property
    def module(self) -> ModuleOp:
        """The IR after the pipeline."""
        return self.target.given_module

    @property
    def functions(self) -> list[str]:
        return self.target.functions()

    def signature(self, name: str | None = None) -> FunctionSignature:
        """Of the function `name`, or else of `main` or the only public function."""
        if name is None:
            names = self.functions
            # An import has each function twice: `f` wraps `f$async` in fences.
            choices = [
                each for each in names if not each.endswith("$async") or each.removesuffix("$async") not in names
            ]
            if "main" not in choices and len(choices) != 1:
                problem = f"say which function to run, with --function: {', '.join(names)}"
                if not names:
                    problem = "there is no public function to run" + ": the program is empty" * (not self.module.ops)
                raise CallError(error_at(self.module, problem))
            name = "main" if "main" in choices else choices[0]
        return self.target.signature(name.removeprefix("@"))

    def random_inputs(self, name: str | None = None, seed: int = 0) -> list[Any]:
        return with_random_inputs(self.signature(name), (), Draw(seed))

    def outputs(self, name: str, *inputs: Any) -> list[Any]:
        """Calls a function and gives its outputs as a list, however many they are."""
        count, returned = len(self.target.signature(name).outputs), self[name](*inputs)
        return list(returned) if count > 1 else [returned] * count

    def statistics(self) -> dict[str, Any]:
        return self.target.statistics()

    def timeline(self) -> Timeline:
        """On `sim`, what the latest call did, up to the hazard if it found one."""
        return self.target.timeline()

    def emit(self, step: str) -> str:
        """The module as the CPU compiler has it after one step: `kernel`, `schedule`, `llvm` or `asm`."""
        return self.target.listing(step)

    def run_checks(self) -> CheckReport:
        """Runs every public function without arguments. One that fails to run counts as a failed check."""
        results = self.target.machine.check_results
        first = len(results)
        for name in self.functions:
            entry = self.target.machine.symbols_in(self.target.module)[name].regions[0].first_block
            if entry is None or entry.args:
                continue
            try:
                self[name]()
            except ExecutionError as error:
                results += error.diagnostics[:1]
        return CheckReport(results[first:].count(None), tuple(each for each in results[first:] if each))


def load(source: ModuleSource, pipeline: Pipeline = "", target: str | type[Target] = "cpu", **options: Any) -> Program:
    """Reads a file of IR, a model, IR text or a `ModuleOp`, applies the passes, and makes the functions callable.

    The keyword options are the fields of `Options`, such as `parameters` and `externals`.
    """
    with paused_garbage_collection():
        return program_of(transform(source, pipeline), target, **options)


def program_of(module: ModuleOp, target: str | type[Target], **options: Any) -> Program:
    """Like `load`, for a verified module that nothing will change."""
    known = [each.name for each in fields(Options)]
    if unknown := next((name for name in options if name not in known), None):
        raise CallError(f"unknown option '{unknown}'{did_you_mean(unknown, known)}")
    if options.get("stop_at") and isinstance(target, str):
        target = _OP_BY_OP.get(target, target)
    target_type = target_named(target) if isinstance(target, str) else target
    return Program(target_type(module, Options(**options)))


def compile(source: ModuleSource, pipeline: Pipeline = "") -> Artifact:
    """Reads like `load`, and compiles the whole program for this machine's CPU."""
    module = transform(source)
    embed_weights(module)  # An artifact stands alone.
    module = transform(module, pipeline) if pipeline else module
    with fork_waits:
        from xdsl_streamhal.codegen.cpu import compiler
        from xdsl_streamhal.codegen.cpu.llvm.processor import this_processor

    return compiler.compile(as_commands(module), this_processor())


def export(
    source: ModuleSource,
    folder: str | os.PathLike[str],
    pipeline: Pipeline = "",
    *,
    name: str = "net",
    triple: str | None = None,
    cpu: str | None = None,
    parameters: ParameterSources = (),
    weights_file: bool = False,
) -> list[Path]:
    """Reads like `load`, and writes `name.h` and `name.o` for C, or nothing. Gives their paths.

    The default is a portable CPU of this machine's kind. With `weights_file` the weights go into `name.weights`.
    """
    with fork_waits:
        from xdsl_streamhal.codegen.export.header import check_name
        from xdsl_streamhal.codegen.export.machines import platform_of
        from xdsl_streamhal.targets.cpu import exporting

    check_name(name)
    platform, module = platform_of(triple, cpu), as_commands(transform(source, pipeline))
    return exporting.export(module, Options(parameters), platform, Path(folder), name, weights_file)


def load_artifact(source: Artifact | str | os.PathLike[str]) -> Program:
    """Makes the functions of an artifact, or of a saved one, callable. This runs the machine code that it holds."""
    with fork_waits:
        from xdsl_streamhal.codegen.artifact import Artifact
        from xdsl_streamhal.targets.cpu.precompiled import ArtifactTarget

    return Program(ArtifactTarget(source if isinstance(source, Artifact) else Artifact.read(source)))
