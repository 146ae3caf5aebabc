"""Which modules give meaning to which dialect. Each exports `IMPLEMENTATIONS`, by op name."""

from importlib import import_module

from xdsl.ir import Operation

from xdsl_streamhal.forks import fork_waits
from xdsl_streamhal.upstream.interpretation import Implementation

_ANY_STRUCTURED_OP = "linalg.generic"

_MODULES = {
    "affine": ["affine", "affine_indices"],
    "amdgpu": ["codegen"],
    "arith": ["scalars"],
    "bufferization": ["memref"],
    "builtin": ["control_flow"],
    "cf": ["control_flow"],
    "check": ["check"],
    "complex": ["scalars"],
    "dmp": ["stencil"],
    "flow": ["flow", "kernel"],
    "func": ["control_flow"],
    "fusion": ["fusion"],
    "gpu": ["gpu"],
    "hal": ["hal", "hal_tensor", "kernel"],
    "hal_inline": ["hal"],
    "io_parameters": ["parameters"],
    "iree_codegen": ["codegen", "matrices"],
    "iree_encoding": ["kernel"],
    "iree_gpu": ["codegen"],
    "iree_linalg_ext": ["linalg_ext", "ordering", "attention", "convolutions", "generics"],
    "iree_tensor_ext": ["kernel"],
    "iree_vector_ext": ["vector", "vector_memory"],
    "linalg": ["linalg"],
    "math": ["scalars"],
    "memref": ["memref", "codegen"],
    "scf": ["scf", "forall"],
    "stencil": ["stencil"],
    "stream": ["stream_cmd", "kernel", "stream_async", "stream_tensor", "parameters"],
    "tensor": ["tensor", "forall"],
    "ub": ["tensor"],
    "util": ["util", "util_buffer"],
    "varith": ["varith"],
    "vector": ["vector", "vector_memory"],
}

RUNNABLE_DIALECTS = frozenset({*_MODULES, "csl_stencil"})
"""`wafer` gives `csl_stencil` its meaning."""


def find_implementation(op: Operation) -> Implementation | None:
    with fork_waits:
        name = (
            _ANY_STRUCTURED_OP
            if op.name.startswith(("linalg.", "iree_linalg_ext.")) and _is_structured(op)
            else op.name
        )
        for module in _MODULES.get(name.partition(".")[0], []):
            if found := import_module(f"xdsl_streamhal.interpreter.ops.{module}").IMPLEMENTATIONS.get(name):
                return found
    return None


def _is_structured(op: Operation) -> bool:
    from xdsl_streamhal.analysis.structured import structured_form

    return structured_form(op) is not None
