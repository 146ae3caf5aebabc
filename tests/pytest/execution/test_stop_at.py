"""`stop_at`: the first op that makes a NaN or an infinity."""

import numpy as np
import pytest

import xdsl_streamhal as sh
from xdsl_streamhal.cli import main

T = "tensor<4xf32>"
CHAIN = f"""func.func @main(%x: {T}, %y: {T}) -> {T} {{
  %sum = arith.addf %x, %y : {T}
  %log = math.log %sum : {T}
  %r = arith.subf %log, %log : {T}
  return %r : {T}
}}"""
GUARDED = f"""func.func @main(%x: {T}) -> {T} {{
  %zero = arith.constant 0.0 : f32
  %lowest = arith.constant 0xFF800000 : f32
  %r = linalg.map ins(%x : {T}) outs(%x : {T}) (%a: f32, %o: f32) {{
    %is = arith.cmpf ogt, %a, %zero : f32
    %v = scf.if %is -> f32 {{
      %log = math.log %a : f32
      scf.yield %log : f32
    }} else {{
      scf.yield %lowest : f32
    }}
    linalg.yield %v : f32
  }}
  return %r : {T}
}}"""


def floats(*values):
    return np.array(values, np.float32)


def stop(program, *inputs):
    with pytest.raises(sh.ExecutionError) as error:
        program.main(*inputs)
    first = error.value.diagnostics[0]
    return first.place.line, first.message


@pytest.mark.parametrize(
    ("pipeline", "target"),
    [
        ("", "cpu"),
        ("tensor-to-flow,flow-to-stream", "sim"),
        ("tensor-to-flow,flow-to-stream,stream-to-hal-inline", "cpu"),
    ],
)
def test_the_maker_is_named_at_every_level(pipeline, target):
    nan, both = (sh.load(CHAIN, pipeline, target, stop_at=each) for each in ("nan", "nonfinite"))
    ones = floats(1, 1, 1, 1)
    line, message = stop(nan, floats(1, 2, -4, 3), ones)
    assert line == 3 and message.startswith("'math.log' makes a NaN from f32=-3")
    assert stop(nan, floats(1, -1, 2, 3), ones)[0] == 4
    line, message = stop(both, floats(1, -1, 2, 3), ones)
    assert line == 3 and "an infinity from f32=0" in message
    np.testing.assert_array_equal(both.main(floats(np.nan, 1, 2, 3), ones), [np.nan, 0, 0, 0])


def test_a_nan_that_came_in_does_not_hide_a_new_one():
    _, message = stop(sh.load(CHAIN, stop_at="nan"), floats(np.nan, 1, -5, 1), floats(0, 0, 0, 0))
    assert message.endswith("at [2], in 1 of 4 elements")


def test_constants_and_branches_that_are_not_taken_make_nothing():
    result = sh.load(GUARDED, stop_at="nonfinite").main(floats(1, -1, 0, 1))
    np.testing.assert_array_equal(result, [0, -np.inf, -np.inf, 0])


@pytest.mark.parametrize("kind", ["tensor", "memref"])
def test_a_sum_that_overflows(kind):
    type_ = f"{kind}<2x2xf16>"
    matmul = f"linalg.matmul ins(%x, %x : {type_}, {type_}) outs(%o : {type_})"
    body = f"%r = {matmul} -> {type_}\n return %r : {type_}" if kind == "tensor" else f"{matmul}\n return"
    text = f"func.func @main(%x: {type_}, %o: {type_}) {f'-> {type_}' * (kind == 'tensor')} {{\n{body}\n}}"
    line, message = stop(sh.load(text, stop_at="nonfinite"), np.full((2, 2), 200, np.float16), np.zeros((2, 2), "f2"))
    assert line == 2 and "an infinity" in message


def test_on_the_command_line(tmp_path, capsys):
    (path := tmp_path / "a.mlir").write_text(CHAIN)
    words = ["run", str(path), "--input=4xf32=-2", "--input=4xf32=1"]
    assert main(words) == 0
    assert main([*words, "--stop-at=nan"]) == 1
    assert "a.mlir:3:" in capsys.readouterr().err
    with pytest.raises(sh.CallError, match="cannot stop at 'zero'"):
        sh.load(CHAIN, stop_at="zero")
