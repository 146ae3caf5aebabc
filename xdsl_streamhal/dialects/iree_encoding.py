"""IREE's `iree_encoding` dialect: data tiling. Its attributes are carried as text.

An encoding lets a back end choose a tensor's layout. Ours is always the dense row-major one, which fits into the
storage that IREE reserves for any other.
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, Dialect, SSAValue
from xdsl.irdl import operand_def, result_def, traits_def, var_operand_def
from xdsl.traits import Pure

from xdsl_streamhal.dialects.common.constraints import INDEX, TENSOR
from xdsl_streamhal.dialects.common.operation import SEGMENTS, IreeOp, op_definition, ops_of
from xdsl_streamhal.upstream.syntax import shapes_may_match

_SYNTAX = "attr-dict $source (`encoding_dims` `{` $encoding_dims^ `}`)? `:` type($source) `->` type($result)"


def _require_same_tensor(op: IreeOp) -> None:
    source, result = op.operands[0].type, op.results[0].type
    assert isinstance(source, TensorType) and isinstance(result, TensorType)
    is_same = source.element_type == result.element_type and shapes_may_match(source.get_shape(), result.get_shape())
    op.require(is_same, "must keep the shape and the element type")


@op_definition
class SetEncodingOp(IreeOp):
    """The same tensor, in the layout that its new encoding stands for."""

    name = "iree_encoding.set_encoding"

    source = operand_def(TENSOR)
    encoding_dims = var_operand_def(INDEX)
    result = result_def(TENSOR)

    traits = traits_def(Pure())
    assembly_format = _SYNTAX

    def __init__(self, source: SSAValue, type: Attribute, encoding_dims: Sequence[SSAValue] = ()) -> None:
        super().__init__(operands=[source, encoding_dims], result_types=[type])

    def verify_(self) -> None:
        _require_same_tensor(self)


@op_definition
class UnsetEncodingOp(IreeOp):
    """The same tensor, without its encoding."""

    name = "iree_encoding.unset_encoding"

    source = operand_def(TENSOR)
    result_dims = var_operand_def(INDEX)
    encoding_dims = var_operand_def(INDEX)
    result = result_def(TENSOR)

    irdl_options = SEGMENTS
    traits = traits_def(Pure())
    assembly_format = _SYNTAX + " (`` `{` $result_dims^ `}`)?"

    def __init__(self, source: SSAValue, dims: Sequence[SSAValue] = (), encoding_dims: Sequence[SSAValue] = ()) -> None:
        assert isinstance(source.type, TensorType)
        plain = TensorType(source.type.element_type, source.type.shape)
        super().__init__(operands=[source, dims, encoding_dims], result_types=[plain])

    def verify_(self) -> None:
        _require_same_tensor(self)
        self.require_dims(self.result_dims, self.result.type)


Encoding = Dialect("iree_encoding", ops_of(globals()))
