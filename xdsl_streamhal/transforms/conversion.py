"""The one conversion driver.

It first gives every value its converted type, in signatures, block arguments, globals and results alike. A pattern
therefore sees converted operands and results, and states only its own rule. The legality engine reports what is left.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from xdsl.dialects.builtin import ArrayAttr
from xdsl.ir import Attribute, Operation, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from xdsl_streamhal.analysis.legality import Phase
from xdsl_streamhal.rules import RuleTable, op_types_of
from xdsl_streamhal.upstream.walks import inner_ops_first, retype, rewrite_each


@dataclass(frozen=True)
class OriginalTypes:
    operands: Sequence[Attribute]
    results: Sequence[Attribute]


class ConversionPattern(RewritePattern):
    """Converts the ops that its `convert` method's `op` is annotated with: a class, or a union of them."""

    op_types: ClassVar[tuple[type[Operation], ...]] = ()
    conversion: Conversion

    def __init_subclass__(cls) -> None:
        if "convert" in vars(cls) and "op_types" not in vars(cls):
            cls.op_types = op_types_of(vars(cls)["convert"])

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if isinstance(op, self.op_types):
            getattr(self, "convert")(op, rewriter)  # noqa: B009 - each subclass declares its own signature.

    def original(self, op: Operation) -> OriginalTypes:
        """The types that `op` had before the conversion."""
        return self.conversion.original_types[op]


@dataclass
class Conversion(RewritePattern):
    convert_type: Callable[[Attribute], Attribute]
    """Gives a type's replacement, or the type itself. Types within types are converted first."""
    patterns: Sequence[ConversionPattern]
    """Of two for one op, the later one counts."""
    target: Phase
    """What the IR must be like afterwards."""
    original_types: dict[Operation, OriginalTypes] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        self._converted: dict[Attribute, Attribute | None] = {}
        self._converted_objects: dict[int, tuple[Attribute, Attribute]] = {}
        self._rules = RuleTable({each.name: pattern for pattern in self.patterns for each in pattern.op_types})
        for pattern in self.patterns:
            pattern.conversion = self

    def has_pattern(self, op: Operation) -> bool:
        return op.name in self._rules

    def converted(self, attribute: Attribute) -> Attribute:
        """The very object that it is given, if that needs no conversion."""
        # By identity first, since hashing a type is slow. Each entry keeps its attribute alive.
        if (known := self._converted_objects.get(id(attribute))) is None:
            if attribute not in self._converted:
                self._converted[attribute] = self._convert(attribute)
            result = self._converted[attribute]
            known = self._converted_objects[id(attribute)] = attribute if result is None else result, attribute
        return known[0]

    def _convert(self, attribute: Attribute) -> Attribute | None:
        """None if it stays."""
        result = attribute
        if isinstance(attribute, ArrayAttr):
            result = ArrayAttr(map(self.converted, attribute.data))
        elif isinstance(attribute, TypeAttribute):
            if isinstance(attribute, ParametrizedAttribute):
                parameters = tuple(map(self.converted, attribute.parameters))
                result = attribute if parameters == attribute.parameters else attribute.new(parameters)
            result = self.convert_type(result)
        return None if result == attribute else result

    def apply(self, root: Operation) -> None:
        # In this order, a pattern which inlines a region finds it converted.
        ops = inner_ops_first(root)
        self.original_types = {
            op: OriginalTypes(op.operand_types, op.result_types) for op in ops if self.has_pattern(op)
        }
        for op in ops:
            self._retype(op)
        rewrite_each([op for op in self.original_types if op is not root], self)
        self.target.verify(root)

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if pattern := self._rules.get(op.name):
            pattern.match_and_rewrite(op, rewriter)

    def _retype(self, op: Operation) -> None:
        values: Sequence[SSAValue] = op.results
        if op.regions:
            values = [*values, *(each for region in op.regions for block in region.blocks for each in block.args)]
        for value in values:
            retype(value, self.converted(value.type))
        if not self.has_pattern(op):
            for name, attribute in op.properties.items():
                if isinstance(attribute, TypeAttribute):
                    op.properties[name] = self.converted(attribute)
