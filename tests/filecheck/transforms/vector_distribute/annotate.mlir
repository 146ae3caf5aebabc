// RUN: streamhal opt %s -p vector-annotate-layouts | filecheck %s

// CHECK-LABEL: @flow
// CHECK: %v = vector.transfer_read {{.*}} thread_tile = [4, 8], element_tile = [1, 4]
// CHECK: %acc = vector.transfer_read {{.*}} batch_tile = [2], outer_tile = [1], thread_tile = [4], {{.*}} thread_strides = [8]
// CHECK: %turned = vector.transpose {{.*}} thread_tile = [8, 4], element_tile = [4, 1]
// CHECK: %sums = vector.multi_reduction {{.*}} thread_tile = [4], {{.*}} thread_strides = [8]
// CHECK: %flat = vector.shape_cast {{.*}} batch_tile = [2], outer_tile = [1], thread_tile = [32], element_tile = [4]
// CHECK: %apart = arith.constant dense
func.func @flow(%m: memref<8x32xf32>, %i: index, %pad: f32) {
  %v = vector.transfer_read %m[%i, %i], %pad : memref<8x32xf32>, vector<8x32xf32>
  %acc = vector.transfer_read %m[%i, %i], %pad : memref<8x32xf32>, vector<8xf32>
  %x = vector_ext.to_layout %v to layout(#vector_ext.nested_layout<subgroup_tile = [1, 1], batch_tile = [2, 1], outer_tile = [1, 1], thread_tile = [4, 8], element_tile = [1, 4], subgroup_strides = [0, 0], thread_strides = [8, 1]>) : vector<8x32xf32>
  %turned = vector.transpose %x, [1, 0] : vector<8x32xf32> to vector<32x8xf32>
  %sums = vector.multi_reduction <add>, %turned, %acc [0] : vector<32x8xf32> to vector<8xf32>
  %flat = vector.shape_cast %x : vector<8x32xf32> to vector<256xf32>
  %apart = arith.constant dense<1.0> : vector<8xf32>
  return
}

// The constant is cloned, and the loaded value is converted.
// CHECK-LABEL: @conflicts
// CHECK: %ones = arith.constant {{.*}} element_tile = [2]
// CHECK-NEXT: %[[CLONE:.*]] = arith.constant {{.*}} element_tile = [1]
// CHECK: %b = arith.addf %y, %[[CLONE]]
// CHECK-NEXT: %[[MOVED:.*]] = iree_vector_ext.to_layout %b {{.*}} element_tile = [2]
// CHECK-NEXT: arith.mulf %a, %[[MOVED]]
func.func @conflicts(%v: vector<64xf32>, %w: vector<64xf32>) {
  %ones = arith.constant dense<1.0> : vector<64xf32>
  %x = vector_ext.to_layout %v to layout(#vector_ext.nested_layout<subgroup_tile = [1], batch_tile = [1], outer_tile = [1], thread_tile = [32], element_tile = [2], subgroup_strides = [0], thread_strides = [1]>) : vector<64xf32>
  %y = vector_ext.to_layout %w to layout(#vector_ext.nested_layout<subgroup_tile = [1], batch_tile = [2], outer_tile = [1], thread_tile = [32], element_tile = [1], subgroup_strides = [0], thread_strides = [1]>) : vector<64xf32>
  %a = arith.addf %x, %ones : vector<64xf32>
  %b = arith.addf %y, %ones : vector<64xf32>
  %c = arith.mulf %a, %b : vector<64xf32>
  return
}
