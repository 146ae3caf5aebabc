"""Any printer has to print the blobs that our parser keeps with their attributes, or a model would lose its weights."""

from collections.abc import Iterable

from xdsl.dialects.builtin import DenseResourceAttr
from xdsl.ir import Dialect
from xdsl.printer import Printer

from xdsl_streamhal.upstream.constants import carried_resource, resource_of
from xdsl_streamhal.upstream.dense_syntax import print_hex
from xdsl_streamhal.upstream.patching import method_of, side_table

_stock_print_handle = DenseResourceAttr.print_without_type
_stock_print_metadata = Printer.print_metadata


@method_of(DenseResourceAttr)
def print_without_type(self: DenseResourceAttr, printer: Printer) -> None:
    printed = side_table(printer, "_blobs")
    if not printed and carried_resource(self) is None:
        _stock_print_handle(self, printer)
        return
    resource, taken = resource_of(self), printer._dialect_resources.get("builtin", ())
    name = resource.name
    # Ops from two files can bring two blobs of one name.
    while name in taken or printed.setdefault(name, resource.blob) != resource.blob:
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
