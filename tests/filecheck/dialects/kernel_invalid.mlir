// RUN: streamhal opt %s --split-input-file --verify-diagnostics

util.func @f(%v: tensor<4xf32>, %ro: !iree_tensor_ext.dispatch.tensor<readonly:tensor<4xf32>>) {
  // expected-error @+1 {{cannot write a readonly tensor}}
  iree_tensor_ext.dispatch.tensor.store %v, %ro, offsets = [0], sizes = [4], strides = [1] : tensor<4xf32> -> !iree_tensor_ext.dispatch.tensor<readonly:tensor<4xf32>>
  util.return
}

// -----

util.func @f(%ro: !iree_tensor_ext.dispatch.tensor<readonly:tensor<4xf32>>) {
  // expected-error @+1 {{has 2 offsets, but needs 1}}
  %0 = iree_tensor_ext.dispatch.tensor.load %ro, offsets = [0, 0], sizes = [4], strides = [1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<4xf32>> -> tensor<4xf32>
  util.return
}

// -----

util.func @f(%ro: !iree_tensor_ext.dispatch.tensor<readonly:tensor<4xf32>>) {
  // expected-error @+1 {{has the sizes [2], which do not fit tensor<4xf32>}}
  %0 = iree_tensor_ext.dispatch.tensor.load %ro, offsets = [0], sizes = [2], strides = [1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<4xf32>> -> tensor<4xf32>
  util.return
}

// -----

util.func @f(%m: tensor<4x4xf32>, %keep: i1) {
  // expected-error @+1 {{has the dimension 2, but its operand has rank 2}}
  %0 = iree_linalg_ext.sort dimension(2) ins(%m : tensor<4x4xf32>) outs(%m : tensor<4x4xf32>) {
  ^bb0(%a: f32, %c: f32):
    iree_linalg_ext.yield %keep : i1
  } -> tensor<4x4xf32>
  util.return
}

// -----

util.func @f(%m: tensor<4x4xf32>) {
  // expected-error @+1 {{has yielded values of types (f32), but needs (i1)}}
  %0 = iree_linalg_ext.sort dimension(0) ins(%m : tensor<4x4xf32>) outs(%m : tensor<4x4xf32>) {
  ^bb0(%a: f32, %c: f32):
    iree_linalg_ext.yield %a : f32
  } -> tensor<4x4xf32>
  util.return
}

// -----

util.func @f(%m: tensor<4x4xf32>) {
  // expected-error @+1 {{has an accumulator of shape [4x4], but needs [4]}}
  %0:2 = iree_linalg_ext.scan dimension(0) inclusive(true) ins(%m : tensor<4x4xf32>) outs(%m, %m : tensor<4x4xf32>, tensor<4x4xf32>) {
  ^bb0(%a: f32, %c: f32):
    iree_linalg_ext.yield %a : f32
  } -> tensor<4x4xf32>, tensor<4x4xf32>
  util.return
}

// -----

util.func @f(%m: tensor<4x4xf32>, %i: tensor<4xi32>) {
  // expected-error @+1 {{needs a permutation as its dimension map}}
  %0 = iree_linalg_ext.gather dimension_map = [1] ins(%m, %i : tensor<4x4xf32>, tensor<4xi32>) outs(%m : tensor<4x4xf32>) -> tensor<4x4xf32>
  util.return
}

// -----

util.func @f(%m: tensor<4x4xf32>, %i: tensor<4xi32>) {
  // expected-error @+1 {{has results of types (tensor<4xf32>), but needs (tensor<4x4xf32>)}}
  %0 = iree_linalg_ext.gather dimension_map = [0] ins(%m, %i : tensor<4x4xf32>, tensor<4xi32>) outs(%m : tensor<4x4xf32>) -> tensor<4xf32>
  util.return
}
