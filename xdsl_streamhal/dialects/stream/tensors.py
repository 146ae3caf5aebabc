"""`stream.tensor.*`: resources as values with an encoding, which is a tensor type."""

from collections.abc import Sequence

from xdsl.dialects.builtin import ArrayAttr, IndexType, StringAttr, TensorType, UnitAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import operand_def, opt_prop_def, prop_def, result_def, traits_def, var_operand_def
from xdsl.traits import Pure
from xdsl.utils.type import get_element_type_or_self

from xdsl_streamhal.dialects.common.arguments import columns, flag
from xdsl_streamhal.dialects.common.constraints import ANY_TYPE, INDEX, LOADABLE, PRIMITIVE, STRING, TYPES
from xdsl_streamhal.dialects.common.directives import ATTRIBUTES, ON, Rows, dims, sized
from xdsl_streamhal.dialects.common.effects import HasOutsideEffect, Reads
from xdsl_streamhal.dialects.common.operation import SEGMENTS, op_definition
from xdsl_streamhal.dialects.common.ties import TiedTarget
from xdsl_streamhal.dialects.common.traits import Copies, SharesConstant, SizedBy, TiedTo, Views
from xdsl_streamhal.dialects.stream.arguments import EncodedTensor, NewTensor
from xdsl_streamhal.dialects.stream.base import TIED_TARGET, PlacedOp, ProducesOrUpdates, StreamOp
from xdsl_streamhal.dialects.stream.traits import MetadataOnly, Streamable, TensorPhase
from xdsl_streamhal.dialects.stream.types import (
    DEVICE_RESOURCE,
    RESOURCE,
    SAME_DEVICE_RESOURCE,
    SAME_STAGING_RESOURCE,
    STAGING_RESOURCE,
    Lifetime,
    ResourceType,
)


def encoded(value: str, resource: str | None = None) -> str:
    """`tensor<?xf32>{%length} in !stream.resource<*>{%size}`"""
    return f"${value}_encoding {dims(value + '_encoding_dims')} `in` {resource or sized(value)}"


class Encoded(StreamOp):
    """An op whose `…_encoding` properties each have operands `…_encoding_dims`."""

    def verify_(self) -> None:
        for name, encoding in self.properties.items():
            if name.endswith("encoding"):
                self.require_dims(getattr(self, f"{name}_dims"), encoding)

    def require_indices(self, what: str, indices: Sequence[SSAValue], encoding: Attribute) -> None:
        if isinstance(encoding, TensorType):
            self.require_count(what, indices, encoding.get_num_dims())


@op_definition
class TensorImportOp(Encoded, PlacedOp):
    """The resource behind a buffer, buffer view or tensor from outside.

    With `consume`, the caller gives the memory up, and the program may write to it.
    """

    name = "stream.tensor.import"

    source = operand_def()
    result_encoding = prop_def(ANY_TYPE)
    result_encoding_dims = var_operand_def(INDEX)
    result_size = operand_def(INDEX)
    consume = opt_prop_def(UnitAttr)
    result = result_def(RESOURCE)

    traits = traits_def(Pure(), TiedTo("source"), SizedBy("result_size"), Views("source"))
    assembly_format = f"{ON} (`consume` $consume^)? $source `:` type($source) `->` {encoded('result')} {ATTRIBUTES}"

    def __init__(
        self, source: SSAValue, result: NewTensor, *, consume: bool = False, affinity: Attribute | None = None
    ) -> None:
        super().__init__(
            operands=[source, result.dims, result.size],
            result_types=[ResourceType(result.lifetime)],
            properties={"result_encoding": result.type, "consume": flag(consume), "affinity": affinity},
        )


@op_definition
class TensorExportOp(Encoded, PlacedOp):
    """A resource as a buffer, buffer view or tensor for the outside.

    Once work is scheduled, it does not wait for that work.
    """

    name = "stream.tensor.export"

    source = operand_def(RESOURCE)
    source_encoding = prop_def(ANY_TYPE)
    source_encoding_dims = var_operand_def(INDEX)
    source_size = operand_def(INDEX)
    result = result_def()

    traits = traits_def(Pure(), TiedTo("source"), Views("source"))
    assembly_format = f"{ON} $source `:` {encoded('source')} `->` type($result) {ATTRIBUTES}"

    def __init__(self, source: EncodedTensor, type: Attribute, *, affinity: Attribute | None = None) -> None:
        super().__init__(
            operands=[*source.operands()],
            result_types=[type],
            properties={"source_encoding": source.type, "affinity": affinity},
        )


class TracedTensors(Rows):
    ROW = "% : TD in T{%}"
    BRACKETS = "[]"


@op_definition
class TensorTraceOp(StreamOp):
    """Prints tensors under a key. Traces appear in the order of the program."""

    name = "stream.tensor.trace"

    key = prop_def(STRING)
    resources = var_operand_def(STAGING_RESOURCE)
    resource_sizes = var_operand_def(INDEX)
    resource_encodings = prop_def(TYPES)
    resource_encoding_dims = var_operand_def(INDEX)

    irdl_options = SEGMENTS
    traits = traits_def(Reads("resources"), HasOutsideEffect())
    custom_directives = (TracedTensors,)
    assembly_format = f"""$key `=` custom<TracedTensors>($resources, $resource_encodings, $resource_encoding_dims,
        type($resources), $resource_sizes) {ATTRIBUTES}"""

    def __init__(self, key: str, tensors: Sequence[EncodedTensor]) -> None:
        super().__init__(
            operands=[*columns(each.resource for each in tensors), [dim for each in tensors for dim in each.dims]],
            properties={"key": StringAttr(key), "resource_encodings": ArrayAttr([each.type for each in tensors])},
        )

    def verify_(self) -> None:
        self.require_count("resource sizes", self.resource_sizes, len(self.resources))
        self.require_count("encodings", self.resource_encodings, len(self.resources))
        self.require_dims(self.resource_encoding_dims, *self.resource_encodings)


@op_definition
class TensorSizeOfOp(Encoded, PlacedOp):
    """The bytes that a tensor takes."""

    name = "stream.tensor.sizeof"

    encoding = prop_def(ANY_TYPE)
    encoding_dims = var_operand_def(INDEX)
    storage_size = result_def(INDEX)

    traits = traits_def(Pure(), TensorPhase())
    assembly_format = f"{ON} $encoding {dims('encoding_dims')} attr-dict `:` type($storage_size)"

    def __init__(self, type: Attribute, dims: Sequence[SSAValue] = (), *, affinity: Attribute | None = None) -> None:
        super().__init__(
            operands=[dims], result_types=[IndexType()], properties={"encoding": type, "affinity": affinity}
        )


class TensorWork(Encoded, PlacedOp):
    traits = traits_def(TensorPhase(), Streamable(), ProducesOrUpdates())


@op_definition
class TensorEmptyOp(TensorWork):
    """A tensor with undefined contents. It waits for nothing."""

    name = "stream.tensor.empty"

    result_encoding = prop_def(ANY_TYPE)
    result_encoding_dims = var_operand_def(INDEX)
    result_size = operand_def(INDEX)
    result = result_def(DEVICE_RESOURCE)

    traits = traits_def(MetadataOnly(), SizedBy("result_size"))
    assembly_format = f"{ON} `:` {encoded('result')} {ATTRIBUTES}"

    def __init__(self, result: NewTensor, *, affinity: Attribute | None = None) -> None:
        super().__init__(
            operands=[result.dims, result.size],
            result_types=[ResourceType(result.lifetime)],
            properties={"result_encoding": result.type, "affinity": affinity},
        )


@op_definition
class TensorConstantOp(TensorWork):
    """A tensor with given contents. It waits for nothing."""

    name = "stream.tensor.constant"

    value = prop_def()
    result_encoding = prop_def(ANY_TYPE)
    result_encoding_dims = var_operand_def(INDEX)
    result = result_def(DEVICE_RESOURCE)

    traits = traits_def(SharesConstant())
    assembly_format = f"{ON} `:` {encoded('result', 'type($result)')} `=` $value {ATTRIBUTES}"

    def __init__(
        self,
        value: Attribute,
        type: Attribute,
        dims: Sequence[SSAValue] = (),
        lifetime: Lifetime = Lifetime.CONSTANT,
        *,
        affinity: Attribute | None = None,
    ) -> None:
        super().__init__(
            operands=[dims],
            result_types=[ResourceType(lifetime)],
            properties={"value": value, "result_encoding": type, "affinity": affinity},
        )


@op_definition
class TensorSplatOp(TensorWork):
    """A tensor whose elements are all one value. Only the values that it uses order it."""

    name = "stream.tensor.splat"

    value = operand_def(PRIMITIVE)
    result_encoding = prop_def(ANY_TYPE)
    result_encoding_dims = var_operand_def(INDEX)
    result_size = operand_def(INDEX)
    result = result_def(DEVICE_RESOURCE)

    traits = traits_def(SizedBy("result_size"))
    assembly_format = f"{ON} $value `:` type($value) `->` {encoded('result')} {ATTRIBUTES}"

    def __init__(self, value: SSAValue, result: NewTensor, *, affinity: Attribute | None = None) -> None:
        super().__init__(
            operands=[value, result.dims, result.size],
            result_types=[ResourceType(result.lifetime)],
            properties={"result_encoding": result.type, "affinity": affinity},
        )


class _TensorCopy(TensorWork):
    source = operand_def(DEVICE_RESOURCE)
    source_encoding = prop_def(ANY_TYPE)
    source_encoding_dims = var_operand_def(INDEX)
    source_size = operand_def(INDEX)
    result_encoding = prop_def(ANY_TYPE)
    result_encoding_dims = var_operand_def(INDEX)
    result_size = operand_def(INDEX)
    result = result_def(DEVICE_RESOURCE)

    irdl_options = SEGMENTS
    traits = traits_def(SizedBy("result_size"))
    assembly_format = f"{ON} $source `:` {encoded('source')} `->` {encoded('result')} {ATTRIBUTES}"

    def __init__(
        self, source: EncodedTensor, result: NewTensor | None = None, *, affinity: Attribute | None = None
    ) -> None:
        resource, source_dims, size = source.operands()
        type = resource.type if result is None else ResourceType(result.lifetime)
        result = result or NewTensor(source.type, size, source_dims)
        super().__init__(
            operands=[resource, source_dims, size, result.dims, result.size],
            result_types=[type],
            properties={"source_encoding": source.type, "result_encoding": result.type, "affinity": affinity},
        )


@op_definition
class TensorCloneOp(_TensorCopy):
    """A copy of the bytes of a tensor, which may have another shape or element type.

    Only the values that it uses order it.
    """

    name = "stream.tensor.clone"

    traits = traits_def(Copies("source"))


@op_definition
class TensorEncodeOp(_TensorCopy):
    """A copy of a tensor in another layout. Only the values that it uses order it."""

    name = "stream.tensor.encode"

    traits = traits_def(Reads("source"))


@op_definition
class TensorSliceOp(TensorWork):
    """A copy of a box of a tensor. Only the values that it uses order it."""

    name = "stream.tensor.slice"

    source = operand_def(DEVICE_RESOURCE)
    source_encoding = prop_def(ANY_TYPE)
    source_encoding_dims = var_operand_def(INDEX)
    source_size = operand_def(INDEX)
    start_indices = var_operand_def(INDEX)
    lengths = var_operand_def(INDEX)
    result_encoding = prop_def(ANY_TYPE)
    result_encoding_dims = var_operand_def(INDEX)
    result_size = operand_def(INDEX)
    result = result_def(DEVICE_RESOURCE)

    irdl_options = SEGMENTS
    traits = traits_def(SizedBy("result_size"))
    assembly_format = f"""{ON} $source `[` $start_indices `for` $lengths `]`
        `:` {encoded("source")} `->` {encoded("result")} {ATTRIBUTES}"""

    def __init__(
        self,
        source: EncodedTensor,
        start_indices: Sequence[SSAValue],
        lengths: Sequence[SSAValue],
        result: NewTensor,
        *,
        affinity: Attribute | None = None,
    ) -> None:
        super().__init__(
            operands=[*source.operands(), start_indices, lengths, result.dims, result.size],
            result_types=[ResourceType(result.lifetime)],
            properties={"source_encoding": source.type, "result_encoding": result.type, "affinity": affinity},
        )

    def verify_(self) -> None:
        super().verify_()
        self.require_indices("start indices", self.start_indices, self.source_encoding)
        self.require_indices("lengths", self.lengths, self.source_encoding)


@op_definition
class TensorFillOp(TensorWork):
    """Its target, with a box set to one value.

    Other users of the target still see the old contents, so only values order it.
    """

    name = "stream.tensor.fill"

    target = operand_def(SAME_DEVICE_RESOURCE)
    target_encoding = prop_def(ANY_TYPE)
    target_encoding_dims = var_operand_def(INDEX)
    target_size = operand_def(INDEX)
    start_indices = var_operand_def(INDEX)
    lengths = var_operand_def(INDEX)
    value = operand_def(PRIMITIVE)
    result = result_def(SAME_DEVICE_RESOURCE)

    irdl_options = SEGMENTS
    traits = traits_def(TiedTo("target"), SizedBy("target_size"))
    custom_directives = (TiedTarget,)
    assembly_format = f"""{ON} $value `,` $target (`[` $start_indices `for` $lengths^ `]`)?
        `:` type($value) `->` {encoded("target", TIED_TARGET)} {ATTRIBUTES}"""

    def __init__(
        self,
        value: SSAValue,
        target: EncodedTensor,
        start_indices: Sequence[SSAValue],
        lengths: Sequence[SSAValue],
        *,
        affinity: Attribute | None = None,
    ) -> None:
        super().__init__(
            operands=[*target.operands(), start_indices, lengths, value],
            result_types=[target.resource_type],
            properties={"target_encoding": target.type, "affinity": affinity},
        )

    def verify_(self) -> None:
        super().verify_()
        self.require_count("lengths", self.lengths, len(self.start_indices))


@op_definition
class TensorUpdateOp(TensorWork):
    """Its target, with a box replaced by another tensor.

    Other users of the target still see the old contents, so only values order it.
    """

    name = "stream.tensor.update"

    target = operand_def(SAME_DEVICE_RESOURCE)
    target_encoding = prop_def(ANY_TYPE)
    target_encoding_dims = var_operand_def(INDEX)
    target_size = operand_def(INDEX)
    start_indices = var_operand_def(INDEX)
    update = operand_def(DEVICE_RESOURCE)
    update_encoding = prop_def(ANY_TYPE)
    update_encoding_dims = var_operand_def(INDEX)
    update_size = operand_def(INDEX)
    result = result_def(SAME_DEVICE_RESOURCE)

    irdl_options = SEGMENTS
    traits = traits_def(TiedTo("target"), SizedBy("target_size"))
    custom_directives = (TiedTarget,)
    assembly_format = f"""{ON} $update `,` $target `[` $start_indices `]`
        `:` {encoded("update")} `->` {encoded("target", TIED_TARGET)} {ATTRIBUTES}"""

    def __init__(
        self,
        update: EncodedTensor,
        target: EncodedTensor,
        start_indices: Sequence[SSAValue],
        *,
        affinity: Attribute | None = None,
    ) -> None:
        super().__init__(
            operands=[*target.operands(), start_indices, *update.operands()],
            result_types=[target.resource_type],
            properties={"target_encoding": target.type, "update_encoding": update.type, "affinity": affinity},
        )

    def verify_(self) -> None:
        super().verify_()
        self.require_indices("start indices", self.start_indices, self.target_encoding)


@op_definition
class TensorLoadOp(Encoded):
    """Reads an element on the host. It blocks until the work that makes its source is done."""

    name = "stream.tensor.load"

    source = operand_def(STAGING_RESOURCE)
    source_encoding = prop_def(ANY_TYPE)
    source_encoding_dims = var_operand_def(INDEX)
    source_size = operand_def(INDEX)
    indices = var_operand_def(INDEX)
    result = result_def(LOADABLE)

    irdl_options = SEGMENTS
    traits = traits_def(TensorPhase(), Reads("source"))
    assembly_format = f"$source (`[` $indices^ `]`)? `:` {encoded('source')} `->` type($result) {ATTRIBUTES}"

    def __init__(self, source: EncodedTensor, indices: Sequence[SSAValue], type: Attribute | None = None) -> None:
        super().__init__(
            operands=[*source.operands(), indices],
            result_types=[type or get_element_type_or_self(source.type)],
            properties={"source_encoding": source.type},
        )

    def verify_(self) -> None:
        super().verify_()
        self.require_indices("indices", self.indices, self.source_encoding)


@op_definition
class TensorStoreOp(Encoded):
    """Its target, with an element written on the host.

    Other users of the target still see the old contents, so only values order it.
    """

    name = "stream.tensor.store"

    target = operand_def(SAME_STAGING_RESOURCE)
    target_encoding = prop_def(ANY_TYPE)
    target_encoding_dims = var_operand_def(INDEX)
    target_size = operand_def(INDEX)
    indices = var_operand_def(INDEX)
    value = operand_def(LOADABLE)
    result = result_def(SAME_STAGING_RESOURCE)

    irdl_options = SEGMENTS
    traits = traits_def(TensorPhase(), ProducesOrUpdates(), TiedTo("target"), SizedBy("target_size"))
    custom_directives = (TiedTarget,)
    assembly_format = f"""$value `,` $target (`[` $indices^ `]`)?
        `:` type($value) `->` {encoded("target", TIED_TARGET)} {ATTRIBUTES}"""

    def __init__(self, value: SSAValue, target: EncodedTensor, indices: Sequence[SSAValue]) -> None:
        super().__init__(
            operands=[*target.operands(), indices, value],
            result_types=[target.resource_type],
            properties={"target_encoding": target.type},
        )

    def verify_(self) -> None:
        super().verify_()
        self.require_indices("indices", self.indices, self.target_encoding)
