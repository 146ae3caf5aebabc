"""Writes a stream program of one dispatch around ops on tensors, and runs programs with and without native code."""

import os
import zlib
from dataclasses import dataclass, replace
from unittest import mock

import ml_dtypes
import numpy as np
from support.exports import MACHINES, run_exported

import xdsl_streamhal as sh
from xdsl_streamhal.interpreter.machine import Machine, is_kernel
from xdsl_streamhal.targets.cpu.runtime import the_runtime

DTYPES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
    "i1": np.bool_,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
}


VECTORS = {"neon": (16, 32), "avx2": (32, 16), "avx512": (64, 32)}
"""The size and the number of the registers."""


CPUS = {"aarch64": [None, "neoverse-n1"]}
"""With `STREAMHAL_TEST_MACHINE`, native kernels are exported for that machine and one of its CPUs, and run there."""


def scheduled_for(vectors):
    """Schedules as for another CPU. LLVM splits or joins the vectors, so the code still runs here."""
    runtime, (size, count) = the_runtime(), VECTORS[vectors]
    return mock.patch.object(
        runtime, "processor", replace(runtime.processor, vector_bytes=size, vector_registers=count)
    )


def load(text, native="always", **options):
    with mock.patch.dict(os.environ, STREAMHAL_NATIVE=native):
        return sh.load(text, **options)


def natively(function, *inputs):
    """Calls the function, and fails if the interpreter runs any kernel of it."""
    interpret = Machine.call_function

    def only_hosts(machine, callee, arguments):
        assert not is_kernel(callee), "a kernel was interpreted"
        return interpret(machine, callee, arguments)

    with mock.patch.object(Machine, "call_function", only_hosts):
        return function(*inputs)


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple
    element: str
    dynamic: bool

    def __str__(self):
        return self.name

    @property
    def type(self):
        return "tensor<" + "x".join([*("?" if self.dynamic else str(size) for size in self.shape), self.element]) + ">"

    @property
    def static_type(self):
        return Tensor(self.name, self.shape, self.element, False).type

    @property
    def sizes(self):
        return [f"%n{size}" if self.dynamic else str(size) for size in self.shape]

    @property
    def bytes(self):
        return int(np.prod(self.shape, dtype=int)) * np.dtype(DTYPES[self.element]).itemsize


class Dispatch:
    """With `dynamic`, the kernel gets every size as an operand."""

    def __init__(self, dynamic=False):
        self.dynamic, self.lines, self.inputs, self.arrays, self.tensors = dynamic, [], [], [], []

    def tensor(self, shape, element):
        self.tensors.append(Tensor(f"%t{len(self.tensors)}", tuple(shape), element, self.dynamic))
        return self.tensors[-1]

    def op(self, shape, element, text):
        """`{type}` in the text stands for the result's type."""
        result = self.tensor(shape, element)
        self.lines.append(f"{result} = {text.replace('{type}', result.type)}")
        return result

    def input(self, array):
        element = next(name for name, dtype in DTYPES.items() if dtype == array.dtype)
        self.inputs.append(self.tensor(array.shape, element))
        self.arrays.append(array)
        return self.inputs[-1]

    def empty(self, shape, element):
        sizes = ", ".join(f"%n{size}" for size in shape) if self.dynamic else ""
        return self.op(shape, element, f"tensor.empty({sizes}) : {{type}}")

    def fill(self, shape, element, literal):
        empty = self.empty(shape, element)
        self.lines.append(f"{empty}_value = arith.constant {literal} : {element}")
        return self.op(
            shape, element, f"linalg.fill ins({empty}_value : {element}) outs({empty} : {{type}}) -> {{type}}"
        )

    def generic(self, loops, maps, inputs, outputs, body, reduced=""):
        """Loops are letters, and a map is like `"i + k, j"`. The body gets `%a0`, `%a1`, ... and then `%o0`, ..."""
        results = [self.tensor(each.shape, each.element) for each in outputs]
        maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({each})>" for each in maps)
        kinds = ", ".join('"reduction"' if loop in reduced else '"parallel"' for loop in loops)
        arguments = [
            f"%{prefix}{n}: {each.element}"
            for prefix, group in (("a", inputs), ("o", outputs))
            for n, each in enumerate(group)
        ]
        operands = [
            f"{word}({', '.join(map(str, group))} : {', '.join(each.type for each in group)})"
            for word, group in (("ins", inputs), ("outs", outputs))
            if group
        ]
        self.lines.append(
            f"{', '.join(map(str, results))} = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}} "
            f"{' '.join(operands)} {{\n^bb0({', '.join(arguments)}):\n{body}\n}} -> ({', '.join(each.type for each in results)})"
        )
        return results if len(results) > 1 else results[0]

    def map(self, inputs, element, body):
        loops = "ijklmn"[: len(inputs[0].shape)]
        return self.generic(
            loops, [", ".join(loops)] * (len(inputs) + 1), inputs, [self.empty(inputs[0].shape, element)], body
        )

    def text(self, *outputs, in_place_of=None):
        """With `in_place_of`, the only output is stored over that input."""
        sizes = sorted({size for tensor in self.tensors for size in tensor.shape}) if self.dynamic else []
        bound = [*self.inputs, *outputs]
        loads, stores, before, after, ranges = [], [], [], [], []
        for n, tensor in enumerate(bound):
            is_input = n < len(self.inputs)
            dims = "{" + ", ".join(tensor.sizes) + "}" if self.dynamic and tensor.shape else ""
            type = f"!iree_tensor_ext.dispatch.tensor<{'readonly' if is_input else 'writeonly'}:{tensor.type}>{dims}"
            whole = f"offsets = {[0] * len(tensor.shape)}, sizes = [{', '.join(tensor.sizes)}], strides = {[1] * len(tensor.shape)}"
            resource = f"!stream.resource<external>{{%size{n}}}"
            loads.append(f"%span{n} = stream.binding.subspan %binding{n}[%c0] : !stream.binding -> {type}")
            before.append(f"%size{n} = arith.constant {tensor.bytes} : index")
            ranges.append(f"{'ro' if is_input else 'wo'} %captured{n}[%c0 for %size{n}] : {resource}")
            if is_input:
                loads.append(
                    f"{tensor} = iree_tensor_ext.dispatch.tensor.load %span{n}, {whole} : {type} -> {tensor.type}"
                )
                before.append(
                    f"%r{n} = stream.tensor.import %view{n} : !hal.buffer_view -> {tensor.static_type} in {resource}"
                )
                continue
            stores.append(
                f"iree_tensor_ext.dispatch.tensor.store {tensor}, %span{n}, {whole} : {tensor.type} -> {type}"
            )
            if in_place_of is None:
                before.append(f"%r{n} = stream.resource.alloc uninitialized : {resource}")
            else:
                source = self.inputs.index(in_place_of)
                before.append(
                    f"%r{n} = stream.resource.subview %r{source}[%c0] : !stream.resource<external>{{%size{source}}} -> {resource}"
                )
            after.append(f"%ready{n} = stream.timepoint.await %done => %r{n} : {resource}")
            after.append(
                f"%result{n} = stream.tensor.export %ready{n} : {tensor.static_type} in {resource} -> !hal.buffer_view"
            )
        parameters = [
            *(f"%binding{n}: !stream.binding" for n in range(len(bound))),
            *(f"%n{size}: index" for size in sizes),
        ]
        uniforms = (
            f"({', '.join(f'%n{size}' for size in sizes)} : {', '.join(['index'] * len(sizes))})" if sizes else ""
        )
        captures = ", ".join(
            f"%r{n} as %captured{n}: !stream.resource<external>{{%size{n}}}" for n in range(len(bound))
        )
        views = ", ".join(["!hal.buffer_view"] * len(outputs))
        return "\n".join(
            [
                "stream.executable private @executable {",
                "stream.executable.export public @kernel",
                f"builtin.module {{ func.func @kernel({', '.join(parameters)}) {{",
                "%c0 = arith.constant 0 : index",
                *loads,
                *self.lines,
                *stores,
                "return } } }",
                f"util.func public @main({', '.join(f'%view{n}: !hal.buffer_view' for n in range(len(self.inputs)))}) -> ({views}) {{",
                "%c0 = arith.constant 0 : index",
                *(f"%n{size} = arith.constant {size} : index" for size in sizes),
                *before,
                f"%done = stream.cmd.execute with({captures}) {{",
                f"stream.cmd.dispatch @executable::@kernel{uniforms} {{ {', '.join(ranges)} }}",
                "} => !stream.timepoint",
                *after,
                f"util.return {', '.join(f'%result{n}' for n in range(len(self.inputs), len(bound)))} : {views} }}",
            ]
        )

    def run(self, *outputs, native="always", pipeline="", in_place_of=None, vectors=None):
        """Unless `vectors` names a kind of CPU, the program's text picks one."""
        text = self.text(*outputs, in_place_of=in_place_of)
        if native == "always" and (machine := os.environ.get("STREAMHAL_TEST_MACHINE")):
            cpus = CPUS.get(machine, [None])
            cpu = cpus[zlib.crc32(text.encode()) % len(cpus)]
            results = run_exported(text, self.arrays, MACHINES[machine], pipeline, cpu=cpu)
            return tuple(results) if len(results) > 1 else results[0]
        main, arrays = load(text, native, pipeline=pipeline).main, [array.copy() for array in self.arrays]
        with scheduled_for(vectors or list(VECTORS)[zlib.crc32(text.encode()) % len(VECTORS)]):
            return natively(main, *arrays) if native == "always" else main(*arrays)
