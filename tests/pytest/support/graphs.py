"""Tensor functions, op by op, with what numpy makes of each value."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

DTYPES = {"i1": np.bool_, "i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64}
DTYPES |= {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
ELEMENTS = {np.dtype(dtype): name for name, dtype in DTYPES.items()}
SMOOTH = {"arith.addf": np.add, "arith.subf": np.subtract, "arith.mulf": np.multiply, "arith.maximumf": np.maximum}
SMOOTH |= {"arith.negf": np.negative, "math.absf": np.abs}


def type_of(array):
    return f"tensor<{''.join(f'{size}x' for size in array.shape)}{ELEMENTS[array.dtype]}>"


def resized(array, mode, shape):
    """From the definition: a product with a matrix of weights for each dimension."""
    result = array if mode == "nearest" else array.astype(np.float64)
    for axis, (old, new) in enumerate(zip(array.shape, shape, strict=True)):
        if mode == "nearest":
            result = np.take(result, [i * old // new for i in range(new)], axis)
        elif old != new:
            positions = np.clip((np.arange(new) + 0.5) * old / new - 0.5, 0, old - 1)
            weights = np.maximum(1 - abs(positions[:, None] - np.arange(old)), 0)
            result = np.moveaxis(np.tensordot(weights, result, (1, axis)), 0, axis)
    return result.astype(array.dtype)


@dataclass(frozen=True)
class Value:
    name: str
    array: np.ndarray
    is_exact: bool = True
    """Whether numpy rounds as we do. It interpolates in double precision."""
    is_close: bool = True
    """Whether no step function has been applied to a value that is not exact."""

    @property
    def type(self):
        return type_of(self.array)

    @property
    def shape(self):
        return self.array.shape


class Graph:
    def __init__(self):
        self.arguments, self.lines, self.largest = [], [], 1.0

    def argument(self, array):
        self.arguments.append(Value(f"%arg{len(self.arguments)}", array))
        return self.arguments[-1]

    def op(self, text, array, *operands, interpolates=False, jumps=False):
        array, is_exact = np.asarray(array), all(each.is_exact for each in operands)
        is_close = all(each.is_close for each in operands) and (is_exact or not jumps)
        value = Value(f"%v{len(self.lines)}", array, is_exact and not interpolates, is_close)
        self.lines.append(f"{value.name} = {text.replace('RESULT', value.type)}")
        self.largest = max(self.largest, abs(array.astype(np.float64)).max())
        return value

    def text(self, *results):
        arguments = ", ".join(f"{each.name}: {each.type}" for each in self.arguments)
        names, types = (", ".join(getattr(each, part) for each in results) for part in ("name", "type"))
        return "\n".join(
            [f"func.func @main({arguments}) -> ({types}) {{", *self.lines, f"return {names} : {types}", "}"]
        )

    @property
    def inputs(self):
        return [each.array for each in self.arguments]

    def check(self, outputs, results, tolerance=1e-5):
        for output, result in zip(outputs, results, strict=True):
            assert type_of(output) == result.type
            if result.is_close:
                error = 0 if result.is_exact else tolerance * self.largest
                np.testing.assert_allclose(output.astype(np.float64), result.array.astype(np.float64), 0, error)

    def constant(self, number, shape):
        return self.op(f"arith.constant dense<{number:e}> : RESULT", np.full(shape, number, np.float32))

    def apply(self, name, *operands):
        names = ", ".join(each.name for each in operands)
        return self.op(f"{name} {names} : RESULT", SMOOTH[name](*(each.array for each in operands)), *operands)

    def floor(self, x):
        return self.op(f"math.floor {x.name} : RESULT", np.floor(x.array), x, jumps=True)

    def select(self, x, y, z):
        less = self.op(f"arith.cmpf olt, {x.name}, {y.name} : {x.type}", x.array < y.array, x, y, jumps=True)
        text = f"arith.select {less.name}, {x.name}, {z.name} : {less.type}, RESULT"
        return self.op(text, np.where(less.array, x.array, z.array), less, x, z)

    def cast(self, name, x, element):
        source = x.array.view(f"u{x.array.itemsize}") if name == "uitofp" else x.array
        return self.op(
            f"arith.{name} {x.name} : {x.type} to RESULT", source.astype(DTYPES[element]), x, jumps=name != "extf"
        )

    def crop(self, x, offsets, sizes, strides=None, dropped=()):
        strides = strides or [1] * len(sizes)
        part = x.array[tuple(slice(o, o + n * s, s) for o, n, s in zip(offsets, sizes, strides, strict=True))]
        text = f"tensor.extract_slice {x.name}{list(offsets)} {list(sizes)} {list(strides)} : {x.type} to RESULT"
        return self.op(text, part.squeeze(tuple(dropped)), x)

    def rows(self, x, first, count):
        return self.crop(x, [first] + [0] * (len(x.shape) - 1), [count, *x.shape[1:]])

    def resize(self, x, mode, shape):
        text = f"fusion.resize {x.name} {mode} : {x.type} -> RESULT"
        return self.op(text, resized(x.array, mode, shape), x, interpolates=mode == "linear")

    def _structured(self, name, x, array, rest):
        empty = self.op("tensor.empty() : RESULT", np.zeros_like(array))
        return self.op(f"{name} ins({x.name} : {x.type}) outs({empty.name} : RESULT) {rest}", array, x)

    def transpose(self, x, order):
        return self._structured("linalg.transpose", x, x.array.transpose(order), f"permutation = {list(order)}")

    def broadcast(self, x, shape, added):
        array = np.broadcast_to(np.expand_dims(x.array, tuple(added)), shape)
        return self._structured("linalg.broadcast", x, array, f"dimensions = {list(added)}")

    def generic(self, x, y, order):
        """`x - 2 * first row of y`, written through a permutation."""
        loops = [f"d{d}" for d in range(len(x.shape))]
        maps = (loops, ["0", *loops[1:]], [loops[d] for d in order])
        maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(each)})>" for each in maps)
        kinds = ", ".join(['"parallel"'] * len(loops))
        array = (x.array - 2 * y.array[:1]).transpose(order)
        empty, two = (
            self.op("tensor.empty() : RESULT", np.zeros_like(array)),
            self.op("arith.constant 2.0 : f32", np.float32(2)),
        )
        text = f"""linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
            ins({x.name}, {y.name} : {x.type}, {y.type}) outs({empty.name} : RESULT) {{
          ^bb0(%x: f32, %y: f32, %out: f32):
            %twice = arith.mulf %y, {two.name} : f32
            %difference = arith.subf %x, %twice : f32
            linalg.yield %difference : f32
        }} -> RESULT"""
        return self.op(text, array, x, y)

    def concat(self, parts, axis=0):
        names, types = (", ".join(getattr(each, field) for each in parts) for field in ("name", "type"))
        array = np.concatenate([each.array for each in parts], axis)
        return self.op(f"tensor.concat dim({axis}) {names} : ({types}) -> RESULT", array, *parts)


class RandomGraph(Graph):
    """Values are shared, slices are reordered and repeated, and the members of a concat may or may not be equal."""

    def __init__(self, random, longest=7):
        super().__init__()
        self.random, self.longest, self.rng = random, longest, np.random.default_rng(random.getrandbits(32))
        shape = self.shape(random.randint(1, 4))
        self.pool = [
            self.fresh(shape),
            self.cast("uitofp", self.argument(self.rng.integers(-128, 128, shape, np.int8)), "f32"),
        ]
        for _ in range(random.randint(2, 12)):
            x = self.pool[-1] if random.random() < 0.7 else random.choice(self.pool)
            self.pool.append(random.choice([self.elementwise] * 3 + [self.step] * 2 + [self.batch])(x))
        self.results = [self.pool[-1], *random.sample(self.pool, random.randint(0, 2))]

    def shape(self, rank):
        shape = [self.random.randint(1, 4) for _ in range(rank)]
        shape[self.random.randrange(rank)] = self.random.randint(1, self.longest)
        return shape

    def fresh(self, shape):
        return self.argument(np.asarray(self.rng.standard_normal(shape), np.float32))

    def partner(self, x):
        random, rank = self.random, len(x.shape)
        match random.randrange(5):
            case 0:
                return self.constant(random.choice([0.0, -0.0, 0.5, -3.0]), x.shape)
            case 1:
                added = sorted(random.sample(range(rank), random.randint(1, rank)))
                return self.broadcast(self.fresh([n for d, n in enumerate(x.shape) if d not in added]), x.shape, added)
            case 2:
                return self.resize(self.fresh(self.shape(rank)), random.choice(["nearest", "linear"]), x.shape)
        return random.choice([each for each in [x, *self.pool] if each.shape == x.shape])

    def elementwise(self, x):
        match self.random.randrange(8):
            case 0:
                return self.apply(self.random.choice(["arith.negf", "math.absf"]), x)
            case 1:
                return self.floor(x)
            case 2:
                return self.select(x, self.partner(x), self.partner(x))
            case 3:
                return self.cast("extf", self.cast("truncf", x, "bf16"), "f32")
            case 4:
                return self.generic(x, self.partner(x), self.order(x))
        return self.apply(self.random.choice(list(SMOOTH)[:4]), *self.random.sample([x, self.partner(x)], 2))

    def order(self, x):
        return self.random.sample(range(len(x.shape)), len(x.shape))

    def part(self, x, may_drop=False):
        strides = [self.random.choice([1, 1, 2]) for _ in x.shape]
        offsets = [self.random.randrange(-(-size // 2)) for size in x.shape]
        sizes = [
            self.random.randint(1, (n - 1 - o) // s + 1) for n, o, s in zip(x.shape, offsets, strides, strict=True)
        ]
        dropped = [d for d, size in enumerate(sizes) if size == 1][: may_drop and len(sizes) > 1]
        return self.crop(x, offsets, sizes, strides, dropped)

    def step(self, x):
        match self.random.randrange(4):
            case 0:
                return self.part(x, may_drop=self.random.random() < 0.5)
            case 1:
                return self.transpose(x, self.order(x))
        shape = [self.random.choice(sizes) for sizes in zip(x.shape, self.shape(len(x.shape)), strict=True)]
        return self.resize(x, self.random.choice(["nearest", "linear"]), shape)

    def batch(self, x):
        random, parts = self.random, []
        mode, rest = random.choice([None, "nearest", "linear"]), self.shape(len(x.shape))[1:]
        bias, order = self.fresh(rest if mode else x.shape[1:]), [0, *random.sample(range(1, len(x.shape)), len(rest))]
        recipe = [random.choice(["constant", "bias", "square", "negate"]) for _ in range(random.randint(0, 3))]
        is_mixed, is_turned = random.random() < 0.3, random.random() < 0.3
        for _ in range(random.randint(1, 4)):
            source = x if random.random() < 0.8 else self.fresh([random.randint(1, 3), *x.shape[1:]])
            if mode:
                y = self.resize(self.part(source), mode, [random.randint(1, 2), *rest])
            else:
                y = self.rows(
                    source, first := random.randrange(source.shape[0]), random.randint(1, source.shape[0] - first)
                )
            for kind in recipe:
                if kind == "constant":
                    operands = [y, self.constant(random.choice([0.0, -0.0, 2.0]) if is_mixed else 2.0, y.shape)]
                    y = self.apply("arith.mulf", *operands)
                elif kind == "bias":
                    operands = [y, self.broadcast(bias, y.shape, [0])]
                    y = self.apply("arith.subf", *(random.sample(operands, 2) if is_mixed else operands))
                else:
                    y = self.apply("arith.mulf", y, y) if kind == "square" else self.apply("arith.negf", y)
            parts.append(self.transpose(y, order) if is_turned else y)
            self.pool += [y] * (random.random() < 0.2)
        return self.concat([*parts, *random.sample(parts, random.randint(0, 1))])


def assert_same_bits(outputs, expected, message=""):
    for output, wanted in zip(outputs, expected, strict=True):
        assert (output.dtype, output.shape) == (wanted.dtype, wanted.shape), message
        output, wanted = output.astype(np.float64), wanted.astype(np.float64)
        np.testing.assert_array_equal(output, wanted, message)
        np.testing.assert_array_equal(np.signbit(output[output == 0]), np.signbit(wanted[wanted == 0]), message)
