"""Random expression graphs, written once as IR and once as numpy."""

import itertools
import random

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import xdsl_streamhal as sh
from xdsl_streamhal.pipelines import printed

GRID, HALO, LENGTH, MARGIN = (3, 2), 2, 6, 2
COLUMN = LENGTH + 2 * MARGIN
FIELD = f"!stencil.field<[-2,5]x[-2,4]xtensor<{COLUMN}xf64>>"
NEIGHBOURS = [(1, 0), (-1, 0), (0, 1), (0, -2), (1, 1), (2, 0)]
BINARY = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
ARITH = {"addf": np.add, "subf": np.subtract, "minimumf": np.minimum}


def tensor(length):
    return f"tensor<{length}xf64>"


def columns(field, dx=0, dy=0):
    return field[HALO + dx : HALO + dx + GRID[0], HALO + dy : HALO + dy + GRID[1]]


class Region:
    """Lines of IR, and for each value the function that computes it from those before."""

    def __init__(self, rng, names):
        self.rng, self.names, self.lines, self.steps, self.lengths = rng, names, [], [], {}

    def add(self, text, length, function):
        name = f"%v{next(self.names)}"
        self.lines.append(f"{name} = {text}")
        self.steps.append((name, function))
        self.lengths[name] = length
        return name

    def evaluate(self, values):
        for name, function in self.steps:
            values[name] = np.broadcast_to(function(values), (*GRID, self.lengths[name])).copy()
        return values

    def pick(self, length):
        fitting = [name for name, size in self.lengths.items() if size == length]
        return self.rng.choice(fitting[-3:] if self.rng.random() < 0.5 else fitting)

    def constant(self, length):
        numbers = [self.rng.choice([-0.5, 0.25, 0.75]) for _ in range(length)]
        return self.add(f"arith.constant dense<{numbers}> : {tensor(length)}", length, lambda _: numbers)

    def own(self, argument):
        return self.add(f"csl_stencil.access {argument}[0, 0] : {FIELD}", COLUMN, lambda v: columns(v[argument]))

    def slice(self, source, start, length, base=None):
        offset = start
        if base:
            offset = f"%at{next(self.names)}"
            self.lines += [
                f"{offset}c = arith.constant {start} : index",
                f"{offset} = arith.addi {base}, {offset}c : index",
            ]
        text = f"tensor.extract_slice {source}[{offset}] [{length}] [1] : {tensor(self.lengths[source])} to {tensor(length)}"
        return self.add(text, length, lambda v: v[source][..., start + v.get(base, 0) :][..., :length])

    def insert(self, source, whole, offset):
        def inserted(v):
            result, start = v[whole].copy(), v.get(offset, offset)
            result[..., start : start + part] = v[source]
            return result

        part, size = self.lengths[source], self.lengths[whole]
        text = f"tensor.insert_slice {source} into {whole}[{offset}] [{part}] [1] : {tensor(part)} into {tensor(size)}"
        return self.add(text, size, inserted)

    def generic(self, source, out, input_map, body, function):
        length = self.lengths[out]
        maps = (
            f'indexing_maps = [affine_map<(i) -> ({input_map})>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]'
        )
        operands = f"ins({source} : {tensor(length)}) outs({out} : {tensor(length)})"
        block = f"^bb0(%x: f64, %y: f64):\n %z = {body} : f64\n linalg.yield %z : f64"
        return self.add(f"linalg.generic {{{maps}}} {operands} {{\n{block}\n}} -> {tensor(length)}", length, function)

    def grow(self, length):
        a, b, out, kind, type_ = *(self.pick(length) for _ in range(3)), self.rng.random(), tensor(length)
        if kind < 0.55:
            name = self.rng.choice(list(BINARY))
            text = f"linalg.{name} ins({a}, {b} : {type_}, {type_}) outs({out} : {type_}) -> {type_}"
            return self.add(text, length, lambda v: BINARY[name](v[a], v[b]))
        if kind < 0.7:
            name = self.rng.choice(list(ARITH))
            return self.add(f"arith.{name} {a}, {b} : {type_}", length, lambda v: ARITH[name](v[a], v[b]))
        if kind < 0.8:
            return self.generic(a, out, "i", "arith.subf %y, %x", lambda v: v[out] - v[a])
        if kind < 0.86:
            return self.generic(a, out, f"{length - 1} - i", "arith.negf %x", lambda v: -v[a][..., ::-1])
        size = self.rng.randint(1, length)
        part = self.slice(a, self.rng.randint(0, length - size), size)
        return self.insert(self.grow(size) if kind < 0.92 else part, b, self.rng.randint(0, length - size))


def random_apply(rng, names, fields):
    """The lines of one apply, and the function that carries it out on a dict of arrays."""
    sent, chunks = rng.choice(fields), rng.choice([1, 2, 3])
    chunk, swaps = LENGTH // chunks, rng.sample(NEIGHBOURS, rng.randint(1, 3))
    coefficients = {each: rng.choice([0.5, -0.25]) for each in swaps if rng.random() < 0.3}
    further = [rng.choices(fields, k=rng.randint(0, count)) for count in (1, 3)]
    destinations = rng.choices(fields, k=rng.randint(1, 3))
    initial = [rng.choice([0.5, 1.5]) for _ in range(LENGTH)] if rng.random() < 0.5 else None
    first, second = Region(rng, names), Region(rng, names)

    received = f"tensor<{len(swaps)}x{chunk}xf64>"
    for each in swaps:
        first.add(f"csl_stencil.access %in{list(each)} : {received}", chunk, lambda v, each=each: v[each])
    for index in range(len(further[0])):
        first.slice(first.own(f"%f{index}"), rng.randint(0, 2 * MARGIN), chunk, "%at")
    first.constant(chunk)
    accumulator, lengths = "%acc", {"%acc": LENGTH}
    if initial:
        first.lengths |= lengths
        first.slice("%acc", 0, chunk, "%at")
        if rng.random() < 0.4:
            first.slice("%acc", rng.randint(0, LENGTH - chunk), chunk)
    for _ in range(rng.randint(0, 6)):
        first.grow(chunk)
    result = first.pick(chunk)
    first.lengths |= lengths
    accumulator = first.insert(result, accumulator, "%at")
    if initial and rng.random() < 0.3:
        first.grow(LENGTH)
        accumulator = first.pick(LENGTH)

    second.lengths["%sum"] = LENGTH
    for argument in ["%own", *(f"%g{index}" for index in range(len(further[1])))]:
        column = second.own(argument)
        for _ in range(rng.randint(1, 2)):
            second.slice(column, rng.choice([MARGIN, rng.randint(0, 2 * MARGIN)]), LENGTH)
    second.constant(LENGTH)
    for _ in range(rng.randint(0, 10)):
        second.grow(LENGTH)
    results = [second.pick(LENGTH) for _ in destinations]

    def typed(values):
        return [f"{each} : {FIELD}" for each in values]

    def further_arguments(prefix, values):
        return "".join(f", %{prefix}{index}: {FIELD}" for index in range(len(values)))

    start, whole = f"%start{next(names)}", tensor(LENGTH)
    exchanges = ", ".join(f"#csl_stencil.exchange<to {list(each)}>" for each in swaps)
    scales = ", ".join(f"#csl_stencil.coeff<#stencil.index<{list(at)}>, {by} : f64>" for at, by in coefficients.items())
    operands = ", ".join([*typed([sent]), f"{start} : {whole}", *typed(further[0] + further[1])])
    lines = [
        f"{start} = " + (f"arith.constant dense<{initial}> : {whole}" if initial else f"tensor.empty() : {whole}"),
        f"csl_stencil.apply({operands}) outs ({', '.join(typed(destinations))})",
        f"<{{swaps = [{exchanges}], coeffs = [{scales}], topo = #dmp.topo<3x2>, num_chunks = {chunks} : i64}}> ({{",
        f"^bb0(%in: {received}, %at: index, %acc: {whole}{further_arguments('f', further[0])}):",
        *first.lines,
        f"csl_stencil.yield {accumulator} : {whole}",
        f"}}, {{ ^bb0(%own: {FIELD}, %sum: {whole}{further_arguments('g', further[1])}):",
        *second.lines,
        f"csl_stencil.yield {', '.join(results)} : {', '.join([whole] * len(results))}",
        "}) to <[0, 0], [1, 1]>",
    ]

    def run(arrays):
        total = np.broadcast_to(initial or np.nan, (*GRID, LENGTH))
        for at in range(0, LENGTH, chunk):
            values = {
                each: columns(arrays[sent], *each)[..., MARGIN + at :][..., :chunk] * coefficients.get(each, 1)
                for each in swaps
            }
            values |= {f"%f{index}": arrays[each] for index, each in enumerate(further[0])}
            total = first.evaluate(values | {"%acc": total, "%at": at})[accumulator]
        values = {f"%g{index}": arrays[each] for index, each in enumerate(further[1])}
        values = second.evaluate(values | {"%own": arrays[sent], "%sum": total})
        for destination, name in zip(destinations, results, strict=True):
            columns(arrays[destination])[..., MARGIN:-MARGIN] = values[name]

    return lines, run


def random_program(seed):
    """A time loop that hands its fields on in any order, also the same one twice."""
    rng, names, carried = random.Random(seed), itertools.count(), ["%p", "%q", "%r"]
    applies = [random_apply(rng, names, carried + ["%c"] * (rng.random() < 0.2)) for _ in range(rng.randint(1, 2))]
    handed_on = rng.sample(carried, 3) if rng.random() < 0.7 else rng.choices(carried, k=3)
    types = ", ".join([FIELD] * 3)
    lines = [
        f"func.func @main(%a: {FIELD}, %b: {FIELD}, %c: {FIELD}) {{",
        *(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 3)),
        f"%end:3 = scf.for %t = %c0 to %c3 step %c1 iter_args(%p = %a, %q = %b, %r = %c) -> ({types}) {{",
        *(line for each, _ in applies for line in each),
        f"scf.yield {', '.join(handed_on)} : {types}",
        "}\nfunc.return\n}",
    ]

    def run(*inputs):
        fields = [each.copy() for each in inputs]
        arrays = dict(zip(carried, fields, strict=True)) | {"%c": fields[2]}
        for _ in range(3):
            for _, apply in applies:
                apply(arrays)
            arrays |= dict(zip(carried, [arrays[each] for each in handed_on], strict=True))
        return fields

    return "\n".join(lines), run


def check_program(seed):
    text, reference = random_program(seed)
    inputs = np.random.default_rng(seed).uniform(-1, 1, (3, 7, 6, COLUMN))
    with np.errstate(all="ignore"):
        expected = reference(*inputs)
    on_tensors = sh.load(text, target="wafer")
    np.testing.assert_array_equal(on_tensors.main(*inputs), expected)
    bufferized = printed(sh.load(on_tensors.module, "csl-stencil-bufferize-full", "wafer").module)
    assert "tensor" not in bufferized
    assert "memref.alloc" not in bufferized.partition("scf.for")[2]
    np.testing.assert_array_equal(sh.load(bufferized, target="wafer").main(*inputs), expected)


@settings(max_examples=60)
@given(st.integers(0, 2**32))
def test_both_forms_equal_numpy(seed):
    check_program(seed)
