"""Writes layers of networks as linalg on tensors, and keeps each value's shape and type."""

from typing import NamedTuple

import numpy as np
from support.dispatches import load, natively, scheduled_for

NAMES = {"float32": "f32", "int8": "i8", "uint8": "i8", "int16": "i16", "int32": "i32", "int64": "i64"}


class Value(NamedTuple):
    name: str
    shape: tuple
    element: str

    @property
    def type(self):
        return f"tensor<{''.join(f'{size}x' for size in self.shape)}{self.element}>"


class Network:
    def __init__(self):
        self.lines, self.arguments, self.arrays = [], [], []

    def op(self, text, shape, element):
        value = Value(f"%v{len(self.lines)}", tuple(shape), element)
        self.lines.append(f"{value.name} = {text.replace('RESULT', value.type)}")
        return value

    def input(self, array):
        self.arguments.append(Value(f"%in{len(self.arrays)}", array.shape, NAMES[array.dtype.name]))
        self.arrays.append(array.view(f"i{array.itemsize}") if array.dtype.kind == "u" else array)
        return self.arguments[-1]

    def weight(self, array):
        text = f'arith.constant dense<"0x{array.tobytes().hex()}"> : RESULT'
        return self.op(text, array.shape, NAMES[array.dtype.name])

    def empty(self, shape, element):
        return self.op("tensor.empty() : RESULT", shape, element)

    def filled(self, shape, element, number):
        return self.op(f"arith.constant dense<{number}> : RESULT", shape, element)

    def generic(self, maps, inputs, output, body):
        """Maps are written as in `"i, k; k, j; i, j"`. The body has `%a0`... and `%o`, and defines `%r`."""
        loops = list(dict.fromkeys(each for each in maps.split(";")[-1] + maps if each.isalpha()))
        written = ", ".join(f"affine_map<({', '.join(loops)}) -> ({each})>" for each in maps.split(";"))
        kinds = ", ".join('"parallel"' if each in maps.split(";")[-1] else '"reduction"' for each in loops)
        operands = f"{', '.join(each.name for each in inputs)} : {', '.join(each.type for each in inputs)}"
        elements = "".join(f"%a{place}: {each.element}, " for place, each in enumerate(inputs))
        return self.op(
            f"linalg.generic {{indexing_maps = [{written}], iterator_types = [{kinds}]}} ins({operands}) "
            f"outs({output.name} : RESULT) {{\n^bb0({elements}%o: {output.element}):\n"
            f"{body.replace(';', chr(10))}\nlinalg.yield %r : {output.element}\n}} -> RESULT",
            *output[1:],
        )

    def each(self, body, *inputs, element=None):
        """Elementwise, with numpy's broadcasting of leading dimensions."""
        loops = "abcde"[: len(inputs[0].shape)]
        maps = ";".join(", ".join(loops[len(loops) - len(each.shape) :]) for each in (*inputs, inputs[0]))
        return self.generic(maps, inputs, self.empty(inputs[0].shape, element or inputs[0].element), body)

    def contraction(self, maps, left, right, shape):
        type = left.element
        kind, zero = ("i", "0") if type[0] == "i" else ("f", "0.0")
        body = f"%p = arith.mul{kind} %a0, %a1 : {type};%r = arith.add{kind} %o, %p : {type}"
        return self.generic(maps, [left, right], self.filled(shape, type, zero), body)

    def padded(self, value, margins, number):
        scalar = self.op(f"arith.constant {number} : {value.element}", (), value.element)
        indices = ", ".join(f"%i{place}: index" for place in range(len(margins)))
        return self.op(
            f"tensor.pad {value.name} low{margins} high{margins} {{\n^bb0({indices}):\n"
            f"tensor.yield {scalar.name} : {value.element}\n}} : {value.type} to RESULT",
            [size + 2 * margin for size, margin in zip(value.shape, margins, strict=True)],
            value.element,
        )

    def convolution(self, image, filter, stride=1):
        """Channels first, padded with zeros so that a stride of 1 keeps the size."""
        margin = filter.shape[-1] // 2
        padded = self.padded(image, [0, 0, margin, margin], "0" if image.element[0] == "i" else "0.0")
        shape = [image.shape[0], filter.shape[0], *(-(-size // stride) for size in image.shape[2:])]
        maps = f"n, c, y * {stride} + p, x * {stride} + q; f, c, p, q; n, f, y, x"
        return self.contraction(maps, padded, filter, shape)

    def text(self, result):
        arguments = ", ".join(f"{each.name}: {each.type}" for each in self.arguments)
        body = "\n".join(self.lines)
        return f"func.func @main({arguments}) -> {result.type} {{\n{body}\nreturn {result.name} : {result.type}\n}}"

    def run(self, result, vectors):
        """The result of a first call and of one with packed weights, and the kernels' schedules."""
        program = load(self.text(result))
        with scheduled_for(vectors):
            return [natively(program.main, *self.arrays) for _ in range(2)], str(program.emit("schedule"))


def convolved(image, filter, stride=1):
    margin = filter.shape[-1] // 2
    padded = np.pad(image, [(0, 0), (0, 0), (margin, margin), (margin, margin)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, filter.shape[2:], (2, 3))[:, :, ::stride, ::stride]
    return np.einsum("ncyxpq,fcpq->nfyx", windows, filter)
