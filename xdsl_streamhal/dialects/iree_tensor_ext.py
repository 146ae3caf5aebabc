"""IREE's `iree_tensor_ext` dialect: how a kernel reads and writes its bindings."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, StringAttr, TensorType
from xdsl.dialects.utils import DynamicIndexList
from xdsl.ir import Attribute, Dialect, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition, operand_def, prop_def, result_def, traits_def, var_operand_def
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.str_enum import StrEnum

from xdsl_streamhal.dialects.common.constraints import I64_ARRAY, INDEX, INDEX_ATTR, TENSOR, same
from xdsl_streamhal.dialects.common.directives import ATTRIBUTES, OperandList, shaped
from xdsl_streamhal.dialects.common.effects import Reads, Writes
from xdsl_streamhal.dialects.common.operation import SEGMENTS, IreeOp, index_attr, op_definition, ops_of
from xdsl_streamhal.dialects.common.shapes import MaybeShaped, MaybeShapedResult, result_with_dims, with_dims
from xdsl_streamhal.dialects.common.traits import TiedTo
from xdsl_streamhal.upstream.syntax import mixed_indices


class TensorAccess(StrEnum):
    """What a kernel may do with a binding."""

    READ_ONLY = "readonly"
    READ_WRITE = "readwrite"
    WRITE_ONLY = "writeonly"


@irdl_attr_definition
class DispatchTensorType(ParametrizedAttribute, TypeAttribute):
    """A binding seen as a tensor."""

    name = "iree_tensor_ext.dispatch.tensor"

    access_name: StringAttr
    bound_type: Attribute

    def __init__(self, access: TensorAccess | str, bound_type: Attribute) -> None:
        super().__init__(StringAttr(TensorAccess(access).value), bound_type)

    @property
    def access(self) -> TensorAccess:
        return TensorAccess(self.access_name.data)

    @property
    def rank(self) -> int:
        return self.bound_type.get_num_dims() if isinstance(self.bound_type, TensorType) else 0

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            access = parser.parse_str_enum(TensorAccess)
            parser.parse_punctuation(":")
            return StringAttr(access.value), parser.parse_type()

    def print_parameters(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_string(f"{self.access_name.data}:")
            printer.print_attribute(self.bound_type)


_BOX = """`,` `offsets` `=` custom<DynamicIndexList>($offsets, $static_offsets)
    `,` `sizes` `=` custom<DynamicIndexList>($sizes, $static_sizes)
    `,` `strides` `=` custom<DynamicIndexList>($strides, $static_strides) attr-dict"""


class BindingBox(NamedTuple):
    """The part of a binding that a load or a store covers. Each entry is a number or an index value."""

    offsets: Sequence[int | SSAValue]
    sizes: Sequence[int | SSAValue]
    strides: Sequence[int | SSAValue]

    @classmethod
    def whole(cls, binding: SSAValue, dims: Sequence[SSAValue]) -> Self:
        shape = _bound_tensor(binding).get_shape()
        sizes = [dims[shape[:at].count(size)] if size == DYNAMIC_INDEX else size for at, size in enumerate(shape)]
        return cls([0] * len(shape), sizes, [1] * len(shape))

    def operands(self) -> list[list[SSAValue]]:
        return [mixed_indices(entries)[0] for entries in self]

    def properties(self) -> dict[str, Attribute]:
        names = ("static_offsets", "static_sizes", "static_strides")
        return {name: mixed_indices(each)[1] for name, each in zip(names, self, strict=True)}

    def tensor_type(self, binding: SSAValue) -> TensorType:
        bound = _bound_tensor(binding)
        return TensorType(bound.element_type, mixed_indices(self.sizes)[1].get_values(), bound.encoding)


def _bound_tensor(binding: SSAValue) -> TensorType:
    assert isinstance(binding.type, DispatchTensorType)
    bound = binding.type.bound_type
    return bound if isinstance(bound, TensorType) else TensorType(bound, [])


class _BoxAccess(IreeOp):
    static_offsets = prop_def(I64_ARRAY)
    static_sizes = prop_def(I64_ARRAY)
    static_strides = prop_def(I64_ARRAY)

    irdl_options = SEGMENTS
    custom_directives = (DynamicIndexList,)

    def require_box(self, binding: Attribute, value: Attribute) -> None:
        assert isinstance(binding, DispatchTensorType) and isinstance(value, TensorType)
        for what in ("offsets", "sizes", "strides"):
            entries = getattr(self, f"static_{what}").get_values()
            self.require_count(what, entries, binding.rank)
            self.require_count(f"dynamic {what}", getattr(self, what), entries.count(DYNAMIC_INDEX))
        bound = binding.bound_type
        element = bound.element_type if isinstance(bound, TensorType) else bound
        self.require_types("elements", [value.element_type], [element])
        sizes, shape = self.static_sizes.get_values(), value.get_shape()
        self.require(len(shape) <= len(sizes), f"has a value of rank {len(shape)}, but only {len(sizes)} sizes")
        if DYNAMIC_INDEX not in (*sizes, *shape) and [s for s in sizes if s != 1] != [s for s in shape if s != 1]:
            raise VerifyException(f"'{self.name}' op has the sizes {list(sizes)}, which do not fit {value}")


@op_definition
class DispatchTensorLoadOp(_BoxAccess):
    """Reads a box of a binding, by default all of it. The result may drop dimensions of size one."""

    name = "iree_tensor_ext.dispatch.tensor.load"

    source = operand_def(DispatchTensorType)
    source_dims = var_operand_def(INDEX)
    offsets = var_operand_def(INDEX)
    sizes = var_operand_def(INDEX)
    strides = var_operand_def(INDEX)
    result = result_def(TENSOR)

    traits = traits_def(Reads("source"))
    assembly_format = f"$source {_BOX} `:` {shaped('source')} `->` type($result)"

    def __init__(
        self,
        source: SSAValue,
        dims: Sequence[SSAValue] = (),
        box: BindingBox | None = None,
        type: Attribute | None = None,
    ) -> None:
        box = box or BindingBox.whole(source, dims)
        super().__init__(
            operands=[source, dims, *box.operands()],
            result_types=[type or box.tensor_type(source)],
            properties={**box.properties()},
        )

    def verify_(self) -> None:
        self.require_dims(self.source_dims, self.source.type)
        self.require_box(self.source.type, self.result.type)


@op_definition
class DispatchTensorStoreOp(_BoxAccess):
    """Writes a box of a binding, by default all of it."""

    name = "iree_tensor_ext.dispatch.tensor.store"

    value = operand_def(TENSOR)
    target = operand_def(DispatchTensorType)
    target_dims = var_operand_def(INDEX)
    offsets = var_operand_def(INDEX)
    sizes = var_operand_def(INDEX)
    strides = var_operand_def(INDEX)

    traits = traits_def(Writes("target"))
    assembly_format = f"$value `,` $target {_BOX} `:` type($value) `->` {shaped('target')}"

    def __init__(
        self, value: SSAValue, target: SSAValue, dims: Sequence[SSAValue] = (), box: BindingBox | None = None
    ) -> None:
        box = box or BindingBox.whole(target, dims)
        super().__init__(operands=[value, target, dims, *box.operands()], properties={**box.properties()})

    def verify_(self) -> None:
        assert isinstance(self.target.type, DispatchTensorType)
        self.require(self.target.type.access is not TensorAccess.READ_ONLY, "cannot write a readonly tensor")
        self.require_dims(self.target_dims, self.target.type)
        self.require_box(self.target.type, self.value.type)


@op_definition
class DispatchWorkgroupCountFromSliceOp(IreeOp):
    """Stands for a workgroup count that IREE's code generator chooses."""

    name = "iree_tensor_ext.dispatch.workgroup_count_from_slice"

    operands_ = var_operand_def(INDEX)
    x = result_def(INDEX)
    y = result_def(INDEX)
    z = result_def(INDEX)

    traits = traits_def(Pure())
    custom_directives = (OperandList,)
    assembly_format = "attr-dict `` custom<OperandList>($operands_)"

    def __init__(self, workload: Sequence[SSAValue] = ()) -> None:
        super().__init__(operands=[workload], result_types=[IndexType(), IndexType(), IndexType()])


@op_definition
class DispatchWorkgroupCountSplitReductionModifierOp(IreeOp):
    """A workgroup count, to be multiplied by the number of parts of a split reduction."""

    name = "iree_tensor_ext.dispatch.workgroup_count_split_reduction_modifier"

    workgroup_x = operand_def(INDEX)
    workgroup_y = operand_def(INDEX)
    workgroup_z = operand_def(INDEX)
    workload = var_operand_def(INDEX)
    result_x = result_def(INDEX)
    result_y = result_def(INDEX)
    result_z = result_def(INDEX)

    traits = traits_def(Pure())
    assembly_format = """attr-dict `workgroups` `(` $workgroup_x `,` $workgroup_y `,` $workgroup_z `)`
        `workload` `(` $workload `)`"""

    def __init__(self, x: SSAValue, y: SSAValue, z: SSAValue, workload: Sequence[SSAValue]) -> None:
        super().__init__(operands=[x, y, z, workload], result_types=[IndexType(), IndexType(), IndexType()])


@op_definition
class DispatchWorkloadOrdinalOp(IreeOp):
    """Its operand, marked as equal to an entry of the workload."""

    name = "iree_tensor_ext.dispatch.workload.ordinal"

    operand = operand_def(INDEX)
    ordinal = prop_def(INDEX_ATTR)
    result = result_def(INDEX)

    traits = traits_def(Pure())
    assembly_format = "attr-dict $operand `,` $ordinal `:` type($operand)"

    def __init__(self, operand: SSAValue, ordinal: int) -> None:
        super().__init__(operands=[operand], result_types=[IndexType()], properties={"ordinal": index_attr(ordinal)})


class Reinterpretation(IreeOp):
    """An op that gives the bytes of a tensor under another type."""

    source = operand_def(TENSOR)
    source_dims = var_operand_def(INDEX)
    result_dims = var_operand_def(INDEX)
    result = result_def(TENSOR)

    irdl_options = SEGMENTS
    traits = traits_def(Pure(), TiedTo("source"))
    assembly_format = f"$source `:` {shaped('source')} `->` {shaped('result')} {ATTRIBUTES}"

    def __init__(self, source: MaybeShaped, result: MaybeShapedResult) -> None:
        type, dims = result_with_dims(result)
        super().__init__(operands=[*with_dims(source), dims], result_types=[type])

    def verify_(self) -> None:
        self.require_dims(self.source_dims, self.source.type)
        self.require_dims(self.result_dims, self.result.type)


@op_definition
class BitCastOp(Reinterpretation):
    """The bytes of a tensor with another shape and element type."""

    name = "iree_tensor_ext.bitcast"


class _ComputeBarrier(IreeOp):
    value = operand_def(same(TENSOR))
    value_dims = var_operand_def(INDEX)
    result = result_def(same(TENSOR))

    traits = traits_def(Pure())
    assembly_format = f"$value `:` {shaped('value')} `->` type($result) {ATTRIBUTES}"

    def __init__(self, value: SSAValue, dims: Sequence[SSAValue] = ()) -> None:
        super().__init__(operands=[value, dims], result_types=[value.type])

    def verify_(self) -> None:
        self.require_dims(self.value_dims, self.value.type)


@op_definition
class ComputeBarrierStartOp(_ComputeBarrier):
    """Its tensor. Reshapes are not moved up past it."""

    name = "iree_tensor_ext.compute_barrier.start"


@op_definition
class ComputeBarrierEndOp(_ComputeBarrier):
    """Its tensor. Reshapes are not moved down past it."""

    name = "iree_tensor_ext.compute_barrier.end"


TensorExt = Dialect("iree_tensor_ext", ops_of(globals()), [DispatchTensorType])
