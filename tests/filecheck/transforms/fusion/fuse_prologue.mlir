// RUN: streamhal opt %s --split-input-file -p fusion-fuse-prologue | filecheck %s

// The nonlinear op stays before the resize, and the last transpose moves onto the inputs.
// CHECK-LABEL: @both_inputs
// CHECK-NEXT:  %e = math.exp %x
// CHECK-NEXT:  %t = fusion.elementwise(
// CHECK-NEXT:    %e : tensor<2x2xf32> -> resize linear [4, 3] -> transpose [1, 0],
// CHECK-NEXT:    %y : tensor<5x5xf32> -> crop [1, 2] [4, 3] -> transpose [1, 0]
// CHECK-NEXT:  ) -> tensor<3x4xf32>
func.func @both_inputs(%x: tensor<2x2xf32>, %y: tensor<5x5xf32>) -> tensor<3x4xf32> {
  %e = math.exp %x : tensor<2x2xf32>
  %a = fusion.resize %e linear : tensor<2x2xf32> -> tensor<4x3xf32>
  %b = tensor.extract_slice %y[1, 2] [4, 3] [1, 1] : tensor<5x5xf32> to tensor<4x3xf32>
  %d = arith.subf %a, %b : tensor<4x3xf32>
  %empty = tensor.empty() : tensor<3x4xf32>
  %t = linalg.transpose ins(%d : tensor<4x3xf32>) outs(%empty : tensor<3x4xf32>) permutation = [1, 0]
  func.return %t : tensor<3x4xf32>
}

// -----

// CHECK-LABEL: @not_across_an_effect
// CHECK-NEXT:  fusion.resize
// CHECK-NEXT:  func.call
// CHECK-NEXT:  math.exp
func.func private @effect()
func.func @not_across_an_effect(%x: tensor<2xf32>) -> tensor<4xf32> {
  %a = fusion.resize %x nearest : tensor<2xf32> -> tensor<4xf32>
  func.call @effect() : () -> ()
  %b = math.exp %a : tensor<4xf32>
  func.return %b : tensor<4xf32>
}
