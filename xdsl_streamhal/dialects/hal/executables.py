"""`hal.executable`: kernels with a variant for each target, as they are before a back end translates them."""

from collections.abc import Mapping, Sequence
from typing import Self

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FlatSymbolRefAttrConstr,
    FunctionType,
    IndexType,
    ModuleOp,
    StringAttr,
    UnitAttr,
    i1,
    i32,
)
from xdsl.ir import Attribute, Block, Operation, Region
from xdsl.irdl import (
    IRDLOperation,
    lazy_traits_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
)
from xdsl.irdl.declarative_assembly_format import AttributeVariable, ParsingState, RegionVariable
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    HasParent,
    IsolatedFromAbove,
    Pure,
    SingleBlockImplicitTerminator,
    SymbolOpInterface,
)

from xdsl_streamhal.dialects.common.arguments import string_attr, terminated
from xdsl_streamhal.dialects.common.constraints import (
    INDEX_ATTR,
    INTEGERS,
    PRIMITIVE,
    STRING,
    SYMBOL_NAME,
    VISIBILITY,
    Satisfies,
    array_of,
)
from xdsl_streamhal.dialects.common.directives import ATTRIBUTES, Body, Directive, Visibility
from xdsl_streamhal.dialects.common.executables import Count, Executable, Export, print_arguments, require_returns
from xdsl_streamhal.dialects.common.functions import parse_keyword_attributes
from xdsl_streamhal.dialects.common.operation import (
    IreeOp,
    index_attr,
    op_definition,
)
from xdsl_streamhal.dialects.common.phrases import read, write
from xdsl_streamhal.dialects.common.terminators import End, Return
from xdsl_streamhal.dialects.common.ties import parse_result_list, print_one_or_list
from xdsl_streamhal.dialects.hal.interface import PipelineLayoutAttr
from xdsl_streamhal.dialects.hal.types import DeviceType
from xdsl_streamhal.dialects.opaque import parse_bare_or_named
from xdsl_streamhal.upstream.core.symbols import find_symbol
from xdsl_streamhal.upstream.syntax import parse_arguments

_NAMED = "custom<Visibility>($sym_visibility) $sym_name"
_TARGET = "hal.executable.target"


@op_definition
class ExecutableOp(Executable):
    """The variants of some kernels, or their binaries."""

    name = "hal.executable"

    lazy = opt_prop_def(UnitAttr)

    traits = lazy_traits_def(lambda: (SingleBlockImplicitTerminator(ExecutableEndOp),))
    assembly_format = f"custom<Visibility>($sym_visibility) (`lazy` $lazy^)? $sym_name {ATTRIBUTES} custom<Body>($body)"

    def __init__(self, name: str, variants: Sequence[Operation], *, visibility: str | None = "private") -> None:
        super().__init__(
            properties={"sym_name": StringAttr(name), "sym_visibility": string_attr(visibility)},
            regions=[terminated(variants, ExecutableEndOp)],
        )


class VariantTarget(Directive):
    """`<"llvm-cpu", "embedded-elf-x86_64", {…}>`, where the attribute's name may be left out."""

    target: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        self.target.set(state, parse_bare_or_named(parser, _TARGET))

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        printer.print_string(str(self.target.get(op)).removeprefix(f"#{_TARGET}"), indent=0)


@op_definition
class ExecutableVariantOp(Executable):
    """The kernels for one target, and their exports."""

    name = "hal.executable.variant"

    target = prop_def(Satisfies[Attribute](f"a #{_TARGET}", lambda attr: attr.name == _TARGET))
    objects = opt_prop_def(ArrayAttr)
    sources = opt_prop_def(DictionaryAttr)

    traits = lazy_traits_def(lambda: (HasParent(ExecutableOp), SingleBlockImplicitTerminator(ExecutableVariantEndOp)))
    custom_directives = (Visibility, Body, VariantTarget)
    assembly_format = f"""{_NAMED} `target` `(` custom<VariantTarget>($target) `)` (`objects` `(` $objects^ `)`)?
        (`sources` `(` $sources^ `)`)? {ATTRIBUTES} custom<Body>($body)"""

    def __init__(self, name: str, target: Attribute, exports: Sequence[Operation], module: ModuleOp | None) -> None:
        super().__init__(
            properties={"sym_name": StringAttr(name), "target": target},
            regions=[terminated(exports if module is None else [*exports, module], ExecutableVariantEndOp)],
        )


class SourceObjects(Directive):
    """`<objects = <{target = [object], …}>>`, or nothing."""

    objects: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        if parser.parse_optional_punctuation("<"):
            read(parser, "objects =")
            self.objects.set(state, parse_bare_or_named(parser, "hal.executable.objects"))
            parser.parse_punctuation(">")

    def is_present(self, op: IRDLOperation) -> bool:
        return self.objects.is_present(op)

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        write(printer, "<objects = A>", self.objects.get(op))


@op_definition
class ExecutableSourceOp(Executable):
    """Kernels that are not yet tied to a target, or the object files that hold them."""

    name = "hal.executable.source"

    objects = opt_prop_def()

    traits = lazy_traits_def(lambda: (SingleBlockImplicitTerminator(ExecutableSourceEndOp),))
    custom_directives = (Visibility, Body, SourceObjects)
    assembly_format = f"{_NAMED} custom<SourceObjects>($objects) {ATTRIBUTES} custom<Body>($body)"

    def __init__(
        self, name: str, exports: Sequence[Operation], module: ModuleOp | None, *, visibility: str | None = "private"
    ) -> None:
        super().__init__(
            properties={"sym_name": StringAttr(name), "sym_visibility": string_attr(visibility)},
            regions=[terminated(exports if module is None else [*exports, module], ExecutableSourceEndOp)],
        )


@op_definition
class ExecutableEndOp(End):
    """Ends an executable."""

    name = "hal.executable_end"

    traits = traits_def(HasParent(ExecutableOp))


@op_definition
class ExecutableVariantEndOp(End):
    """Ends a variant."""

    name = "hal.executable.variant_end"

    traits = traits_def(HasParent(ExecutableVariantOp))


@op_definition
class ExecutableSourceEndOp(End):
    """Ends the source of an executable."""

    name = "hal.executable.source_end"

    traits = traits_def(HasParent(ExecutableSourceOp))


@op_definition
class ReturnOp(Return):
    """Gives a workgroup count, the verdict of a condition, or constants."""

    name = "hal.return"

    assembly_format = "($operands_^ `:` type($operands_))? attr-dict"


def parse_condition(parser: Parser) -> Region:
    """`(%device: !hal.device) -> i1 { … }`"""
    arguments = parse_arguments(parser)
    parser.parse_punctuation("->")
    start = parser.pos
    if parse_result_list(parser, parser.parse_type) != [i1]:
        parser.raise_error("a condition must give an i1", start)
    return parser.parse_region(arguments)


def print_condition(printer: Printer, region: Region) -> None:
    print_arguments(printer, region)
    printer.print_string(" -> i1 ")
    printer.print_region(region, False, False)


class ExportCondition(Directive):
    """`condition(%device: !hal.device, %workload: index) -> i1 { … }`, or nothing."""

    region: RegionVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        self.region.set(state, parse_condition(parser) if parser.parse_optional_keyword("condition") else Region())

    def is_present(self, op: IRDLOperation) -> bool:
        return self.region.is_present(op)

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        printer.print_string("condition")
        print_condition(printer, self.region.get(op))


@op_definition
class ExecutableExportOp(Export):
    """Names a kernel, with its layout and its workgroup count. Where its condition fails, the fallback runs."""

    name = "hal.executable.export"

    ordinal = opt_prop_def(INDEX_ATTR)
    layout = prop_def(PipelineLayoutAttr)
    condition_fallback = opt_prop_def(FlatSymbolRefAttrConstr)
    workgroup_size = opt_prop_def(INTEGERS)
    subgroup_size = opt_prop_def(INDEX_ATTR)
    workgroup_local_memory = opt_prop_def(INDEX_ATTR)
    source_locs = opt_prop_def(DictionaryAttr)
    workgroup_count = region_def()
    condition = region_def()

    traits = traits_def(HasParent(ExecutableSourceOp, ExecutableVariantOp))
    custom_directives = (Visibility, ExportCondition, Count)
    assembly_format = f"""{_NAMED} (`ordinal` `(` $ordinal^ `)`)? `layout` `(` qualified($layout) `)`
        custom<ExportCondition>($condition) (`fallback` `(` $condition_fallback^ `)`)? custom<Count>($workgroup_count)
        {ATTRIBUTES}"""

    def __init__(
        self,
        name: str,
        layout: PipelineLayoutAttr,
        workgroup_count: Region | None = None,
        *,
        ordinal: int | None = None,
    ) -> None:
        """The count's region takes the device, and then the workload."""
        super().__init__(
            properties={"sym_name": StringAttr(name), "layout": layout, "ordinal": index_attr(ordinal)},
            regions=[workgroup_count or Region(), Region()],
        )

    def fallback(self) -> "ExecutableExportOp | None":
        found = self.condition_fallback and find_symbol(self, self.condition_fallback, may_be_absent=True)
        return found if isinstance(found, ExecutableExportOp) else None

    def verify_(self) -> None:
        require_returns(self, self.workgroup_count, "a workgroup count", [IndexType()] * 3)
        require_returns(self, self.condition, "a verdict", [i1])
        self.require(
            bool(self.condition.blocks) == bool(self.condition_fallback), "needs a condition and a fallback, or neither"
        )
        chain: list[ExecutableExportOp] = [self]
        while (fallback := chain[-1].fallback()) is not None:
            self.require(fallback not in chain, "has fallbacks that form a cycle")
            chain.append(fallback)
        if self.condition_fallback:
            self.require(
                chain[1:] and chain[1].properties.get("layout") == self.layout,
                "needs a fallback that is an export with its layout",
            )


@op_definition
class ExecutableConditionOp(IreeOp):
    """Whether the variant suits a device."""

    name = "hal.executable.condition"

    function_type = prop_def(FunctionType)
    body = region_def()

    traits = traits_def(IsolatedFromAbove())

    def __init__(self, body: Region | None = None) -> None:
        super().__init__(
            properties={"function_type": FunctionType.from_lists([DeviceType()], [i1])},
            regions=[body or Region(Block(arg_types=[DeviceType()]))],
        )

    def verify_(self) -> None:
        self.require(self.body.blocks, "needs a body")
        self.require_types("arguments", self.body.blocks[0].arg_types, [DeviceType()])
        require_returns(self, self.body, "a verdict", [i1])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = cls(parse_condition(parser))
        op.attributes |= parse_keyword_attributes(parser, cls)[1]
        return op

    def print(self, printer: Printer) -> None:
        print_condition(printer, self.body)
        printer.print_op_attributes(self.attributes, print_keyword=True)


@op_definition
class ExecutableConstantBlockOp(IreeOp):
    """Works out constants of the variant's kernels when it is loaded, one for each key."""

    name = "hal.executable.constant.block"

    function_type = prop_def(FunctionType)
    keys = prop_def(array_of("strings", StringAttr))
    body = region_def()

    traits = traits_def(IsolatedFromAbove(), HasParent(ExecutableSourceOp, ExecutableVariantOp))

    def __init__(self, results: Mapping[str, Attribute], body: Region | None = None) -> None:
        """The body may take the device."""
        body = body or Region(Block())
        type = FunctionType.from_lists(body.blocks[0].arg_types if body.blocks else (), [*results.values()])
        super().__init__(
            properties={"function_type": type, "keys": ArrayAttr(map(StringAttr, results))}, regions=[body]
        )

    def verify_(self) -> None:
        inputs, outputs = self.function_type.inputs.data, self.function_type.outputs.data
        self.require(
            self.body.blocks and inputs in ((), (DeviceType(),)), "needs a body that takes a device or nothing"
        )
        self.require_types("arguments", self.body.blocks[0].arg_types, inputs)
        self.require_count("keys", self.keys, len(outputs))
        require_returns(self, self.body, "constants", outputs)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        arguments = parse_arguments(parser)
        types = parse_result_list(parser, parser.parse_type) if parser.parse_optional_punctuation("->") else []
        parser.parse_keyword("as")
        start, keys = parser.pos, parse_result_list(parser, parser.parse_str_literal)
        if not len(keys) == len(set(keys)) == len(types):
            parser.raise_error("expected a key of its own for each result", start)
        _, attributes = parse_keyword_attributes(parser, cls)
        op = cls(dict(zip(keys, types, strict=True)), parser.parse_region(arguments))
        op.attributes |= attributes
        return op

    def print(self, printer: Printer) -> None:
        types, keys = self.function_type.outputs.data, self.keys.data
        print_arguments(printer, self.body)
        for word, entries in ((" -> ", types), (" as ", keys)):
            printer.print_string(word)
            print_one_or_list(printer, entries, lambda at, entries=entries: printer.print_attribute(entries[at]))
        printer.print_op_attributes(self.attributes, print_keyword=True)
        printer.print_string(" ")
        printer.print_region(self.body, False, False)


@op_definition
class ExecutableConstantLoadOp(IreeOp):
    """In a kernel, the constant that a block of its variant gives for a key."""

    name = "hal.executable.constant.load"

    key = prop_def(STRING)
    result = result_def(PRIMITIVE)

    traits = traits_def(Pure())
    assembly_format = "$key attr-dict `:` type($result)"

    def __init__(self, key: str, type: Attribute = i32) -> None:
        super().__init__(result_types=[type], properties={"key": StringAttr(key)})


@op_definition
class ExecutableBinaryOp(IreeOp):
    """A variant that a back end has translated. It cannot run here."""

    name = "hal.executable.binary"

    sym_visibility = opt_prop_def(VISIBILITY)
    sym_name = prop_def(SYMBOL_NAME)
    format = prop_def(STRING)
    data = prop_def()
    mime_type = opt_prop_def(STRING)

    traits = traits_def(SymbolOpInterface(), HasParent(ExecutableOp))
    custom_directives = (Visibility,)
    assembly_format = f"{_NAMED} {ATTRIBUTES}"

    def __init__(self, name: str, format: str, data: Attribute) -> None:
        super().__init__(properties={"sym_name": StringAttr(name), "format": StringAttr(format), "data": data})
