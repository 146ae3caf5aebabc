"""What `--emit` prints after each step of the compiler."""

import re
import subprocess

import numpy as np
import pytest
from support.dispatches import Dispatch

import xdsl_streamhal as sh


def matmul():
    dispatch = Dispatch()
    a, b = (dispatch.input(np.ones(shape, np.float32)) for shape in ((48, 64), (64, 96)))
    zeros = dispatch.fill((48, 96), "f32", "0.0")
    operands = f"ins({a}, {b} : {a.type}, {b.type}) outs({zeros} : {{type}})"
    return dispatch.text(dispatch.op((48, 96), "f32", f"linalg.matmul {operands} -> {{type}}"))


def test_a_kernel_reads_like_its_maths():
    assert sh.load(matmul()).emit("kernel").splitlines()[-5:] == [
        "for i0 < 48, i1 < 96:",
        "  total0 = 0.0",
        "  reduce i2 < 64 in any order:",
        "    total0 = addf(total0, mulf(memory1[64*i0 + i2], memory2[96*i2 + i1]))",
        "  memory0[96*i0 + i1] = total0",
    ]


@pytest.mark.parametrize("step", ["kernel", "schedule"])
@pytest.mark.parametrize("dynamic", [False, True])
def test_shared_values_are_printed_once_and_before_their_uses(step, dynamic):
    dispatch = Dispatch(dynamic)
    x = dispatch.input(np.ones((40, 300), np.float32))
    squares = "".join(f"%s{n + 1} = arith.mulf %s{n}, %s{n} : f32\n" for n in range(40))
    x = dispatch.map([x], "f32", f"%s0 = math.sin %a0 : f32\n{squares}linalg.yield %s40 : f32")
    operands = f"ins({x} : {{type}}) outs({dispatch.empty(x.shape, 'f32')} : {{type}})"
    result = dispatch.op(x.shape, "f32", f"linalg.softmax dimension(1) {operands} -> {{type}}")
    lines, defined = sh.load(dispatch.text(result)).emit(step).splitlines(), set()
    assert 40 < len(lines) < 400
    for line in lines:
        if definition := re.match(r" *((?:(?:v|total|memory|scratch)\d+(?:, )?)+)(?: =|:)", line):
            defined.update(definition[1].split(", "))
        assert set(re.findall(r"\b(?:v|total|memory|scratch)\d+", line)) <= defined, line


@pytest.mark.parametrize("pipeline", ["", "stream-to-hal-inline"])
@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("kernel", r"require 12288 <= .*arg"),
        ("schedule", r"contraction: rows i0; columns i1; depth i2\n.*register tile"),
        ("llvm", r"; @main\n(?s:.*)define .*@streamhal_"),
        ("asm", r"# @main\n(?s:.*)streamhal_\w+:"),
    ],
)
def test_each_step(step, expected, pipeline):
    assert re.search(expected, sh.load(matmul(), pipeline).emit(step))


def test_a_kernel_without_code_is_listed_with_the_reason():
    dispatch = Dispatch()
    body = "%z = complex.create %a0, %a0 : complex<f32>\n%t = complex.tanh %z : complex<f32>\n%r = complex.re %t : complex<f32>\nlinalg.yield %r : f32"
    program = sh.load(dispatch.text(dispatch.map([dispatch.input(np.ones(3, np.float32))], "f32", body)))
    assert re.fullmatch(r"// @executable::kernel is interpreted: .*complex.*", program.emit("kernel"))
    with pytest.raises(sh.CallError, match="the steps are kernel, schedule, llvm, asm"):
        program.emit("binary")


def test_the_command_needs_no_inputs_but_the_cpu_target():
    def run(*flags):
        command = ["streamhal", "run", "-", "--emit=schedule", *flags]
        return subprocess.run(command, input=matmul(), capture_output=True, text=True, check=False)

    assert "contraction: " in run().stdout
    refused = run("--target=sim")
    assert refused.returncode == 2 and "--emit needs --target=cpu" in refused.stderr
