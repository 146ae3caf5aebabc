"""Joins all modules into one object file, in which only the interface is visible."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterable
from typing import IO

import llvmlite.binding as llvm

from xdsl_streamhal.codegen.cpu.llvm import engine
from xdsl_streamhal.codegen.cpu.llvm.builder import Module
from xdsl_streamhal.codegen.export.instance import FINGERPRINT, WEIGHTS
from xdsl_streamhal.codegen.export.machines import Platform
from xdsl_streamhal.codegen.export.weights import FINGERPRINT_BYTES, Image


def fingerprint_of(modules: Iterable[Module], layout: str, image: Image) -> bytes:
    """The same for two exports only if each can use the other's image."""
    digest = hashlib.sha256(f"{image.size} {layout}".encode())
    for module in modules:
        digest.update(str(module).encode())
    digest.update(repr(sorted((start, data.size) for start, data in image.pieces)).encode())
    return digest.digest()


class ObjectFile:
    """The image's bytes are never handed to LLVM: it leaves room for them, which `write` fills."""

    def __init__(
        self,
        platform: Platform,
        kernels: Iterable[Module],
        glue: Iterable[Module],
        interface: Collection[str],
        fingerprint: bytes,
        image: Image | None,
    ) -> None:
        """Only the kernels use the CPU's optional features, so that the rest can say when those are missing."""
        self._fingerprint, self._image, self._mark = fingerprint, image, fingerprint[::-1]
        processor, context = platform.baseline, llvm.create_context()
        tuned = f'"target-features"="{platform.processor.features}" "tune-cpu"="{platform.tuning}"'
        small = "" if processor.has_system else "optsize"
        texts = [each.text(tuned if platform.tuning else small) for each in kernels]
        texts += [each.text(small and "optsize minsize") for each in glue]
        whole = engine.parsed(self._data(), processor, context)
        for text in texts:
            whole.link_in(engine.parsed(text, processor, context))
        for value in (*whole.functions, *whole.global_variables):
            if not value.is_declaration and value.name not in interface:
                value.linkage = "internal"
        machine = engine.target_machine(processor)
        engine.optimize(whole, machine, has_threads=processor.has_system)
        self._code = engine.emit_object(whole, machine)

    def _data(self) -> str:
        def array(data: bytes) -> str:
            return f'[{len(data)} x i8] c"\\{data.hex(chr(92))}"'

        text = f"@{FINGERPRINT} = constant {array(self._fingerprint)}\n"
        if self._image is None:
            return text
        mark, rest = f"[{FINGERPRINT_BYTES} x i8]", f"[{self._image.size - FINGERPRINT_BYTES} x i8]"
        return (
            f"{text}@{WEIGHTS} = externally_initialized constant {{{mark}, {rest}}} "
            f'{{{array(self._mark)}, {rest} zeroinitializer}}, section ".rodata.weights", align 64'
        )

    def write(self, file: IO[bytes]) -> None:
        start = -1 if self._image is None else self._code.find(self._mark)
        if self._image is None or start < 0:
            file.write(self._code)  # LLVM drops an image that nothing reads.
            return
        file.write(memoryview(self._code)[:start])
        self._image.write(file, self._fingerprint)
        file.write(memoryview(self._code)[start + self._image.size :])
