// RUN: xdsl-opt %s -p 'gpu-vector-distribute{workgroup-size=64}' -t cuda | filecheck %s

// CHECK:      extern "C" __global__ void __launch_bounds__(64) row_sums_kernel(
// CHECK-NEXT:   const float* __restrict__ float_1,
// CHECK-NEXT:   i64 float_1_size0,
// CHECK-NEXT:   float* sums_out,
// CHECK-NEXT:   i64 shift) {
// CHECK:      __shared__ __align__(16) float exchange[2];
// CHECK:      const i64 row = blockIdx.x;
// CHECK:      float aligned[4];
// CHECK-NEXT: load<4>(&aligned[0], &float_1[row * 256 + {{.*}}]);
// CHECK:      load_checked<4>(&anywhere[0],
// CHECK:      for (int i = 0; i < 4; ++i) products[i] = aligned[i] * anywhere[i];
// CHECK:      __shfl_xor_sync(0xffffffff,
// CHECK:      __syncthreads();
// CHECK-NOT:  unused
func.func @"Row sums!"(%float: memref<?x256xf32>, %sums.out: memref<8xf32>, %shift: index) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %row = gpu.block_id x
  %aligned = vector.transfer_read %float[%row, %c0], %zero {in_bounds = [true]} : memref<?x256xf32>, vector<256xf32>
  %anywhere = vector.transfer_read %float[%row, %shift], %zero {in_bounds = [true]} : memref<?x256xf32>, vector<256xf32>
  %anchored = vector_ext.to_layout %aligned to layout(#vector_ext.nested_layout<subgroup_tile = [2], batch_tile = [1], outer_tile = [1], thread_tile = [32], element_tile = [4], subgroup_strides = [1], thread_strides = [1]>) : vector<256xf32>
  %products = arith.mulf %anchored, %anywhere : vector<256xf32>
  %sum = vector.reduction <add>, %products : vector<256xf32> into f32
  %unused = memref.load %float[%row, %c0] : memref<?x256xf32>
  memref.store %sum, %sums.out[%row] : memref<8xf32>
  return
}
