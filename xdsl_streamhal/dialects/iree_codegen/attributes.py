"""The threads of a kernel, and the mapping to its workgroups."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntAttr, NoneAttr, StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, ParametrizedAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

import xdsl_streamhal.dialects.opaque  # noqa: F401  (the pipeline and the configuration may be carried as text)
from xdsl_streamhal.upstream.syntax import parse_optional_key


@irdl_attr_definition
class TranslationInfoAttr(ParametrizedAttribute):
    """Which of IREE's pipelines compiles a kernel, and for how many threads.

    Older releases name the pipeline by a bare word, which is held as a string.
    """

    name = "iree_codegen.translation_info"

    pipeline: Attribute
    codegen_spec: SymbolRefAttr | NoneAttr
    sizes: ArrayAttr[IntAttr]
    lanes: IntAttr
    configuration: DictionaryAttr | NoneAttr

    def __init__(
        self,
        pipeline: Attribute,
        workgroup_size: Sequence[int] = (),
        subgroup_size: int | None = None,
        configuration: DictionaryAttr | NoneAttr | None = None,
        codegen_spec: SymbolRefAttr | NoneAttr | None = None,
    ) -> None:
        super().__init__(
            pipeline,
            NoneAttr() if codegen_spec is None else codegen_spec,
            ArrayAttr(map(IntAttr, workgroup_size)),
            IntAttr(subgroup_size or 0),
            NoneAttr() if configuration is None else configuration,
        )

    @property
    def workgroup_size(self) -> tuple[int, ...]:
        """Threads along x, y and z. The last of them, or all, may be left out."""
        return tuple(each.data for each in self.sizes)

    @property
    def subgroup_size(self) -> int | None:
        return self.lanes.data or None

    def with_sizes(self, workgroup_size: Sequence[int], subgroup_size: int) -> TranslationInfoAttr:
        return TranslationInfoAttr(self.pipeline, workgroup_size, subgroup_size, self.configuration, self.codegen_spec)

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        has = partial(parse_optional_key, parser)

        def number() -> int:
            return parser.parse_integer(allow_boolean=False)

        start = parser.pos
        with parser.in_angle_brackets():
            has("pipeline")
            word = parser.parse_optional_identifier()
            pipeline = StringAttr(word) if word else parser.parse_attribute()
            spec = parser.parse_attribute() if has("codegen_spec") else NoneAttr()
            sizes = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, number) if has("workgroup_size") else []
            lanes = number() if has("subgroup_size") else 0
            configuration = parser.parse_attribute() if parser.parse_optional_punctuation(",") else NoneAttr()
        if problem := _problem(sizes, lanes):
            parser.raise_error(problem, start)
        return pipeline, spec, ArrayAttr(map(IntAttr, sizes)), IntAttr(lanes), configuration

    def print_parameters(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_string("pipeline = ")
            if isinstance(self.pipeline, StringAttr):
                printer.print_identifier_or_string_literal(self.pipeline.data)
            else:
                printer.print_attribute(self.pipeline)
            if isinstance(self.codegen_spec, SymbolRefAttr):
                printer.print_string(f" codegen_spec = {self.codegen_spec}")
            if self.workgroup_size:
                printer.print_string(f" workgroup_size = {list(self.workgroup_size)}")
            if self.subgroup_size:
                printer.print_string(f" subgroup_size = {self.subgroup_size}")
            if isinstance(self.configuration, DictionaryAttr):
                printer.print_string(", ")
                printer.print_attribute(self.configuration)

    def verify(self) -> None:
        if problem := _problem(self.workgroup_size, self.lanes.data):
            raise VerifyException(problem)


def _problem(sizes: Sequence[int], lanes: int) -> str | None:
    if len(sizes) > 3:
        return "workgroup size cannot have more than 3 entries"
    if min(sizes, default=1) <= 0:
        return "workgroup size value has to be greater than zero"
    return "subgroup size value cannot be negative" if lanes < 0 else None


@irdl_attr_definition
class WorkgroupMappingAttr(ParametrizedAttribute):
    """Maps a loop of an `scf.forall` to an axis of the grid. Of several loops on `z`, rank 0 varies fastest."""

    name = "iree_codegen.workgroup_mapping"

    axis: StringAttr
    rank: IntAttr

    def __init__(self, axis: str, rank: int = 0) -> None:
        super().__init__(StringAttr(axis), IntAttr(rank))

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            start, axis = parser.pos, parser.parse_identifier()
            if axis not in ("x", "y", "z"):
                parser.raise_error("expected x, y or z", start)
            has_rank = parser.parse_optional_punctuation(":")
            return StringAttr(axis), IntAttr(parser.parse_integer(allow_boolean=False) if has_rank else 0)

    def print_parameters(self, printer: Printer) -> None:
        printer.print_string(f"<{self.axis.data}{f':{self.rank.data}' * bool(self.rank.data)}>")
