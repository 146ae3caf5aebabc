// RUN: xdsl-opt %s -p 'gpu-vector-distribute{workgroup-size=64 subgroup-size=32}' | filecheck %s
// RUN: xdsl-opt %s -p 'gpu-vector-distribute{workgroup-size=64 subgroup-size=32}' -t cuda | filecheck %s --check-prefix=CUDA

// The anchor gives a row of tiles to each subgroup. The intrinsic gives the inputs their layouts, so nothing is exchanged.
// CHECK-NOT: gpu.barrier
// CHECK: iree_codegen.inner_tiled {{.*}}distributed = true{{.*}} : vector<1x1x4x2xf16>, vector<1x1x2x2xf16> into vector<1x1x2x2xf32>
// CHECK-NOT: gpu.barrier

// CUDA: mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32
// CUDA: mma_f32_f16(&{{\w+}}[0], a_1[0], a_1[2], a_1[1], a_1[3], b_1[0], b_1[1]);

#sums = #vector_ext.nested_layout<subgroup_tile = [2, 1, 1, 1], batch_tile = [1, 1, 1, 1], outer_tile = [1, 1, 2, 1], thread_tile = [1, 1, 8, 4], element_tile = [1, 1, 1, 2], subgroup_strides = [1, 0, 0, 0], thread_strides = [0, 0, 4, 1]>
func.func @f(%a: memref<2x1x16x16xf16>, %b: memref<1x1x16x8xf16>, %c: memref<2x1x16x8xf32>, %pad: f16) {
  %i = arith.constant 0 : index
  %zeros = arith.constant dense<0.0> : vector<2x1x16x8xf32>
  %x = vector.transfer_read %a[%i, %i, %i, %i], %pad : memref<2x1x16x16xf16>, vector<2x1x16x16xf16>
  %y = vector.transfer_read %b[%i, %i, %i, %i], %pad : memref<1x1x16x8xf16>, vector<1x1x16x8xf16>
  %d = iree_codegen.inner_tiled ins(%x, %y) outs(%zeros) {
    indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
    iterator_types = [#linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>, #linalg.iterator_type<reduction>],
    kind = #iree_gpu.mma_layout<NV_MMA_SYNC_F32_16x8x16_F16>,
    semantics = #iree_gpu.mma_semantics<distributed = false, opaque = true>
  } : vector<2x1x16x16xf16>, vector<1x1x16x8xf16> into vector<2x1x16x8xf32>
  %r = vector_ext.to_layout %d to layout(#sums) : vector<2x1x16x8xf32>
  vector.transfer_write %r, %c[%i, %i, %i, %i] : vector<2x1x16x8xf32>, memref<2x1x16x8xf32>
  return
}
