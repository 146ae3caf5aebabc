"""Native code for the `cpu` target: an accelerator for the interpreter, which stays the reference.

frontend/   xDSL ops to the kernel IR
kernel/     the kernel IR: scalar expressions, lazy tensors, stages
schedule/   for each stage its loop order, vectors, blocks and register tiles
emit/       the kernel IR to LLVM IR: vector loops, contractions, maths
regions/    one op on tensors as a kernel: a fused region, or a plain op
host/       host functions to LLVM IR, and values to and from Python
runtime/    the thread pool and the buffer pool, themselves generated
llvm/       writing LLVM IR, compiling it, caching the objects

Native code words no error of its own. When one of its checks fails it hands the op to the interpreter.
"""


class Process:
    is_short_lived = False
    """Whether the process runs one command. Optimising the runtime would then take longer than it could save."""


class Unsupported(Exception):
    """Native code does not cover this IR, so it is interpreted."""
