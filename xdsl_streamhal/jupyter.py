"""Hooks into IPython. They name what they need, so that nothing is imported before something is shown."""

from __future__ import annotations

import sys
from importlib import import_module
from typing import Any

_FORMATS = {
    "text/html": [
        "xdsl.dialects.builtin.ModuleOp",
        "xdsl_streamhal.diagnostics.Diagnostic",
        "xdsl_streamhal.diagnostics.StreamHalError",
        "xdsl_streamhal.validation.report.Report",
    ],
    "image/svg+xml": [
        "xdsl_streamhal.dialects.vector_ext.attributes.NestedLayoutAttr",
        "xdsl_streamhal.dialects.vector_ext.layout.Layout",
        "xdsl_streamhal.targets.sim.timeline.Timeline",
    ],
}


def _views() -> Any:
    import_module("xdsl_streamhal.upstream").install()
    return import_module("xdsl_streamhal.views.notebook")


def register(shell: Any) -> None:
    def render(thing: object) -> str:
        view = _views().show(thing)
        return (getattr(view, "_repr_html_", None) or view._repr_svg_)()

    def streamhal(line: str, cell: str) -> object:
        """`%%streamhal [NAME] [-p PIPELINE] [--target=TARGET] [--explore]`, above a cell of IR."""
        return _views().run_cell(line, cell, shell.user_ns)

    for mime_type, classes in _FORMATS.items():
        for path in classes:
            shell.display_formatter.formatters[mime_type].for_type(path, render)
    # Pipelines have options in braces, which IPython would expand as Python.
    shell.register_magic_function(sys.modules["IPython.core.magic"].no_var_expand(streamhal), "cell")


def register_if_running() -> None:
    if (ipython := sys.modules.get("IPython")) and (shell := ipython.get_ipython()):
        register(shell)
