"""The compiler for CPUs. `compiler.compile` makes an artifact of a module.

frontend/   xDSL ops to the kernel IR
kernel/     the kernel IR: scalar expressions, lazy tensors, stages
schedule/   for each stage its loop order, vectors, blocks and register tiles
emit/       the kernel IR to LLVM IR: vector loops, contractions, maths
host/       host functions to LLVM IR
runtime/    the thread pool and the buffer pool, themselves generated, and the hooks that they call
llvm/       writing LLVM IR, and compiling it
"""

import logging

logger = logging.getLogger("xdsl_streamhal.codegen")
"""Says what is interpreted, and why."""

STEPS = ("kernel", "schedule", "llvm", "asm")
"""After each of these, a program can be printed."""


class Process:
    is_short_lived = False
    """Whether the process runs one command. Optimising the runtime would then take longer than it could save."""


class Unsupported(Exception):
    """Native code does not cover this IR, so it is interpreted."""
