"""The image of a convolution as a matrix, so that the convolution becomes a matrix product."""

from collections.abc import Sequence
from itertools import accumulate, islice
from typing import Any, NamedTuple

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    DenseArrayBase,
    i64,
)
from xdsl.dialects.utils import DynamicIndexList, parse_dynamic_index_list_without_types, print_dynamic_index_list
from xdsl.ir import SSAValue
from xdsl.irdl import (
    IRDLOperation,
    operand_def,
    opt_operand_def,
    prop_def,
    var_operand_def,
)
from xdsl.irdl.declarative_assembly_format import (
    AttributeVariable,
    ParsingState,
    VariadicOperandVariable,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from xdsl_streamhal.dialects.common.constraints import (
    I64_ARRAY,
    INDEX,
    SHAPED,
    Satisfies,
)
from xdsl_streamhal.dialects.common.directives import (
    Directive,
)
from xdsl_streamhal.dialects.common.operation import (
    SEGMENTS,
    op_definition,
)
from xdsl_streamhal.dialects.iree_linalg_ext.base import RESULTS, DestinationOp, element_of, operand_group, shape_of
from xdsl_streamhal.upstream.syntax import mixed_indices, tensor_types

_PADDINGS = ("input_pad_low", "input_pad_high", "output_pad_low", "output_pad_high")
_NO_PADDING = DenseArrayBase.from_list(i64, [])


class Windows(NamedTuple):
    """How the convolution moves along the dimensions `m_pos` of the input. Each field has an entry for each."""

    m_pos: Sequence[int]
    kernel_size: Sequence[int | SSAValue]
    strides: Sequence[int]
    dilations: Sequence[int]


class Margins(NamedTuple):
    """How many elements of padding come before and after each dimension."""

    low: Sequence[int | SSAValue] = ()
    high: Sequence[int | SSAValue] = ()


class NestedIndexList(Directive):
    """`[[2], [%rows, 32]]`"""

    dynamic: VariadicOperandVariable
    static: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        groups = parser.parse_comma_separated_list(
            parser.Delimiter.SQUARE, lambda: parse_dynamic_index_list_without_types(parser, DYNAMIC_INDEX)
        )
        self.dynamic.set(state, [value for values, _ in groups for value in values])
        self.static.set(state, ArrayAttr(DenseArrayBase.from_list(i64, numbers) for _, numbers in groups))

    def write(self, printer: Printer, op: IRDLOperation) -> None:
        assert isinstance(op, Im2colOp)
        with printer.in_square_brackets():
            printer.print_list(
                op.size_groups, lambda group: print_dynamic_index_list(printer, DYNAMIC_INDEX, group[1], group[0])
            )


def _mixed(name: str) -> str:
    return f"`{name}` `=` custom<DynamicIndexList>(${name}, $static_{name})"


def _listed(*names: str) -> str:
    return " ".join(f"`{name}` `=` ${name}" for name in names)


@op_definition
class Im2colOp(DestinationOp):
    """Copies each window of a convolution's input into a row.

    In their standard order, the output's dimensions count the batch, then the windows (M), then the places in a window
    and the channels (K). `output_sizes` splits each into those coordinates, after `offsets` is added.
    """

    name = "iree_linalg_ext.im2col"

    input = operand_def(SHAPED)
    output = operand_def(SHAPED)
    kernel_size = var_operand_def(INDEX)
    offsets = var_operand_def(INDEX)
    output_sizes = var_operand_def(INDEX)
    input_pad_low = var_operand_def(INDEX)
    input_pad_high = var_operand_def(INDEX)
    output_pad_low = var_operand_def(INDEX)
    output_pad_high = var_operand_def(INDEX)
    pad_value = opt_operand_def()
    strides = prop_def(I64_ARRAY)
    dilations = prop_def(I64_ARRAY)
    static_kernel_size = prop_def(I64_ARRAY)
    static_offsets = prop_def(I64_ARRAY)
    static_output_sizes = prop_def(
        Satisfies[ArrayAttr[DenseArrayBase[Any]]](
            "an array of arrays of i64",
            lambda attr: isinstance(attr, ArrayAttr) and all(map(I64_ARRAY.verifies, attr.data)),
        )
    )
    batch_pos = prop_def(I64_ARRAY)
    m_pos = prop_def(I64_ARRAY)
    k_pos = prop_def(I64_ARRAY)
    input_k_perm = prop_def(I64_ARRAY)
    output_perm = prop_def(I64_ARRAY)
    static_input_pad_low = prop_def(I64_ARRAY, default_value=_NO_PADDING)
    static_input_pad_high = prop_def(I64_ARRAY, default_value=_NO_PADDING)
    static_output_pad_low = prop_def(I64_ARRAY, default_value=_NO_PADDING)
    static_output_pad_high = prop_def(I64_ARRAY, default_value=_NO_PADDING)

    irdl_options = SEGMENTS
    custom_directives = (DynamicIndexList, NestedIndexList)
    assembly_format = f"""attr-dict {_listed("strides", "dilations")} {_mixed("kernel_size")} {_mixed("offsets")}
        `output_sizes` `=` custom<NestedIndexList>($output_sizes, $static_output_sizes)
        {_listed("batch_pos", "m_pos", "k_pos", "input_k_perm", "output_perm")}
        ({_mixed("input_pad_low")} {_mixed("input_pad_high")}^)?
        ({_mixed("output_pad_low")} {_mixed("output_pad_high")}^)?
        (`pad_value` `(` $pad_value^ `:` type($pad_value) `)`)?
        {operand_group("ins", "input")} {operand_group("outs", "output")} {RESULTS}"""

    def __init__(
        self,
        input: SSAValue,
        output: SSAValue,
        windows: Windows,
        output_sizes: Sequence[Sequence[int | SSAValue]],
        batch_pos: Sequence[int],
        k_pos: Sequence[int],
        *,
        offsets: Sequence[int | SSAValue] | None = None,
        input_k_perm: Sequence[int] | None = None,
        output_perm: Sequence[int] | None = None,
        input_padding: Margins | None = None,
        output_padding: Margins | None = None,
        pad_value: SSAValue | None = None,
    ) -> None:
        """By default nothing is shifted, permuted or padded."""
        lists = (
            windows.kernel_size,
            offsets or [0] * len(output_sizes),
            *(input_padding or Margins()),
            *(output_padding or Margins()),
        )
        mixed = dict(zip(("kernel_size", "offsets", *_PADDINGS), map(mixed_indices, lists), strict=True))
        kernel_size, shifts, *paddings = (values for values, _ in mixed.values())
        groups = [*map(mixed_indices, output_sizes)]
        numbers = {
            "strides": windows.strides,
            "dilations": windows.dilations,
            "batch_pos": batch_pos,
            "m_pos": windows.m_pos,
            "k_pos": k_pos,
            "input_k_perm": input_k_perm or range(len(windows.m_pos) + len(k_pos)),
            "output_perm": output_perm or range(len(output_sizes)),
        }
        super().__init__(
            operands=[
                input,
                output,
                kernel_size,
                shifts,
                [each for values, _ in groups for each in values],
                *paddings,
                pad_value,
            ],
            result_types=[tensor_types([output])],
            properties={
                "static_output_sizes": ArrayAttr(static for _, static in groups),
                **{f"static_{name}": static for name, (_, static) in mixed.items()},
                **{name: DenseArrayBase.from_list(i64, [*each]) for name, each in numbers.items()},
            },
        )

    @property
    def size_groups(self) -> list[tuple[Sequence[int], Sequence[SSAValue]]]:
        """For each dimension of the output in the standard order, its static sizes and its dynamic ones."""
        values, groups = iter(self.output_sizes), (each.get_values() for each in self.static_output_sizes)
        return [(each, [*islice(values, each.count(DYNAMIC_INDEX))]) for each in groups]

    def verify_(self) -> None:
        batch, m, k = (each.get_values() for each in (self.batch_pos, self.m_pos, self.k_pos))
        input_rank, output_rank = len(shape_of(self.input)), len(shape_of(self.output))
        for what, entries, count in (
            ("batch_pos, m_pos and k_pos together", (*batch, *m, *k), input_rank),
            ("input_k_perm", self.input_k_perm.get_values(), len(m) + len(k)),
            ("output_perm", self.output_perm.get_values(), output_rank),
        ):
            self.require(
                sorted(entries) == list(range(count)), f"needs {what} to be a permutation of {count} dimensions"
            )
        self.require_count("strides", self.strides, len(m))
        self.require_count("dilations", self.dilations, len(m))
        counts = {"kernel_size": len(m), "offsets": output_rank}
        for side, rank in (("input", input_rank), ("output", output_rank)):
            is_padded = any(len(getattr(self, f"static_{side}_pad_{end}")) for end in ("low", "high"))
            self.require(self.pad_value or not is_padded, "needs a pad_value for its padding")
            counts |= dict.fromkeys((f"{side}_pad_low", f"{side}_pad_high"), rank if is_padded else 0)
        for name, count in counts.items():
            static = getattr(self, f"static_{name}").get_values()
            self.require_count(f"entries in {name}", static, count)
            self.require_count(f"dynamic entries in {name}", getattr(self, name), static.count(DYNAMIC_INDEX))
        self._require_groups(len(batch), len(m), input_rank)
        elements = [element_of(self.input), *([self.pad_value.type] if self.pad_value else [])]
        self.require_types("elements", elements, [element_of(self.output)] * len(elements))
        self.require_results(self.output)

    def _require_groups(self, batch_count: int, m_count: int, input_rank: int) -> None:
        groups = [each.get_values() for each in self.static_output_sizes]
        self.require_count("groups in output_sizes", groups, len(shape_of(self.output)))
        self.require_count(
            "dynamic entries in output_sizes", self.output_sizes, sum(each.count(DYNAMIC_INDEX) for each in groups)
        )
        ends = [*accumulate(map(len, groups), initial=0)]
        is_split = (
            all(groups) and {batch_count, batch_count + m_count} <= set(ends) and ends[-1] == input_rank + m_count
        )
        self.require(is_split, "needs output_sizes for the batch, then for m_pos, then for m_pos and k_pos")
