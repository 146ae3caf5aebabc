"""Which function a dispatch runs, and over what grid."""

from __future__ import annotations

from xdsl.ir import Operation

from xdsl_streamhal.dialects import stream

TARGET_ATTRIBUTE = "hal_inline.target"
"""On a dispatch, names the function that its export became."""


def reads_workgroup_id(function: Operation) -> bool:
    """Such a kernel runs once per workgroup; any other runs once for the whole workload."""
    return any(isinstance(op, stream.DispatchWorkgroupIDOp) for op in function.walk())


def reads_grid(function: Operation) -> bool:
    return any(isinstance(op, stream.DispatchWorkgroupIDOp | stream.DispatchWorkgroupCountOp) for op in function.walk())
