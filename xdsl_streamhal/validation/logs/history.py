"""From dumps of whatever op a pass ran on to stages that can run.

The dump of a function or of an executable is put into the latest form of the whole module. While only the kernels of
`hal` executables change, each is a strand of its own, whatever order the compiler's threads print them in.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NoReturn

from xdsl.dialects.builtin import ModuleOp

from xdsl_streamhal import upstream
from xdsl_streamhal.diagnostics import Diagnostic, IRError, Place, UnsupportedError
from xdsl_streamhal.sources import Source
from xdsl_streamhal.validation.logs.dumps import Dump
from xdsl_streamhal.validation.logs.layout import Contents, CutOffError, contents_of
from xdsl_streamhal.validation.logs.pieces import OpText, OpTexts
from xdsl_streamhal.validation.logs.splicing import Directory, Position, piece_at, spliced
from xdsl_streamhal.validation.report import StageResult, Status
from xdsl_streamhal.validation.stages import Progress, Stage, Strand, is_beyond_us, lines_of_part

_EXECUTABLE, _VARIANT = "hal.executable", "hal.executable.variant"
_BROKEN_RULE = re.compile(
    r"^'[\w.]+' op |undeclared SSA value|(?:used|defined) with type|already defined|undefined block"
)
_BROKEN_SYNTAX = re.compile(r"expected|unterminated|end of file", re.IGNORECASE)
_WHOLE_MODULES = "add --mlir-print-ir-module-scope --mlir-disable-threading"


@dataclass
class Log:
    stages: list[Stage] = field(default_factory=list)
    origins: dict[Strand, Stage] = field(default_factory=dict)
    """For each kernel, the form that it had before code generation."""
    failure: StageResult | None = None
    """The pass that the compiler says has failed. The stages end before it."""
    cut: Diagnostic | None = None
    """Where the last dump starts, if it has no end."""


@dataclass
class _Compilation:
    number: int
    root: OpText
    is_complete: bool = True
    """Whether a dump has shown the whole module."""
    _directory: Directory | None = None

    @property
    def directory(self) -> Directory:
        self._directory = self._directory or Directory(self.root)
        return self._directory

    def put(self, position: Position, piece: OpText) -> None:
        if piece.children or piece_at(self.root, position).children:
            self._directory = None
        self.root = spliced(self.root, position, piece)


def _refuse(message: str) -> NoReturn:
    raise UnsupportedError(message)


def _variants(root: OpText) -> Iterator[tuple[Position, OpText]]:
    for outer, executable in enumerate(root.children):
        if executable.kind == _EXECUTABLE:
            yield from (
                ((outer, inner), each) for inner, each in enumerate(executable.children) if each.kind == _VARIANT
            )


def _host(root: OpText) -> object:
    """All but what the variants of executables hold."""
    return [root.text.digest] + [
        (each.name, [variant.name for variant in each.children]) if each.kind == _EXECUTABLE else each.digest
        for each in root.children
    ]


class _Reader:
    def __init__(self, name: str, is_verified: bool) -> None:
        self.is_verified, self.pieces, self.log = is_verified, OpTexts(), Log()
        empty = self.pieces.add(Contents(Source("module {\n}", name), {}))
        self.main = self.current = _Compilation(0, empty, is_complete=False)
        self.count = 1

    def read(self, dump: Dump) -> None:
        place = Place(dump.source.name, dump.source.line_offset + 1, 1)
        self.log.cut = None
        try:
            contents = contents_of(dump.source)
        except CutOffError:
            self.log.cut = Diagnostic(f"the log is cut off in the dump of {dump.label}", place)
            contents = None
        piece = contents and self.pieces.add(contents)
        if dump.has_failed:
            exports = (each.name for each in piece.walk() if "_dispatch_" in each.name) if piece else iter(())
            error = Diagnostic("the compiler says that this pass failed", place)
            is_kernel = piece and (piece.kind != "module" or self.current.directory.is_nested(self.current.root, piece))
            self.log.failure = StageResult(dump.label, Status.FAILED, "", (error,), next(exports, "") * bool(is_kernel))
        elif piece is None:
            self._skip(dump, "the dump is cut off")
        elif piece.kind == "module" and not self.current.directory.is_nested(self.current.root, piece):
            self._read_module(dump, piece)
        else:
            self._read_part(dump, piece)

    def _read_module(self, dump: Dump, root: OpText) -> None:
        if "iree.consteval" not in self.pieces.read(root.text):
            self.current = self.main
        elif self.current is self.main:
            self.current, self.count = _Compilation(self.count, self.main.root.holding(())), self.count + 1
        old, self.current.is_complete = self.current.root, True
        self.current.put((), root)
        if old.digest == root.digest and self.log.stages and self.log.stages[-1].strand.program == self.current.number:
            self._add(replace(self.log.stages[-1], label=dump.label))
        elif not (_host(old) == _host(root) and self._add_kernels(dump, old, _changed_variants(old, root))):
            self._add_host(dump, is_as_printed=True)

    def _read_part(self, dump: Dump, piece: OpText) -> None:
        old, positions = self.current.root, self.current.directory.candidates(self.current.root, piece)
        if not positions and not self.current.is_complete:
            self.current.put((), old.holding([*old.children, piece]))
        elif len(positions) == 1:
            self.current.put(positions[0], piece)
        else:
            problem = "several ops" if positions else "no op"
            return self._skip(dump, piece.obstacle or f"the dump fits {problem} of the module; {_WHOLE_MODULES}")
        inside = [each for each, _ in _variants(old) if positions and _is_on_path(each, positions[0])]
        is_same_host = len(positions[0]) > 1 or _host(old) == _host(self.current.root) if inside else False
        if not (is_same_host and self._add_kernels(dump, old, inside)):
            self._add_host(dump, is_as_printed=False)
        return None

    def _skip(self, dump: Dump, reason: str) -> None:
        strand = Strand(self.current.number)
        self._add(Stage(dump.label, partial(_refuse, reason), is_from_compiler=True, strand=strand, may_run=False))

    def _add(self, stage: Stage) -> None:
        stages = self.log.stages
        is_same = stages and stage.digest and (stages[-1].strand, stages[-1].digest) == (stage.strand, stage.digest)
        stages.append(replace(stage, build=None) if is_same else stage)

    def _stage(self, label: str, piece: OpText, strand: Strand, may_be_invalid: bool = False) -> Stage:
        return Stage(
            label,
            partial(_verified, self.pieces, piece, may_be_invalid),
            is_from_compiler=True,
            strand=strand,
            text=partial(self.pieces.text_of, piece),
            digest=piece.digest,
            size=piece.size,
            may_run=not piece.obstacle,
        )

    def _add_host(self, dump: Dump, is_as_printed: bool) -> None:
        strand = Strand(self.current.number)
        stage = self._stage(dump.label, self.current.root, strand, is_as_printed and not self.is_verified)
        if is_as_printed and not self.is_verified:
            lines = lines_of_part(dump.source) if dump.label != dump.source.name else None
            stage = replace(stage, file=dump.source.name, lines=lines)
        self._add(stage)

    def _add_kernels(self, dump: Dump, old_root: OpText, positions: list[Position]) -> bool:
        for position in positions:
            old, new = (
                root.children[position[0]].holding([piece_at(root, position)]) for root in (old_root, self.current.root)
            )
            variant = new.children[0]
            exports = (each.name for each in old.children[0].children if each.kind == "hal.executable.export")
            strand = Strand(self.current.number, new.name, variant.name, next(exports, new.name))
            if strand not in self.log.origins:
                origin = self._stage(f"before {dump.label}", old, strand)
                self.log.origins[strand] = replace(origin, has_encodings=old.has_encodings)
            self._add(replace(self._stage(dump.label, new, strand), has_encodings=new.has_encodings))
        return bool(positions)


def _is_on_path(one: Position, other: Position) -> bool:
    return one[: len(other)] == other[: len(one)]


def _changed_variants(old: OpText, new: OpText) -> list[Position]:
    return [position for position, each in _variants(new) if piece_at(old, position).digest != each.digest]


def _verified(pieces: OpTexts, piece: OpText, may_be_invalid: bool) -> ModuleOp:
    """A compiler verifies after each pass, so what we refuse in a module that we put together is our own gap."""
    if piece.obstacle:
        raise UnsupportedError(piece.obstacle)
    module = None
    try:
        upstream.verify(module := pieces.module_of(piece))
    except IRError as error:
        first, *others = error.diagnostics
        if not may_be_invalid or is_beyond_us(pieces.text_of(piece), error, pieces.context):
            raise UnsupportedError(first, *others) from None
        # No pass can spoil the syntax, which a printer makes.
        if module is None and not _BROKEN_RULE.search(first.message):
            hint = "; were the log's long lines cut or wrapped?" * bool(_BROKEN_SYNTAX.search(first.message))
            raise UnsupportedError(replace(first, message=first.message.rstrip(".") + hint), *others) from None
        raise
    return module


def read_log(dumps: Iterable[Dump], progress: Progress = None, is_verified: bool = False) -> Log:
    """`is_verified` says that the dumps come straight from a compiler, so that none can be invalid."""
    reader = None
    for dump in dumps:
        reader = reader or _Reader(dump.source.name, is_verified)
        if progress:
            progress(0, 0, f"reading {dump.label}")
        reader.read(dump)
        if reader.log.failure:
            break
    return reader.log if reader else Log()
