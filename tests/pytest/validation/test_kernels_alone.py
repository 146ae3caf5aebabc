"""The dumps of code generation."""

import numpy as np
import pytest
from support.logs import holding, log_of, on_memrefs, on_tensors, program

import xdsl_streamhal as sh

X = np.linspace(-2, 5, 64, dtype=np.float32)
TWICE, SQUARE = on_tensors("twice", "addf"), on_tensors("square", "mulf")
SHARED = "memref<64xf32, #gpu.address_space<workgroup>>"
IN_LLVM = "llvm.func @twice() {\n  llvm.return\n}"


def validated(*dumps):
    log = log_of(program(twice=TWICE, square=SQUARE), *dumps)
    return sh.validate(log, inputs=[X], expected_outputs=[(2 * X) ** 2])


def at(index, op="addf"):
    return [
        f"%x = memref.load %in[{index}] : memref<64xf32>",
        f"%y = arith.{op} %x, %x : f32",
        f"memref.store %y, %out[{index}] : memref<64xf32>",
    ]


def loop(name, op, count=64):
    mapping = " {mapping = [#iree_codegen.workgroup_mapping<x>]}"
    return on_memrefs(name, holding(f"scf.forall (%i) in ({count})", *at("%i", op)) + mapping)


def test_each_kernel_is_a_strand_of_its_own():
    report = validated(loop("twice", "addf"), SQUARE, loop("square", "mulf"), IN_LLVM, loop("square", "mulf"))
    assert [(each.status, each.dispatch) for each in report.stages[1:]] == [
        ("equal", "twice"),
        ("equal", "square"),
        ("equal", "square"),
        ("skipped", "twice"),
        ("equal", "square"),
    ]


def test_the_verdict_names_the_dispatch_which_gets_the_inputs_that_it_had():
    report = validated(loop("twice", "addf"), IN_LLVM, loop("square", "addf"))
    assert report.verdict.startswith("the results differ after pass-3 ") and report.verdict.endswith("@square")
    assert "worst: [63] is 20.0, expected 100.0" in str(report)


def test_whole_modules_in_which_one_kernel_changes():
    dumps = [program(twice=IN_LLVM, square=each) for each in (loop("square", "mulf"), loop("square", "mulf", 63))]
    report = validated(program(twice=IN_LLVM, square=SQUARE), *dumps)
    assert report.culprit.label.startswith("pass-3 ") and "[63] is 3.0, expected 100.0" in str(report)


def test_a_write_to_an_input_is_a_difference():
    body = [holding("scf.forall (%i) in (64)", *at("%i"), "memref.store %y, %in[%i] : memref<64xf32>")]
    assert "outside the results" in str(validated(on_memrefs("twice", *body)))


@pytest.mark.parametrize(("count", "agrees"), [(64, True), (60, False)])
def test_the_grid_comes_from_a_hint_and_then_from_the_config(count, agrees):
    body = ["%i = hal.interface.workgroup.id[0] : index", *at("%i")]
    hinted = on_memrefs("twice", *body, f"iree_codegen.workgroup_count_hint({count})")
    sizes = f"%n = arith.constant {count} : index", "%one = arith.constant 1 : index"
    config = holding(
        "iree_codegen.dispatch_config @twice", *sizes, "iree_codegen.yield %n, %one, %one : index, index, index"
    )
    for dump in (hinted, holding("module", on_memrefs("twice", *body), config)):
        assert validated(dump).stages[-1].status == ("equal" if agrees else "differs")


def test_of_a_large_kernel_the_first_and_the_last_workgroup_run(monkeypatch):
    monkeypatch.setattr("xdsl_streamhal.validation.kernels.comparison.LARGE_WORK", 10)
    assert "all but two workgroups" in validated(loop("twice", "addf")).verdict
    assert "2 of 64 elements differ" in str(validated(loop("twice", "mulf")))


def mirrored(*barrier):
    """Each thread doubles the element that the opposite one has put into shared memory."""
    body = [
        "%i = gpu.thread_id x",
        "%last = arith.constant 63 : index",
        "%j = arith.subi %last, %i : index",
        f"%shared = memref.alloc() : {SHARED}",
        "%x = memref.load %in[%i] : memref<64xf32>",
        f"memref.store %x, %shared[%i] : {SHARED}",
        *barrier,
        f"%m = memref.load %shared[%j] : {SHARED}",
        "%y = arith.addf %m, %m : f32",
        "memref.store %y, %out[%j] : memref<64xf32>",
    ]
    return on_memrefs("twice", *body, threads=64)


def test_a_race_counts_if_the_finished_kernel_has_it():
    report = validated(mirrored("gpu.barrier"), mirrored(), IN_LLVM)
    assert [(each.status, each.target) for each in report.stages[1:]] == [("equal", "simt"), ("hazard", "simt")]


def test_threads_that_branch_apart_join_again():
    branch = ["%half = arith.constant 32 : index", "%low = arith.cmpi ult, %i, %half : index"]
    branch += ["cf.cond_br %low, ^low, ^join", "^low:", "cf.br ^join", "^join:", "gpu.barrier"]
    last = validated(mirrored(*branch)).stages[-1]
    assert (last.status, last.target) == ("equal", "simt")
    assert validated(mirrored(*branch[:-1])).culprit.status == "differs"


def test_threads_fill_a_tensor_together():
    whole, one = "tensor<64xf32>", "tensor<1xf32>"
    region = holding(
        f"%all = iree_gpu.barrier_region ins(%empty : {whole})",
        f"^bb0(%shared: {whole}):",
        f"%own = tensor.extract_slice %x[%i] [1] [1] : {whole} to {one}",
        f"%with = tensor.insert_slice %own into %shared[%i] [1] [1] : {one} into {whole}",
        f"iree_gpu.yield %with : {whole}",
    )
    threads = holding(
        f"%y = scf.forall (%i) in (64) shared_outs(%result = %empty) -> ({whole})",
        f"{region} : {whole}",
        "%j = affine.apply affine_map<(d0) -> (63 - d0)>(%i)",
        f"%m = tensor.extract_slice %all[%j] [1] [1] : {whole} to {one}",
        f"%sum = arith.addf %m, %m : {one}",
        holding(
            "scf.forall.in_parallel", f"tensor.parallel_insert_slice %sum into %result[%j] [1] [1] : {one} into {whole}"
        ),
    )
    body = [
        f"%x = iree_codegen.load_from_buffer %in : memref<64xf32> -> {whole}",
        f"%empty = tensor.empty() : {whole}",
        f"{threads} {{mapping = [#gpu.thread<linear_dim_0>]}}",
        f"iree_codegen.store_to_buffer %y, %out : {whole} into memref<64xf32>",
    ]
    assert validated(on_memrefs("twice", *body, threads=64)).stages[-1].status == "equal"


def test_threads_leave_a_loop_one_after_another():
    """Thread i counts up to i, and doubles the element at its count."""
    body = ["%i = gpu.thread_id x", "%c1 = arith.constant 1 : index", "cf.br ^head(%c0 : index)", "^head(%n: index):"]
    body += ["%next = arith.addi %n, %c1 : index", "%more = arith.cmpi ult, %n, %i : index"]
    body += ["cf.cond_br %more, ^head(%next : index), ^end", "^end:", "%at = arith.subi %next, %c1 : index", *at("%at")]
    last = validated(on_memrefs("twice", *body, threads=64)).stages[-1]
    assert (last.status, last.target) == ("equal", "simt")


def test_workgroups_that_are_left_out_may_store_undefined_parts(monkeypatch):
    monkeypatch.setattr("xdsl_streamhal.validation.kernels.comparison.LARGE_WORK", 10)
    whole, one = "tensor<64xf32>", "tensor<1xf32>"
    workgroups = holding(
        f"%y = scf.forall (%i) in (64) shared_outs(%result = %empty) -> ({whole})",
        f"%own = tensor.extract_slice %x[%i] [1] [1] : {whole} to {one}",
        f"%sum = arith.addf %own, %own : {one}",
        holding(
            "scf.forall.in_parallel", f"tensor.parallel_insert_slice %sum into %result[%i] [1] [1] : {one} into {whole}"
        ),
    )
    tiled = on_memrefs(
        "twice",
        f"%x = iree_codegen.load_from_buffer %in : memref<64xf32> -> {whole}",
        f"%empty = tensor.empty() : {whole}",
        f"{workgroups} {{mapping = [#iree_codegen.workgroup_mapping<x>]}}",
        f"iree_codegen.store_to_buffer %y, %out : {whole} into memref<64xf32>",
    )
    start = program(twice=TWICE.replace("writeonly", "readwrite"))
    assert sh.validate(log_of(start, tiled), inputs=[X])
    assert "2 of 64 elements differ" in str(sh.validate(log_of(start, tiled.replace("addf", "mulf")), inputs=[X]))
