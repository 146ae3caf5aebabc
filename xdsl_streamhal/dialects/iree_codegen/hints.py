"""Ops that only tell later passes something about a value."""

from typing import ClassVar

from xdsl.dialects.builtin import IndexType, MemRefType, TensorType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import VarConstraint, base, operand_def, prop_def, result_def, traits_def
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


@op_definition
class FusionBarrierOp(IreeOp):
    """The same tensor. No pass fuses its producer with its consumers."""

    name = "iree_codegen.fusion_barrier"

    T: ClassVar = VarConstraint("T", base(TensorType))
    source = operand_def(T)
    result = result_def(T)

    traits = traits_def(Pure())
    assembly_format = "attr-dict $source `:` type($result)"

    def __init__(self, source: SSAValue) -> None:
        super().__init__(operands=[source], result_types=[source.type])


@op_definition
class SwizzleHintOp(IreeOp):
    """The same memory, whose loads and stores a later pass will permute alike."""

    name = "iree_codegen.swizzle_hint"

    T: ClassVar = VarConstraint("T", base(TensorType) | base(MemRefType))
    operand = operand_def(T)
    swizzle = prop_def(Attribute)
    result = result_def(T)

    traits = traits_def(Pure())
    assembly_format = "$operand `[` $swizzle attr-dict `]` `:` type($result)"

    def __init__(self, operand: SSAValue, swizzle: Attribute) -> None:
        super().__init__(operands=[operand], result_types=[operand.type], properties={"swizzle": swizzle})
