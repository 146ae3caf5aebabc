"""Strings, which are buffers of UTF-8."""

import re

from xdsl.dialects.builtin import IndexType, IntegerType, StringAttr
from xdsl.ir import SSAValue
from xdsl.irdl import operand_def, prop_def, result_def, traits_def, var_operand_def
from xdsl.traits import Pure

from xdsl_streamhal.dialects.common.constraints import INTEGER, STRING, instance_of
from xdsl_streamhal.dialects.common.effects import AllocatesResults, Reads
from xdsl_streamhal.dialects.common.operation import op_definition
from xdsl_streamhal.dialects.util.base import UtilOp
from xdsl_streamhal.dialects.util.types import BUFFER, BufferType

_TEMPLATE_PIECE = re.compile(r"\{\{|\}\}|\{([0-9]*)\}|[^{}]+|[{}]")


@op_definition
class StringFormatOp(UtilOp):
    """Fills the `{}` or `{0}` of a template with integers in decimal, and with strings."""

    name = "util.string.format"

    format = prop_def(STRING)
    args = var_operand_def(instance_of("an integer, index or buffer", IntegerType | IndexType | BufferType))
    result = result_def(BUFFER)

    traits = traits_def(AllocatesResults(), Reads("args"))
    assembly_format = "$format `(` $args `)` attr-dict `:` functional-type($args, $result)"

    def __init__(self, format: str, *args: SSAValue) -> None:
        super().__init__(operands=[args], result_types=[BufferType()], properties={"format": StringAttr(format)})

    def pieces(self) -> list[str | int]:
        """The template as literal text and positions in `args`."""
        pieces: list[str | int] = []
        sequential = explicit = 0
        for match in _TEMPLATE_PIECE.finditer(self.format.data):
            self.require(match[0] not in ("{", "}"), f"has an unmatched '{match[0]}' in its format")
            if match[1] is None:
                pieces.append(match[0][0] if match[0] in ("{{", "}}") else match[0])
            elif match[1]:
                pieces.append(int(match[1]))
                explicit += 1
            else:
                pieces.append(sequential)
                sequential += 1
        self.require(not (sequential and explicit), "mixes sequential and numbered placeholders")
        return pieces

    def verify_(self) -> None:
        positions = [piece for piece in self.pieces() if isinstance(piece, int)]
        self.require_count("arguments", self.args, max(positions, default=-1) + 1)


@op_definition
class StringItoaOp(UtilOp):
    """An unsigned integer in decimal."""

    name = "util.string.itoa"

    value = operand_def(INTEGER)
    result = result_def(BUFFER)

    traits = traits_def(Pure())
    assembly_format = "$value attr-dict `:` type($value) `->` type($result)"

    def __init__(self, value: SSAValue) -> None:
        super().__init__(operands=[value], result_types=[BufferType()])
