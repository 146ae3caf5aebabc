"""Between tensors and the memrefs of bindings, while a kernel has both."""

from xdsl.dialects.builtin import IndexType, MemRefType, NoneAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import SameVariadicResultSize, operand_def, result_def, traits_def, var_result_def
from xdsl.traits import Pure

from xdsl_streamhal.dialects.common.effects import Reads, Writes
from xdsl_streamhal.dialects.common.operation import IreeOp, op_definition
from xdsl_streamhal.upstream.syntax import element_type_of, shape_of, shapes_may_match


def _require_alike(op: IreeOp, tensor: SSAValue, buffer: SSAValue) -> None:
    op.require(shapes_may_match(shape_of(tensor.type), shape_of(buffer.type)), "needs a tensor of its buffer's shape")
    op.require_types("elements", [element_type_of(tensor.type)], [element_type_of(buffer.type)])


@op_definition
class LoadFromBufferOp(IreeOp):
    """What a memref holds now, as a tensor."""

    name = "iree_codegen.load_from_buffer"

    buffer = operand_def(MemRefType)
    tensor = result_def(TensorType)

    traits = traits_def(Reads("buffer"))
    assembly_format = "$buffer attr-dict `:` type($buffer) `->` type($tensor)"

    def __init__(self, buffer: SSAValue) -> None:
        super().__init__(
            operands=[buffer], result_types=[TensorType(element_type_of(buffer.type), shape_of(buffer.type))]
        )

    def verify_(self) -> None:
        _require_alike(self, self.tensor, self.buffer)


@op_definition
class StoreToBufferOp(IreeOp):
    """Writes a tensor to a memref."""

    name = "iree_codegen.store_to_buffer"

    tensor = operand_def(TensorType)
    buffer = operand_def(MemRefType)

    traits = traits_def(Writes("buffer"))
    assembly_format = "$tensor `,` $buffer attr-dict `:` type($tensor) `into` type($buffer)"

    def __init__(self, tensor: SSAValue, buffer: SSAValue) -> None:
        super().__init__(operands=[tensor, buffer])

    def verify_(self) -> None:
        _require_alike(self, self.tensor, self.buffer)


@op_definition
class ExtractStridedMetadataOp(IreeOp):
    """Like the op of `memref`, but no pass folds it."""

    name = "iree_codegen.extract_strided_metadata"

    source = operand_def(MemRefType)
    base_buffer = result_def(MemRefType)
    offset = result_def(IndexType)
    sizes = var_result_def(IndexType)
    strides = var_result_def(IndexType)

    irdl_options = (SameVariadicResultSize(),)
    traits = traits_def(Pure())
    assembly_format = "$source `:` type($source) `->` type(results) attr-dict"

    def __init__(self, source: SSAValue) -> None:
        assert isinstance(source.type, MemRefType)
        base = MemRefType(source.type.element_type, [], NoneAttr(), source.type.memory_space)
        indices = [IndexType()] * len(source.type.shape)
        super().__init__(operands=[source], result_types=[base, IndexType(), indices, indices])

    def verify_(self) -> None:
        self.require_count("sizes", self.sizes, len(shape_of(self.source.type)))
