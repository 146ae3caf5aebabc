"""Random kernels of one op for which positions matter, in any layout, with the results that numpy gives."""

import numpy as np
from support.kernels import kernel, layout, random_layout, shaped
from support.matrices import read, write

ELEMENTS = {"float32": "f32", "float16": "f16", "int32": "i32", "int64": "i64", "int8": "i8", "bool": "i1"}


def type_of(array, kind="vector"):
    return shaped(kind, array.shape, ELEMENTS[array.dtype.name])


class IndexedKernel:
    """`inputs` ends in room for the arrays of `expected`."""

    def __init__(self, random, op, name="main"):
        self.random, self.generator = random, np.random.default_rng(random.getrandbits(32))
        self.subgroups, self.arguments, self.body = random.choice([1, 2, 3, 4]), [], ""
        self.inputs, self.expected = [], []
        self.shape = random.choices([1, 2, 4, 6, 8, 12, 16], k=random.randint(1, 3))
        self.shape[random.randrange(len(self.shape))] *= random.choice([2, 4]) if len(self.shape) < 3 else 1
        getattr(self, op)()
        self.text = kernel(", ".join(self.arguments), self.body, (32 * self.subgroups, 1, 1), name=name)

    def draw(self, shape, dtype=None):
        dtype = dtype or self.random.choice([np.float32, np.float16, np.int32, np.int64, np.int8])
        return np.array(self.generator.integers(-3, 4, shape)).astype(dtype)

    def layout(self, array):
        return layout(*random_layout(self.random, array.shape, self.subgroups, 32))

    def memory(self, name, array):
        self.arguments.append(f"%{name}_memory: {type_of(array, 'memref')}")
        self.inputs.append(array)
        return array

    def given(self, name, array, is_anchored=False):
        anchor = self.layout(array) if is_anchored or self.random.random() < 0.3 else None
        self.body += read(name, array.shape, ELEMENTS[array.dtype.name], anchor)
        return self.memory(name, array)

    def gives(self, name, array):
        if self.random.random() < 0.3:
            self.body += (
                f"%{name}_ = iree_vector_ext.to_layout %{name} to layout({self.layout(array)}) : {type_of(array)}\n"
            )
            name += "_"
        self.body += write(name, array.shape, ELEMENTS[array.dtype.name], name)
        self.memory(name, np.zeros_like(array))
        self.expected.append(array)

    def position(self):
        """Some of its indices are known only when the kernel runs."""
        position = [self.random.randrange(size) for size in self.shape[: self.random.randint(1, len(self.shape))]]
        self.body += "".join(f"%p{at} = arith.constant {each} : index\n" for at, each in enumerate(position))
        return tuple(position), ", ".join(
            self.random.choice([f"%p{at}", str(each)]) for at, each in enumerate(position)
        )

    def box(self):
        sizes = [self.random.choice([size, max(size // 2, 1), self.random.randint(1, size)]) for size in self.shape]
        room = [whole - size for whole, size in zip(self.shape, sizes, strict=True)]
        starts = [self.random.choice([0, each, self.random.randint(0, each)]) for each in room]
        return starts, sizes, tuple(slice(start, start + size) for start, size in zip(starts, sizes, strict=True))

    def scan(self):
        x, axis = self.given("x", self.draw(self.shape, np.int32), True), self.random.randrange(len(self.shape))
        first, is_inclusive = self.given("first", self.draw(x.sum(axis).shape, np.int32)), self.random.random() < 0.5
        kind, function = self.random.choice([("add", np.add), ("maxsi", np.maximum), ("xor", np.bitwise_xor)])
        terms = x if is_inclusive else np.concatenate([np.expand_dims(first, axis), np.delete(x, -1, axis)], axis)
        self.body += f"%r, %last = vector.scan <{kind}>, %x, %first reduction_dim = {axis}, "
        self.body += f"inclusive = {str(is_inclusive).lower()} : {type_of(x)}, {type_of(first)}\n"
        self.gives("r", totals := function.accumulate(terms, axis, np.int32))
        self.gives("last", np.array(totals.take(-1, axis)))

    def arg_compare(self):
        """There are many ties, and some NaNs."""
        x, axis = self.draw(self.shape, np.float32), self.random.randrange(len(self.shape))
        x[self.generator.random(x.shape) < 0.1] = np.nan
        dtype, is_explicit = self.random.choice([np.int32, np.int64]), self.random.random() < 0.5
        self.given("x", x, True)
        best, found = (
            self.given(name, self.draw(x.sum(axis).shape, each)) for name, each in [("v", x.dtype), ("i", dtype)]
        )
        labels = (
            self.given("labels", self.draw(x.shape, dtype)) if is_explicit else np.indices(x.shape, dtype)[axis] + 5
        )
        predicate, beats = self.random.choice([("ogt", np.greater), ("olt", np.less), ("oge", np.greater_equal)])
        inputs = f"%x, %labels : {type_of(x)}, {type_of(labels)}" if is_explicit else f"%x : {type_of(x)}"
        self.body += f"""%base = arith.constant 5 : index
        %r, %at = iree_vector_ext.arg_compare dimension({axis}) ins({inputs})
          inits(%v, %i : {type_of(best)}, {type_of(found)}) {"index_base(%base : index)" * (not is_explicit)} {{
        ^bb0(%new: f32, %old: f32):
          %wins = arith.cmpf {predicate}, %new, %old : f32
          iree_vector_ext.yield %wins : i1
        }} -> {type_of(best)}, {type_of(found)}\n"""
        for value, label in zip(np.moveaxis(x, axis, 0), np.moveaxis(labels, axis, 0), strict=True):
            best, found = np.where(beats(value, best), value, best), np.where(beats(value, best), label, found)
        self.gives("r", best)
        self.gives("at", found)

    def extract(self):
        x, (position, text) = self.given("x", self.draw(self.shape), True), self.position()
        part, element = np.array(x[position]), ELEMENTS[x.dtype.name]
        self.body += f"%e = vector.extract %x[{text}] : {type_of(part) if part.ndim else element} from {type_of(x)}\n"
        self.body += f"%r = vector.broadcast %e : {type_of(part) if part.ndim else element} to {type_of(part)}\n"
        self.gives("r", part)

    def insert(self):
        x, (position, text) = self.given("x", self.draw(self.shape), True).copy(), self.position()
        x[position] = part = self.given("part", self.draw(x[position].shape, x.dtype))
        name, type_ = ("%part", type_of(part)) if part.ndim else ("%scalar", ELEMENTS[x.dtype.name])
        self.body += f"%scalar = vector.extract %part[] : {type_} from {type_of(part)}\n" * (not part.ndim)
        self.body += f"%r = vector.insert {name}, %x [{text}] : {type_} into {type_of(x)}\n"
        self.gives("r", x)

    def extract_slice(self):
        x, (starts, sizes, box) = self.given("x", self.draw(self.shape), True), self.box()
        self.body += (
            f"%r = vector.extract_strided_slice %x offsets = {starts}, sizes = {sizes}, strides = {[1] * x.ndim}"
        )
        self.body += f" : {type_of(x)} to {type_of(x[box])}\n"
        self.gives("r", x[box])

    def insert_slice(self):
        x, (starts, sizes, box) = self.given("x", self.draw(self.shape), True).copy(), self.box()
        x[box] = part = self.given("part", self.draw(sizes[sizes[0] == 1 and len(sizes) > 1 :], x.dtype))
        self.body += f"%r = vector.insert_strided_slice %part, %x offsets = {starts}, strides = {[1] * part.ndim}"
        self.body += f" : {type_of(part)} into {type_of(x)}\n"
        self.gives("r", x)

    def rows(self):
        """Distinct rows of a table for the first dimension, and a mask along the last."""
        rows = self.given("picks", self.generator.permutation(self.shape[0] + 3)[: self.shape[0]], True)
        mask, loops = (
            self.given("mask", self.generator.random(self.shape[-1]) < 0.7),
            [f"d{at}" for at in range(len(self.shape))],
        )
        self.body += f"%rows = arith.index_cast %picks : {type_of(rows)} to vector<{len(rows)}xindex>\n%c1 = arith.constant 1 : index\n"
        maps = (
            f"affine_map<({', '.join(loops)})[s] -> ({', '.join(each)})>"
            for each in (["s", *loops[1:]], loops[:1], loops[-1:])
        )
        place = f"[{', '.join(['%c1'] * len(loops))}] [%rows : vector<{len(rows)}xindex>]"
        table = self.memory("table", self.draw([size + 4 for size in self.shape], np.float32))
        box = np.ix_(rows + 1, *(np.arange(size) + 1 for size in self.shape[1:]))
        return table, box, mask, place, f"<indexing_maps = [{', '.join(maps)}]>"

    def gather(self):
        table, box, mask, place, maps = self.rows()
        self.body += f"%r = iree_vector_ext.transfer_gather %table_memory{place}, %zero, %mask {maps}"
        self.body += f" : {type_of(table, 'memref')}, {type_of(table[box])}, {type_of(mask)}\n"
        self.gives("r", np.where(mask, table[box], 0))

    def scatter(self):
        x = self.given("x", self.draw(self.shape, np.float32))
        table, box, mask, place, maps = self.rows()
        self.body += f"iree_vector_ext.transfer_scatter %x into %table_memory{place}, %mask {maps}"
        self.body += f" : {type_of(x)}, {type_of(table, 'memref')}, {type_of(mask)}\n"
        self.expected.append(table.copy())
        self.expected[0][box] = np.where(mask, x, table[box])

    def map_store(self):
        """A transpose that leaves out the first row."""
        x = self.given("x", self.draw(self.shape), True)
        out, indices = (
            self.memory("out", self.draw(self.shape[::-1], x.dtype)).copy(),
            [f"%i{at}" for at in range(x.ndim)],
        )
        self.body += f"""iree_linalg_ext.map_store %x into %out_memory {{
        ^bb0({", ".join(f"{each}: index" for each in indices)}):
          %is_on = arith.cmpi ne, %i0, %c0 : index
          iree_linalg_ext.yield {", ".join(indices[::-1])}, %is_on : {"index, " * x.ndim}i1
        }} : {type_of(x)} into {type_of(out, "memref")}\n"""
        out.T[1:] = x[1:]
        self.expected.append(out)


OPS = ["scan", "arg_compare", "extract", "insert", "extract_slice", "insert_slice", "gather", "scatter", "map_store"]
