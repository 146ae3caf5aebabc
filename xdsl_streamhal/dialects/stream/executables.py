"""Executables, their exports, and the ops inside kernels."""

from collections.abc import Sequence

from xdsl.dialects.builtin import (
    IndexType,
    ShapedType,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    lazy_traits_def,
    operand_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import (
    HasParent,
    IsTerminator,
    Pure,
    ReturnLike,
    SingleBlockImplicitTerminator,
)

from xdsl_streamhal.dialects.common.constraints import INDEX
from xdsl_streamhal.dialects.common.directives import shaped
from xdsl_streamhal.dialects.common.executables import (
    EXECUTABLE,
    FUNCTION_EXPORT,
    WORKGROUP_INFO,
    CallsExport,
    FunctionExecutable,
    FunctionExport,
    WorkgroupCount,
    WorkgroupID,
    WorkgroupSize,
)
from xdsl_streamhal.dialects.common.operation import dynamic_dim_count, op_definition
from xdsl_streamhal.dialects.common.terminators import End
from xdsl_streamhal.dialects.common.traits import Views
from xdsl_streamhal.dialects.stream.base import StreamOp
from xdsl_streamhal.dialects.stream.traits import Streamable
from xdsl_streamhal.dialects.stream.types import BindingType


@op_definition
class ExecutableOp(FunctionExecutable, StreamOp):
    """A module of kernels, and the exports by which they are dispatched."""

    name = "stream.executable"

    traits = lazy_traits_def(lambda: (SingleBlockImplicitTerminator(ExecutableEndOp),))
    assembly_format = EXECUTABLE

    @property
    def exports(self) -> list["ExecutableExportOp"]:
        return [op for op in self.body.ops if isinstance(op, ExecutableExportOp)]


@op_definition
class ExecutableEndOp(End, StreamOp):
    """Ends an executable."""

    name = "stream.executable.end"

    traits = traits_def(HasParent(ExecutableOp))


@op_definition
class ExecutableExportOp(FunctionExport, StreamOp):
    """Names a kernel, and says how many workgroups a workload takes."""

    name = "stream.executable.export"

    traits = traits_def(HasParent(ExecutableOp))
    assembly_format = FUNCTION_EXPORT


@op_definition
class ReturnOp(StreamOp):
    """Gives the workgroup count along x, y and z."""

    name = "stream.return"

    operands_ = var_operand_def()

    traits = traits_def(IsTerminator(), ReturnLike(), Pure(), HasParent(ExecutableExportOp))
    assembly_format = "attr-dict $operands_ `:` type($operands_)"

    def __init__(self, x: SSAValue, y: SSAValue, z: SSAValue) -> None:
        super().__init__(operands=[[x, y, z]])

    def verify_(self) -> None:
        self.require_types("operands", self.operand_types, [IndexType()] * 3)


@op_definition
class BindingSubspanOp(StreamOp):
    """A typed view of a binding, from a byte offset on."""

    name = "stream.binding.subspan"

    binding = operand_def(BindingType)
    byte_offset = operand_def(INDEX)
    dynamic_dims = var_operand_def(INDEX)
    result = result_def()

    traits = traits_def(Pure(), Views("binding", "byte_offset"))
    assembly_format = f"""$binding `[` $byte_offset `]` attr-dict
        `:` type($binding) `->` {shaped("result", "dynamic_dims")}"""

    def __init__(
        self, binding: SSAValue, byte_offset: SSAValue, type: Attribute, dims: Sequence[SSAValue] = ()
    ) -> None:
        super().__init__(operands=[binding, byte_offset, dims], result_types=[type])

    def verify_(self) -> None:
        # IREE lets a dispatch tensor have dimensions to spare.
        type = self.result.type
        self.require_dims(self.dynamic_dims if isinstance(type, ShapedType) else self.dims, type)

    @property
    def dims(self) -> Sequence[SSAValue]:
        """The size of each dynamic dimension."""
        return self.dynamic_dims[: dynamic_dim_count(self.result.type)]


@op_definition
class DispatchWorkgroupIDOp(WorkgroupID, StreamOp):
    """The position of this workgroup along a dimension."""

    name = "stream.dispatch.workgroup.id"

    assembly_format = WORKGROUP_INFO


@op_definition
class DispatchWorkgroupCountOp(WorkgroupCount, StreamOp):
    """The number of workgroups along a dimension."""

    name = "stream.dispatch.workgroup.count"

    assembly_format = WORKGROUP_INFO


@op_definition
class DispatchWorkgroupSizeOp(WorkgroupSize, StreamOp):
    """The extent of a workgroup along a dimension."""

    name = "stream.dispatch.workgroup.size"

    assembly_format = WORKGROUP_INFO


class StreamDispatch(CallsExport, StreamOp):
    """What the dispatches of all three phases share."""

    traits = traits_def(Streamable())
