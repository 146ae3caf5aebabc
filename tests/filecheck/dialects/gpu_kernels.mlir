// RUN: UNCHANGED

builtin.module {
  func.func @buffers(%m: memref<8x16xf32>, %bytes: i64, %stride: i14) {
    %plain = amdgpu.fat_raw_buffer_cast %m : memref<8x16xf32> to memref<8x16xf32, #amdgpu.address_space<fat_raw_buffer>>
    %full = amdgpu.fat_raw_buffer_cast %m validBytes(%bytes) cacheSwizzleStride(%stride) boundsCheck(false) resetOffset : memref<8x16xf32> to memref<8x16xf32, #amdgpu.address_space<fat_raw_buffer>>
    func.return
  }
  func.func @lanes(%p: i1, %i: index, %v: vector<16xf32>, %first: vector<f32>) {
    %votes = gpu.ballot %p : i64
    %same = iree_codegen.index_hint %i(#iree_gpu.lane_constant<32>) : index
    %sums, %last = vector.scan <add>, %v, %first reduction_dim = 0, inclusive = false : vector<16xf32>, vector<f32>
    func.return
  }
  func.func @indexed(%m: memref<8x16xf32>, %i: index, %rows: vector<16xindex>, %mask: vector<16xi1>, %pad: f32) {
    %v = iree_vector_ext.transfer_gather %m[%i, %i] [%rows : vector<16xindex>], %pad, %mask <indexing_maps = [affine_map<(d0)[s0] -> (s0, d0)>, affine_map<(d0)[s0] -> (d0)>, affine_map<(d0)[s0] -> (d0)>]> : memref<8x16xf32>, vector<16xf32>, vector<16xi1>
    iree_vector_ext.transfer_scatter %v into %m[%i, %i] [%i : index] <indexing_maps = [affine_map<(d0)[s0] -> (s0, d0)>, affine_map<(d0)[s0] -> ()>]> : vector<16xf32>, memref<8x16xf32>
    func.return
  }
  func.func @matrices(%a: vector<16x32xf16>, %c: vector<16x16xf32>, %part: vector<4xf16>, %sum: vector<4xf32>) {
    %whole = iree_codegen.inner_tiled ins(%a, %a) outs(%c) <indexing_maps = [affine_map<() -> ()>, affine_map<() -> ()>, affine_map<() -> ()>], iterator_types = [], kind = #iree_gpu.virtual_mma_layout<VMFMA_F32_16x16x32_F16, col_major = true>, semantics = #iree_gpu.mma_semantics<distributed = false, opaque = false>, permutations = [array<i64: 0, 1>, array<i64: 1, 0>, array<i64: 0, 1>]> : vector<16x32xf16>, vector<16x32xf16> into vector<16x16xf32>
    %lane = iree_codegen.inner_tiled ins(%part, %part) outs(%sum) <indexing_maps = [affine_map<() -> ()>, affine_map<() -> ()>, affine_map<() -> ()>], iterator_types = [], kind = #iree_gpu.mma_layout<MFMA_F32_16x16x16_F16>, semantics = #iree_gpu.mma_semantics<distributed = true, opaque = true>> {note} : vector<4xf16>, vector<4xf16> into vector<4xf32>
    func.return
  }
  func.func @mappings() attributes {all = [#iree_codegen.workgroup_mapping<z:1>, #iree_codegen.workgroup_mapping<x>, #gpu.block<y>, #gpu.warp<linear_dim_0>, #gpu.thread<z>, #gpu.lane<linear_dim_1>, #iree_gpu.lane_id<0>]} {
    func.return
  }
}
