"""`stream.resource.*`: allocating, sizing, viewing and freeing device memory."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, IndexType, UnitAttr, i1
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.irdl.declarative_assembly_format import (
    AttributeVariable,
    ParsingState,
    TypeDirective,
    VariadicOperandVariable,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from xdsl_streamhal.dialects.common.arguments import MaybeSized, flag, with_size
from xdsl_streamhal.dialects.common.constraints import I1, INDEX, INTEGERS, LOADABLE
from xdsl_streamhal.dialects.common.directives import ATTRIBUTES, ON, Directive, Rows, print_lines, sized
from xdsl_streamhal.dialects.common.effects import AllocatesResults, Frees, HasOutsideEffect, Reads, Writes
from xdsl_streamhal.dialects.common.operation import SEGMENTS, index_array, op_definition
from xdsl_streamhal.dialects.common.phrases import read, write
from xdsl_streamhal.dialects.common.traits import SharesConstant, SizedBy, TiedTo, Views
from xdsl_streamhal.dialects.stream.base import AWAIT_OR_COLON, AWAIT_THEN, SIGNALS, OlderAffinity, PlacedOp, StreamOp
from xdsl_streamhal.dialects.stream.traits import CmdPhase, MetadataOnly, Streamable
from xdsl_streamhal.dialects.stream.types import (
    DEVICE_RESOURCE,
    RESOURCE,
    SAME_DEVICE_RESOURCE,
    SAME_RESOURCE,
    STAGING_RESOURCE,
    TIMEPOINT,
    Lifetime,
    ResourceType,
    TimepointType,
)
from xdsl_streamhal.dialects.util.types import BUFFER


@op_definition
class ResourceAllocOp(PlacedOp):
    """A new resource, at once. It holds zeros unless it is `uninitialized`."""

    name = "stream.resource.alloc"

    storage_size = operand_def(INDEX)
    uninitialized = opt_prop_def(UnitAttr)
    result = result_def(RESOURCE)

    traits = traits_def(AllocatesResults(), SizedBy("storage_size"))
    assembly_format = f"(`uninitialized` $uninitialized^)? {ON} attr-dict `:` {sized('result', 'storage_size')}"

    def __init__(
        self, size: SSAValue, lifetime: Lifetime, *, uninitialized: bool = False, affinity: Attribute | None = None
    ) -> None:
        super().__init__(
            operands=[size],
            result_types=[ResourceType(lifetime)],
            properties={"uninitialized": flag(uninitialized), "affinity": affinity},
        )


@op_definition
class ResourceAllocaOp(PlacedOp):
    """A new resource that may be used once the result timepoint is reached."""

    name = "stream.resource.alloca"

    storage_size = operand_def(INDEX)
    indeterminate_lifetime = opt_prop_def(UnitAttr)
    await_timepoint = opt_operand_def(TIMEPOINT)
    result = result_def(RESOURCE)
    result_timepoint = result_def(TIMEPOINT)

    traits = traits_def(AllocatesResults(), SizedBy("storage_size"))
    assembly_format = f"""`uninitialized` (`indeterminate` $indeterminate_lifetime^)? {ON} {AWAIT_OR_COLON}
        attr-dict {sized("result", "storage_size")} {SIGNALS}"""

    def __init__(
        self,
        size: SSAValue,
        lifetime: Lifetime,
        await_timepoint: SSAValue | None = None,
        *,
        indeterminate: bool = False,
        affinity: Attribute | None = None,
    ) -> None:
        super().__init__(
            operands=[size, await_timepoint],
            result_types=[ResourceType(lifetime), TimepointType()],
            properties={"indeterminate_lifetime": flag(indeterminate), "affinity": affinity},
        )


@op_definition
class ResourceDeallocaOp(PlacedOp):
    """Frees a resource once a timepoint is reached. All work on it must be done by then."""

    name = "stream.resource.dealloca"

    operand = operand_def(RESOURCE)
    operand_size = operand_def(INDEX)
    prefer_origin = opt_prop_def(UnitAttr)
    await_timepoint = opt_operand_def(TIMEPOINT)
    result_timepoint = result_def(TIMEPOINT)

    traits = traits_def(Frees("operand"))
    assembly_format = (
        f"(`origin` $prefer_origin^)? {ON} {AWAIT_THEN} $operand `:` {sized('operand')} {SIGNALS} attr-dict"
    )

    def __init__(
        self,
        resource: MaybeSized,
        await_timepoint: SSAValue | None = None,
        *,
        prefer_origin: bool = False,
        affinity: Attribute | None = None,
    ) -> None:
        super().__init__(
            operands=[*with_size(resource), await_timepoint],
            result_types=[TimepointType()],
            properties={"prefer_origin": flag(prefer_origin), "affinity": affinity},
        )


class _Ownership(StreamOp):
    operand = operand_def(RESOURCE)
    operand_size = operand_def(INDEX)

    traits = traits_def(CmdPhase(), Reads("operand"), HasOutsideEffect())
    assembly_format = f"$operand attr-dict `:` {sized('operand')}"


@op_definition
class ResourceRetainOp(_Ownership):
    """Adds an owner. The host does it at once."""

    name = "stream.resource.retain"

    def __init__(self, resource: MaybeSized) -> None:
        super().__init__(operands=[*with_size(resource)])


@op_definition
class ResourceReleaseOp(_Ownership):
    """Removes an owner, and tells whether it was the last. The host does it at once."""

    name = "stream.resource.release"

    result = result_def(I1)

    def __init__(self, resource: MaybeSized) -> None:
        super().__init__(operands=[*with_size(resource)], result_types=[i1])


@op_definition
class ResourceIsTerminalOp(_Ownership):
    """Whether a resource has a single owner. The host asks at once."""

    name = "stream.resource.is_terminal"

    result = result_def(I1)

    def __init__(self, resource: MaybeSized) -> None:
        super().__init__(operands=[*with_size(resource)], result_types=[i1])


@op_definition
class ResourceSizeOp(StreamOp):
    """The length of a resource."""

    name = "stream.resource.size"

    operand = operand_def(RESOURCE)
    affinity = opt_prop_def()
    result = result_def(INDEX)

    traits = traits_def(Pure())
    custom_directives = (OlderAffinity,)
    assembly_format = "custom<OlderAffinity>() $operand attr-dict `:` type($operand)"

    def __init__(self, resource: SSAValue) -> None:
        super().__init__(operands=[resource], result_types=[IndexType()])


@op_definition
class ResourceTryMapOp(PlacedOp):
    """A resource that shares a range of a host buffer, if the device allows that. It waits for nothing."""

    name = "stream.resource.try_map"

    source = operand_def(BUFFER)
    source_offset = operand_def(INDEX)
    result_size = operand_def(INDEX)
    did_map = result_def(I1)
    result = result_def(DEVICE_RESOURCE)

    traits = traits_def(AllocatesResults(), SizedBy("result_size"), Views("source", "source_offset", "result_size"))
    assembly_format = f"""{ON} $source `[` $source_offset `]`
        `:` type($source) `->` type($did_map) `,` {sized("result")} {ATTRIBUTES}"""

    def __init__(
        self,
        source: SSAValue,
        offset: SSAValue,
        size: SSAValue,
        lifetime: Lifetime = Lifetime.CONSTANT,
        *,
        affinity: Attribute | None = None,
    ) -> None:
        super().__init__(
            operands=[source, offset, size],
            result_types=[i1, ResourceType(lifetime)],
            properties={"affinity": affinity},
        )


class StagingLoad(StreamOp):
    source = operand_def(STAGING_RESOURCE)
    source_size = operand_def(INDEX)
    source_offset = operand_def(INDEX)
    result = result_def(LOADABLE)

    traits = traits_def(Reads("source"))
    assembly_format = f"$source `[` $source_offset `]` `:` {sized('source')} `->` type($result) {ATTRIBUTES}"

    def __init__(self, source: MaybeSized, offset: SSAValue, type: Attribute) -> None:
        super().__init__(operands=[*with_size(source), offset], result_types=[type])


@op_definition
class ResourceLoadOp(StagingLoad):
    """Reads a value on the host. The host does it at once, so the resource must be ready."""

    name = "stream.resource.load"


@op_definition
class ResourceStoreOp(StreamOp):
    """Writes a value on the host. The host does it at once, so the resource must be ready."""

    name = "stream.resource.store"

    target = operand_def(STAGING_RESOURCE)
    target_size = operand_def(INDEX)
    target_offset = operand_def(INDEX)
    value = operand_def(LOADABLE)

    traits = traits_def(Writes("target"))
    assembly_format = f"$value `,` $target `[` $target_offset `]` `:` type($value) `->` {sized('target')} {ATTRIBUTES}"

    def __init__(self, value: SSAValue, target: MaybeSized, offset: SSAValue) -> None:
        super().__init__(operands=[*with_size(target), offset, value])


class PackedSlices(Directive):
    """`{[first use, last use] = %size, …}`"""

    intervals: AttributeVariable
    sizes: VariadicOperandVariable
    offset_types: TypeDirective

    def parse(self, parser: Parser, state: ParsingState) -> None:
        rows: list[list[Any]] = []
        with parser.in_braces():
            while parser.parse_optional_punctuation("["):
                rows.append(read(parser, "I, I] = %"))
                if not parser.parse_optional_punctuation(","):
                    break
        self.intervals.set(state, index_array(end for row in rows for end in row[:2]))
        self.sizes.set(state, [size for _, _, size in rows])
        self.offset_types.set(state, [IndexType()] * len(rows))

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        assert isinstance(op, ResourcePackOp)
        with printer.in_braces():
            print_lines(printer, op.slices(), lambda row: write(printer, "[I, I] = %", *row))


@op_definition
class ResourcePackOp(PlacedOp):
    """Offsets in one allocation for slices, of which those that are alive together do not overlap.

    A slice is its first use, its last use and its size.
    """

    name = "stream.resource.pack"

    offset = opt_operand_def(INDEX)
    lifetime_intervals = prop_def(INTEGERS)
    dynamic_slice_sizes = var_operand_def(INDEX)
    total_length = result_def(INDEX)
    packed_offsets = var_result_def(INDEX)

    irdl_options = SEGMENTS
    traits = traits_def(Pure())
    custom_directives = (PackedSlices,)
    assembly_format = f"""{ON} (`offset` `(` $offset^ `)`)?
        `slices` `(` custom<PackedSlices>($lifetime_intervals, $dynamic_slice_sizes, type($packed_offsets)) `)`
        `:` type($total_length) {ATTRIBUTES}"""

    def __init__(
        self,
        slices: Sequence[tuple[int, int, SSAValue]],
        offset: SSAValue | None = None,
        *,
        affinity: Attribute | None = None,
    ) -> None:
        super().__init__(
            operands=[offset, [size for _, _, size in slices]],
            result_types=[IndexType(), [IndexType()] * len(slices)],
            properties={
                "lifetime_intervals": index_array((end for first, last, _ in slices for end in (first, last))),
                "affinity": affinity,
            },
        )

    def slices(self) -> list[tuple[int, int, SSAValue]]:
        """The first use, the last use and the size of each slice."""
        ends = [end.value.data for end in self.lifetime_intervals]
        return list(zip(ends[::2], ends[1::2], self.dynamic_slice_sizes, strict=True))

    def verify_(self) -> None:
        self.require_count("interval ends", self.lifetime_intervals, 2 * len(self.dynamic_slice_sizes))
        self.require_count("packed offsets", self.packed_offsets, len(self.dynamic_slice_sizes))


class ConstantValues(Rows):
    ROW = "T{%} = A"
    BRACKETS = ""


@op_definition
class ResourceConstantsOp(PlacedOp):
    """Resources with given contents, ready at the result timepoint."""

    name = "stream.resource.constants"

    values = prop_def(ArrayAttr)
    result_sizes = var_operand_def(INDEX)
    results_ = var_result_def(DEVICE_RESOURCE)
    result_timepoint = result_def(TIMEPOINT)

    traits = traits_def(AllocatesResults(), SizedBy("result_sizes"), SharesConstant())
    custom_directives = (ConstantValues,)
    assembly_format = f"""{ON} attr-dict `:` `` custom<ConstantValues>(type($results_), $result_sizes, $values)
        {SIGNALS}"""

    def __init__(
        self,
        values: Sequence[Attribute],
        sizes: Sequence[SSAValue],
        lifetime: Lifetime = Lifetime.CONSTANT,
        *,
        affinity: Attribute | None = None,
    ) -> None:
        super().__init__(
            operands=[sizes],
            result_types=[[ResourceType(lifetime)] * len(values), TimepointType()],
            properties={"values": ArrayAttr(values), "affinity": affinity},
        )

    def verify_(self) -> None:
        self.require(self.results_, "needs at least one constant")
        self.require_count("values", self.values, len(self.results_))
        self.require_count("result sizes", self.result_sizes, len(self.results_))


@op_definition
class ResourceSubviewOp(StreamOp):
    """A view of a range. It moves no data, and is ready when its source is."""

    name = "stream.resource.subview"

    source = operand_def(SAME_RESOURCE)
    source_size = operand_def(INDEX)
    source_offset = operand_def(INDEX)
    result_size = operand_def(INDEX)
    result = result_def(SAME_RESOURCE)

    traits = traits_def(
        Pure(),
        Streamable(),
        MetadataOnly(),
        TiedTo("source"),
        SizedBy("result_size"),
        Views("source", "source_offset", "result_size"),
    )
    assembly_format = f"$source `[` $source_offset `]` `:` {sized('source')} `->` {sized('result')} {ATTRIBUTES}"

    def __init__(self, source: SSAValue, source_size: SSAValue, source_offset: SSAValue, result_size: SSAValue) -> None:
        super().__init__(operands=[source, source_size, source_offset, result_size], result_types=[source.type])


@op_definition
class ResourceTransientsOp(PlacedOp):
    """Its resource, with the note that the work behind it should keep its temporaries in `storage`.

    It starts at `await_timepoint`, and is done at the result timepoint.
    """

    name = "stream.resource.transients"

    resource = operand_def(SAME_DEVICE_RESOURCE)
    resource_size = operand_def(INDEX)
    storage = operand_def(RESOURCE)
    storage_size = operand_def(INDEX)
    await_timepoint = opt_operand_def(TIMEPOINT)
    result = result_def(SAME_DEVICE_RESOURCE)
    result_timepoint = result_def(TIMEPOINT)

    traits = traits_def(Pure(), TiedTo("resource"), SizedBy("resource_size"), Views("resource"))
    assembly_format = f"""{ON} {AWAIT_THEN} $resource `:` {sized("resource")}
        `from` $storage `:` {sized("storage")} {SIGNALS} {ATTRIBUTES}"""

    def __init__(
        self,
        resource: MaybeSized,
        storage: MaybeSized,
        await_timepoint: SSAValue | None = None,
        *,
        affinity: Attribute | None = None,
    ) -> None:
        super().__init__(
            operands=[*with_size(resource), *with_size(storage), await_timepoint],
            result_types=[with_size(resource).value.type, TimepointType()],
            properties={"affinity": affinity},
        )
