"""`dense_resource` blobs that belong to their module instead of the process, under any name."""

from collections.abc import Iterable

from xdsl.dialect_interfaces.op_asm import OpAsmDialectInterface
from xdsl.dialects.builtin import DenseResourceAttr, ShapedType
from xdsl.ir import Dialect
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.utils.mlir_lexer import MLIRTokenKind

from xdsl_streamhal.upstream.constants import ALIGNMENT_BYTES, Resource, resource_of
from xdsl_streamhal.upstream.core.dense import decode_hex, print_hex
from xdsl_streamhal.upstream.patching import method_of, side_table

_stock_parse_resource = Parser._parse_resource
_stock_print_metadata = Printer.print_metadata


def _parse_resource_name(parser: AttrParser) -> Resource:
    name = parser.parse_identifier_or_str_literal(" for resource handle")
    return side_table(parser, "_resources").setdefault(name, Resource(name))


@method_of(AttrParser)
def _parse_builtin_dense_resource_attr(self: AttrParser) -> DenseResourceAttr:
    with self.in_angle_brackets():
        resource = _parse_resource_name(self)
    self.parse_punctuation(":", " in dense_resource attribute")
    start, shaped = self.pos, self.parse_type()
    if not isinstance(shaped, ShapedType):
        self.raise_error(f"dense resource should have a shaped type, got: {shaped}", start)
    return DenseResourceAttr.from_params(resource.handle(), shaped)


@method_of(Parser)
def _parse_resource(self: Parser, dialect_name: str, interface: OpAsmDialectInterface) -> None:
    if dialect_name != "builtin":
        _stock_parse_resource(self, dialect_name, interface)
        return
    resource = _parse_resource_name(self)
    self.parse_punctuation(":")
    literal = self._parse_token(MLIRTokenKind.STRING_LIT, "expected a hex string").span
    resource.blob = decode_hex(self, literal)
    if ("builtin", resource.name) in self.dialect_resources:
        # This name was used before the mends came, so that attribute looks in xDSL's table.
        interface.parse_resource(resource.name, literal.text[1:-1])
    elif len(resource.blob) < ALIGNMENT_BYTES:
        self.raise_error(f"the blob '{resource.name}' lacks the alignment in its first four bytes", literal.start)


@method_of(Parser)
def _parse_external_resources(self: Parser) -> None:
    """These tell tools how to reproduce a crash and are no part of the module."""

    def skip_entry() -> None:
        self.parse_identifier_or_str_literal()
        self.parse_punctuation(":")
        if self.parse_optional_comma_separated_list(self.Delimiter.BRACES, skip_entry) is None:
            self.parse_attribute()

    self.parse_comma_separated_list(self.Delimiter.BRACES, skip_entry)


@method_of(DenseResourceAttr)
def print_without_type(self: DenseResourceAttr, printer: Printer) -> None:
    resource, printed = resource_of(self), side_table(printer, "_blobs")
    name = resource.name
    # Ops from two files can bring two blobs of one name.
    while printed.setdefault(name, resource.blob) != resource.blob:
        name += "_"
    with printer.delimited("dense_resource<", ">"):
        printer.print_identifier_or_string_literal(name)


@method_of(Printer)
def print_metadata(self: Printer, dialects: Iterable[Dialect]) -> None:
    blobs = [(name, blob) for name, blob in side_table(self, "_blobs").items() if blob is not None]

    def print_blob(entry: tuple[str, bytes]) -> None:
        self.print_string("\n      ")
        self.print_identifier_or_string_literal(entry[0])
        self.print_string(": ")
        print_hex(self, entry[1])

    if blobs:
        with self.delimited("\n\n{-#\n  dialect_resources: {\n    builtin: {", "\n    }\n  }\n#-}"):
            self.print_list(blobs, print_blob, ",")
    _stock_print_metadata(self, dialects)
