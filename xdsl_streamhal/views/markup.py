"""What all views share: the style sheet, escaping, and highlighted IR."""

from __future__ import annotations

import html
import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

MAX_LINE_LENGTH = 600
"""Longer lines hold constants, and are cut."""

_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff\ufffe\uffff]")
TOKEN_KINDS = {
    "comment": r"//.*",
    "string": r'"(?:[^"\\]|\\.)*"?',
    "value": r"[%^][\w$.#-]+",
    "symbol": r"@[\w$.]+",
    "type": r"[!#][\w$.]+|\b(?:[su]?i\d+|b?f\d+\w*|index|tensor|memref|vector|complex)\b(?!\.)",
    "op": r"\b[a-z_]\w*(?:\.\w+)+",
    "number": r"(?<![\w.])-?(?:0x[\da-fA-F]+|\d+\.?\d*(?:[eE][+-]?\d+)?)",
}
"""The explorer's script uses them too."""
_TOKEN = re.compile("|".join([*(f"(?P<{kind}>{form})" for kind, form in TOKEN_KINDS.items()), r"\w+|."]), re.DOTALL)


def escape(text: object) -> str:
    """Safe as the content of an element and as a quoted attribute, in HTML and in SVG."""
    return html.escape(_CONTROL_CHARACTER.sub("\ufffd", str(text)))


@cache
def asset(name: str) -> str:
    return (files("xdsl_streamhal.views") / name).read_text("utf-8")


def highlighted(line: str) -> str:
    cut = "…" * (len(line) > MAX_LINE_LENGTH)
    tokens = _TOKEN.finditer(line[:MAX_LINE_LENGTH])
    return (
        "".join(
            f'<span class="{each.lastgroup}">{escape(each[0])}</span>' if each.lastgroup else escape(each[0])
            for each in tokens
        )
        + cut
    )


@dataclass(frozen=True, repr=False)
class Html:
    """A fragment that a notebook shows, with the text that a terminal shows in its place."""

    body: str
    text: str

    def _repr_html_(self) -> str:
        # The two further classes keep MathJax away from the `$` in symbol names.
        return (
            f'<div class="streamhal tex2jax_ignore mathjax_ignore"><style>{asset("theme.css")}</style>{self.body}</div>'
        )

    def __repr__(self) -> str:
        return self.text


@dataclass(frozen=True, repr=False)
class Svg:
    body: str
    width: float
    height: float
    title: str

    def _repr_svg_(self) -> str:
        size = f'width="{self.width:.0f}" height="{self.height:.0f}"'
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" class="streamhal" role="img" {size} '
            f'aria-label="{escape(self.title)}" '
            f'viewBox="0 0 {self.width:.0f} {self.height:.0f}"><style>{asset("theme.css")}</style>'
            f'<rect class="backdrop" {size}/>{self.body}</svg>'
        )

    def __str__(self) -> str:
        return self._repr_svg_()

    def __repr__(self) -> str:
        return f"<picture: {self.title}>"
