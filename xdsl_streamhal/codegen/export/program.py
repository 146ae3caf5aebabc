"""A module's public functions and their kernels as LLVM IR, for a program whose initializers have run."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from xdsl_streamhal.analysis.symbols import symbol_name
from xdsl_streamhal.codegen.abi import MAX_RANK, READ_ONLY, BufferSlot, ViewSlot
from xdsl_streamhal.codegen.artifact import CompiledFunction
from xdsl_streamhal.codegen.cpu.compiler import Compiler, Variant
from xdsl_streamhal.codegen.cpu.emit.launch import emit_kernel
from xdsl_streamhal.codegen.cpu.frontend.kernels import read_kernel
from xdsl_streamhal.codegen.cpu.kernel.fallbacks import fallback_of, may_lack_elements, results_kept_apart
from xdsl_streamhal.codegen.cpu.kernel.program import Kernel
from xdsl_streamhal.codegen.cpu.llvm.builder import Value
from xdsl_streamhal.codegen.cpu.llvm.processor import Processor
from xdsl_streamhal.codegen.cpu.schedule.stages import schedule_kernel
from xdsl_streamhal.codegen.cpu.translation import Translation
from xdsl_streamhal.codegen.export.launches import KnownArguments, KnownLaunch
from xdsl_streamhal.data.element_codes import DENSE_ROW_MAJOR, code_of
from xdsl_streamhal.data.elements import Array
from xdsl_streamhal.diagnostics import Fault, UnsupportedError, error_at
from xdsl_streamhal.interpreter.random_inputs import ports_to_make_up
from xdsl_streamhal.interpreter.signatures import FunctionSignature, Kind, Port, functions_in, signature_of


class FirstValue(NamedTuple):
    """Of a global that each instance has for itself."""

    slots: list[int]
    data: Array | None


@dataclass
class InitialGlobals:
    """The globals after the initializers."""

    known: dict[str, Array | int] = field(default_factory=dict[str, Array | int])
    """The bytes, or the bits, of those that never change."""
    variables: dict[str, FirstValue] = field(default_factory=dict[str, FirstValue])


class EntryPoint(NamedTuple):
    signature: FunctionSignature
    compiled: CompiledFunction
    translation: Translation
    copied: list[bool]
    """For each argument, whether the function gets a copy of the caller's memory."""

    @property
    def written_back(self) -> list[int]:
        """The arguments that the program updates without returning them. C gets them as further outputs."""
        glue = self.translation.glue
        returned = {glue.memory_of(each) for each in glue.results}
        ports = enumerate(zip(self.signature.arguments, glue.arguments, strict=True))
        return [
            place
            for place, (port, slots) in ports
            if port.is_storage and port.is_written and glue.memory_of(slots) not in returned
        ]


class FrozenProgram(Compiler):
    """It keeps the LLVM IR, which becomes object code only as a whole."""

    has_interpreter = counts_launches = False
    needs_static_sizes = True

    def __init__(self, module: ModuleOp, processor: Processor) -> None:
        super().__init__(module, processor)
        self.snapshot = InitialGlobals()
        self.translations: dict[str, Translation] = {}
        """By symbol."""
        self.entry_points: list[EntryPoint] = []
        self._read_kernels: dict[Operation, Kernel] = {}
        self._signatures = {each: self._signature(each) for each in functions_in(module)}
        if not self._signatures:
            raise UnsupportedError(error_at(module, "there is no public function to export"))

    def translate(self, snapshot: InitialGlobals) -> None:
        self.snapshot = snapshot
        for function, signature in self._signatures.items():
            if name := self.host(function):
                copied = [self._is_copied(signature, place) for place in range(len(signature.arguments))]
                self.entry_points.append(EntryPoint(signature, self.functions[name], self._latest, copied))
        self.refuse_interpreted()

    def launches_of(self, entry: EntryPoint) -> Iterator[KnownLaunch]:
        for name, arguments in entry.translation.glue.launches:
            symbol = self.functions[name].symbol
            yield KnownLaunch(symbol, self.translations[symbol], arguments)

    def kernel(self, function: Operation, arguments: Sequence[Sequence[Value]] = ()) -> str | None:
        """A launch that may be declined although it is valid gets a kernel with a fallback."""
        if not (name := super().kernel(function)) or not arguments:
            return name
        if function not in self._read_kernels:
            self._read_kernels[function] = read_kernel(function, self.processor, self.weights.places.get(function, ()))
        fast, extent = self._read_kernels[function], KnownArguments(arguments).extent
        sure = fast.fallback or fast
        may_overlap = any(extent(one).may_overlap(extent(other)) for one, other in results_kept_apart(sure))
        if not (may_overlap or may_lack_elements(sure)):
            return name

        def translate() -> Translation:
            both = replace(fast, fallback=fallback_of(sure))
            return emit_kernel(both, schedule_kernel(both, self.processor), self.processor, keeps=True)

        return self._compiled(Variant(function, has_fallback=True), translate)

    def known_global(self, name: str) -> Array | int | None:
        return self.snapshot.known.get(name)

    def known_slots(self, function: Operation, place: int) -> Mapping[int, int]:
        """What the interface makes sure of."""
        signature = self._signatures[function]
        port = signature.arguments[place]
        if port.kind not in (Kind.VIEW, Kind.BYTES):
            return {}
        slots: dict[int, int] = {BufferSlot.FLAGS: 0}
        if not self._is_copied(signature, place):
            slots = {BufferSlot.OWNER: 0, BufferSlot.FLAGS: READ_ONLY}
        if (size := byte_count(port)) is not None:
            slots[BufferSlot.SIZE] = size
        if port.element:
            slots |= {ViewSlot.ELEMENT_TYPE: code_of(port.element), ViewSlot.ENCODING: DENSE_ROW_MAJOR}
        if port.shape is not None:
            slots[ViewSlot.RANK] = len(port.shape)
            slots |= {at: size for at, size in enumerate(port.shape, ViewSlot.DIMS) if size is not None}
        return slots

    def _signature(self, function: Operation) -> FunctionSignature:
        try:
            signature = _as_declared(signature_of(self.memory_flow, function))
            if any(len(port.shape or ()) > MAX_RANK for port in signature.arguments):
                raise Fault(f"it takes a tensor of a rank above {MAX_RANK}")
        except Fault as fault:
            raise UnsupportedError(error_at(function, f"cannot export @{symbol_name(function)}: {fault}")) from None
        return signature

    def _is_copied(self, signature: FunctionSignature, place: int) -> bool:
        port, value = signature.arguments[place], signature.function.regions[0].blocks[0].args[place]
        return port.kind in (Kind.VIEW, Kind.BYTES) and (port.is_written or self.memory_flow.fate(value).is_kept)

    def _make_code(self, symbol: str, translation: Translation) -> None:
        self.translations.setdefault(symbol, translation)
        self._latest = translation


def _as_declared(signature: FunctionSignature) -> FunctionSignature:
    """The interface checks even the views that the program only hands back."""
    declared = dict(zip(signature.inputs, ports_to_make_up(signature, ()), strict=True))
    ports = (
        declared[port] if port.kind is Kind.VIEW and declared[port].element else port for port in signature.arguments
    )
    return replace(signature, arguments=tuple(ports))


def byte_count(port: Port) -> int | None:
    if port.element is None or port.shape is None or None in port.shape:
        return None
    return port.element.byte_length(math.prod(size or 0 for size in port.shape))
