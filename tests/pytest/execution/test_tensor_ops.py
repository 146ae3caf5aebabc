"""Ops of `tensor` at their edges. The interpreter and native code must agree with numpy, or both refuse."""

import itertools

import numpy as np
import pytest

import xdsl_streamhal as sh

pytestmark = pytest.mark.parametrize("target", ["reference", "cpu"])
ZERO = "%zero = arith.constant 0.0 : f32\n"


@pytest.fixture(autouse=True)
def native(monkeypatch):
    monkeypatch.setenv("STREAMHAL_NATIVE", "always")


def function(target, arguments, body, result):
    return sh.load(f"func.func @main({arguments}) -> {result} {{\n{body}\nreturn %r : {result}\n}}", target=target).main


def tensor(shape, element="f32"):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


@pytest.mark.parametrize("keeps_rank", [False, True])
@pytest.mark.parametrize(("dimensions", "batch"), [([1], (2,)), ([0, 2], (2, 2)), ([0, 1, 2], ())])
def test_gather_and_scatter(target, dimensions, batch, keeps_rank):
    whole = np.arange(60, dtype=np.float32).reshape(3, 4, 5)
    places = np.random.default_rng(0).permutation([*itertools.product(*(range(whole.shape[d]) for d in dimensions))])
    indices = places[: np.prod(batch, dtype=int)].reshape(*batch, -1).astype(np.int32)
    sizes = [1 if d in dimensions else size for d, size in enumerate(whole.shape) if keeps_rank or d not in dimensions]
    slices, scattered = np.empty([*batch, *sizes], np.float32), np.zeros_like(whole)
    for point in np.ndindex(batch):
        at = tuple(indices[point][dimensions.index(d)] if d in dimensions else slice(None) for d in range(3))
        slices[point], scattered[at] = np.reshape(whole[at], sizes), whole[at]

    w, i, s = tensor(whole.shape), tensor(indices.shape, "i32"), tensor(slices.shape)
    op = f"%r = tensor.gather %w[%i] gather_dims({dimensions}) : ({w}, {i}) -> {s}"
    gather = function(target, f"%w: {w}, %i: {i}", op, s)
    op = f"%r = tensor.scatter %s into %w[%i] scatter_dims({dimensions}) unique : ({s}, {w}, {i}) -> {w}"
    scatter = function(target, f"%s: {s}, %w: {w}, %i: {i}", op, w)
    np.testing.assert_array_equal(gather(whole, indices), slices, strict=True)
    np.testing.assert_array_equal(scatter(slices, 0 * whole, indices), scattered, strict=True)
    with pytest.raises(sh.ExecutionError, match=f"index -1 in dimension {dimensions[0]}"):
        gather(whole, 0 * indices - 1)


def test_a_gather_of_dynamic_shape_is_sized(target):
    w, i = "tensor<?x?xf32>", "tensor<?x1xindex>"
    text = f"""func.func @main(%w: {w}, %i: {i}) -> {w} {{
      %r = tensor.gather %w[%i] gather_dims([0]) : ({w}, {i}) -> {w}
      return %r : {w}
    }}"""
    table = np.arange(6, dtype=np.float32).reshape(3, 2)
    main = sh.load(text, "tensor-to-flow,flow-to-stream", target).main
    np.testing.assert_array_equal(main(table, np.array([[2], [0], [2], [1]])), table[[2, 0, 2, 1]])


@pytest.mark.parametrize(("stride", "expected"), [(0, [2, 2, 2]), (1, [2, 3, 4]), (-1, [2, 1, 0])])
def test_a_slice_with_any_stride(target, stride, expected):
    op = "%r = tensor.extract_slice %x[2] [3] [%s] : tensor<5xf32> to tensor<3xf32>"
    main = function(target, "%x: tensor<5xf32>, %s: index", op, "tensor<3xf32>")
    assert main(np.arange(5, dtype=np.float32), stride).tolist() == expected


def test_a_pad_of_rank_zero(target):
    op = "%r = tensor.pad %x low[] high[] { tensor.yield %zero : f32 } : tensor<f32> to tensor<f32>"
    assert function(target, "%x: tensor<f32>", ZERO + op, "tensor<f32>")(3) == 3


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        ("tensor.concat dim(0) %x, %x : (tensor<?xf32>, tensor<?xf32>) -> tensor<4xf32>", [1, 2, 1, 2]),
        (
            "tensor.pad %x low[1] high[1] {^body(%i: index): tensor.yield %zero : f32} : tensor<?xf32> to tensor<4xf32>",
            [0, 1, 2, 0],
        ),
    ],
)
def test_a_size_that_only_the_result_states_is_checked(target, op, expected):
    main = function(target, "%x: tensor<?xf32>", f"{ZERO}%r = {op}", "tensor<4xf32>")
    assert main([1, 2]).tolist() == expected
    for wrong in ([1], [1, 2, 3]):
        with pytest.raises(sh.ExecutionError, match=":3:6: error: "):
            main(wrong)


@pytest.mark.parametrize("last", ["tensor.cast %flat : tensor<?xf32> to", "arith.negf %flat :"])
def test_two_negative_sizes_do_not_cancel(target, last):
    body = f"""%square = tensor.splat %v[%n, %n] : tensor<?x?xf32>
      %flat = tensor.collapse_shape %square [[0, 1]] : tensor<?x?xf32> into tensor<?xf32>
      %r = {last} tensor<?xf32>"""
    main = function(target, "%v: f32, %n: index", body, "tensor<?xf32>")
    assert main(0, 2).tolist() == [0] * 4
    with pytest.raises(sh.ExecutionError, match=r":2:11: error: .*negative"):
        main(0, -2)


def test_a_forall_needs_a_positive_step(target):
    op = "%r = scf.forall (%i) = (0) to (4) step (%s) shared_outs(%o = %x) -> tensor<1xf32> { scf.forall.in_parallel {} }"
    with pytest.raises(sh.ExecutionError, match="step is not positive"):
        function(target, "%x: tensor<1xf32>, %s: index", op, "tensor<1xf32>")([1], -1)


def test_the_rank_of_a_memref(target):
    rank, _ = function(target, "%m: memref<2x?xf32>", '%r = "memref.rank"(%m) : (memref<2x?xf32>) -> index', "index")(
        [[1], [2]]
    )
    assert rank == 2
