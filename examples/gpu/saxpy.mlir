// out = a * x + y. Each workgroup takes a quarter of a row: --grid=4,ROWS
#chunk = #iree_vector_ext.nested_layout<
  subgroup_tile = [4], batch_tile = [2], outer_tile = [1], thread_tile = [32], element_tile = [4],
  subgroup_strides = [1], thread_strides = [1]>
#threads = #iree_codegen.translation_info<pipeline = #iree_gpu.pipeline<VectorDistribute> workgroup_size = [128, 1, 1] subgroup_size = 32>
func.func @saxpy(%a: f32, %x: memref<?x4096xf32>, %y: memref<?x4096xf32>, %out: memref<?x4096xf32>)
    attributes {translation_info = #threads} {
  %pad = arith.constant 0.0 : f32
  %width = arith.constant 1024 : index
  %quarter = gpu.block_id x
  %row = gpu.block_id y
  %column = arith.muli %quarter, %width : index
  %loaded = vector.transfer_read %x[%row, %column], %pad {in_bounds = [true]} : memref<?x4096xf32>, vector<1024xf32>
  %xs = iree_vector_ext.to_layout %loaded to layout(#chunk) : vector<1024xf32>
  %ys = vector.transfer_read %y[%row, %column], %pad {in_bounds = [true]} : memref<?x4096xf32>, vector<1024xf32>
  %factor = vector.broadcast %a : f32 to vector<1024xf32>
  %sum = vector.fma %factor, %xs, %ys : vector<1024xf32>
  vector.transfer_write %sum, %out[%row, %column] {in_bounds = [true]} : vector<1024xf32>, memref<?x4096xf32>
  return
}
