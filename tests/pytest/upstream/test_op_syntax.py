"""Each op, in custom and generic form, reads and prints so that `iree-opt` sees the module it saw before."""

import re
import struct

import pytest
from support.mlir_text import as_iree_sees, in_fresh_process, iree_opt, printed, read
from support.op_samples import ALL, MISREAD, REFUSED, in_function

OLDER_SPELLINGS = {
    "linalg.matmul_transpose_a ins(%dd, %dd : tensor<?x?xf32>, tensor<?x?xf32>) outs(%dd : tensor<?x?xf32>) -> tensor<?x?xf32>": "linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>] ins(%dd, %dd : tensor<?x?xf32>, tensor<?x?xf32>) outs(%dd : tensor<?x?xf32>) -> tensor<?x?xf32>",
    "linalg.matmul_transpose_b ins(%dd, %dd : tensor<?x?xf32>, tensor<?x?xf32>) outs(%dd : tensor<?x?xf32>) -> tensor<?x?xf32>": "linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>] ins(%dd, %dd : tensor<?x?xf32>, tensor<?x?xf32>) outs(%dd : tensor<?x?xf32>) -> tensor<?x?xf32>",
    "linalg.tanh ins(%m : memref<4xf32>) outs(%m : memref<4xf32>)": "linalg.elementwise <tanh> ins(%m : memref<4xf32>) outs(%m : memref<4xf32>)",
    "linalg.elementwise kind=#linalg.elementwise_kind<exp> ins(%m : memref<4xf32>) outs(%m : memref<4xf32>)": "linalg.elementwise <exp> ins(%m : memref<4xf32>) outs(%m : memref<4xf32>)",
    "linalg.map ins(%m : memref<4xf32>) outs(%m : memref<4xf32>) (%x: f32) { linalg.yield %x : f32 }": "linalg.map ins(%m : memref<4xf32>) outs(%m : memref<4xf32>) (%x: f32, %y: f32) { linalg.yield %x : f32 }",
    "tensor.pack %t inner_dims_pos = [0] inner_tiles = [%n] into %dd : tensor<4xf32> -> tensor<?x?xf32>": "linalg.pack %t inner_dims_pos = [0] inner_tiles = [%n] into %dd : tensor<4xf32> -> tensor<?x?xf32>",
    "bufferization.to_memref %t : tensor<4xf32> to memref<4xf32>": "bufferization.to_buffer %t : tensor<4xf32> to memref<4xf32>",
    "memref.alloc() {alignment = 8 : i64} : memref<f32>": "memref.alloc() alignment = 8 : memref<f32>",
    "memref.load %m[%n] {nontemporal = true} : memref<4xf32>": "memref.load %m[%n] nontemporal(true) : memref<4xf32>",
    "func.call @g(%f) {no_inline} : (f32) -> f32": "func.call @g(%f) <no_inline> : (f32) -> f32",
}


def without_parser_residue(text):
    """IREE's custom parser of `linalg.unpack` leaves an attribute behind that means nothing."""
    return text.replace(", operandSegmentSizes = array<i32: 1, 1, 0, 1>}", "}")


@pytest.fixture(scope="module")
def originals():
    seen = as_iree_sees(ALL)
    assert [text for text, generic in zip(ALL, seen, strict=True) if not generic] == []
    return seen


@pytest.mark.parametrize("generic", [False, True], ids=["to custom", "to generic"])
@pytest.mark.parametrize("source", ["as written", "IREE's custom form", "IREE's generic form"])
def test_iree_sees_the_same_module(originals, source, generic):
    if source == "IREE's custom form":
        texts = iree_opt(ALL, "--mlir-print-debuginfo")
    else:
        texts = ALL if source == "as written" else originals
    ours = [printed(read(text), generic) for text in texts]
    for text, seen, original in zip(ours, as_iree_sees(ours), originals, strict=True):
        assert without_parser_residue(seen) == without_parser_residue(original), text
        assert printed(read(text), generic) == text


BEYOND_STOCK_XDSL = re.compile(
    "not registered|should be of base attribute|Expected attribute i1|Unexpected attribute|semi-affine|from variable 'T'"
    "|'roundingmode'|'unsignedCmp'|Expected `x`|Expected 2 operands|instance of AnyFloat|resource handle"
    "|unknown dimensions|reassociation dimensions|same number of elements"
)
"""Why stock xDSL has no way to hold an op, whatever its spelling."""


def test_stock_xdsl_reads_our_print_as_the_same_module():
    script = """
def attempt(text):
    try:
        return True, reprint(text, generic=True)
    except Exception as error:
        return False, str(error)
result = [attempt(text) for text in argument]
"""
    ours = [printed(read(text), generic) for generic in (False, True) for text in ALL]
    results = in_fresh_process(script, ours)
    for source, text, custom, generic in zip(ALL, ours, results, results[len(ALL) :], strict=False):
        if generic[0]:
            assert custom[0], custom[1]
            first, second = (without_names(printed(read(each[1]))) for each in (custom, generic))
            # It drops the discardable attributes of transfers and declarations.
            assert first == second or source in MISREAD, text
        else:
            assert BEYOND_STOCK_XDSL.search(generic[1]), generic[1]


def test_stock_xdsl_reads_our_dense_floats_bit_for_bit():
    script = """
result = [Parser(context(), text).parse_module().body.block.first_op.value.data.data.hex() for text in argument]
"""
    patterns = [[0xFF800000] * 2, [0x7F800000, 0x4CEB79A3], [0x7FA00001] * 2, [0xFFFFFFFF, 0], [0, 0x80000000]]
    texts = [f"%c = arith.constant dense<[{a:#x}, {b:#x}]> : tensor<2xf32>" for a, b in patterns]
    expected = [struct.pack("<2I", *pair).hex() for pair in patterns]
    assert in_fresh_process(script, [printed(read(text)) for text in texts]) == expected


@pytest.mark.parametrize(
    "op",
    [
        '"gpu.thread_id"() <{dimension = #gpu<dim x>}> : () -> index',
        '"gpu.all_reduce"(%f) <{op = #gpu<all_reduce_op add>}> ({}) : (f32) -> f32',
    ],
)
def test_a_spelling_that_only_stock_xdsl_has_is_kept(op):
    (text,) = in_function([op])
    first, second = in_fresh_process("result = [reprint(text) for text in argument]", [text, printed(read(text))])
    assert first == second


def without_names(text):
    return re.sub(r"%\w+|__elided__\w*", "%", text)


def test_older_spellings_print_as_todays():
    ours = [printed(read(text)) for text in in_function(OLDER_SPELLINGS)]
    todays = as_iree_sees(in_function(OLDER_SPELLINGS.values()))
    assert all(todays)
    assert as_iree_sees(ours) == todays


def test_stock_xdsl_still_needs_the_mends(originals):
    script = """
def attempt(text):
    try:
        return reprint(text)
    except Exception:
        return None
result = [attempt(text) for text in argument]
"""
    stock = in_fresh_process(script, REFUSED + MISREAD)
    assert [text for text, result in zip(REFUSED, stock, strict=False) if result is not None] == []
    misread = stock[len(REFUSED) :]
    assert None not in misread
    for text, seen, original in zip(MISREAD, as_iree_sees(misread), originals[len(REFUSED) :], strict=False):
        assert seen != original, text
