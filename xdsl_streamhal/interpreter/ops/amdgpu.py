"""`amdgpu`. Hardware answers an access beyond a buffer descriptor with zero; here that is out of bounds."""

from xdsl.interpreter import InterpreterFunctions

from xdsl_streamhal.dialects.amdgpu import FatRawBufferCastOp
from xdsl_streamhal.interpreter.machine import Machine
from xdsl_streamhal.interpreter.meanings import Results, meanings
from xdsl_streamhal.upstream.interpretation import implementations


@meanings
class BufferCasts(InterpreterFunctions):
    def cast(self, machine: Machine, op: FatRawBufferCastOp) -> Results:
        return (machine.value_of(op.source),)


IMPLEMENTATIONS = implementations(BufferCasts())
