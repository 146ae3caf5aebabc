"""Calls of the hand-written routines that IREE links into kernels."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, MemRefType, StringAttr, TensorType, i32
from xdsl.ir import SSAValue
from xdsl.irdl import opt_prop_def, prop_def, traits_def, var_operand_def, var_result_def

from xdsl_streamhal.dialects.common.effects import Reads, Writes
from xdsl_streamhal.dialects.common.operation import SEGMENTS, IreeOp, op_definition


@op_definition
class UKernelGenericOp(IreeOp):
    """A micro-kernel on tensors or memrefs. Each is passed as its memory, its offset and some of its strides."""

    name = "iree_codegen.ukernel.generic"

    u_kernel_fn_name = prop_def(StringAttr)
    inputs = var_operand_def()
    outputs = var_operand_def(TensorType | MemRefType)
    other_operands = var_operand_def()
    fn_def_attrs = opt_prop_def(DictionaryAttr)
    strided_dims = opt_prop_def(ArrayAttr[ArrayAttr])
    """For each input and output, the dimensions whose strides are passed. All, if it is absent."""
    results_ = var_result_def()

    irdl_options = SEGMENTS
    traits = traits_def(Reads("inputs", "outputs"), Writes("outputs"))
    assembly_format = """attr-dict $u_kernel_fn_name (`ins` `(` $inputs^ `:` type($inputs) `)`)?
        (`outs` `(` $outputs^ `:` type($outputs) `)`)? (`(` $other_operands^ `:` type($other_operands) `)`)?
        (`fn_def_attrs` $fn_def_attrs^)? (`strided_dims` `(` $strided_dims^ `)`)? (`->` type($results_)^)?"""

    def __init__(
        self, function: str, inputs: Sequence[SSAValue], outputs: Sequence[SSAValue], others: Sequence[SSAValue]
    ) -> None:
        """The results are the outputs that are tensors, and a status."""
        super().__init__(
            operands=[inputs, outputs, others],
            result_types=[[*(each.type for each in outputs if isinstance(each.type, TensorType)), i32]],
            properties={"u_kernel_fn_name": StringAttr(function)},
        )
