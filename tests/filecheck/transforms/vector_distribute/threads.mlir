// RUN: streamhal opt %s -p 'gpu-vector-distribute{workgroup-size=64}' | filecheck %s

// Lanes combine by a strided cluster, subgroups through memory, and one thread writes the total.
// CHECK-LABEL: @total
// CHECK: %exchange = "memref.alloc"() {{.*}} memref<2xf32, #gpu.address_space<workgroup>>
// CHECK: vector.transfer_read {{.*}} vector<4xf32>
// CHECK: gpu.subgroup_reduce add {{.*}} cluster(size = 8, stride = 2)
// CHECK-NOT: gpu.barrier
// CHECK: vector.transfer_write {{.*}} %exchange
// CHECK: gpu.barrier memfence [#gpu.address_space<workgroup>]
// CHECK: scf.if
// CHECK-NEXT: vector.transfer_write {{.*}} vector<f32>, memref<f32>
func.func @total(%m: memref<64xf32>, %out: memref<f32>, %i: index, %pad: f32) {
  %v = vector.transfer_read %m[%i], %pad : memref<64xf32>, vector<64xf32>
  %x = vector_ext.to_layout %v to layout(#vector_ext.nested_layout<subgroup_tile = [2], batch_tile = [1], outer_tile = [1], thread_tile = [8], element_tile = [4], subgroup_strides = [1], thread_strides = [2]>) : vector<64xf32>
  %sum = vector.multi_reduction <add>, %x, %pad [0] : vector<64xf32> to f32
  %0 = vector.broadcast %sum : f32 to vector<f32>
  vector.transfer_write %0, %out[] : vector<f32>, memref<f32>
  return
}

// CHECK-LABEL: @without_anchors(%v: vector<64xf32>) -> vector<64xf32> {
// CHECK-NEXT: arith.negf %v : vector<64xf32>
func.func @without_anchors(%v: vector<64xf32>) -> vector<64xf32> {
  %0 = arith.negf %v : vector<64xf32>
  return %0 : vector<64xf32>
}
