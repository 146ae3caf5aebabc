"""Walks a block of ops, and keeps for each SSA value an expression, a lazy tensor or a piece of memory."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, TypeVar

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Attribute, Block, Operation, SSAValue

from xdsl_streamhal.analysis.slices import SlicingOp, kept_dimensions
from xdsl_streamhal.analysis.structured import QUANTIZATIONS
from xdsl_streamhal.codegen.cpu import Unsupported
from xdsl_streamhal.codegen.cpu.frontend.scalars import SCALAR_OPS, scalar_op
from xdsl_streamhal.codegen.cpu.kernel.builder import KernelBuilder
from xdsl_streamhal.codegen.cpu.kernel.expressions import TRUE, Expr, apply, checked, index
from xdsl_streamhal.codegen.cpu.kernel.tensors import Slice, Tensor
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor
from xdsl_streamhal.rules import RuleTable
from xdsl_streamhal.upstream.linalg import STRUCTURED_OPS
from xdsl_streamhal.upstream.syntax import shape_of

Rule: TypeAlias = Callable[["Reader", Any], Any]
"""`rule(reader, op)` gives the op's result, a list of them, or None if it has none."""

_KindT = TypeVar("_KindT")

STRUCTURED = "any structured op"
RULES = RuleTable[Rule]()
BODY_RULES = RuleTable[Rule]()
"""For ops without effects. These may also stand in a body, which is read whenever an element is needed."""


@dataclass
class Reader:
    processor: Processor
    builder: KernelBuilder = field(default_factory=KernelBuilder)
    values: MutableMapping[SSAValue, Any] = field(default_factory=dict[SSAValue, Any])
    interface: Sequence[Any] = ()
    """The constants and the bindings of a kernel that asks for them with `hal.interface` ops."""
    is_body: bool = False
    loop_indices: Sequence[Expr] = ()
    reached: Expr = TRUE
    """The condition under which control flow gets here."""
    asserted: Expr = TRUE
    rounds_products: bool = True
    """Only in a reduction, whose order is free anyway, is a product added without being rounded first."""

    def run(self, block: Block, arguments: Sequence[Any]) -> list[Any]:
        """Returns what the block's terminator passes on."""
        self.values.update(zip(block.args, arguments, strict=True))
        *ops, terminator = block.ops
        for op in ops:
            results = self._read(op)
            self.values.update(zip(op.results, results if isinstance(results, list) else [results], strict=False))
        return [self.values[operand] for operand in terminator.operands]

    def body(
        self, block: Block, arguments: Sequence[Expr], loop_indices: Sequence[Expr] | None = None, reached: Expr = TRUE
    ) -> list[Expr]:
        indices = self.loop_indices if loop_indices is None else loop_indices
        inner = replace(
            self, values=ChainMap({}, self.values), is_body=True, loop_indices=indices, reached=reached, asserted=TRUE
        )
        results = inner.run(block, arguments)
        if not all(isinstance(result, Expr) for result in results) or (inner.asserted is not TRUE and not results):
            raise Unsupported("a region that does not yield scalars")
        return [checked(result, inner.asserted, 0) for result in results]

    def _read(self, op: Operation) -> Any:
        if op.name in SCALAR_OPS:
            return self._elementwise(op)
        name = STRUCTURED if isinstance(op, STRUCTURED_OPS) or op.name in QUANTIZATIONS else op.name
        if (rule := BODY_RULES.get(name) or (None if self.is_body else RULES.get(name))) is None:
            raise Unsupported(f"'{op.name}' in a kernel")
        return rule(self, op)

    def _elementwise(self, op: Operation) -> Expr | Tensor:
        operands = [self.values[operand] for operand in op.operands]
        tensors = [operand for operand in operands if isinstance(operand, Tensor)]
        if not all(isinstance(operand, Expr | Tensor) for operand in operands):
            raise Unsupported(f"'{op.name}' on memory")
        if not tensors:
            return self._rounded(scalar_op(op, operands, self.reached))
        for tensor in tensors[1:]:
            self.builder.require_equal(tensors[0].shape, tensor.shape)

        def element(at: Sequence[Expr]) -> Expr:
            return self._rounded(
                scalar_op(op, [operand.at(at) if isinstance(operand, Tensor) else operand for operand in operands])
            )

        return Tensor(tensors[0].shape, element([index(0)] * len(tensors[0].shape)).type, element)

    def _rounded(self, value: Expr) -> Expr:
        return apply("mulf_unfused", *value.operands) if value.op == "mulf" and self.rounds_products else value

    def get(self, value: SSAValue, kind: type[_KindT]) -> _KindT:
        found = self.values[value]
        if not isinstance(found, kind):
            raise Unsupported(f"a value of type {value.type} in this place")
        return found

    def tensor(self, value: SSAValue) -> Tensor:
        """A scalar counts as a tensor of rank 0."""
        found = self.values[value]
        return Tensor.filled((), found) if isinstance(found, Expr) else self.get(value, Tensor)

    def scalars(self, values: Sequence[SSAValue]) -> list[Expr]:
        return [self.get(value, Expr) for value in values]

    def mixed(self, static: Sequence[int], dynamic: Sequence[SSAValue]) -> tuple[Expr, ...]:
        remaining = iter(self.scalars(dynamic))
        return tuple(next(remaining) if number == DYNAMIC_INDEX else index(number) for number in static)

    def shape(self, type: Attribute, dynamic: Sequence[SSAValue]) -> tuple[Expr, ...]:
        shape = self.mixed(shape_of(type), dynamic)
        self.builder.require_countable(shape)
        return shape

    def slice(self, op: SlicingOp, shape: Sequence[Expr], reduced_type: Attribute) -> Slice:
        """The part of `shape` that an op with offsets, sizes and strides names."""
        part = Slice(
            self.mixed(op.static_offsets.get_values(), op.offsets),
            self.mixed(op.static_sizes.get_values(), op.sizes),
            self.mixed(op.static_strides.get_values(), op.strides),
            tuple(kept_dimensions(op, reduced_type)),
        )
        self.builder.require_slice(shape, part)
        return part
