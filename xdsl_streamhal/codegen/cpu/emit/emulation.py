"""Another CPU's instructions as plain arithmetic, so that its kernels can pack their weights here."""

from __future__ import annotations

import re
from copy import copy

from xdsl_streamhal.codegen.cpu.emit.arithmetic import DOT_INTRINSICS, operate
from xdsl_streamhal.codegen.cpu.llvm.builder import Module
from xdsl_streamhal.codegen.cpu.llvm.types import I8, I32

_DOTS = {name.format(bits=bits): (op, bits // 32) for op, name in DOT_INTRINSICS.items() for bits in (512, 256, 128)}


class EmulatedModule(Module):
    """A copy of a module. `cpu_intrinsics` are those that are left."""

    def __init__(self, original: Module) -> None:
        vars(self).update({name: copy(value) for name, value in vars(original).items()})
        self._emulated = [name for name in original.cpu_intrinsics if name in _DOTS]
        for name in self._emulated:
            op, lanes = _DOTS[name]
            words, factor = I32.times(lanes), I8.times(4 * lanes)
            function = self.function(name, words, words, factor, factor)
            total, *factors = function.parameters
            packed = [function.instruction(words, f"bitcast {each} to {words}") for each in factors]
            function.return_(total + operate(op, packed, "i32"))

    def text(self, attributes: str = "") -> str:
        text = super().text(attributes)
        for name in self._emulated:
            text = re.sub(rf"@{re.escape(name)}\(", f"@emulated.{name}(", text)
        return text
