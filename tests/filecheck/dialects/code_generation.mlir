// RUN: UNCHANGED

builtin.module {
  func.func @kernel(%m: memref<4x?xf32>, %n: index, %lane: i32, %x: f32, %v: vector<4xf32>, %a: vector<4x2xf16>, %b: vector<2x2xf16>) {
    %t = iree_codegen.load_from_buffer %m : memref<4x?xf32> -> tensor<4x?xf32>
    %kept = iree_codegen.fusion_barrier %t : tensor<4x?xf32>
    %swizzled = iree_codegen.swizzle_hint %kept[#iree_codegen.rotate_rows<64, 4>] : tensor<4x?xf32>
    %described = iree_gpu.buffer_resource_cast %swizzled cacheSwizzleStride(%n) : tensor<4x?xf32>
    %shared = iree_gpu.barrier_region ins(%described : tensor<4x?xf32>) {
    ^bb0(%own: tensor<4x?xf32>):
      iree_gpu.yield %own : tensor<4x?xf32>
    } : tensor<4x?xf32>
    %ready = iree_gpu.value_barrier %shared : tensor<4x?xf32>
    iree_codegen.store_to_buffer %ready, %m : tensor<4x?xf32> into memref<4x?xf32>
    %base, %offset, %rows, %columns, %pitch, %step = iree_codegen.extract_strided_metadata %m : memref<4x?xf32> -> memref<f32>, index, index, index, index, index
    %status = iree_codegen.ukernel.generic "routine" ins(%t : tensor<4x?xf32>) outs(%m : memref<4x?xf32>) (%n : index) strided_dims([[0 : i64], [0 : i64]]) -> i32
    %sums = amdgpu.mfma 16x16x4 %x * %x + %v : f32, f32, vector<4xf32>
    %moved = amdgpu.dpp %x %x row_bcast_15(unit) row_mask(10) bound_ctrl(true) : f32
    %read = rocdl.readlane %moved, %lane : (f32, i32) -> f32
    %product = nvgpu.mma.sync(%a, %b, %b) mmaShape = [16 : i64, 8 : i64, 16 : i64] : (vector<4x2xf16>, vector<2x2xf16>, vector<2x2xf16>) -> vector<2x2xf16>
    amdgpu.lds_barrier
    amdgpu.sched_barrier allow = valu|mfma_wmma
    iree_codegen.workgroup_count_hint(%n, 2)
    func.return
  }
  iree_codegen.dispatch_config @kernel workgroup_size = [64, 1, 1] subgroup_size = 64 {
  ^bb0(%device: !hal.device, %count: index):
    iree_codegen.yield %count, %count, %count : index, index, index
  }
}
