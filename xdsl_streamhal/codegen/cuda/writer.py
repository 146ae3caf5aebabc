"""The state of one kernel while it is written, and the statements that all ops are made of."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from xdsl.ir import Block, Operation, SSAValue

from xdsl_streamhal.analysis.gpu.workgroups import WorkgroupShape
from xdsl_streamhal.analysis.interfaces import KernelArgument
from xdsl_streamhal.analysis.layouts import is_elementwise
from xdsl_streamhal.codegen.cuda.arithmetic import CALLED_NAMES
from xdsl_streamhal.codegen.cuda.numbers import Number, number_of
from xdsl_streamhal.codegen.cuda.source import Names, Refusal, Statements
from xdsl_streamhal.codegen.cuda.values import (
    COUNTER,
    Index,
    Memory,
    Registers,
    as_integer,
    entries,
    registers,
    subscripted,
    variable_of,
)
from xdsl_streamhal.diagnostics import UnsupportedError, error_at
from xdsl_streamhal.rules import RuleTable
from xdsl_streamhal.upstream.syntax import shape_of

_MAX_UNROLLED = 4096

RULES = RuleTable[Callable[["Writer", Any], Any]]()
"""`rule(writer, op)` gives the op's results."""
ELEMENTWISE = "any elementwise op"


class Writer:
    def __init__(self, workgroup: WorkgroupShape, has_dynamic_shared_memory: bool = False) -> None:
        self.workgroup = workgroup
        self.has_dynamic_shared_memory = has_dynamic_shared_memory
        self.interface: dict[SSAValue, tuple[KernelArgument, Any]] = {}
        """For the result of a `hal.interface` op, the argument that it asks for and the value of that."""
        self.body = Statements()
        self.names = Names(COUNTER, "distance", "memcpy", "other", *CALLED_NAMES)
        self.values: dict[SSAValue, Any] = {}
        self.multiples: dict[str, int] = {}
        """For an index variable, a number that divides it."""
        self.naturals: set[str] = set()
        """The index variables that are never negative."""
        self.sums: dict[str, Index] = {}
        """Indices that are a variable plus a constant. They are spelled out where they are used."""
        self.shared_bytes = 0
        self.globals: dict[Operation, Memory] = {}
        self.homes: dict[Operation, Registers] = {}
        """For a read, the part of a larger array that it fills."""
        self.callers: list[Operation] = []
        self.thread_dependent: set[SSAValue] = set()
        self.all_lanes = self.active_lanes = f"{(1 << workgroup.lanes) - 1:#x}"
        """The second is the mask of the lanes that reach the current statement together."""

    def __getitem__(self, value: SSAValue) -> Any:
        return self.values[value]

    def scalar(self, value: SSAValue) -> str:
        return self.values[value].item()

    def index(self, value: SSAValue | int) -> Index:
        text = str(value) if isinstance(value, int) else self.scalar(value)
        if text in self.sums:
            return self.sums[text]
        number = value if isinstance(value, int) else as_integer(text)
        return Index((text,), 0, self.multiples.get(text, 1)) if number is None else Index(constant=number)

    def is_natural(self, value: SSAValue) -> bool:
        return all(each in self.naturals or each.isdecimal() for each in self.values[value].flat)

    def write(self, block: Block, arguments: Iterable[Any] = ()) -> list[Any]:
        """Writes the ops of a block, and gives the operands of its terminator."""
        self.values.update(zip(block.args, arguments, strict=True))
        *ops, end = block.ops
        for op in ops:
            try:
                if (write := RULES.get(op.name) or (RULES[ELEMENTWISE] if is_elementwise(op) else None)) is None:
                    raise Refusal("it has no counterpart there")
                self.values.update(zip(op.results, write(self, op) or (), strict=True))
            except Refusal as refusal:
                message = f"cannot write '{op.name}' as CUDA: {refusal}"
                raise UnsupportedError(error_at(op, f"{message}; try --target=simt")) from None
        return [self.values[each] for each in end.operands]

    def declare(self, name: str | None, number: Number, shape: tuple[int, ...], initial: str = "") -> Registers:
        name = self.names.claim(name)
        self.body.add(f"{number.name} {name}{f'[{int(np.prod(shape))}]' * bool(shape)}{initial};", name)
        return entries(name, shape) if shape else registers(name)

    def variable_like(self, value: SSAValue) -> Registers:
        if value.type.name == "memref":
            raise Refusal("control flow cannot carry a memref")
        return self.declare(value.name_hint, number_of(value.type), shape_of(value.type))

    def copy_of(self, name: str | None, values: Registers, number: Number, shape: tuple[int, ...]) -> Registers:
        """New variables, which may change, with these values."""
        if not shape:
            return self.declare(name, number, (), f" = {values.item()}")
        target = self.declare(name, number, shape)
        self.assign(target, number, str, (values, number))
        return target

    def gathered(self, values: Registers, number: Number, is_static: bool = False) -> Registers:
        """A copy in an array of its own."""
        name = self.names.claim("table" if is_static else None)
        self.body.add(f"{'static ' * is_static}const {number.name} {name}[] = {{{', '.join(values.flat)}}};", name)
        return entries(name, values.shape)

    def for_each(
        self, statement: Callable[..., str], operands: Sequence[tuple[Registers, Number]], defines: str | None
    ) -> None:
        """A statement for each element of operands that broadcast together."""
        fitted = [each if subscripted(each) else self.gathered(each, number) for each, number in operands]
        stretched = np.broadcast_arrays(*fitted)
        texts = [
            subscripted(each) or subscripted(self.gathered(each, number))
            for each, (_, number) in zip(stretched, operands, strict=True)
        ]
        count = stretched[0].size
        loop = (
            "#pragma unroll\n" * (count <= _MAX_UNROLLED)
            + f"for (int {COUNTER} = 0; {COUNTER} < {count}; ++{COUNTER}) "
        )
        text = statement(*texts)
        if count > 1:
            text = loop + (f"{{\n{textwrap.indent(text, '  ')}\n}}" if "\n" in text else text)
        self.body.add(text, defines)

    def assign(
        self, target: Registers, number: Number, expression: Callable[..., str], *operands: tuple[Registers, Number]
    ) -> None:
        defines = variable_of(target.flat[0])
        self.for_each(lambda left, *rest: f"{left} = {expression(*rest)};", [(target, number), *operands], defines)

    def computed(
        self, name: str | None, number: Number, expression: Callable[..., str], *operands: tuple[Registers, Number]
    ) -> Registers:
        """New variables for an expression. Along a dimension in which no operand changes, one serves all."""
        shape = np.broadcast_shapes(*(each.shape for each, _ in operands))
        narrowed = [(_without_repeats(each), each_number) for each, each_number in operands]
        needed = np.broadcast_shapes(*(each.shape for each, _ in narrowed))
        if np.prod(needed) == 1:
            target = self.constant(name, number, expression(*(each.item() for each, _ in narrowed)))
        else:
            target = self.declare(name, number, needed)
            self.assign(target, number, expression, *narrowed)
        return np.broadcast_to(target, shape)

    def constant(self, name: str | None, number: Number, expression: object) -> Registers:
        name = self.names.claim(name)
        self.body.add(f"const {number.name} {name} = {expression};", name)
        return registers(name)

    def typed(self, value: SSAValue) -> tuple[Registers, Number]:
        return self.values[value], number_of(value.type)


def _without_repeats(values: Registers) -> Registers:
    for axis in range(values.ndim):
        if (values == (first := values.take([0], axis))).all():
            values = first
    return values
