"""The enumerations that choose a named op's scalar functions."""

from typing import ClassVar

from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from xdsl_streamhal.upstream.linalg.scalars import ARITY


class _KeywordAttribute(Data[str]):
    KEYWORDS: ClassVar[tuple[str, ...]]

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        with parser.in_angle_brackets():
            return parser.parse_keyword_in(cls.KEYWORDS)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


@irdl_attr_definition
class TypeFnAttr(_KeywordAttribute):
    """How inputs are converted to the type of the output."""

    name = "linalg.type_fn"
    KEYWORDS: ClassVar[tuple[str, ...]] = ("cast_signed", "cast_unsigned")


@irdl_attr_definition
class ElementwiseKindAttr(_KeywordAttribute):
    """The function that a `linalg.elementwise` applies."""

    name = "linalg.elementwise_kind"
    KEYWORDS: ClassVar[tuple[str, ...]] = tuple(ARITY)
