"""Programs whose sizes and offsets are mutated: native code gives the interpreter's bytes, or the interpreter's error.

STREAMHAL_FUZZ sets the number of inputs, which is 800 by default.
"""

import os
import random
import re
import resource
from pathlib import Path

import numpy as np
import pytest
from support.dispatches import Dispatch, load, natively

from xdsl_streamhal.diagnostics import ExecutionError

SCALE = max(int(os.environ.get("STREAMHAL_FUZZ", "0")) // 800, 1)
ARENA_BYTES, SLOT_BYTES = 3 << 16, 1 << 16
ARENA = np.random.default_rng(0).integers(0, 7, ARENA_BYTES // 4, dtype=np.int32)
NUMBER = re.compile(r"#(\d+)")
MULTIPLY_ADD = "%p = arith.muli %a0, %a1 : i32\n%r = arith.addi %o0, %p : i32\nlinalg.yield %r : i32"
ADD = "%r = arith.addi %a0, %{} : i32\nlinalg.yield %r : i32"


def operand(d, *shape):
    return d.input(np.zeros(shape, np.int32))


def transposed_sum(d):
    inputs = [operand(d, 37, 70), operand(d, 70, 37)]
    return d.generic("ij", ["i, j", "j, i", "i, j"], inputs, [d.empty([37, 70], "i32")], ADD.format("a1"))


def matmul(d):
    inputs = [operand(d, 45, 33), operand(d, 70, 33)]
    return d.generic("ijk", ["i, k", "j, k", "i, j"], inputs, [d.fill([45, 70], "i32", "1")], MULTIPLY_ADD, "k")


def centred_rows(d):
    x = operand(d, 41, 70)
    sums = d.generic("ij", ["i, j", "i"], [x], [d.fill([41], "i32", "0")], ADD.format("o0"), "j")
    return d.generic("ij", ["i, j", "i", "i, j"], [x, sums], [d.empty(x.shape, "i32")], ADD.format("a1"))


def column_sums(d):
    return d.generic("ji", ["i, j", "j"], [operand(d, 130, 50)], [d.fill([50], "i32", "0")], ADD.format("o0"), "i")


def strided_convolution(d):
    inputs, maps = [operand(d, 41, 9), operand(d, 3, 9, 21)], ["w * 2 + q, c", "q, c, f", "w, f"]
    return d.generic("wfqc", maps, inputs, [d.fill([20, 21], "i32", "0")], MULTIPLY_ADD, "qc")


def depthwise_convolution(d):
    inputs, maps = [operand(d, 23, 40), operand(d, 3, 40)], ["w + q, c", "q, c", "w, c"]
    return d.generic("wcq", maps, inputs, [d.fill([21, 40], "i32", "0")], MULTIPLY_ADD, "q")


def gather(d):
    table, picks = operand(d, 7, 40), operand(d, 19)
    body = f"""%p = arith.index_cast %a0 : i32 to index
        %q = linalg.index 1 : index
        %r = tensor.extract {table}[%p, %q] : {table.type}
        linalg.yield %r : i32"""
    return d.generic("ij", ["i", "i, j"], [picks], [d.empty([19, 40], "i32")], body)


def slice_pad_insert(d):
    x, y = operand(d, 20, 40), operand(d, 23, 50)
    part = d.op([9, 17], "i32", f"tensor.extract_slice {x}[#2, #3] [#9, #17] [#2, #2] : {x.type} to {{type}}")
    d.lines.append("%nine = arith.constant 9 : i32")
    region = "{ ^bb0(%i: index, %j: index): tensor.yield %nine : i32 }"
    padded = d.op([11, 21], "i32", f"tensor.pad {part} low[#2, #1] high[#0, #3] {region} : {part.type} to {{type}}")
    where = "[#1, #4] [#11, #21] [#1, #2]"
    return d.op(y.shape, "i32", f"tensor.insert_slice {padded} into {y}{where} : {padded.type} into {{type}}")


KERNELS = [
    transposed_sum,
    matmul,
    centred_rows,
    column_sums,
    strided_convolution,
    depthwise_convolution,
    gather,
    slice_pad_insert,
]


def template(build):
    """The kernel's body and the commands around it. `#7` is a number that may be mutated. All share one buffer."""
    dispatch = Dispatch(dynamic=True)
    result = build(dispatch)
    before, ranges, whole = [], [], "!stream.resource<external>{%bytes}"
    for n, tensor in enumerate([*dispatch.inputs, result]):
        sizes, rank = (", ".join(f"#{size}" for size in tensor.shape), len(tensor.shape))
        room = ", ".join(f"#{size + 2}" for size in tensor.shape)
        type = f"!iree_tensor_ext.dispatch.tensor<readwrite:{tensor.type}>{{{room}}}"
        steps = ", ".join([*["#1"] * (rank - 1), "1"])
        part = f"offsets = [{', '.join(['#1'] * rank)}], sizes = [{sizes}], strides = [{steps}] : "
        before.append(f"%span{n} = stream.binding.subspan %binding{n}[#64] : !stream.binding -> {type}")
        ranges.append(f"rw %arena[#{n * SLOT_BYTES} for #{SLOT_BYTES}] : {whole}")
        if tensor is result:
            after = f"iree_tensor_ext.dispatch.tensor.store {tensor}, %span{n}, {part}{tensor.type} -> {type}"
        else:
            before.append(f"{tensor} = iree_tensor_ext.dispatch.tensor.load %span{n}, {part}{type} -> {tensor.type}")
    body = re.sub(r"%n(\d+)", r"#\1", "\n".join([*before, *dispatch.lines, after]))
    commands = f"""stream.cmd.dispatch @executable::@kernel(UNIFORMS) {{ {", ".join(ranges)} }}
        stream.cmd.copy %arena[#128], %arena[#256], #512 : {whole} -> {whole}
        stream.cmd.fill %pattern, %arena[#1024 for #48] : i32 -> {whole}"""
    return body, commands, len(ranges)


def numbers_of(build):
    return [int(number) for text in template(build)[:2] for number in NUMBER.findall(text)]


def program(build, constants=None):
    """The numbers are arguments of `main`, or else the given constants."""
    body, commands, bindings = template(build)
    names = iter(range(len(numbers_of(build))))
    body = NUMBER.sub(lambda _: f"%x{next(names)}", body)
    in_kernel = [f"%x{n}" for n in range(len(re.findall(r"%x\d+", body)))]
    commands = NUMBER.sub(lambda _: f"%x{next(names)}", commands)
    commands = commands.replace("UNIFORMS", f"{', '.join(in_kernel)} : {', '.join(['index'] * len(in_kernel))}")
    parameters = [f"%binding{n}: !stream.binding" for n in range(bindings)]
    parameters += [f"{name}{'_unused' if constants else ''}: index" for name in in_kernel]
    arguments = "" if constants else "".join(f", %x{n}: index" for n in range(len(numbers_of(build))))
    definitions = "\n".join(f"%x{n} = arith.constant {number} : index" for n, number in enumerate(constants or ()))
    whole, tensor = "!stream.resource<external>{%bytes}", f"tensor<{ARENA.size}xi32>"
    return f"""stream.executable private @executable {{
        stream.executable.export public @kernel
        builtin.module {{ func.func @kernel({", ".join(parameters)}) {{
        {definitions}
        {body}
        return }} }} }}
        util.func public @main(%view: !hal.buffer_view{arguments}) -> !hal.buffer_view {{
        {definitions}
        %bytes = arith.constant {ARENA_BYTES} : index
        %pattern = arith.constant 5 : i32
        %memory = stream.tensor.import %view : !hal.buffer_view -> {tensor} in {whole}
        %done = stream.cmd.execute with(%memory as %arena: {whole}) {{
        {commands}
        }} => !stream.timepoint
        %ready = stream.timepoint.await %done => %memory : {whole}
        %result = stream.tensor.export %ready : {tensor} in {whole} -> !hal.buffer_view
        util.return %result : !hal.buffer_view }}"""


def mutated(numbers, rng):
    """A change to one number mostly gives an error. One to all equal numbers mostly gives another valid program."""
    numbers = list(numbers)
    for _ in range(rng.choice([1, 1, 2, 3])):
        old = rng.choice(numbers)
        near = [old + 1, old - 1, old + 4, old - 4, old // 2, 0, 1, rng.randrange(40), SLOT_BYTES - rng.randrange(256)]
        far = [-1, -old, 2**31, 2**32 + old, 2**50, 2**61, 2**62 + old, 2**63 - 1, -(2**63), 2**64 // max(old, 3)]
        new = (rng.choice(near if rng.random() < 0.7 else far) + 2**63) % 2**64 - 2**63
        places = [place for place, number in enumerate(numbers) if number == old]
        for place in places if rng.random() < 0.6 else [rng.choice(places)]:
            numbers[place] = new
    return numbers


def outcome(main, *numbers):
    # Margins show a write just outside the buffer, which need not crash.
    memory = np.concatenate([np.full(4096, -1, np.int32), ARENA, np.full(4096, -1, np.int32)])
    try:
        result = main(memory[4096:-4096], *numbers).tobytes()
    except ExecutionError as error:
        result = str(error)
    assert (memory[:4096] == -1).all() and (memory[-4096:] == -1).all()
    return result


@pytest.fixture(autouse=True)
def little_memory():
    """A size of billions must fail, not swap."""
    statm = Path("/proc/self/statm")
    if not statm.exists():
        pytest.skip("the memory limit needs /proc")
    limits = resource.getrlimit(resource.RLIMIT_AS)
    room = int(statm.read_text().split()[0]) * resource.getpagesize() + (1 << 30)
    resource.setrlimit(resource.RLIMIT_AS, (room if limits[0] < 0 else min(room, limits[0]), limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, limits)


@pytest.mark.parametrize("build", KERNELS)
def test_sizes_and_offsets_that_come_at_run_time(build):
    native, reference = (load(program(build), mode).main for mode in ("always", "never"))
    valid, rng, ran = numbers_of(build), random.Random(build.__name__), 0
    assert natively(outcome, native, *valid) == outcome(reference, *valid) != ARENA.tobytes()
    for _ in range(100 * SCALE):
        numbers = mutated(valid, rng)
        expected = outcome(reference, *numbers)
        assert outcome(native, *numbers) == expected, numbers
        ran += isinstance(expected, bytes)
    assert 5 * SCALE < ran < 95 * SCALE


@pytest.mark.parametrize("build", KERNELS)
def test_sizes_and_offsets_that_are_constants(build):
    rng = random.Random(build.__name__)
    for _ in range(2 * SCALE):
        text = program(build, numbers := mutated(numbers_of(build), rng))
        assert outcome(load(text, "always").main) == outcome(load(text, "never").main), numbers
