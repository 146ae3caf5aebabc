"""The forms of one program that are compared: after each pass, or one per dump."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from xdsl_streamhal import upstream
from xdsl_streamhal.analysis.other_phases import THREAD_OPS
from xdsl_streamhal.diagnostics import IRError, UnsupportedError
from xdsl_streamhal.pipelines import ModuleSource, apply_pass, new_context, parse, read_module
from xdsl_streamhal.sources import Source

INPUT = "input"

_DUMP_HEADER = re.compile(r"^// -----// IR Dump (After|Before) (.*?) //----- //", re.MULTILINE)
_START_OF_MODULE = re.compile(r'^"?(?:builtin\.)?module\b', re.MULTILINE)
_END_OF_MODULE = re.compile(r"^(?:\}.*|#-\}|#loc\d* = .*)$", re.MULTILINE)
_PASS_TITLE = re.compile(r"(.*?)(?: Failed)?(?:: | \()([\w-]+)")


@dataclass(frozen=True)
class Stage:
    label: str
    build: Callable[[], ModuleOp] | None
    """Gives the verified module. None if the text is that of the stage before."""
    file: Source | None = None
    passes: tuple[ModulePass, ...] = ()
    """With `file`, how to get this stage again."""
    is_part_of_log: bool = False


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


def pass_stages(source: ModuleSource, passes: Sequence[ModulePass]) -> list[Stage]:
    """They share one module that each pass works on, so they must be built in order."""
    context = new_context()
    module, file = parse(source, context), source if isinstance(source, Source) else None

    def after(module_pass: ModulePass) -> ModuleOp:
        apply_pass(module_pass, context, module)
        return module.clone()

    stages = [
        Stage(each.name, partial(after, each), file, tuple(passes[: index + 1])) for index, each in enumerate(passes)
    ]
    return [Stage(INPUT, module.clone, file), *stages]


def file_stages(sources: Sequence[Source | ModuleOp]) -> list[Stage]:
    return [
        Stage(source.name, partial(parse, source), source)
        if isinstance(source, Source)
        else Stage(f"module {index}", partial(parse, source))
        for index, source in enumerate(sources)
    ]


def is_log(source: Source) -> bool:
    """One dump that kept its header is a plain file."""
    headers = _DUMP_HEADER.finditer(source.text)
    return next(headers, None) is not None and next(headers, None) is not None


def log_stages(log: Source) -> Iterator[Stage]:
    """The dumps of `--mlir-print-ir-after-all`, labelled with their passes and their lines in the log."""
    context, previous = new_context(), None
    for part in log.split(_DUMP_HEADER)[1:]:
        header = _DUMP_HEADER.match(part.text)
        assert header is not None
        title = _PASS_TITLE.match(header[2])
        name = title[2] if title and title[2] not in ("operation", "func") else header[2].partition(" (")[0]
        label = f"{'before ' * (header[1] == 'Before')}{name} (line {part.line_offset + 1})"
        # The compiler's own messages may follow a dump.
        end = max((each.end() for each in _END_OF_MODULE.finditer(part.text)), default=len(part.text))
        dump, text = part.part(0, end, 0), part.text[header.end() : end]
        yield Stage(label, None if text == previous else partial(_parse_dump, dump, context), dump, is_part_of_log=True)
        previous = text


def _parse_dump(dump: Source, context: Context) -> ModuleOp:
    if not _START_OF_MODULE.search(dump.text):
        raise UnsupportedError(
            "the dump is not a whole module; add --mlir-print-ir-module-scope --mlir-disable-threading"
        )
    try:
        module = read_module(dump, context)
    except IRError as error:
        # A log runs through dialects that we do not know.
        raise UnsupportedError(*error.diagnostics) from None
    upstream.verify(module)
    return module
