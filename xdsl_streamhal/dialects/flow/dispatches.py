"""The three forms of a dispatch: a region of the host's code, an isolated kernel, and the call of an export."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import IndexType, SymbolRefAttr, TensorType
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.irdl import IRDLOperation, region_def, traits_def, var_operand_def, var_result_def
from xdsl.irdl.declarative_assembly_format import (
    ParsingState,
    PrintingState,
    RegionVariable,
    TypeDirective,
    VariadicOperandVariable,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, Pure, RecursiveMemoryEffect

from xdsl_streamhal.dialects.common.arguments import Tied, tie_array
from xdsl_streamhal.dialects.common.constraints import (
    INDEX,
)
from xdsl_streamhal.dialects.common.directives import ATTRIBUTES, Directive
from xdsl_streamhal.dialects.common.executables import (
    CallsExport,
    Count,
    EntryPoints,
    entry_point_array,
    print_arguments,
    require_returns,
)
from xdsl_streamhal.dialects.common.operation import (
    SEGMENTS,
    IreeOp,
    op_definition,
)
from xdsl_streamhal.dialects.common.phrases import read, write
from xdsl_streamhal.dialects.common.shapes import (
    SHAPED_SIGNATURE,
    MaybeShaped,
    MaybeShapedResult,
    ShapedCall,
    ShapedValue,
    shaped_operands,
    shaped_results,
    with_dims,
    with_their_dims,
)
from xdsl_streamhal.dialects.common.ties import SizedFunctionType
from xdsl_streamhal.dialects.iree_tensor_ext import DispatchTensorType, TensorAccess
from xdsl_streamhal.upstream.syntax import parse_arguments, parse_isolated_region

_WORKLOAD = "(`` `[` $workload^ `]`)?"


def _require_count(op: "DispatchRegionOp | DispatchWorkgroupsOp") -> None:
    if (entry := op.workgroup_count.first_block) is not None:
        op.require_types("a workload", op.workload.types, entry.arg_types)
        require_returns(op, op.workgroup_count, "a workgroup count", [IndexType()] * 3)


class ShapedResults(Directive):
    """`-> (tensor<?xf32>{%n}, i32)`, which may be left out if it is empty."""

    types: TypeDirective
    dims: VariadicOperandVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        rows: list[list[Any]] = []
        if parser.parse_optional_punctuation("->"):
            rows = parser.parse_comma_separated_list(parser.Delimiter.PAREN, lambda: read(parser, "TD"))
        self.types.set(state, [type for type, _ in rows])
        self.dims.set(state, [dim for _, extents in rows for dim in extents])

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        printer.print_string("-> ")
        with printer.in_parens():
            results = with_their_dims(op.results, self.dims.get(op))
            printer.print_list(results, lambda each: write(printer, "TD", each.value.type, each.dims))


@op_definition
class DispatchRegionOp(IreeOp):
    """Ops that will become one kernel. They still use the values around them, and `flow.return` gives the results."""

    name = "flow.dispatch.region"

    result_dims = var_operand_def(INDEX)
    workload = var_operand_def(INDEX)
    results_ = var_result_def()
    body = region_def()
    workgroup_count = region_def()

    irdl_options = SEGMENTS
    traits = traits_def(RecursiveMemoryEffect())
    custom_directives = (ShapedResults, Count)
    assembly_format = f"""{_WORKLOAD} custom<ShapedResults>(type($results_), $result_dims) {ATTRIBUTES}
        $body custom<Count>($workgroup_count)"""

    def __init__(
        self,
        results: Sequence[MaybeShapedResult],
        body: Region | None = None,
        workload: Sequence[SSAValue] = (),
        workgroup_count: Region | None = None,
    ) -> None:
        """Without `body`, it gets an empty block."""
        types, result_dims = shaped_results(results)
        super().__init__(
            operands=[result_dims, workload],
            result_types=[types],
            regions=[body or Region(Block()), workgroup_count or Region()],
        )

    @property
    def shaped_results(self) -> list[ShapedValue]:
        return with_their_dims(self.results, self.result_dims)

    def dims_of_result(self, position: int) -> Sequence[SSAValue]:
        return self.shaped_results[position].dims

    def verify_(self) -> None:
        self.require_dims(self.result_dims, *self.result_types)
        self.require(self.body.blocks and not self.body.blocks[0].args, "needs a body without arguments")
        require_returns(self, self.body, "returned values", self.result_types)
        _require_count(self)


class KernelBody(Directive):
    """`(%binding: type, %n: index) { … }`, on a line of its own."""

    region: RegionVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        self.region.set(state, parse_isolated_region(parser, parse_arguments(parser)))

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        self.write(printer, op)
        state.last_was_punctuation, state.should_emit_space = False, True

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        printer.print_string("\n    ")
        print_arguments(printer, region := self.region.get(op))
        printer.print_string(" ")
        printer.print_region(region, False, False)


def kernel_argument_types(
    arguments: Sequence[MaybeShaped], results: Sequence[MaybeShapedResult | Tied]
) -> list[Attribute]:
    """What the kernel of a dispatch takes: its arguments, and then a binding for each result that is not tied."""
    tied = {each.position for each in results if isinstance(each, Tied)}
    inputs = [
        DispatchTensorType(TensorAccess.READ_WRITE if position in tied else TensorAccess.READ_ONLY, value.type)
        if isinstance(value.type, TensorType)
        else value.type
        for position, (value, _) in enumerate(map(with_dims, arguments))
    ]
    outputs, _ = shaped_results(each for each in results if not isinstance(each, Tied))
    return [*inputs, *(DispatchTensorType(TensorAccess.WRITE_ONLY, type) for type in outputs)]


@op_definition
class DispatchWorkgroupsOp(ShapedCall):
    """Runs the kernel in its body on whole tensors, which the body sees as bindings.

    A tied result is its operand as the kernel leaves it; other users of that operand still see the old contents.
    """

    name = "flow.dispatch.workgroups"

    workload = var_operand_def(INDEX)
    workgroup_body = region_def()
    workgroup_count = region_def()

    traits = traits_def(Pure(), IsolatedFromAbove())
    custom_directives = (SizedFunctionType, KernelBody, Count)
    assembly_format = f"""{_WORKLOAD} `` `(` $arguments `)` `:` {SHAPED_SIGNATURE} {ATTRIBUTES}
        `=` custom<KernelBody>($workgroup_body) custom<Count>($workgroup_count)"""

    def __init__(
        self,
        workload: Sequence[SSAValue],
        arguments: Sequence[MaybeShaped],
        results: Sequence[MaybeShapedResult | Tied],
        body: Region | None = None,
        workgroup_count: Region | None = None,
    ) -> None:
        """Without `body`, it gets an empty block with the arguments that `kernel_argument_types` gives."""
        types, result_dims = shaped_results(results, arguments)
        body = body or Region(Block(arg_types=kernel_argument_types(arguments, results)))
        super().__init__(
            operands=[workload, *shaped_operands(arguments), result_dims],
            result_types=[types],
            properties={"tied_operands": tie_array(results)},
            regions=[body, workgroup_count or Region()],
        )

    def verify_(self) -> None:
        self.require_signature()
        self.require(self.workgroup_body.blocks, "needs a body")
        _require_count(self)


@op_definition
class DispatchOp(ShapedCall, CallsExport):
    """Runs an exported kernel on whole tensors.

    A tied result is its operand as the kernel leaves it; other users of that operand still see the old contents.
    """

    name = "flow.dispatch"

    workload = var_operand_def(INDEX)

    traits = traits_def(Pure())
    custom_directives = (EntryPoints, SizedFunctionType)
    assembly_format = f"""custom<EntryPoints>($entry_points) {_WORKLOAD} `` `(` $arguments `)` attr-dict
        `:` {SHAPED_SIGNATURE}"""

    def __init__(
        self,
        entry_point: SymbolRefAttr | Sequence[SymbolRefAttr],
        workload: Sequence[SSAValue],
        arguments: Sequence[MaybeShaped],
        results: Sequence[MaybeShapedResult | Tied],
    ) -> None:
        types, result_dims = shaped_results(results, arguments)
        super().__init__(
            operands=[workload, *shaped_operands(arguments), result_dims],
            result_types=[types],
            properties={"entry_points": entry_point_array(entry_point), "tied_operands": tie_array(results)},
        )

    def verify_(self) -> None:
        self.require_signature()
        self.require_entry_points(self.workload)
