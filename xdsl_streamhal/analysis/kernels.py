"""Which function a dispatch runs, what that takes, and over what grid."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import i32
from xdsl.ir import Attribute, Operation

from xdsl_streamhal.analysis.symbols import KERNEL_ATTRIBUTE, symbol_name
from xdsl_streamhal.dialects.common.executables import Executable, WorkgroupCount, WorkgroupID
from xdsl_streamhal.dialects.hal import PipelineLayoutAttr
from xdsl_streamhal.dialects.stream import BindingType
from xdsl_streamhal.upstream.core.symbols import find_symbol
from xdsl_streamhal.upstream.walks import in_order

TARGET_ATTRIBUTE = "hal_inline.target"
"""On a dispatch, names the function that its export became."""

BINDING_TYPES = ("stream.binding", "iree_tensor_ext.dispatch.tensor")
"""The types by which a kernel takes memory."""


def _executable_of(function: Operation) -> Executable | None:
    module = function.parent_op()
    holder = module.parent_op() if module else None
    return holder if isinstance(holder, Executable) else None


def is_kernel(function: Operation) -> bool:
    """Whether the function is the code of a dispatch: in its executable, inlined, or not yet outlined."""
    is_in_place = KERNEL_ATTRIBUTE in function.attributes or function.name == "flow.dispatch.workgroups"
    return is_in_place or _executable_of(function) is not None


def argument_types(kernel: Operation) -> Sequence[Attribute]:
    """A kernel of a `hal.executable` declares none. It gets the constants and then the bindings of its layout."""
    if declared := kernel.regions[0].blocks[0].arg_types:
        return declared
    executable = _executable_of(kernel)
    export = executable and find_symbol(executable, symbol_name(kernel), may_be_absent=True)
    layout = getattr(export, "layout", None)
    return () if layout is None else types_of_layout(layout)


def types_of_layout(layout: PipelineLayoutAttr) -> list[Attribute]:
    return [*[i32] * layout.constants.data, *[BindingType()] * len(layout.bindings)]


def reads_workgroup_id(function: Operation) -> bool:
    """Such a kernel runs once per workgroup; any other runs once for the whole workload."""
    return any(isinstance(op, WorkgroupID) for op in in_order(function))


def reads_grid(function: Operation) -> bool:
    return any(isinstance(op, WorkgroupID | WorkgroupCount) for op in in_order(function))
