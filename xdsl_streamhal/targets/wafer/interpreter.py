"""The machine of a wafer, with the meanings that ops have there."""

from xdsl.ir import Operation

from xdsl_streamhal.interpreter.registry import find_implementation
from xdsl_streamhal.targets.wafer import exchange, local_ops
from xdsl_streamhal.targets.wafer.machine import WaferMachine
from xdsl_streamhal.upstream.interpretation import Implementation

_SHAPE_BLIND_DIALECTS = ("affine.", "arith.", "cf.", "complex.", "func.", "math.", "scf.", "varith.", "linalg.yield")


class WaferInterpreter(WaferMachine):
    def implementation_of(self, op: Operation) -> Implementation | None:
        if op.name not in self._implementations:
            found = exchange.IMPLEMENTATIONS.get(op.name) or local_ops.implementation_of(op)
            if found is None and op.name.startswith(_SHAPE_BLIND_DIALECTS):
                found = find_implementation(op)
            if found is not None:
                self._implementations[op.name] = found
        return self._implementations.get(op.name)
