"""The 32-bit codes by which a buffer view names its element type: a class in the top byte, the width in the lowest."""

from __future__ import annotations

from xdsl_streamhal.interpreter.elements import Element, element_named

DENSE_ROW_MAJOR = 1

_OPAQUE, _SIGNLESS, _SIGNED, _UNSIGNED, _BOOLEAN = 0x00, 0x10, 0x11, 0x12, 0x13
_INTEGER_PREFIXES = {_SIGNLESS: "i", _SIGNED: "si", _UNSIGNED: "ui"}
_NAMED = {
    "i1": (_BOOLEAN, 8),
    "index": (_SIGNLESS, 64),
    "f16": (0x21, 16),
    "f32": (0x21, 32),
    "f64": (0x21, 64),
    "bf16": (0x22, 16),
    "complex<f32>": (0x23, 64),
    "complex<f64>": (0x23, 128),
    "f8E5M2": (0x24, 8),
    "f8E4M3FN": (0x25, 8),
    "f8E5M2FNUZ": (0x26, 8),
    "f8E4M3FNUZ": (0x27, 8),
    "f8E8M0FNU": (0x28, 8),
}
_NAMES = {parts: name for name, parts in _NAMED.items() if name != "index"}


def _parts(code: int) -> tuple[int, int]:
    return (code >> 24) & 0xFF, code & 0xFF


def code_of(element: Element) -> int:
    prefix = element.name.rstrip("0123456789")
    kind = next((kind for kind, known in _INTEGER_PREFIXES.items() if known == prefix), _OPAQUE)
    kind, bits = _NAMED.get(element.name, (kind, element.bits))
    return kind << 24 | bits


def element_of_code(code: int) -> Element | None:
    """The element type of a code. Opaque elements are given as unsigned integers."""
    kind, bits = _parts(code)
    prefix = "ui" if kind == _OPAQUE else _INTEGER_PREFIXES.get(kind)
    return element_named(f"{prefix}{bits}" if prefix else _NAMES.get((kind, bits), ""))


def is_opaque(code: int) -> bool:
    return _parts(code)[0] == _OPAQUE


def are_compatible(actual: int, expected: int) -> bool:
    """Whether elements of one code may be read as another. Integers are signless, and opaque elements fit all."""
    (actual_kind, actual_bits), (expected_kind, expected_bits) = _parts(actual), _parts(expected)
    both_integers = actual_kind & 0xF0 == expected_kind & 0xF0 == _SIGNLESS
    return actual_bits == expected_bits and (actual_kind == expected_kind or both_integers or is_opaque(expected))
