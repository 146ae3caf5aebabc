"""The forms of one program that are compared: after each pass, or one per dump."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from xdsl_streamhal import upstream
from xdsl_streamhal.analysis.other_phases import THREAD_OPS
from xdsl_streamhal.diagnostics import IRError, UnsupportedError
from xdsl_streamhal.interpreter.registry import RUNNABLE_DIALECTS
from xdsl_streamhal.pipelines import ModuleSource, apply_pass, new_context, parse, read_module
from xdsl_streamhal.sources import Source
from xdsl_streamhal.transforms.named_pipeline import single_passes

INPUT = "input"

Progress: TypeAlias = Callable[[int, int, str], None] | None
"""Is told how many steps are done, how many there may be or 0, and what comes next."""

_OP_NAME = re.compile(r'^[ \t]*(?:%[^=\n]*=\s*)?"?([a-z_]\w*\.[\w.]+)', re.MULTILINE)


@dataclass(frozen=True)
class Strand:
    """What a stage is a form of: the whole program, or during code generation one of its kernels."""

    program: int = 0
    """Above 0 for those that IREE compiles on the side, to evaluate constants."""
    executable: str = ""
    variant: str = ""
    dispatch: str = field(default="", compare=False)


@dataclass(frozen=True)
class Stage:
    label: str
    build: Callable[[], ModuleOp] | None
    """Gives the verified module. None if the text is that of the stage before."""
    file: str | None = None
    lines: tuple[int, int] | None = None
    """The first and the last, if the stage is not the whole file."""
    passes: tuple[ModulePass, ...] = ()
    """With `file` and `lines`, how to get this stage again."""
    is_from_compiler: bool = False
    """Whether it is one of the dumps of a whole compilation, rather than a file that the user chose."""
    strand: Strand = field(default_factory=Strand)
    text: Callable[[], str] | None = None
    """For a stage of a log, reads its IR from disk, whether or not it parses."""
    digest: bytes = b""
    """Equal for stages of a log that have the same text."""
    size: int = 0
    may_run: bool = True
    """False if `build` will refuse at once."""
    has_encodings: bool = False
    """Whether it is a kernel whose tensors have yet to get the layout of their target."""


def checking_target(module: ModuleOp) -> str:
    """The target that checks the most in this IR."""
    names = {op.name for op in module.walk()}
    dialects = {name.partition(".")[0] for name in names}
    has_columns = "stencil" in dialects and any(
        op.name == "stencil.access" and op.results[0].type.name == "tensor" for op in module.walk()
    )
    if has_columns or dialects & {"csl_stencil", "csl_wrapper", "csl"}:
        return "wafer"
    if names & THREAD_OPS:
        return "simt"
    return "sim" if dialects & {"stream", "hal_inline", "util"} else "reference"


def quickest_target(module: ModuleOp) -> str:
    """Of those that run this IR op by op."""
    return "reference" if (name := checking_target(module)) == "sim" else name


def lines_of_part(part: Source) -> tuple[int, int]:
    return part.line_offset + 1, part.line_offset + 1 + part.text.rstrip("\n").count("\n")


def pass_stages(source: ModuleSource, passes: Sequence[ModulePass], is_part: bool = False) -> list[Stage]:
    """They share one module that each pass works on, so they must be built in order."""
    context = new_context()
    module = parse(source, context)
    file, lines = (
        (source.name, lines_of_part(source) if is_part else None) if isinstance(source, Source) else (None,) * 2
    )

    def after(module_pass: ModulePass) -> ModuleOp:
        apply_pass(module_pass, context, module, verify=False)
        upstream.verify(module)
        return module.clone()

    passes = [*single_passes(passes)]
    stages = [
        Stage(each.name, partial(after, each), file, lines, tuple(passes[: index + 1]))
        for index, each in enumerate(passes)
    ]
    return [Stage(INPUT, module.clone, file, lines), *stages]


def file_stages(sources: Sequence[Source | ModuleOp], are_parts: bool = False) -> list[Stage]:
    context = new_context()
    return [
        Stage(
            each.name,
            partial(read_dump, each, context, may_import=True),
            each.name,
            lines_of_part(each) if are_parts else None,
        )
        if isinstance(each, Source)
        else Stage(f"module {index}", partial(parse, each))
        for index, each in enumerate(sources)
    ]


def read_dump(dump: Source, context: Context, may_import: bool = False) -> ModuleOp:
    """The verified module. Text that holds what we do not know is `UnsupportedError`: we cannot call it broken."""
    try:
        module = read_module(dump, context, may_import=may_import)
        upstream.verify(module)
    except IRError as error:
        if is_beyond_us(dump.text, error, context):
            raise UnsupportedError(*error.diagnostics) from None
        raise
    return module


def is_beyond_us(text: str, error: IRError, context: Context) -> bool:
    # The keys of resources, such as `torch_tensor_4_torch.float32`, look like ops.
    names = set(_OP_NAME.findall(text.partition("{-#")[0]))
    is_foreign = any(name.partition(".")[0] not in RUNNABLE_DIALECTS for name in names)
    return (
        is_foreign or "not registered" in error.diagnostics[0].message or not all(map(context.get_optional_op, names))
    )
