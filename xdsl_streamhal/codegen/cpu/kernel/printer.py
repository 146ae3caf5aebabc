"""The kernel IR as text. A value gets a name if it is used twice or is long, in the outermost loop that it can."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from xdsl_streamhal.codegen.cpu.kernel.expressions import Expr, Loop, terms_of, walk
from xdsl_streamhal.codegen.cpu.kernel.folds import Fold
from xdsl_streamhal.codegen.cpu.kernel.program import Array, Kernel, LoopStage
from xdsl_streamhal.codegen.cpu.kernel.updates import Scatter, Selection, Sort

_LONG = 60
_RELATIONS = {"eq": "==", "ne": "!=", "slt": "<", "sle": "<=", "sgt": ">", "sge": ">="}
_LEAVES = ("constant", "argument", "symbol", "result")


@dataclass
class _Scope:
    symbols: frozenset[Expr]
    lines: list[str] = field(default_factory=list[str])
    names: dict[Expr, str] = field(default_factory=dict[Expr, str])


def printed_kernel(kernel: Kernel) -> str:
    printer = KernelPrinter(kernel, kernel.stages)
    for requirement in kernel.requirements:
        printer.line(f"require {printer.text(requirement, may_be_long=True)}")
    for stage in kernel.stages:
        printer.stage(stage)
    return str(printer)


class KernelPrinter:
    def __init__(self, kernel: Kernel, stages: Sequence[LoopStage]) -> None:
        self._slot_names = kernel.slot_names
        roots = [*kernel.requirements, *(each for stage in stages for each in _roots(stage))]
        self._uses = Counter([*roots, *(operand for expr in walk(*roots) for operand in expr.operands)])
        self._scopes = [_Scope(frozenset())]
        self._names: dict[Expr | Array, str] = {}
        self._counts = Counter[str]()

    def __str__(self) -> str:
        return "\n".join(self._scopes[0].lines)

    def line(self, text: str) -> None:
        self._scopes[-1].lines.append(text)

    def stage(self, stage: LoopStage, remarks: Iterable[str] = ()) -> None:
        with self._block(f"for {self._ranges(stage.loops)}:" if stage.loops else "once:", stage.loops):
            for remark in remarks:
                self.line(f"// {remark}")
            self._order_of(stage)
            for array, position, value in stage.stores:
                self.line(f"{self.array(array)}[{self.text(position)}] = {self.text(value, may_be_long=True)}")

    def _order_of(self, stage: LoopStage) -> None:
        if isinstance(stage, Scatter):
            self.line(f"scatter in order, if {self.text(stage.is_wanted)}")
        elif isinstance(stage, Sort):
            symbols = [self._symbol(getattr(stage, each), each) for each in ("distance", "bit", "wanted")]
            self.line(f"sort along {self.variables(stage.loops[-1:])}, in passes over {', '.join(symbols)}")
        elif isinstance(stage, Selection):
            carried = ", ".join(self._symbol(each, "carried") for each in stage.carried)
            self.line(
                f"carry {carried} = {', '.join(map(self.text, stage.candidate))} past {self._ranges([stage.place])}"
            )
            self.line(f"next {carried} = {', '.join(map(self.text, stage.carried_on))}")

    def variables(self, loops: Iterable[Loop]) -> str:
        return ", ".join(self._symbol(loop.variable, "i") for loop in loops)

    def array(self, array: Array) -> str:
        """Its name. The first use declares it."""
        if array not in self._names:
            kind = "memory" if array.address is not None else "scratch" if array.contents is None else "table"
            place = "" if array.address is None else f" at {self.text(array.address)}"
            length, self._names[array] = self.text(array.length), self._fresh(kind)
            self._scopes[0].lines.append(f"{self._names[array]}: {array.type}[{length}]{place}")
        return self._names[array]

    def text(self, expr: Expr, may_be_long: bool = False) -> str:
        depth = next((at for at, each in enumerate(self._scopes) if expr.free <= each.symbols), len(self._scopes) - 1)
        scope = self._scopes[depth]
        if expr in scope.names:
            return scope.names[expr]
        if expr.op == "fold":
            inner, self._scopes = self._scopes[depth + 1 :], self._scopes[: depth + 1]
            self._fold(Fold.of(expr))
            self._scopes += inner
            return scope.names.setdefault(expr, "")
        text = self._spelled(expr)
        if expr.op in _LEAVES or (self._uses[expr] < 2 and (may_be_long or len(text) < _LONG)):
            return text
        scope.names[expr] = self._fresh("v")
        scope.lines.append(f"{scope.names[expr]} = {text}")
        return scope.names[expr]

    def _spelled(self, expr: Expr) -> str:
        operands = expr.operands
        match expr.op:
            case "constant":
                return str(bool(expr.detail)).lower() if expr.type == "i1" else _number(expr)
            case "argument":
                return self._slot_names[expr.detail] if self._slot_names else f"slot{expr.detail}"
            case "symbol":
                return self._symbol(expr, "i")
            case "result":
                self.text(operands[0])
                return self._symbol(Fold.of(operands[0]).accumulators[expr.detail], "total")
            case "sum":
                return self._sum(expr)
            case "load" | "entry":
                return f"{self.array(expr.detail)}[{self.text(operands[0])}]"
            case "address":
                return f"&{self.array(expr.detail)}"
            case "keep":
                return f"({self.array(expr.detail)}[{self.text(operands[0])}] := {self.text(operands[1])})"
            case "cmpi" if expr.detail in _RELATIONS:
                return f"{self.text(operands[0])} {_RELATIONS[expr.detail]} {self.text(operands[1])}"
            case op:
                suffix = expr.detail if op in ("cmpi", "cmpf") else expr.type * (expr.type != operands[-1].type)
                return f"{op}{'.' * bool(suffix)}{suffix}({', '.join(map(self.text, operands))})"

    def _sum(self, expr: Expr) -> str:
        terms, offset = terms_of(expr)
        parts = [(f"{abs(factor)}*" * (abs(factor) != 1) + self.text(term), factor) for term, factor in terms]
        parts += [(str(abs(offset)), offset)] * bool(offset)
        text = " ".join(f"{'+' if sign > 0 else '-'} {part}" for part, sign in parts)
        return text[2:] if text[0] == "+" else f"-{text[2:]}"

    def _fold(self, fold: Fold) -> None:
        totals = ", ".join(self._symbol(each, "total") for each in fold.accumulators)
        self.line(f"{totals} = {', '.join(map(self.text, fold.initial))}")
        order = "in any order" if fold.combiners else "in order"
        with self._block(f"reduce {self._ranges(fold.loops)} {order}:", fold.loops, fold.accumulators):
            self.line(f"{totals} = {', '.join(self.text(each, may_be_long=True) for each in fold.updates)}")

    def _ranges(self, loops: Iterable[Loop]) -> str:
        return ", ".join(f"{self._symbol(variable, 'i')} < {self.text(extent)}" for variable, extent in loops)

    @contextmanager
    def _block(self, header: str, loops: Iterable[Loop], accumulators: Iterable[Expr] = ()) -> Iterator[None]:
        """Its lines join the outer ones at the end, so that what it uses from there comes first."""
        self._scopes.append(_Scope(self._scopes[-1].symbols.union((each.variable for each in loops), accumulators)))
        yield
        lines = self._scopes.pop().lines
        self._scopes[-1].lines += [header, *(f"  {line}" for line in lines)]

    def _symbol(self, symbol: Expr, prefix: str) -> str:
        if symbol not in self._names:
            self._names[symbol] = self._fresh(prefix)
        return self._names[symbol]

    def _fresh(self, prefix: str) -> str:
        self._counts[prefix] += 1
        return f"{prefix}{self._counts[prefix] - 1}"


def _roots(stage: LoopStage) -> Iterator[Expr]:
    yield from (loop.extent for loop in stage.loops)
    for _, position, value in stage.stores:
        yield from (position, value)


def _number(constant: Expr) -> str:
    return str(np.float32(constant.detail) if constant.type == "f32" else constant.detail)
