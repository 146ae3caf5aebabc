"""Executables, their exports, and the ops inside kernels."""

from collections.abc import Sequence

from xdsl.dialects.builtin import (
    ArrayAttr,
    FlatSymbolRefAttrConstr,
    IndexType,
    ModuleOp,
    ShapedType,
    StringAttr,
    SymbolRefAttr,
)
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    lazy_traits_def,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.irdl.declarative_assembly_format import AttributeVariable, ParsingState, RegionVariable
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    HasParent,
    IsolatedFromAbove,
    IsTerminator,
    Pure,
    ReturnLike,
    SingleBlockImplicitTerminator,
    SymbolOpInterface,
    SymbolTable,
)

from xdsl_streamhal.dialects.common.arguments import string_attr, terminated
from xdsl_streamhal.dialects.common.constraints import INDEX, INDEX_ATTR, SYMBOL_NAME, VISIBILITY, array_of
from xdsl_streamhal.dialects.common.directives import ATTRIBUTES, Body, Directive, Visibility, shaped
from xdsl_streamhal.dialects.common.operation import dynamic_dim_count, index_attr, op_definition
from xdsl_streamhal.dialects.common.phrases import read, write
from xdsl_streamhal.dialects.common.ties import parse_result_list
from xdsl_streamhal.dialects.common.traits import Views
from xdsl_streamhal.dialects.stream.base import StreamOp
from xdsl_streamhal.dialects.stream.traits import Streamable
from xdsl_streamhal.dialects.stream.types import BindingType
from xdsl_streamhal.upstream.core.symbols import find_symbol


@op_definition
class ExecutableOp(StreamOp):
    """A module of kernels, and the exports by which they are dispatched."""

    name = "stream.executable"

    sym_visibility = opt_prop_def(VISIBILITY)
    sym_name = prop_def(SYMBOL_NAME)
    body = region_def("single_block")

    traits = lazy_traits_def(
        lambda: (
            IsolatedFromAbove(),
            SymbolOpInterface(),
            SymbolTable(),
            SingleBlockImplicitTerminator(ExecutableEndOp),
        )
    )
    custom_directives = (Visibility, Body)
    assembly_format = f"custom<Visibility>($sym_visibility) $sym_name {ATTRIBUTES} custom<Body>($body)"

    def __init__(
        self,
        name: str,
        exports: Sequence["ExecutableExportOp"],
        module: ModuleOp | None,
        *,
        visibility: str | None = "private",
    ) -> None:
        ops = exports if module is None else [*exports, module]
        super().__init__(
            properties={"sym_name": StringAttr(name), "sym_visibility": string_attr(visibility)},
            regions=[terminated(ops, ExecutableEndOp)],
        )

    @property
    def inner_module(self) -> ModuleOp | None:
        return next((op for op in self.body.ops if isinstance(op, ModuleOp)), None)

    @property
    def exports(self) -> list["ExecutableExportOp"]:
        return [op for op in self.body.ops if isinstance(op, ExecutableExportOp)]


@op_definition
class ExecutableEndOp(StreamOp):
    """Ends an executable."""

    name = "stream.executable.end"

    traits = traits_def(IsTerminator(), HasParent(ExecutableOp))
    assembly_format = "attr-dict"

    def __init__(self) -> None:
        super().__init__()


class ExportedName(Directive):
    """`@function`, or `@function as("name")`."""

    name: AttributeVariable
    function: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        function = parser.parse_symbol_name()
        self.function.set(state, SymbolRefAttr(function))
        self.name.set(state, read(parser, "(A)")[0] if parser.parse_optional_keyword("as") else function)

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        assert isinstance(op, ExecutableExportOp)
        is_renamed = op.function_ref.root_reference != op.sym_name
        write(printer, "A as(A)" if is_renamed else "A", op.function_ref, op.sym_name)


class WorkgroupCount(Directive):
    """`workgroups(%workload: index) -> (index, index, index) { … }`, or nothing."""

    region: RegionVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        if parser.parse_optional_keyword("workgroups") is None:
            self.region.set(state, Region())
            return

        def parse_argument() -> Parser.Argument:
            argument = parser.parse_argument()
            argument.location = parser.parse_optional_location()
            return argument

        arguments = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_argument)
        parser.parse_punctuation("->")
        start = parser.pos
        if parse_result_list(parser, parser.parse_type) != [IndexType()] * 3:
            parser.raise_error("the workgroup count must be (index, index, index)", start)
        self.region.set(state, parser.parse_region(arguments))

    def is_present(self, op: IRDLOperation) -> bool:
        return self.region.is_present(op)

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        region = self.region.get(op)
        printer.print_string("workgroups")
        with printer.in_parens():
            printer.print_list(region.blocks[0].args, printer.print_block_argument)
        printer.print_string(" -> (index, index, index) ")
        printer.print_region(region, False, False)


@op_definition
class ExecutableExportOp(StreamOp):
    """Names a kernel, and says how many workgroups a workload takes."""

    name = "stream.executable.export"

    sym_visibility = opt_prop_def(VISIBILITY)
    sym_name = prop_def(SYMBOL_NAME)
    function_ref = prop_def(FlatSymbolRefAttrConstr)
    workgroup_count = region_def()

    traits = traits_def(HasParent(ExecutableOp), SymbolOpInterface(), IsolatedFromAbove())
    custom_directives = (Visibility, ExportedName, WorkgroupCount)
    assembly_format = f"""custom<Visibility>($sym_visibility) custom<ExportedName>($sym_name, $function_ref)
        custom<WorkgroupCount>($workgroup_count) {ATTRIBUTES}"""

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

    def function(self) -> Operation | None:
        """The kernel, unless it is defined elsewhere."""
        executable = self.parent_op()
        module = executable.inner_module if isinstance(executable, ExecutableOp) else None
        return None if module is None else find_symbol(module, self.function_ref)


@op_definition
class ReturnOp(StreamOp):
    """Gives the workgroup count along x, y and z."""

    name = "stream.return"

    operands_ = var_operand_def()

    traits = traits_def(IsTerminator(), ReturnLike(), Pure(), HasParent(ExecutableExportOp))
    assembly_format = "attr-dict $operands_ `:` type($operands_)"

    def __init__(self, x: SSAValue, y: SSAValue, z: SSAValue) -> None:
        super().__init__(operands=[[x, y, z]])

    def verify_(self) -> None:
        self.require_types("operands", self.operand_types, [IndexType()] * 3)


@op_definition
class BindingSubspanOp(StreamOp):
    """A typed view of a binding, from a byte offset on."""

    name = "stream.binding.subspan"

    binding = operand_def(BindingType)
    byte_offset = operand_def(INDEX)
    dynamic_dims = var_operand_def(INDEX)
    result = result_def()

    traits = traits_def(Pure(), Views("binding", "byte_offset"))
    assembly_format = f"""$binding `[` $byte_offset `]` attr-dict
        `:` type($binding) `->` {shaped("result", "dynamic_dims")}"""

    def __init__(
        self, binding: SSAValue, byte_offset: SSAValue, type: Attribute, dims: Sequence[SSAValue] = ()
    ) -> None:
        super().__init__(operands=[binding, byte_offset, dims], result_types=[type])

    def verify_(self) -> None:
        # IREE lets a dispatch tensor have dimensions to spare.
        type = self.result.type
        self.require_dims(self.dynamic_dims if isinstance(type, ShapedType) else self.dims, type)

    @property
    def dims(self) -> Sequence[SSAValue]:
        """The size of each dynamic dimension."""
        return self.dynamic_dims[: dynamic_dim_count(self.result.type)]


class _WorkgroupInfo(StreamOp):
    dimension = prop_def(INDEX_ATTR)
    result = result_def(INDEX)

    traits = traits_def(Pure())
    assembly_format = "`[` $dimension `]` attr-dict `:` type($result)"

    def __init__(self, dimension: int) -> None:
        super().__init__(result_types=[IndexType()], properties={"dimension": index_attr(dimension)})

    def verify_(self) -> None:
        self.require(0 <= self.dimension.value.data < 3, "needs the dimension 0, 1 or 2")


@op_definition
class DispatchWorkgroupIDOp(_WorkgroupInfo):
    """The position of this workgroup along a dimension."""

    name = "stream.dispatch.workgroup.id"


@op_definition
class DispatchWorkgroupCountOp(_WorkgroupInfo):
    """The number of workgroups along a dimension."""

    name = "stream.dispatch.workgroup.count"


@op_definition
class DispatchWorkgroupSizeOp(_WorkgroupInfo):
    """The extent of a workgroup along a dimension."""

    name = "stream.dispatch.workgroup.size"


class EntryPoints(Directive):
    """`@executable::@export`, or several in braces."""

    entry_points: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        several = parser.parse_optional_comma_separated_list(parser.Delimiter.BRACES, parser.parse_attribute)
        self.entry_points.set(state, ArrayAttr([parser.parse_attribute()] if several is None else several))

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        assert isinstance(op, DispatchOp)
        is_single = len(op.entry_points) == 1
        printer.print_string("" if is_single else "{")
        printer.print_list(op.entry_points, printer.print_attribute)
        printer.print_string("" if is_single else "}")


class DispatchOp(StreamOp):
    """What the dispatches of all three phases share."""

    entry_points = prop_def(array_of("symbols", SymbolRefAttr))

    traits = traits_def(Streamable())

    def require_entry_points(self, workload: Sequence[SSAValue]) -> None:
        self.require(self.entry_points.data, "needs at least one entry point")
        for entry_point in self.entry_points:
            # As in IREE, the executable may be elsewhere, or already inlined.
            export = find_symbol(self, entry_point, may_be_absent=True)
            if isinstance(export, ExecutableExportOp) and (entry := export.workgroup_count.first_block) is not None:
                self.require_types("a workload", (value.type for value in workload), entry.arg_types)
