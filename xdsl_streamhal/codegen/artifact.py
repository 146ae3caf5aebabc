"""What the compiler makes: a value that holds no op and no address, and so can be saved and run elsewhere."""

from __future__ import annotations

import hashlib
import json
import lzma
import os
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from enum import StrEnum, auto
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from xdsl_streamhal.codegen import abi
from xdsl_streamhal.codegen.abi import SlotKind, SlotType
from xdsl_streamhal.data.elements import Array, element_named
from xdsl_streamhal.diagnostics import CallError, Diagnostic, Fault, Place
from xdsl_streamhal.interpreter.signatures import Kind, Port
from xdsl_streamhal.sources import write_files

_MANIFEST, _SEAL = "manifest.json", "seal"
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, KeyError, OSError, RuntimeError, ValueError)


class Code(NamedTuple):
    """An object file."""

    data: bytes
    exports: tuple[str, ...]
    imports: tuple[str, ...]


class Referent(StrEnum):
    """What a loader puts into a word of a function's environment."""

    CONTEXT = auto()
    """Whatever the hook for sites needs to know the function."""
    RUNTIME = auto()
    """The state of the buffer pool and the thread pool."""
    CONSTANT = auto()
    GLOBAL = auto()
    """The address of the global's slots."""
    ENTRY = auto()
    ENVIRONMENT = auto()
    """This and `ENTRY` are of another function."""
    PACKED = auto()
    """Zero. The code makes it the head of a list of packed constants, which the loader drops at the end."""
    ZERO = auto()
    COUNTERS = auto()
    """The address of two words, to which the code adds its launches and the bytes of their bindings."""


class Reference(NamedTuple):
    referent: Referent
    name: str = ""


class SiteKind(StrEnum):
    FAULT = auto()
    """A check failed, and the hook must fail too."""
    DECLINED = auto()
    """The code leaves this run of the op undone. The hook may do it, or fail."""
    KERNEL = auto()
    """A launch of a kernel that has no code. Like `OP`, it needs an interpreter."""
    OP = auto()


class Site(NamedTuple):
    """A place where code hands an op's operands to a hook."""

    kind: SiteKind
    error: Diagnostic
    """What to report where there is no interpreter."""
    operands: tuple[SlotType, ...]
    results: tuple[SlotType, ...]
    known_slots: tuple[int | None, ...]
    """The operands' slots. The code passes only those that are None here."""


class CompiledFunction(NamedTuple):
    symbol: str
    """Made from the code, so functions that are the same share it."""
    inputs: tuple[SlotType, ...]
    outputs: tuple[SlotType, ...]
    environment: tuple[Reference, ...]
    sites: tuple[Site, ...] = ()
    is_startup: bool = False
    """Whether it runs as part of the initializers, while every global may still change."""
    stores_memory: bool = False
    """Whether it puts a buffer into a global."""

    def names_of(self, referent: Referent) -> list[str]:
        return [each.name for each in self.environment if each.referent is referent]

    def has_site(self, kind: SiteKind) -> bool:
        return any(site.kind is kind for site in self.sites)


class GlobalUse(NamedTuple):
    """What the program does to a global once the initializers have run."""

    type: SlotType | None
    is_replaced: bool
    is_written: bool
    """Whether its memory may be written through a load of it."""


class Interface(NamedTuple):
    """How a caller's arrays become a public function's arguments, and its results arrays."""

    function: str
    arguments: tuple[Port, ...]
    results: tuple[Port, ...]
    declaration: str
    """The source's signature, which alone has the type of an argument that the code does not check."""


@dataclass(frozen=True, eq=False, repr=False)
class Artifact:
    """A compiled program. `load_artifact` makes it callable."""

    triple: str
    features: str
    code: Mapping[str, Code]
    """By symbol."""
    functions: Mapping[str, CompiledFunction]
    constants: Mapping[str, Array]
    globals: Mapping[str, GlobalUse]
    interfaces: Mapping[str, Interface]
    initializer: str | None = None
    """The function that gives the globals their first values. Without one, whoever loads the artifact does."""

    def __repr__(self) -> str:
        return f"<Artifact for {self.triple}: {', '.join(self.interfaces or self.functions)}>"

    def save(self, path: str | os.PathLike[str]) -> None:
        write_files({Path(path): self._write})

    def _write(self, file: IO[bytes]) -> None:
        manifest = {
            **vars(self),
            "code": {symbol: (each.exports, each.imports) for symbol, each in self.code.items()},
            "constants": list(self.constants),
        }
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, default=_plain))
            for symbol, code in self.code.items():
                archive.writestr(zipfile.ZipInfo(f"{symbol}.o"), code.data)
            for name, data in self.constants.items():
                archive.writestr(zipfile.ZipInfo(f"{name}.bin"), np.ascontiguousarray(data).data)
            archive.writestr(zipfile.ZipInfo(_SEAL), f"{abi.VERSION} {_digest(archive)}")

    @staticmethod
    def read(path: str | os.PathLike[str]) -> Artifact:
        try:
            with open(path, "rb") as file:
                return _read(file)
        except OSError as error:
            problem = f"cannot read this artifact: {error.strerror}"
        except Fault as fault:
            problem = fault.message
        raise CallError(Diagnostic(problem, Place(os.fspath(path))))


def _read(file: IO[bytes]) -> Artifact:
    try:
        with zipfile.ZipFile(file) as archive:
            is_unsealed = _SEAL not in archive.namelist() and _MANIFEST in archive.namelist()
            version, _, digest = ("0" if is_unsealed else archive.read(_SEAL).decode()).partition(" ")
            if int(version) != abi.VERSION:
                raise Fault("another version made this artifact; compile the program again")
            if digest != _digest(archive):
                raise ValueError("its contents have changed since it was saved")
            return _artifact(json.loads(archive.read(_MANIFEST)), archive)
    except _DAMAGE as error:
        raise Fault(f"this is not an artifact, or it is damaged: {str(error) or 'it is cut off'}") from None


def _digest(archive: zipfile.ZipFile) -> str:
    """The checksums of a zip file show damage. This shows a member that was edited, replaced or dropped."""
    members = sorted((each.filename, each.file_size, each.CRC) for each in archive.infolist() if each.filename != _SEAL)
    return hashlib.sha256(repr(members).encode()).hexdigest()


def _plain(value: Diagnostic | Port) -> dict[str, Any]:
    if isinstance(value, Diagnostic):
        return asdict(value)
    return {**vars(value), "kind": value.kind.name, "element": value.element and value.element.name}


def _artifact(manifest: dict[str, Any], archive: zipfile.ZipFile) -> Artifact:
    return Artifact(
        manifest["triple"],
        manifest["features"],
        {name: Code(archive.read(f"{name}.o"), *map(tuple, names)) for name, names in manifest["code"].items()},
        {name: _function(*fields) for name, fields in manifest["functions"].items()},
        {name: np.frombuffer(archive.read(f"{name}.bin"), np.uint8) for name in manifest["constants"]},
        {name: GlobalUse(type and _types([type])[0], *rest) for name, (type, *rest) in manifest["globals"].items()},
        {
            name: Interface(function, tuple(map(_port, arguments)), tuple(map(_port, results)), declaration)
            for name, (function, arguments, results, declaration) in manifest["interfaces"].items()
        },
        manifest["initializer"],
    )


def _function(symbol: str, inputs: Any, outputs: Any, environment: Any, sites: Any, *flags: bool) -> CompiledFunction:
    references = tuple(Reference(Referent(referent), name) for referent, name in environment)
    table = tuple(
        Site(SiteKind(kind), _diagnostic(**error), _types(operands), _types(results), tuple(known))
        for kind, error, operands, results, known in sites
    )
    return CompiledFunction(symbol, _types(inputs), _types(outputs), references, table, *flags)


def _types(pairs: Any) -> tuple[SlotType, ...]:
    return tuple(SlotType(SlotKind(kind), element) for kind, element in pairs)


def _diagnostic(message: str, place: Any, severity: Any, notes: Any) -> Diagnostic:
    return Diagnostic(message, place and Place(**place), severity, tuple(_diagnostic(**each) for each in notes))


def _port(fields: dict[str, Any]) -> Port:
    shapes = {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
    element = fields["element"] and element_named(fields["element"])
    return replace(Port(**fields), kind=Kind[fields["kind"]], element=element, **shapes)
