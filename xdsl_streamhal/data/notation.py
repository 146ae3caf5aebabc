"""Arrays as IREE's tools write them: `2x3xf32=[1 2 3][4 5 6]`."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import IO, Any

import numpy as np

from xdsl_streamhal.data.allocation import MAX_ALLOCATION_BYTES
from xdsl_streamhal.data.elements import Array, Element, describe, element_named, element_of_dtype
from xdsl_streamhal.data.host_arrays import for_caller

MAX_PRINTED_ELEMENTS = 1024
"""As in `iree-run-module`."""

_ALIASES = {"bool": "i1", "cf64": "complex<f32>", "cf128": "complex<f64>"}
_TYPED = re.compile(r"((?:\d{1,19}\s*x\s*)*)(\S+)")
_OCTAL = re.compile(r"[+-]?0+[1-7][0-7]+")
_DECIMAL_COMMA = re.compile(r"\d,\d")


def format_array(array: Array, element: Element | None = None, limit: int = MAX_PRINTED_ELEMENTS) -> str:
    element = element or element_of_dtype(array.dtype)
    remaining = limit

    def format_rows(rows: Array) -> str:
        nonlocal remaining
        if rows.ndim <= 1:
            shown = rows.reshape(-1)[: max(remaining, 0)]
            remaining -= rows.size
            return " ".join(map(_format_number, shown)) + ("..." if shown.size < rows.size else "")
        parts = []
        for row in rows:
            if remaining <= 0:
                return "".join(parts) + "[...]"
            parts.append(f"[{format_rows(row)}]")
        return "".join(parts)

    return f"{describe(array.shape, element)}={format_rows(array) if array.size else ''}"


def _format_number(number: Any) -> str:
    if number.dtype.kind == "b":
        return f"{int(number):02}"
    if number.dtype.kind == "c":
        return f"{number.real:G}{number.imag:+G}j"
    return str(number) if number.dtype.kind in "iu" else f"{float(number):G}"


def array_writer(array: Any) -> Callable[[IO[bytes]], object]:
    """Writes the array as an `.npy` file."""
    return lambda file: np.lib.format.write_array(file, np.asarray(array), allow_pickle=False)


def _tidied(text: str) -> str:
    """Text pasted from a document or typed in another shell brings typographic spaces, signs and quotes."""
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-").replace("\u00d7", "x")
    return text.strip().strip("\ufeff\"'\u201c\u201d\u2018\u2019").strip()


def _element_in(match: re.Match[str] | None) -> Element | None:
    return element_named(_ALIASES.get(match[2], match[2])) if match else None


def parse_type(text: str) -> tuple[tuple[int, ...], Element]:
    """The shape and the element of `2x3xf32`. Raises ValueError with the cause."""
    match = _TYPED.fullmatch(_tidied(text))
    if match is None or (element := _element_in(match)) is None:
        raise ValueError(f"'{text}' is not a shape and an element type such as 2x3xf32")
    shape = tuple(int(size) for size in re.findall(r"\d+", match[1]))
    if math.prod(max(size, 1) for size in shape) * element.dtype.itemsize > MAX_ALLOCATION_BYTES:
        raise ValueError(f"{describe(shape, element)} is larger than the limit of {MAX_ALLOCATION_BYTES} bytes")
    return shape, element


def parse_value(text: str) -> Array | int | float | complex:
    """An array for `2xf32=1 2`, `2xf32=1` or `2xf32`, or a plain number. Raises ValueError with the cause."""
    described, equals, contents = _tidied(text).partition("=")
    if not equals and _element_in(_TYPED.fullmatch(described)) is None:
        return _parse_number(described)
    shape, element = parse_type(described)
    words = _words(contents, element)
    if (decoded := _hexadecimal_elements(words, shape, element)) is not None:
        return for_caller(decoded, element).reshape(shape)
    if element.kind == "integer" and (octal := next(filter(_OCTAL.fullmatch, words), None)):
        raise ValueError(f"'{octal[:40]}' is octal to IREE's tools; write it without the leading zero")
    numbers = [_parse_number(word) for word in words] or [0]
    if len(numbers) not in (1, math.prod(shape)):
        raise ValueError(f"{describe(shape, element)} needs 1 or {math.prod(shape)} values, but has {len(numbers)}")
    values = for_caller(np.array([exact_scalar(number, element) for number in numbers]), element)
    return np.full(shape, values[0]) if len(numbers) == 1 else values.reshape(shape)


def _hexadecimal_elements(words: Sequence[str], shape: tuple[int, ...], element: Element) -> Array | None:
    """IREE's tools take memory for packed and complex elements: a word for each byte or number, or one for all."""
    count, word_bytes = math.prod(shape), element.byte_length(1)
    word_count = element.byte_length(count) // word_bytes
    is_memory = element.kind == "complex" or element.is_packed
    are_bytes = all(re.fullmatch(rf"[0-9A-Fa-f]{{{2 * word_bytes}}}", word) for word in words)
    if not (words and is_memory and are_bytes and len(words) in (1, word_count)):
        return None
    word = words[0]
    if len(words) == 1 and element.kind == "integer" and word.isdecimal() and 10 <= int(word) < 1 << element.bits:
        if count == 1:
            return None
        raise ValueError(f"'{word}' is a hexadecimal byte to IREE's tools; write {int(word):#x} for the number")
    data = np.frombuffer(bytes.fromhex("".join(words)), np.uint8)
    return element.decode(np.tile(data, word_count // len(words)), count)


def _words(text: str, element: Element) -> list[str]:
    groups = re.split(r"[\[\]]", text)
    if element.kind != "integer" and any(
        _DECIMAL_COMMA.search(each) and re.search(r"\d\s+[-\d]", each) for each in groups
    ):
        raise ValueError("the values are separated by both commas and spaces; write decimals with a point")
    return [word for word in re.split(r"[\s,\[\]]+", text) if word]


def _parse_number(word: str) -> int | float | complex:
    if word.lower() in ("true", "false"):
        return int(word.lower() == "true")
    if word == "-0":
        return -0.0
    for parse in (int, float, complex, float.fromhex if "p" in word.lower() else lambda digits: int(digits, 0)):
        try:
            return parse(word)
        except (ValueError, OverflowError):
            continue
    raise ValueError(f"'{word[:40]}' is not a number")


def exact_scalar(number: int | float | complex, element: Element) -> Any:
    """A Python number as an element. Raises ValueError rather than wrap, truncate or overflow."""
    if element.kind == "integer":
        is_whole = isinstance(number, int) or (isinstance(number, float) and number.is_integer())
        fits = is_whole and -(1 << element.bits - 1) <= number.real < 1 << element.bits
    else:
        fits = element.kind == "complex" or not isinstance(number, complex)
    try:
        with np.errstate(all="ignore"):
            value = element.scalar(number if element.kind == "integer" else number * 1.0) if fits else None
            if value is not None and (np.isfinite(value) or not np.isfinite(number)):
                return value
    except (OverflowError, TypeError):
        pass
    raise ValueError(f"{str(number)[:40]} is not a value of type {element.name}")
