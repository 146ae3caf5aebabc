"""GPU kernels on whole vectors as text, and random ones with the results that numpy gives for them."""

import math
from dataclasses import dataclass

import numpy as np

FIELDS = (
    "subgroup_tile",
    "batch_tile",
    "outer_tile",
    "thread_tile",
    "element_tile",
    "subgroup_strides",
    "thread_strides",
)
DTYPES = {"i8": np.int8, "i32": np.int32, "i64": np.int64, "f32": np.float32, "f64": np.float64}
LARGEST_EXACT_FLOAT = 1 << 22


def layout(*lists):
    return f"#iree_vector_ext.nested_layout<{', '.join(f'{name} = {list(each)}' for name, each in zip(FIELDS, lists, strict=True))}>"


def lanes_1d(lanes=32, element=1, batch=1, subgroups=1):
    return layout([subgroups], [batch], [1], [lanes], [element], [int(subgroups > 1)], [1])


def kernel(arguments, body, threads=(32, 1, 1), subgroup_size=32, name="main", results=""):
    """The body starts on line 4."""
    info = f"#iree_codegen.translation_info<pipeline = #iree_gpu.pipeline<VectorDistribute> workgroup_size = {list(threads)} subgroup_size = {subgroup_size}>"
    end = "" if results else "\nreturn"
    return f"func.func @{name}({arguments}) {results} attributes {{translation_info = {info}}} {{\n%c0 = arith.constant 0 : index\n%zero = arith.constant 0.0 : f32\n{body.strip()}{end}\n}}\n"


def shaped(kind, shape, element):
    return f"{kind}<{'x'.join([*map(str, shape), element])}>"


def affine_map(count, results):
    return f"affine_map<({', '.join(f'd{each}' for each in range(count))}) -> ({', '.join('0' if each is None else f'd{each}' for each in results)})>"


def random_layout(random, shape, subgroups, lanes):
    """Any valid one: tiles that need be no powers of two, strides in any order and with gaps."""
    left, levels = list(shape), []
    for available in (lanes, subgroups):
        tiles, strides, stride = [1] * len(shape), [0] * len(shape), 1
        for dimension in random.sample(range(len(shape)), len(shape)):
            stride *= random.choice([1, 1, 1, 1, 2, 3])
            fitting = [each for each in divisors(left[dimension]) if each * stride <= available] or [1]
            if (tile := max(random.choice(fitting), random.choice(fitting))) > 1:
                tiles[dimension], strides[dimension] = tile, stride
                left[dimension] //= tile
                stride *= tile
        levels.append((tiles, strides))
    element = [random.choice(divisors(each)) for each in left]
    outer = [random.choice(divisors(size // each)) for size, each in zip(left, element, strict=True)]
    batch = [size // a // b for size, a, b in zip(left, element, outer, strict=True)]
    (thread_tile, thread_strides), (subgroup_tile, subgroup_strides) = levels
    return subgroup_tile, batch, outer, thread_tile, element, subgroup_strides, thread_strides


def divisors(number):
    return [each for each in range(1, number + 1) if number % each == 0]


@dataclass
class Vector:
    name: str
    data: np.ndarray


class RandomKernel:
    """`text`, its `inputs`, and the `expected` final contents of its arguments. Floats stay whole, so all is exact."""

    def __init__(self, random, subgroup_size=None, max_elements=192, name="main"):
        self.random, self.max_elements = random, max_elements
        self.numbers = np.random.default_rng(random.getrandbits(32))
        self.element = random.choice(["i8", "i32", "i32", "i64", "f32", "f32", "f64"])
        self.dtype, self.is_float = DTYPES[self.element], self.element.startswith("f")
        self.lanes, self.subgroups = subgroup_size or random.choice([4, 16, 32, 32, 64]), random.choice([1, 2, 3, 4])
        self.lines, self.inputs, self.expected, self.count = [], [], [], 0
        self.pool = [self.anchored(self.read(self.shape()))]
        steps = [
            self.elementwise,
            self.select,
            self.anchored,
            self.anchored,
            self.transpose,
            self.broadcast,
            self.reshape,
            self.reduce,
            self.reduce,
            self.contract,
            self.loop,
            self.branch,
            self.gather,
            self.through_memory,
            self.sliding_update,
        ]
        for _ in range(random.randint(1, 6)):
            self.pool.append(random.choice(steps)(random.choice(self.pool[-2:])))
        for each in (self.pool[-1], random.choice(self.pool)):
            self.write(each)
        arguments = ", ".join(
            f"%m{index}: {shaped('memref', each.shape, self.element)}" for index, each in enumerate(self.inputs)
        )
        x = random.choice(divisors(self.lanes * self.subgroups))
        y = random.choice(divisors(self.lanes * self.subgroups // x))
        z = self.lanes * self.subgroups // x // y
        self.text = kernel(arguments, "\n".join(self.lines), (x, y, z) if z <= 64 else (z, y, x), self.lanes, name)

    def shape(self, rank=None):
        while True:
            shape = tuple(
                self.random.choice([1, 2, 3, 4, 4, 6, 8, 8, 16, 32]) for _ in range(rank or self.random.randint(1, 3))
            )
            if math.prod(shape) <= self.max_elements:
                return shape

    def type(self, shape, element=None):
        return shaped("vector", shape, element or self.element)

    def fresh(self):
        self.count += 1
        return f"%v{self.count}"

    def op(self, text):
        self.lines.append(f"{(name := self.fresh())} = {text}")
        return name

    def index(self, number):
        return self.op(f"arith.constant {number} : index")

    def literal(self, data):
        return str(np.asarray(data, float if self.is_float else int).tolist())

    def small(self, shape):
        return self.numbers.integers(-4, 5, shape)

    def fits(self, bound):
        return not self.is_float or np.max(bound) < LARGEST_EXACT_FLOAT

    def wrapped(self, data):
        return np.asarray(data).astype(self.dtype).astype(np.int64)

    def argument(self, data):
        self.inputs.append(np.array(data, self.dtype))
        self.expected.append(np.array(data, self.dtype))
        return f"%m{len(self.inputs) - 1}", shaped("memref", np.shape(data), self.element)

    def mask(self, shape):
        bounds = [self.random.randint(1, size) for size in shape]
        if self.random.random() < 0.3:
            name = self.op(f"vector.constant_mask {bounds} : {self.type(shape, 'i1')}")
        else:
            bounds[0] = self.random.choice([bounds[0], bounds[0], bounds[0], -3, 0, shape[0] + 5])
            name = self.op(f"vector.create_mask {', '.join(map(self.index, bounds))} : {self.type(shape, 'i1')}")
        return Vector(
            name, np.all([each < bound for each, bound in zip(np.indices(shape), bounds, strict=True)], axis=0)
        )

    def transfer(self, shape, may_broadcast):
        """A new argument, where a vector meets it, and which elements are moved."""
        random = self.random
        kept = [each for each in range(len(shape)) if not may_broadcast or random.random() < 0.85] or [0]
        order = random.sample(kept, len(kept))
        starts = [random.choice([0, 0, 1, 4]) for _ in order]
        sizes = [
            max(1, shape[each] + start - random.choice([0, 0, 0, 1, 3]))
            for each, start in zip(order, starts, strict=True)
        ]
        memory, type_ = self.argument(self.small(sizes))
        places = [np.indices(shape)[each] + start for each, start in zip(order, starts, strict=True)]
        is_inside = [place < size for place, size in zip(places, sizes, strict=True)]
        is_moved, mask = np.all(is_inside, axis=0), None
        if random.random() < 0.3:
            mask = self.mask([shape[each] for each in order])
            is_moved = is_moved & mask.data[tuple(np.indices(shape)[each] for each in order)]
        in_bounds = [each not in order or bool(is_inside[order.index(each)].all()) for each in range(len(shape))]
        results = [order.index(each) if each in order else None for each in range(len(shape))]
        attributes = f"{{in_bounds = {str(in_bounds).lower()}, permutation_map = {affine_map(len(order), results)}}}"
        return (
            f"{memory}[{', '.join(map(self.index, starts))}]",
            type_,
            attributes,
            mask,
            is_moved,
            tuple(each[is_moved] for each in places),
        )

    def masked(self, mask, template, result=""):
        """`template` has a place for a mask operand. Sometimes the mask goes around the op instead."""
        if mask and (self.random.random() < 0.5 or "MASK" not in template):
            return f"vector.mask {mask.name} {{ {template.replace('MASK', '')} }} : {self.type(mask.data.shape, 'i1')}{result and ' -> ' + result}"
        return template.replace("MASK", f", {mask.name}" if mask else "")

    def read(self, shape):
        place, type_, attributes, mask, is_moved, places = self.transfer(shape, may_broadcast=True)
        data = np.full(shape, 7)
        data[is_moved] = self.inputs[-1][places]
        padding = self.op(f"arith.constant {self.literal(7)} : {self.element}")
        return Vector(
            self.op(
                self.masked(
                    mask,
                    f"vector.transfer_read {place}, {padding}MASK {attributes} : {type_}, {self.type(shape)}",
                    self.type(shape),
                )
            ),
            data,
        )

    def write(self, value):
        place, type_, attributes, mask, is_moved, places = self.transfer(value.data.shape, may_broadcast=False)
        self.expected[-1][places] = value.data[is_moved]
        self.lines.append(
            self.masked(
                mask,
                f"vector.transfer_write {value.name}, {place}MASK {attributes} : {self.type(value.data.shape)}, {type_}",
            )
        )

    def other(self, shape):
        """Some vector of this shape: an earlier one, a new read with or without an anchor, or a cheap one."""
        choice = self.random.randrange(6)
        if choice < 2 and (earlier := [each for each in self.pool if each.data.shape == tuple(shape)]):
            return self.random.choice(earlier)
        if choice == 2:
            data = self.small(shape) if self.random.random() < 0.5 else np.full(shape, 3)
            return Vector(self.op(f"arith.constant dense<{self.literal(data)}> : {self.type(shape)}"), data)
        if choice == 3:
            steps = self.op(f"vector.step : {self.type(shape[-1:], 'index')}")
            steps = self.op(
                f"arith.index_cast {steps} : {self.type(shape[-1:], 'index')} to {self.type(shape[-1:], 'i16')}"
            )
            cast = "sitofp" if self.is_float else "trunci" if self.element == "i8" else "extsi"
            steps = self.op(f"arith.{cast} {steps} : {self.type(shape[-1:], 'i16')} to {self.type(shape[-1:])}")
            return Vector(
                self.op(f"vector.broadcast {steps} : {self.type(shape[-1:])} to {self.type(shape)}"),
                self.wrapped(np.indices(shape)[-1]),
            )
        return self.anchored(self.read(shape)) if choice == 4 else self.read(shape)

    def anchored(self, value, element=None):
        chosen = layout(*random_layout(self.random, value.data.shape, self.subgroups, self.lanes))
        return Vector(
            self.op(
                f"iree_vector_ext.to_layout {value.name} to layout({chosen}) : {self.type(value.data.shape, element)}"
            ),
            value.data,
        )

    def elementwise(self, value):
        other = self.other(value.data.shape)
        name, function = self.random.choice([("add", np.add), ("sub", np.subtract), ("mul", np.multiply)])
        left, right = self.random.sample([value, other], 2)
        if not self.fits(abs(data := function(left.data, right.data))):
            return value
        return Vector(
            self.op(f"arith.{name}{self.element[0]} {left.name}, {right.name} : {self.type(data.shape)}"),
            self.wrapped(data),
        )

    def select(self, value):
        shape = value.data.shape
        other, mask = self.other(shape), self.mask(shape)
        if self.random.random() < 0.5:
            mask = Vector(
                self.op(
                    f"arith.cmp{'f olt' if self.is_float else 'i slt'}, {value.name}, {other.name} : {self.type(shape)}"
                ),
                value.data < other.data,
            )
        mask = self.anchored(mask, "i1") if self.random.random() < 0.3 else mask
        return Vector(
            self.op(
                f"arith.select {mask.name}, {value.name}, {other.name} : {self.type(shape, 'i1')}, {self.type(shape)}"
            ),
            np.where(mask.data, value.data, other.data),
        )

    def transpose(self, value):
        order = self.random.sample(range(value.data.ndim), value.data.ndim)
        data = value.data.transpose(order)
        return Vector(
            self.op(
                f"vector.transpose {value.name}, {order} : {self.type(value.data.shape)} to {self.type(data.shape)}"
            ),
            data,
        )

    def broadcast(self, value):
        shape = (
            *self.shape(1)[: 3 - value.data.ndim],
            *(size if size > 1 else self.random.choice([1, 4]) for size in value.data.shape),
        )
        if math.prod(shape) > 2 * self.max_elements:
            return value
        return Vector(
            self.op(f"vector.broadcast {value.name} : {self.type(value.data.shape)} to {self.type(shape)}"),
            np.broadcast_to(value.data, shape),
        )

    def reshape(self, value):
        shape = [value.data.size]
        for _ in range(self.random.randint(0, 2)):
            shape[-1:] = [part := self.random.choice(divisors(shape[-1])), shape[-1] // part]
        return Vector(
            self.op(f"vector.shape_cast {value.name} : {self.type(value.data.shape)} to {self.type(shape)}"),
            value.data.reshape(shape),
        )

    def accumulate(self, kind, terms, axes, kept, template):
        """A reduction of `terms` along `axes`, perhaps under a mask, with the other axes in the order `kept`."""
        function = {
            "add": np.add,
            "mul": np.multiply,
            "xor": np.bitwise_xor,
            "and": np.bitwise_and,
            "min": np.minimum,
            "max": np.maximum,
        }[kind[:3]]
        shape = [terms.shape[each] for each in kept]
        acc = (
            self.other(shape)
            if kept
            else Vector(self.op(f"arith.constant {self.literal(2)} : {self.element}"), np.array(2))
        )
        mask = self.mask(terms.shape) if self.random.random() < 0.3 else None
        total = acc.data
        for place in np.ndindex(*(terms.shape[each] for each in axes)):
            is_on = np.transpose(mask.data, [*axes, *kept])[place] if mask else True
            total = np.where(is_on, function(total, np.transpose(terms, [*axes, *kept])[place]), total)
        type_ = self.type(shape) if kept else self.element
        name = self.op(self.masked(mask, template.replace("ACC", acc.name).replace("RESULT", type_), type_))
        if kept:
            return Vector(name, self.wrapped(total))
        return self.anchored(
            Vector(self.op(f"vector.broadcast {name} : {type_} to {self.type([4])}"), np.full(4, self.wrapped(total)))
        )

    def reduce(self, value):
        kind = self.random.choice(
            ["add", "minimumf", "maximumf", "minnumf", "maxnumf"]
            if self.is_float
            else ["add", "add", "mul", "xor", "and", "minsi", "maxsi"]
        )
        rank, type_ = value.data.ndim, self.type(value.data.shape)
        axes = sorted(self.random.sample(range(rank), self.random.randint(1, rank)))
        template = f"vector.multi_reduction <{kind}>, {value.name}, ACC {axes} : {type_} to RESULT"
        if rank == 1 and self.random.random() < 0.5:
            template = f"vector.reduction <{kind}>, {value.name}, ACC : {type_} into RESULT"
        return (
            self.accumulate(kind, value.data, axes, [each for each in range(rank) if each not in axes], template)
            if self.fits(abs(value.data).sum())
            else value
        )

    def contract(self, value):
        random, rank = self.random, value.data.ndim
        axes = sorted(random.sample(range(rank), random.randint(1, rank)))
        sizes = [*value.data.shape, *[random.choice([2, 4, 8])] * (rank - len(axes) < 3 and random.random() < 0.7)]
        right_loops = [each for each in range(len(sizes)) if each in axes or each >= rank or random.random() < 0.2]
        kept = [each for each in range(len(sizes)) if each not in axes]
        random.shuffle(right_loops), random.shuffle(kept)
        if math.prod(sizes) > 4 * self.max_elements:
            return value
        right = self.other([sizes[each] for each in right_loops])
        terms = np.einsum(value.data, range(rank), right.data, right_loops, range(len(sizes)))
        maps = ", ".join(affine_map(len(sizes), each) for each in (range(rank), right_loops, kept))
        iterators = ", ".join('"reduction"' if each in axes else '"parallel"' for each in range(len(sizes)))
        template = f"vector.contract {{indexing_maps = [{maps}], iterator_types = [{iterators}], kind = #vector.kind<add>}} {value.name}, {right.name}, ACC : {self.type(value.data.shape)}, {self.type(right.data.shape)} into RESULT"
        return self.accumulate("add", terms, axes, kept, template) if self.fits(abs(terms).sum()) else value

    def loop(self, value):
        """Two carried vectors change places on each trip, so their layouts meet."""
        trips, other, type_ = self.random.choice([0, 1, 3]), self.other(value.data.shape), self.type(value.data.shape)
        if not self.fits(8 * (abs(value.data) + abs(other.data))):
            return value
        bounds, (result, counter, a, b) = (
            f"%c0 to {self.index(trips)} step {self.index(1)}",
            (self.fresh() for _ in range(4)),
        )
        self.lines.append(
            f"{result}:2 = scf.for {counter} = {bounds} iter_args({a} = {value.name}, {b} = {other.name}) -> ({type_}, {type_}) {{"
        )
        total = Vector(self.op(f"arith.add{self.element[0]} {a}, {b} : {type_}"), value.data)
        for _ in range(self.random.randint(0, 2)):
            total = self.anchored(total)
        self.lines.append(f"scf.yield {total.name}, {a} : {type_}, {type_}\n}}")
        first, second = value.data, other.data
        for _ in range(trips):
            first, second = first + second, first
        return Vector(f"{result}#0", self.wrapped(first))

    def branch(self, value):
        is_taken, other, type_ = self.random.random() < 0.5, self.other(value.data.shape), self.type(value.data.shape)
        result = self.op(f"scf.if {self.op(f'arith.constant {str(is_taken).lower()}')} -> ({type_}) {{")
        self.lines.append(
            f"scf.yield {self.anchored(value).name} : {type_}\n}} else {{\nscf.yield {other.name} : {type_}\n}}"
        )
        return Vector(result, value.data if is_taken else other.data)

    def gather(self, value):
        shape, places = value.data.shape, self.numbers.integers(0, 10, value.data.shape)
        indices, mask = (
            self.op(f"arith.constant dense<{places.tolist()}> : {self.type(shape, 'i32')}"),
            self.mask(shape),
        )
        memory, type_ = self.argument(table := self.small(12))
        name = self.op(
            f"vector.gather {memory}[{self.index(2)}] [{indices}], {mask.name}, {value.name} : {type_}, {self.type(shape, 'i32')}, {self.type(shape, 'i1')}, {self.type(shape)} into {self.type(shape)}"
        )
        return Vector(name, np.where(mask.data, table[places + 2], value.data))

    def through_memory(self, value):
        """Reads an argument, overwrites it and reads it again, in any layouts and with no barrier."""
        shape = value.data.shape
        memory, type_ = self.argument(old := self.small(shape))
        place, padding = (
            f"{memory}[{', '.join(['%c0'] * len(shape))}]",
            self.op(f"arith.constant {self.literal(0)} : {self.element}"),
        )
        read = f"vector.transfer_read {place}, {padding} : {type_}, {self.type(shape)}"
        self.pool.append(self.anchored(Vector(self.op(read), old)))
        self.lines.append(f"vector.transfer_write {value.name}, {place} : {self.type(shape)}, {type_}")
        self.expected[-1][...] = value.data
        return self.anchored(Vector(self.op(read), value.data))

    def sliding_update(self, value):
        """A loop adds to windows of an argument that overlap or not, perhaps within a branch."""
        shape, step = value.data.shape, self.random.choice([0, 1, value.data.shape[0]])
        if not self.fits(4 * abs(value.data)):
            return value
        memory, type_ = self.argument(self.small((shape[0] + 2 * step, *shape[1:])))
        for trip in range(3):
            self.expected[-1][trip * step :][: shape[0]] += value.data.astype(self.dtype)
        padding, stride = self.op(f"arith.constant {self.literal(0)} : {self.element}"), self.index(step)
        self.lines.append(f"scf.for {(counter := self.fresh())} = %c0 to {self.index(3)} step {self.index(1)} {{")
        start = self.op(f"arith.muli {counter}, {stride} : index")
        place = f"{memory}[{', '.join([start, *['%c0'] * (len(shape) - 1)])}]"
        old = Vector(self.op(f"vector.transfer_read {place}, {padding} : {type_}, {self.type(shape)}"), value.data)
        old = self.anchored(old) if self.random.random() < 0.5 else old
        total = self.op(f"arith.add{self.element[0]} {old.name}, {value.name} : {self.type(shape)}")
        write = f"vector.transfer_write {total}, {place} : {self.type(shape)}, {type_}"
        if self.random.random() < 0.5:
            write = f"scf.if {self.op('arith.constant true')} {{\n{write}\n}}"
        self.lines.append(write + "\n}")
        return value
