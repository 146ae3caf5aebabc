"""A subclass of xDSL's parser for large files of any origin. Each file here adds one concern to it."""

from xdsl.context import Context
from xdsl.parser import ParserState
from xdsl.utils.lexer import Input

from xdsl_streamhal.upstream.parser.lexer import IreeLexer, QuickTokens
from xdsl_streamhal.upstream.parser.limits import Limits
from xdsl_streamhal.upstream.parser.lines import RepeatedLines
from xdsl_streamhal.upstream.parser.resources import OwnResources
from xdsl_streamhal.upstream.parser.spellings import SharedSpellings
from xdsl_streamhal.upstream.registry import install


class IreeParser(QuickTokens, SharedSpellings, Limits, OwnResources, RepeatedLines):
    """Gives each op its position and each module its blobs, and refuses input past the limits.

    `line_offset` counts the lines of the file that precede the text.
    """

    def __init__(self, ctx: Context, text: str, name: str = "<unknown>", line_offset: int = 0) -> None:
        install()
        super().__init__(ctx, "", name)
        self._parser_state = ParserState(IreeLexer(Input(text, name)))
        self.line_offset = line_offset
