// C = A * transpose(B) in f16 on tensor cores, summed in f32. A is M x K and B is N x K, as in a linear layer.
// M and N are multiples of 128, and K of 32. Each workgroup computes 128 x 128 of C, each of its subgroups 64 x 64.
#copy = #iree_vector_ext.nested_layout<
  subgroup_tile = [4, 1], batch_tile = [4, 1], outer_tile = [1, 1], thread_tile = [8, 4], element_tile = [1, 8],
  subgroup_strides = [1, 0], thread_strides = [4, 1]>
#rows_of_a = #iree_vector_ext.nested_layout<
  subgroup_tile = [2, 1], batch_tile = [8, 1], outer_tile = [1, 1], thread_tile = [8, 4], element_tile = [1, 8],
  subgroup_strides = [2, 0], thread_strides = [4, 1]>
#rows_of_b = #iree_vector_ext.nested_layout<
  subgroup_tile = [2, 1], batch_tile = [8, 1], outer_tile = [1, 1], thread_tile = [8, 4], element_tile = [1, 8],
  subgroup_strides = [1, 0], thread_strides = [4, 1]>
#threads = #iree_codegen.translation_info<pipeline = #iree_gpu.pipeline<VectorDistribute> workgroup_size = [128, 1, 1] subgroup_size = 32>
!matrix = memref<?x?xf16>
!stage = memref<128x32xf16, #gpu.address_space<workgroup>>
!slab = vector<128x32xf16>
!sums = vector<8x16x16x8xf32>
func.func @matmul(%a: !matrix, %b: !matrix, %c: !matrix) attributes {translation_info = #threads} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  %pad = arith.constant 0.0 : f16
  %zeros = arith.constant dense<0.0> : !sums
  %m = memref.dim %a, %c0 : !matrix
  %n = memref.dim %b, %c0 : !matrix
  %k = memref.dim %a, %c1 : !matrix
  %last = arith.subi %k, %c32 : index
  %a_stage = memref.alloc() : !stage
  %b_stage = memref.alloc() : !stage
  scf.forall (%row, %column) = (0, 0) to (%m, %n) step (128, 128) {
    %a_first = vector.transfer_read %a[%row, %c0], %pad {in_bounds = [true, true]} : !matrix, !slab
    %b_first = vector.transfer_read %b[%column, %c0], %pad {in_bounds = [true, true]} : !matrix, !slab
    %sums:3 = scf.for %at = %c0 to %k step %c32
        iter_args(%so_far = %zeros, %a_loaded = %a_first, %b_loaded = %b_first) -> (!sums, !slab, !slab) {
      %a_copy = iree_vector_ext.to_layout %a_loaded to layout(#copy) : !slab
      %b_copy = iree_vector_ext.to_layout %b_loaded to layout(#copy) : !slab
      vector.transfer_write %a_copy, %a_stage[%c0, %c0] {in_bounds = [true, true]} : !slab, !stage
      vector.transfer_write %b_copy, %b_stage[%c0, %c0] {in_bounds = [true, true]} : !slab, !stage

      // The next slabs are on their way while these are multiplied.
      %ahead = arith.addi %at, %c32 : index
      %next = arith.minsi %ahead, %last : index
      %a_next = vector.transfer_read %a[%row, %next], %pad {in_bounds = [true, true]} : !matrix, !slab
      %b_next = vector.transfer_read %b[%column, %next], %pad {in_bounds = [true, true]} : !matrix, !slab

      // A sum may take K in any order. A lane reads 8 neighbours at once, and gives 4 to each of two instructions.
      %a_read = vector.transfer_read %a_stage[%c0, %c0], %pad {in_bounds = [true, true]} : !stage, !slab
      %a_rows = iree_vector_ext.to_layout %a_read to layout(#rows_of_a) : !slab
      %a_split = vector.shape_cast %a_rows : !slab to vector<8x16x4x2x2x2xf16>
      %a_sorted = vector.transpose %a_split, [0, 3, 1, 4, 2, 5] : vector<8x16x4x2x2x2xf16> to vector<8x2x16x2x4x2xf16>
      %a_tiles = vector.shape_cast %a_sorted : vector<8x2x16x2x4x2xf16> to vector<8x2x16x16xf16>
      %b_read = vector.transfer_read %b_stage[%c0, %c0], %pad {in_bounds = [true, true]} : !stage, !slab
      %b_rows = iree_vector_ext.to_layout %b_read to layout(#rows_of_b) : !slab
      %b_split = vector.shape_cast %b_rows : !slab to vector<16x8x4x2x2x2xf16>
      %b_sorted = vector.transpose %b_split, [0, 3, 1, 4, 2, 5] : vector<16x8x4x2x2x2xf16> to vector<16x2x8x2x4x2xf16>
      %b_tiles = vector.shape_cast %b_sorted : vector<16x2x8x2x4x2xf16> to vector<16x2x8x16xf16>

      %sum = iree_codegen.inner_tiled ins(%a_tiles, %b_tiles) outs(%so_far) <
        indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>],
        iterator_types = [#linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>, #linalg.iterator_type<reduction>],
        kind = #iree_gpu.mma_layout<NV_MMA_SYNC_F32_16x8x16_F16>,
        semantics = #iree_gpu.mma_semantics<distributed = false, opaque = false>,
        permutations = [array<i64: 0, 1>, array<i64: 1, 0>, array<i64: 0, 1>]
      > : vector<8x2x16x16xf16>, vector<16x2x8x16xf16> into !sums
      scf.yield %sum, %a_next, %b_next : !sums, !slab, !slab
    }
    %by_rows = vector.transpose %sums#0, [0, 2, 1, 3] : !sums to vector<8x16x16x8xf32>
    %wide = vector.shape_cast %by_rows : vector<8x16x16x8xf32> to vector<128x128xf32>
    %result = arith.truncf %wide : vector<128x128xf32> to vector<128x128xf16>
    vector.transfer_write %result, %c[%row, %column] {in_bounds = [true, true]} : vector<128x128xf16>, !matrix
  } {mapping = [#iree_codegen.workgroup_mapping<y>, #iree_codegen.workgroup_mapping<x>]}
  return
}
