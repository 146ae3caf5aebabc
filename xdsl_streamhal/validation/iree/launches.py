"""Finds the dispatch that IREE computes wrongly, by letting it run each alone on the inputs that it should have had."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr

from xdsl_streamhal.diagnostics import Diagnostic, UnsupportedError, note_at
from xdsl_streamhal.dialects import hal, util
from xdsl_streamhal.interpreter.buffers import Buffer
from xdsl_streamhal.interpreter.signatures import Kind, Port
from xdsl_streamhal.pipelines import new_context, printed
from xdsl_streamhal.upstream import parse_module
from xdsl_streamhal.validation.bisection import Bisection
from xdsl_streamhal.validation.comparison import UNDEFINED
from xdsl_streamhal.validation.iree.compiler import IreeCompiler
from xdsl_streamhal.validation.iree.runtime import IreeRuntime, RunFailedError
from xdsl_streamhal.validation.kernels.comparison import KernelComparison, outputs_in
from xdsl_streamhal.validation.kernels.inputs import KernelInputs
from xdsl_streamhal.validation.stages import Strand

_RESOURCE = "!stream.resource<external>"


def _launcher(name: str, strand: Strand, launch: KernelInputs) -> str:
    """A function that takes the blocks of memory, launches the kernel on them, and gives them back."""
    sizes, blocks = launch.block_sizes, range(len(launch.block_sizes))
    numbers = {*sizes, *map(int, launch.workload), *(each for at in launch.ranges for each in (at.start, at.length))}
    sized = [f"{_RESOURCE}{{%c{size}}}" for size in sizes]
    views = ", ".join(["!hal.buffer_view"] * len(sizes))
    imported = ", ".join(f"%in{n}" for n in blocks)
    workload = ", ".join(f"%c{int(each)}" for each in launch.workload)
    words = ", ".join(f"%word{index}" for index in range(len(launch.constants)))
    symbol = "::".join(str(SymbolRefAttr(each)) for each in (strand.executable, strand.variant, launch.export))
    return "\n".join(
        [
            f"util.func public @{name}({', '.join(f'%view{n}: !hal.buffer_view' for n in blocks)}) -> ({views}) {{",
            *(f"%c{each} = arith.constant {each} : index" for each in sorted(numbers)),
            *(f"%word{index} = arith.constant {int(each)} : i32" for index, each in enumerate(launch.constants)),
            *(
                f"%in{n} = stream.tensor.import %view{n} : !hal.buffer_view -> tensor<{sizes[n]}xi8> in {sized[n]}"
                for n in blocks
            ),
            f"%done = stream.cmd.execute with({', '.join(f'%in{n} as %block{n}: {sized[n]}' for n in blocks)}) {{",
            f"stream.cmd.dispatch {symbol}{f'[{workload}]' * bool(workload)}",
            f"({words} : {', '.join(['i32'] * len(launch.constants))})" * bool(words) + " {",
            ",\n".join(
                f"rw %block{at.block}[%c{at.start} for %c{at.length}] : {sized[at.block]}" for at in launch.ranges
            ),
            "}\n} => !stream.timepoint",
            f"%out:{len(sizes)} = stream.timepoint.await %done => {imported} : {', '.join(sized)}",
            *(
                f"%result{n} = stream.tensor.export %out#{n} : tensor<{sizes[n]}xi8> in {sized[n]} -> !hal.buffer_view"
                for n in blocks
            ),
            f"util.return {', '.join(f'%result{n}' for n in blocks)} : {views}\n}}",
        ]
    )


def _with_launchers(host: ModuleOp, launchers: Sequence[str]) -> str:
    for op in list(host.ops):
        if not (
            isinstance(op, hal.ExecutableOp) or (isinstance(op, util.GlobalOp) and isinstance(op.type, hal.DeviceType))
        ):
            host.body.block.erase_op(op)
    for op in list(parse_module(new_context(), "\n".join(launchers), "<launchers>").ops):
        op.detach()
        host.body.block.add_op(op)
    return printed(host)


def _differences(comparison: KernelComparison, number: int, blocks: Sequence[Buffer]) -> Iterator[Diagnostic]:
    launch, expected = comparison.launches[number], comparison.expected(number)
    for name, actual in outputs_in(launch, comparison.outputs[number], blocks).values.items():
        if found := comparison.beyond_rounding(number, name, actual, expected.values[name]):
            yield note_at(None, f"{name} of @{launch.export}, launched alone: {found}")


def first_wrong_dispatch(
    compiler: IreeCompiler, runtime: IreeRuntime, host: ModuleOp, kernels: Sequence[tuple[Strand, Bisection]]
) -> tuple[Strand, list[Diagnostic]] | None:
    """`host` is the program before code generation. Raises `UnsupportedError` if IREE does not take the launchers."""
    # A kernel whose layout changes is compared in its last one.
    comparisons = {
        strand: (search, search.comparison)
        for strand, search in kernels
        if not strand.program and isinstance(search.comparison, KernelComparison)
    }
    launches = [(strand, number) for strand, (_, each) in comparisons.items() for number in range(len(each.launches))]
    launchers = [
        _launcher(f"launch{index}", strand, comparisons[strand][1].launches[number])
        for index, (strand, number) in enumerate(launches)
    ]
    if not launchers:
        return None
    program, module = compiler.saved("launchers", _with_launchers(host, launchers)), compiler.scratch / "launchers.vmfb"
    if compiler.run(program, module, "--compile-from=executable-sources").status != 0:
        raise UnsupportedError("IREE does not compile the dispatches alone")
    port, runtime = Port("a block", Kind.VIEW), replace(runtime, module=module, parameters=())
    for index, (strand, number) in enumerate(launches):
        search, comparison = comparisons[strand]
        search.start()
        if comparison.reference is None:
            continue
        blocks = [(port, each.data) for each in comparison.launches[number].memory(UNDEFINED)]
        try:
            after = [Buffer(each.view("uint8")) for each in runtime.call(f"launch{index}", blocks, blocks)]
        except RunFailedError as failure:
            return strand, [note_at(None, f"with @{strand.dispatch} alone, {failure.diagnostic.message}")]
        if notes := list(_differences(comparison, number, after)):
            return strand, notes
    return None
