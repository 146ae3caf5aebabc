"""The vector ops that random kernels do not draw, each with what numpy gives for it."""

import numpy as np

A, B = np.array([[3, -1, 4, 1], [5, 9, -2, 6]], np.int32), np.array([7, 0, 8, 2], np.int32)
INPUTS = [A, B, A, 1, 100]
ARGUMENTS = "%a: vector<2x4xi32>, %b: vector<4xi32>, %m: memref<2x4xi32>, %one: index, %k: i32"
PRELUDE = "%c0 = arith.constant 0 : index  %mask = vector.constant_mask [3] : vector<4xi1>\n"

CASES = [
    ("vector.interleave %b, %b : vector<4xi32> -> vector<8xi32>", B.repeat(2)),
    ("%e, %r = vector.deinterleave %a : vector<2x4xi32> -> vector<2x2xi32>", A[:, 1::2]),
    ("vector.shuffle %b, %b [5, 0, 2] : vector<4xi32>, vector<4xi32>", B[[1, 0, 2]]),
    ("vector.extract %a[%one, 2] : i32 from vector<2x4xi32>", A[1, 2]),
    ("vector.insert %b, %a [%one] : vector<4xi32> into vector<2x4xi32>", [A[0], B]),
    ("vector.extract_strided_slice %a offsets = [1, 1], sizes = [1, 2], strides = [1, 1] : vector<2x4xi32> to vector<1x2xi32>", A[1:, 1:3]),
    ("vector.insert_strided_slice %b, %a offsets = [0, 0], strides = [1] : vector<4xi32> into vector<2x4xi32>", [B, A[1]]),
    ("%e:4 = vector.to_elements %b : vector<4xi32>\n%r = vector.from_elements %e#2, %k : vector<2xi32>", [8, 100]),
    ("%h = vector.bitcast %b : vector<4xi32> to vector<8xi16>\n%r = arith.extsi %h : vector<8xi16> to vector<8xi32>", B.view(np.int16)),
    ("vector.multi_reduction <maxui>, %a, %b [0] : vector<2x4xi32> to vector<4xi32>", [7, -1, -2, 6]),
    ("vector.reduction <or>, %b : vector<4xi32> into i32", 15),
    ("vector.load %m[%one, %one] : memref<2x4xi32>, vector<3xi32>", A[1, 1:]),
    ("vector.maskedload %m[%one, %one], %mask, %b : memref<2x4xi32>, vector<4xi1>, vector<4xi32> into vector<4xi32>", [9, -2, 6, 2]),
    ("vector.maskedstore %m[%c0, %one], %mask, %b : memref<2x4xi32>, vector<4xi1>, vector<4xi32>\n%r = vector.load %m[%c0, %c0] : memref<2x4xi32>, vector<4xi32>", [3, 7, 0, 8]),
    ("%i = arith.constant dense<[0, 3, 6, 99]> : vector<4xi32>\n%r = vector.gather %m[%c0, %one] [%i], %mask, %b : memref<2x4xi32>, vector<4xi32>, vector<4xi1>, vector<4xi32> into vector<4xi32>", [-1, 5, 6, 2]),
    ("vector.transfer_read %m[%one, %one], %k {note = 1 : i32} : memref<2x4xi32>, vector<2x2xi32>", [[9, -2], [100, 100]]),
    ("vector.mask %mask, %b { vector.transfer_read %m[%one, %c0], %k : memref<2x4xi32>, vector<4xi32> } : vector<4xi1> -> vector<4xi32>", [5, 9, -2, 2]),
    ("%n = arith.index_cast %k : i32 to index\n%d:3 = affine.delinearize_index %n into (5, 8) : index, index, index\n%l = affine.linearize_index [%d#2, %d#1, %d#0] by (10, 10) : index\n%r = arith.index_cast %l : index to i32", 422),
    ("%v, %r = iree_vector_ext.arg_compare dimension(0) ins(%a : vector<2x4xi32>) inits(%b, %b : vector<4xi32>, vector<4xi32>) {\n^bb0(%x: i32, %y: i32):\n%c = arith.cmpi sgt, %x, %y : i32\niree_vector_ext.yield %c : i1\n} -> vector<4xi32>, vector<4xi32>", [7, 1, 8, 1]),
]  # fmt: skip


def function(ops, expected):
    type_ = f"vector<{'x'.join(map(str, np.shape(expected)))}xi32>" if np.ndim(expected) else "i32"
    return f"func.func @main({ARGUMENTS}) -> {type_} {{\n{PRELUDE}{'%r = ' * ('%r' not in ops)}{ops}\nreturn %r : {type_}\n}}"
