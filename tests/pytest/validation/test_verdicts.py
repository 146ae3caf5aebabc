"""`validate` tells apart programs that differ, and only those."""

import shlex
from dataclasses import replace

import numpy as np
import pytest
from xdsl.passes import ModulePass

import xdsl_streamhal as sh
from xdsl_streamhal.cli import main
from xdsl_streamhal.data.draws import FLOATS, INTEGERS, Draw


def function(arguments, result, *lines, name="main"):
    body = "\n".join(lines).replace("RETURN", f"return %r : {result}")
    return f"func.func @{name}({arguments}) -> {result} {{\n{body}\n}}\n"


def with_constant(type_, constant, *lines):
    tensor = f"tensor<8x{type_}>"
    steps = [f"{line} : {tensor}" for line in (f"%c = arith.constant dense<{constant}>", *lines)]
    return function(f"%x: {tensor}", tensor, *steps, "RETURN")


def differ(text, old, new, **options):
    assert old in text
    culprit = sh.validate([text, text.replace(old, new)], **options).culprit
    return culprit is not None and culprit.status == "differs"


SHIFTED_LOG = with_constant("f32", "2.0", "%d = arith.subf %x, %c", "%r = math.log %d")
TOKEN_TEST = function("%x: i32", "i1", "%c = arith.constant 50256 : i32", "%r = arith.cmpi eq, %x, %c : i32", "RETURN")
LOOKUP = function(
    "%t: tensor<100xf32>, %i: tensor<16xi32>",
    "tensor<16xf32>",
    "%last = arith.constant 999 : i32",
    "%e = tensor.empty() : tensor<16xf32>",
    "%r = linalg.map ins(%i : tensor<16xi32>) outs(%e : tensor<16xf32>) (%k: i32, %o: f32) {",
    "%wide = arith.cmpi sgt, %k, %last : i32",
    "%m = arith.remui %k, %last : i32",
    "%at = arith.index_cast %m : i32 to index",
    "%v = tensor.extract %t[%at] : tensor<100xf32>",
    "linalg.yield %v : f32 }",
    "RETURN",
)
PRODUCT = function(
    "%a: tensor<?x?xf32>, %b: tensor<?x?xf32>, %c: tensor<?x?xf32>",
    "index",
    "%m = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x?xf32>) outs(%c : tensor<?x?xf32>) -> tensor<?x?xf32>",
    "%axis = arith.constant 0 : index",
    "%r = tensor.dim %m, %axis : tensor<?x?xf32>",
    "RETURN",
)


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        (SHIFTED_LOG, "math.log", "math.sqrt"),
        (SHIFTED_LOG.replace("2.0", "5000.0"), "math.log", "math.sqrt"),
        (with_constant("f32", "5.0e-6", "%r = arith.mulf %x, %c"), "5.0e-6", "0.0"),
        (with_constant("f32", "1.0e-30", "%r = arith.mulf %x, %c"), "1.0e-30", "1.001e-30"),
        (with_constant("f64", "3.0", "%r = arith.mulf %x, %c"), "3.0", "3.000000001"),
        (with_constant("f16", "3.0", "%r = arith.mulf %x, %c"), "3.0", "3.1"),
        (with_constant("f32", "6.0", "%r = arith.minimumf %x, %c"), "6.0", "7.0"),
        (with_constant("f32", "0.0", "%r = math.round %x"), "math.round", "math.roundeven"),
        (with_constant("i32", "3", "%r = arith.divsi %x, %c"), "divsi", "divui"),
        (with_constant("i32", "3", "%r = arith.divsi %c, %x"), "divsi", "floordivsi"),
        (with_constant("i64", "1099511627776", "%r = arith.minsi %x, %c"), "1099511627776", "1099511627777"),
        (with_constant("f32", "1000.0", "%r = arith.minimumf %x, %c"), "1000.0", "2000.0"),
        (with_constant("f16", "-5000.0", "%r = arith.maximumf %x, %c"), "5000.0", "6000.0"),
        (TOKEN_TEST, "50256", "50257"),
        (TOKEN_TEST.replace("cmpi eq", "cmpi sge"), "sge", "sgt"),
        (LOOKUP, "999", "64"),
        (PRODUCT, "constant 0", "constant 1"),
    ],
)
def test_programs_that_differ_are_told_apart(text, old, new):
    assert differ(text, old, new)
    assert sh.validate([text, text])


def test_an_index_that_the_reference_refuses_is_drawn_again():
    assert sh.validate([LOOKUP, LOOKUP.replace("999", "100")])


def test_a_trip_count_is_not_drawn_from_the_whole_range():
    loop = function(
        "%n: i32",
        "i32",
        "%one = arith.constant 1 : i32",
        "%r = scf.for %i = %one to %n step %one iter_args(%s = %n) -> i32 : i32 {",
        "%t = arith.addi %s, %i : i32",
        "scf.yield %t : i32 }",
        "RETURN",
    )
    assert differ(loop, "%s, %i", "%s, %one")


def test_a_stage_that_never_ends():
    loop = function(
        "%x: i32",
        "i32",
        "%one = arith.constant 1 : i32",
        "%r = scf.while (%i = %x) : (i32) -> i32 {",
        "%go = arith.cmpi slt, %i, %i : i32",
        "scf.condition(%go) %i : i32",
        "} do { ^bb0(%j: i32): scf.yield %j : i32 }",
        "RETURN",
    )
    assert "does not end" in sh.validate([loop, loop.replace("slt", "sle")]).culprit.diagnostics[0].message


def sums(type_, length):
    """In one op, which may take any order, and in a loop."""
    arguments = f"%x: tensor<{length}x{type_}>"
    whole = function(
        arguments,
        type_,
        f"%z = arith.constant dense<0.0> : tensor<{type_}>",
        f"%s = linalg.reduce {{arith.addf}} ins(%x : tensor<{length}x{type_}>) outs(%z : tensor<{type_}>) dimensions = [0]",
        f"%r = tensor.extract %s[] : tensor<{type_}>",
        "RETURN",
    )
    loop = function(
        arguments,
        type_,
        *(f"%c{each} = arith.constant {each} : index" for each in (0, 1, length)),
        f"%z = arith.constant 0.0 : {type_}",
        f"%r = scf.for %i = %c0 to %c{length} step %c1 iter_args(%s = %z) -> {type_} {{",
        f"%v = tensor.extract %x[%i] : tensor<{length}x{type_}>",
        f"%t = arith.addf %s, %v : {type_}",
        f"scf.yield %t : {type_} }}",
        "RETURN",
    )
    return whole, loop


@pytest.mark.parametrize(("type_", "length"), [("f16", 300), ("bf16", 700), ("f32", 300)])
def test_the_order_of_a_sum_is_no_difference_but_a_lost_half_is(type_, length):
    whole, loop = sums(type_, length)
    assert sh.validate([whole, loop]) and sh.validate([loop, whole])
    assert not sh.validate([whole, loop.replace(f"constant {length}", f"constant {length // 2}")])


def test_a_given_tolerance_holds():
    assert not sh.validate(sums("f16", 300), rtol=0, atol=0)
    assert not differ(with_constant("f32", "3.0", "%r = arith.mulf %x, %c"), "3.0", "3.1", rtol=0.1)


def test_rounding_noise_around_zero_is_no_difference():
    text = with_constant("f32", "3.0", "%t = arith.divf %x, %c", "%u = arith.mulf %t, %c", "%r = arith.subf %u, %x")
    assert sh.validate([text, text.replace("subf %u, %x", "subf %x, %x")])


def test_every_public_function_is_compared():
    text = SHIFTED_LOG + with_constant("f32", "2.0", "%r = arith.mulf %x, %c").replace("@main", "@decode")
    assert differ(text, "mulf", "addf")
    assert differ(text, "mulf", "addf", inputs=[np.full(8, 3, np.float32)])
    assert not differ(text, "mulf", "addf", function="main")
    assert sh.validate([text, SHIFTED_LOG]).culprit.status == "signature"


STATE = """
util.global private mutable @total = 0.0 : f32
util.func public @read() -> f32 {
  %t = util.global.load @total : f32
  util.return %t : f32
}
util.func public @add(%x: f32) {
  %t = util.global.load @total : f32
  %s = arith.addf %t, %x : f32
  util.global.store %s, @total : f32
  util.return
}"""


@pytest.mark.parametrize("options", [{}, {"inputs": [1.0]}])
def test_state_that_a_later_call_sees(options):
    text = STATE.replace("@add", "@main")
    assert differ(text, "addf %t, %x", "addf %x, %x", **options)
    assert sh.validate([text, text], **options).verdict == "no difference: 2 stages agree"


def test_state_that_goes_wrong_only_after_a_few_calls():
    counter = "util.global private mutable @count = 0 : i32\n" + function(
        "",
        "i32",
        "%r = util.global.load @count : i32",
        "%one = arith.constant 1 : i32",
        "%next = arith.addi %r, %one : i32",
        "util.global.store %next, @count : i32",
        "RETURN",
    )
    assert differ(counter, "addi", "ori")


def test_a_global_of_another_dialect():
    facts = 'addr_space = 0 : i32, global_type = i32, linkage = #llvm.linkage<"internal">, sym_name = "g"'
    assert differ(f'"llvm.mlir.global"() <{{{facts}}}> ({{}}) : () -> ()\n{SHIFTED_LOG}', "math.log", "math.sqrt")


FILL = """
util.func public @main(%storage: TYPE) {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %value = arith.constant 7 : i32
  %0 = stream.tensor.import %storage : TYPE -> tensor<2xi32> in !stream.resource<external>{%c8}
  %1 = stream.cmd.execute with(%0 as %a: !stream.resource<external>{%c8}) {
    stream.cmd.fill %value, %a[%c0 for %c8] : i32 -> !stream.resource<external>{%c8}
  } => !stream.timepoint
  %2 = stream.timepoint.await %1 => %0 : !stream.resource<external>{%c8}
  util.return
}"""


@pytest.mark.parametrize("type_", ["!hal.buffer", "!hal.buffer_view"])
def test_written_arguments(type_):
    text = FILL.replace("TYPE", type_)
    assert differ(text, "7 : i32", "8 : i32")
    assert differ(text, "stream.cmd.fill", "// stream.cmd.fill")
    assert sh.validate(text, "stream-to-hal-inline")


@pytest.mark.parametrize(("type_", "zero"), [("f32", "0.0"), ("i32", "0"), ("i1", "0"), ("bf16", "0.0")])
def test_a_lost_fill_differs_and_a_new_one_does_not(type_, zero):
    long, short = f"tensor<10x{type_}>", f"tensor<8x{type_}>"
    filled, empty = (
        function(
            f"%x: {short}",
            long,
            f"%e = {start} : {long}",
            f"%r = tensor.insert_slice %x into %e[0][8][1] : {short} into {long}",
            "RETURN",
        )
        for start in (f"arith.constant dense<{zero}>", "tensor.empty()")
    )
    lost, added = sh.validate([filled, empty]), sh.validate([empty, filled])
    assert lost.culprit.status == "differs" and "never written" in repr(lost)
    assert added and "never written" in added.verdict
    assert differ(empty, "%e[0]", "%e[1]")


def test_a_lost_store_of_zero_differs():
    text = function(
        "%x: f32",
        "f32",
        "%m = memref.alloc() : memref<f32>",
        "%zero = arith.constant 0.0 : f32",
        "memref.store %zero, %m[] : memref<f32>",
        "%old = memref.load %m[] : memref<f32>",
        "%r = arith.addf %old, %x : f32",
        "RETURN",
    )
    assert differ(text, "memref.store", "// memref.store")


def test_the_verdict_says_what_went_unchecked():
    nan = with_constant("f32", "0x7FC00000", "%r = arith.addf %x, %c")
    assert not sh.validate([nan, nan]) and "NaN" in sh.validate([nan, nan]).verdict
    unknown = 'func.func @other() {\n"test.op"() : () -> ()\nreturn\n}\n'
    report = sh.validate([SHIFTED_LOG + nan.replace("@main", "@nan") + unknown] * 2)
    assert (
        report and "@other (cannot run 'test.op')" in report.verdict and "@nan, which was always NaN" in report.verdict
    )


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [
        ("subf", "subi", "invalid"),
        ("%x, %c", "%x, %gone", "invalid"),
        ("8x", "4x", "signature"),
        ("f32", "f16", "signature"),
    ],
)
def test_broken_stages_fail_in_files_and_in_logs(old, new, status):
    dumps = [f"module {{\n{each}}}\n" for each in (SHIFTED_LOG, SHIFTED_LOG.replace(old, new))]
    log = "".join(f"// -----// IR Dump After Pass (pass-{n}) //----- //\n{each}" for n, each in enumerate(dumps))
    assert sh.validate(dumps).culprit.status == sh.validate(log).culprit.status == status


def test_the_name_of_a_resource_is_no_unknown_op():
    weights = '{-#\ndialect_resources: { builtin: {\n  torch_tensor_1_torch.float32: "0x0400000000000000"\n} }\n#-}'
    texts = [each + weights for each in (SHIFTED_LOG, SHIFTED_LOG.replace("subf", "subi"))]
    assert sh.validate(texts).culprit.status == "invalid"


def test_unknown_ops_are_skipped_and_blamed_as_a_range(tmp_path):
    texts = {"a": SHIFTED_LOG, "b": SHIFTED_LOG.replace("math.log", "toy.log"), "c": SHIFTED_LOG.replace("log", "exp")}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    a, b, c = (str(tmp_path / name) for name in texts)
    assert sh.validate([a, a, b]).verdict == f"no difference: 2 stages agree; not checked: 1 stage from {b} on"
    report = sh.validate([a, b, c])
    assert [each.label for each in report.suspects] == [b, c] and f"from {b} to {c}" in report.verdict


def test_an_exception_in_a_users_pass_keeps_its_traceback():
    class Clumsy(ModulePass):
        name = "clumsy"

        def apply(self, ctx, op):
            return op.no_such_field

    report = sh.validate(SHIFTED_LOG, Clumsy())
    assert report.verdict == "the pass fails: clumsy"
    assert __file__ in repr(report) and "return op.no_such_field" in repr(report)


def test_the_commands_reproduce_a_later_draw(tmp_path, capsys):
    paths = [tmp_path / "a.mlir", tmp_path / "b.mlir"]
    for path, text in zip(paths, [PRODUCT, PRODUCT.replace("constant 0", "constant 1")], strict=True):
        path.write_text(text)
    printed = set()
    for command in sh.validate(paths).reproduce:
        assert main(shlex.split(command)[1:]) == 0
        printed.add(capsys.readouterr().out)
    assert len(printed) == 2


def test_a_draw_survives_being_printed():
    random = np.random.default_rng(0)
    for _ in range(200):
        ranges = tuple(map(str, random.choice([*INTEGERS, "small", "17"], random.integers(3))))
        draw = Draw(int(random.integers(99)), str(random.choice([*FLOATS])), ranges, (3, 0)[: random.integers(3)])
        draw = replace(draw, thresholds=(-7, 1e-05, 6.0)[: random.integers(4)])
        assert repr(Draw.parse(str(draw))) == repr(draw)
    for text in ("", "-1", "0:huge", "0:unit:0", "0:unit::-2", "0:unit::::", "0:unit:::nan"):
        with pytest.raises(ValueError):
            Draw.parse(text)


def test_split_input_file(tmp_path, capsys):
    parts = [SHIFTED_LOG, "func.func private @declared()\n", PRODUCT]
    (good := tmp_path / "good.mlir").write_text("// -----\n".join(parts))
    (bad := tmp_path / "bad.mlir").write_text(good.read_text().replace("constant 0 :", "constant 1 :"))
    assert main(["validate", "--split-input-file", str(good), "-p", "cse"]) == 0
    assert capsys.readouterr().out.splitlines()[-1] == "no difference in 2 of 3 parts; not checked: the parts at line 7"
    assert main(["validate", "--split-input-file", str(good), str(bad)]) == 1
    assert capsys.readouterr().out.splitlines()[-1].startswith("the parts at line 9 fail")
