"""`csl-stencil-bufferize-full`: from CSL stencils on tensors to CSL stencils on memrefs."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from xdsl_streamhal import upstream
from xdsl_streamhal.transforms.csl_stencil_bufferize.destinations import assign_destinations
from xdsl_streamhal.transforms.csl_stencil_bufferize.normal_form import normalize
from xdsl_streamhal.transforms.csl_stencil_bufferize.preconditions import check_preconditions
from xdsl_streamhal.transforms.csl_stencil_bufferize.to_memrefs import convert_to_memrefs

upstream.mend("arith", "linalg", "memref", "tensor")


@dataclass(frozen=True)
class BufferizeFullPass(ModulePass):
    """Turns the fields and tensors of a `csl_stencil` program into memrefs, with few buffers and few copies.

    Chunk results are computed in the accumulator, and final results in the middle of their destination. An op writes
    over an input that is writable and dead, or else into free memory; a new scratch buffer is the last choice. `outs`
    in the input is only a hint. All buffers are allocated at the start of the function, and no tensor is left.
    """

    name = "csl-stencil-bufferize-full"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        upstream.verify(op)  # `xdsl-opt` does not apply our checks of `csl_stencil`.
        normalize(op)
        check_preconditions(op)
        assign_destinations(op)
        convert_to_memrefs(op)
