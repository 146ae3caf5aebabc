"""Recognising IR that IREE prints before linalg, or after the stream phase."""

from __future__ import annotations

import re

_EARLIER = re.compile(r"(?<![\w.@%#])(?:torch|torch_c|stablehlo|vhlo|chlo|tosa|tm_tensor|ml_program)\.[a-z]")
_LATER = re.compile(
    r"(?<![\w.@%#])(?:vm|hal\.executable\.(?:create|lookup)|hal\.command_buffer|hal\.device\.queue|hal_loader)[. ]"
)
_STREAM = re.compile(r"(?<![\w.@%#])stream\.(?!affinity|topology)[a-z]")

THREAD_OPS = frozenset(
    f"gpu.{name}"
    for name in (
        "ballot",
        "block_dim",
        "global_id",
        "lane_id",
        "num_subgroups",
        "shuffle",
        "subgroup_id",
        "subgroup_reduce",
        "subgroup_size",
        "thread_id",
    )
)
"""The ops that mark the code of a single GPU thread."""


def advice_on_phase(text: str) -> str | None:
    """What to do about IR, or about an op's name, that belongs to another part of the compiler."""
    if text.startswith("csl_stencil."):
        return "it runs on --target=wafer"
    if text in THREAD_OPS:
        return "this is the code of one GPU thread; run it with --target=simt"
    if _STREAM.search(text):
        return None
    if _EARLIER.search(text):
        return "this is a front end's dialect; the extra 'iree' imports a program in it as linalg"
    if _LATER.search(text):
        return "this IR is from after the stream phase; `iree-compile --compile-to=stream` gives a usable file"
    return None
