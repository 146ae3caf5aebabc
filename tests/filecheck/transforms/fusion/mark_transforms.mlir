// RUN: streamhal opt %s --split-input-file -p fusion-mark-transforms | filecheck %s

// CHECK-LABEL: @middle_value_used
// CHECK-NEXT:  %b = fusion.transform(
// CHECK-NEXT:    %x : tensor<9xi8> -> crop [1] [4] by [2] -> uitofp f32
// CHECK-NEXT:  ) -> tensor<4xf32>
// CHECK-NEXT:  %c = fusion.resize %b linear
func.func @middle_value_used(%x: tensor<9xi8>) -> (tensor<4xf32>, tensor<7xf32>) {
  %a = tensor.extract_slice %x[1] [4] [2] : tensor<9xi8> to tensor<4xi8>
  %b = arith.uitofp %a : tensor<4xi8> to tensor<4xf32>
  %c = fusion.resize %b linear : tensor<4xf32> -> tensor<7xf32>
  func.return %b, %c : tensor<4xf32>, tensor<7xf32>
}

// -----

// CHECK-LABEL: @left_for_a_prologue
// CHECK-NOT:   fusion.transform
// CHECK:       func.return
func.func @left_for_a_prologue(%x: tensor<9xf32>) -> tensor<7xf32> {
  %a = tensor.extract_slice %x[1] [4] [1] : tensor<9xf32> to tensor<4xf32>
  %b = fusion.resize %a linear : tensor<4xf32> -> tensor<7xf32>
  %c = math.exp %b : tensor<7xf32>
  func.return %c : tensor<7xf32>
}

// -----

// CHECK-LABEL: @offset_not_known
// CHECK-NOT:   fusion.transform
// CHECK:       func.return
func.func @offset_not_known(%x: tensor<9xf32>, %at: index) -> tensor<7xf32> {
  %a = tensor.extract_slice %x[%at] [4] [1] : tensor<9xf32> to tensor<4xf32>
  %b = fusion.resize %a linear : tensor<4xf32> -> tensor<7xf32>
  func.return %b : tensor<7xf32>
}
