"""`reduce`, with faults that are planted in passes and in commands, and with one of IREE's."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16
from support.oracle import NATIVE, needs_iree
from xdsl.dialects import arith
from xdsl.passes import ModulePass

import xdsl_streamhal as sh
from xdsl_streamhal.cli import main
from xdsl_streamhal.reduction import folders
from xdsl_streamhal.reduction.bug_reports import files_for_iree
from xdsl_streamhal.reduction.failures import Failure, Validation
from xdsl_streamhal.reduction.specimens import Specimen

EXAMPLES = Path(__file__).parents[3] / "examples"
T = "tensor<6x10xf32>"


@dataclass(frozen=True)
class Swap(ModulePass):
    """Exchanges the operands of each such op."""

    name = "swap"
    op_name: str = "arith.subf"

    def apply(self, ctx, op):
        for each in (each for each in op.walk() if each.name == self.op_name):
            each.operands = [each.operands[1], each.operands[0], *each.operands[2:]]


class DropProducts(ModulePass):
    name = "drop-products"

    def apply(self, ctx, op):
        for each in (each for each in op.walk() if isinstance(each, arith.MulfOp)):
            each.result.replace_all_uses_with(each.lhs)


def chain(*names):
    lines = [f"%v{i + 1} = arith.{name} %v{i}, %w : {T}" for i, name in enumerate(names)]
    return "\n".join([f"func.func @main(%v0: {T}, %w: {T}) -> {T} {{", *lines, f"return %v{len(names)} : {T}", "}"])


def op_names(reduction):
    return [op.name for op in reduction.module.walk()][2:-1]


def python_test(code):
    return [sys.executable, "-S", "-c", f"import sys; text = open(sys.argv[1]).read(); {code}"]


@pytest.mark.parametrize("seed", range(4))
def test_a_fault_anywhere_in_a_chain_ends_as_one_op_on_one_element(seed):
    random = np.random.default_rng(seed)
    names = [*random.choice(["addf", "mulf"], 12)]
    names.insert(random.integers(13), "subf")
    reduction = sh.reduce(chain(*names), Swap())
    assert op_names(reduction) == ["arith.subf"]
    assert [each.size for each in reduction.inputs] == [1, 1]
    assert abs(reduction.outputs[0]) == abs(reduction.inputs[0] - reduction.inputs[1])
    assert not sh.validate(reduction.text, Swap(), inputs=reduction.inputs)


def test_producers_give_way_to_the_values_that_they_had():
    x, w = np.zeros((2, 6, 10), np.float32)
    x[5, 9], w[5, 9] = 3, 2  # The only element that shows the fault.
    reduction = sh.reduce(chain("addf", "mulf", "subf", "addf"), Swap(), inputs=[x, w])
    assert sorted(each.item() for each in reduction.inputs) == [2, (3 + 2) * 2]


def test_the_guilty_pass_stays_the_same():
    reduction = sh.reduce(chain("mulf", "addf", "addf", "subf"), [Swap(), DropProducts()])
    assert op_names(reduction) == ["arith.subf"]
    assert reduction.verdict == "the results differ after swap"


def test_a_quick_test_that_slips_to_another_cause_is_undone(monkeypatch):
    class AnyDifference(Validation):
        def failure_of(self, specimen):
            return Failure(super().failure_of(specimen).kind, "", "", "")

    monkeypatch.setattr(Validation, "quick", property(lambda self: AnyDifference(self.pipeline, self.keywords)))
    assert op_names(sh.reduce(chain("mulf", "addf", "addf", "subf"), [Swap(), DropProducts()])) == ["arith.subf"]


def test_calls_loops_and_other_functions_go():
    text = f"""
    func.func @other(%x: f32) -> f32 {{ return %x : f32 }}
    func.func private @step(%x: {T}, %y: {T}) -> {T} {{
      %s = math.sin %x : {T}
      %r = arith.subf %s, %y : {T}
      return %r : {T}
    }}
    func.func @main(%x: {T}, %y: {T}) -> {T} {{
      %0 = arith.constant 0 : index
      %1 = arith.constant 1 : index
      %3 = arith.constant 3 : index
      %r = scf.for %i = %0 to %3 step %1 iter_args(%a = %x) -> {T} {{
        %b = func.call @step(%a, %y) : ({T}, {T}) -> {T}
        scf.yield %b : {T}
      }}
      return %r : {T}
    }}"""
    assert op_names(sh.reduce(text, Swap())) == ["arith.subf"]


def test_shapes_shrink_through_padding_windows_reshapes_and_slices():
    text = """func.func @main(%x: tensor<20x14xf32>, %k: tensor<3x3xf32>, %o: tensor<20x14xf32>) -> tensor<100xf32> {
      %zero = arith.constant 0.0 : f32
      %p = tensor.pad %x low[1, 1] high[1, 1] {
      ^bb0(%i: index, %j: index):
        tensor.yield %zero : f32
      } : tensor<20x14xf32> to tensor<22x16xf32>
      %c = linalg.conv_2d ins(%p, %k : tensor<22x16xf32>, tensor<3x3xf32>) outs(%o : tensor<20x14xf32>)
        -> tensor<20x14xf32>
      %f = tensor.collapse_shape %c [[0, 1]] : tensor<20x14xf32> into tensor<280xf32>
      %s = tensor.extract_slice %f[1][100][1] : tensor<280xf32> to tensor<100xf32>
      return %s : tensor<100xf32>
    }"""

    class NeedsAll(ModulePass):
        name = "needs-all"

        def apply(self, ctx, op):
            steps = ("tensor.pad", "linalg.conv_2d", "tensor.collapse_shape", "tensor.extract_slice")
            if set(steps) <= {each.name for each in op.walk()}:
                raise ValueError("cannot")

    reduction = sh.reduce(text, NeedsAll())
    assert "the pass fails" in reduction.verdict
    assert sum(each.size for each in reduction.inputs) <= 13


@pytest.mark.parametrize("op", ["arith.constant", "util.unfoldable_constant"])
def test_constants_that_must_stay_shrink_too(op):
    text = f"""func.func @main() -> tensor<6xi4> {{
      %k = {op} dense<[-3, 1, 2, 3, 4, 5]> : tensor<6xi4>
      %r = arith.muli %k, %k : tensor<6xi4>
      return %r : tensor<6xi4>
    }}"""
    reduction = sh.reduce(text, test=python_test(f"sys.exit('muli' in text and '{op}' in text)"))
    assert f"{op} dense<-3> : tensor<1xi4>" in reduction.text


def test_a_scheduled_program_keeps_its_hazard():
    reduction = sh.reduce(EXAMPLES / "missing_wait.mlir", "cse")
    assert "a hazard appears" in reduction.verdict
    assert len(reduction.text) < len(sh.printed(sh.parse(EXAMPLES / "missing_wait.mlir")))


def test_a_command_keeps_its_status_and_its_message(tmp_path):
    code = "'divf' in text and sys.exit('error: division'); 'addf' in text and sys.exit('error: addition')"
    sh.reduce(chain("addf", "addf", "divf", "addf"), test=python_test(code), folder=tmp_path)
    assert "divf" in (text := (tmp_path / "main.mlir").read_text()) and "addf" not in text
    assert sorted(each.name for each in tmp_path.iterdir()) == [
        "fails.sh",
        "in0.npy",
        "in1.npy",
        "main.mlir",
        "out0.npy",
    ]
    again = subprocess.run([tmp_path / "fails.sh"], capture_output=True, text=True, check=False)
    assert (again.returncode, again.stderr) == (1, "error: division\n")


def test_the_cause_may_be_dead_code_in_a_function_that_cannot_be_called():
    text = (
        chain("addf", "addf").replace("@main", "private @hidden").replace("return", f"%d = math.tan %v1 : {T}\nreturn")
    )
    reduction = sh.reduce(text, test=python_test("sys.exit('math.tan' in text)"))
    assert op_names(reduction) == ["math.tan"]


def test_an_interrupt_keeps_the_best_so_far(tmp_path):
    def interrupt(news):
        if "after" in news and "tests" in news:
            raise KeyboardInterrupt

    reduction = sh.reduce(chain("subf", *["addf"] * 15), Swap(), folder=tmp_path, progress=interrupt)
    assert reduction.is_interrupted and 1 < len(op_names(reduction)) < 16
    inputs = [np.load(each) for each in sorted(tmp_path.glob("in*.npy"))]
    assert sh.validate(tmp_path / "main.mlir", Swap(), inputs=inputs).culprit.label == "swap"


@needs_iree
def test_a_demotion_by_iree(tmp_path, capsys):
    flags = [
        *NATIVE,
        *(f"--iree-global-opt-demote-contraction-inputs-{each}" for each in ("operations=all", "type=bf16")),
    ]
    (source := tmp_path / "a.mlir").write_text(
        """func.func @main(%x: tensor<1x1xf32>, %y: tensor<1x1xf32>) -> tensor<1x1xf32> {
          %s = math.sin %x : tensor<1x1xf32>
          %r = linalg.matmul ins(%s, %y : tensor<1x1xf32>, tensor<1x1xf32>) outs(%y : tensor<1x1xf32>) -> tensor<1x1xf32>
          return %r : tensor<1x1xf32>
        }"""
    )
    inputs = ["--input=1x1xf32=0.3", "--input=1x1xf32=0.7"]
    assert main(["reduce", str(source), *inputs, "--iree", " ".join(flags), "-o", str(tmp_path / "small")]) == 0
    assert "demote-contraction-inputs" in capsys.readouterr().out.splitlines()[-1]
    assert "math.sin" not in (tmp_path / "small" / "main.mlir").read_text()
    again = subprocess.run([tmp_path / "small" / "fails.sh"], capture_output=True, text=True, check=False)
    assert again.returncode == 1 and "demote-contraction-inputs" in again.stdout
    # IREE folds the conversions around a product of single numbers away again.
    assert "the compiled module is right on these inputs" in again.stderr
    assert "--expected_f32_threshold" in (tmp_path / "small" / "iree.sh").read_text()


@needs_iree
@pytest.mark.parametrize(
    ("flags", "status", "said"), [([], 0, "[SUCCESS]"), (["--iree-input-demote-i64-to-i32"], 1, "")]
)
def test_the_script_with_irees_own_tools(tmp_path, flags, status, said):
    types = "tensor<2xi64>, tensor<2xbf16>, tensor<2xf32>, tensor<2xi1>"
    module = sh.parse(
        f"""func.func @main(%x: tensor<2xi64>, %h: tensor<2xbf16>, %f: tensor<2xf32>, %n: i32, %b: tensor<2xi1>) -> ({types}) {{
          %y = arith.addi %x, %x : tensor<2xi64>
          return %y, %h, %f, %b : {types}
        }}"""
    )
    inputs = [np.int64([-3, 1 << 40]), np.array([0.5, -3], bfloat16), np.float32([1, 2]), np.int32(-7), np.bool([1, 0])]
    specimen = Specimen(module, "main", inputs, {})
    folders.write(tmp_path, specimen, files_for_iree(specimen, [*NATIVE, *flags]))
    done = subprocess.run([tmp_path / "iree.sh"], capture_output=True, text=True, check=False)
    assert bool(done.returncode) == status and said in done.stdout, done.stdout + done.stderr
    assert np.fromfile(tmp_path / "out0.bin", np.int64).tolist() == [-6, 1 << 41]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-p", "cse"], "does not fail"),
        (["--test=true"], "the test exits with 0"),
        (["--test=false; touch made"], "cannot start false;"),
        (["--test='"], "cannot split"),
        (["--test="], "no command"),
        pytest.param(["--iree=--no-such-flag"], "refuses these flags", marks=needs_iree),
        (["-p", "cse", "--test=false"], "in one way"),
        ([], "in one way"),
    ],
)
def test_a_call_that_cannot_work_says_why_and_writes_nothing(words, message, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.mlir").write_text(chain("addf"))
    assert main(["reduce", "a.mlir", "-o", "small", *words]) == 2
    assert message in capsys.readouterr().err
    assert [each.name for each in tmp_path.iterdir()] == ["a.mlir"]


def test_only_an_earlier_reduction_is_overwritten(tmp_path):
    (theirs := tmp_path / "in7.npy").write_text("mine")
    with pytest.raises(sh.CallError, match="would be overwritten"):
        sh.reduce(chain("subf"), Swap(), folder=tmp_path)
    theirs.unlink()
    for _ in range(2):
        sh.reduce(chain("subf"), Swap(), folder=tmp_path)
    with pytest.raises(sh.CallError, match="would be overwritten"):
        sh.reduce(tmp_path / "main.mlir", Swap(), folder=tmp_path)
    (weights := tmp_path / "weights.irpa").touch()
    with pytest.raises(sh.CallError, match="would be overwritten"):
        sh.reduce(chain("subf"), Swap(), folder=tmp_path, parameters=[("model", weights)])


@pytest.mark.parametrize(("flags", "word"), [("", "--iree"), ("--features=", "--iree=--features=")])
def test_the_command_keeps_the_flags_whole(flags, word):
    keywords = dict.fromkeys(("rtol", "atol", "timeout", "seed", "target")) | {"iree": flags}
    specimen = Specimen(sh.parse("module {\n}"), None, [], {})
    assert Validation("", keywords).command(specimen) == f"streamhal validate main.mlir {word}"
