"""What a kernel makes of constants alone, such as packed weights, is made at its first launch and then kept."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl_streamhal.codegen.abi import CONSTANT
from xdsl_streamhal.codegen.artifact import Reference, Referent
from xdsl_streamhal.codegen.cpu.emit.evaluator import Evaluator
from xdsl_streamhal.codegen.cpu.kernel.expressions import Expr
from xdsl_streamhal.codegen.cpu.kernel.program import Array
from xdsl_streamhal.codegen.cpu.llvm.builder import Value
from xdsl_streamhal.codegen.cpu.llvm.types import I1, PTR
from xdsl_streamhal.codegen.cpu.runtime import memory
from xdsl_streamhal.codegen.cpu.translation import Kept


class Keeper:
    def __init__(self, evaluator: Evaluator, environment: Value, references: list[Reference], kept: list[Kept]) -> None:
        self._kept = kept
        self._evaluator, self._environment, self._references = evaluator, environment, references

    def kept(
        self, sources: Sequence[Array], size: Expr, fill: Callable[[Value], None], target: Array | None = None
    ) -> Value:
        """The data for these sources, or null if they may change or there is no room. `fill` gets a new block."""
        function, value = self._evaluator.function, self._evaluator.value
        head, data = self._environment.word(len(self._references)), function.variable(function.constant(0, PTR))
        self._kept.append(Kept(len(self._references), sources, size, target))
        self._references += [Reference(Referent.PACKED), Reference(Referent.ZERO)]
        addresses, are_constant = list[Value](), function.constant(1, I1)
        for source in sources:
            assert source.flags is not None and source.address is not None
            addresses.append(value(source.address))
            are_constant &= (value(source.flags) & CONSTANT).differs(0)
        key = memory.key_of(addresses)
        with function.when(are_constant), self._evaluator.scope():
            with function.when(memory.find_kept(head, key).equals(0) & memory.has_room(head)), self._evaluator.scope():
                block = memory.allocate(self._environment.load(PTR), value(size))
                with function.when(block.differs(0)):
                    fill(block)
                    memory.keep(head, key, block)
            found = memory.find_kept(head, key)
            data.set(found.equals(0).select(found, memory.data_of(found)))
        return data.get()
