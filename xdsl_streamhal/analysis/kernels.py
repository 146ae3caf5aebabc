"""Which function a dispatch runs, and over what grid."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.traits import SymbolTable

from xdsl_streamhal.dialects import stream

TARGET_ATTRIBUTE = "hal_inline.target"
"""On a dispatch, names the function that its export became."""


def inner_module(executable: Operation) -> ModuleOp | None:
    return next((op for op in executable.regions[0].ops if isinstance(op, ModuleOp)), None)


def function_of(export: stream.ExecutableExportOp) -> Operation | None:
    """The export's code, or None if the executable is only declared."""
    executable = export.parent_op()
    module = executable and inner_module(executable)
    return module and SymbolTable.lookup_symbol(module, export.function_ref)


def reads_workgroup_id(function: Operation) -> bool:
    """Such a kernel runs once per workgroup; any other runs once for the whole workload."""
    return any(isinstance(op, stream.DispatchWorkgroupIDOp) for op in function.walk())


def reads_grid(function: Operation) -> bool:
    return any(isinstance(op, stream.DispatchWorkgroupIDOp | stream.DispatchWorkgroupCountOp) for op in function.walk())
