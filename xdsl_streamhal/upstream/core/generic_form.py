"""Prints an op of xDSL's in the generic form where stock xDSL and MLIR have no custom form in common."""

from xdsl.ir import Operation
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove

from xdsl_streamhal.upstream.patching import ADDED_HINTS, GENERIC_WHEN, hints_of, method_of

_stock_print_op = Printer.print_op


def _is_ours_to_print(printer: Printer, op: Operation) -> bool:
    if printer.print_properties_as_attributes or op in printer.diagnostic.op_messages:
        return False
    if printer.print_generic_format:
        return type(op) in ADDED_HINTS
    return type(op) in GENERIC_WHEN and bool(GENERIC_WHEN[type(op)](op))


@method_of(Printer)
def print_op(self: Printer, op: Operation) -> None:
    if not _is_ours_to_print(self, op):
        _stock_print_op(self, op)
        return
    self._print_results(op)
    if is_isolated := op.has_trait(IsolatedFromAbove):
        self.enter_scope()
    self.print_string(f'"{op.name}"')
    self.print_operands(op.operands)
    self.print_successors(op.successors)
    # Stock xDSL refuses a property that it does not know. Among the attributes it keeps it, and MLIR finds it there.
    hints = ADDED_HINTS.get(type(op), {})
    self._print_op_properties({name: value for name, value in op.properties.items() if name not in hints})
    self.print_regions(op.regions)
    self.print_op_attributes(op.attributes | hints_of(op))
    self.print_string(" : ")
    self.print_operation_type(op)
    if is_isolated:
        self.exit_scope()
