"""What the targets that run GPU kernels share."""

from __future__ import annotations

from xdsl.ir import Operation

from xdsl_streamhal.analysis.gpu.workgroups import (
    TRANSLATION_INFO,
    WorkgroupShape,
    declared_sizes,
    workgroup_of,
)
from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.diagnostics import CallError, UnsupportedError, error_at
from xdsl_streamhal.targets.base import Options


def launch_shape(function: Operation, options: Options) -> WorkgroupShape:
    """The threads to run a kernel with. Its indices hold for the sizes that it declares, and for no others."""
    try:
        declared = declared_sizes(function)
        workgroup_of(function)
    except ValueError as error:
        raise UnsupportedError(error_at(function, f"bad {TRANSLATION_INFO}: {error}")) from None
    try:
        shape = workgroup_of(function, options.workgroup_size, options.subgroup_size)
    except ValueError as error:
        raise CallError(str(error)) from None
    name = symbol_name(function)
    if shape is None:
        message = f"@{name} has no workgroup size: give it a {TRANSLATION_INFO}, or pass --workgroup-size"
        raise UnsupportedError(error_at(function, message))
    if declared[0] not in (None, shape.size) or declared[1] not in (None, shape.subgroup_size):
        raise CallError(error_at(function, f"cannot run @{name} with {shape}: its {TRANSLATION_INFO} says otherwise"))
    return shape
