"""The stages in what IREE and MLIR print: a log, a folder of phases, or a tree of dumps."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from xdsl_streamhal.diagnostics import CallError, Diagnostic, PassError, Place, UnsupportedError
from xdsl_streamhal.pipelines import new_context
from xdsl_streamhal.sources import Source, read_source
from xdsl_streamhal.validation.stages import Stage, lines_of_part, read_dump

_HEADER = re.compile(r"^// -----// IR Dump (After|Before) (.*?) //----- //", re.MULTILINE)
_START_OF_MODULE = re.compile(r'^"?(?:builtin\.)?module\b.*', re.MULTILINE)
_END_OF_MODULE = re.compile(r"^(?:\}.*|#-\}|#loc\d* = .*)$", re.MULTILINE)
_PASS_TITLE = re.compile(r"(.*?)(?: Failed)?(?:: | \()([\w-]+)")
_FAILED_PASS = re.compile(r"\S+ Failed\b")
_KERNEL_AT_TOP = re.compile(r"^  func\.func .*!stream\.binding", re.MULTILINE)

_PHASE_FILE = re.compile(r"(.*)\.(\d+)\.[\w-]+\.mlir(?:\.gz)?")
_TREE_FILE = re.compile(r"((?:\d+_)+).*\.mlir(?:\.gz)?")


def is_log(source: Source) -> bool:
    """One dump that kept its header is a plain file."""
    headers = _HEADER.finditer(source.text)
    return next(headers, None) is not None and next(headers, None) is not None


def log_stages(log: Source) -> Iterator[Stage]:
    """The dumps of `--mlir-print-ir-after-all`, labelled with their passes and their lines in the log."""
    context, previous = new_context(), None
    for part in log.split(_HEADER)[1:]:
        header = _HEADER.match(part.text)
        assert header is not None
        title = _PASS_TITLE.match(header[2])
        name = title[2] if title and title[2] not in ("operation", "func") else header[2].partition(" (")[0]
        label = f"{'before ' * (header[1] == 'Before')}{name} (line {part.line_offset + 1})"
        # The compiler's own messages may follow a dump.
        end = max((each.end() for each in _END_OF_MODULE.finditer(part.text)), default=len(part.text))
        dump = part.part(0, end, 0)
        text = _contents(dump)
        build = None if text == previous else partial(_read_pass_dump, dump, context)
        yield Stage(label, build, log.name, lines_of_part(dump), is_from_compiler=True)
        previous = text


def _has_failed(dump: Source) -> bool:
    header = _HEADER.match(dump.text)
    return bool(header and _FAILED_PASS.match(header[2]))


def _contents(dump: Source) -> str:
    """What tells a dump from the one before."""
    return dump.text if _has_failed(dump) else _HEADER.sub("", dump.text, count=1)


def _read_pass_dump(dump: Source, context: Context) -> ModuleOp:
    if _has_failed(dump):
        raise PassError(
            Diagnostic("the compiler says that this pass failed", Place(dump.name, dump.line_offset + 1, 1))
        )
    start = _START_OF_MODULE.search(dump.text)
    if start is None or _KERNEL_AT_TOP.search(dump.text):
        raise UnsupportedError(
            "the dump is not a whole module; add --mlir-print-ir-module-scope --mlir-disable-threading"
        )
    if not _END_OF_MODULE.search(dump.text, start.start()) and not start[0].rstrip().endswith("}"):
        raise UnsupportedError("the dump is cut off")
    module = read_dump(dump, context)
    if "iree.consteval" in module.attributes:
        raise UnsupportedError("the dump is of another program, which IREE compiles to evaluate constants")
    return module


def folder_stages(folder: str | os.PathLike[str]) -> Iterator[Stage]:
    """The files of `--dump-compilation-phases-to` or of `--mlir-print-ir-tree-dir`, in the order of their passes."""
    root, context, previous = Path(folder), new_context(), None
    phases = [match for path in root.iterdir() if (match := _PHASE_FILE.fullmatch(path.name))]
    if len(programs := sorted({match[1] for match in phases})) > 1:
        raise CallError(
            Diagnostic(f"the folder holds dumps of several programs: {', '.join(programs)}", Place(str(root)))
        )
    paths = [root / match[0] for match in sorted(phases, key=lambda match: int(match[2]))] or _tree_files(root)
    if not paths:
        flags = "--dump-compilation-phases-to or --mlir-print-ir-tree-dir"
        raise CallError(Diagnostic(f"the folder holds no dumps of {flags}; name its files in order", Place(str(root))))

    def build(path: Path) -> ModuleOp:
        return _read_pass_dump(read_source(path), context)

    for path in paths:
        text = _contents(read_source(path))
        yield Stage(str(path), None if text == previous else partial(build, path), str(path), is_from_compiler=True)
        previous = text


def _tree_files(root: Path) -> list[Path]:
    """A file's name counts the passes so far on its op and on each around it."""
    counts = {
        path: [int(each) for each in match[1].split("_")[:-1]]
        for path in sorted(root.rglob("*"))
        if (match := _TREE_FILE.fullmatch(path.name))
    }
    whole_module = cache(lambda path: read_source(path).text)
    samples: dict[tuple[Path, tuple[int, ...]], Path] = {}

    def order(path: Path) -> list[tuple[int, int]]:
        """Passes run on one op after the other, so ops with the same count are ordered as in the module."""
        numbers, key = counts[path], []
        for depth, folder in zip(range(len(numbers) - 1, 0, -1), path.parents, strict=False):
            sample = samples.setdefault((folder.parent, tuple(numbers[:depth])), path)
            key.append((numbers[depth - 1], _position(folder.name, whole_module(sample))))
        return [*reversed(key), (numbers[-1], -1)]

    return sorted(counts, key=order)


def _position(folder: str, text: str) -> int:
    """Where the op is defined that a folder such as `util_func_main` stands for."""
    for match in re.finditer(r'^ +"?([\w.]+) (?:(?:public|private|nested) )?(?:@"?([^\s("]+))?', text, re.MULTILINE):
        if folder == f"{match[1].replace('.', '_')}_{match[2] or 'no-symbol-name'}":
            return match.start()
    return 0
