"""Arrays on the command line: `.npy` files and IREE's text notation."""

from __future__ import annotations

import tokenize
import warnings
from typing import Any

import numpy as np

from xdsl_streamhal.diagnostics import CallError, Diagnostic, Place
from xdsl_streamhal.interpreter.elements import Array
from xdsl_streamhal.interpreter.notation import parse_value


def read_value(flag: str, text: str) -> Any:
    if text.startswith("@"):
        return _read_file(text[1:])
    described, _, path = text.partition("=@")
    try:
        value = parse_value(described if path else text)
        return _read_raw(path, np.asarray(value)) if path else value
    except ValueError as error:
        advice = "; a file is given as @FILE" if text.endswith(".npy") else ""
        raise CallError(f"bad value for {flag}: {error}{advice}") from None


def _unreadable(path: str, cause: object) -> CallError:
    return CallError(Diagnostic(f"cannot read the array: {cause}", Place(path)))


def _read_file(path: str) -> Array:
    try:
        with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):
            start = file.peek(len(np.lib.format.MAGIC_PREFIX))
            if start.startswith(b"PK"):
                raise ValueError("this is an .npz archive; save each array with numpy.save")
            if not start.startswith(np.lib.format.MAGIC_PREFIX):
                raise ValueError("this is not an .npy file")
            return np.lib.format.read_array(file, allow_pickle=False)
    except OSError as error:
        raise _unreadable(path, error.strerror or error) from None
    except MemoryError:
        raise _unreadable(path, "its header asks for more memory than there is") from None
    except (ValueError, EOFError, SyntaxError, TypeError, OverflowError, tokenize.TokenError) as error:
        cause = "it holds pickled Python objects, which are refused" if "allow_pickle=False" in str(error) else error
        raise _unreadable(path, cause) from None


def _read_raw(path: str, like: Array) -> Array:
    """`2x3xf32=@a.bin`: the elements' bytes and nothing else."""
    try:
        data = np.fromfile(path, np.uint8)
    except OSError as error:
        raise _unreadable(path, error.strerror or error) from None
    if data.size != like.nbytes:
        raise _unreadable(path, f"it has {data.size} bytes instead of {like.nbytes}")
    return data.view(like.dtype).reshape(like.shape)
