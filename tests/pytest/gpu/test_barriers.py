"""Distribution orders every two accesses that it cannot prove apart. `simt` reports any that it missed."""

import random

import numpy as np
import pytest
from support.kernels import kernel, lanes_1d

import xdsl_streamhal as sh

PASS = "gpu-vector-distribute"
M = "memref<512xf32>"
SIGNATURE = f"%a: {M}, %b: {M}, %n: index, %flag: i1"
CONSTANTS = "".join(f"%c{n} = arith.constant {n} : index\n" for n in (1, 2, 3, 16, 64, 128, 256))
LANES = lanes_1d(32, subgroups=2)


def doubling(source, start, target, end, name="v", type_=M, anchor=LANES):
    return f"""%{name} = vector.transfer_read {source}[{start}], %zero : {type_}, vector<64xf32>
    %{name}_l = iree_vector_ext.to_layout %{name} to layout({anchor}) : vector<64xf32>
    %{name}_s = arith.addf %{name}_l, %{name}_l : vector<64xf32>
    vector.transfer_write %{name}_s, {target}[{end}] : vector<64xf32>, {type_}
    """


def function(body, name="main"):
    text = kernel(SIGNATURE, CONSTANTS + body, (64, 1, 1), name=name)
    return text if name == "main" else text.replace("func.func", "func.func private")


def call(name, first, second):
    return f"func.call @{name}({first}, {second}, %n, %flag) : ({M}, {M}, index, i1) -> ()\n"


def loop(body, end="%c3", step="%c1", counter="%i", start="%c0"):
    return f"scf.for {counter} = {start} to {end} step {step} {{\n{body}\n}}\n"


def outputs(text, *pipeline, **options):
    program = sh.load(text, *pipeline, stats=True, **options)
    arrays = np.arange(1024, dtype=np.float32).reshape(2, 512)
    return np.array(program.outputs("main", *arrays, 1, True)), program.statistics()


def barriers(text):
    """Also holds the threads' results to those of the whole vectors."""
    found, counters = outputs(text, PASS, target="simt")
    np.testing.assert_array_equal(found, outputs(text, target="reference")[0], text)
    return counters["barriers"]


VIEW = "memref<64xf32, strided<[1], offset: ?>>"
SHIFT = doubling("%a", "%c1", "%m", "%c0")
SWAPPING = f"""%r:2 = scf.for %i = %c0 to %c3 step %c1 iter_args(%x = %a, %y = %b) -> ({M}, {M}) {{
    {doubling("%x", "%c1", "%y", "%c0")} scf.yield %y, %x : {M}, {M} }}"""
GLOBAL = f'memref.global "private" @g : {M} = dense<1.0>\n'
BUMP = f"%x = memref.load %a[%c3] : {M}\n%y = arith.addf %x, %x : f32\nmemref.store %y, %a[%c3] : {M}\n"
RACY = {
    "swapped in a loop": function(SWAPPING),
    "select": function(f"%m = arith.select %flag, %a, %b : {M}\n" + SHIFT),
    "if": function(f"%m = scf.if %flag -> {M} {{ scf.yield %a : {M} }} else {{ scf.yield %b : {M} }}\n" + SHIFT),
    "block argument": function(f"cf.br ^next(%a : {M})\n^next(%m: {M}):\n" + SHIFT),
    "result of a call": f"func.func private @same(%x: {M}) -> {M} {{ return %x : {M} }}\n"
    + function(f"%m = func.call @same(%a) : ({M}) -> {M}\n" + SHIFT),
    "one global twice": GLOBAL
    + function(
        f"%g = memref.get_global @g : {M}\n%h = memref.get_global @g : {M}\n"
        + doubling("%a", "%c0", "%g", "%c0")
        + doubling("%h", "%c1", "%b", "%c0", "w")
    ),
    "one memref as two arguments": function(doubling("%a", "%c1", "%b", "%c0"), "f") + function(call("f", "%a", "%a")),
    "two calls": function(doubling("%a", "%c1", "%b", "%c0"), "f")
    + function(call("f", "%a", "%b") + call("f", "%b", "%a")),
    "callee without anchors": function(BUMP, "f")
    + function(doubling("%a", "%c0", "%a", "%c0") + call("f", "%a", "%b")),
    "index of unknown stride": function(loop("%j = arith.muli %i, %n : index\n" + doubling("%a", "%j", "%a", "%j"))),
    "unknown step": function(loop(doubling("%a", "%i", "%a", "%i"), step="%n")),
    "inner loop": function(
        loop(loop("%k = arith.addi %i, %j : index\n" + doubling("%a", "%k", "%a", "%k"), "%c128", "%c64", "%j"))
    ),
    "moving view": function(
        loop(f"%m = memref.subview %a[%i] [64] [1] : {M} to {VIEW}\n" + doubling("%m", "%c0", "%m", "%c0", type_=VIEW))
    ),
}


@pytest.mark.parametrize("name", RACY)
def test_accesses_that_may_meet_get_a_barrier(name):
    assert barriers(RACY[name]) > 0


APART = {
    "affine index": loop("%j = affine.apply affine_map<(i) -> (i * 64 + 3)>(%i)\n" + doubling("%a", "%j", "%a", "%j")),
    "tiles of tiles": loop(
        "%end = arith.addi %i, %c128 : index\n" + loop(doubling("%a", "%j", "%a", "%j"), "%end", "%c64", "%j", "%i"),
        "%c256",
        "%c128",
    ),
    "step of whole tiles": "%step = arith.muli %n, %c64 : index\n"
    + loop(doubling("%a", "%i", "%a", "%i"), "%c256", "%step"),
    "tiles as views": loop(
        f"%m = memref.subview %a[%i] [64] [1] : {M} to {VIEW}\n" + doubling("%m", "%c0", "%m", "%c0", type_=VIEW),
        "%c256",
        "%c64",
    ),
    "beyond a loop": loop(doubling("%a", "%i", "%a", "%i"), "%c256", "%c64") + doubling("%a", "%c256", "%b", "%c0"),
}


@pytest.mark.parametrize("name", APART)
def test_accesses_that_are_proved_apart_get_none(name):
    assert barriers(function(APART[name])) == 0


FIRST_THREAD = "%t = gpu.thread_id x\n%first = arith.cmpi eq, %t, %c0 : index\n"


def test_code_for_one_thread_is_ordered_against_distributed_code():
    text = function(doubling("%a", "%c0", "%a", "%c0") + FIRST_THREAD + f"scf.if %first {{\n{BUMP}}}")
    found, counters = outputs(text, PASS, target="simt")
    assert found[0, :5].tolist() == [0, 2, 4, 12, 8] and counters["barriers"] == 1


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (function(FIRST_THREAD + f"scf.if %first {{\n{doubling('%a', '%c1', '%a', '%c0')}}}"), "not all threads"),
        (function(doubling("%a", "%c0", "%b", "%c0") + f"linalg.add ins(%a, %b : {M}, {M}) outs(%b : {M})"), "repeat"),
        (function(f"%own = memref.alloca() : {M}\n%m = arith.select %flag, %own, %b : {M}\n" + SHIFT), "own copy"),
        (
            function(doubling("%a", "%c0", "%b", "%c0"), "f")
            + function(f"%own = memref.alloca() : {M}\n" + call("f", "%a", "%own")),
            "own copy",
        ),
    ],
    ids=["divergent", "linalg", "maybe private", "private argument"],
)
def test_what_no_barrier_can_order_is_refused(text, reason):
    with pytest.raises(sh.PassError, match=f"cannot distribute .*{reason}"):
        sh.transform(text, PASS)


def random_body(generator, names, memories, indices, depth):
    """All indices stay within 0 to 256."""
    text = ""
    for _ in range(generator.randint(1, 3)):
        name, kind = f"v{next(names)}", generator.choice(["copy", "copy", "index", "select", "loop"][: 4 + (depth > 0)])
        first, second = generator.choices(memories, k=2)
        start, end = generator.choices(indices, k=2)
        if kind == "copy":
            anchor = generator.choice([LANES, LANES, lanes_1d(16, 4), lanes_1d(1, 64)])
            text += doubling(first, start, second, generator.choice([start, end]), name, anchor=anchor)
        elif kind == "index":
            text += f"%{name} = arith.{generator.choice(['minui', 'maxui'])} {start}, {end} : index\n"
            indices = [*indices, f"%{name}"]
        elif kind == "select":
            text += f"%{name} = arith.select %flag, {first}, {second} : {M}\n"
            memories = [*memories, f"%{name}"]
        else:
            bounds = generator.choice([("%c3", "%c1"), ("%c128", "%c64"), ("%c256", "%c128"), ("%c2", "%n")])
            body = random_body(generator, names, memories, [*indices, *[f"%{name}"] * 4], depth - 1)
            text += loop(body, *bounds, f"%{name}")
    return text


def test_random_kernels_have_no_race():
    counts = []
    for seed in range(80):
        body = random_body(random.Random(seed), iter(range(999)), ["%a", "%b"], ["%c0", "%c1", "%c64", "%n"], 2)
        counts.append(barriers(function(body + doubling("%a", "%c256", "%b", "%c256", "last"))))
    assert min(counts) == 0 < max(counts)
