"""Which modules give meaning to which dialect. Each exports `IMPLEMENTATIONS`, by op name."""

_MODULES = {
    "affine": ["affine"],
    "arith": ["scalars"],
    "bufferization": ["memref"],
    "builtin": ["control_flow"],
    "cf": ["control_flow"],
    "check": ["check"],
    "complex": ["scalars"],
    "func": ["control_flow"],
    "hal": ["hal"],
    "hal_inline": ["hal"],
    "io_parameters": ["parameters"],
    "iree_linalg_ext": ["linalg_ext", "ordering", "attention"],
    "iree_tensor_ext": ["kernel"],
    "linalg": ["linalg"],
    "math": ["scalars"],
    "memref": ["memref"],
    "scf": ["scf"],
    "stream": ["stream_cmd", "kernel", "stream_async", "stream_tensor", "parameters"],
    "tensor": ["tensor"],
    "ub": ["tensor"],
    "util": ["util", "util_buffer"],
}


def modules_implementing(op_name: str) -> list[str]:
    return [f"xdsl_streamhal.interpreter.ops.{name}" for name in _MODULES.get(op_name.partition(".")[0], [])]
