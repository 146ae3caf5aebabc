"""`stream.async.*` ops that make, move and change resources as values that are byte ranges."""

from typing import ClassVar

from xdsl.dialects.builtin import IntegerAttr, i8, i16, i32, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import IRDLOperation, operand_def, opt_operand_def, opt_prop_def, prop_def, result_def, traits_def
from xdsl.irdl.declarative_assembly_format import AttributeVariable, OptionalOperandVariable, ParsingState
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from xdsl_streamhal.dialects.common.arguments import MaybeSized, with_size
from xdsl_streamhal.dialects.common.constraints import I32, I32_ATTR, INDEX, LOADABLE, Satisfies
from xdsl_streamhal.dialects.common.directives import ATTRIBUTES, ON, Directive, sized
from xdsl_streamhal.dialects.common.operation import op_definition
from xdsl_streamhal.dialects.common.phrases import read, write
from xdsl_streamhal.dialects.common.ties import TiedTarget
from xdsl_streamhal.dialects.common.traits import Copies, SharesConstant, SizedBy, TiedTo, Views
from xdsl_streamhal.dialects.stream.arguments import ResourceRange
from xdsl_streamhal.dialects.stream.base import AWAIT, TIED_TARGET, PlacedOp, ProducesOrUpdates, StreamOp, ranged
from xdsl_streamhal.dialects.stream.resources import StagingLoad
from xdsl_streamhal.dialects.stream.traits import (
    Access,
    AccessRange,
    AsyncPhase,
    MetadataOnly,
    NeedsAffinity,
    Streamable,
)
from xdsl_streamhal.dialects.stream.types import (
    CHANNEL,
    COLLECTIVE_PARAMETERS,
    DEVICE_RESOURCE,
    RESOURCE,
    SAME_DEVICE_RESOURCE,
    SAME_RESOURCE,
    SAME_STAGING_RESOURCE,
    TIMEPOINT,
    CollectiveAttr,
    Lifetime,
    ResourceType,
    parse_choice,
)
from xdsl_streamhal.upstream.syntax import parse_optional_key

_SOURCE_TO_RESULT = f"`:` {sized('source')} `->` {sized('result')}"
_FILL_PATTERN = Satisfies[Attribute]("i8, i16, i32 or i64", lambda type: type in (i8, i16, i32, i64))


class AsyncWork(PlacedOp):
    traits = traits_def(AsyncPhase(), Streamable(), ProducesOrUpdates())


@op_definition
class AsyncAllocaOp(AsyncWork):
    """A resource with undefined contents. It waits for nothing."""

    name = "stream.async.alloca"

    storage_size = operand_def(INDEX)
    result = result_def(DEVICE_RESOURCE)

    traits = traits_def(MetadataOnly(), SizedBy("storage_size"))
    assembly_format = f"{ON} attr-dict `:` {sized('result', 'storage_size')}"

    def __init__(
        self, size: SSAValue, lifetime: Lifetime = Lifetime.UNKNOWN, *, affinity: Attribute | None = None
    ) -> None:
        super().__init__(operands=[size], result_types=[ResourceType(lifetime)], properties={"affinity": affinity})


@op_definition
class AsyncConstantOp(AsyncWork):
    """A resource with given contents. It waits only for `await_timepoint`."""

    name = "stream.async.constant"

    await_timepoint = opt_operand_def(TIMEPOINT)
    value = prop_def()
    result_size = operand_def(INDEX)
    result = result_def(DEVICE_RESOURCE)

    traits = traits_def(MetadataOnly(), SizedBy("result_size"), SharesConstant())
    assembly_format = f"{ON} {AWAIT} `:` {sized('result')} `=` $value {ATTRIBUTES}"

    def __init__(
        self,
        value: Attribute,
        size: SSAValue,
        lifetime: Lifetime = Lifetime.UNKNOWN,
        await_timepoint: SSAValue | None = None,
        *,
        affinity: Attribute | None = None,
    ) -> None:
        super().__init__(
            operands=[await_timepoint, size],
            result_types=[ResourceType(lifetime)],
            properties={"value": value, "affinity": affinity},
        )

    def access_ranges(self) -> list[AccessRange]:
        return [AccessRange.whole(Access.WRITE, self.result, self.result_size)]


@op_definition
class AsyncSplatOp(AsyncWork):
    """A resource that repeats a value. It waits only for `await_timepoint`."""

    name = "stream.async.splat"

    await_timepoint = opt_operand_def(TIMEPOINT)
    value = operand_def(_FILL_PATTERN)
    result_size = operand_def(INDEX)
    result = result_def(DEVICE_RESOURCE)

    traits = traits_def(SizedBy("result_size"))
    assembly_format = f"{ON} {AWAIT} $value `:` type($value) `->` {sized('result')} {ATTRIBUTES}"

    def __init__(
        self,
        value: SSAValue,
        size: SSAValue,
        lifetime: Lifetime = Lifetime.UNKNOWN,
        await_timepoint: SSAValue | None = None,
        *,
        affinity: Attribute | None = None,
    ) -> None:
        super().__init__(
            operands=[await_timepoint, value, size],
            result_types=[ResourceType(lifetime)],
            properties={"affinity": affinity},
        )

    def access_ranges(self) -> list[AccessRange]:
        return [AccessRange.whole(Access.WRITE, self.result, self.result_size)]


class _WholeCopy(StreamOp):
    source = operand_def(RESOURCE)
    source_size = operand_def(INDEX)
    result_size = operand_def(INDEX)
    result = result_def(RESOURCE)

    traits = traits_def(SizedBy("result_size"))

    def access_ranges(self) -> list[AccessRange]:
        return [
            AccessRange.whole(Access.READ, self.source, self.source_size),
            AccessRange.whole(Access.WRITE, self.result, self.result_size),
        ]


@op_definition
class AsyncCloneOp(_WholeCopy, AsyncWork):
    """A copy of a resource, by default with the same lifetime. Only the values that it uses order it."""

    name = "stream.async.clone"

    traits = traits_def(Copies("source"))
    assembly_format = f"{ON} $source {_SOURCE_TO_RESULT} {ATTRIBUTES}"

    def __init__(
        self, source: MaybeSized, lifetime: Lifetime | None = None, *, affinity: Attribute | None = None
    ) -> None:
        value, size = with_size(source)
        super().__init__(
            operands=[value, size, size],
            result_types=[value.type if lifetime is None else ResourceType(lifetime)],
            properties={"affinity": affinity},
        )


class TransferStorage(Directive):
    """`storage = copy`, `storage = reuse` or nothing."""

    POLICIES: ClassVar = ("copy", "reuse")

    storage: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        if parse_optional_key(parser, "storage"):
            self.storage.set(state, IntegerAttr(self.POLICIES.index(parse_choice(parser, self.POLICIES)), i32))

    def is_present(self, op: IRDLOperation) -> bool:
        return self.storage.is_present(op)

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        assert isinstance(op, AsyncTransferOp) and op.storage is not None
        printer.print_string(f"storage = {self.POLICIES[op.storage.value.data]}")


@op_definition
class AsyncTransferOp(_WholeCopy):
    """A resource with another lifetime, or on another device.

    It may keep the memory of its source. Only the values that it uses order it.
    """

    name = "stream.async.transfer"

    source_affinity = opt_prop_def()
    target_affinity = opt_prop_def()
    execution_affinity = opt_prop_def()
    storage = opt_prop_def(I32_ATTR)

    traits = traits_def(AsyncPhase(), Streamable(), NeedsAffinity(), ProducesOrUpdates(), Views("source"))
    custom_directives = (TransferStorage,)
    assembly_format = f"""(`on` `(` $execution_affinity^ `)`)? $source `:` {sized("source")}
        (`from` `(` $source_affinity^ `)`)? `->` (`to` `(` $target_affinity^ `)`)? {sized("result")}
        custom<TransferStorage>($storage) {ATTRIBUTES}"""

    def __init__(
        self,
        source: MaybeSized,
        lifetime: Lifetime,
        *,
        source_affinity: Attribute | None = None,
        target_affinity: Attribute | None = None,
    ) -> None:
        value, size = with_size(source)
        super().__init__(
            operands=[value, size, size],
            result_types=[ResourceType(lifetime)],
            properties={"source_affinity": source_affinity, "target_affinity": target_affinity},
        )

    @property
    def affinity(self) -> Attribute | None:
        """Where the transfer runs, if it or either end says."""
        places = (self.execution_affinity, self.source_affinity, self.target_affinity)
        return next((place for place in places if place is not None), None)

    def verify_(self) -> None:
        self.require(self.storage is None or self.storage.value.data in (0, 1), "has an unknown storage policy")


@op_definition
class AsyncSliceOp(AsyncWork):
    """A copy of a range. Only the values that it uses order it."""

    name = "stream.async.slice"

    source = operand_def(SAME_DEVICE_RESOURCE)
    source_size = operand_def(INDEX)
    source_offset = operand_def(INDEX)
    source_end = operand_def(INDEX)
    result_size = operand_def(INDEX)
    result = result_def(SAME_DEVICE_RESOURCE)

    traits = traits_def(SizedBy("result_size"), Copies("source", "source_offset", "result_size"))
    assembly_format = f"{ON} $source `[` $source_offset `to` $source_end `]` {_SOURCE_TO_RESULT} {ATTRIBUTES}"

    def __init__(self, source: ResourceRange, *, affinity: Attribute | None = None) -> None:
        super().__init__(
            operands=[*source.operands()], result_types=[source.resource_type], properties={"affinity": affinity}
        )

    def access_ranges(self) -> list[AccessRange]:
        return [
            source_read(self, self.result_size),
            AccessRange.whole(Access.WRITE, self.result, self.result_size),
        ]


def source_read(op: StreamOp, length: SSAValue) -> AccessRange:
    return _range_of(op, "source", Access.READ, length)


def target_write(op: StreamOp, length: SSAValue) -> AccessRange:
    return _range_of(op, "target", Access.WRITE, length)


def _range_of(op: StreamOp, field: str, access: Access, length: SSAValue) -> AccessRange:
    resource, size, start, end = (getattr(op, field + suffix) for suffix in ("", "_size", "_offset", "_end"))
    return AccessRange(access, resource, size, start, end, length)


class _InPlace(AsyncWork):
    result = result_def(SAME_DEVICE_RESOURCE)

    traits = traits_def(TiedTo("target"), SizedBy("target_size"))
    custom_directives = (TiedTarget,)


@op_definition
class AsyncFillOp(_InPlace):
    """Its target, with a value repeated over a range.

    Other users of the target still see the old contents, so only values order it.
    """

    name = "stream.async.fill"

    target = operand_def(SAME_DEVICE_RESOURCE)
    target_size = operand_def(INDEX)
    target_offset = operand_def(INDEX)
    target_end = operand_def(INDEX)
    target_length = operand_def(INDEX)
    value = operand_def(_FILL_PATTERN)

    assembly_format = f"{ON} $value `,` {ranged('target')} `:` type($value) `->` {TIED_TARGET} {ATTRIBUTES}"

    def __init__(self, value: SSAValue, target: ResourceRange, *, affinity: Attribute | None = None) -> None:
        super().__init__(
            operands=[*target.operands(), value], result_types=[target.resource_type], properties={"affinity": affinity}
        )

    def access_ranges(self) -> list[AccessRange]:
        return [target_write(self, self.target_length)]


@op_definition
class AsyncUpdateOp(_InPlace):
    """Its target, with a range replaced by all of another resource.

    Other users of the target still see the old contents, so only values order it.
    """

    name = "stream.async.update"

    target = operand_def(SAME_DEVICE_RESOURCE)
    target_size = operand_def(INDEX)
    target_offset = operand_def(INDEX)
    target_end = operand_def(INDEX)
    update = operand_def(DEVICE_RESOURCE)
    update_size = operand_def(INDEX)

    assembly_format = f"""{ON} $update `,` $target `[` $target_offset `to` $target_end `]`
        `:` {sized("update")} `->` {TIED_TARGET} {ATTRIBUTES}"""

    def __init__(
        self,
        update: MaybeSized,
        target: MaybeSized,
        offset: SSAValue,
        end: SSAValue,
        *,
        affinity: Attribute | None = None,
    ) -> None:
        super().__init__(
            operands=[*with_size(target), offset, end, *with_size(update)],
            result_types=[with_size(target).value.type],
            properties={"affinity": affinity},
        )

    def access_ranges(self) -> list[AccessRange]:
        return [AccessRange.whole(Access.READ, self.update, self.update_size), target_write(self, self.update_size)]


@op_definition
class AsyncCopyOp(_InPlace):
    """Its target, with a range replaced by a range of another resource.

    Other users of the target still see the old contents, so only values order it.
    """

    name = "stream.async.copy"

    target = operand_def(SAME_DEVICE_RESOURCE)
    target_size = operand_def(INDEX)
    target_offset = operand_def(INDEX)
    target_end = operand_def(INDEX)
    source = operand_def(DEVICE_RESOURCE)
    source_size = operand_def(INDEX)
    source_offset = operand_def(INDEX)
    source_end = operand_def(INDEX)
    length = operand_def(INDEX)

    assembly_format = f"""{ON} $source `[` $source_offset `to` $source_end `]` `,`
        $target `[` $target_offset `to` $target_end `]` `,` $length
        `:` {sized("source")} `->` {TIED_TARGET} {ATTRIBUTES}"""

    def __init__(
        self,
        source: ResourceRange,
        target: MaybeSized,
        offset: SSAValue,
        end: SSAValue,
        *,
        affinity: Attribute | None = None,
    ) -> None:
        super().__init__(
            operands=[*with_size(target), offset, end, *source.operands()],
            result_types=[with_size(target).value.type],
            properties={"affinity": affinity},
        )

    def access_ranges(self) -> list[AccessRange]:
        return [source_read(self, self.length), target_write(self, self.length)]


class CollectiveParameter(Directive):
    """`source(%rank)` or the like, for the kinds of collective that have one."""

    param: OptionalOperandVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        collective = state.properties["op"]
        assert isinstance(collective, CollectiveAttr)
        keyword = COLLECTIVE_PARAMETERS[collective.data.kind]
        self.param.set(state, None if keyword is None else read(parser, f"{keyword}(%)")[0])

    def is_present(self, op: IRDLOperation) -> bool:
        return self.param.is_present(op)

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        assert isinstance(op, AsyncCollectiveOp)
        write(printer, f"{COLLECTIVE_PARAMETERS[op.op.data.kind]}(%)", op.param)


@op_definition
class AsyncCollectiveOp(_InPlace):
    """Its target, with a range that the participants of a channel have exchanged.

    All participants must issue their collectives in the same order.
    """

    name = "stream.async.collective"

    op = prop_def(CollectiveAttr)
    target = operand_def(SAME_DEVICE_RESOURCE)
    target_size = operand_def(INDEX)
    target_offset = operand_def(INDEX)
    target_end = operand_def(INDEX)
    target_length = operand_def(INDEX)
    source = operand_def(DEVICE_RESOURCE)
    source_size = operand_def(INDEX)
    source_offset = operand_def(INDEX)
    source_end = operand_def(INDEX)
    source_length = operand_def(INDEX)
    element_count = operand_def(INDEX)
    channel = operand_def(CHANNEL)
    param = opt_operand_def(I32)

    custom_directives = (TiedTarget, CollectiveParameter)
    assembly_format = f"""`` $op `[` $element_count `]` {ON} `channel` `(` $channel `)`
        custom<CollectiveParameter>($param) {ranged("source")} `,` {ranged("target")}
        `:` {sized("source")} `->` {TIED_TARGET} {ATTRIBUTES}"""

    def __init__(
        self,
        collective: CollectiveAttr,
        element_count: SSAValue,
        channel: SSAValue,
        source: ResourceRange,
        target: ResourceRange,
        param: SSAValue | None = None,
        *,
        affinity: Attribute | None = None,
    ) -> None:
        super().__init__(
            operands=[*target.operands(), *source.operands(), element_count, channel, param],
            result_types=[target.resource_type],
            properties={"op": collective, "affinity": affinity},
        )

    def verify_(self) -> None:
        kind = self.op.data.kind
        keyword = COLLECTIVE_PARAMETERS[kind]
        self.require((keyword is None) == (self.param is None), f"needs {keyword or 'no parameter'} for {kind}")

    def access_ranges(self) -> list[AccessRange]:
        return [source_read(self, self.source_length), target_write(self, self.target_length)]


@op_definition
class AsyncBarrierOp(PlacedOp):
    """Its resource, after all the work that makes it."""

    name = "stream.async.barrier"

    source = operand_def(SAME_RESOURCE)
    size = operand_def(INDEX)
    result = result_def(SAME_RESOURCE)

    traits = traits_def(AsyncPhase(), Streamable(), MetadataOnly(), TiedTo("source"), Views("source"), SizedBy("size"))
    assembly_format = f"{ON} $source `:` {sized('source', 'size')} {ATTRIBUTES}"

    def __init__(self, source: MaybeSized, *, affinity: Attribute | None = None) -> None:
        super().__init__(
            operands=[*with_size(source)],
            result_types=[with_size(source).value.type],
            properties={"affinity": affinity},
        )


@op_definition
class AsyncCastOp(PlacedOp):
    """Its resource, under another lifetime. It moves no data and waits for nothing."""

    name = "stream.async.cast"

    source = operand_def(DEVICE_RESOURCE)
    source_size = operand_def(INDEX)
    result_size = operand_def(INDEX)
    result = result_def(DEVICE_RESOURCE)

    traits = traits_def(AsyncPhase(), Pure(), TiedTo("source"), Views("source"), SizedBy("result_size"))
    assembly_format = f"{ON} $source {_SOURCE_TO_RESULT} attr-dict"

    def __init__(self, source: MaybeSized, lifetime: Lifetime, *, affinity: Attribute | None = None) -> None:
        value, size = with_size(source)
        super().__init__(
            operands=[value, size, size], result_types=[ResourceType(lifetime)], properties={"affinity": affinity}
        )


@op_definition
class AsyncLoadOp(StagingLoad):
    """Reads a value on the host. It blocks until the work that makes its source is done."""

    name = "stream.async.load"

    traits = traits_def(AsyncPhase())


@op_definition
class AsyncStoreOp(StreamOp):
    """Its target, with a value written on the host.

    Other users of the target still see the old contents, so only values order it.
    """

    name = "stream.async.store"

    target = operand_def(SAME_STAGING_RESOURCE)
    target_size = operand_def(INDEX)
    target_offset = operand_def(INDEX)
    value = operand_def(LOADABLE)
    result = result_def(SAME_STAGING_RESOURCE)

    traits = traits_def(AsyncPhase(), ProducesOrUpdates(), TiedTo("target"), SizedBy("target_size"))
    custom_directives = (TiedTarget,)
    assembly_format = f"$value `,` $target `[` $target_offset `]` `:` type($value) `->` {TIED_TARGET} {ATTRIBUTES}"

    def __init__(self, value: SSAValue, target: MaybeSized, offset: SSAValue) -> None:
        super().__init__(operands=[*with_size(target), offset, value], result_types=[with_size(target).value.type])
