"""What a subclass of xDSL's `Interpreter` needs and xDSL keeps private."""

from __future__ import annotations

from collections.abc import Callable
from types import MethodType
from typing import Any

from xdsl.interpreter import Interpreter, InterpreterFunctions, OpImplResult
from xdsl.ir import Operation, SSAValue
from xdsl.utils.scoped_dict import ScopedDict

from xdsl_streamhal.rules import RuleTable

Implementation = Callable[[Any, Operation, tuple[Any, ...]], OpImplResult]


def implementations(functions: InterpreterFunctions) -> RuleTable[Implementation]:
    """The bound implementations that `functions` holds, by op name."""
    return RuleTable({op_type.name: MethodType(method, functions) for op_type, method in functions._impls()})


def use_values(interpreter: Interpreter, values: dict[SSAValue, Any]) -> None:
    """Makes `values` all that the interpreter's `get_values` and `set_values` see."""
    interpreter._ctx = ScopedDict(local_scope=values)
