"""Recognising IR that IREE prints before the stream phase, or after it."""

from __future__ import annotations

import re

_EARLIER = re.compile(
    r"(?<![\w.@%#])(?:flow|hal\.tensor|torch|torch_c|stablehlo|vhlo|chlo|mhlo|tosa|tm_tensor|ml_program)\.[a-z]"
)
_LATER = re.compile(r"(?<![\w.@%#])(?:vm|hal\.executable|hal\.command_buffer|hal\.device\.queue|hal_loader)[. ]")
_STREAM = re.compile(r"(?<![\w.@%#])stream\.(?!affinity|topology)[a-z]")


def advice_on_phase(text: str) -> str | None:
    """What to do about IR, or about an op's name, that belongs to another part of the compiler."""
    when = (
        None
        if _STREAM.search(text)
        else "before"
        if _EARLIER.search(text)
        else "after"
        if _LATER.search(text)
        else None
    )
    return when and f"this IR is from {when} the stream phase; `iree-compile --compile-to=stream` gives a usable file"
