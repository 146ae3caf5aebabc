"""`stream.cmd.*`: commands on explicit memory, and the regions that order them."""

from collections.abc import Sequence, Set
from typing import Any, cast

from xdsl.dialects.builtin import (
    ArrayAttr,
    FlatSymbolRefAttrConstr,
    IndexType,
    IntegerAttr,
    SymbolRefAttr,
    UnitAttr,
    i8,
    i16,
    i32,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    lazy_traits_def,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.irdl.declarative_assembly_format import AttributeVariable, ParsingState, VariadicOperandVariable
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import EffectInstance, HasParent, MemoryEffect, MemoryEffectKind
from xdsl.utils.exceptions import VerifyException

from xdsl_streamhal.dialects.common.arguments import (
    MaybeSized,
    columns,
    flag,
    symbol_ref,
    terminated,
    tie_array,
    with_size,
)
from xdsl_streamhal.dialects.common.constraints import DICTIONARIES, I32, INDEX, INTEGERS, PRIMITIVE, Satisfies
from xdsl_streamhal.dialects.common.directives import ATTRIBUTES, ON, Body, Directive, Rows, sized
from xdsl_streamhal.dialects.common.effects import HasOutsideEffect, Reads, Writes
from xdsl_streamhal.dialects.common.executables import EntryPoints, entry_point_array
from xdsl_streamhal.dialects.common.functions import FunctionOp, Parameter
from xdsl_streamhal.dialects.common.operation import SEGMENTS, op_definition
from xdsl_streamhal.dialects.common.phrases import ACCESS_MODES, read, read_optional_access_mode, write
from xdsl_streamhal.dialects.common.ties import SizedFunctionType
from xdsl_streamhal.dialects.common.traits import CapturesOperands, Copies, TiedTo
from xdsl_streamhal.dialects.stream.arguments import Binding, access_array, binding_operands, capturing_region
from xdsl_streamhal.dialects.stream.base import (
    AWAIT_THEN,
    SIGNALS,
    SIZED_SIGNATURE,
    PlacedOp,
    StreamOp,
    resources_among,
)
from xdsl_streamhal.dialects.stream.calls import require_callee
from xdsl_streamhal.dialects.stream.executables import StreamDispatch
from xdsl_streamhal.dialects.stream.regions import Captures, ExecutionRegionOp, YieldOp
from xdsl_streamhal.dialects.stream.traits import Access, CmdPhase, Streamable
from xdsl_streamhal.dialects.stream.types import (
    CHANNEL,
    DEVICE_RESOURCE,
    RESOURCE,
    TIMEPOINT,
    CollectiveAttr,
    ResourceType,
    TimepointType,
)

_TARGET_RANGE = "$target `[` $target_offset `for` $target_length `]`"
_BINDINGS = """custom<Bindings>($resource_accesses, $resources, $resource_offsets, $resource_lengths,
    type($resources), $resource_sizes)"""
_ACCESSES = Satisfies[ArrayAttr[IntegerAttr]](
    "an array of access modes",
    lambda attr: INTEGERS.predicate(attr) and all(mode.value.data in ACCESS_MODES.values() for mode in cast(Any, attr)),
)


class _Command(StreamOp):
    traits = traits_def(CmdPhase(), Streamable())


class _RangeCommand(_Command):
    target = operand_def(RESOURCE)
    target_size = operand_def(INDEX)
    target_offset = operand_def(INDEX)
    target_length = operand_def(INDEX)

    traits = traits_def(Reads("target"), HasOutsideEffect())


@op_definition
class CmdFlushOp(_RangeCommand):
    """Makes writes to a range visible to another device.

    It runs after the command before it, unless both are in one `stream.cmd.concurrent`.
    """

    name = "stream.cmd.flush"

    source_affinity = opt_prop_def()

    assembly_format = f"(`to` `(` $source_affinity^ `)`)? {_TARGET_RANGE} `:` {sized('target')} {ATTRIBUTES}"

    def __init__(self, target: MaybeSized, offset: SSAValue, length: SSAValue, *, to: Attribute | None = None) -> None:
        super().__init__(operands=[*with_size(target), offset, length], properties={"source_affinity": to})


@op_definition
class CmdInvalidateOp(_RangeCommand):
    """Makes another device's writes to a range visible.

    It runs after the command before it, unless both are in one `stream.cmd.concurrent`.
    """

    name = "stream.cmd.invalidate"

    source_affinity = opt_prop_def()

    assembly_format = f"(`from` `(` $source_affinity^ `)`)? {_TARGET_RANGE} `:` {sized('target')} {ATTRIBUTES}"

    def __init__(
        self, target: MaybeSized, offset: SSAValue, length: SSAValue, *, source_affinity: Attribute | None = None
    ) -> None:
        super().__init__(operands=[*with_size(target), offset, length], properties={"source_affinity": source_affinity})


@op_definition
class CmdDiscardOp(_RangeCommand):
    """Makes the contents of a range undefined.

    It runs after the command before it, unless both are in one `stream.cmd.concurrent`.
    """

    name = "stream.cmd.discard"

    assembly_format = f"{_TARGET_RANGE} `:` {sized('target')} {ATTRIBUTES}"

    def __init__(self, target: MaybeSized, offset: SSAValue, length: SSAValue) -> None:
        super().__init__(operands=[*with_size(target), offset, length])


@op_definition
class CmdFillOp(_Command):
    """Repeats a value over a range.

    It runs after the command before it, unless both are in one `stream.cmd.concurrent`.
    """

    name = "stream.cmd.fill"

    target = operand_def(DEVICE_RESOURCE)
    target_size = operand_def(INDEX)
    target_offset = operand_def(INDEX)
    target_length = operand_def(INDEX)
    value = operand_def(Satisfies("i8, i16 or i32", lambda type: type in (i8, i16, i32)))

    traits = traits_def(Writes("target"))
    assembly_format = f"$value `,` {_TARGET_RANGE} `:` type($value) `->` {sized('target')} {ATTRIBUTES}"

    def __init__(self, value: SSAValue, target: MaybeSized, offset: SSAValue, length: SSAValue) -> None:
        super().__init__(operands=[*with_size(target), offset, length, value])


@op_definition
class CmdCopyOp(_Command):
    """Copies a range. It runs after the command before it, unless both are in one `stream.cmd.concurrent`."""

    name = "stream.cmd.copy"

    source = operand_def(RESOURCE)
    source_size = operand_def(INDEX)
    source_offset = operand_def(INDEX)
    target = operand_def(RESOURCE)
    target_size = operand_def(INDEX)
    target_offset = operand_def(INDEX)
    length = operand_def(INDEX)

    traits = traits_def(
        Reads("source"), Writes("target"), Copies("source", "source_offset", "length", "target", "target_offset")
    )
    assembly_format = f"""$source `[` $source_offset `]` `,` $target `[` $target_offset `]` `,` $length
        `:` {sized("source")} `->` {sized("target")} {ATTRIBUTES}"""

    def __init__(
        self, source: MaybeSized, source_offset: SSAValue, target: MaybeSized, target_offset: SSAValue, length: SSAValue
    ) -> None:
        super().__init__(operands=[*with_size(source), source_offset, *with_size(target), target_offset, length])


class Bindings(Rows):
    ROW = "M %[% for %] : T{%}"


class AccessesBindings(MemoryEffect):
    """The op reads and writes its `resources` as their access modes say."""

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance]:
        assert isinstance(op, CmdDispatchOp | CmdCollectiveOp)
        return {
            EffectInstance(kind, resource)
            for resource, mode in zip(op.resources, op.resource_accesses, strict=True)
            for access, kind in ((Access.READ, MemoryEffectKind.READ), (Access.WRITE, MemoryEffectKind.WRITE))
            if mode.value.data & access
        }


def _require_bindings(op: "CmdDispatchOp | CmdCollectiveOp") -> None:
    op.require_count("resource sizes", op.resource_sizes, len(op.resources))
    op.require_count("resource offsets", op.resource_offsets, len(op.resources))
    op.require_count("resource lengths", op.resource_lengths, len(op.resources))
    op.require_count("resource accesses", op.resource_accesses, len(op.resources))


@op_definition
class CmdCollectiveOp(_Command):
    """Exchanges ranges between the participants of a channel.

    It runs after the command before it, unless both are in one `stream.cmd.concurrent`.
    """

    name = "stream.cmd.collective"

    op = prop_def(CollectiveAttr)
    channel = operand_def(CHANNEL)
    element_count = operand_def(INDEX)
    param = opt_operand_def(I32)
    resources = var_operand_def(DEVICE_RESOURCE)
    resource_sizes = var_operand_def(INDEX)
    resource_offsets = var_operand_def(INDEX)
    resource_lengths = var_operand_def(INDEX)
    resource_accesses = prop_def(_ACCESSES)

    irdl_options = SEGMENTS
    traits = traits_def(AccessesBindings(), HasOutsideEffect())
    custom_directives = (Bindings,)
    assembly_format = f"""`` $op `[` $element_count `]` `channel` `(` $channel `)`
        (`param` `(` $param^ `:` type($param) `)`)? {_BINDINGS} {ATTRIBUTES}"""

    def __init__(
        self,
        collective: CollectiveAttr,
        element_count: SSAValue,
        channel: SSAValue,
        bindings: Sequence[Binding],
        param: SSAValue | None = None,
    ) -> None:
        super().__init__(
            operands=[channel, element_count, param, *binding_operands(bindings)],
            properties={"op": collective, "resource_accesses": access_array(bindings)},
        )

    def verify_(self) -> None:
        _require_bindings(self)
        needed = {"send": [Access.READ], "recv": [Access.WRITE]}.get(self.op.data.kind, [Access.READ, Access.WRITE])
        self.require_count("resources", self.resources, len(needed))
        for position, (given, access) in enumerate(zip(self.resource_accesses, needed, strict=True)):
            self.require(given.value.data & access, f"must {str(access.name).lower()} resource {position}")


@op_definition
class CmdDispatchOp(StreamDispatch):
    """Runs a kernel on ranges of resources.

    It runs after the command before it, unless both are in one `stream.cmd.concurrent`.
    """

    name = "stream.cmd.dispatch"

    workload = var_operand_def(INDEX)
    uniform_operands = var_operand_def(PRIMITIVE)
    resources = var_operand_def(DEVICE_RESOURCE)
    resource_sizes = var_operand_def(INDEX)
    resource_offsets = var_operand_def(INDEX)
    resource_lengths = var_operand_def(INDEX)
    resource_accesses = prop_def(_ACCESSES)

    irdl_options = SEGMENTS
    traits = traits_def(CmdPhase(), AccessesBindings(), HasOutsideEffect())
    custom_directives = (EntryPoints, Bindings)
    assembly_format = f"""custom<EntryPoints>($entry_points) (`[` $workload^ `]`)?
        (`` `(` $uniform_operands^ `:` type($uniform_operands) `)`)? {_BINDINGS} {ATTRIBUTES}"""

    def __init__(
        self,
        entry_point: SymbolRefAttr | Sequence[SymbolRefAttr],
        workload: Sequence[SSAValue],
        uniforms: Sequence[SSAValue],
        bindings: Sequence[Binding],
    ) -> None:
        super().__init__(
            operands=[workload, uniforms, *binding_operands(bindings)],
            properties={"entry_points": entry_point_array(entry_point), "resource_accesses": access_array(bindings)},
        )

    def verify_(self) -> None:
        _require_bindings(self)
        self.require_entry_points(self.workload)


@op_definition
class CmdFuncOp(FunctionOp, StreamOp):
    """A function that commands may call. An offset and a length follow each resource among its arguments."""

    name = "stream.cmd.func"

    traits = traits_def(CmdPhase())

    def verify_(self) -> None:
        super().verify_()
        inputs = self.function_type.inputs.data
        for position, type in enumerate(inputs):
            if isinstance(type, ResourceType):
                self.require_types("a resource range", inputs[position + 1 : position + 3], [IndexType()] * 2)

    @classmethod
    def parse_parameters(cls, parser: Parser) -> list[Parameter]:
        name = parser.parse_unresolved_operand()
        extent = []
        if parser.parse_optional_punctuation("["):
            extent = [
                Parameter(IndexType(), {}, Parser.Argument(v.span, IndexType())) for v in read(parser, "% for %]")
            ]
        (type,) = read(parser, ": T")
        attributes = parser.parse_optional_attr_dict()
        return [
            Parameter(type, attributes, Parser.Argument(name.span, type, parser.parse_optional_location())),
            *extent,
        ]

    def print_parameters(self, printer: Printer) -> None:
        positions = iter(range(len(self.function_type.inputs)))

        def print_one(position: int) -> None:
            self.print_argument_name(printer, position)
            if isinstance(self.function_type.inputs.data[position], ResourceType):
                for text in ("[", " for "):
                    printer.print_string(text)
                    self.print_argument_name(printer, next(positions))
                printer.print_string("]")
            self.print_argument_type(printer, position)

        printer.print_list(positions, print_one)


class CallRanges(Directive):
    """`(rw %resource[%offset for %length], %scalar)`"""

    operands: VariadicOperandVariable
    offsets: VariadicOperandVariable
    lengths: VariadicOperandVariable
    accesses: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        ranges: list[list[Any]] = []

        def parse_one() -> UnresolvedOperand:
            mode = read_optional_access_mode(parser)
            operand = parser.parse_unresolved_operand()
            if mode is not None:
                ranges.append([mode, *read(parser, "[% for %]")])
            return operand

        self.operands.set(state, parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_one))
        self.accesses.set(state, ArrayAttr([mode for mode, _, _ in ranges]))
        self.offsets.set(state, [offset for _, offset, _ in ranges])
        self.lengths.set(state, [length for _, _, length in ranges])

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        assert isinstance(op, CmdCallOp)
        ranges = zip(op.resource_operand_accesses, self.offsets.get(op), self.lengths.get(op), strict=True)

        def print_one(operand: SSAValue) -> None:
            if isinstance(operand.type, ResourceType):
                mode, offset, length = next(ranges)
                write(printer, "M %[% for %]", mode, operand, offset, length)
            else:
                printer.print_ssa_value(operand)

        with printer.in_parens():
            printer.print_list(self.operands.get(op), print_one)


@op_definition
class CmdCallOp(_Command):
    """Calls a `stream.cmd.func` on ranges of resources.

    It runs after the command before it, unless both are in one `stream.cmd.concurrent`.
    """

    name = "stream.cmd.call"

    callee = prop_def(FlatSymbolRefAttrConstr)
    resource_operands = var_operand_def()
    resource_operand_sizes = var_operand_def(INDEX)
    resource_operand_offsets = var_operand_def(INDEX)
    resource_operand_lengths = var_operand_def(INDEX)
    result_sizes = var_operand_def(INDEX)
    tied_operands = opt_prop_def(INTEGERS)
    arg_attrs = opt_prop_def(DICTIONARIES)
    res_attrs = opt_prop_def(DICTIONARIES)
    resource_operand_accesses = prop_def(_ACCESSES)
    results_ = var_result_def(PRIMITIVE)

    irdl_options = SEGMENTS
    traits = traits_def(TiedTo("resource_operands"))
    custom_directives = (CallRanges, SizedFunctionType)
    assembly_format = f"""$callee `` custom<CallRanges>($resource_operands, $resource_operand_offsets,
        $resource_operand_lengths, $resource_operand_accesses) attr-dict `:` {SIZED_SIGNATURE}"""

    def __init__(
        self,
        callee: str | SymbolRefAttr,
        operands: Sequence[Binding | SSAValue],
        result_types: Sequence[Attribute] = (),
    ) -> None:
        super().__init__(
            operands=[*binding_operands(operands), ()],
            result_types=[result_types],
            properties={
                "callee": symbol_ref(callee),
                "resource_operand_accesses": access_array(operands),
                "tied_operands": tie_array(result_types),
            },
        )

    def verify_(self) -> None:
        count = len(resources_among(self.resource_operands))
        self.require_sizes("operand", self.resource_operand_sizes, self.resource_operands.types)
        self.require_count("resource offsets", self.resource_operand_offsets, count)
        self.require_count("resource lengths", self.resource_operand_lengths, count)
        self.require_count("resource accesses", self.resource_operand_accesses, count)
        self.require_valid_ties(len(self.resource_operands), len(self.results))
        arguments: list[Attribute] = []
        for type in self.resource_operands.types:
            arguments += [type, IndexType(), IndexType()] if isinstance(type, ResourceType) else [type]
        require_callee(self, self.callee, CmdFuncOp, arguments)


class _CommandRegion(ExecutionRegionOp):
    traits = traits_def(CmdPhase())

    def verify_(self) -> None:
        for op in self.body.ops:
            if not isinstance(op, YieldOp) and not (op.has_trait(CmdPhase) or op.has_trait(Streamable)):
                raise VerifyException(f"'{self.name}' op may only hold commands, but holds '{op.name}'")


@op_definition
class CmdExecuteOp(_CommandRegion, PlacedOp):
    """Runs commands in order after a timepoint. The host goes on, and the result timepoint says when they are done.

    A new op has an empty block with an argument for each capture. End it with a `YieldOp`.
    """

    name = "stream.cmd.execute"

    resource_operands = var_operand_def(RESOURCE)
    resource_operand_sizes = var_operand_def(INDEX)
    once = opt_prop_def(UnitAttr)
    await_timepoint = opt_operand_def(TIMEPOINT)
    result_timepoint = result_def(TIMEPOINT)

    irdl_options = SEGMENTS
    traits = traits_def(CapturesOperands("resource_operands", "resource_operand_sizes"))
    custom_directives = (Captures,)
    assembly_format = f"""(`once` $once^)? {ON} {AWAIT_THEN} `with` ``
        custom<Captures>($resource_operands, type($resource_operands), $resource_operand_sizes, $body)
        {SIGNALS} {ATTRIBUTES}"""

    def __init__(
        self,
        captures: Sequence[MaybeSized],
        await_timepoint: SSAValue | None = None,
        *,
        once: bool = False,
        affinity: Attribute | None = None,
    ) -> None:
        resources, sizes = columns(captures)
        super().__init__(
            operands=[resources, sizes, await_timepoint],
            result_types=[TimepointType()],
            properties={"once": flag(once), "affinity": affinity},
            regions=[capturing_region(resources)],
        )

    def verify_(self) -> None:
        super().verify_()
        self.require_captures(self.resource_operands, self.resource_operand_sizes)


class _CommandGroup(_CommandRegion):
    traits = lazy_traits_def(lambda: (Streamable(), HasParent(CmdExecuteOp, CmdSerialOp, CmdConcurrentOp)))
    custom_directives = (Body,)
    assembly_format = f"custom<Body>($body) {ATTRIBUTES}"

    def __init__(self, commands: Sequence[Operation] | None = None) -> None:
        """Without `commands` the block is empty, for the caller to fill and to end with a `YieldOp`."""
        super().__init__(regions=[Region(Block()) if commands is None else terminated(commands, YieldOp)])

    def verify_(self) -> None:
        super().verify_()
        self.require_count("block arguments", self.body.block.args, 0)


@op_definition
class CmdSerialOp(_CommandGroup):
    """Commands that run in order."""

    name = "stream.cmd.serial"


@op_definition
class CmdConcurrentOp(_CommandGroup):
    """Commands that may run at the same time. All are done before the next command starts."""

    name = "stream.cmd.concurrent"
