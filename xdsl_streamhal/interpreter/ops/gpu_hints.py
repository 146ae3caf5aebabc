"""Ops that change only how a GPU's compiler treats a value.

Hardware answers an access beyond a buffer descriptor with zero. Here that is out of bounds if it has an effect.
"""

from xdsl.interpreter import InterpreterFunctions

from xdsl_streamhal.dialects.amdgpu import FatRawBufferCastOp
from xdsl_streamhal.dialects.iree_codegen import IndexHintOp
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.upstream.interpretation import implementations


@meanings
class GpuHints(InterpreterFunctions):
    def identity(self, machine: Machine, op: FatRawBufferCastOp | IndexHintOp) -> Results:
        return (machine.value_of(op.operands[0]),)


IMPLEMENTATIONS = implementations(GpuHints())
