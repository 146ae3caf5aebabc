// RUN: streamhal opt %s --split-input-file --verify-diagnostics

#maps = [affine_map<() -> ()>, affine_map<() -> ()>, affine_map<() -> ()>]
func.func @f(%a: vector<16x16xf16>, %c: vector<16x16xf32>) {
  // expected-error @+1 {{it belongs in #iree_gpu.mma_layout}}
  %0 = iree_codegen.inner_tiled ins(%a, %a) outs(%c) <indexing_maps = #maps, iterator_types = [], kind = #iree_gpu.virtual_mma_layout<MFMA_F32_16x16x16_F16>, semantics = #iree_gpu.mma_semantics<distributed = false, opaque = true>> : vector<16x16xf16>, vector<16x16xf16> into vector<16x16xf32>
  return
}

// -----

#maps = [affine_map<() -> ()>, affine_map<() -> ()>, affine_map<() -> ()>]
func.func @f(%a: vector<16x16xf16>, %c: vector<16x16xf32>) {
  // expected-error @+1 {{MFMA_F32_16x16x16_F16 takes tiles of 4xf16}}
  %0 = iree_codegen.inner_tiled ins(%a, %a) outs(%c) <indexing_maps = #maps, iterator_types = [], kind = #iree_gpu.mma_layout<MFMA_F32_16x16x16_F16>, semantics = #iree_gpu.mma_semantics<distributed = true, opaque = true>> : vector<16x16xf16>, vector<16x16xf16> into vector<16x16xf32>
  return
}

// -----

func.func @f(%m: memref<8x16xf32>, %i: index, %rows: vector<8xindex>, %pad: f32) {
  // expected-error @+1 {{but needs (vector<16xindex>)}}
  %0 = iree_vector_ext.transfer_gather %m[%i, %i] [%rows : vector<8xindex>], %pad <indexing_maps = [affine_map<(d0)[s0] -> (s0, d0)>, affine_map<(d0)[s0] -> (d0)>]> : memref<8x16xf32>, vector<16xf32>
  return
}

// -----

func.func @f(%v: vector<16xf32>, %first: vector<f32>) {
  // expected-error @+1 {{reduction dimension 1 has to be less than 1}}
  %0:2 = vector.scan <add>, %v, %first reduction_dim = 1, inclusive = true : vector<16xf32>, vector<f32>
  return
}

// -----

func.func @f(%x: f32, %v: vector<4xf32>) {
  // expected-error @+1 {{Expected attribute 1 : i32}}
  %0 = amdgpu.mfma 4x4x1 %x * %x + %v {blocks = 16 : i32} : f32, f32, vector<4xf32>
  return
}
