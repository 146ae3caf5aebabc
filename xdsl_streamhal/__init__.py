"""Read, lower, verify and run the IR that IREE prints.

Every `xdsl-opt` start imports this file, so the public names are imported when they are first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from xdsl_streamhal import jupyter

if TYPE_CHECKING:
    from xdsl_streamhal.analysis.legality import Illegal, Legality, Phase
    from xdsl_streamhal.data.host_arrays import donate
    from xdsl_streamhal.diagnostics import (
        CallError,
        Diagnostic,
        ExecutionError,
        HazardError,
        IRError,
        PassError,
        StreamHalError,
        UnsupportedError,
    )
    from xdsl_streamhal.pipelines import parse, printed, transform
    from xdsl_streamhal.program import Program, compile, export, load, load_artifact
    from xdsl_streamhal.reduction import Reduction, reduce
    from xdsl_streamhal.transforms.verify_phases import VerifyPhasePass
    from xdsl_streamhal.validation import Report, ValidationError, validate
    from xdsl_streamhal.views.explorer import explore
    from xdsl_streamhal.views.layouts import show_layouts
    from xdsl_streamhal.views.memory_plan import show_memory_plan
    from xdsl_streamhal.views.notebook import show, show_lifetimes

__version__ = "0.1.0"

__all__ = [
    "CallError",
    "Diagnostic",
    "ExecutionError",
    "HazardError",
    "IRError",
    "Illegal",
    "Legality",
    "PassError",
    "Phase",
    "Program",
    "Reduction",
    "Report",
    "StreamHalError",
    "UnsupportedError",
    "ValidationError",
    "VerifyPhasePass",
    "compile",
    "donate",
    "explore",
    "export",
    "load",
    "load_artifact",
    "parse",
    "printed",
    "reduce",
    "show",
    "show_layouts",
    "show_lifetimes",
    "show_memory_plan",
    "transform",
    "validate",
]

_HOMES = {
    "analysis.legality": ("Illegal", "Legality", "Phase"),
    "diagnostics": ("Diagnostic", *(name for name in __all__ if name.endswith("Error") and name != "ValidationError")),
    "data.host_arrays": ("donate",),
    "pipelines": ("parse", "printed", "transform"),
    "program": ("Program", "compile", "export", "load", "load_artifact"),
    "reduction": ("Reduction", "reduce"),
    "transforms.verify_phases": ("VerifyPhasePass",),
    "validation": ("Report", "ValidationError", "validate"),
    "views.explorer": ("explore",),
    "views.layouts": ("show_layouts",),
    "views.memory_plan": ("show_memory_plan",),
    "views.notebook": ("show", "show_lifetimes"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            import_module(f"{__name__}.upstream").install()
            return globals().setdefault(name, getattr(import_module(f"{__name__}.{module}"), name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: Any) -> None:
    """For `%load_ext xdsl_streamhal`. Importing the package in IPython does the same."""
    jupyter.register(shell)


jupyter.register_if_running()
