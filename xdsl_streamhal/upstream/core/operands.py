"""Assigning to `op.operands[-1]`, where xDSL would double the operands."""

from xdsl.ir import SSAValue, core

from xdsl_streamhal.upstream.patching import method_of

_stock_set_operand = core.OpOperands.__setitem__


@method_of(core.OpOperands)
def __setitem__(self: core.OpOperands, index: int, operand: SSAValue) -> None:
    _stock_set_operand(self, range(len(self))[index], operand)
