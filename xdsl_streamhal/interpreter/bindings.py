"""The typed views by which a kernel reaches its bindings."""

from collections.abc import Sequence
from dataclasses import replace

from xdsl.dialects.builtin import StridedLayoutAttr
from xdsl.ir import Attribute, SSAValue

from xdsl_streamhal.data.elements import element_of
from xdsl_streamhal.dialects import iree_tensor_ext as ext
from xdsl_streamhal.dialects import util
from xdsl_streamhal.interpreter.buffers import Buffer, Window
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.shapes import runtime_shape


def typed_view(
    machine: Machine, binding: Buffer, offset: int, type_: Attribute, dims: Sequence[SSAValue]
) -> Buffer | Window:
    if isinstance(type_, util.BufferType):
        return binding.subspan(offset, len(binding) - offset)
    bound = type_.bound_type if isinstance(type_, ext.DispatchTensorType) else type_
    element, shape, layout = element_of(bound), runtime_shape(machine, bound, dims), getattr(bound, "layout", None)
    if isinstance(layout, StridedLayoutAttr) and layout.get_offset() != 0 and not offset * 8 % element.storage_bits:
        # The type says how far into its memory the memref starts, and later passes compute with that.
        return replace(Window.dense(binding, element, shape), offset=offset * 8 // element.storage_bits)
    return Window.dense(binding, element, shape, offset)


def window_of(machine: Machine, binding: SSAValue, dims: Sequence[SSAValue]) -> Window:
    """A dispatch tensor that is an argument of the kernel has no shape until an op gives it one."""
    found = machine.value_of(binding)
    window = typed_view(machine, found, 0, binding.type, dims) if isinstance(found, Buffer) else found
    assert isinstance(window, Window)
    return window
