"""The time to the third call of a decoder, with an empty cache, beside IREE's compile time: `decoder.py [LAYERS]...`.

One step of a transformer on linalg tensors. Each layer takes its keys and values so far, with a dynamic length.
"""

import argparse
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

HEADS, DEPTH, PAST = 4, 64, 50
WIDTH = HEADS * DEPTH
WEIGHTS = {
    **dict.fromkeys(("query", "key", "value"), (HEADS, DEPTH, WIDTH)),
    "out": (WIDTH, HEADS, DEPTH),
    **dict.fromkeys(("gate", "up"), (2 * WIDTH, WIDTH)),
    "down": (WIDTH, 2 * WIDTH),
}
CACHE = (HEADS, "?", DEPTH)
MULTIPLY_ADD = "%p = arith.mulf %a0, %a1 : f32\n%r = arith.addf %o, %p : f32"


def tensor(shape):
    return f"tensor<{''.join(f'{size}x' for size in shape)}f32>"


class Writer:
    """A value is its name. A dynamic size is the name of an index."""

    def __init__(self):
        self.lines, self.shapes, self._numbers = [], {}, itertools.count()

    def op(self, text, shape=None):
        name = f"%v{next(self._numbers)}"
        self.lines.append(f"{name} = {text}")
        self.shapes[name] = shape
        return name

    def type(self, value):
        return self.type_of(self.shapes[value])

    def type_of(self, shape):
        return tensor("?" if isinstance(size, str) else size for size in shape)

    def generic(self, layouts, inputs, body, start="%zero"):
        """The layouts are those of an einsum."""
        *read, written = layouts.replace("->", ",").split(",")
        pairs = (zip(layout, self.shapes[each], strict=True) for layout, each in zip(read, inputs, strict=True))
        sizes = dict(itertools.chain(*pairs))
        shape, loops = [sizes[each] for each in written], [*written, *(each for each in sizes if each not in written)]
        type = self.type_of(shape)
        output = self.op(f"tensor.empty({', '.join(each for each in shape if isinstance(each, str))}) : {type}")
        if len(loops) > len(written):
            output = self.op(f"linalg.fill ins({start} : f32) outs({output} : {type}) -> {type}")
        maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(each)})>" for each in (*read, written))
        kinds = ", ".join('"parallel"' if each in written else '"reduction"' for each in loops)
        arguments = "".join(f"%a{place}: f32, " for place in range(len(inputs)))
        return self.op(
            f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}} "
            f"ins({', '.join(inputs)} : {', '.join(map(self.type, inputs))}) outs({output} : {type}) {{\n"
            f"^bb0({arguments}%o: f32):\n{body}\nlinalg.yield %r : f32\n}} -> {type}",
            shape,
        )

    def product(self, layouts, left, right):
        return self.generic(layouts, [left, right], MULTIPLY_ADD)

    def normalized(self, x):
        squares = self.product("w,w->", x, x)
        return self.generic("w,->w", [x, squares], "%s = math.rsqrt %a1 : f32\n%r = arith.mulf %a0, %s : f32")

    def appended(self, past, new):
        length = self.op(f"tensor.dim {past}, %c1 : {tensor(CACHE)}")
        longer, row = self.op(f"arith.addi {length}, %c1 : index"), tensor((HEADS, 1, DEPTH))
        new = self.op(
            f"tensor.expand_shape {new} [[0, 1], [2]] output_shape [{HEADS}, 1, {DEPTH}] : {self.type(new)} into {row}"
        )
        joined = f"tensor.concat dim(1) {past}, {new} : ({tensor(CACHE)}, {row}) -> {tensor(CACHE)}"
        return self.op(joined, (HEADS, longer, DEPTH))

    def layer(self, number, x):
        weights = {
            name: self.op(f"util.global.load @{name}{number} : {tensor(shape)}", shape)
            for name, shape in WEIGHTS.items()
        }
        normal = self.normalized(x)
        query, key, value = (self.product("w,hdw->hd", normal, weights[name]) for name in ("query", "key", "value"))
        keys, values = self.appended(f"%keys{number}", key), self.appended(f"%values{number}", value)
        agree = self.op(f"arith.cmpi eq, {self.shapes[keys][1]}, {self.shapes[values][1]} : index")
        self.lines.append(f'cf.assert {agree}, "keys and values differ in length"')
        scores = self.product("hd,htd->ht", query, keys)
        peak = self.generic("ht->h", [scores], "%r = arith.maximumf %a0, %o : f32", "%lowest")
        powers = self.generic("ht,h->ht", [scores, peak], "%d = arith.subf %a0, %a1 : f32\n%r = math.exp %d : f32")
        total = self.generic("ht->h", [powers], "%r = arith.addf %a0, %o : f32")
        shares = self.generic("ht,h->ht", [powers, total], "%r = arith.divf %a0, %a1 : f32")
        attended = self.product("hd,whd->w", self.product("ht,htd->hd", shares, values), weights["out"])
        x = self.generic("w,w->w", [x, attended], "%r = arith.addf %a0, %a1 : f32")
        normal = self.normalized(x)
        gate, up = (self.product("w,iw->i", normal, weights[name]) for name in ("gate", "up"))
        gated = self.generic("i,i->i", [gate, up], "%t = math.tanh %a0 : f32\n%r = arith.mulf %t, %a1 : f32")
        change = self.product("i,wi->w", gated, weights["down"])
        return self.generic("w,w->w", [x, change], "%r = arith.addf %a0, %a1 : f32"), keys, values


def decoder(layers):
    writer, x, caches = Writer(), "%x", []
    writer.shapes[x] = (WIDTH,)
    for number in range(layers):
        x, *grown = writer.layer(number, x)
        caches += grown
    globals_ = (
        f'util.global private @{name}{number} = #flow.parameter.named<"model"::"{name}{number}"> : {tensor(shape)}'
        for number in range(layers)
        for name, shape in WEIGHTS.items()
    )
    inputs = "".join(f", %{name}{number}: {tensor(CACHE)}" for number in range(layers) for name in ("keys", "values"))
    types = ", ".join(map(writer.type, (x, *caches)))
    return "\n".join(
        [
            *globals_,
            f"util.func public @main(%x: {tensor([WIDTH])}{inputs}) -> ({types}) {{",
            "%c1 = arith.constant 1 : index",
            "%zero = arith.constant 0.0 : f32",
            "%lowest = arith.constant 0xFF800000 : f32",
            *writer.lines,
            f"util.return {', '.join((x, *caches))} : {types}",
            "}\n",
        ]
    )


def expected(layers, weights, x, caches):
    for number in range(layers):
        w = {name: weights[f"{name}{number}"] for name in WEIGHTS}
        query, key, value = (w[name] @ x / np.linalg.norm(x) for name in ("query", "key", "value"))
        keys, values = (np.hstack([caches[2 * number + at], new[:, None]]) for at, new in enumerate((key, value)))
        powers = np.exp(np.einsum("hd,htd->ht", query, keys))
        x = x + np.einsum("ht,htd,whd->w", powers / powers.sum(1, keepdims=True), values, w["out"], optimize=True)
        normal = x / np.linalg.norm(x)
        x = x + w["down"] @ (np.tanh(w["gate"] @ normal) * (w["up"] @ normal))
    return x


def measure(layers):
    """Prints the seconds until the program is loaded, and for each of its first calls."""
    rng, text = np.random.default_rng(0), decoder(layers)
    weights = {
        f"{name}{number}": rng.standard_normal(shape, np.float32) / 10
        for number in range(layers)
        for name, shape in WEIGHTS.items()
    }
    x, *caches = (rng.standard_normal(each, np.float32) for each in [WIDTH, *[(HEADS, PAST, DEPTH)] * 2 * layers])
    moments = [time.perf_counter()]
    import xdsl_streamhal as sh

    main = sh.load(text, parameters={"model": weights}).main
    moments.append(time.perf_counter())
    for _ in range(3):
        result = main(x, *caches)[0]
        moments.append(time.perf_counter())
    np.testing.assert_allclose(result, expected(layers, weights, x, caches), rtol=1e-3, atol=1e-3)
    print(f"| {layers} |", *(f"{each:.2f} |" for each in (*np.diff(moments), moments[-1] - moments[0])), end=" ")


def iree_seconds(layers, folder):
    (source := Path(folder, "decoder.mlir")).write_text(decoder(layers))
    flags = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"]
    start = time.perf_counter()
    subprocess.run(["iree-compile", source, *flags, "--iree-llvmcpu-target-cpu=host", "-o", os.devnull], check=True)
    return f"{time.perf_counter() - start:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layers", nargs="*", type=int, default=[10, 30])
    parser.add_argument("--print", action="store_true", help="print the program instead")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.print:
        return print(decoder(args.layers[-1]))
    if args.worker:
        return measure(args.layers[0])
    print("| Layers | Load (s) | First call | Second | Third | In all | `iree-compile` |\n|" + "--:|" * 7, flush=True)
    for layers in args.layers:
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, __file__, "--worker", str(layers)]
            subprocess.run(command, env=os.environ | {"STREAMHAL_CACHE_DIR": folder}, check=True)
            print(iree_seconds(layers, folder) if shutil.which("iree-compile") else "-", "|", flush=True)
    return None


if __name__ == "__main__":
    main()
