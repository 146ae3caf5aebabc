// RUN: ROUNDTRIP

// CHECK-LABEL: @constants
func.func @constants() {
  // CHECK-NEXT: dense<-1.0e+999> : tensor<4xf32>
  %0 = arith.constant dense<0xFF800000> : tensor<4xf32>
  // CHECK-NEXT: dense<[0.000000e+00, -0.000000e+00]>
  %1 = arith.constant dense<[0.0, -0.0]> : tensor<2xf32>
  // CHECK-NEXT: dense<[-1, 1]> : tensor<2xi4>
  %2 = arith.constant dense<"0x0F01"> : tensor<2xi4>
  // CHECK-NEXT: dense_resource<"layer 1">
  %3 = arith.constant dense_resource<"layer 1"> : tensor<1xi32> loc(#later)
  return
}

// CHECK-LABEL: @older_spellings
func.func @older_spellings(%m: memref<4x4xf32>) {
  // CHECK-NEXT: "linalg.matmul"(%m, %m, %m) <{indexing_maps = [affine_map<(d0, d1, d2) -> (d2, d0)>, affine_map<(d0, d1, d2) -> (d2, d1)>,
  linalg.matmul_transpose_a ins(%m, %m : memref<4x4xf32>, memref<4x4xf32>) outs(%m : memref<4x4xf32>)
  // CHECK: linalg.elementwise <tanh> ins(
  linalg.tanh ins(%m : memref<4x4xf32>) outs(%m : memref<4x4xf32>)
  return
}

#later = loc("model.py":3:4 to :9)

// CHECK: "layer 1": "0x0400000007000000"
{-# dialect_resources: { builtin: { "layer 1": "0x0400000007000000" } } #-}
