"""What the executables of `flow`, `stream` and `hal` share: exports, dispatches and the grid of workgroups."""

from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import ArrayAttr, FlatSymbolRefAttrConstr, IndexType, ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation, opt_prop_def, prop_def, region_def, result_def, traits_def
from xdsl.irdl.declarative_assembly_format import AttributeVariable, ParsingState, RegionVariable
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    IsolatedFromAbove,
    Pure,
    ReturnLike,
    SingleBlockImplicitTerminator,
    SymbolOpInterface,
    SymbolTable,
)

from xdsl_streamhal.dialects.common.arguments import string_attr, terminated
from xdsl_streamhal.dialects.common.constraints import INDEX, INDEX_ATTR, SYMBOL_NAME, VISIBILITY, array_of
from xdsl_streamhal.dialects.common.directives import ATTRIBUTES, Body, Directive, Visibility
from xdsl_streamhal.dialects.common.operation import IreeOp, index_attr
from xdsl_streamhal.dialects.common.phrases import read, write
from xdsl_streamhal.dialects.common.ties import parse_result_list
from xdsl_streamhal.upstream.core.symbols import find_symbol
from xdsl_streamhal.upstream.syntax import parse_arguments

EXECUTABLE = f"custom<Visibility>($sym_visibility) $sym_name {ATTRIBUTES} custom<Body>($body)"
FUNCTION_EXPORT = f"""custom<Visibility>($sym_visibility) custom<ExportedName>($sym_name, $function_ref)
    custom<Workgroups>($workgroup_count) {ATTRIBUTES}"""
WORKGROUP_INFO = "`[` $dimension `]` attr-dict `:` type($result)"


def print_arguments(printer: Printer, region: Region) -> None:
    with printer.in_parens():
        printer.print_list(region.blocks[0].args if region.blocks else (), printer.print_block_argument)


def entry_point_array(entry_point: SymbolRefAttr | Sequence[SymbolRefAttr]) -> ArrayAttr[SymbolRefAttr]:
    return ArrayAttr([entry_point] if isinstance(entry_point, SymbolRefAttr) else entry_point)


def require_returns(op: IreeOp, region: Region, what: str, types: Sequence[Attribute]) -> None:
    """Each block that does not branch must give values of these types."""
    for end in (block.last_op for block in region.blocks):
        if end is not None and end.has_trait(ReturnLike, value_if_unregistered=False):
            op.require_types(what, end.operand_types, types)


class ExportedName(Directive):
    """`@function`, or `@function as("name")`."""

    name: AttributeVariable
    function: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        function = parser.parse_symbol_name()
        self.function.set(state, SymbolRefAttr(function))
        self.name.set(state, read(parser, "(A)")[0] if parser.parse_optional_keyword("as") else function)

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        assert isinstance(op, FunctionExport)
        is_renamed = op.function_ref.root_reference != op.sym_name
        write(printer, "A as(A)" if is_renamed else "A", op.function_ref, op.sym_name)


class Workgroups(Directive):
    """`workgroups(%workload: index) -> (index, index, index) { … }`, or nothing."""

    KEYWORD: ClassVar[str] = "workgroups"

    region: RegionVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        if parser.parse_optional_keyword(self.KEYWORD) is None:
            self.region.set(state, Region())
            return
        arguments = parse_arguments(parser)
        parser.parse_punctuation("->")
        start = parser.pos
        if parse_result_list(parser, parser.parse_type) != [IndexType()] * 3:
            parser.raise_error("the workgroup count must be (index, index, index)", start)
        self.region.set(state, parser.parse_region(arguments))

    def is_present(self, op: IRDLOperation) -> bool:
        return self.region.is_present(op)

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        region = self.region.get(op)
        printer.print_string(self.KEYWORD)
        print_arguments(printer, region)
        printer.print_string(" -> (index, index, index) ")
        printer.print_region(region, False, False)


class Count(Workgroups):
    KEYWORD = "count"


class EntryPoints(Directive):
    """`@executable::@export`, or several in braces."""

    entry_points: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        several = parser.parse_optional_comma_separated_list(parser.Delimiter.BRACES, parser.parse_attribute)
        self.entry_points.set(state, ArrayAttr([parser.parse_attribute()] if several is None else several))

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        assert isinstance(op, CallsExport)
        is_single = len(op.entry_points) == 1
        printer.print_string("" if is_single else "{")
        printer.print_list(op.entry_points, printer.print_attribute)
        printer.print_string("" if is_single else "}")


class Executable(IreeOp):
    """Holds kernels, and the exports by which they are dispatched."""

    sym_visibility = opt_prop_def(VISIBILITY)
    sym_name = prop_def(SYMBOL_NAME)
    body = region_def("single_block")

    traits = traits_def(IsolatedFromAbove(), SymbolOpInterface(), SymbolTable())
    custom_directives = (Visibility, Body)

    @property
    def inner_module(self) -> ModuleOp | None:
        return next((op for op in self.body.ops if isinstance(op, ModuleOp)), None)


class Export(IreeOp):
    """Names a kernel, and says how many workgroups a workload takes."""

    sym_visibility = opt_prop_def(VISIBILITY)
    sym_name = prop_def(SYMBOL_NAME)
    workgroup_count = region_def()

    traits = traits_def(SymbolOpInterface(), IsolatedFromAbove())

    @property
    def function_name(self) -> str:
        return self.sym_name.data

    @property
    def workload_types(self) -> Sequence[Attribute] | None:
        """What the workgroup count is worked out from, if the export says."""
        return None if (entry := self.workgroup_count.first_block) is None else entry.arg_types

    def function(self) -> Operation | None:
        """The kernel, unless it is defined elsewhere."""
        executable = self.parent_op()
        module = executable.inner_module if isinstance(executable, Executable) else None
        return None if module is None else find_symbol(module, self.function_name)


class FunctionExport(Export):
    """An export whose kernel takes its bindings and scalars as arguments."""

    function_ref = prop_def(FlatSymbolRefAttrConstr)

    custom_directives = (Visibility, ExportedName, Workgroups)

    def __init__(
        self,
        function: str,
        workgroup_count: Region | None = None,
        *,
        name: str | None = None,
        visibility: str | None = "public",
    ) -> None:
        super().__init__(
            properties={
                "sym_name": StringAttr(name or function),
                "sym_visibility": string_attr(visibility),
                "function_ref": SymbolRefAttr(function),
            },
            regions=[Region() if workgroup_count is None else workgroup_count],
        )

    @property
    def function_name(self) -> str:
        return self.function_ref.root_reference.data


class FunctionExecutable(Executable):
    """An executable with one module, whose functions it exports. A trait names the op that ends it."""

    def __init__(
        self,
        name: str,
        exports: Sequence[FunctionExport],
        module: ModuleOp | None,
        *,
        visibility: str | None = "private",
    ) -> None:
        ops, end = exports if module is None else [*exports, module], self.get_trait(SingleBlockImplicitTerminator)
        assert end is not None
        super().__init__(
            properties={"sym_name": StringAttr(name), "sym_visibility": string_attr(visibility)},
            regions=[terminated(ops, end.op_type)],
        )


class CallsExport(IreeOp):
    """A dispatch. Of several entry points, any one will do."""

    entry_points = prop_def(array_of("symbols", SymbolRefAttr))

    def require_entry_points(self, workload: Sequence[SSAValue]) -> None:
        self.require(self.entry_points.data, "needs at least one entry point")
        for entry_point in self.entry_points:
            # As in IREE, the executable may be elsewhere, or already inlined.
            export = find_symbol(self, entry_point, may_be_absent=True)
            if isinstance(export, FunctionExport) and (types := export.workload_types) is not None:
                self.require_types("a workload", (value.type for value in workload), types)


class WorkgroupInfo(IreeOp):
    """A fact about the grid of the running kernel, along one dimension."""

    dimension = prop_def(INDEX_ATTR)
    result = result_def(INDEX)

    traits = traits_def(Pure())

    def __init__(self, dimension: int) -> None:
        super().__init__(result_types=[IndexType()], properties={"dimension": index_attr(dimension)})

    def verify_(self) -> None:
        self.require(0 <= self.dimension.value.data < 3, "needs the dimension 0, 1 or 2")


class WorkgroupID(WorkgroupInfo):
    """The position of this workgroup."""


class WorkgroupCount(WorkgroupInfo):
    """The number of workgroups."""


class WorkgroupSize(WorkgroupInfo):
    """The extent of a workgroup."""
