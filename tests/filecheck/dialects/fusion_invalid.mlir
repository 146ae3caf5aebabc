// RUN: streamhal opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{cannot change the rank, here from 1 to 2}}
  %0 = fusion.resize %x nearest : tensor<4xf32> -> tensor<2x2xf32>
  func.return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{cannot change the element type, here from f32 to f16}}
  %0 = fusion.resize %x nearest : tensor<4xf32> -> tensor<8xf16>
  func.return
}

// -----

func.func @f(%x: tensor<4xi8>) {
  // expected-error @+1 {{a linear resize needs floating-point elements, not i8}}
  %0 = fusion.resize %x linear : tensor<4xi8> -> tensor<8xi8>
  func.return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{expected 'nearest' or 'linear'}}
  %0 = fusion.resize %x cubic : tensor<4xf32> -> tensor<8xf32>
  func.return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs 'nearest' or 'linear'}}
  %0 = "fusion.resize"(%x) <{mode = "cubic"}> : (tensor<4xf32>) -> tensor<8xf32>
  func.return
}

// -----

func.func @f(%x: tensor<0xf32>) {
  // expected-error @+1 {{cannot fill dimension 0, which is empty in its source}}
  %0 = fusion.resize %x linear : tensor<0xf32> -> tensor<8xf32>
  func.return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{a crop reaches out of dimension 0}}
  %0 = fusion.transform(%x : tensor<4xf32> -> crop [1] [3] by [2]) -> tensor<3xf32>
  func.return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs 1 offsets, sizes and strides}}
  %0 = fusion.transform(%x : tensor<4xf32> -> crop [0, 0] [1, 1]) -> tensor<1x1xf32>
  func.return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{can drop only dimensions of size 1}}
  %0 = fusion.transform(%x : tensor<4xf32> -> crop [0] [2] drop [0]) -> tensor<f32>
  func.return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{[1] is no permutation}}
  %0 = fusion.transform(%x : tensor<4xf32> -> transpose [1]) -> tensor<4xf32>
  func.return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{extf cannot turn f32 into f16}}
  %0 = fusion.transform(%x : tensor<4xf32> -> extf f16) -> tensor<4xf16>
  func.return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{uitofp cannot turn f32 into f32}}
  %0 = fusion.transform(%x : tensor<4xf32> -> uitofp f32) -> tensor<4xf32>
  func.return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{expected 'crop', 'resize'}}
  %0 = fusion.transform(%x : tensor<4xf32> -> blur [3]) -> tensor<4xf32>
  func.return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs at least one step}}
  %0 = fusion.transform(%x : tensor<4xf32>) -> tensor<4xf32>
  func.return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{has results of types (tensor<4xf32>), but needs (tensor<4xf64>)}}
  %0 = fusion.transform(%x : tensor<4xf32> -> extf f64) -> tensor<4xf32>
  func.return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{has 0 reads, but needs 1}}
  %0 = "fusion.transform"(%x) <{reads = []}> : (tensor<4xf32>) -> tensor<4xf32>
  func.return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{cannot read input #0: it has the shape [4], but the region needs [5]}}
  %0 = fusion.elementwise(%x : tensor<4xf32>) -> tensor<5xf32> {
  ^bb0(%e: f32):
    fusion.yield %e : f32
  }
  func.return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{the broadcast [2] does not list dimensions of the result}}
  %0 = fusion.elementwise(%x : tensor<4xf32> -> broadcast [2]) -> tensor<4x4xf32> {
  ^bb0(%e: f32):
    fusion.yield %e : f32
  }
  func.return
}

// -----

func.func @f(%x: tensor<?xf32>) {
  // expected-error @+1 {{needs static, non-empty tensors}}
  %0 = fusion.elementwise(%x : tensor<?xf32>) -> tensor<?xf32> {
  ^bb0(%e: f32):
    fusion.yield %e : f32
  }
  func.return
}

// -----

func.func @f(%x: f16) {
  // expected-error @+1 {{a scalar has no prologue}}
  %0 = fusion.elementwise(%x : f16 -> extf f32 -> broadcast [0]) -> tensor<4xf32> {
  ^bb0(%e: f32):
    fusion.yield %e : f32
  }
  func.return
}

// -----

func.func @f(%x: tensor<4xf16>) {
  // expected-error @+1 {{has body arguments of types (f32), but needs (f16)}}
  %0 = fusion.elementwise(%x : tensor<4xf16>) -> tensor<4xf32> {
  ^bb0(%e: f32):
    fusion.yield %e : f32
  }
  func.return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{has yielded values of types (f32), but needs (i32)}}
  %0 = fusion.elementwise(%x : tensor<4xf32>) -> tensor<4xi32> {
  ^bb0(%e: f32):
    fusion.yield %e : f32
  }
  func.return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{takes only scalar 'arith' and 'math' ops in its body, not this 'tensor.empty'}}
  %0 = fusion.elementwise(%x : tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%e: f32):
    %t = tensor.empty() : tensor<4xf32>
    fusion.yield %e : f32
  }
  func.return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{has members of 8 rows, but gives tensor<9xf32>}}
  %0 = fusion.batch rows 4 (%x : tensor<4xf32>) rows 4 (%x : tensor<4xf32>) -> tensor<9xf32> {
  ^bb0(%e: f32):
    fusion.yield %e : f32
  }
  func.return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{cannot read input #1: it has the shape [4], but the region needs [5]}}
  %0 = fusion.batch rows 4 (%x : tensor<4xf32>) rows 5 (%x : tensor<4xf32>) -> tensor<9xf32> {
  ^bb0(%e: f32):
    fusion.yield %e : f32
  }
  func.return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{this member has another number of inputs than the first}}
  %0 = fusion.batch rows 4 (%x : tensor<4xf32>) rows 4 () -> tensor<8xf32> {
  ^bb0(%e: f32):
    fusion.yield %e : f32
  }
  func.return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs members}}
  %0 = fusion.batch -> tensor<4xf32> {
  ^bb0(%e: f32):
    fusion.yield %e : f32
  }
  func.return
}
