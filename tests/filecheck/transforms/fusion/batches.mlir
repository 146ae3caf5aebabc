// RUN: streamhal opt %s --split-input-file -p fusion-mark-batch-slices | filecheck %s --check-prefix=MARKED
// RUN: streamhal opt %s --split-input-file -p fuse-regions | filecheck %s

// MARKED-LABEL: @reordered
// MARKED-NEXT:  %p = fusion.elementwise(
// MARKED-NEXT:    %x : tensor<5x2xf32> -> crop [0, 0] [1, 2]
// MARKED:       %q = fusion.elementwise(
// MARKED:       tensor.concat
// CHECK-LABEL: @reordered
// CHECK:       %y = fusion.batch rows 2 (
// CHECK-NEXT:    %x : tensor<5x2xf32> -> crop [3, 0] [2, 2]
// CHECK-NEXT:  ) rows 1 (
// CHECK-NEXT:    %x : tensor<5x2xf32> -> crop [0, 0] [1, 2]
// CHECK-NEXT:  ) rows 2 (
// CHECK-NEXT:    %x : tensor<5x2xf32> -> crop [3, 0] [2, 2]
// CHECK:       func.return %y, %p
func.func @reordered(%x: tensor<5x2xf32>) -> (tensor<5x2xf32>, tensor<1x2xf32>) {
  %a = tensor.extract_slice %x[0, 0] [1, 2] [1, 1] : tensor<5x2xf32> to tensor<1x2xf32>
  %b = tensor.extract_slice %x[3, 0] [2, 2] [1, 1] : tensor<5x2xf32> to tensor<2x2xf32>
  %p = math.tanh %a : tensor<1x2xf32>
  %q = math.tanh %b : tensor<2x2xf32>
  %y = tensor.concat dim(0) %q, %p, %q : (tensor<2x2xf32>, tensor<1x2xf32>, tensor<2x2xf32>) -> tensor<5x2xf32>
  func.return %y, %p : tensor<5x2xf32>, tensor<1x2xf32>
}

// -----

// A value that the members share does not join them, and one of them needs no resize.
// CHECK-LABEL: @shared_value
// CHECK-NEXT:  %s = math.sqrt
// CHECK-NEXT:  %y = fusion.batch rows 1 (
// CHECK-NEXT:    %a : tensor<1x3xi8> -> uitofp f32 -> resize linear [1, 2],
// CHECK-NEXT:    %s : tensor<1x2xf32>
// CHECK-NEXT:  ) rows 1 (
// CHECK-NEXT:    %b : tensor<1x2xi8> -> uitofp f32,
func.func @shared_value(%a: tensor<1x3xi8>, %b: tensor<1x2xi8>, %v: tensor<1x2xf32>) -> tensor<2x2xf32> {
  %s = math.sqrt %v : tensor<1x2xf32>
  %0 = arith.uitofp %a : tensor<1x3xi8> to tensor<1x3xf32>
  %1 = fusion.resize %0 linear : tensor<1x3xf32> -> tensor<1x2xf32>
  %2 = arith.divf %1, %s : tensor<1x2xf32>
  %3 = arith.uitofp %b : tensor<1x2xi8> to tensor<1x2xf32>
  %4 = arith.divf %3, %s : tensor<1x2xf32>
  %y = tensor.concat dim(0) %2, %4 : (tensor<1x2xf32>, tensor<1x2xf32>) -> tensor<2x2xf32>
  func.return %y : tensor<2x2xf32>
}

// -----

// CHECK-LABEL: @unequal
// CHECK-NOT:   fusion.batch
// CHECK:       func.return
func.func @unequal(%a: tensor<2xf32>, %b: tensor<2xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %zero = arith.constant dense<0.0> : tensor<2xf32>
  %minus_zero = arith.constant dense<-0.0> : tensor<2xf32>
  %0 = arith.mulf %a, %zero : tensor<2xf32>
  %1 = arith.mulf %b, %minus_zero : tensor<2xf32>
  %constants = tensor.concat dim(0) %0, %1 : (tensor<2xf32>, tensor<2xf32>) -> tensor<4xf32>
  %2 = arith.subf %a, %zero : tensor<2xf32>
  %3 = arith.subf %zero, %b : tensor<2xf32>
  %order = tensor.concat dim(0) %2, %3 : (tensor<2xf32>, tensor<2xf32>) -> tensor<4xf32>
  func.return %constants, %order : tensor<4xf32>, tensor<4xf32>
}
