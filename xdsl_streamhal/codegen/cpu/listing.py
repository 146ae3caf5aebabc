"""A module as text, after any step of the compiler."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xdsl_streamhal.analysis.kernels import is_kernel
from xdsl_streamhal.analysis.symbols import qualified_name
from xdsl_streamhal.codegen.cpu import STEPS
from xdsl_streamhal.codegen.cpu.compiler import REFUSALS, Compiler, compile_kernel, name_entry
from xdsl_streamhal.codegen.cpu.frontend.kernels import read_kernel
from xdsl_streamhal.codegen.cpu.host.functions import translate_function
from xdsl_streamhal.codegen.cpu.kernel.printer import printed_kernel
from xdsl_streamhal.codegen.cpu.llvm import engine
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor
from xdsl_streamhal.codegen.cpu.schedule.printer import printed_schedule
from xdsl_streamhal.codegen.cpu.schedule.stages import schedule_kernel
from xdsl_streamhal.diagnostics import CallError, error_at
from xdsl_streamhal.interpreter.signatures import functions_in


def listing(module: ModuleOp, processor: Processor, step: str) -> str:
    """All kernels, and from `llvm` on the public functions too. One that is not covered is listed with the reason."""
    if step not in STEPS:
        raise CallError(f"unknown step {step!r}; the steps are {', '.join(STEPS)}")
    compiler = Compiler(module, processor)
    modules = (op for op in module.walk() if isinstance(op, ModuleOp))
    functions = [op for each in modules for op in functions_in(each, public_only=False) if is_kernel(op)]
    if step in ("llvm", "asm"):
        functions += (op for op in functions_in(module) if not is_kernel(op))
    if not functions:
        raise CallError(error_at(module, "there is no kernel to show: the module has no dispatches"))
    comment = {"llvm": ";", "asm": "#"}.get(step, "//")
    parts: list[str] = []
    for function in functions:
        title = f"{comment} @{ascii(qualified_name(function))[1:-1]}"
        try:
            parts.append(f"{title}\n{_text(compiler, function, step).strip()}")
        except REFUSALS as reason:
            parts.append(f"{title} is interpreted: {' '.join(str(reason).split())}")
    return "\n\n".join(parts)


def _text(compiler: Compiler, function: Operation, step: str) -> str:
    processor, weights = compiler.processor, compiler.weights.places.get(function, ())
    if step == "kernel":
        return printed_kernel(read_kernel(function, processor, weights))
    if step == "schedule":
        kernel = read_kernel(function, processor, weights)
        return printed_schedule(kernel, schedule_kernel(kernel, processor))
    if compiler.covers(function):
        translation = translate_function(function, compiler)
    else:
        translation = compile_kernel(function, processor, weights)
    name_entry(translation)
    if step == "llvm":
        return str(engine.optimized(str(translation.module), processor))
    return engine.assembly(translation.module, processor)
