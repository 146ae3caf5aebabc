"""Logs whose dumps are parts of the module, come from several threads, or are too many to run."""

import gzip
import io
import lzma
import random
import tarfile
import textwrap

import numpy as np
import pytest
from support.logs import holding, log_of
from support.streams import line_of

import xdsl_streamhal as sh
from xdsl_streamhal.cli import main
from xdsl_streamhal.validation import log_search, stages_of

VECTOR = "tensor<4xf32>"
X = np.array([1, 2, 3, 4], np.float32)


def function(name, *ops, visibility="public"):
    return holding(f"util.func {visibility} @{name}(%x: {VECTOR}) -> {VECTOR}", *ops, f"util.return %y : {VECTOR}")


def helper(op="addf", name="%t"):
    ops = f"{name} = math.absf %x : {VECTOR}", f"%y = arith.{op} %x, {name} : {VECTOR}"
    return function("helper", *ops, visibility="private")


def initializer(name, number):
    constant = f"%c = arith.constant dense<{number}> : {VECTOR}"
    return holding("util.initializer", constant, f"util.global.store %c, @{name} : {VECTOR}", "util.return")


MAIN = function(
    "main",
    *(f"%{each} = util.global.load @{each} : {VECTOR}" for each in "ab"),
    f"%h = util.call @helper(%x) : ({VECTOR}) -> {VECTOR}",
    f"%p = arith.mulf %h, %a : {VECTOR}",
    f"%y = arith.addf %p, %b : {VECTOR}",
)
GLOBALS = [f"util.global private @{each} : {VECTOR}" for each in "ab"]
MODULE = holding("module", *GLOBALS, initializer("a", "2.0"), initializer("b", "5.0"), helper(), MAIN)


def statuses(report):
    return [str(each.status) for each in report.stages]


def test_functions_and_initializers_find_their_place():
    parts = [helper(name="%u"), initializer("b", "5.00"), initializer("a", "2.00"), MAIN]
    report = sh.validate(log_of(MODULE, *parts), inputs=[X], expected_outputs=[(X + abs(X)) * 2 + 5])
    assert report and statuses(report) == ["reference", "equal", "equal", "equal", "unchanged"]
    assert sh.validate(log_of(MODULE, *parts, initializer("b", "2.0"), MAIN)).culprit.label.startswith("pass-5 ")


@pytest.mark.parametrize("seed", range(4))
def test_bisection_names_the_first_wrong_dump_in_few_runs(seed):
    wrong = random.Random(seed).randrange(1, 200)
    dumps = [helper("subf" if number >= wrong else "addf", f"%t{number}") for number in range(1, 200)]
    report = sh.validate(log_of(MODULE, *dumps), inputs=[X])
    assert report.verdict.startswith(f"the results differ after pass-{wrong} ")
    assert statuses(report).count("equal") < 10


def test_a_fault_that_a_later_pass_undoes_is_found():
    report = sh.validate(log_of(MODULE, helper(name="%u"), helper("subf"), helper(name="%v")))
    assert report.culprit.label.startswith("pass-2 ")


def test_a_long_log_says_what_it_left_out(monkeypatch):
    monkeypatch.setattr("xdsl_streamhal.validation.search.EFFORT", log_search.EFFORT // 3000)
    log = log_of(MODULE, *(helper(name=f"%t{number}") for number in range(30)))
    report = sh.validate(log, inputs=[X])
    assert report and f"{statuses(report).count('untried')} stages left out" in report.verdict
    assert statuses(sh.validate(log, inputs=[X], all_stages=True)) == ["reference", *["equal"] * 30]


def test_the_first_value_that_differs_and_its_line():
    log = log_of(MODULE, helper(name="%u"), helper("subf"))
    *_, value, origin = sh.validate(log, inputs=[X]).culprit.diagnostics
    assert "first: [0] is 0.0, expected 2.0; worst: [3] is 0.0, expected 8.0" in value.message
    assert value.place.line == line_of(log, "arith.subf")
    assert origin.place.line == line_of(log, "arith.addf %x, %t")


def test_aliases_and_resources_reach_the_dump_of_a_function():
    blob = (np.uint32(4).tobytes() + X.tobytes()).hex()
    body = f"%w = arith.constant dense_resource<w> : {VECTOR}", f"%y = arith.mulf %x, %w {{m = #map}} : {VECTOR}"
    resources = f'{{-#\n  dialect_resources: {{\n    builtin: {{\n      w: "0x{blob}"\n    }}\n  }}\n#-}}'
    whole = f"#map = affine_map<(d0) -> (d0)>\n{holding('module', function('main', *body))}\n\n{resources}"
    alone = function("main", *body).replace("#map", "affine_map<(d0) -> (d0)>")
    report = sh.validate(log_of(whole, alone, alone.replace("mulf", "addf")), inputs=[X], expected_outputs=[X * X])
    assert statuses(report) == ["reference", "unchanged", "differs"]


def test_a_dump_that_another_thread_interrupts():
    header = "// -----// IR Dump After Pass: interrupted //----- //\n"
    log = log_of(MODULE) + header + log_of(MAIN) + helper("subf") + "\n\n"
    assert sh.validate(log).culprit.label == f"interrupted (line {line_of(log, 'interrupted')})"


def test_a_function_that_fits_nowhere_is_skipped():
    report = sh.validate(log_of(MODULE, helper("subf").replace("@helper", "@other"), helper(name="%u")))
    assert report and statuses(report) == ["reference", "skipped", "equal"]


def test_a_part_after_the_module_has_become_empty():
    assert sh.validate(log_of(MODULE, "module {\n}", helper())).culprit.status == "signature"


def test_stages_keep_their_text():
    stages = stages_of(log_of(MODULE, helper("subf")))
    assert [each.text() for each in stages] == [MODULE, MODULE.replace("addf %x", "subf %x")]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: b"$ iree-compile caf\xe9.mlir\n" + text.replace("Pass:", "\x1b[1mPass\x1b[0m:").encode(),
    ],
)
def test_logs_as_they_get_saved(tmp_path, monkeypatch, saved):
    monkeypatch.setattr("xdsl_streamhal.sources._BLOCK_CHARACTERS", 1000)
    (path := tmp_path / "log").write_bytes(saved(log_of(MODULE, helper(name="%u"), helper("subf"), MAIN)))
    assert sh.validate(path).culprit.label.startswith("pass-2 ")


def test_a_log_that_is_cut_off_says_so(tmp_path, capsys):
    log = log_of(MODULE, helper(name="%u"), last := MODULE.replace("%t", "%v"))
    start = log.rindex(last)
    for end in random.Random(0).sample(range(start + 1, start + len(last) - 1), 12):
        (tmp_path / "log").write_text(log[:end])
        assert main(["validate", str(tmp_path / "log"), "--input=4xf32=1"]) == 1
        assert f"log:{line_of(log, 'pass-2')}:1: error: the log is cut off" in capsys.readouterr().err
    assert sh.validate(log[:-30].replace("addf %x, %u", "subf %x, %u")).culprit.label.startswith("pass-1 ")


def test_a_log_that_is_cut_off_in_its_first_dump():
    assert sh.validate(log_of(MODULE)[:-60]).verdict.startswith("the log is cut off in the dump of pass-0")


def as_tar(text):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        (member := tarfile.TarInfo("passes.log")).size = len(text)
        archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (lambda text: textwrap.indent(text, "2026-01-05T10:00:00.0000000Z ").encode(), "1:30: error: the lines of"),
        (lambda text: lzma.compress(text.encode()), "unpack it first"),
        (as_tar, "unpack it first"),
    ],
)
def test_logs_that_need_a_hand_say_which(tmp_path, saved, message):
    (path := tmp_path / "log").write_bytes(saved(log_of(MODULE, helper(name="%u"), helper("subf"), MAIN)))
    with pytest.raises(sh.IRError, match=message):
        sh.validate(path)


def test_no_pass_is_blamed_for_lines_that_were_cut():
    dump = MODULE.replace(f"dense<5.0> : {VECTOR}", 'dense<"0x0000')
    report = sh.validate(log_of(MODULE, dump, MODULE.replace("%t", "%u")), inputs=[X])
    assert statuses(report) == ["reference", "skipped", "equal"] and "cut or wrapped?" in report.table()
    assert sh.validate(log_of(MODULE, MODULE.replace("%x, %t", "%x, %gone"))).culprit.status == "invalid"


def test_modules_nested_without_end():
    lines = [" " * 2 * depth + "module {" for depth in range(1200)]
    dump = "\n".join([*lines, *(each.replace("module {", "}") for each in reversed(lines))])
    assert "nested more than 64 deep" in sh.validate(log_of(dump, dump)).verdict


def test_a_folder_that_has_been_on_a_mac(tmp_path):
    for name, text in {"m.1.input.mlir": MODULE, "m.2.abi.mlir": MODULE.replace("addf %x", "subf %x")}.items():
        (tmp_path / name).write_text(text)
        (tmp_path / f"._{name}").write_bytes(b"\0\5\26\7")
    assert sh.validate(tmp_path).culprit.label.endswith("m.2.abi.mlir")


def with_aliases(first, step, count, use):
    aliases = [f"#a0 = {first}", *(f"#a{n + 1} = {step.replace('#', f'#a{n}')}" for n in range(count))]
    return "\n".join([*aliases, MODULE.replace(f"absf %x : {VECTOR}", use.replace("#", f"#a{count}"))])


@pytest.mark.parametrize(("step", "count", "message"), [("[#, #]", 60, "too much text"), ("[#]", 2000, "nested")])
def test_aliases_past_the_limits_are_refused(step, count, message):
    dump = with_aliases("1", step, count, f"absf %x {{note = #}} : {VECTOR}")
    with pytest.raises(sh.IRError, match=rf":1:1: error: .*{message}"):
        sh.validate(log_of(dump, MODULE))


@pytest.mark.parametrize("count", [60, 2000])
def test_locations_may_share_their_parts_without_end(count):
    dump = with_aliases('loc("a.py":1:1)', "loc(callsite(# at #))", count, f"absf %x : {VECTOR} loc(#)")
    assert sh.validate(log_of(dump, helper("subf")), inputs=[X]).culprit.label.startswith("pass-1 ")


def test_a_pass_that_failed():
    log = log_of(MODULE, helper(name="%u"), MAIN).replace("Pass: pass-2", "Pass Failed: pass-2")
    assert sh.validate(log).verdict.startswith("the pass fails: pass-2")


def test_an_expected_output_that_was_not_compared_is_no_agreement():
    lists = """util.func public @main() -> !util.list<i32> {
      %c1 = arith.constant 1 : index
      %list = util.list.create %c1 : !util.list<i32>
      util.return %list : !util.list<i32>
    }"""
    with pytest.raises(sh.CallError, match="output 0 of @main is a list"):
        sh.validate(lists, expected_outputs=[5])
    unwritten = (
        "func.func @main() -> tensor<2xf32> {\n%0 = tensor.empty() : tensor<2xf32>\nreturn %0 : tensor<2xf32>\n}"
    )
    assert "; not checked: output 0 of @main" in sh.validate(unwritten, expected_outputs=[[2, 4]]).verdict


def test_an_edited_dump_with_its_header_is_not_cut_off():
    text = "// -----// IR Dump After CSE (cse) //----- //\nfunc.func @main(%x: i32) -> i32 {\n  return %x : i32 }\n// A note.\n"
    assert sh.validate(text, inputs=[3], expected_outputs=[3])


def test_expected_outputs():
    report = sh.validate(MODULE, "cse", inputs=[X], expected_outputs=[[9, 13, 17, 0]])
    assert report.verdict == "the results differ from the expected outputs already at input"
    assert "[3] is 21.0, expected 0.0" in str(report)
    alone = sh.validate(MODULE, inputs=[X], expected_outputs=[[9, 13, 17, 21]])
    assert alone and alone.verdict == "no difference from the expected outputs"
    assert not sh.validate(MODULE, inputs=[X], expected_outputs=[None])
    with pytest.raises(sh.CallError, match="need all inputs"):
        sh.validate(MODULE, "cse", expected_outputs=[X])
    with pytest.raises(sh.CallError, match="has 1 output, but 2"):
        sh.validate(MODULE, "cse", inputs=[X], expected_outputs=[X, X])


def test_a_result_that_was_undefined_from_the_start_is_no_hazard():
    header = f"util.func public @main() -> {VECTOR}"
    resource = "!stream.resource<external>{%size}"
    tensors = holding(header, f"%y = tensor.empty() : {VECTOR}", f"util.return %y : {VECTOR}")
    stream = holding(
        header,
        "%size = arith.constant 16 : index",
        f"%memory = stream.resource.alloc uninitialized : {resource}",
        f"%view = stream.tensor.export %memory : {VECTOR} in {resource} -> !hal.buffer_view",
        "util.return %view : !hal.buffer_view",
    ).replace(header, "util.func public @main() -> !hal.buffer_view")
    assert sh.validate([tensors, stream]).culprit is None
    filled = tensors.replace("tensor.empty()", "arith.constant dense<1.0>")
    assert sh.validate([filled, stream]).culprit.status == "hazard"
