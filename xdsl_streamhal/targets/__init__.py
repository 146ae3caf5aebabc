"""Where programs run. Each target is chosen by name and imported when it is."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from xdsl_streamhal.targets.base import Target

TARGETS = {
    "cpu": "cpu:CpuTarget",
    "sim": "sim:SimTarget",
    "simt": "simt:SimtTarget",
    "wafer": "wafer:WaferTarget",
    "cuda": "cuda:CudaTarget",
    "reference": "base:Target",
}


def target_named(name: str) -> type[Target]:
    if name not in TARGETS:
        from xdsl_streamhal.diagnostics import CallError

        raise CallError(f"unknown target '{name}'; the targets are {', '.join(TARGETS)}")
    module, class_name = TARGETS[name].split(":")
    return getattr(import_module(f"{__name__}.{module}"), class_name)
