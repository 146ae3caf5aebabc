"""The optional instructions that exported code may use, and the code that asks a CPU whether it has them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl_streamhal.codegen.cpu.llvm.builder import Function, Value
from xdsl_streamhal.codegen.cpu.llvm.types import I1, I32, I64, PTR, VOID


class _CpuidBit(NamedTuple):
    leaf: int
    subleaf: int
    register: int
    bit: int
    saved_state: int
    """The registers that the operating system must save, as bits of XCR0."""


def _bits(leaf: int, subleaf: int, register: int, saved_state: int, bits: dict[str, int]) -> dict[str, _CpuidBit]:
    return {name: _CpuidBit(leaf, subleaf, register, bit, saved_state) for name, bit in bits.items()}


_EAX, _EBX, _ECX = range(3)
_YMM, _ZMM, _HAS_XCR0, _EXTENDED = 0x6, 0xE6, 27, 0x8000_0000
_X86 = {
    **_bits(1, 0, _ECX, 0, {"sse3": 0, "ssse3": 9, "sse4.1": 19, "sse4.2": 20, "movbe": 22, "popcnt": 23}),
    **_bits(1, 0, _ECX, _YMM, {"avx": 28, "fma": 12, "f16c": 29}),
    **_bits(7, 0, _EBX, _YMM, {"avx2": 5}),
    **_bits(7, 0, _EBX, 0, {"bmi": 3, "bmi2": 8}),
    **_bits(_EXTENDED + 1, 0, _ECX, 0, {"lzcnt": 5}),
    **_bits(7, 0, _EBX, _ZMM, {"avx512f": 16, "avx512dq": 17, "avx512cd": 28, "avx512bw": 30, "avx512vl": 31}),
    **_bits(7, 0, _ECX, _ZMM, {"avx512vbmi": 1, "avx512vbmi2": 6, "avx512vnni": 11}),
    **_bits(7, 1, _EAX, _YMM, {"avxvnni": 4}),
}
_AT_HWCAP, _AT_HWCAP2 = 16, 26
_AARCH64 = {"lse": (_AT_HWCAP, 8), "fullfp16": (_AT_HWCAP, 10), "dotprod": (_AT_HWCAP, 20), "i8mm": (_AT_HWCAP2, 13)}
_UNPRIVILEGED, _CPACR, _FPU_ACCESS = 1, 0xE000_ED88, 0x3 << 20

FPU = "an FPU that is turned on"
OPTIONAL_FEATURES = {"x86_64": tuple(_X86), "aarch64": tuple(_AARCH64)}
"""By architecture. Code uses no others, whatever the CPU has, so the check is complete."""

# As machine code, since llvmlite has an assembler only for the CPU that it runs on.
_CPUID = (
    "53 4989d0 89f8 89f1 0fa2"  # push rbx; mov r8, rdx; mov eax, edi; mov ecx, esi; cpuid
    "418900 41895804 41894808 5b c3"  # mov [r8], eax; mov [r8+4], ebx; mov [r8+8], ecx; pop rbx; ret
)
_XGETBV = "31c9 0f01d0 c3"  # xor ecx, ecx; xgetbv; ret


def presence(function: Function, features: Sequence[str]) -> Iterator[tuple[str, Value]]:
    """Each feature, and whether the CPU has it."""
    if FPU in features:
        yield FPU, _has_fpu(function)
        return
    if features and features[0] in _X86:
        yield from _ask_cpuid(function, features)
        return
    for name in features:
        vector, bit = _AARCH64[name]
        yield name, (function.call("getauxval", I64, vector) & 1 << bit).differs(0)


def _has_fpu(function: Function) -> Value:
    """Only privileged code may ask a Cortex-M. Any other takes the FPU on trust."""
    function.module.declare("llvm.read_register.i32", "declare i32 @llvm.read_register.i32(metadata)")
    control = function.instruction(I32, 'call i32 @llvm.read_register.i32(metadata !{!"control"})')
    is_on = function.variable(function.constant(1, I1))
    with function.when((control & _UNPRIVILEGED).equals(0)):
        access = function.instruction(I32, f"load volatile i32, ptr inttoptr (i32 {_CPACR} to ptr), align 4")
        is_on.set((access & _FPU_ACCESS).differs(0))
    return is_on.get()


def _ask_cpuid(function: Function, features: Sequence[str]) -> Iterator[tuple[str, Value]]:
    function.module.function("cpuid", VOID, I64, I64, PTR).set_machine_code(bytes.fromhex(_CPUID))
    function.module.function("xgetbv", I32).set_machine_code(bytes.fromhex(_XGETBV))
    registers, answers = function.stack(I32, 3), dict[tuple[int, int], list[Value]]()

    def cpuid(leaf: int, subleaf: int = 0) -> list[Value]:
        if (leaf, subleaf) not in answers:
            function.call("cpuid", VOID, leaf, subleaf, registers)
            answers[leaf, subleaf] = [registers.offset(each, I32).load(I32).resize(I64) for each in range(3)]
        return answers[leaf, subleaf]

    saved = function.variable(0)
    with function.when((cpuid(1)[_ECX] & 1 << _HAS_XCR0).differs(0)):
        saved.set(function.call("xgetbv", I32).resize(I64))
    for name in features:
        leaf, subleaf, register, bit, state = _X86[name]
        has_leaf, is_set = cpuid(leaf & _EXTENDED)[_EAX] >= leaf, (cpuid(leaf, subleaf)[register] & 1 << bit).differs(0)
        yield name, has_leaf & is_set & (saved.get() & state).equals(state)
