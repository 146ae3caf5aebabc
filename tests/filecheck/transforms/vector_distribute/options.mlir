// RUN: not streamhal opt %s -p gpu-vector-distribute 2>&1 | filecheck %s --check-prefix=MISSING
// RUN: xdsl-opt %s -p 'gpu-vector-distribute{workgroup-size=32,2 subgroup-size=64 verify-conversion=false}' | filecheck %s

// MISSING: options.mlir:11:1: error: cannot distribute @f: it has no workgroup size
// CHECK: workgroup_size = [32, 2, 1] subgroup_size = 64
// CHECK: gpu.thread_id y
// CHECK: vector.transfer_read {{.*}} vector<2xf32>
// CHECK: %[[WHOLE:.*]] = iree_vector_ext.to_simd {{.*}} : vector<1x1x2xf32> -> vector<64xf32>
// CHECK: vector.shuffle %[[WHOLE]], %[[WHOLE]] [0]

func.func @f(%m: memref<64xf32>, %i: index, %pad: f32) -> f32 {
  %v = vector.transfer_read %m[%i], %pad : memref<64xf32>, vector<64xf32>
  %x = vector_ext.to_layout %v to layout(#vector_ext.nested_layout<subgroup_tile = [1], batch_tile = [1], outer_tile = [1], thread_tile = [32], element_tile = [2], subgroup_strides = [0], thread_strides = [1]>) : vector<64xf32>
  %picked = vector.shuffle %x, %x [0] : vector<64xf32>, vector<64xf32>
  %first = vector.extract %picked[0] : f32 from vector<1xf32>
  return %first : f32
}
