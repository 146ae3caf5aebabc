"""Random programs on tensors, each with a numpy function that computes the same.

Tensors are i32 matrices, so that results are exact. Their rows may be dynamic.
"""

from dataclasses import dataclass
from itertools import count

import numpy as np

MAPS = {
    "same": "affine_map<(i, j) -> (i, j)>",
    "turned": "affine_map<(i, j) -> (j, i)>",
    "rows": "affine_map<(i, j) -> (i, 0)>",
}


@dataclass(frozen=True)
class Matrix:
    name: str
    shape: tuple[int, int]
    is_dynamic: bool = False

    @property
    def type(self):
        return f"tensor<{'?' if self.is_dynamic else self.shape[0]}x{self.shape[1]}xi32>"


class Scope:
    """The text of a block, and its steps: functions that put an array into a table, given the table."""

    def __init__(self, program, values):
        self.program, self.rng, self.values = program, program.rng, list(values)
        self.lines, self.steps = [], []

    def run(self, table):
        for step in self.steps:
            step(table)

    def name(self):
        return f"%v{next(self.program.numbers)}"

    def scalar(self, text):
        self.lines.append(f"{(name := self.name())} = {text}")
        return name

    def index(self, number):
        return self.scalar(f"arith.constant {number} : index")

    def rows(self, x):
        return self.scalar(f"tensor.dim {x.name}, {self.index(0)} : {x.type}") if x.is_dynamic else str(x.shape[0])

    def define(self, shape, is_dynamic, text, compute):
        result = Matrix(self.name(), tuple(map(int, shape)), is_dynamic)
        self.lines.append(f"{result.name} = {text.replace('RESULT', result.type)}")
        self.steps.append(lambda table: table.__setitem__(result, compute(table)))
        self.values.append(result)
        return result

    def pick(self, wanted=lambda each: True):
        choices = [each for each in self.values if wanted(each)]
        return choices[-1] if self.rng.random() < 0.4 else choices[self.rng.integers(len(choices))]

    def like(self, x):
        return self.pick(lambda each: (each.shape, each.type) == (x.shape, x.type))

    def fill(self, like=None, columns=None):
        x, number = like or self.pick(), int(self.rng.integers(-3, 4))
        result = Matrix("", (x.shape[0], columns or x.shape[1]), x.is_dynamic)
        empty = self.scalar(f"tensor.empty({self.rows(x) * x.is_dynamic}) : {result.type}")
        text = (
            f"linalg.fill ins({self.scalar(f'arith.constant {number} : i32')} : i32) outs({empty} : RESULT) -> RESULT"
        )
        return self.define(result.shape, x.is_dynamic, text, lambda t: np.full(result.shape, number, np.int32))

    def literal(self, shape=None):
        data = self.rng.integers(-9, 9, shape or (self.pick().shape[0], self.rng.choice([2, 3, 24])), np.int32)
        return self.define(data.shape, False, f"arith.constant dense<{data.tolist()}> : RESULT", lambda t: data)

    def elementwise(self, x=None):
        x = x or self.pick()
        y, (name, function) = (
            self.like(x),
            [("addi", np.add), ("muli", np.multiply), ("subi", np.subtract)][self.rng.integers(3)],
        )
        text = f"arith.{name} {x.name}, {y.name} : RESULT"
        return self.define(x.shape, x.is_dynamic, text, lambda t: function(t[x], t[y]))

    def generic(self, x, start, maps, kinds, compute):
        text = f"""linalg.generic {{indexing_maps = [{MAPS[maps[0]]}, {MAPS[maps[1]]}], iterator_types = ["parallel", "{kinds}"]}}
          ins({x.name} : {x.type}) outs({start.name} : RESULT) {{
          ^bb0(%in: i32, %out: i32):
            %sum = arith.addi %in, %out : i32
            linalg.yield %sum : i32
          }} -> RESULT"""
        return self.define(start.shape, start.is_dynamic, text, lambda t: t[start] + compute(t[x]))

    def normalise(self):
        x = self.pick()
        sums = self.generic(x, self.fill(x, 1), ("same", "rows"), "reduction", lambda a: a.sum(1, np.int32)[:, None])
        return self.generic(sums, x, ("rows", "same"), "parallel", lambda a: a)

    def transpose(self):
        x = self.static(self.pick())
        empty = self.scalar(f"tensor.empty() : {Matrix('', x.shape[::-1]).type}")
        text = f"linalg.transpose ins({x.name} : {x.type}) outs({empty} : RESULT) permutation = [1, 0]"
        return self.define(x.shape[::-1], False, text, lambda t: t[x].T)

    def static(self, x):
        return self.cast(x) if x.is_dynamic else x

    def cast(self, x=None):
        x = x or self.pick()
        return self.define(x.shape, not x.is_dynamic, f"tensor.cast {x.name} : {x.type} to RESULT", lambda t: t[x])

    def matmul(self):
        x = self.pick()
        w = self.literal((x.shape[1], self.rng.integers(1, 5)))
        w = self.elementwise(w) if self.rng.random() < 0.3 else w
        start = self.fill(x, w.shape[1])
        text = f"linalg.matmul ins({x.name}, {w.name} : {x.type}, {w.type}) outs({start.name} : RESULT) -> RESULT"
        return self.define(start.shape, x.is_dynamic, text, lambda t: t[start] + t[x] @ t[w])

    def box(self, x):
        """Half of the time, of whole rows."""
        sizes = [int(self.rng.integers(1, each + 1)) for each in x.shape]
        sizes[1] = x.shape[1] if self.rng.random() < 0.5 else sizes[1]
        starts = [int(self.rng.integers(whole - size + 1)) for whole, size in zip(x.shape, sizes, strict=True)]
        first = self.index(starts[0]) if self.rng.random() < 0.3 else starts[0]
        part = tuple(slice(start, start + size) for start, size in zip(starts, sizes, strict=True))
        return f"[{first}, {starts[1]}] {sizes} [1, 1]", part, tuple(sizes)

    def extract(self):
        x = self.pick()
        box, part, sizes = self.box(x)
        return self.define(
            sizes, False, f"tensor.extract_slice {x.name}{box} : {x.type} to RESULT", lambda t: t[x][part]
        )

    def insert(self, x=None):
        x = x or self.pick()
        box, part, sizes = self.box(x)
        whole = self.like(x)
        text = f"tensor.extract_slice {whole.name}[0, 0] {list(sizes)} [1, 1] : {x.type} to RESULT"
        source = self.define(sizes, False, text, lambda t: t[whole][: sizes[0], : sizes[1]])
        source = self.elementwise(source) if self.rng.random() < 0.5 else source

        def compute(table):
            result = table[x].copy()
            result[part] = table[source]
            return result

        text = f"tensor.insert_slice {source.name} into {x.name}{box} : {source.type} into RESULT"
        return self.define(x.shape, x.is_dynamic, text, compute)

    def concat(self):
        x, along = self.pick(lambda each: max(each.shape) < 30 or each is self.values[0]), int(self.rng.integers(2))
        y, shape = self.like(x), list(x.shape)
        shape[along] *= 2
        text = f"tensor.concat dim({along}) {x.name}, {y.name} : ({x.type}, {y.type}) -> RESULT"
        return self.define(shape, x.is_dynamic, text, lambda t: np.concatenate([t[x], t[y]], along))

    def reshape(self):
        x = self.pick()
        flat_type = f"tensor<{'?' if x.is_dynamic else x.shape[0] * x.shape[1]}xi32>"
        flat = self.scalar(f"tensor.collapse_shape {x.name} [[0, 1]] : {x.type} into {flat_type}")
        text = f"tensor.expand_shape {flat} [[0, 1]] output_shape [{self.index(x.shape[1]) if x.is_dynamic else x.shape[1]}, {x.shape[0]}] : {flat_type} into RESULT"
        return self.define(x.shape[::-1], x.is_dynamic, text, lambda t: t[x].reshape(x.shape[::-1]))

    def pad(self):
        x, zero = self.pick(), self.scalar("arith.constant 7 : i32")
        text = f"tensor.pad {x.name} low[1, 0] high[0, 2] {{ ^bb0(%i: index, %j: index): tensor.yield {zero} : i32 }} : {x.type} to RESULT"
        shape = (x.shape[0] + 1, x.shape[1] + 2)
        return self.define(shape, x.is_dynamic, text, lambda t: np.pad(t[x], [(1, 0), (0, 2)], constant_values=7))

    def corner(self, x):
        return self.scalar(f"tensor.extract {x.name}[{self.index(0)}, {self.index(x.shape[1] - 1)}] : {x.type}")

    def poke(self, x=None):
        x, y = x or self.pick(), self.pick()

        def compute(table):
            result = table[x].copy()
            result[0, 0] = table[y][0, -1]
            return result

        text = f"tensor.insert {self.corner(y)} into {x.name}[{self.index(0)}, {self.index(0)}] : RESULT"
        return self.define(x.shape, x.is_dynamic, text, compute)

    def shift(self, x=None):
        x, y = x or self.pick(), self.pick()
        text = f"tensor.splat {self.corner(y)}{f'[{self.rows(x)}]' * x.is_dynamic} : RESULT"
        return self.elementwise(self.define(x.shape, x.is_dynamic, text, lambda t: np.full(x.shape, t[y][0, -1])))

    def changed(self, x, values):
        """An inner scope, and what it makes of `x`, with the same type."""
        inner = Scope(self.program, values)
        self.program.depth += 1
        for _ in range(self.rng.integers(3)):
            ways = [inner.elementwise, inner.insert, inner.insert, inner.poke, inner.shift, inner.like]
            ways += [inner.loop, inner.branch] * (self.program.depth < 3)
            x = ways[self.rng.integers(len(ways))](x)
        self.program.depth -= 1
        return inner, x

    def loop(self, x=None):
        x, rounds = x or self.pick(), int(self.rng.integers(4))
        y = self.like(x)
        carried = [Matrix(self.name(), x.shape, x.is_dynamic) for _ in range(2)]
        body, last = self.changed(carried[0], [*self.values, *carried])
        other, whole = body.like(x), self.name()
        bounds = f"{self.name()} = {self.index(0)} to {self.index(rounds)} step {self.index(1)}"
        self.lines += [
            f"{whole}:2 = scf.for {bounds} iter_args({carried[0].name} = {x.name}, {carried[1].name} = {y.name}) -> ({x.type}, {x.type}) {{",
            *body.lines,
            f"scf.yield {last.name}, {other.name} : {x.type}, {x.type} }}",
        ]
        results = [Matrix(f"{whole}#{place}", x.shape, x.is_dynamic) for place in (1, 0)]

        def step(table):
            state = table[x], table[y]
            for _ in range(rounds):
                table.update(zip(carried, state, strict=True))
                body.run(table)
                state = table[last], table[other]
            table.update(zip(results, state[::-1], strict=True))

        self.steps.append(step)
        self.values += results
        return results[1]

    def branch(self, x=None):
        x, y = x or self.pick(), self.pick()
        is_odd, sides = (
            self.scalar(f"arith.trunci {self.corner(y)} : i32 to i1"),
            [self.changed(x, self.values) for _ in range(2)],
        )
        bodies = ["\n".join(["{", *side.lines, f"scf.yield {last.name} : {x.type} }}"]) for side, last in sides]

        def compute(table):
            side, last = sides[1 - table[y][0, -1] % 2]
            side.run(table)
            return table[last]

        return self.define(x.shape, x.is_dynamic, f"scf.if {is_odd} -> (RESULT) {bodies[0]} else {bodies[1]}", compute)

    def call(self):
        x, callee = self.pick(), f"@f{next(self.program.numbers)}"
        argument = Matrix(self.name(), x.shape, x.is_dynamic)
        body, last = self.changed(argument, [argument])
        head = f"func.func private {callee}({argument.name}: {x.type}) -> {x.type} {{"
        self.program.top += [head, *body.lines, f"return {last.name} : {x.type} }}"]

        def compute(table):
            table[argument] = table[x]
            body.run(table)
            return table[last]

        return self.define(x.shape, x.is_dynamic, f"func.call {callee}({x.name}) : (RESULT) -> RESULT", compute)

    def swap_with_global(self):
        x, name = self.static(self.pick()), f"@g{next(self.program.numbers)}"
        first, state = self.rng.integers(-9, 9, x.shape, np.int32), self.program.state
        self.program.top.append(f"util.global private mutable {name} = dense<{first.tolist()}> : {x.type}")
        old = self.define(x.shape, False, f"util.global.load {name} : RESULT", lambda t: state.get(name, first))
        new = self.insert(old) if self.rng.random() < 0.5 else x
        self.lines.append(f"util.global.store {new.name}, {name} : {x.type}")
        self.steps.append(lambda table: state.__setitem__(name, table[new]))


_WAYS = [
    *["elementwise", "insert"] * 3,
    *["fill", "literal", "normalise", "transpose", "cast", "matmul", "matmul", "extract", "concat", "reshape", "pad"],
    *["poke", "shift", "loop", "branch", "call", "swap_with_global"],
]


class TensorProgram:
    def __init__(self, seed, steps=8):
        self.rng, self.numbers, self.top, self.state, self.depth = np.random.default_rng(seed), count(), [], {}, 0
        shape, is_dynamic = tuple(map(int, self.rng.integers(1, 6, 2))), bool(self.rng.integers(2))
        self.arguments = [Matrix(f"%arg{place}", shape, is_dynamic) for place in range(2)]
        self.inputs = [self.rng.integers(-9, 9, shape, np.int32) for _ in self.arguments]
        self.main = Scope(self, self.arguments)
        for _ in range(steps):
            getattr(self.main, _WAYS[self.rng.integers(len(_WAYS))])()
        self.results = [self.main.values[-1], *(self.main.pick() for _ in range(self.rng.integers(4)))]

    @property
    def text(self):
        types = ", ".join(each.type for each in self.results)
        head = f"func.func @main({', '.join(f'{each.name}: {each.type}' for each in self.arguments)}) -> ({types}) {{"
        end = f"return {', '.join(each.name for each in self.results)} : {types} }}"
        return "\n".join([*self.top, head, *self.main.lines, end])

    def expected(self, calls):
        """The outputs of the first calls."""
        self.state.clear()
        tables = [dict(zip(self.arguments, self.inputs, strict=True)) for _ in range(calls)]
        for table in tables:
            self.main.run(table)
        return [[table[each] for each in self.results] for table in tables]
