"""`stream.async.*` ops that run kernels and functions, and the regions that schedule them."""

from collections.abc import Sequence

from xdsl.dialects.builtin import FlatSymbolRefAttrConstr, SymbolRefAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    lazy_traits_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.irdl.declarative_assembly_format import ParsingState, VariadicOperandVariable
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import HasParent

from xdsl_streamhal.dialects.common.arguments import MaybeSized, Tied, columns, symbol_ref, tie_array
from xdsl_streamhal.dialects.common.constraints import DICTIONARIES, INDEX, INTEGERS
from xdsl_streamhal.dialects.common.directives import ATTRIBUTES, ON, Directive
from xdsl_streamhal.dialects.common.executables import EntryPoints, entry_point_array
from xdsl_streamhal.dialects.common.functions import FunctionOp
from xdsl_streamhal.dialects.common.operation import SEGMENTS, op_definition
from xdsl_streamhal.dialects.common.phrases import read, write
from xdsl_streamhal.dialects.common.ties import SizedFunctionType
from xdsl_streamhal.dialects.common.traits import CapturesOperands, SizedBy, TiedTo
from xdsl_streamhal.dialects.stream.arguments import (
    NewResource,
    ResourceRange,
    capturing_region,
    range_operands,
    sized_results,
)
from xdsl_streamhal.dialects.stream.base import (
    AWAIT_THEN,
    SIGNALS,
    SIZED_SIGNATURE,
    WORKLOAD,
    PlacedOp,
    ProducesOrUpdates,
    StreamOp,
    resources_among,
    with_sizes,
)
from xdsl_streamhal.dialects.stream.calls import require_callee
from xdsl_streamhal.dialects.stream.executables import StreamDispatch
from xdsl_streamhal.dialects.stream.regions import CapturesAndResults, ExecutionRegionOp
from xdsl_streamhal.dialects.stream.traits import Access, AccessRange, AsyncPhase, Streamable
from xdsl_streamhal.dialects.stream.types import (
    DEVICE_RESOURCE,
    DISPATCH_OPERAND,
    RESOURCE,
    TIMEPOINT,
    ResourceType,
    TimepointType,
)

_RANGES = """custom<OperandRanges>($resource_operands, $resource_operand_offsets, $resource_operand_ends,
    $resource_operand_lengths)"""
_CAPTURES = """`with` `` custom<CapturesAndResults>($resource_operands, type($resource_operands),
    $resource_operand_sizes, $body, type($results_), $result_sizes, $tied_operands)"""


class OperandRanges(Directive):
    """`(%resource[%offset to %end for %length], %scalar)`"""

    operands: VariadicOperandVariable
    offsets: VariadicOperandVariable
    ends: VariadicOperandVariable
    lengths: VariadicOperandVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        ranges: list[list[UnresolvedOperand]] = []

        def parse_one() -> UnresolvedOperand:
            operand = parser.parse_unresolved_operand()
            if parser.parse_optional_punctuation("["):
                ranges.append(read(parser, "% to % for %]"))
            return operand

        self.operands.set(state, parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_one))
        for position, column in enumerate((self.offsets, self.ends, self.lengths)):
            column.set(state, [row[position] for row in ranges])

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        ranges = zip(self.offsets.get(op), self.ends.get(op), self.lengths.get(op), strict=True)

        def print_one(operand: SSAValue) -> None:
            printer.print_ssa_value(operand)
            if isinstance(operand.type, ResourceType):
                write(printer, "[% to % for %]", *next(ranges))

        with printer.in_parens():
            printer.print_list(self.operands.get(op), print_one)


def _require_ranges(op: "AsyncDispatchOp | AsyncCallOp") -> None:
    count = len(resources_among(op.resource_operands))
    op.require_sizes("operand", op.resource_operand_sizes, op.resource_operands.types)
    op.require_count("resource offsets", op.resource_operand_offsets, count)
    op.require_count("resource ends", op.resource_operand_ends, count)
    op.require_count("resource lengths", op.resource_operand_lengths, count)
    op.require_sizes("result", op.result_sizes, op.result_types)
    op.require_valid_ties(len(op.resource_operands), len(op.results))


def _ranges_of(op: "AsyncDispatchOp | AsyncCallOp") -> list[AccessRange]:
    ties = op.tie_indices()
    positions = [i for i, operand in enumerate(op.resource_operands) if isinstance(operand.type, ResourceType)]
    resources = with_sizes(op.resource_operands, op.resource_operand_sizes)
    extents = zip(op.resource_operand_offsets, op.resource_operand_ends, op.resource_operand_lengths, strict=True)
    ranges = [
        AccessRange(Access.READ | Access.WRITE if position in ties else Access.READ, *resource, *extent)
        for position, resource, extent in zip(positions, resources, extents, strict=True)
    ]
    for result, (_, size) in zip(op.results, with_sizes(op.results, op.result_sizes), strict=True):
        if op.tied_operand(result.index) is None:
            ranges.append(AccessRange.whole(Access.WRITE, result, size))
    return ranges


@op_definition
class AsyncDispatchOp(StreamDispatch, PlacedOp):
    """Runs a kernel on ranges of resources.

    A tied result is its operand as the kernel leaves it; other users of that operand still see the old contents.
    """

    name = "stream.async.dispatch"

    workload = var_operand_def(INDEX)
    resource_operands = var_operand_def(DISPATCH_OPERAND)
    resource_operand_sizes = var_operand_def(INDEX)
    resource_operand_offsets = var_operand_def(INDEX)
    resource_operand_ends = var_operand_def(INDEX)
    resource_operand_lengths = var_operand_def(INDEX)
    result_sizes = var_operand_def(INDEX)
    tied_operands = opt_prop_def(INTEGERS)
    results_ = var_result_def(DEVICE_RESOURCE)

    irdl_options = SEGMENTS
    traits = traits_def(AsyncPhase(), ProducesOrUpdates(), TiedTo("resource_operands"), SizedBy("result_sizes"))
    custom_directives = (EntryPoints, OperandRanges, SizedFunctionType)
    assembly_format = f"{ON} {WORKLOAD} {_RANGES} attr-dict `:` {SIZED_SIGNATURE}"

    def __init__(
        self,
        entry_point: SymbolRefAttr | Sequence[SymbolRefAttr],
        workload: Sequence[SSAValue],
        operands: Sequence[ResourceRange | SSAValue],
        results: Sequence[NewResource | Tied],
        *,
        affinity: Attribute | None = None,
    ) -> None:
        types, sizes = sized_results(results, operands)
        super().__init__(
            operands=[workload, *range_operands(operands), sizes],
            result_types=[types],
            properties={
                "entry_points": entry_point_array(entry_point),
                "tied_operands": tie_array(results),
                "affinity": affinity,
            },
        )

    def verify_(self) -> None:
        _require_ranges(self)
        self.require_entry_points(self.workload)

    def access_ranges(self) -> list[AccessRange]:
        return _ranges_of(self)


@op_definition
class AsyncFuncOp(FunctionOp, StreamOp):
    """A function that streamed work may call."""

    name = "stream.async.func"

    tied_operands = opt_prop_def(INTEGERS)

    traits = traits_def(AsyncPhase())


@op_definition
class AsyncCallOp(PlacedOp):
    """Calls a `stream.async.func` on ranges of resources. Only the values that it uses order it."""

    name = "stream.async.call"

    callee = prop_def(FlatSymbolRefAttrConstr)
    resource_operands = var_operand_def()
    resource_operand_sizes = var_operand_def(INDEX)
    resource_operand_offsets = var_operand_def(INDEX)
    resource_operand_ends = var_operand_def(INDEX)
    resource_operand_lengths = var_operand_def(INDEX)
    result_sizes = var_operand_def(INDEX)
    tied_operands = opt_prop_def(INTEGERS)
    arg_attrs = opt_prop_def(DICTIONARIES)
    res_attrs = opt_prop_def(DICTIONARIES)
    results_ = var_result_def(DEVICE_RESOURCE)

    irdl_options = SEGMENTS
    traits = traits_def(AsyncPhase(), Streamable(), TiedTo("resource_operands"), SizedBy("result_sizes"))
    custom_directives = (OperandRanges, SizedFunctionType)
    assembly_format = f"{ON} $callee `` {_RANGES} attr-dict `:` {SIZED_SIGNATURE}"

    def __init__(
        self,
        callee: str | SymbolRefAttr,
        operands: Sequence[ResourceRange | SSAValue],
        results: Sequence[NewResource | Tied],
        *,
        affinity: Attribute | None = None,
    ) -> None:
        types, sizes = sized_results(results, operands)
        super().__init__(
            operands=[*range_operands(operands), sizes],
            result_types=[types],
            properties={"callee": symbol_ref(callee), "tied_operands": tie_array(results), "affinity": affinity},
        )

    def verify_(self) -> None:
        _require_ranges(self)
        require_callee(self, self.callee, AsyncFuncOp, self.resource_operands.types)

    def access_ranges(self) -> list[AccessRange]:
        return _ranges_of(self)


class _AsyncRegion(ExecutionRegionOp, PlacedOp):
    tied_operands = opt_prop_def(INTEGERS)

    irdl_options = SEGMENTS
    traits = traits_def(
        AsyncPhase(),
        TiedTo("resource_operands"),
        SizedBy("result_sizes"),
        CapturesOperands("resource_operands", "resource_operand_sizes"),
    )
    custom_directives = (CapturesAndResults,)


def _require_region(op: "AsyncExecuteOp | AsyncConcurrentOp") -> None:
    op.require_captures(op.resource_operands, op.resource_operand_sizes)
    op.require_count("result sizes", op.result_sizes, len(op.results_))
    op.require_valid_ties(len(op.resource_operands), len(op.results_))


@op_definition
class AsyncExecuteOp(_AsyncRegion):
    """Runs streamable ops after a timepoint. Its results are ready at the result timepoint.

    A new op has an empty block with an argument for each capture. End it with a `YieldOp`.
    """

    name = "stream.async.execute"

    resource_operands = var_operand_def(RESOURCE)
    resource_operand_sizes = var_operand_def(INDEX)
    result_sizes = var_operand_def(INDEX)
    await_timepoint = opt_operand_def(TIMEPOINT)
    results_ = var_result_def(RESOURCE)
    result_timepoint = result_def(TIMEPOINT)

    assembly_format = f"{ON} {AWAIT_THEN} {_CAPTURES} {SIGNALS} {ATTRIBUTES}"

    def __init__(
        self,
        captures: Sequence[MaybeSized],
        results: Sequence[NewResource | Tied],
        await_timepoint: SSAValue | None = None,
        *,
        affinity: Attribute | None = None,
    ) -> None:
        resources, sizes = columns(captures)
        types, result_sizes = sized_results(results, captures)
        super().__init__(
            operands=[resources, sizes, result_sizes, await_timepoint],
            result_types=[types, TimepointType()],
            properties={"tied_operands": tie_array(results), "affinity": affinity},
            regions=[capturing_region(resources)],
        )

    def verify_(self) -> None:
        _require_region(self)


@op_definition
class AsyncConcurrentOp(_AsyncRegion):
    """Streamable ops that may run at the same time. All are done before a user of a result starts.

    A new op has an empty block with an argument for each capture. End it with a `YieldOp`.
    """

    name = "stream.async.concurrent"

    resource_operands = var_operand_def(RESOURCE)
    resource_operand_sizes = var_operand_def(INDEX)
    result_sizes = var_operand_def(INDEX)
    results_ = var_result_def(RESOURCE)

    traits = lazy_traits_def(lambda: (Streamable(), HasParent(AsyncExecuteOp, AsyncConcurrentOp)))
    assembly_format = f"{ON} {_CAPTURES} {ATTRIBUTES}"

    def __init__(
        self,
        captures: Sequence[MaybeSized],
        results: Sequence[NewResource | Tied],
        *,
        affinity: Attribute | None = None,
    ) -> None:
        resources, sizes = columns(captures)
        types, result_sizes = sized_results(results, captures)
        super().__init__(
            operands=[resources, sizes, result_sizes],
            result_types=[types],
            properties={"tied_operands": tie_array(results), "affinity": affinity},
            regions=[capturing_region(resources)],
        )

    def verify_(self) -> None:
        _require_region(self)
