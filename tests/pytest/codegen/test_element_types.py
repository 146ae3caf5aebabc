"""Native kernels on small floats, packed integers and complex numbers, against ml_dtypes and numpy."""

import ml_dtypes
import numpy as np
import pytest
from support.dispatches import Dispatch, Tensor, load, natively

import xdsl_streamhal as sh

FLOATS = {
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E4M3": ml_dtypes.float8_e4m3,
    "f8E3M4": ml_dtypes.float8_e3m4,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "f8E4M3B11FNUZ": ml_dtypes.float8_e4m3b11fnuz,
    "f6E2M3FN": ml_dtypes.float6_e2m3fn,
    "f6E3M2FN": ml_dtypes.float6_e3m2fn,
    "f4E2M1FN": ml_dtypes.float4_e2m1fn,
}
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


class Function(Dispatch):
    """The same ops as a function on tensors, whose arguments may have any element type."""

    def argument(self, array, element):
        self.inputs.append(self.tensor(array.shape, element))
        self.arrays.append(array)
        return self.inputs[-1]

    def from_bits(self, array, element):
        """Buffer views have no code for some floats."""
        bits = int(element[1])
        return self.cast(
            "arith.bitcast", self.argument(array.view(np.int8) << 8 - bits >> 8 - bits, f"i{bits}"), element
        )

    def text(self, *outputs):
        types = ", ".join(each.type for each in outputs)
        arguments = ", ".join(f"{each}: {each.type}" for each in self.inputs)
        body = "\n".join(self.lines)
        return (
            f"func.func @main({arguments}) -> ({types}) {{\n{body}\nreturn {', '.join(map(str, outputs))} : {types} }}"
        )

    def run(self, *outputs):
        program = load(self.text(*outputs))
        assert "is interpreted" not in program.emit("kernel")
        return natively(program.main, *self.arrays)

    def apply(self, op, element, *inputs, signature=None):
        names = ", ".join(f"%a{n}" for n in range(len(inputs)))
        body = f"%r = {op} {names} : {signature or inputs[0].element}\nlinalg.yield %r : {element}"
        return self.map(list(inputs), element, body)

    def cast(self, op, source, element):
        return self.apply(op, element, source, signature=f"{source.element} to {element}")


def assert_same_floats(got, expected):
    got, expected = got.astype(np.float32), expected.astype(np.float32)
    np.testing.assert_array_equal(got, expected)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(expected[got == 0]))


@pytest.mark.parametrize("name", FLOATS)
def test_small_floats_convert_and_compute_as_ml_dtypes_does(name):
    dtype, function = FLOATS[name], Function()
    every = np.arange(1 << int(name[1]), dtype=np.uint8).view(dtype)
    # Each tie of the format is among these, with both its neighbours.
    wide = ((np.arange(1 << 14, dtype=np.uint32) << 18)[:, None] + np.uint32([0, 1, 2**18 - 1])).view(np.float32)
    other = np.random.default_rng(0).permutation(every.view(np.uint8)).view(dtype)
    left, right = function.from_bits(every, name), function.from_bits(other, name)
    narrow = [
        function.cast("arith.truncf", function.argument(wide.ravel(), "f32"), name),
        function.apply("arith.mulf", name, left, right),
        function.apply("arith.negf", name, left),
    ]
    bits = [function.cast("arith.bitcast", each, f"i{name[1]}") for each in narrow]
    extended, *bits = function.run(function.cast("arith.extf", left, "f32"), *bits)
    results = [extended, *((each.astype(np.uint8) & every.size - 1).view(dtype) for each in bits)]
    exact = every.astype(np.float32)
    expected = [
        exact,
        wide.ravel().astype(dtype),
        (exact * other.astype(np.float32)).astype(dtype),
        (-exact).astype(dtype),
    ]
    for got, want in zip(results, expected, strict=True):
        assert_same_floats(got, want)


def test_scales_are_powers_of_two():
    function, exponents = Function(), np.arange(256, dtype=np.uint8)
    values = np.random.default_rng(0).integers(0, 16, 256, np.uint8).view(ml_dtypes.float4_e2m1fn)
    inputs = (
        function.from_bits(values, "f4E2M1FN"),
        function.argument(exponents.view(ml_dtypes.float8_e8m0fnu), "f8E8M0FNU"),
    )
    scaled = function.apply("arith.scaling_extf", "f32", *inputs, signature="f4E2M1FN, f8E8M0FNU to f32")
    factors = np.where(exponents == 255, np.nan, 2.0 ** (exponents - 127.0))
    assert_same_floats(function.run(scaled), values.astype(float) * factors)


def test_an_argument_that_no_buffer_view_holds_is_interpreted_or_refused():
    function, values = Function(), np.arange(16, dtype=np.uint8).view(ml_dtypes.float4_e2m1fn)
    text = function.text(function.cast("arith.extf", function.argument(values, "f4E2M1FN"), "f32"))
    assert_same_floats(load(text).main(values), values)
    with pytest.raises(sh.StreamHalError, match=r":1:1: .*no buffer view holds"):
        sh.compile(text)


def integers(shape, bits, seed=0):
    return np.random.default_rng(seed).integers(-(1 << bits - 1), 1 << bits - 1, shape, np.int8)


@pytest.mark.parametrize(("bits", "shape"), [(4, (9, 67)), (2, (13, 35)), (4, (16, 64)), (6, (11, 33))])
def test_narrow_integers_are_read_and_written_at_any_position(bits, shape):
    function, element, values = Function(), f"i{bits}", integers(shape, bits)
    source = function.argument(values, element)
    copy = f"linalg.yield %a0 : {element}"
    transposed = function.generic("ij", ["j, i", "i, j"], [source], [function.empty(shape[::-1], element)], copy)
    part = function.op(
        (5, 31), element, f"tensor.extract_slice {source}[1, 2] [5, 31] [1, 1] : {source.type} to {{type}}"
    )
    got = function.run(
        transposed, function.cast("arith.extsi", part, "i32"), function.apply("arith.addi", element, source, source)
    )
    doubled = (2 * values + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)
    for one, want in zip(got, [values.T, values[1:6, 2:33], doubled], strict=True):
        np.testing.assert_array_equal(one.astype(np.int32), want)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_packed_store_leaves_its_neighbours_alone(dynamic):
    dispatch, before, values = Dispatch(dynamic), integers(21, 8), integers(21, 4, 1)
    target, source = dispatch.input(before), dispatch.input(values)
    narrow = dispatch.map([source], "i4", "%r = arith.trunci %a0 : i8 to i4\nlinalg.yield %r : i4")
    whole = "!iree_tensor_ext.dispatch.tensor<readwrite:tensor<42xi4>>"
    offset = "%n21" if dynamic else "3"
    dispatch.lines += [
        f"%packed = stream.binding.subspan %binding2[%c0] : !stream.binding -> {whole}",
        f"iree_tensor_ext.dispatch.tensor.store {narrow}, %packed, offsets = [{offset}], sizes = [{narrow.sizes[0]}],"
        f" strides = [1] : {narrow.type} -> {whole}",
    ]
    unused = Tensor("%unused", (21,), "i8", dynamic)
    text = dispatch.text(unused, in_place_of=target).replace("wo %captured2", "rw %captured2")
    text = "\n".join(line for line in text.splitlines() if "%unused" not in line)
    nibbles, first = np.stack([before & 15, before >> 4 & 15], -1).ravel(), 21 if dynamic else 3
    nibbles[first : first + 21] = values & 15
    np.testing.assert_array_equal(natively(load(text).main, *dispatch.arrays), nibbles[::2] | nibbles[1::2] << 4)


@pytest.mark.parametrize("rows", [1, 40])
def test_a_matmul_unpacks_groups_of_4_bit_weights_itself(rows):
    function, weights, scales = Function(), integers((24, 3, 32), 4), np.float32(2.0 ** integers((24, 3), 2))
    left = integers((rows, 3, 32), 4, 1).astype(np.float32)
    inputs = [function.argument(weights, "i4"), function.argument(scales, "f32")]
    body = "%w = arith.extui %a0 : i4 to i32\n%f = arith.uitofp %w : i32 to f32\n%r = arith.mulf %f, %a1 : f32"
    wide = function.empty(weights.shape, "f32")
    right = function.generic("ngk", ["n, g, k", "n, g", "n, g, k"], inputs, [wide], f"{body}\nlinalg.yield %r : f32")
    result = function.generic(
        "mngk",
        ["m, g, k", "n, g, k", "m, n"],
        [function.argument(left, "f32"), right],
        [function.fill((rows, 24), "f32", "0.0")],
        "%p = arith.mulf %a0, %a1 : f32\n%r = arith.addf %p, %o0 : f32\nlinalg.yield %r : f32",
        reduced="gk",
    )
    np.testing.assert_array_equal(function.run(result), np.einsum("mgk,ngk,ng->mn", left, weights & 15, scales))
    listing = load(function.text(result)).emit("schedule")
    assert listing.count("// @") == 1 and f"f32[{weights.size}]" not in listing


@pytest.mark.parametrize("rows", [1, 20])
@pytest.mark.parametrize(("narrow", "wide"), [("i4", "i32"), ("i2", "i32"), ("f8E4M3FN", "f32")])
def test_matmul_with_narrow_constant_weights(narrow, wide, rows):
    function, weights, left = Function(), integers((67, 35), min(int(narrow[1]), 4)), integers((rows, 67), 4, 1)
    is_float = wide == "f32"
    right = function.op(
        weights.shape, narrow, f"arith.constant dense<{(weights * (1.0 if is_float else 1)).tolist()}> : {{type}}"
    )
    source = function.argument(left.astype(FLOATS[narrow]), narrow) if is_float else function.argument(left, "i8")
    start = function.fill((rows, 35), wide, "0.0" if is_float else "0")
    text = f"linalg.matmul ins({source}, {right} : {source.type}, {right.type}) outs({start} : {{type}}) -> {{type}}"
    np.testing.assert_array_equal(function.run(function.op((rows, 35), wide, text)), left.astype(int) @ weights)


@pytest.mark.parametrize(("dtype", "part", "tolerance"), [(np.complex64, "f32", 2e-6), (np.complex128, "f64", 1e-14)])
def test_complex_arithmetic(dtype, part, tolerance):
    rng, function, element = np.random.default_rng(0), Function(), f"complex<{part}>"
    special = np.array([0, 1, -2, np.inf, -np.inf, np.nan])
    parts = np.concatenate([rng.normal(size=(67, 2)) * 3, np.stack(np.meshgrid(special, special), -1).reshape(-1, 2)])
    a = parts.view(np.complex128).ravel().astype(dtype)
    b = np.where(np.arange(a.size) % 5, rng.permutation(a), a)
    left, right = function.argument(a, element), function.argument(b, element)
    binary = {"add": a + b, "sub": a - b, "mul": a * b, "div": a / b, "eq": a == b, "neq": a != b}
    unary = {"neg": -a, "conj": a.conj(), "abs": abs(a), "angle": np.angle(a), "exp": np.exp(a), "im": a.imag}
    unary |= {"log": np.log(a), "sqrt": np.sqrt(a)}
    results = [
        function.apply(f"complex.{name}", {"c": element, "f": part, "b": "i1"}[want.dtype.kind], *inputs)
        for group, inputs in ((binary, [left, right]), (unary, [left]))
        for name, want in group.items()
    ]
    for got, (name, want) in zip(function.run(*results), (binary | unary).items(), strict=True):
        finite = np.isfinite(want)
        np.testing.assert_allclose(got[finite] + 0.0, want[finite] + 0.0, tolerance, err_msg=name)
        for side in (np.real, np.imag):
            np.testing.assert_array_equal(side(got[~finite]), side(want[~finite]), name)


@pytest.mark.parametrize(("dtype", "element"), [(np.complex64, "complex<f32>"), (np.complex128, "complex<f64>")])
def test_complex_matmul_with_a_transposed_operand(dtype, element):
    function = Function()
    a, b = ((integers(shape, 4) + 1j * integers(shape, 4, 1)).astype(dtype) for shape in ((9, 70), (19, 70)))
    left, right = function.argument(a, element), function.argument(b, element)
    copy = f"linalg.yield %a0 : {element}"
    right = function.generic("ij", ["j, i", "i, j"], [right], [function.empty((70, 19), element)], copy)
    start = function.op((9, 19), element, "arith.constant dense<(1.0, -2.0)> : {type}")
    text = f"linalg.matmul ins({left}, {right} : {left.type}, {right.type}) outs({start} : {{type}}) -> {{type}}"
    product, transposed = function.run(function.op((9, 19), element, text), right)
    np.testing.assert_array_equal(product, a @ b.T + (1 - 2j))
    np.testing.assert_array_equal(transposed, b.T)


@pytest.mark.parametrize("has_coefficients", [False, True])
def test_stages_of_butterflies_make_a_fourier_transform(has_coefficients):
    function, (real, imaginary) = Function(), np.random.default_rng(0).normal(size=(2, 3, 16)).astype(np.float32)
    order = [int(f"{each:04b}"[::-1], 2) for each in range(16)]
    parts = [function.argument(each[:, order], "f32") for each in (real, imaginary)]
    for stage in range(1, 5):
        twiddles = np.exp(-2j * np.pi * np.arange(2**stage // 2) / 2**stage).astype(np.complex64)
        given = [function.argument(each.copy(), "f32") for each in (twiddles.real, twiddles.imag) if has_coefficients]
        names, types = ", ".join([f"%s{stage}", *map(str, given)]), ", ".join(["index", *(each.type for each in given)])
        results, pair = [function.tensor((3, 16), "f32") for _ in parts], f"{parts[0].type}, {parts[1].type}"
        function.lines += [
            f"%s{stage} = arith.constant {stage} : index",
            f"{results[0]}, {results[1]} = iree_linalg_ext.fft ins({names} : {types}) outs({parts[0]}, {parts[1]} : {pair}) : {pair}",
        ]
        parts = results
    got = function.run(*parts)
    np.testing.assert_allclose(got[0] + 1j * got[1], np.fft.fft(real + 1j * imaginary), atol=1e-5)
