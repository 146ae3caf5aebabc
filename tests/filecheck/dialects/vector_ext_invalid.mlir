// RUN: streamhal opt %s --split-input-file --verify-diagnostics

func.func @f(%m: memref<64xf32>, %i: index, %pad: f32, %argument: vector<64xf32>) {
  %v = vector.transfer_read %m[%i], %pad : memref<64xf32>, vector<64xf32>
  // expected-error @+1 {{multiply to 32, but its size is 64}}
  %0 = vector_ext.to_layout %v to layout(#vector_ext.nested_layout<subgroup_tile = [1], batch_tile = [1], outer_tile = [1], thread_tile = [32], element_tile = [1], subgroup_strides = [0], thread_strides = [1]>) : vector<64xf32>
  return
}

// -----

func.func @f(%m: memref<64xf32>, %i: index, %pad: f32, %argument: vector<64xf32>) {
  %v = vector.transfer_read %m[%i], %pad : memref<64xf32>, vector<64xf32>
  // expected-error @+1 {{has a layout of rank 0}}
  %0 = vector_ext.to_layout %v to layout(#vector_ext.nested_layout<subgroup_tile = [], batch_tile = [], outer_tile = [], thread_tile = [], element_tile = [], subgroup_strides = [], thread_strides = []>) : vector<64xf32>
  return
}

// -----

func.func @f(%m: memref<64xf32>, %i: index, %pad: f32, %argument: vector<64xf32>) {
  %v = vector.transfer_read %m[%i], %pad : memref<64xf32>, vector<64xf32>
  // expected-error @+1 {{all fields must have the same rank}}
  %0 = vector_ext.to_layout %v to layout(#vector_ext.nested_layout<subgroup_tile = [1], batch_tile = [1, 1], outer_tile = [1], thread_tile = [32], element_tile = [2], subgroup_strides = [0], thread_strides = [1]>) : vector<64xf32>
  return
}

// -----

func.func @f(%m: memref<64xf32>, %i: index, %pad: f32, %argument: vector<64xf32>) {
  %v = vector.transfer_read %m[%i], %pad : memref<64xf32>, vector<64xf32>
  // expected-error @+1 {{must be at least 1}}
  %0 = vector_ext.to_layout %v to layout(#vector_ext.nested_layout<subgroup_tile = [1], batch_tile = [0], outer_tile = [1], thread_tile = [32], element_tile = [2], subgroup_strides = [0], thread_strides = [1]>) : vector<64xf32>
  return
}

// -----

func.func @f(%m: memref<64xf32>, %i: index, %pad: f32, %argument: vector<64xf32>) {
  %v = vector.transfer_read %m[%i], %pad : memref<64xf32>, vector<64xf32>
  // expected-error @+1 {{same element type}}
  %0 = vector_ext.to_simt %v : vector<64xf32> -> vector<2xf16>
  return
}

// -----

func.func @f(%m: memref<64xf32>, %i: index, %pad: f32, %argument: vector<64xf32>) {
  %v = vector.transfer_read %m[%i], %pad : memref<64xf32>, vector<64xf32>
  // expected-error @+1 {{is not a permutation}}
  %0 = vector.transpose %v, [1] : vector<64xf32> to vector<64xf32>
  return
}

// -----

func.func @f(%m: memref<64xf32>, %i: index, %pad: f32, %argument: vector<64xf32>) {
  %v = vector.transfer_read %m[%i], %pad : memref<64xf32>, vector<64xf32>
  // expected-error @+1 {{different number of elements}}
  %0 = vector.shape_cast %v : vector<64xf32> to vector<8x4xf32>
  return
}

// -----

func.func @f(%m: memref<64xf32>, %i: index, %pad: f32, %argument: vector<64xf32>) {
  %v = vector.transfer_read %m[%i], %pad : memref<64xf32>, vector<64xf32>
  // expected-error @+1 {{unsupported reduction type}}
  %0 = vector.multi_reduction <xor>, %v, %pad [0] : vector<64xf32> to f32
  return
}

// -----

func.func @f(%m: memref<64xf32>, %i: index, %pad: f32, %argument: vector<64xf32>) {
  %v = vector.transfer_read %m[%i], %pad : memref<64xf32>, vector<64xf32>
  // expected-error @+1 {{cluster size 3 is not a power of two}}
  %0 = gpu.subgroup_reduce add %pad cluster(size = 3) : (f32) -> f32
  return
}

// -----

func.func @f(%m: memref<64xf32>, %i: index, %pad: f32, %argument: vector<64xf32>) {
  %v = vector.transfer_read %m[%i], %pad : memref<64xf32>, vector<64xf32>
  // expected-error @+1 {{expected a custom permutation_map}}
  %0 = vector.transfer_read %m[%i], %pad : memref<64xf32>, vector<8x8xf32>
  return
}
