"""The C header, and the names in it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from string import Template

from xdsl_streamhal.codegen.cpu.llvm.processor import MAX_THREADS
from xdsl_streamhal.codegen.export.budget import Budget
from xdsl_streamhal.codegen.export.calls import Output, outputs_of
from xdsl_streamhal.codegen.export.machines import Platform
from xdsl_streamhal.codegen.export.program import EntryPoint
from xdsl_streamhal.codegen.keywords import KEYWORDS
from xdsl_streamhal.diagnostics import CallError, UnsupportedError, error_at

OWN_FUNCTIONS = ("create", "destroy", "error", "release")
_TAKEN = (*KEYWORDS, "NULL", "dlpack", "main", "offsetof", "options", "std", "stddef", "stdint")
_RESERVED = re.compile(r"_[A-Z_].*|k?DL[A-Z].*|(size|ptrdiff|u?int\w*)_t|(pthread|sched|streamhal)(_.*)?")


def check_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise CallError(f"the name {name!r} is not a C identifier")
    if name in _TAKEN or _RESERVED.fullmatch(name):
        raise CallError(f"the name {name!r} is reserved in C, in C++ or in the header")


def c_functions(name: str, entries: Sequence[EntryPoint], imports: Sequence[str]) -> dict[str, EntryPoint]:
    """Whatever cannot be part of an identifier becomes an underscore."""
    found: dict[str, EntryPoint] = {}
    taken = {*imports, *(f"{name}_{each}" for each in (*OWN_FUNCTIONS, "options"))}
    for entry in entries:
        identifier = f"{name}_{re.sub(r'[^A-Za-z0-9_]', '_', entry.signature.name)}"
        if identifier in found or identifier in taken:
            problem = f"cannot export @{entry.signature.name}: its name in C, {identifier}, is taken"
            raise UnsupportedError(error_at(entry.signature.function, problem))
        found[identifier] = entry
    return found


def header_text(
    name: str,
    platform: Platform,
    functions: Mapping[str, EntryPoint],
    budget: Budget | None,
    weights_size: int,
    has_weights: bool,
) -> str:
    has_system = platform.baseline.has_system
    threads = f"At most {MAX_THREADS}. The default is all cores, and with an arena 1, since stacks lie outside it."
    return Template(Path(__file__).with_name("header.h").read_text()).substitute(
        name=name,
        NAME=name.upper(),
        platform=platform,
        libraries="-lm -lpthread" if has_system else "-lm",
        arena=_arena(name.upper(), budget),
        weights="which are built in" if has_weights else f"which are in {name}.weights and must be given",
        weights_size=weights_size,
        threads=threads if has_system else "At most 1 on this machine.",
        functions="".join(_declaration(name, *each) for each in functions.items()),
    )


def _arena(prefix: str, budget: Budget | None) -> str:
    if budget is None:
        return "/* The program's sizes are dynamic, so what it needs of an arena depends on its inputs. */"
    promise = "/* An arena of this size suffices for any call, once the outputs of earlier calls have been released."
    size = f"(size_t){budget.fixed} + (size_t){budget.per_thread} * (threads)"
    if budget.lacks_passed_inputs:
        return (
            f"{promise}\n * `bytes` is the total size of the outputs that are inputs handed back. */\n"
            f"#define {prefix}_ARENA_SIZE_WITH(threads, bytes) ({size} + (bytes))"
        )
    return (
        f"{promise} */\n#define {prefix}_ARENA_SIZE_FOR(threads) ({size})\n"
        f"#define {prefix}_ARENA_SIZE {budget.fixed + budget.per_thread}"
    )


def _declaration(name: str, identifier: str, entry: EntryPoint) -> str:
    inputs = [Output(port.element, port.shape) for port in entry.signature.inputs]
    sides = {"inputs": inputs, "outputs": outputs_of(entry)}
    lines = [f"{side}[{place}]: {each}" for side, tensors in sides.items() for place, each in enumerate(tensors)]
    title = re.sub(r"[^\w$.-]", "_", entry.signature.name, flags=re.ASCII)
    comment = "\n *   ".join([f"@{title}", *lines])
    return f"\n/* {comment} */\nint {identifier}({name} *program, const DLTensor *inputs, DLTensor *outputs);\n"
