"""What a distribution pattern works with."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

from xdsl.dialects import scf
from xdsl.dialects.builtin import VectorType
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint

from xdsl_streamhal.analysis.gpu.workgroups import WorkgroupShape
from xdsl_streamhal.analysis.layouts import Tie, default_layout, ties_of
from xdsl_streamhal.dialects.vector_ext import Layout, ToLayoutOp, ToSimdOp, ToSimtOp
from xdsl_streamhal.rules import op_types_of
from xdsl_streamhal.transforms.vector_distribute.thread_values import ThreadValues
from xdsl_streamhal.upstream.syntax import element_type_of
from xdsl_streamhal.upstream.vector import vector_type


@dataclass(frozen=True)
class DistributionOptions:
    """Subclass it to give further values a default layout, or further ops a say in the analysis."""

    workgroup: WorkgroupShape
    verify_conversion: bool = True
    """Whether an op that stays whole, between ops that do not, is an error."""
    is_called: bool = False
    """Whether other code calls the function, so that a workgroup may run it more than once."""

    def default_layout(self, type_: Attribute) -> Layout | None:
        """For a vector that no anchor reaches."""
        return default_layout(type_)

    def ties(self, op: Operation) -> Sequence[Tie]:
        return ties_of(op)


@dataclass(frozen=True)
class Signature:
    """The layouts of an op's operands and results. A value that is no vector has None."""

    operands: tuple[Layout | None, ...]
    results: tuple[Layout | None, ...]

    @staticmethod
    def of(op: Operation, layouts: Mapping[SSAValue, Layout]) -> Signature:
        return Signature(tuple(map(layouts.get, op.operands)), tuple(map(layouts.get, op.results)))


class CannotDistribute(Exception):
    """A pattern raises this, with the reason, before it has changed anything."""


class DistributionRewriter(PatternRewriter):
    """Bridges between whole vectors and the parts that threads hold."""

    def __init__(
        self, op: Operation, layouts: dict[SSAValue, Layout], threads: ThreadValues, options: DistributionOptions
    ) -> None:
        super().__init__(op)
        self.signature = Signature.of(op, layouts)
        self.layouts = layouts
        self.threads = threads
        self.options = options
        self.emitted: list[Operation] = []

    def layout_of(self, value: SSAValue) -> Layout:
        """A scalar counts as a 0-d vector."""
        return self.layouts[value] if isinstance(value.type, VectorType) else Layout()

    def thread_type(self, value: SSAValue) -> Any:
        layout = self.layouts.get(value)
        return value.type if layout is None else vector_type(element_type_of(value.type), layout.thread_shape)

    def per_thread(self, value: SSAValue) -> SSAValue:
        """The thread's part of a vector. A value without a layout is the same in all threads."""
        if (layout := self.layouts.get(value)) is None:
            return value
        if isinstance(value.owner, ToSimdOp):
            return value.owner.input
        return self.build(ToSimtOp(value, layout.thread_shape))

    def whole(self, part: SSAValue, layout: Layout | None) -> SSAValue:
        """The vector that the threads' parts make up."""
        if layout is None:
            return part
        value = self.build(ToSimdOp(part, layout.shape))
        self.layouts[value] = layout
        return value

    def build(self, op: Operation) -> SSAValue:
        """Inserts an op on per-thread values, and gives its first result."""
        return self.insert(op).results[0]

    def emit(self, op: Operation, *result_layouts: Layout | None) -> Operation:
        """Inserts an op on whole vectors, which is distributed next. Its vector operands must have layouts."""
        for result, layout in zip(op.results, result_layouts, strict=True):
            if layout is not None and isinstance(result.type, VectorType):
                self.layouts[result] = layout
        self.emitted.append(self.insert(op))
        return op

    def replace_distributed(self, op: Operation, parts: Sequence[SSAValue]) -> None:
        """Replaces the op, given the thread's part of each of its results."""
        for part, result in zip(parts, op.results, strict=True):
            if part.type != (expected := self.thread_type(result)):
                raise TypeError(f"a pattern for '{op.name}' gave {part.type} for a part of type {expected}")
            part.name_hint = part.name_hint or result.name_hint
        pairs = zip(parts, op.results, strict=True)
        self.replace(op, [], [self.whole(part, self.layouts.get(result)) for part, result in pairs])

    def in_layout(self, value: SSAValue, layout: Layout | None) -> SSAValue:
        """A whole vector in that layout, converted if it has another."""
        if layout is None or self.layouts[value] == layout:
            return value
        return self.emit(ToLayoutOp(value, layout), layout).results[0]

    def replace_converted(self, op: Operation, values: Sequence[SSAValue]) -> None:
        """Replaces the op, given its results as whole vectors in any layouts."""
        self.replace(op, [], list(map(self.in_layout, values, self.signature.results)))

    def rebuilt(self, op: Operation) -> Operation:
        """The same op on per-thread values, not yet inserted. It takes over the regions."""
        return op.create(
            operands=[self.per_thread(each) for each in op.operands],
            result_types=[self.thread_type(each) for each in op.results],
            properties=dict(op.properties),
            attributes=dict(op.attributes),
            regions=[self.move_region_contents_to_new_regions(each) for each in op.regions],
        )

    @contextmanager
    def at(self, point: InsertPoint) -> Iterator[None]:
        outer, self.insertion_point = self.insertion_point, point
        try:
            yield
        finally:
            self.insertion_point = outer

    @contextmanager
    def in_first_holder(self, layout: Layout | None) -> Iterator[None]:
        """Of the threads that hold copies of the same elements, only one runs what is inserted here."""
        point = self.insertion_point
        if layout is not None and (condition := self.threads.is_first_holder(layout)) is not None:
            end = scf.YieldOp()
            self.insert(scf.IfOp(condition, [], Region(Block([end]))))
            point = InsertPoint.before(end)
        with self.at(point):
            yield


class DistributionPattern(RewritePattern):
    """Rewrites one family of ops from whole vectors to each thread's part."""

    op_types: ClassVar[tuple[type[Operation], ...]] = ()
    """By default, the classes that `distribute`'s `op` is annotated with."""
    benefit: int = 1
    """Patterns are tried from the highest benefit down, and in their given order among equals."""

    distribute: Callable[..., None]
    """`distribute(op, rewriter)` replaces the op, or raises `CannotDistribute`."""

    def __init_subclass__(cls) -> None:
        if "op_types" not in vars(cls) and "op" in getattr(vars(cls).get("distribute"), "__annotations__", ()):
            cls.op_types = op_types_of(cls.distribute)

    def matches(self, op: Operation) -> bool:
        return isinstance(op, self.op_types)

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if self.matches(op):
            assert isinstance(rewriter, DistributionRewriter), "a distribution pattern needs the distribution driver"
            self.distribute(op, rewriter)
