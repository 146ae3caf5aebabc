// softmax(Q * transpose(K) / 8) * V for each head, without ever storing the scores. Lengths are multiples of 64.
// A workgroup takes 64 queries, 16 per subgroup, and goes through the keys 64 at a time with a running softmax.
#copy = #iree_vector_ext.nested_layout<
  subgroup_tile = [4, 1], batch_tile = [4, 1], outer_tile = [1, 1], thread_tile = [4, 8], element_tile = [1, 8],
  subgroup_strides = [1, 0], thread_strides = [8, 1]>
// The accumulator of mma.sync. It gives each lane the same elements as the left operand, so the scores stay in registers.
#by_query = #iree_vector_ext.nested_layout<
  subgroup_tile = [4, 1], batch_tile = [1, 8], outer_tile = [2, 1], thread_tile = [8, 4], element_tile = [1, 2],
  subgroup_strides = [1, 0], thread_strides = [4, 1]>
#threads = #iree_codegen.translation_info<pipeline = #iree_gpu.pipeline<VectorDistribute> workgroup_size = [128, 1, 1] subgroup_size = 32>
#maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
#loops = [#linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>, #linalg.iterator_type<reduction>]
#mma = #iree_gpu.mma_layout<NV_MMA_SYNC_F32_16x8x16_F16>
#whole = #iree_gpu.mma_semantics<distributed = false, opaque = false>
!heads = memref<?x?x64xf16>
// Eight spare columns keep the rows in different banks.
!stage = memref<64x72xf16, #gpu.address_space<workgroup>>
!half = vector<64x64xf16>
!full = vector<64x64xf32>
!row = vector<64xf32>
!left = vector<4x4x16x16xf16>
!right = vector<4x8x16x8xf16>
!sums = vector<4x8x16x8xf32>
func.func @flash_attention(%q: !heads, %k: !heads, %v: !heads, %out: !heads) attributes {translation_info = #threads} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %pad = arith.constant 0.0 : f16
  %no_scores = arith.constant dense<0.0> : !sums
  %nothing = arith.constant dense<0.0> : !full
  %no_weight = arith.constant dense<0.0> : !row
  %lowest = arith.constant dense<0xFF800000> : !row
  // log2(e) / 8, for exp2.
  %scale = arith.constant dense<0.18033688> : !full
  %heads = memref.dim %q, %c0 : !heads
  %queries = memref.dim %q, %c1 : !heads
  %keys = memref.dim %k, %c1 : !heads
  %k_stage = memref.alloc() : !stage
  %v_stage = memref.alloc() : !stage
  scf.forall (%head, %first) = (0, 0) to (%heads, %queries) step (1, 64) {
    %q_read = vector.transfer_read %q[%head, %first, %c0], %pad {in_bounds = [true, true]} : !heads, !half
    %q_rows = iree_vector_ext.to_layout %q_read to layout(#by_query) : !half
    %q_split = vector.shape_cast %q_rows : !half to vector<4x16x4x16xf16>
    %q_tiles = vector.transpose %q_split, [0, 2, 1, 3] : vector<4x16x4x16xf16> to !left
    %done:3 = scf.for %at = %c0 to %keys step %c64
        iter_args(%mixed = %nothing, %weight = %no_weight, %largest = %lowest) -> (!full, !row, !row) {
      %k_read = vector.transfer_read %k[%head, %at, %c0], %pad {in_bounds = [true, true]} : !heads, !half
      %v_read = vector.transfer_read %v[%head, %at, %c0], %pad {in_bounds = [true, true]} : !heads, !half
      %k_copy = iree_vector_ext.to_layout %k_read to layout(#copy) : !half
      %v_copy = iree_vector_ext.to_layout %v_read to layout(#copy) : !half
      vector.transfer_write %k_copy, %k_stage[%c0, %c0] {in_bounds = [true, true]} : !half, !stage
      vector.transfer_write %v_copy, %v_stage[%c0, %c0] {in_bounds = [true, true]} : !half, !stage

      // These reads have no anchor: the matrix instruction gives them their layout.
      %k_rows = vector.transfer_read %k_stage[%c0, %c0], %pad {in_bounds = [true, true]} : !stage, !half
      %k_split = vector.shape_cast %k_rows : !half to vector<8x8x4x16xf16>
      %k_tiles = vector.transpose %k_split, [2, 0, 3, 1] : vector<8x8x4x16xf16> to !right
      %score_tiles = iree_codegen.inner_tiled ins(%q_tiles, %k_tiles) outs(%no_scores)
        <indexing_maps = #maps, iterator_types = #loops, kind = #mma, semantics = #whole> : !left, !right into !sums
      %score_rows = vector.transpose %score_tiles, [0, 2, 1, 3] : !sums to vector<4x16x8x8xf32>
      %score_matrix = vector.shape_cast %score_rows : vector<4x16x8x8xf32> to !full
      %products = iree_vector_ext.to_layout %score_matrix to layout(#by_query) : !full
      %scores = arith.mulf %products, %scale : !full

      // What has been summed so far shrinks when a larger score turns up.
      %new_largest = vector.multi_reduction <maxnumf>, %scores, %largest [1] : !full to !row
      %drop = arith.subf %largest, %new_largest : !row
      %shrink = math.exp2 %drop : !row
      %shift_across = vector.broadcast %new_largest : !row to !full
      %shift = vector.transpose %shift_across, [1, 0] : !full to !full
      %shifted = arith.subf %scores, %shift : !full
      %powers = math.exp2 %shifted : !full
      %old_weight = arith.mulf %weight, %shrink : !row
      %new_weight = vector.multi_reduction <add>, %powers, %old_weight [1] : !full to !row
      %shrink_across = vector.broadcast %shrink : !row to !full
      %shrink_rows = vector.transpose %shrink_across, [1, 0] : !full to !full
      %old_mixed = arith.mulf %mixed, %shrink_rows : !full

      %p = arith.truncf %powers : !full to !half
      %p_split = vector.shape_cast %p : !half to vector<4x16x4x16xf16>
      %p_tiles = vector.transpose %p_split, [0, 2, 1, 3] : vector<4x16x4x16xf16> to !left
      %v_rows = vector.transfer_read %v_stage[%c0, %c0], %pad {in_bounds = [true, true]} : !stage, !half
      %v_split = vector.shape_cast %v_rows : !half to vector<4x16x8x8xf16>
      %v_tiles = vector.transpose %v_split, [0, 2, 1, 3] : vector<4x16x8x8xf16> to !right
      %old_split = vector.shape_cast %old_mixed : !full to vector<4x16x8x8xf32>
      %old_tiles = vector.transpose %old_split, [0, 2, 1, 3] : vector<4x16x8x8xf32> to !sums
      %new_tiles = iree_codegen.inner_tiled ins(%p_tiles, %v_tiles) outs(%old_tiles)
        <indexing_maps = #maps, iterator_types = #loops, kind = #mma, semantics = #whole> : !left, !right into !sums
      %new_rows = vector.transpose %new_tiles, [0, 2, 1, 3] : !sums to vector<4x16x8x8xf32>
      %new_matrix = vector.shape_cast %new_rows : vector<4x16x8x8xf32> to !full
      %new_mixed = iree_vector_ext.to_layout %new_matrix to layout(#by_query) : !full
      scf.yield %new_mixed, %new_weight, %new_largest : !full, !row, !row
    }
    %weight_across = vector.broadcast %done#1 : !row to !full
    %weights = vector.transpose %weight_across, [1, 0] : !full to !full
    %mean = arith.divf %done#0, %weights : !full
    %result = arith.truncf %mean : !full to !half
    vector.transfer_write %result, %out[%head, %first, %c0] {in_bounds = [true, true]} : !half, !heads
  } {mapping = [#iree_codegen.workgroup_mapping<y>, #iree_codegen.workgroup_mapping<x>]}
  return
}
