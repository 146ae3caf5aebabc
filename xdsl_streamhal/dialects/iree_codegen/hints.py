"""Ops that only tell later passes something about a value."""

from xdsl.dialects.builtin import IndexType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import operand_def, prop_def, result_def, traits_def
from xdsl.traits import Pure

from xdsl_streamhal.dialects.common.operation import IreeOp, op_definition


@op_definition
class IndexHintOp(IreeOp):
    """The same index, with a note on how it varies between lanes."""

    name = "iree_codegen.index_hint"

    input = operand_def(IndexType)
    hint = prop_def(Attribute)
    result = result_def(IndexType)

    traits = traits_def(Pure())
    assembly_format = "$input `(` $hint `)` attr-dict `:` type($input)"

    def __init__(self, input: SSAValue, hint: Attribute) -> None:
        super().__init__(operands=[input], result_types=[IndexType()], properties={"hint": hint})
