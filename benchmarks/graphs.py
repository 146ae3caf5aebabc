"""A few lines of Python for writing a function of `linalg` ops, from which IREE makes each workload's program."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]
    element: str = "f32"
    dynamic: frozenset[int] = frozenset()
    """The sizes that the compiler is not told."""

    def __str__(self) -> str:
        return self.name

    @property
    def type(self) -> str:
        return (
            f"tensor<{'x'.join([*('?' if size in self.dynamic else str(size) for size in self.shape), self.element])}>"
        )


class Graph:
    def __init__(self, dynamic: Sequence[int] = ()) -> None:
        self.dynamic = frozenset(dynamic)
        self.inputs: list[tuple[Tensor, float]] = []
        self.lines: list[str] = []
        self.flops = 0
        """Of the contractions alone."""

    def input(self, *shape: int, scale: float = 1.0, element: str = "f32") -> Tensor:
        tensor = Tensor(f"%input{len(self.inputs)}", shape, element, self.dynamic)
        self.inputs.append((tensor, scale))
        return tensor

    def op(self, shape: Sequence[int], text: str, element: str = "f32") -> Tensor:
        """`TYPE` in the text stands for the result's type."""
        result = Tensor(f"%v{len(self.lines)}", tuple(shape), element, self.dynamic)
        self.lines.append(f"{result} = {text.replace('TYPE', result.type)}")
        return result

    def scalar(self, text: str) -> str:
        return self.op((), text).name

    def empty(self, shape: Sequence[int], element: str = "f32") -> Tensor:
        sizes = [self._size(size) for size in shape if size in self.dynamic]
        return self.op(shape, f"tensor.empty({', '.join(sizes)}) : TYPE", element)

    def _size(self, size: int) -> str:
        source = next(tensor for tensor, _ in self.inputs if size in tensor.shape)
        dimension = self.scalar(f"arith.constant {source.shape.index(size)} : index")
        return self.scalar(f"tensor.dim {source}, {dimension} : {source.type}")

    def filled(self, shape: Sequence[int], value: str, element: str = "f32") -> Tensor:
        scalar, empty = self.scalar(f"arith.constant {value} : {element}"), self.empty(shape, element)
        return self.op(shape, f"linalg.fill ins({scalar} : {element}) outs({empty} : TYPE) -> TYPE", element)

    def generic(
        self, loops: str, reads: Sequence[tuple[Tensor, str]], written: str, output: Tensor, body: str
    ) -> Tensor:
        """Loops are letters; a map is like `"h + p, c"`. The body gets `%a`, `%b`, ... and `%out`, and defines `%r`."""
        maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({each})>" for each in [*(m for _, m in reads), written])
        kinds = ", ".join('"parallel"' if loop in written else '"reduction"' for loop in loops)
        arguments = "".join(f"%{name}: {tensor.element}, " for name, (tensor, _) in zip("abcde", reads, strict=False))
        names, types = ", ".join(each.name for each, _ in reads), ", ".join(each.type for each, _ in reads)
        text = (
            f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}} ins({names} : {types}) "
            f"outs({output} : TYPE) {{\n^bb0({arguments}%out: {output.element}):\n{body}\n"
            f"linalg.yield %r : {output.element}\n}} -> TYPE"
        )
        return self.op(output.shape, text, output.element)

    def map(self, body: str, first: Tensor, *others: Tensor | tuple[Tensor, str]) -> Tensor:
        """Over the loops i, j, k, l. An operand without a map is broadcast along the leading ones."""
        loops = "ijkl"[: len(first.shape)]
        reads = [
            each if isinstance(each, tuple) else (each, ", ".join(loops[-len(each.shape) :]))
            for each in (first, *others)
        ]
        return self.generic(loops, reads, ", ".join(loops), self.empty(first.shape), steps(body))

    def contract(
        self, loops: str, left: tuple[Tensor, str], right: tuple[Tensor, str], written: str, shape: Sequence[int]
    ) -> Tensor:
        sizes = dict(zip(written.split(", "), shape, strict=True))
        for tensor, read in (left, right):
            sizes |= {loop: size for loop, size in zip(read.split(", "), tensor.shape, strict=True) if loop in loops}
        self.flops += 2 * math.prod(sizes.values())
        return self.generic(
            loops, [left, right], written, self.filled(shape, "0.0"), steps("p = mulf a b; r = addf out p")
        )

    def named(self, name: str, left: Tensor, right: Tensor, output: Tensor, attributes: str = "") -> Tensor:
        operands = f"ins({left}, {right} : {left.type}, {right.type}) outs({output} : TYPE)"
        return self.op(output.shape, f"linalg.{name} {attributes} {operands} -> TYPE", output.element)

    def matmul(self, left: Tensor, right: Tensor) -> Tensor:
        """With a batch if the operands have three dimensions. Narrow elements are summed in 32 bits."""
        shape = (*left.shape[:-1], right.shape[-1])
        self.flops += 2 * math.prod(shape) * left.shape[-1]
        zeros = self.filled(shape, "0", "i32") if left.element == "i8" else self.filled(shape, "0.0")
        return self.named("batch_matmul" if len(shape) == 3 else "matmul", left, right, zeros)

    def convolve(self, name: str, image: Tensor, weights: Tensor, shape: Sequence[int], stride: int = 1) -> Tensor:
        filters = shape[1 if "_nc" in name else -1]
        self.flops += 2 * math.prod(shape) * math.prod(weights.shape) // filters
        return self.named(name, image, weights, self.filled(shape, "0.0"), window_steps(stride, len(shape) - 2))

    def padded(self, source: Tensor, margins: Sequence[int]) -> Tensor:
        shape = [size + 2 * margin for size, margin in zip(source.shape, margins, strict=True)]
        zero, indices = self.scalar("arith.constant 0.0 : f32"), ", ".join(f"%i{n}: index" for n in range(len(shape)))
        region = f"{{ ^bb0({indices}): tensor.yield {zero} : f32 }}"
        return self.op(
            shape, f"tensor.pad {source} low{list(margins)} high{list(margins)} {region} : {source.type} to TYPE"
        )

    def transposed(self, source: Tensor, order: Sequence[int]) -> Tensor:
        empty = self.empty([source.shape[axis] for axis in order], source.element)
        text = f"linalg.transpose ins({source} : {source.type}) outs({empty} : TYPE) permutation = {list(order)}"
        return self.op(empty.shape, text, source.element)

    def softmax(self, source: Tensor, axis: int) -> Tensor:
        empty = self.empty(source.shape)
        return self.op(
            source.shape, f"linalg.softmax dimension({axis}) ins({source} : TYPE) outs({empty} : TYPE) -> TYPE"
        )

    def text(self, result: Tensor) -> str:
        parameters = ", ".join(f"{tensor}: {tensor.type}" for tensor, _ in self.inputs)
        header = f"func.func @main({parameters}) -> {result.type} {{"
        return "\n".join([header, *self.lines, f"return {result} : {result.type}", "}"])


def window_steps(stride: int, rank: int = 2) -> str:
    return f"{{strides = dense<{stride}> : tensor<{rank}xi64>, dilations = dense<1> : tensor<{rank}xi64>}}"


def steps(text: str) -> str:
    """`"p = mulf a 0.5; r = exp p"` as ops on `f32`."""
    lines: list[str] = []
    for step in text.split(";"):
        result, _, name, *operands = step.split()
        for place, operand in enumerate(operands):
            if not operand.isidentifier():
                operands[place] = f"{result}_{place}"
                lines.append(f"%{operands[place]} = arith.constant {float(operand):.9e} : f32")
        dialect = "arith" if name.endswith("f") and name not in ("erf", "absf", "powf") else "math"
        lines.append(f"%{result} = {dialect}.{name} {', '.join(f'%{operand}' for operand in operands)} : f32")
    return "\n".join(lines)
