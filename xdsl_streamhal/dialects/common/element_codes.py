"""The 32-bit codes by which a buffer view names its element type: a class in the top byte, the width in the lowest."""

from __future__ import annotations

DENSE_ROW_MAJOR = 1
"""The code of the encoding that tensors have unless they say otherwise."""

_OPAQUE, _SIGNLESS, _SIGNED, _UNSIGNED, _BOOLEAN = 0x00, 0x10, 0x11, 0x12, 0x13
_INTEGER_PREFIXES = {_SIGNLESS: "i", _SIGNED: "si", _UNSIGNED: "ui"}
_INTEGER_KINDS = {prefix: kind for kind, prefix in _INTEGER_PREFIXES.items()}
_NAMED = {
    "i1": (_BOOLEAN, 8),
    "f16": (0x21, 16),
    "f32": (0x21, 32),
    "f64": (0x21, 64),
    "f128": (0x21, 128),
    "bf16": (0x22, 16),
    "complex<f16>": (0x23, 32),
    "complex<f32>": (0x23, 64),
    "complex<f64>": (0x23, 128),
    "f8E5M2": (0x24, 8),
    "f8E4M3FN": (0x25, 8),
    "f8E5M2FNUZ": (0x26, 8),
    "f8E4M3FNUZ": (0x27, 8),
    "f8E8M0FNU": (0x28, 8),
}
_NAMES = {parts: name for name, parts in _NAMED.items()}


def _parts(code: int) -> tuple[int, int]:
    return (code >> 24) & 0xFF, code & 0xFF


def code_of(name: str, opaque_bits: int | None = None) -> int:
    """The code of a type, by its name. One that has none is opaque if its width is given, and else a ValueError."""
    prefix = name.rstrip("0123456789")
    if name in _NAMED:
        kind, bits = _NAMED[name]
    elif prefix in _INTEGER_KINDS:
        kind, bits = _INTEGER_KINDS[prefix], int(name.removeprefix(prefix))
    elif opaque_bits is not None:
        kind, bits = _OPAQUE, opaque_bits
    else:
        raise ValueError(f"the HAL has no code for the element type {name}")
    return kind << 24 | bits


def name_of(code: int) -> str:
    """The type of a code, or the empty string. Opaque elements are given as unsigned integers."""
    kind, bits = _parts(code)
    prefix = "ui" if kind == _OPAQUE else _INTEGER_PREFIXES.get(kind)
    return f"{prefix}{bits}" if prefix else _NAMES.get((kind, bits), "")


def is_opaque(code: int) -> bool:
    return _parts(code)[0] == _OPAQUE


def are_compatible(actual: int, expected: int) -> bool:
    """Whether elements of one code may be read as another. Integers are signless, and opaque elements fit all."""
    (actual_kind, actual_bits), (expected_kind, expected_bits) = _parts(actual), _parts(expected)
    both_integers = actual_kind & 0xF0 == expected_kind & 0xF0 == _SIGNLESS
    return actual_bits == expected_bits and (actual_kind == expected_kind or both_integers or is_opaque(expected))
