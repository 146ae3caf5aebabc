"""The dumps of a log or of a folder, one at a time."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from xdsl.utils.lexer import Input

from xdsl_streamhal.diagnostics import CallError, Diagnostic, IRError, Place
from xdsl_streamhal.sources import Source, read_source, text_blocks
from xdsl_streamhal.validation.logs.layout import CutOffError, contents_of

_HEADER = re.compile(r"// -----// IR Dump (After|Before) (.*?) //----- //")
_PASS_TITLE = re.compile(r"(.*?)(?: Failed)?(?:: | \()([\w-]+)")
_NEXT_OP = re.compile(r"\n\}.*\n\n+(?=[a-z\"])")
_FAILED_PASS = re.compile(r"\S+ Failed\b")

# macOS leaves a hidden twin beside each file that it copies.
_PHASE_FILE = re.compile(r"(?!\._)(.*)\.(\d+)\.[\w-]+\.mlir(?:\.gz)?")
_TREE_FILE = re.compile(r"((?:\d+_)+).*\.mlir(?:\.gz)?")


@dataclass(frozen=True)
class Dump:
    label: str
    source: Source
    """With whatever the compiler printed after it."""
    moment: str = ""
    """`Before` or `After` its pass, if it has a header."""
    title: str = ""

    @staticmethod
    def of(label: str, source: Source) -> Dump:
        return Dump(label, source, *(header.groups() if (header := _HEADER.match(source.text)) else ()))

    @property
    def has_failed(self) -> bool:
        return bool(_FAILED_PASS.match(self.title))


def pass_name(title: str) -> str:
    """From `CSEPass: cse`, or from the older `CSE (cse)`."""
    found = _PASS_TITLE.match(title)
    return found[2] if found and found[2] not in ("operation", "func") else title.partition(" (")[0]


def _headers(text: str) -> Iterator[int]:
    return (each.start() for each in _HEADER.finditer(text) if not each.start() or text[each.start() - 1] == "\n")


def is_log(source: Source) -> bool:
    """One dump that kept its header is a plain file."""
    if len(headers := list(itertools.islice(_HEADER.finditer(source.text), 2))) < 2:
        return False
    if len(list(itertools.islice(_headers(source.text), 2))) == 2:
        return True
    _refuse_prefix(source, headers)
    return False


def _refuse_prefix(source: Source, headers: list[re.Match[str]]) -> None:
    for header in headers:
        prefix = source.text[source.text.rfind("\n", 0, header.start()) + 1 : header.start()]
        if prefix and not prefix.lstrip().startswith("//"):
            place = Place.at_offset(Input(source.text, source.name), header.start(), source.line_offset)
            raise IRError(Diagnostic("the lines of this log have a prefix, such as a time stamp; remove it", place))


def is_cut_off_dump(source: Source) -> bool:
    """Whether it is a log that ends within its first dump."""
    if not _HEADER.match(source.text):
        return False
    code = (line.partition("//")[0].rstrip() for line in reversed(source.text.splitlines()))
    try:
        if not next(filter(None, code), "").endswith("}"):
            contents_of(source)
    except CutOffError:
        return True
    return False


def is_log_file(path: str | os.PathLike[str]) -> bool:
    """Whether a file is a log that starts soon, found out without reading all of it."""
    count = 0
    for block in text_blocks(path) if os.path.isfile(path) else ():
        if (count := count + len(list(_headers(block)))) != 1:
            break
    return count > 1


def log_dumps(blocks: Iterable[str], name: str, line_offset: int = 0) -> Iterator[Dump]:
    """The dumps of `--mlir-print-ir-after-all`, labelled with their passes and their lines. Blocks hold whole lines."""
    # A thread that is about to print an op may first help out with other passes, and print their dumps.
    interrupted: list[Dump] = []
    for text in _between_headers(blocks):
        source, line_offset = Source(text, name, line_offset), line_offset + text.count("\n")
        if header := _HEADER.match(text):
            label = f"{'before ' * (header[1] == 'Before')}{pass_name(header[2])} (line {source.line_offset + 1})"
            interrupted.append(Dump.of(label, source))
        if header and text[header.end() :].strip():
            ends = [each.end() for each in itertools.islice(_NEXT_OP.finditer(text), len(interrupted) - 1)]
            for start, end in itertools.pairwise([0, *ends, len(text)]):
                yield replace(interrupted.pop(), source=source.part(start, end, text.count("\n", 0, start)))
    yield from interrupted


def _between_headers(blocks: Iterable[str]) -> Iterator[str]:
    pending: list[str] = []
    for block in blocks:
        start = 0
        for end in _headers(block):
            text, pending, start = "".join([*pending, block[start:end]]), [], end
            yield text
        pending.append(block[start:])
    yield "".join(pending)


def folder_dumps(folder: str | os.PathLike[str]) -> Iterator[Dump]:
    """The files of `--dump-compilation-phases-to` or of `--mlir-print-ir-tree-dir`, in the order of their passes."""
    root = Path(folder)
    phases = [match for path in root.iterdir() if (match := _PHASE_FILE.fullmatch(path.name))]
    if len(programs := sorted({match[1] for match in phases})) > 1:
        raise CallError(
            Diagnostic(f"the folder holds dumps of several programs: {', '.join(programs)}", Place(str(root)))
        )
    paths = [root / match[0] for match in sorted(phases, key=lambda match: int(match[2]))] or _tree_files(root)
    if not paths:
        flags = "--dump-compilation-phases-to or --mlir-print-ir-tree-dir"
        raise CallError(Diagnostic(f"the folder holds no dumps of {flags}; name its files in order", Place(str(root))))
    return (Dump.of(str(path), read_source(path)) for path in paths)


def _tree_files(root: Path) -> list[Path]:
    """A file's name counts the passes so far on its op and on each around it."""
    counts = {
        path: [int(each) for each in match[1].split("_")[:-1]]
        for path in sorted(root.rglob("*"))
        if (match := _TREE_FILE.fullmatch(path.name))
    }
    whole_module = lru_cache(8)(lambda path: read_source(path).text)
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
