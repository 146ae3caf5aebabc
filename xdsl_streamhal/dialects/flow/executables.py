"""Executables, their exports, and the ops inside kernels."""

from xdsl.dialects.builtin import (
    IndexType,
)
from xdsl.irdl import BaseAttr, lazy_traits_def, operand_def, result_def, traits_def, var_operand_def
from xdsl.traits import (
    HasParent,
    Pure,
    SingleBlockImplicitTerminator,
)

from xdsl_streamhal.dialects.common.constraints import (
    INDEX,
    same,
)
from xdsl_streamhal.dialects.common.directives import shaped
from xdsl_streamhal.dialects.common.executables import (
    EXECUTABLE,
    FUNCTION_EXPORT,
    WORKGROUP_INFO,
    FunctionExecutable,
    FunctionExport,
    WorkgroupCount,
    WorkgroupID,
    WorkgroupSize,
    require_returns,
)
from xdsl_streamhal.dialects.common.operation import (
    IreeOp,
    op_definition,
)
from xdsl_streamhal.dialects.common.shapes import (
    ShapedValue,
)
from xdsl_streamhal.dialects.common.terminators import End, Return
from xdsl_streamhal.dialects.common.traits import Views
from xdsl_streamhal.dialects.iree_tensor_ext import DispatchTensorType


@op_definition
class ExecutableOp(FunctionExecutable):
    """A module of kernels, and the exports by which they are dispatched."""

    name = "flow.executable"

    traits = lazy_traits_def(lambda: (SingleBlockImplicitTerminator(ExecutableEndOp),))
    assembly_format = EXECUTABLE

    @property
    def exports(self) -> list["ExecutableExportOp"]:
        return [op for op in self.body.ops if isinstance(op, ExecutableExportOp)]


@op_definition
class ExecutableEndOp(End):
    """Ends an executable."""

    name = "flow.executable_end"

    traits = traits_def(HasParent(ExecutableOp))


@op_definition
class ExecutableExportOp(FunctionExport):
    """Names a kernel, and says how many workgroups a workload takes."""

    name = "flow.executable.export"

    traits = traits_def(HasParent(ExecutableOp))
    assembly_format = FUNCTION_EXPORT

    def verify_(self) -> None:
        require_returns(self, self.workgroup_count, "a workgroup count", [IndexType()] * 3)


@op_definition
class ReturnOp(Return):
    """Ends a region of a dispatch or an export, with its results or the workgroup count."""

    name = "flow.return"


@op_definition
class DispatchWorkgroupIDOp(WorkgroupID):
    """The position of this workgroup along a dimension."""

    name = "flow.dispatch.workgroup.id"

    assembly_format = WORKGROUP_INFO


@op_definition
class DispatchWorkgroupCountOp(WorkgroupCount):
    """The number of workgroups along a dimension."""

    name = "flow.dispatch.workgroup.count"

    assembly_format = WORKGROUP_INFO


@op_definition
class DispatchWorkgroupSizeOp(WorkgroupSize):
    """The extent of a workgroup along a dimension."""

    name = "flow.dispatch.workgroup.size"

    assembly_format = WORKGROUP_INFO


@op_definition
class DispatchTieShapeOp(IreeOp):
    """A binding, with the values of its dynamic dimensions."""

    name = "flow.dispatch.tie_shape"

    operand = operand_def(same(BaseAttr(DispatchTensorType)))
    dynamic_dims = var_operand_def(INDEX)
    result = result_def(same(BaseAttr(DispatchTensorType)))

    traits = traits_def(Pure(), Views("operand"))
    assembly_format = f"$operand attr-dict `:` {shaped('result', 'dynamic_dims')}"

    def __init__(self, binding: ShapedValue) -> None:
        super().__init__(operands=[*binding], result_types=[binding.value.type])

    def verify_(self) -> None:
        self.require_dims(self.dynamic_dims, self.result.type)
