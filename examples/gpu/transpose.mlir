// out = transpose(x), in tiles of 64x64: --grid=COLUMNS/64,ROWS/64, both rounded up.
// Both anchors put neighbouring lanes along a row, so each tile turns in workgroup memory.
#rows = #iree_vector_ext.nested_layout<
  subgroup_tile = [4, 2], batch_tile = [4, 1], outer_tile = [1, 1], thread_tile = [4, 8], element_tile = [1, 4],
  subgroup_strides = [2, 1], thread_strides = [8, 1]>
#threads = #iree_codegen.translation_info<pipeline = #iree_gpu.pipeline<VectorDistribute> workgroup_size = [256, 1, 1] subgroup_size = 32>
func.func @transpose(%x: memref<?x?xf32>, %out: memref<?x?xf32>) attributes {translation_info = #threads} {
  %pad = arith.constant 0.0 : f32
  %side = arith.constant 64 : index
  %across = gpu.block_id x
  %down = gpu.block_id y
  %row = arith.muli %down, %side : index
  %column = arith.muli %across, %side : index
  %loaded = vector.transfer_read %x[%row, %column], %pad : memref<?x?xf32>, vector<64x64xf32>
  %tile = iree_vector_ext.to_layout %loaded to layout(#rows) : vector<64x64xf32>
  %turned = vector.transpose %tile, [1, 0] : vector<64x64xf32> to vector<64x64xf32>
  %result = iree_vector_ext.to_layout %turned to layout(#rows) : vector<64x64xf32>
  vector.transfer_write %result, %out[%column, %row] : vector<64x64xf32>, memref<?x?xf32>
  return
}
