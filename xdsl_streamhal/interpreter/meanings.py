"""Writing the meaning of ops as short methods of xDSL's `InterpreterFunctions`."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from xdsl.interpreter import InterpreterFunctions, PythonValues, impl, impl_terminator, register_impls
from xdsl.ir import Operation
from xdsl.traits import IsTerminator

from xdsl_streamhal.rules import op_types_of

Results: TypeAlias = PythonValues

_FunctionsT = TypeVar("_FunctionsT", bound=type[InterpreterFunctions])


def meanings(functions: _FunctionsT) -> _FunctionsT:
    """Registers each public method `(self, machine, op)` for the op classes that `op` is annotated with.

    A method returns the op's results, or None if it has none. For a terminator it returns where control goes.
    """
    for name, method in list(vars(functions).items()):
        if callable(method) and not name.startswith("_"):
            for op_type in op_types_of(method):
                setattr(functions, f"_run_{op_type.name}", _adapt(op_type, method))
    register_impls(functions)
    return functions


def _adapt(op_type: type[Operation], method: Callable[..., Any]) -> Any:
    if op_type.has_trait(IsTerminator):
        return impl_terminator(op_type)(lambda self, machine, op, _: (method(self, machine, op), ()))
    return impl(op_type)(lambda self, machine, op, _: method(self, machine, op) or ())
