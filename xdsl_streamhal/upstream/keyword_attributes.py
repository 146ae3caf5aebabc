"""Attributes that hold one of a few keywords: `#gpu.address_space<workgroup>`."""

from typing import ClassVar

from xdsl.ir import Data
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException


class KeywordAttr(Data[str]):
    KEYWORDS: ClassVar[tuple[str, ...]]

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        with parser.in_angle_brackets():
            return parser.parse_identifier()

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")

    def verify(self) -> None:
        if self.data not in self.KEYWORDS:
            raise VerifyException(f"expected one of {', '.join(self.KEYWORDS)}, but got '{self.data}'")
