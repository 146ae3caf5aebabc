"""Finds what cannot run before anything does."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xdsl.dialects.builtin import DenseResourceAttr, FixedBitwidthType, ShapedType, SymbolRefAttr
from xdsl.ir import Attribute, Operation

from xdsl_streamhal.analysis.kernels import TARGET_ATTRIBUTE
from xdsl_streamhal.analysis.other_phases import advice_on_phase
from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.data.constants import missing_data
from xdsl_streamhal.data.elements import element_of
from xdsl_streamhal.diagnostics import Diagnostic, Fault, UnsupportedError, error_at, note_at
from xdsl_streamhal.dialects import util
from xdsl_streamhal.dialects.common.executables import CallsExport
from xdsl_streamhal.interpreter.launching import kernel_of
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.upstream.constants import dense_bytes

_MAX_ERRORS = 10


def check_runnable(machine: Machine, roots: Sequence[Operation]) -> None:
    """Raises an error at each op that the roots can reach and the machine cannot run."""
    errors: dict[str, Diagnostic] = {}
    pending, seen = list(roots)[::-1], set(roots)
    while pending and len(errors) < _MAX_ERRORS:
        root = pending.pop()
        for op in [root] if isinstance(root, util.GlobalOp) else list(root.walk())[1:]:
            try:
                _check_op(machine, op)
                if (callee := _callee(machine, op)) and callee not in seen:
                    seen.add(callee)
                    pending.append(callee)
            except Fault as fault:
                errors.setdefault(fault.message, error_at(op, fault.message, *fault.notes))
    if errors:
        raise UnsupportedError(*errors.values())


def _check_op(machine: Machine, op: Operation) -> None:
    if not isinstance(op, util.GlobalOp) and not machine.can_run(op):
        advice = advice_on_phase(op.name)
        raise Fault(f"cannot run '{op.name}'" + (f": {advice}" if advice else ""))
    for type_ in op.result_types:
        if isinstance(type_, FixedBitwidthType) or (
            isinstance(type_, ShapedType) and type_.name in ("tensor", "vector")
        ):
            element_of(type_)
    for attribute in op.properties.values():
        for resource in _resources(attribute):
            if dense_bytes(resource) is None:
                raise Fault(missing_data(resource))


def _resources(attribute: Attribute) -> Iterator[DenseResourceAttr]:
    if isinstance(attribute, DenseResourceAttr):
        yield attribute
    elif isinstance(attribute, util.CompositeAttr):
        for part in attribute.values:
            yield from _resources(part)


def _callee(machine: Machine, op: Operation) -> Operation | None:
    symbol = op.attributes.get(TARGET_ATTRIBUTE) or op.properties.get(
        "value" if op.name == "func.constant" else "callee"
    )
    if not isinstance(symbol, SymbolRefAttr):
        return kernel_of(machine, op).function if isinstance(op, CallsExport) else None
    callee = machine.lookup(op, symbol)
    if callee.regions[0].first_block is None and symbol_name(callee) not in machine.externals:
        advice = f"supply it from Python: load(..., externals={{{symbol_name(callee)!r}: function}})"
        raise Fault(
            f"cannot call the external function @{symbol_name(callee)}; {advice}", note_at(callee, "declared here")
        )
    return callee
