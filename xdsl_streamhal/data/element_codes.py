"""Between elements and the codes by which buffer views name them."""

from __future__ import annotations

from xdsl_streamhal.data.elements import Element, element_named
from xdsl_streamhal.dialects.common import element_codes
from xdsl_streamhal.dialects.common.element_codes import DENSE_ROW_MAJOR, are_compatible, is_opaque

__all__ = ["DENSE_ROW_MAJOR", "are_compatible", "code_of", "element_of_code", "is_opaque"]


def code_of(element: Element) -> int:
    return element_codes.code_of("i64" if element.name == "index" else element.name, element.bits)


def element_of_code(code: int) -> Element | None:
    return element_named(element_codes.name_of(code))
