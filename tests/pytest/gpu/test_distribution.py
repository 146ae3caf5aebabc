from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from support.kernels import kernel, lanes_1d, layout

import xdsl_streamhal as sh
from xdsl_streamhal.analysis.layouts import Member, Tie
from xdsl_streamhal.cli import main
from xdsl_streamhal.dialects.vector_ext import Layout, Split, Spread
from xdsl_streamhal.pipelines import new_context
from xdsl_streamhal.transforms.vector_distribute import (
    CannotDistribute,
    DistributionOptions,
    DistributionPattern,
    VectorDistributePass,
    default_patterns,
)
from xdsl_streamhal.upstream.vector import InterleaveOp

PASS = "gpu-vector-distribute"
EXAMPLES = Path(__file__).parents[3] / "examples" / "gpu"
TWO = "%a: memref<64xf32>, %o: memref<64xf32>"
RAMP = np.arange(64, dtype=np.float32)


def read(name, memory="%a", at="%c0", anchor=None, size=64, vector=64):
    text = f"%{name}_ = vector.transfer_read {memory}[{at}], %zero : memref<{size}xf32>, vector<{vector}xf32>\n"
    return (
        text
        + f"%{name} = iree_vector_ext.to_layout %{name}_ to layout({anchor or lanes_1d(element=2)}) : vector<{vector}xf32>\n"
    )


def write(name, memory="%o", at="%c0", size=64, vector=64):
    return f"vector.transfer_write %{name}, {memory}[{at}] : vector<{vector}xf32>, memref<{size}xf32>\n"


def run(text, *inputs, pipeline=PASS, **options):
    program = sh.load(text, pipeline, target="simt", stats=True, **options)
    return program.outputs(program.signature().name, *inputs), program.statistics()


def test_the_examples_cover_whole_tensors():
    x, y = np.random.default_rng(0).standard_normal((2, 3, 4096), np.float32)
    powers, normal = np.exp(x), (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
    for name, inputs, grid, expected in [
        ("saxpy", [2.5, x, y, 0 * x], (4, 3), 2.5 * x + y),
        ("softmax", [x, 0 * x], (3,), powers / powers.sum(1, keepdims=True)),
        ("layer_norm", [x, y[0], y[1], 0 * x], (3,), normal * y[0] + y[1]),
        (
            "transpose",
            [x.reshape(96, 128)[:, :70], np.zeros((70, 96), np.float32)],
            (2, 2),
            x.reshape(96, 128)[:, :70].T,
        ),
    ]:
        outputs, counters = run(EXAMPLES / f"{name}.mlir", *inputs, grid=grid)
        np.testing.assert_allclose(outputs[-1], expected, rtol=1e-5, atol=1e-6)
        np.testing.assert_allclose(
            sh.load(EXAMPLES / f"{name}.mlir", grid=grid)[name](*inputs)[-1], expected, rtol=1e-5, atol=1e-6
        )
        assert counters["bank_conflicts"] == 0


@pytest.mark.parametrize(
    ("threads", "element", "dtype", "extra_passes"),
    [
        ([4, 8], "f32", np.float32, 0),
        ([4, 8], "f64", np.float64, 0),
        ([4, 8], "f16", np.float16, 1),
        ([2, 16], "f32", np.float32, 1),
    ],
)
def test_padding_keeps_a_transposing_exchange_off_shared_banks(threads, element, dtype, extra_passes):
    """Without it, each of the 128 writes of a subgroup would take at least 7 passes more than it must."""
    rows, type_ = (
        layout([2, 1], [32 // threads[0], 16 // threads[1]], [1, 1], threads, [1, 4], [1, 0], [threads[1], 1]),
        f"64x64x{element}>",
    )
    body = f"""%pad = arith.constant 0.0 : {element}
    %0 = vector.transfer_read %a[%c0, %c0], %pad : memref<{type_}, vector<{type_}
    %1 = iree_vector_ext.to_layout %0 to layout({rows}) : vector<{type_}
    %2 = vector.transpose %1, [1, 0] : vector<{type_} to vector<{type_}
    %3 = iree_vector_ext.to_layout %2 to layout({rows}) : vector<{type_}
    vector.transfer_write %3, %o[%c0, %c0] : vector<{type_}, memref<{type_}"""
    x = np.random.default_rng(0).standard_normal((64, 64)).astype(dtype)
    (_, out), counters = run(kernel(f"%a: memref<{type_}, %o: memref<{type_}", body, (64, 1, 1)), x, 0 * x)
    np.testing.assert_array_equal(out, x.T)
    assert counters["bank_conflicts"] <= 128 * extra_passes and counters["barriers"] == 1


def test_a_vector_that_every_thread_holds_is_spread_without_memory():
    body = (
        read("x", anchor=lanes_1d(1, 64))
        + f"%y = iree_vector_ext.to_layout %x to layout({lanes_1d(16, 1, 2, 2)}) : vector<64xf32>\n"
        + write("y")
    )
    (_, out), counters = run(kernel(TWO, body, (64, 1, 1)), RAMP, 0 * RAMP)
    assert out.tolist() == RAMP.tolist() and counters["barriers"] == 0


def in_loop(body, step):
    return f"%end = arith.constant 128 : index\n%step = arith.constant {step} : index\nscf.for %i = %c0 to %end step %step {{\n{body}}}"


@pytest.mark.parametrize(
    ("anchor", "step", "barriers"),
    [(lanes_1d(element=2), 64, 0), (lanes_1d(16, 4), 64, 2), (lanes_1d(element=2), 32, 4)],
    ids=["own elements", "copies", "overlapping tiles"],
)
def test_an_update_in_place_gets_the_barriers_that_it_needs(anchor, step, barriers):
    body = (
        read("x", at="%i", anchor=anchor, size=192)
        + "%y = arith.addf %x, %x : vector<64xf32>\n"
        + write("y", "%a", "%i", 192)
    )
    expected = np.ones(192, np.float32)
    for start in range(0, 128, step):
        expected[start : start + 64] *= 2
    (out,), counters = run(kernel("%a: memref<192xf32>", in_loop(body, step)), np.ones(192, np.float32))
    assert out.tolist() == expected.tolist() and counters["barriers"] == barriers


def test_a_while_loop_carries_distributed_and_whole_vectors():
    body = (
        read("x")
        + f"""%limit = arith.constant 500.0 : f32
    %count = arith.constant dense<1.0> : vector<2xf32>
    %r:2 = scf.while (%v = %x, %n = %count) : (vector<64xf32>, vector<2xf32>) -> (vector<64xf32>, vector<2xf32>) {{
      %top = vector.reduction <maximumf>, %v : vector<64xf32> into f32
      %go = arith.cmpf olt, %top, %limit : f32
      scf.condition(%go) %v, %n : vector<64xf32>, vector<2xf32>
    }} do {{
    ^bb0(%w: vector<64xf32>, %m: vector<2xf32>):
      %twice = arith.addf %w, %w : vector<64xf32>
      %more = arith.addf %m, %count : vector<2xf32>
      scf.yield %twice, %more : vector<64xf32>, vector<2xf32>
    }}
    {write("r#0")}{write("r#1", "%p", size=2, vector=2)}"""
    )
    (_, out, trips), _ = run(kernel(TWO + ", %p: memref<2xf32>", body), RAMP, 0 * RAMP, [0, 0])
    assert out.tolist() == (8 * RAMP).tolist() and trips.tolist() == [4, 4]


def test_scatter_and_index_reductions():
    body = (
        read("x", anchor=lanes_1d(16, 4))
        + """%steps = vector.step : vector<64xindex>
    %last = vector.reduction <maxui>, %steps : vector<64xindex> into index
    %lasts = vector.broadcast %last : index to vector<64xindex>
    %places = arith.subi %lasts, %steps : vector<64xindex>
    %mask = vector.constant_mask [60] : vector<64xi1>
    vector.scatter %o[%c0] [%places], %mask, %x : memref<64xf32>, vector<64xindex>, vector<64xi1>, vector<64xf32>"""
    )
    (_, out), _ = run(kernel(TWO, body), RAMP, 0 * RAMP)
    assert out.tolist() == [0] * 4 + RAMP[59::-1].tolist()


def test_a_failure_leaves_every_function_as_it_was():
    bad = read("x") + "%e = vector.shuffle %x, %x [3] : vector<64xf32>, vector<64xf32>\n" + write("e", vector=1)
    module = sh.parse(kernel(TWO, read("x") + write("x"), name="good") + kernel(TWO, bad))
    before = str(module)
    with pytest.raises(
        sh.PassError, match=r"(?s):14:\d+: error: cannot distribute 'vector.shuffle'.*thread_tile = \[32\]"
    ):
        VectorDistributePass().apply(new_context(), module)
    assert str(module) == before


INTERLEAVING = kernel(
    "%a: memref<64xf32>, %o: memref<128xf32>",
    read("x")
    + "%n = arith.negf %x : vector<64xf32>\n%y = vector.interleave %x, %n : vector<64xf32> -> vector<128xf32>\nANCHOR"
    + write("z", size=128, vector=128),
)


class DistributeInterleave(DistributionPattern):
    op_types = (InterleaveOp,)

    def distribute(self, op, rewriter):
        (half,), (whole,) = rewriter.signature.operands[0], rewriter.signature.results[0]
        if whole != half._replace(element=2 * half.element):
            raise CannotDistribute("the halves are elsewhere")
        rewriter.replace_distributed(op, [rewriter.build(rewriter.rebuilt(op))])


@dataclass(frozen=True)
class WithInterleave(VectorDistributePass):
    def patterns(self):
        return [DistributeInterleave(), *default_patterns()]


def test_a_pattern_of_the_user_is_applied_and_its_refusal_is_explained():
    def anchored(anchor):
        return INTERLEAVING.replace(
            "ANCHOR", f"%z = iree_vector_ext.to_layout %y to layout({anchor}) : vector<128xf32>\n"
        )

    (_, out), _ = run(anchored(lanes_1d(element=4)), RAMP, np.zeros(128, np.float32), pipeline=WithInterleave())
    assert out.tolist() == np.stack([RAMP, -RAMP], 1).ravel().tolist()
    with pytest.raises(
        sh.PassError, match=r":7:\d+: error: cannot distribute 'vector.interleave': the halves are elsewhere"
    ):
        sh.transform(anchored(lanes_1d(batch=4)), WithInterleave())


def test_options_give_default_layouts_and_ties():
    seen = []

    class Options(DistributionOptions):
        def default_layout(self, type_):
            return Layout((Split(threads=Spread(32, 1), element=type_.element_count() // 32),))

        def ties(self, op):
            seen.append(op.name)
            return (
                [Tie([Member.operand(op, 0), Member.operand(op, 1)])]
                if isinstance(op, InterleaveOp)
                else super().ties(op)
            )

    class WithDefaults(WithInterleave):
        def options(self, workgroup, is_called):
            return Options(workgroup)

    (_, out), _ = run(
        INTERLEAVING.replace("ANCHOR", "").replace("write %z", "write %y"),
        RAMP,
        np.zeros(128, np.float32),
        pipeline=WithDefaults(),
    )
    assert out.tolist() == np.stack([RAMP, -RAMP], 1).ravel().tolist() and "vector.interleave" in seen


def test_validate_compares_the_whole_run_with_the_distributed_one():
    report = sh.validate(EXAMPLES / "small_softmax.mlir", PASS)
    assert report and [each.target for each in report.stages] == ["reference", "simt"]

    class Forgetful(DistributionPattern):
        def matches(self, op):
            return op.name == "math.exp"

        def distribute(self, op, rewriter):
            rewriter.replace_distributed(op, [rewriter.per_thread(op.operands[0])])

    class Wrong(VectorDistributePass):
        def patterns(self):
            return [Forgetful(), *default_patterns()]

    assert not sh.validate(EXAMPLES / "small_softmax.mlir", Wrong())


@pytest.mark.parametrize(("benefit", "is_used"), [(2, True), (1, False), (0, False)])
def test_a_later_pattern_wins_only_by_its_benefit(benefit, is_used):
    seen = []

    class Watcher(DistributionPattern):
        def matches(self, op):
            return op.name == "math.exp"

        def distribute(self, op, rewriter):
            seen.append(op)
            rewriter.replace_distributed(op, [rewriter.build(rewriter.rebuilt(op))])

    Watcher.benefit = benefit

    class Watched(VectorDistributePass):
        def patterns(self):
            return [*default_patterns(), Watcher()]

    sh.transform(EXAMPLES / "small_softmax.mlir", Watched())
    assert bool(seen) == is_used


def test_a_called_function_guards_its_exchange_against_its_last_call():
    change = f"%y = iree_vector_ext.to_layout %x to layout({lanes_1d(batch=2)}) : vector<64xf32>\n"
    callee = kernel(TWO, read("x") + change + write("y"), name="copy").replace("func.func", "func.func private")
    calls = "".join(f"func.call @copy(%a, {each}) : (memref<64xf32>, memref<64xf32>) -> ()\n" for each in ("%o", "%p"))
    (_, *copies), counters = run(callee + kernel(TWO + ", %p: memref<64xf32>", calls), RAMP, 0 * RAMP, 0 * RAMP)
    assert np.array_equal(copies, [RAMP, RAMP]) and counters["barriers"] == 4


def test_the_flags_of_run_give_the_pass_its_sizes(tmp_path, capsys):
    body = read("x", anchor=lanes_1d(64)) + write("x")
    (path := tmp_path / "a.mlir").write_text(f"func.func @f({TWO}) {{\n" + kernel(TWO, body).partition("\n")[2])
    command = ["run", str(path), "-p", PASS, "--target=simt", "--input=64xf32=3", "--input=64xf32=0", "--stats"]
    assert main([*command, *["--expected_output=64xf32=3"] * 2, "--workgroup-size=16,4", "--subgroup-size=64"]) == 0
    assert "global_store_sectors: 8" in capsys.readouterr().err
    assert main(command) == 1 and "no workgroup size" in capsys.readouterr().err
