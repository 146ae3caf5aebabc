"""Values on the command line, as `iree-run-module` takes them: IREE's text notation, `.npy` files and raw files."""

from __future__ import annotations

import contextlib
import math
import tokenize
import warnings
from collections.abc import Iterator, Sequence
from io import BufferedReader, BytesIO
from typing import Any

import numpy as np

from xdsl_streamhal.data.elements import Array, Element, as_signless
from xdsl_streamhal.data.host_arrays import Null, for_caller, with_own_dtype
from xdsl_streamhal.data.notation import parse_type, parse_value
from xdsl_streamhal.diagnostics import CallError, Diagnostic, Place

IGNORED = ("(ignored)", "(null)")
_MOST_HEADER_BYTES = 1 << 16


def read_values(flag: str, texts: Sequence[str], may_ignore: bool = False) -> list[Any]:
    """The values of a repeated flag; `*FILE` gives several. An ignored one is None."""
    values: list[Any] = []
    with contextlib.ExitStack() as stack:
        files = _Files(stack)
        for text in map(str.strip, texts):
            try:
                values += [None if may_ignore else Null.NULL] if text in IGNORED else _values(text, files)
            except ValueError as error:
                advice = "; a file is given as @FILE" if text.endswith(".npy") else ""
                raise CallError(f"bad value for {flag}: {error}{advice}") from None
            except MemoryError:
                raise CallError(f"bad value for {flag}: it needs more memory than there is") from None
        files.check_all_used()
    return values


def _values(text: str, files: _Files) -> list[Any]:
    if _names_file(text) or text.startswith("*"):
        return files.arrays(text)
    described, _, contents = text.removeprefix("&").partition("=")
    is_storage, is_raw = text.startswith("&"), _names_file(contents)
    value = files.raw(contents, *parse_type(described)) if is_raw else parse_value(text.removeprefix("&"))
    if not is_storage and not isinstance(value, np.ndarray):
        return [value]
    array, (_, element) = np.asarray(value), parse_type(described)
    return [element.encode(as_signless(array, element)) if is_storage else with_own_dtype(array, element)]


def _names_file(text: str) -> bool:
    if text.startswith("+"):
        with contextlib.suppress(ValueError):
            complex(text.replace(",", " ").split()[0])
            return False
    return text.startswith(("@", "+"))


class _Files:
    """`@FILE` reads from the start; `+FILE` and `*FILE` go on where the last value ended."""

    def __init__(self, stack: contextlib.ExitStack) -> None:
        self._stack = stack
        self._open: dict[str, BufferedReader] = {}
        self._raw_ends: dict[str, int] = {}

    @contextlib.contextmanager
    def _reading(self, text: str) -> Iterator[BufferedReader]:
        if not (path := text[1:]):
            raise ValueError(f"'{text}' is not followed by the name of a file")
        try:
            if path not in self._open:
                self._open[path] = self._stack.enter_context(open(path, "rb"))  # noqa: SIM115
            elif text.startswith("@"):
                self._open[path].seek(0)
            with warnings.catch_warnings(action="ignore"):
                yield self._open[path]
        except OSError as error:
            raise _unreadable(path, error.strerror or error) from None
        except MemoryError:
            raise _unreadable(path, "it asks for more memory than there is") from None
        except (ValueError, EOFError, SyntaxError, TypeError, OverflowError, tokenize.TokenError) as error:
            is_pickled = "allow_pickle=False" in str(error)
            raise _unreadable(
                path, "it holds pickled Python objects, which are refused" if is_pickled else error
            ) from None

    def arrays(self, text: str) -> list[Array]:
        with self._reading(text) as file:
            arrays = [] if text.startswith("*") else [_next_array(file)]
            while text.startswith("*") and file.peek(1):
                arrays.append(_next_array(file))
            return arrays

    def raw(self, text: str, shape: tuple[int, ...], element: Element) -> Array:
        """The elements' bytes and nothing else, packed as in a buffer."""
        count = int(np.prod(shape))
        with self._reading(text) as file:
            start = 0 if text.startswith("@") or not file.seekable() else file.tell()
            data = np.empty(element.byte_length(count), np.uint8)
            if (size := file.readinto(data.data)) < data.size:
                raise ValueError(f"it has {start + size} bytes instead of {start + data.size}")
            if file.seekable():
                self._raw_ends[text[1:]] = max(self._raw_ends.get(text[1:], 0), file.tell())
        return for_caller(element.decode(data, count), element).reshape(shape)

    def check_all_used(self) -> None:
        """Bytes that are left over mean another type or shape than the one that was named."""
        for path, end in self._raw_ends.items():
            if (size := self._open[path].seek(0, 2)) > end:
                raise _unreadable(path, f"it has {size} bytes instead of {end}")


def _next_array(file: BufferedReader) -> Array:
    start = file.peek(1)[: len(np.lib.format.MAGIC_PREFIX)]
    if not start:
        raise ValueError("it has no further array" if file.seekable() and file.tell() else "it is empty")
    if start.startswith(b"PK"):
        raise ValueError("this is an .npz archive; save each array with numpy.save")
    if not np.lib.format.MAGIC_PREFIX.startswith(start):
        raise ValueError("this is not an .npy file; raw bytes need their type, as in 2x3xf32=@FILE")
    if file.seekable():
        _check_length(file)
    return np.lib.format.read_array(file, allow_pickle=False)


def _check_length(file: BufferedReader) -> None:
    """numpy allocates whatever the file claims, for the header as for the array."""
    start, head, npy = file.tell(), BytesIO(file.read(_MOST_HEADER_BYTES)), np.lib.format
    shape, _, dtype = (npy.read_array_header_1_0 if npy.read_magic(head) == (1, 0) else npy.read_array_header_2_0)(head)
    needed = start + head.tell() + math.prod(shape) * dtype.itemsize
    if min(shape, default=0) < 0:
        raise ValueError(f"its shape {list(shape)} has a negative size")
    if (size := file.seek(0, 2)) < needed and not dtype.hasobject:
        raise ValueError(f"it has {size} bytes instead of {needed}")
    file.seek(start)


def _unreadable(path: str, cause: object) -> CallError:
    return CallError(Diagnostic(f"cannot read the array: {cause}", Place(path)))
