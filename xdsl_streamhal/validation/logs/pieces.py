"""A module as a tree of texts on disk. A function that a thousand dumps repeat is kept once, and seldom parsed."""

from __future__ import annotations

import hashlib
import re
import tempfile
import textwrap
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.traits import IsTerminator

from xdsl_streamhal import upstream
from xdsl_streamhal.diagnostics import IRError
from xdsl_streamhal.frontends.formats import foreign_dialect
from xdsl_streamhal.pipelines import new_context
from xdsl_streamhal.sources import Source
from xdsl_streamhal.validation.logs.layout import Contents, kind_and_name, split_body

_CONTAINERS = ("module", "flow.executable", "stream.executable", "hal.executable", "hal.executable.variant")
_DEEPEST_SPLIT = 8
"""Each level copies the text. What lies deeper stays one piece, which the parser holds to its limits."""
_TOO_LATE = {
    "the kernel is in LLVM's dialect": ("llvm.func",),
    "the kernel is in SPIR-V": ("spirv.module",),
    "the kernel is in the VM's dialect": ("vm.module", "vm.func", "vm.initializer"),
    "the kernels are compiled": ("hal.executable.binary",),
}
_USE_OF_RESOURCE = re.compile(r'dense_resource<("[^"]*"|[^>]*)>')
_STORED_GLOBAL = re.compile(r'util\.global\.store.*?@("[^"]*"|[\w$.-]+)')


@dataclass(frozen=True, slots=True)
class Spooled:
    offset: int
    length: int
    digest: bytes


@dataclass(frozen=True, slots=True, eq=False)
class OpText:
    """An op that defines a symbol, or one that holds such ops."""

    kind: str
    name: str
    file: str
    line_offset: int
    """Where its text was first seen."""
    text: Spooled
    """If it has children, only its first and its last line."""
    digest: bytes
    size: int
    children: tuple[OpText, ...] = ()
    resources: tuple[tuple[str, Spooled], ...] = ()
    stores: frozenset[str] = frozenset()
    """The globals that an initializer sets."""
    obstacle: str = ""
    """Why it cannot run, where the text alone shows that."""
    has_encodings: bool = False

    def holding(self, children: Sequence[OpText]) -> OpText:
        return replace(
            self,
            children=tuple(children),
            digest=_digest(b"".join([self.text.digest, *(each.digest for each in children)])),
            size=self.text.length + sum(each.size for each in children),
            obstacle=next((each.obstacle for each in children if each.obstacle), ""),
            has_encodings=any(each.has_encodings for each in children),
        )

    def walk(self) -> Iterator[OpText]:
        yield self
        for child in self.children:
            yield from child.walk()


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def _obstacle(kind: str, text: str) -> str:
    if late := next((reason for reason, kinds in _TOO_LATE.items() if kind in kinds), None):
        return late
    if "hal.command_buffer" in text or "hal.device.queue" in text:
        return "the program is past the stream phase"
    return f"the program is in the dialect '{dialect}'" if (dialect := foreign_dialect(text)) else ""


class OpTexts:
    """Those of one log."""

    def __init__(self) -> None:
        self.context = new_context()
        self._file = tempfile.TemporaryFile(prefix="streamhal-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._spooled: dict[bytes, Spooled] = {}
        self._leaves: dict[bytes, OpText] = {}
        self._resources: dict[str, Spooled] = {}
        """The latest of each name. Only the dump of a whole module has them."""
        self._was_parsed: set[bytes] = set()
        self._parsed: dict[bytes, Operation] = {}
        self._refusals: dict[bytes, IRError] = {}

    def add(self, contents: Contents) -> OpText:
        self._resources |= {name: self._spool(blob) for name, blob in contents.resources.items()}
        return self._piece(contents.op)

    def _spool(self, text: str) -> Spooled:
        digest = _digest("\n".join(map(str.strip, text.split("\n"))).encode(errors="replace"))
        if digest not in self._spooled:
            offset = self._file.seek(0, 2)
            self._spooled[digest] = Spooled(offset, self._file.write(text.encode(errors="replace")), digest)
        return self._spooled[digest]

    def read(self, text: Spooled) -> str:
        self._file.seek(text.offset)
        return self._file.read(text.length).decode()

    def _piece(self, op: Source, depth: int = 0) -> OpText:
        kind, name = kind_and_name(op.text)
        if kind in _CONTAINERS and depth < _DEEPEST_SPLIT and (split := split_body(op)):
            shell = OpText(kind, name, op.name, op.line_offset, self._spool(split[0]), b"", 0)
            return shell.holding([self._piece(each, depth + 1) for each in split[1]])
        text, used = self._spool(op.text), dict.fromkeys(_USE_OF_RESOURCE.findall(op.text))
        resources = tuple((each, self._resources[each]) for each in used if each in self._resources)
        digest = _digest(b"".join([text.digest, *(blob.digest for _, blob in resources)]))
        if digest not in self._leaves:
            self._leaves[digest] = OpText(
                *(kind, name, op.name, op.line_offset, text, digest, text.length),
                resources=resources,
                stores=frozenset(_STORED_GLOBAL.findall(op.text) if kind == "util.initializer" else ()),
                obstacle=_obstacle(kind, op.text),
                has_encodings="#iree_encoding." in op.text,
            )
        return self._leaves[digest]

    def text_of(self, piece: OpText) -> str:
        """Without the blobs of its resources."""
        text = self.read(piece.text)
        indent = " " * (len(text) - len(text.lstrip(" ")))
        lines = [each.removeprefix(indent) for each in text.split("\n")]
        body = [textwrap.indent(self.text_of(each), "  ") for each in piece.children]
        return "\n".join([lines[0], *body, *lines[1:]])

    def module_of(self, piece: OpText) -> ModuleOp:
        """Not yet verified."""
        needed = {each.digest for each in piece.walk()}
        self._parsed = {digest: op for digest, op in self._parsed.items() if digest in needed}
        op = self._build(piece)
        return op if isinstance(op, ModuleOp) else ModuleOp([op])

    def _build(self, piece: OpText) -> Operation:
        if not piece.children:
            return self._leaf(piece)
        op = self._parse(piece)
        region = op.regions[0]
        if region.first_block is None:
            region.add_block(Block())
        children, end = [self._build(each) for each in piece.children], region.block.last_op
        if end is not None and end.has_trait(IsTerminator):
            region.block.insert_ops_before(children, end)
        else:
            region.block.add_ops(children)
        return op

    def _leaf(self, piece: OpText) -> Operation:
        """Most functions are asked for once, and those need no copy."""
        if piece.digest not in self._was_parsed:
            self._was_parsed.add(piece.digest)
            return self._parse(piece)
        if piece.digest not in self._parsed:
            self._parsed[piece.digest] = self._parse(piece)
        return self._parsed[piece.digest].clone()

    def _parse(self, piece: OpText) -> Operation:
        if refusal := self._refusals.get(piece.digest):
            raise IRError(*refusal.diagnostics)
        blobs = ", ".join(f"{name}: {self.read(blob)}" for name, blob in piece.resources)
        text = self.read(piece.text) + (f"\n{{-# dialect_resources: {{builtin: {{{blobs}}}}} #-}}" if blobs else "")
        try:
            module = upstream.parse_module(self.context, text, piece.file, piece.line_offset)
        except IRError as error:
            self._refusals[piece.digest] = IRError(*error.diagnostics)
            raise
        if piece.kind == "module" or len(module.ops) != 1:
            return module
        return module.body.block.detach_op(next(iter(module.ops)))
