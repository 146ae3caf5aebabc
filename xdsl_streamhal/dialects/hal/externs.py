"""A dispatch of a kernel that exists only as object files."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import ArrayAttr, StringAttr
from xdsl.ir import Attribute, Region, SSAValue
from xdsl.irdl import IRDLOperation, opt_prop_def, prop_def, region_def, traits_def, var_operand_def, var_region_def
from xdsl.irdl.declarative_assembly_format import AttributeVariable, ParsingState, VariadicRegionVariable
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, Pure

from xdsl_streamhal.dialects.common.arguments import Tied, tie_array
from xdsl_streamhal.dialects.common.constraints import (
    INDEX,
    INDEX_ATTR,
    INTEGERS,
    STRING,
)
from xdsl_streamhal.dialects.common.directives import ATTRIBUTES, Directive, print_lines
from xdsl_streamhal.dialects.common.executables import (
    Count,
)
from xdsl_streamhal.dialects.common.operation import (
    index_array,
    op_definition,
)
from xdsl_streamhal.dialects.common.phrases import read, write
from xdsl_streamhal.dialects.common.shapes import (
    SHAPED_SIGNATURE,
    MaybeShaped,
    MaybeShapedResult,
    ShapedCall,
    shaped_operands,
    shaped_results,
)
from xdsl_streamhal.dialects.common.ties import SizedFunctionType
from xdsl_streamhal.dialects.hal.executables import parse_condition, print_condition
from xdsl_streamhal.dialects.hal.interface import InterfaceLayout, PipelineLayoutAttr


class TargetObjects(NamedTuple):
    """Where a target finds the kernel, if the condition holds for its device."""

    target: Attribute
    ordinal: int
    objects: Attribute
    condition: Region | None = None


def _columns(rows: Sequence[TargetObjects]) -> tuple[list[Attribute], list[Region]]:
    arrays = (
        ArrayAttr(each.target for each in rows),
        index_array(each.ordinal for each in rows),
        ArrayAttr(each.objects for each in rows),
    )
    return [*arrays], [each.condition or Region() for each in rows]


class ObjectTable(Directive):
    """`{ target if(%device: !hal.device) -> i1 { … } ordinal(0) = [object], … }`"""

    targets: AttributeVariable
    ordinals: AttributeVariable
    objects: AttributeVariable
    conditions: VariadicRegionVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        def parse_row() -> TargetObjects:
            target = parser.parse_attribute()
            condition = parse_condition(parser) if parser.parse_optional_keyword("if") else None
            ordinal, objects = read(parser, "ordinal(I) = A")
            return TargetObjects(target, ordinal, objects, condition)

        arrays, conditions = _columns(parser.parse_comma_separated_list(parser.Delimiter.BRACES, parse_row))
        for variable, array in zip((self.targets, self.ordinals, self.objects), arrays, strict=True):
            variable.set(state, array)
        self.conditions.set(state, conditions)

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        assert isinstance(op, DispatchExternOp)

        def print_row(at: int) -> None:
            printer.print_attribute(op.targets.data[at])
            if op.target_regions[at].blocks:
                printer.print_string(" if")
                print_condition(printer, op.target_regions[at])
            write(printer, " ordinal(I) = A", op.target_ordinals.data[at].value.data, op.target_objects.data[at])

        with printer.in_braces():
            print_lines(printer, range(len(op.targets)), print_row)


@op_definition
class DispatchExternOp(ShapedCall):
    """Runs a kernel from an object file on whole tensors. It cannot run here."""

    name = "hal.dispatch.extern"

    export_name = prop_def(STRING)
    workload = var_operand_def(INDEX)
    layout = prop_def(PipelineLayoutAttr)
    targets = prop_def(ArrayAttr)
    target_ordinals = prop_def(INTEGERS)
    target_objects = prop_def(ArrayAttr)
    workgroup_size = opt_prop_def(INTEGERS)
    subgroup_size = opt_prop_def(INDEX_ATTR)
    workgroup_local_memory = opt_prop_def(INDEX_ATTR)
    workgroup_count = region_def()
    target_regions = var_region_def()

    traits = traits_def(Pure(), IsolatedFromAbove())
    custom_directives = (SizedFunctionType, Count, InterfaceLayout, ObjectTable)
    assembly_format = f"""$export_name (`` `[` $workload^ `]`)? `` `(` $arguments `)` `:` {SHAPED_SIGNATURE}
        custom<Count>($workgroup_count) custom<InterfaceLayout>($layout)
        `objects` `(` custom<ObjectTable>($targets, $target_ordinals, $target_objects, $target_regions) `)`
        {ATTRIBUTES}"""

    def __init__(
        self,
        export_name: str,
        workload: Sequence[SSAValue],
        arguments: Sequence[MaybeShaped],
        results: Sequence[MaybeShapedResult | Tied],
        workgroup_count: Region,
        layout: PipelineLayoutAttr,
        objects: Sequence[TargetObjects],
    ) -> None:
        types, result_dims = shaped_results(results, arguments)
        arrays, conditions = _columns(objects)
        super().__init__(
            operands=[workload, *shaped_operands(arguments), result_dims],
            result_types=[types],
            properties={
                "export_name": StringAttr(export_name),
                "layout": layout,
                "tied_operands": tie_array(results),
                **dict(zip(("targets", "target_ordinals", "target_objects"), arrays, strict=True)),
            },
            regions=[workgroup_count, conditions],
        )

    def verify_(self) -> None:
        self.require_signature()
        for column in (self.target_ordinals, self.target_objects, self.target_regions):
            self.require_count("ordinals, lists of objects or conditions", column, len(self.targets))
