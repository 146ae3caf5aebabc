"""`validate` against passes that are wrong on purpose."""

import re
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from support.oracle import NATIVE, needs_iree, tool
from support.programs import SAMPLES
from support.streams import copy, dispatch, execute, line_of, program, wait
from xdsl.dialects import arith
from xdsl.dialects.builtin import f32
from xdsl.passes import ModulePass

import xdsl_streamhal as sh
from xdsl_streamhal.cli import main
from xdsl_streamhal.dialects import stream
from xdsl_streamhal.validation.search import stages_of

FIRST = execute("%a", dispatch("negate", "ro x", "wo t"), copy("x", "t", 4, 0, 4))
PROGRAM = program(FIRST + execute("%b", dispatch("subtract", "ro x", "ro t", "wo r"), awaits="%a") + wait("%b"))
# A wait whose result is unused is dead code, here as in IREE.
PROGRAM = PROGRAM.replace("export %r", "export %b_seen")


def first(module, op_type):
    return next(op for op in module.walk() if isinstance(op, op_type))


@dataclass(frozen=True)
class DropWait(ModulePass):
    name = "drop-wait"

    def apply(self, ctx, op):
        waiter = [each for each in op.walk() if isinstance(each, stream.CmdExecuteOp)][-1]
        waiter.parent.insert_op_before(
            now := stream.TimepointImmediateOp.create(result_types=[stream.TimepointType()]), waiter
        )
        waiter.operands[-1] = now.results[0]


@dataclass(frozen=True)
class SwapOperands(ModulePass):
    name = "swap-operands"

    def apply(self, ctx, op):
        subtraction = first(op, arith.SubfOp)
        subtraction.operands = list(subtraction.operands)[::-1]


@dataclass(frozen=True)
class ShiftOffset(ModulePass):
    name = "shift-offset"

    def apply(self, ctx, op):
        command = first(op, stream.CmdCopyOp)
        command.operands[list(command.operands).index(command.target_offset)] = command.source_offset


@dataclass(frozen=True)
class BreakTypes(ModulePass):
    name = "break-types"

    def apply(self, ctx, op):
        negation = first(op, arith.NegfOp)
        negation.parent.insert_op_before(arith.NegfOp.create(operands=negation.operands, result_types=[f32]), negation)


@pytest.mark.parametrize(
    ("wrong", "status"),
    [(DropWait, "hazard"), (SwapOperands, "differs"), (ShiftOffset, "differs"), (BreakTypes, "invalid")],
)
def test_the_wrong_pass_is_named(wrong, status):
    report = sh.validate(PROGRAM, ["cse", wrong(), "stream-to-hal-inline"])
    assert not report
    assert [(each.label, each.status) for each in report.stages] == [
        ("input", "reference"),
        ("cse", "equal"),
        (wrong.name, status),
    ]
    with pytest.raises(AssertionError, match=f"after {wrong.name}"):
        report.raise_if_failed()


def test_the_values_and_the_first_dispatch_that_differ():
    report = sh.validate(PROGRAM, SwapOperands(), inputs=[np.array([1, 2, 3, 4], np.float32)])
    output, dispatch_note, *_ = report.culprit.diagnostics
    assert "first: [0] is 1.0, expected -1.0; worst: [3] is -8.0, expected 8.0" in output.message
    assert "@subtract_entry" in dispatch_note.message
    assert dispatch_note.place.line == line_of(PROGRAM, "dispatch @subtract")


def test_right_passes_agree():
    report = sh.validate(PROGRAM, "hal-inline-executables,stream-to-hal-inline,canonicalize")
    assert report and report.compared == 3


def test_comparing_nothing_is_a_failure():
    assert not sh.validate(PROGRAM)
    unrunnable = 'func.func @main() {\n"test.op"() : () -> ()\nreturn\n}'
    report = sh.validate(unrunnable, "canonicalize")
    assert not report and [each.status for each in report.stages] == ["skipped", "skipped"]


def test_files_and_the_commands_that_reproduce(tmp_path, capsys):
    paths = [tmp_path / f"{name} dump.mlir" for name in "abc"]
    for path, text in zip(paths, [PROGRAM, PROGRAM + "\n", PROGRAM.replace("subf", "addf")], strict=True):
        path.write_text(text)
    assert main(["validate", *map(str, paths[:2])]) == 0
    assert main(["validate", *map(str, paths)]) == 1
    errors = capsys.readouterr().err
    assert f"the results differ after {paths[2]}" in errors
    printed = []
    for command in errors.partition("to reproduce:\n")[2].splitlines():
        assert main(shlex.split(command)[1:]) == 0
        printed.append(capsys.readouterr().out)
    assert len(set(printed)) == 2


@needs_iree
def test_a_log_of_iree():
    flags = [
        "--compile-to=stream",
        "--mlir-print-ir-after-all",
        "--mlir-print-ir-module-scope",
        "--mlir-disable-threading",
    ]
    log = subprocess.run(
        ["iree-compile", "-", *NATIVE, *flags], input=SAMPLES["gelu"].source, capture_output=True, text=True, check=True
    ).stderr
    report = sh.validate(log)
    labels = [each.label.split()[0] for each in report.stages]
    from_stream_on = report.stages[labels.index("iree-stream-conversion") :]
    assert report and {each.status for each in from_stream_on} == {"equal", "unchanged"}

    before, header, after = log.partition("iree-stream-schedule-allocation")
    assert sh.validate(before + header + after.replace("math.tanh", "math.sin", 1)).culprit.label.startswith(header)


@needs_iree
def test_the_folders_of_iree(tmp_path):
    source = SAMPLES["gelu"].source
    tree = ["--mlir-print-ir-after-all", "--mlir-print-ir-module-scope", "--mlir-disable-threading"]
    flags = ["--compile-to=stream", *tree]
    log = subprocess.run(["iree-compile", "-", *NATIVE, *flags], input=source, capture_output=True, text=True).stderr
    tool("iree-compile", source, *NATIVE, *flags, f"--mlir-print-ir-tree-dir={tmp_path / 'tree'}")
    tool("iree-compile", source, *NATIVE, f"--dump-compilation-phases-to={tmp_path / 'phases'}")
    in_order = [Path(each.label).read_text().partition("\n")[0] for each in stages_of(tmp_path / "tree")]
    # Only the inliner visits functions in another order than the module's.
    after_inlining = log[log.rindex("// -----// IR Dump After InlinerPass") :]
    headers = re.findall(r"^// -----// IR Dump .*", after_inlining, re.MULTILINE)
    assert len(headers) > 100 and in_order[-len(headers) :] == headers

    assert sh.validate(tmp_path / "phases")
    (stream,) = (tmp_path / "phases").glob("*.stream.mlir")
    stream.write_text(stream.read_text().replace("math.tanh", "math.sin"))
    assert sh.validate(tmp_path / "phases").culprit.label == str(stream)


@needs_iree
def test_a_log_with_elided_constants_says_so():
    source = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %c = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
      %r = arith.addf %x, %c : tensor<4xf32>
      return %r : tensor<4xf32>
    }"""
    flags = ["--mlir-print-ir-after-all", "--mlir-print-ir-module-scope", "--mlir-disable-threading"]
    command = ["iree-compile", "-", *NATIVE, "--compile-to=stream", "--mlir-elide-elementsattrs-if-larger=2", *flags]
    report = sh.validate(subprocess.run(command, input=source, capture_output=True, text=True, check=True).stderr)
    assert not report and "elided constants" in report.verdict


@pytest.mark.parametrize("flag", ["--rtol=nan", "--atol=-1"])
def test_a_tolerance_that_nothing_could_meet_is_refused(flag, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["validate", "a.mlir", flag])
    assert "invalid tolerance" in capsys.readouterr().err
