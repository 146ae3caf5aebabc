"""Reading programs from wherever and however users keep them, and writing files whole or not at all."""

from __future__ import annotations

import gzip
import io
import json
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

from xdsl_streamhal.diagnostics import CallError, Diagnostic, IRError, Place, StreamHalError

MAX_SOURCE_BYTES = 4 << 30
"""The largest input, after unpacking. Weights beyond this belong in a parameter archive."""

SPLIT_MARKER = re.compile(r"^[ \t]*// -----(?!-)", re.MULTILINE)
"""Where `--split-input-file` cuts."""

COMPILER_MESSAGE = r'(?![\s/])(?:loc\(.*\): |(?:(?! //)[^"\n]){1,1000}?: )?(?:error|warning|note|remark): '
"""How a line starts that a compiler prints between its dumps."""

_READ_STEP = 1 << 24
_BLOCK_CHARACTERS = 1 << 20
_GZIP_MAGIC = b"\x1f\x8b"
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[mK]")
_HEAD_BYTES = 512
_NO_PROGRAMS = {
    rb"PK\x03\x04.{26}[\w .-]+/data\.pkl|\x80[\x02-\x05]": "a PyTorch file or a pickle; export the model as ONNX",
    rb"PK\x03\x04|.{7}\0IREE": "a zip archive or a compiled module, not IR; give the model or the MLIR it comes from",
    rb"BZh\d|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|.{257}ustar[\0 ][0 ][0\0]": "packed; unpack it first",
    rb"IRPA|GGUF|.{4}\0\0\0\0\{": "a parameter archive, not IR; give it with --parameters",
    rb".{3}\0ORTM": "a model in ONNX Runtime's own format; give the .onnx file that it was made from",
    rb".{3}\0TFL3|\x89HDF": "a model of TensorFlow Lite or Keras; convert it to ONNX",
    rb'[{<]?\s*"?ir_?[vV]ersion"?:': "an ONNX model as text; `onnx.load` and `onnx.save` make a binary file of it",
    rb"(?i)\s*<(!doctype|html|\?xml)": "a web page, so perhaps a download has failed",
    rb"version https://git-lfs": "only a pointer of Git LFS; `git lfs pull` fetches the file",
}
"""How files start that are given by mistake, and what they are."""
_DUMP_HEADER = "// -----// IR Dump "
_COMPILER_MESSAGES = re.compile(rf"^{COMPILER_MESSAGE}.*(?:\n(?!{_DUMP_HEADER}).*)*", re.MULTILINE)


@dataclass(frozen=True)
class Source:
    """IR text, and where it came from."""

    text: str
    name: str = "<string>"
    line_offset: int = 0
    """The number of lines before this text in its file."""

    def part(self, start: int, end: int, line_offset: int) -> Source:
        return Source(self.text[start:end], self.name, self.line_offset + line_offset)

    def split(self, separator: re.Pattern[str]) -> list[Source]:
        """The parts before and from each match of `separator`, which is left in as a comment."""
        starts = [0, *(match.start() for match in separator.finditer(self.text))]
        parts, lines = [], 0
        for start, end in zip(starts, [*starts[1:], len(self.text)], strict=True):
            parts.append(self.part(start, end, lines))
            lines += self.text.count("\n", start, end)
        return parts


@dataclass(frozen=True)
class Binary:
    """A program that is not text. A file of its own is not read until somebody needs it."""

    format: Literal["onnx", "bytecode"]
    name: str
    folder: Path | None
    """That of the file, unless it is standard input."""
    open: Callable[[], io.BufferedReader | io.BytesIO]


def read_source(path: str | os.PathLike[str]) -> Source:
    """The text of a file, or of standard input for `-`. It may be gzipped and in any Unicode encoding."""
    if isinstance(given := read_input(path), Binary):
        raise IRError(Diagnostic("this is a binary file, where text is needed", Place(given.name, 1, 1)))
    return given


def read_input(path: str | os.PathLike[str]) -> Source | Binary:
    """Like `read_source`, but the file may be an ONNX model or MLIR bytecode too."""
    name, folder = ("<stdin>", None) if path == "-" else (os.fspath(path), Path(path).parent)
    with _reading(name):
        if path == "-":
            data = _read_unpacked(sys.stdin.buffer, name)
        else:
            with open(path, "rb") as file:
                _check_size(os.fstat(file.fileno()).st_size, name)
                if os.path.isfile(path) and (format := _binary_format(file.peek(_HEAD_BYTES), name)):
                    return Binary(format, name, folder, lambda: open(path, "rb"))
                data = _read_unpacked(file, name)
    if format := _binary_format(data, name):
        return Binary(format, name, folder, lambda: io.BytesIO(data))
    return Source(clean_text(_decode(data, name)), name)


def text_blocks(path: str | os.PathLike[str]) -> Iterator[str]:
    """The text of a file of any size, in blocks of whole lines. A byte that is no character reads as U+FFFD."""
    with _reading(os.fspath(path)), open(path, "rb") as file:
        unpacked = gzip.GzipFile(fileobj=file) if file.peek(_HEAD_BYTES).startswith(_GZIP_MAGIC) else file
        _refuse_what_is_no_program(head := unpacked.peek(_HEAD_BYTES), os.fspath(path))
        encoding = json.detect_encoding(head)
        with io.TextIOWrapper(unpacked, encoding, "replace", newline="\n") as text:
            while block := text.read(_BLOCK_CHARACTERS):
                yield clean_text(block + text.readline())


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise IRError(Diagnostic(f"damaged gzip file: {error}", Place(name))) from None
    except MemoryError:
        raise IRError(Diagnostic("the input does not fit in memory", Place(name))) from None
    except OSError as error:
        raise CallError(Diagnostic(f"cannot read the file: {error.strerror}", Place(name))) from None


def clean_text(text: str) -> str:
    """The text without what terminals and Windows add to it."""
    if "\x1b" in text:
        text = _COLOUR_CODE.sub("", text)
    if "\r" in text:
        text = re.sub(r"\r+\n?", "\n", text)
    return text.removeprefix("\ufeff").removesuffix("\x1a")


def without_compiler_messages(text: str) -> str:
    """A compiler's standard error has its messages between its dumps. Their lines are left empty."""
    if _DUMP_HEADER not in text:
        return text
    return _COMPILER_MESSAGES.sub(lambda found: "\n" * found[0].count("\n"), text)


def _read_unpacked(file: IO[bytes], name: str) -> bytearray:
    data = _read_limited(file.read, name)
    if data.startswith(_GZIP_MAGIC):
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as unpacked:
            return _read_limited(unpacked.read, name)
    return data


def _read_limited(read: Callable[[int], bytes], name: str) -> bytearray:
    data = bytearray()
    while step := read(_READ_STEP):
        data += step
        _check_size(len(data), name)
    return data


def _check_size(size: int, name: str) -> None:
    if size > MAX_SOURCE_BYTES:
        raise IRError(Diagnostic(f"the input is larger than the limit of {MAX_SOURCE_BYTES} bytes", Place(name)))


def _binary_format(data: bytes | bytearray, name: str) -> Literal["onnx", "bytecode"] | None:
    """Of a program. Other files that are known to be none are refused."""
    if data.startswith(b"ML\xefR"):
        return "bytecode"
    _refuse_what_is_no_program(data, name)
    # A model starts with the field of its IR version.
    is_model = data.startswith(b"\x08") or (name.lower().endswith(".onnx") and not data.startswith(_GZIP_MAGIC))
    return "onnx" if is_model else None


def _refuse_what_is_no_program(data: bytes | bytearray, name: str) -> None:
    if what := next((what for start, what in _NO_PROGRAMS.items() if re.match(start, data, re.DOTALL)), None):
        raise IRError(Diagnostic(f"this is {what}", Place(name, 1, 1)))


def _decode(data: bytearray, name: str) -> str:
    try:
        # JSON's rule holds for IR too: it is Unicode, and starts with a byte-order mark or an ASCII character.
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        lines = error.object[: error.start].decode(error.encoding).split("\n")
        byte, encoding = error.object[error.start], error.encoding.upper()
        message = f"byte 0x{byte:02x} is not valid {encoding}; save the file as UTF-8 text"
        raise IRError(Diagnostic(message, Place(name, len(lines), len(lines[-1]) + 1))) from None


def write_files(writers: Mapping[Path, Callable[[IO[bytes]], object]]) -> None:
    """Writes all the files or none. Each is filled under another name and moved into place once all are complete."""
    pending: dict[Path, Path] = {}
    path = Path()
    try:
        for path, write in writers.items():
            if path.exists() and not path.is_file():
                destination = path  # A device or a pipe cannot be replaced; a folder fails to open.
            else:
                final = path.resolve()
                destination = final.with_name(f".streamhal-{os.getpid()}-{len(pending)}.part")
                pending[destination] = final
            with open(destination, "wb") as file:
                write(file)
        for destination, path in pending.items():
            if path.exists():
                destination.chmod(path.stat().st_mode)
            os.replace(destination, path)
    except OSError as error:
        raise StreamHalError(
            Diagnostic(f"cannot write the file: {error.strerror or error}", Place(str(path)))
        ) from None
    finally:
        for destination in pending:
            if destination.exists():
                destination.unlink()
