"""Kernels as IREE prints them: bindings, constants, and loops that are mapped to workgroups or threads."""

import re
import subprocess

import numpy as np
import pytest
from support.kernels import kernel, layout, shaped
from support.matrices import read, write
from support.oracle import needs_iree
from support.printed_kernels import MAPPINGS, add_halves, ballot, who_runs

import xdsl_streamhal as sh
from xdsl_streamhal.cli import main

PASS = "gpu-vector-distribute"
STAGE = "memref<32xf32, #gpu.address_space<workgroup>>"


@pytest.mark.parametrize("grid", [(), (2,), (5, 2)])
@pytest.mark.parametrize(("pipeline", "target"), [("", "cpu"), ("", "simt"), (PASS, "simt")])
def test_bindings_and_constants_are_the_arguments(pipeline, target, grid, monkeypatch):
    monkeypatch.setenv("STREAMHAL_NATIVE", "always")
    text, inputs, expected = add_halves()
    program = sh.load(text, pipeline, target=target, grid=grid)
    assert [str(each) for each in program.signature().inputs] == ["?xf32", "?x64xf32", "i32"]
    np.testing.assert_array_equal(program.main(*inputs)[1], expected)
    assert program.statistics().get("barriers", 0) == 0


def test_a_dump_between_the_compilers_messages():
    text, (halves, out, count), expected = add_halves()
    saved = (
        "my model.mlir:2:6: warning: this is slow\n  %0 = stablehlo.add %a, %b\n"
        f"// -----// IR Dump Before Distribute: distribute //----- //\n{text}\n\n"
        "<stdin>:4:8: error: 'func.func' op failed to distribute\nfunc.func @main() {\n^\n"
    )
    np.testing.assert_array_equal(sh.load(saved).main(halves, out, count)[1], expected)
    with pytest.raises(sh.ExecutionError, match=r":13:\d+: error: "):
        sh.load(saved).main(halves, out, 4)


def test_a_constant_that_contradicts_its_array_is_an_error():
    text, (halves, out, _), _ = add_halves()
    with pytest.raises(
        sh.ExecutionError, match=r":10:\d+: error: .* the shape \[4, 64\], but its argument has \[3, 64\]"
    ):
        sh.load(text).main(halves, out, 4)


@pytest.mark.parametrize(("mapping", "who", "expected"), MAPPINGS)
def test_who_runs_an_iteration(mapping, who, expected):
    text, inputs = who_runs(mapping, expected.shape, who)
    np.testing.assert_array_equal(sh.load(text, target="simt").main(*inputs), expected + 1)


def loop(mapping, body, count=32):
    return f"scf.forall (%i) in ({count}) {{\n{body}\n}} {{mapping = [{mapping}]}}\n"


THREADS, GRID = "#gpu.thread<x>", "#iree_codegen.workgroup_mapping<x>"
FILL = loop(THREADS, f"memref.store %zero, %stage[%i] : {STAGE}")
LOAD = f"%x = memref.load %stage[%c0] : {STAGE}"
OWN_NUMBER = "%n = arith.index_cast %i : index to i32  %x = arith.sitofp %n : i32 to f32  memref.store %x, %out[%c0] : memref<1xf32>"


@pytest.mark.parametrize(
    ("body", "report"),
    [
        (FILL + loop(THREADS, LOAD), "data race: .* no barrier on workgroup memory"),
        (loop(THREADS, "gpu.barrier", 20), "divergent barrier"),
        (loop(THREADS, f"memref.store %zero, %stage[%i] : {STAGE}", 33), "out of bounds"),
        (loop(GRID, OWN_NUMBER, 2), "data race: .* nothing orders two workgroups"),
        (
            loop(
                GRID,
                f"%is_first = arith.cmpi eq, %i, %c0 : index\nscf.if %is_first {{ memref.store %zero, %stage[%c0] : {STAGE} }}\ngpu.barrier\n{LOAD}",
                2,
            ),
            r"uninitialized read: .* of workgroup \(1, 0, 0\)",
        ),
    ],
    ids=["race", "barrier", "bounds", "workgroups", "own memory"],
)
def test_mapped_loops_are_checked(body, report):
    program = sh.load(kernel("%out: memref<1xf32>", f"%stage = memref.alloc() : {STAGE}\n{body}"), target="simt")
    with pytest.raises(sh.HazardError, match=report):
        program.main(np.zeros(1, np.float32))


@pytest.mark.parametrize("tile", [(24, 8), (8, 24), (3, 64)])
def test_thread_tiles_may_count_through_the_workgroup(tile):
    anchor, shape = layout([1, 1], [2, 1], [1, 1], tile, [1, 4], [0, 0], [tile[1], 1]), (2 * tile[0], 4 * tile[1])
    memory, x = shaped("memref", shape, "f32"), np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    text = kernel(
        f"%x_memory: {memory}, %y_memory: {memory}",
        read("x", shape, "f32", anchor) + write("x", shape, "f32", "y"),
        (192, 1, 1),
    )
    program = sh.load(text, PASS, target="simt")
    np.testing.assert_array_equal(program.main(x, 0 * x)[1], x)
    assert program.statistics()["global_load_sectors"] == x.nbytes // 32


def test_linalg_on_views_whose_sizes_differ_between_threads():
    """Thread `i` has the first `i` elements of row `i`."""
    whole, view, one = (
        "memref<6x6xf32>",
        "memref<?xf32, strided<[1], offset: ?>>",
        "memref<f32, strided<[], offset: ?>>",
    )
    maps = 'indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ()>], iterator_types = ["reduction"]'
    body = f"""%from = memref.subview %x[%i, 0] [1, %i] [1, 1] : {whole} to {view}
    %to = memref.subview %y[%i, 0] [1, %i] [1, 1] : {whole} to {view}
    %sum = memref.subview %sums[%i] [1] [1] : memref<6xf32> to {one}
    linalg.copy ins(%from : {view}) outs(%to : {view})
    linalg.fill ins(%zero : f32) outs(%sum : {one})
    linalg.generic {{{maps}}} ins(%to : {view}) outs(%sum : {one}) {{
    ^bb0(%a: f32, %b: f32):
      %c = arith.addf %a, %b : f32
      linalg.yield %c : f32
    }}"""
    text, x = (
        kernel(f"%x: {whole}, %y: {whole}, %sums: memref<6xf32>", loop(THREADS, body, 6)),
        np.arange(36, dtype=np.float32).reshape(6, 6),
    )
    _, y, sums = sh.load(text, target="simt").main(x, 0 * x, np.ones(6, np.float32))
    assert y.tolist() == np.tril(x, -1).tolist() and sums.tolist() == np.tril(x, -1).sum(1).tolist()
    with pytest.raises(sh.HazardError, match="data race"):
        sh.load(text.replace("%sums[%i]", "%sums[%c0]"), target="simt").main(x, 0 * x, np.ones(6, np.float32))


def test_a_read_beyond_a_buffer_descriptor_is_excused_only_if_it_is_discarded():
    def run(limit):
        fat = "memref<20xf32, #amdgpu.address_space<fat_raw_buffer>>"
        body = f"""%t = gpu.thread_id x  %fat = amdgpu.fat_raw_buffer_cast %x : memref<20xf32> to {fat}
        %limit = arith.constant {limit} : index  %is_on = arith.cmpi ult, %t, %limit : index
        %ones = arith.constant dense<1.0> : vector<1xf32>
        %v = vector.load %fat[%t] : {fat}, vector<1xf32>
        %r = arith.select %is_on, %v, %ones : vector<1xf32>
        vector.store %r, %y[%t] : memref<32xf32>, vector<1xf32>"""
        program = sh.load(kernel("%x: memref<20xf32>, %y: memref<32xf32>", body), target="simt")
        return program.main(np.arange(20, dtype=np.float32), np.zeros(32, np.float32))[1].tolist()

    assert run(20) == [*range(20), *[1] * 12]
    with pytest.raises(sh.HazardError, match="out of bounds: thread 20 "):
        run(21)


def test_ballot():
    text, inputs, expected = ballot()
    assert sh.load(text, target="simt").main(*inputs).tolist() == expected


def test_the_counters_of_each_line_and_the_registers(tmp_path, capsys):
    """A column of 32 rows lies in 32 sectors, and in one bank. Two vectors of 8 floats are alive together."""
    tile = "memref<32x32xf32, #gpu.address_space<workgroup>>"
    body = f"""%t = gpu.thread_id x  %tile = memref.alloc() : {tile}
    %x = memref.load %m[%t, %c0] : memref<32x32xf32>
    memref.store %x, %tile[%t, %c0] : {tile}
    %a = vector.load %m[%c0, %c0] : memref<32x32xf32>, vector<8xf32>  %b = math.exp %a : vector<8xf32>
    %c = arith.addf %a, %b : vector<8xf32>"""
    (path := tmp_path / "a.mlir").write_text(kernel("%m: memref<32x32xf32>", body))
    assert main(["run", str(path), "--target=simt", "--random-inputs", "--output=", "--stats"]) == 0
    lines = [" ".join(each.split()) for each in "".join(capsys.readouterr()).splitlines()]
    assert {
        "bank_conflicts: 31",
        "registers_per_thread: 16",
        "line 5 32 0 0 0",
        "line 6 0 0 31 0",
        "line 7 1 0 0 0",
    } <= {*lines}


@needs_iree
@pytest.mark.parametrize(
    "chip", [("hip", "--iree-rocm-target=gfx1100"), ("cuda", "--iree-cuda-target=sm_80")], ids=["rdna", "nvidia"]
)
def test_a_matmul_of_irees_runs_before_and_after_either_distribution(chip):
    source = """func.func @main(%a: tensor<64x32xf16>, %b: tensor<32x64xf16>) -> tensor<64x64xf32> {
      %zeros = arith.constant dense<0.0> : tensor<64x64xf32>
      %c = linalg.matmul ins(%a, %b : tensor<64x32xf16>, tensor<32x64xf16>) outs(%zeros : tensor<64x64xf32>) -> tensor<64x64xf32>
      return %c : tensor<64x64xf32>
    }"""
    flags = [f"--mlir-print-ir-{when}=iree-llvmgpu-vector-distribute" for when in ("before", "after")]
    flags += ["--iree-codegen-llvmgpu-use-tile-and-fuse-matmul=false", "--compile-to=executable-targets"]
    command = ["iree-compile", "-", f"--iree-hal-target-device={chip[0]}", chip[1], *flags]
    log = subprocess.run(command, input=source, capture_output=True, text=True, check=True).stderr
    before, after = re.findall(r"(?ms)^func.func .*?^}", log)
    a, b = np.random.default_rng(0).integers(-4, 5, (2, 64, 32)).astype(np.float16)
    whole, ours, theirs = sh.load(before), sh.load(before, PASS, target="simt"), sh.load(after, target="simt")
    for program in (whole, ours, theirs):
        found = program.outputs(program.signature().name, a, b.T, np.zeros((64, 64), np.float32))[2]
        np.testing.assert_array_equal(found, a @ b.T)
    assert all(count <= theirs.statistics()[name] for name, count in ours.statistics().items())
