"""Constants keep their bits through parsing and printing."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.mlir_text import as_iree_sees, in_fresh_process, iree_opt, printed, read

import xdsl_streamhal as sh
from xdsl_streamhal.diagnostics import IRError
from xdsl_streamhal.upstream.constants import dense_bytes, splat_bytes

FLOATS = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f4E2M1FN": ml_dtypes.float4_e2m1fn,
}


def module_with(attribute):
    return f"module attributes {{test.value = {attribute}}} {{}}"


def value_of(text):
    return read(text).attributes["test.value"]


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(sorted(FLOATS)), st.data())
def test_any_float_bits_survive(type, data):
    dtype = np.dtype(FLOATS[type])
    patterns = data.draw(st.lists(st.integers(0, 2 ** ml_dtypes.finfo(dtype).bits - 1), min_size=1, max_size=5))
    text = module_with(f"dense<[{', '.join(map(hex, patterns))}]> : tensor<{len(patterns)}x{type}>")
    expected = np.array(patterns, f"<u{dtype.itemsize}").tobytes()
    assert dense_bytes(value_of(text)) == expected
    assert dense_bytes(value_of(printed(read(text)))) == expected


@pytest.mark.parametrize("type", FLOATS)
def test_decimals_round_like_numpy(type):
    values = [0.0, -0.0, 0.1, -2.7, 5.9]
    attribute = value_of(module_with(f"dense<{values}> : tensor<5x{type}>"))
    assert dense_bytes(attribute) == np.array(values).astype(FLOATS[type]).tobytes()


@settings(derandomize=True, deadline=None)
@given(st.sampled_from([1, 2, 4, 8, 16, 64]), st.sampled_from([1, 3, 130]), st.integers(0, 2**32))
def test_integers_take_whole_bytes_with_zero_high_bits(width, count, seed):
    values = np.random.default_rng(seed).integers(0, 2**width, (2, count), f"u{(width + 7) // 8}")
    text = module_with(f"dense<{values.tolist()}> : tensor<2x{count}xi{width}>")
    assert dense_bytes(value_of(text)) == values.tobytes()
    assert dense_bytes(value_of(printed(read(text)))) == values.tobytes()


def test_hex_blobs_agree_with_iree():
    generator = np.random.default_rng(0)
    texts = [
        module_with(f"dense<{generator.integers(0, 2**width, 131).tolist()}> : tensor<131x{type}>")
        for width, type in [(1, "i1"), (4, "i4"), (4, "ui4"), (12, "i12"), (24, "i24"), (32, "index")]
    ]
    blobs = iree_opt(texts)
    assert all('"0x' in blob for blob in blobs)
    assert [value_of(blob) for blob in blobs] == [value_of(text) for text in texts]
    assert as_iree_sees([printed(read(text)) for text in texts]) == as_iree_sees(texts)


def test_hex_that_stock_xdsl_pads_to_four_bytes():
    values = np.array([1, -2, 2**23 - 1, -(2**23)], "<i4")
    module = sh.parse(f'%0 = arith.constant dense<"0x{values.tobytes().hex()}"> : tensor<4xi24>\n')
    assert list(module.ops.first.value.get_values()) == values.tolist()


def test_booleans_that_older_releases_pack():
    bits = np.array([1, 0, 0, 1, 1, 1, 0, 1, 0, 1], np.uint8)
    packed = np.packbits(bits, bitorder="little").tobytes().hex()
    assert dense_bytes(value_of(module_with(f'dense<"0x{packed}"> : tensor<10xi1>'))) == bits.tobytes()


@pytest.mark.parametrize(("type", "nan"), [("f32", 0x7FA00001), ("f64", 0xFFF0000000000001)])
def test_arrays_of_floats_keep_their_bits(type, nan):
    values = np.array([np.inf, -np.inf, 123456792.0, -0.0, -1.5], FLOATS[type])
    bits = np.append(values.view(f"u{values.itemsize}"), np.array(nan, f"u{values.itemsize}"))
    text = module_with(f"array<{type}: {', '.join(map(hex, bits))}>")
    ours = printed(read(text))
    assert value_of(text).data.data == value_of(ours).data.data == bits.tobytes()
    # Stock xDSL reads no bits in an array, so only the NaN may be printed so.
    assert ours.count("0x") == 1
    assert as_iree_sees([ours]) == as_iree_sees([text])


def test_negative_hexadecimal_integers():
    assert dense_bytes(value_of(module_with("dense<[-0x10, 0x7F]> : tensor<2xi8>"))) == np.int8([-16, 127]).tobytes()


def test_an_element_type_that_xdsl_cannot_store_is_named():
    with pytest.raises(IRError, match="elements of type f80 are not supported"):
        read(module_with("dense<1.0> : tensor<2xf80>"))


def test_splats():
    splat = value_of(module_with("dense<-0.0> : tensor<3xf32>"))
    assert splat_bytes(splat) == np.float32(-0.0).tobytes()
    assert dense_bytes(splat) == np.full(3, -0.0, np.float32).tobytes()
    assert splat_bytes(value_of(module_with("dense<[0.0, -0.0]> : tensor<2xf32>"))) is None


def with_blob(digits):
    metadata = f'{{-# dialect_resources: {{ builtin: {{ w: "0x04000000{digits}" }} }} #-}}'
    return f"{module_with('dense_resource<w> : tensor<2xi8>')}\n{metadata}"


def test_each_module_has_its_own_blobs():
    first, second = read(with_blob("0102")), read(with_blob("0304"))
    assert bytes(dense_bytes(first.clone().attributes["test.value"])) == b"\1\2"
    assert bytes(dense_bytes(second.attributes["test.value"])) == b"\3\4"
    assert "dense_resource<w>" in printed(second)
    stock = in_fresh_process("result = [reprint(text) for text in argument]", [with_blob("0102"), with_blob("0304")])
    assert "dense_resource<w>" not in stock[1]


def test_blobs_of_one_name_stay_apart_in_a_merged_module():
    merged = read(with_blob("0102"))
    merged.attributes["test.other"] = value_of(with_blob("0304"))
    again = read(printed(merged)).attributes
    assert [bytes(dense_bytes(again[name])) for name in ("test.value", "test.other")] == [b"\1\2", b"\3\4"]


def test_an_elided_resource_has_no_data():
    assert dense_bytes(value_of(module_with("dense_resource<__elided__> : tensor<2xf32>"))) is None
