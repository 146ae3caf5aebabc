"""What the code generator needs to know about the CPU."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from xdsl_streamhal.codegen.cpu.llvm.quotas import core_quotas, system_text
from xdsl_streamhal.codegen.cpu.llvm.types import I32, I64, Type

_USUAL_L2_BYTES = 512 * 1024
CACHE_LINE_BYTES = 64
MAX_THREADS = 64


@dataclass(frozen=True)
class Processor:
    triple: str
    name: str
    features: str
    """In LLVM's spelling: `+avx2,-avx512f`."""
    vector_bytes: int
    vector_registers: int
    l2_bytes: int = _USUAL_L2_BYTES
    threads: int = 1

    @staticmethod
    def describe(triple: str, name: str, features: str, l2_bytes: int = _USUAL_L2_BYTES, threads: int = 1) -> Processor:
        present = features.split(",")
        if "+avx512f" in present:
            vector_bytes, registers = 64, 32
        elif "+avx" in present:
            vector_bytes, registers = 32, 16
        elif triple.startswith(("thumb", "riscv")):
            vector_bytes, registers = 16, 8  # LLVM spreads each vector over four of their 32 scalar registers.
        else:
            vector_bytes, registers = 16, 16 if triple.startswith("x86") else 32
        return Processor(triple, name, features, vector_bytes, registers, l2_bytes, threads)

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86")

    @property
    def is_linux(self) -> bool:
        return "linux" in self.triple

    @property
    def has_system(self) -> bool:
        """Whether there is an operating system, with threads and large stacks."""
        return "-none-" not in self.triple

    @property
    def size_type(self) -> Type:
        """C's `size_t`, which is as wide as a pointer."""
        return I32 if self.triple.startswith("thumb") else I64

    @property
    def monotonic_clock(self) -> int:
        """The value of `CLOCK_MONOTONIC`."""
        return 1 if self.is_linux else 6 if "apple" in self.triple else time.CLOCK_MONOTONIC

    @property
    def converts_f16(self) -> bool:
        return "+f16c" in self.features.split(",") or self.triple.startswith(("aarch64", "arm64"))

    @property
    def byte_product(self) -> str | None:
        """The kernel IR's op for adding up four products of bytes, if that is one instruction."""
        present = self.features.split(",")
        if ("+avx512vnni" if self.vector_bytes == 64 else "+avxvnni") in present:
            return "dot_mixed_bytes"
        return "dot_signed_bytes" if "+dotprod" in present and self.triple.startswith(("aarch64", "arm64")) else None

    def lanes(self, bits: int) -> int:
        return self.vector_bytes * 8 // max(bits, 8)


@cache
def this_processor() -> Processor:
    import llvmlite.binding as llvm

    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every system; the CPU's name then implies them.
        features = ""
    return Processor.describe(
        llvm.get_process_triple(), llvm.get_host_cpu_name(), features, _l2_bytes(), thread_count()
    )


def thread_count() -> int:
    """The cores that this process may use, or fewer if `STREAMHAL_THREADS` says so."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cores = min([cores, *core_quotas()])
    limit = os.environ.get("STREAMHAL_THREADS", "")
    if limit.isdecimal() and int(limit) > 0:
        cores = min(cores, int(limit))
    return min(cores, MAX_THREADS)


def _l2_bytes() -> int:
    kibibytes = system_text(Path("/sys/devices/system/cpu/cpu0/cache/index2/size")).removesuffix("K")
    return min(max(int(kibibytes), 256), 2048) * 1024 if kibibytes.isdecimal() else _USUAL_L2_BYTES
