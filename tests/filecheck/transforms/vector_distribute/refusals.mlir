// RUN: streamhal opt %s -p 'gpu-vector-distribute{workgroup-size=32}' --split-input-file --verify-diagnostics

func.func @f(%m: memref<64xf32>, %i: index, %pad: f32, %argument: vector<64xf32>) {
  %v = vector.transfer_read %m[%i], %pad : memref<64xf32>, vector<64xf32>
  // expected-error @+1 {{it needs 64 lanes, but a subgroup has 32}}
  %0 = vector_ext.to_layout %v to layout(#vector_ext.nested_layout<subgroup_tile = [1], batch_tile = [1], outer_tile = [1], thread_tile = [64], element_tile = [1], subgroup_strides = [0], thread_strides = [1]>) : vector<64xf32>
  return
}

// -----

func.func @f(%m: memref<64xf32>, %i: index, %pad: f32, %argument: vector<64xf32>) {
  %v = vector.transfer_read %m[%i], %pad : memref<64xf32>, vector<64xf32>
  // expected-error @+1 {{it needs 2 subgroups}}
  %0 = vector_ext.to_layout %v to layout(#vector_ext.nested_layout<subgroup_tile = [2], batch_tile = [1], outer_tile = [1], thread_tile = [32], element_tile = [1], subgroup_strides = [1], thread_strides = [1]>) : vector<64xf32>
  return
}

// -----

func.func @f(%m: memref<64xf32>, %i: index, %pad: f32, %argument: vector<64xf32>) {
  %v = vector.transfer_read %m[%i], %pad : memref<64xf32>, vector<64xf32>
  // expected-error @+1 {{the stride 0, which spreads nothing}}
  %0 = vector_ext.to_layout %v to layout(#vector_ext.nested_layout<subgroup_tile = [1], batch_tile = [1], outer_tile = [1], thread_tile = [32], element_tile = [2], subgroup_strides = [0], thread_strides = [0]>) : vector<64xf32>
  return
}

// -----

func.func @f(%m: memref<64xf32>, %i: index, %pad: f32, %argument: vector<64xf32>) {
  %v = vector.transfer_read %m[%i], %pad : memref<64xf32>, vector<64xf32>
  %x = vector_ext.to_layout %v to layout(#vector_ext.nested_layout<subgroup_tile = [1], batch_tile = [1], outer_tile = [1], thread_tile = [32], element_tile = [2], subgroup_strides = [0], thread_strides = [1]>) : vector<64xf32>
  // expected-error @+1 {{cannot distribute 'vector.shuffle': there is no pattern for it}}
  %0 = vector.shuffle %x, %x [0] : vector<64xf32>, vector<64xf32>
  vector.store %0, %m[%i] : memref<64xf32>, vector<1xf32>
  return
}

// -----

func.func @f(%m: memref<64xf32>, %i: index, %pad: f32, %argument: vector<64xf32>) -> vector<64xf32> {
  %v = vector.transfer_read %m[%i], %pad : memref<64xf32>, vector<64xf32>
  %x = vector_ext.to_layout %v to layout(#vector_ext.nested_layout<subgroup_tile = [1], batch_tile = [1], outer_tile = [1], thread_tile = [32], element_tile = [2], subgroup_strides = [0], thread_strides = [1]>) : vector<64xf32>
  // expected-error @+1 {{cannot return a vector that is spread over threads}}
  return %x : vector<64xf32>
}

// -----

func.func @f(%m: memref<64xf32>, %i: index, %pad: f32, %argument: vector<64xf32>) {
  %v = vector.transfer_read %m[%i], %pad : memref<64xf32>, vector<64xf32>
  // expected-error @+1 {{cannot distribute an argument}}
  %0 = vector_ext.to_layout %argument to layout(#vector_ext.nested_layout<subgroup_tile = [1], batch_tile = [1], outer_tile = [1], thread_tile = [32], element_tile = [2], subgroup_strides = [0], thread_strides = [1]>) : vector<64xf32>
  vector.transfer_write %0, %m[%i] : vector<64xf32>, memref<64xf32>
  return
}

// -----

func.func @f(%m: memref<64xf32>, %i: index, %pad: f32, %argument: vector<64xf32>) {
  %v = vector.transfer_read %m[%i], %pad : memref<64xf32>, vector<64xf32>
  %x = vector_ext.to_layout %v to layout(#vector_ext.nested_layout<subgroup_tile = [1], batch_tile = [1], outer_tile = [1], thread_tile = [32], element_tile = [2], subgroup_strides = [0], thread_strides = [1]>) : vector<64xf32>
  %own = memref.alloca() : memref<64xf32>
  // expected-error @+1 {{each thread has its own copy of this buffer}}
  vector.transfer_write %x, %own[%i] : vector<64xf32>, memref<64xf32>
  return
}
