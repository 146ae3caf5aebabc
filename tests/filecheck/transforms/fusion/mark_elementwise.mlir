// RUN: streamhal opt %s --split-input-file -p fusion-mark-elementwise | filecheck %s

// Broadcasts and constants are read through, and a value with another user is one more result.
// CHECK-LABEL: @joined
// CHECK-NEXT:  %sum, %y = fusion.elementwise(
// CHECK-NEXT:    %x : tensor<2x3xf32>,
// CHECK-NEXT:    %bias : tensor<3xf32> -> broadcast [0]
// CHECK-NEXT:  ) -> tensor<2x3xf32>, tensor<2x3xf32> {
// CHECK:         arith.constant 5.000000e-01 : f32
// CHECK:       }
// CHECK-NEXT:  func.return %y, %sum
func.func @joined(%x: tensor<2x3xf32>, %bias: tensor<3xf32>) -> (tensor<2x3xf32>, tensor<2x3xf32>) {
  %empty = tensor.empty() : tensor<2x3xf32>
  %wide = linalg.broadcast ins(%bias : tensor<3xf32>) outs(%empty : tensor<2x3xf32>) dimensions = [0]
  %half = arith.constant dense<0.5> : tensor<2x3xf32>
  %sum = arith.addf %x, %wide : tensor<2x3xf32>
  %y = arith.mulf %sum, %half : tensor<2x3xf32>
  func.return %y, %sum : tensor<2x3xf32>, tensor<2x3xf32>
}

// -----

// One region of all would both feed the transpose and wait for it.
// CHECK-LABEL: @no_cycle
// CHECK-NEXT:  %b = fusion.elementwise
// CHECK:       linalg.transpose
// CHECK-NEXT:  %d = fusion.elementwise
func.func @no_cycle(%x: tensor<3x3xf32>) -> tensor<3x3xf32> {
  %a = math.exp %x : tensor<3x3xf32>
  %b = math.sin %a : tensor<3x3xf32>
  %turned = linalg.transpose ins(%b : tensor<3x3xf32>) outs(%x : tensor<3x3xf32>) permutation = [1, 0]
  %c = arith.addf %b, %turned : tensor<3x3xf32>
  %d = math.cos %c : tensor<3x3xf32>
  func.return %d : tensor<3x3xf32>
}

// -----

// CHECK-LABEL: @left_alone
// CHECK-NOT:   fusion.
// CHECK:       func.return
func.func private @effect()
func.func @left_alone(%x: tensor<3xf32>, %d: tensor<?xf32>) -> (tensor<3xf32>, tensor<?xf32>) {
  %a = math.exp %x : tensor<3xf32>
  func.call @effect() : () -> ()
  %b = math.sin %a : tensor<3xf32>
  %e = math.exp %d : tensor<?xf32>
  %f = math.sin %e : tensor<?xf32>
  func.return %b, %f : tensor<3xf32>, tensor<?xf32>
}
