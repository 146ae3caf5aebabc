"""What a triple and the name of a CPU stand for."""

from __future__ import annotations

import re
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from xdsl_streamhal.codegen.cpu.llvm.processor import Processor, this_processor
from xdsl_streamhal.codegen.export.features import FPU, OPTIONAL_FEATURES
from xdsl_streamhal.diagnostics import CallError

_USUAL_THREADS = 4
"""Work is cut so that it suits this many. Any number can run it."""
_MICROCONTROLLER_CACHE_BYTES = 8 * 1024


class _Baseline(NamedTuple):
    cpu: str
    features: str = ""


_LINUX = {
    "x86_64": _Baseline("x86-64", "+sse2"),
    "aarch64": _Baseline("generic", "+neon"),
    # Linux lets programs access memory at any alignment.
    "riscv64": _Baseline("generic-rv64", "+64bit,+m,+a,+f,+d,+c,+unaligned-scalar-mem"),
}
_CORTEX_M = {
    ("thumbv6m", "eabi"): _Baseline("cortex-m0", "+strict-align"),
    ("thumbv7m", "eabi"): _Baseline("cortex-m3"),
    ("thumbv7em", "eabi"): _Baseline("generic"),
    ("thumbv7em", "eabihf"): _Baseline("cortex-m4"),
    ("thumbv8m.main", "eabi"): _Baseline("generic"),
    ("thumbv8m.main", "eabihf"): _Baseline("cortex-m33", "-dsp"),
}
TRIPLES = (*(f"{each}-linux-gnu" for each in _LINUX), *(f"{first}-none-{last}" for first, last in _CORTEX_M))


@dataclass(frozen=True)
class Platform:
    baseline: Processor
    """What every CPU of the triple can run."""
    processor: Processor
    """The same with the `optional` features, for the kernels."""
    optional: tuple[str, ...] = ()
    """What is checked when an instance is created."""
    tuning: str = ""
    """The CPU for which instructions are chosen and ordered."""

    @property
    def cpu(self) -> str:
        return self.tuning or self.baseline.name

    def __str__(self) -> str:
        return f"{self.baseline.triple.replace('-unknown', '')}, {self.cpu}"


def platform_of(triple: str | None, cpu: str | None) -> Platform:
    """Without a triple it is this machine's. The CPU `host` is this machine's too."""
    given = this_processor().triple if triple is None else triple
    if linux := re.fullmatch(r"(\w+)(?:-unknown|-pc|-none)?-linux(?:-(gnu|musl))?", given):
        if linux[1] in _LINUX:
            return _linux(linux[1], f"{linux[1]}-unknown-linux-{linux[2] or 'gnu'}", cpu)
    elif (bare := re.fullmatch(r"([\w.]+)(?:-unknown|-none)?-none-(\w+)", given)) and bare.groups() in _CORTEX_M:
        return _cortex_m(_CORTEX_M[bare[1], bare[2]], f"{bare[1]}-unknown-none-{bare[2]}", cpu)
    raise CallError(f"unknown triple {given!r}; the triples are {', '.join(TRIPLES)}")


def _linux(architecture: str, triple: str, cpu: str | None) -> Platform:
    (name, features), candidates = _LINUX[architecture], OPTIONAL_FEATURES.get(architecture, ())
    baseline = Processor.describe(triple, name, features, threads=_USUAL_THREADS)
    if cpu in (None, "generic"):
        return Platform(baseline, baseline)
    if cpu != "host":
        like, optional = baseline, _features_of(triple, cpu, candidates)
    elif (like := this_processor()).triple.startswith(architecture):
        cpu, optional = like.name, tuple(each for each in candidates if f"+{each}" in like.features.split(","))
    else:
        raise CallError(f"the CPU 'host' is {like.triple}, and does not fit {triple}")
    features = ",+".join((features, *optional))
    return Platform(baseline, Processor.describe(triple, name, features, like.l2_bytes, like.threads), optional, cpu)


def _cortex_m(baseline: _Baseline, triple: str, cpu: str | None) -> Platform:
    processor = Processor.describe(triple, *baseline, _MICROCONTROLLER_CACHE_BYTES)
    has_fpu = needs_fpu = triple.endswith("hf")
    if cpu not in (None, "generic", baseline.cpu):
        if not cpu.startswith("cortex-m"):
            raise CallError(f"unknown CPU {cpu!r} for {triple}, which is for the CPUs cortex-m0 to cortex-m85")
        processor, has_fpu = replace(processor, name=cpu), bool(_features_of(triple, cpu, ("fpregs",)))
    if needs_fpu and not has_fpu:
        raise CallError(f"{cpu} has no floating-point unit, which {triple} needs")
    if not needs_fpu:
        processor = replace(processor, features=",".join(filter(None, (processor.features, "+soft-float"))))
    return Platform(processor, processor, (FPU,) * needs_fpu)


def _features_of(triple: str, cpu: str, candidates: tuple[str, ...]) -> tuple[str, ...]:
    if re.fullmatch(r"[a-z0-9][\w.+-]*", cpu, re.ASCII):
        command = [sys.executable, "-P", Path(__file__).with_name("probe.py"), triple, cpu, *candidates]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if not done.returncode and "processor" not in done.stderr and "CPUs" not in done.stderr:
            return tuple(done.stdout.split())
    raise CallError(f"unknown CPU {cpu!r} for {triple}; give one of LLVM's names, or 'host'")
