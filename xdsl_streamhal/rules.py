"""The one way to dispatch on an op: a table of functions, each for the ops that its `op` is annotated with."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, get_args

from xdsl.ir import Operation

_Rule = TypeVar("_Rule")
_Function = TypeVar("_Function", bound=Callable[..., Any])


def op_types_of(function: Callable[..., Any]) -> tuple[type[Operation], ...]:
    """The class that `op` is annotated with, or those of a union. The other annotations need not resolve."""
    annotation = function.__annotations__["op"]
    if isinstance(annotation, str):
        annotation = eval(annotation, vars(sys.modules[function.__module__]))
    return get_args(annotation) or (annotation,)


class RuleTable(dict[str, _Rule]):
    """Rules by the name of their op."""

    def add(self, function: _Function) -> _Function:
        """A decorator."""
        return self.add_for(each.name for each in op_types_of(function))(function)

    def add_for(self, names: Iterable[str]) -> Callable[[_Function], _Function]:
        """A decorator, for a rule that takes any op of a family which another table lists."""

        def register(function: Any) -> Any:
            for name in names:
                self[name] = function
            return function

        return register
