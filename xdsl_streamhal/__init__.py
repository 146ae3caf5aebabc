"""Read, lower, verify and run the IR that IREE prints.

Every `xdsl-opt` start imports this file, so the public names are imported when they are first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from xdsl_streamhal.diagnostics import CallError, Diagnostic, ExecutionError, IRError, PassError, StreamHalError
    from xdsl_streamhal.pipelines import parse, transform
    from xdsl_streamhal.program import Program, load

__version__ = "0.1.0"

__all__ = [
    "CallError",
    "Diagnostic",
    "ExecutionError",
    "IRError",
    "PassError",
    "Program",
    "StreamHalError",
    "load",
    "parse",
    "transform",
]

_HOMES = {
    "diagnostics": ("CallError", "Diagnostic", "ExecutionError", "IRError", "PassError", "StreamHalError"),
    "pipelines": ("parse", "transform"),
    "program": ("Program", "load"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            import_module(f"{__name__}.upstream").install()
            return globals().setdefault(name, getattr(import_module(f"{__name__}.{module}"), name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
