"""The part of IREE's `flow` dialect that stream dumps meet: leftover tensor ops, and parameters."""

from collections.abc import Sequence

from xdsl.dialects.builtin import DictionaryAttr, NoneAttr, StringAttr
from xdsl.ir import Attribute, Dialect, SSAValue
from xdsl.irdl import BaseAttr, irdl_attr_definition, operand_def, result_def, traits_def, var_operand_def
from xdsl.traits import Pure

from xdsl_streamhal.dialects import iree_tensor_ext as tensor_ext
from xdsl_streamhal.dialects.common.attributes import NamedParameter
from xdsl_streamhal.dialects.common.constraints import INDEX, TENSOR, same
from xdsl_streamhal.dialects.common.directives import ATTRIBUTES, shaped
from xdsl_streamhal.dialects.common.operation import IreeOp, op_definition, ops_of
from xdsl_streamhal.dialects.common.traits import Views


@irdl_attr_definition
class NamedParameterAttr(NamedParameter):
    """A tensor that a parameter archive supplies."""

    name = "flow.parameter.named"

    type: Attribute
    scope: StringAttr | NoneAttr
    key: StringAttr
    config: DictionaryAttr | NoneAttr


@op_definition
class TensorCloneOp(IreeOp):
    """A copy of a tensor."""

    name = "flow.tensor.clone"

    operand = operand_def(same(TENSOR))
    operand_dims = var_operand_def(INDEX)
    result = result_def(same(TENSOR))

    traits = traits_def(Pure())
    assembly_format = f"$operand `:` {shaped('result', 'operand_dims')} {ATTRIBUTES}"

    def __init__(self, operand: SSAValue, dims: Sequence[SSAValue] = ()) -> None:
        super().__init__(operands=[operand, dims], result_types=[operand.type])

    def verify_(self) -> None:
        self.require_dims(self.operand_dims, self.result.type)


@op_definition
class TensorReshapeOp(tensor_ext.Reinterpretation):
    """The elements of a tensor in another shape."""

    name = "flow.tensor.reshape"


@op_definition
class TensorBitCastOp(tensor_ext.Reinterpretation):
    """The bytes of a tensor with another shape and element type."""

    name = "flow.tensor.bitcast"


@op_definition
class DispatchTieShapeOp(IreeOp):
    """A binding, with the values of its dynamic dimensions."""

    name = "flow.dispatch.tie_shape"

    operand = operand_def(same(BaseAttr(tensor_ext.DispatchTensorType)))
    dynamic_dims = var_operand_def(INDEX)
    result = result_def(same(BaseAttr(tensor_ext.DispatchTensorType)))

    traits = traits_def(Pure(), Views("operand"))
    assembly_format = f"$operand attr-dict `:` {shaped('result', 'dynamic_dims')}"

    def __init__(self, operand: SSAValue, dims: Sequence[SSAValue]) -> None:
        super().__init__(operands=[operand, dims], result_types=[operand.type])

    def verify_(self) -> None:
        self.require_dims(self.dynamic_dims, self.result.type)


Flow = Dialect("flow", ops_of(globals()), [NamedParameterAttr])
