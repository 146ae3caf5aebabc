"""From a module to an artifact."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xdsl_streamhal.analysis.kernels import argument_types
from xdsl_streamhal.analysis.resources.boundary import declaration_of
from xdsl_streamhal.analysis.resources.memory_flow import MemoryFlow
from xdsl_streamhal.analysis.sameness import Fingerprints
from xdsl_streamhal.analysis.symbols import qualified_name, symbol_name
from xdsl_streamhal.codegen.abi import ENTRY
from xdsl_streamhal.codegen.artifact import Artifact, CompiledFunction, GlobalUse, Interface, Referent, SiteKind
from xdsl_streamhal.codegen.cpu import Unsupported, logger
from xdsl_streamhal.codegen.cpu.emit.launch import emit_kernel
from xdsl_streamhal.codegen.cpu.frontend.kernels import read_kernel
from xdsl_streamhal.codegen.cpu.host.functions import first_uncovered, translate_function, translate_startup
from xdsl_streamhal.codegen.cpu.host.global_uses import global_uses
from xdsl_streamhal.codegen.cpu.host.kinds import slot_types
from xdsl_streamhal.codegen.cpu.host.sites import site_table
from xdsl_streamhal.codegen.cpu.llvm import engine
from xdsl_streamhal.codegen.cpu.llvm.builder import Value
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor, this_processor
from xdsl_streamhal.codegen.cpu.schedule.stages import schedule_kernel
from xdsl_streamhal.codegen.cpu.translation import SiteOrigin, Translation
from xdsl_streamhal.codegen.cpu.weights import Weights
from xdsl_streamhal.data.elements import Array
from xdsl_streamhal.diagnostics import Diagnostic, Fault, StreamHalError, UnsupportedError, error_at, note_at
from xdsl_streamhal.forks import fork_waits
from xdsl_streamhal.interpreter.signatures import function_type, functions_in, signature_of
from xdsl_streamhal.upstream.reading import paused_garbage_collection

REFUSALS = (Unsupported, Fault, StreamHalError, RecursionError)
"""What the compiler raises for a function that it does not cover."""
_MAX_ERRORS = 10


def compile_kernel(function: Operation, processor: Processor, weights: Collection[int] | None = ()) -> Translation:
    """The `weights` are the places of arguments. With None, the kernel keeps nothing between launches."""
    kernel = read_kernel(function, processor, weights or ())
    steps = schedule_kernel(kernel, processor)
    return emit_kernel(kernel, steps, processor, keeps=weights is not None)


def compile(module: ModuleOp, processor: Processor) -> Artifact:
    """The initializers and all public functions. An op that would need the interpreter is an error at its line."""
    compiler, public = Compiler(module, processor), functions_in(module)
    compiler.has_interpreter = False
    initializer, hosts = compiler.initializer(), [compiler.host(each) for each in public]
    compiler.refuse_interpreted()
    artifact = compiler.artifact(name for name in (initializer, *hosts) if name)
    interfaces = {symbol_name(each): _interface(compiler, each, name) for name, each in zip(hosts, public, strict=True)}
    return replace(artifact, interfaces=interfaces, initializer=initializer)


def _interface(compiler: Compiler, function: Operation, name: str | None) -> Interface:
    assert name is not None
    signature = signature_of(compiler.memory_flow, function)
    sides = signature.arguments, signature.results
    arguments, results = (tuple(replace(port, origin=None) for port in ports) for ports in sides)
    return Interface(name, arguments, results, declaration_of(function))


class Variant(NamedTuple):
    op: Operation
    is_startup: bool = False
    has_fallback: bool = False


class Compiler:
    """Compiles a module's functions as they are asked for, each once. It gives their names, or None for a refusal."""

    has_interpreter = counts_launches = True
    needs_static_sizes = False

    def __init__(
        self,
        module: ModuleOp,
        processor: Processor,
        memory_flow: MemoryFlow | None = None,
        overridden: Collection[str] = (),
        is_strict: bool = True,
    ) -> None:
        """The `overridden` ops are left to the interpreter. Unless it `is_strict`, a bug of ours is a refusal."""
        self.module, self.processor, self.overridden, self._is_strict = module, processor, overridden, is_strict
        self.memory_flow = memory_flow or MemoryFlow(module)
        self.refusals: dict[Operation, Diagnostic] = {}
        self.origins: dict[str, list[SiteOrigin]] = {}
        """For each function, the ops of its sites."""
        self._names: dict[Variant, str | None] = {}
        self.functions: dict[str, CompiledFunction] = {}
        self._code: dict[str, engine.Compilation] = {}
        self._workers: ThreadPoolExecutor | None = None
        self.constants: dict[str, Array] = {}
        self._constant_names: dict[Operation, str] = {}
        self._uncovered: dict[Operation, Operation | None] = {}
        self._fingerprints, self._kernels = Fingerprints(), dict[str, Translation]()

    @cached_property
    def globals(self) -> dict[str, GlobalUse]:
        return global_uses(self.module, self.memory_flow)

    @cached_property
    def weights(self) -> Weights:
        return Weights(self.module)

    def covers(self, function: Operation) -> bool:
        """Whether it can be a host function."""
        if function not in self._uncovered:
            self._uncovered[function] = first_uncovered(function)
        return self._uncovered[function] is None

    def kernel(self, function: Operation, arguments: Sequence[Sequence[Value]] = ()) -> str | None:
        if not function.regions[0].blocks or self.covers(function):
            return None
        return self._compiled(Variant(function), partial(self._translate_kernel, function))

    def host(self, function: Operation, is_startup: bool = False) -> str | None:
        if not self.covers(function):
            lack = note_at(self._uncovered[function], "native host code lacks this op or its types")
            self.refusals.setdefault(function, error_at(function, f"cannot compile @{symbol_name(function)}", lack))
            return None
        with self._in_parallel():
            translate = partial(translate_function, function, self, is_startup)
            return self._compiled(Variant(function, is_startup), translate)

    def initializer(self) -> str | None:
        with self._in_parallel():
            return self._compiled(Variant(self.module, is_startup=True), partial(translate_startup, self.module, self))

    def constant(self, op: Operation, contents: Callable[[], Array]) -> tuple[str, int]:
        if op not in self._constant_names:
            name = f"constant{len(self.constants)}"
            self.constants[name], self._constant_names[op] = contents(), name
        return self._constant_names[op], self.constants[self._constant_names[op]].size

    def known_global(self, name: str) -> Array | int | None:
        return None

    def known_slots(self, function: Operation, place: int) -> Mapping[int, int]:
        return {}

    def refuse_interpreted(self) -> None:
        """Each op so far that needs the interpreter is an error at its line."""
        sites = (site for function in self.functions.values() for site in function.sites)
        interpreted = (site.error for site in sites if site.kind in (SiteKind.KERNEL, SiteKind.OP))
        if errors := [*self.refusals.values(), *interpreted]:
            raise UnsupportedError(*list(dict.fromkeys(errors))[:_MAX_ERRORS])

    def artifact(self, names: Iterable[str]) -> Artifact:
        """These functions, with the kernels that they launch and the constants that they use."""
        functions = {name: self.functions[name] for name in names}
        functions |= {
            name: self.functions[name] for each in functions.values() for name in each.names_of(Referent.ENTRY)
        }
        constants = (name for each in functions.values() for name in each.names_of(Referent.CONSTANT))
        uses_globals = any(each.names_of(Referent.GLOBAL) for each in functions.values())
        with fork_waits:
            code = {each.symbol: self._code[each.symbol].result() for each in functions.values()}
        return Artifact(
            self.processor.triple,
            self.processor.features,
            code,
            functions,
            {name: self.constants[name] for name in constants},
            self.globals if uses_globals else {},
            interfaces={},
        )

    def _translate_kernel(self, function: Operation) -> Translation:
        if any(op.name in self.overridden for op in function.walk()):
            raise Unsupported("it has an op whose meaning the user gave")
        translation = self._kernel_for(function, self.weights.places.get(function, ()))
        # Only the translation says what it keeps. An export stores that in place of the weights; a process holds both.
        kept = sum(each.size.known or 0 for each in translation.footprints[0].kept) if self.has_interpreter else 0
        return translation if self.weights.reserve(function, kept) else self._kernel_for(function, None)

    def _kernel_for(self, function: Operation, weights: Collection[int] | None) -> Translation:
        fingerprint = f"{weights} {self._fingerprints.of(function)}"
        if fingerprint not in self._kernels:
            self._kernels[fingerprint] = compile_kernel(function, self.processor, weights)
        return self._kernels[fingerprint]

    def _compiled(self, variant: Variant, translate: Callable[[], Translation]) -> str | None:
        if variant in self._names:
            return self._names[variant]
        name, title = None, "the initializers" if variant.op is self.module else f"@{symbol_name(variant.op)}"
        try:
            with fork_waits, paused_garbage_collection():
                name = self._add(variant, translate())
        except REFUSALS as reason:
            logger.info("%s is interpreted: %s", title, reason)
            is_located = isinstance(reason, StreamHalError)
            error = reason.diagnostics[0] if is_located else error_at(variant.op, f"cannot compile {title}: {reason}")
            self.refusals[variant.op] = error
        except Exception as error:
            if self._is_strict:
                raise
            logger.warning("%s is interpreted, because compiling it failed: %r", title, error)
        self._names[variant] = name
        return name

    @contextmanager
    def _in_parallel(self) -> Iterator[None]:
        """While a host function is translated, other threads make the object code of its kernels."""
        threads = this_processor().threads
        with engine.workers(threads) as workers:
            self._workers = workers if threads > 1 else None
            try:
                yield
            finally:
                self._workers = None

    def _make_code(self, symbol: str, translation: Translation) -> None:
        if symbol not in self._code:
            self._code[symbol] = engine.Compilation(translation.module, self.processor)
            if self._workers is not None:
                self._code[symbol].start(self._workers)

    def _add(self, variant: Variant, translation: Translation) -> str:
        symbol = name_entry(translation)
        self._make_code(symbol, translation)
        name = "(initializer)" if variant.op is self.module else qualified_name(variant.op)
        # The same function may be compiled for the initializers too, and modules need no names.
        while name in self.functions:
            name += "'"
        type = function_type(variant.op)
        inputs = () if variant.op is self.module else argument_types(variant.op)
        self.functions[name] = CompiledFunction(
            symbol,
            slot_types(inputs),
            slot_types(type.outputs if type else ()),
            tuple(translation.environment),
            site_table(translation.sites),
            variant.is_startup,
            translation.stores_memory,
        )
        self.origins[name] = translation.sites
        return name


def name_entry(translation: Translation) -> str:
    """Names the entry after the code, so that all objects of a program can be linked into one."""
    if ENTRY in translation.module.functions:
        digest = hashlib.sha256(str(translation.module).encode()).hexdigest()
        translation.module.rename(ENTRY, f"streamhal_{digest[:24]}")
    return translation.module.exports[0]
