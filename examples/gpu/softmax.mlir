// The softmax of each row. Each workgroup keeps one row in its registers: --grid=ROWS
#row = #iree_vector_ext.nested_layout<
  subgroup_tile = [8], batch_tile = [4], outer_tile = [1], thread_tile = [32], element_tile = [4],
  subgroup_strides = [1], thread_strides = [1]>
#threads = #iree_codegen.translation_info<pipeline = #iree_gpu.pipeline<VectorDistribute> workgroup_size = [256, 1, 1] subgroup_size = 32>
func.func @softmax(%x: memref<?x4096xf32>, %out: memref<?x4096xf32>) attributes {translation_info = #threads} {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  %lowest = arith.constant 0xFF800000 : f32
  %row = gpu.block_id x
  %loaded = vector.transfer_read %x[%row, %c0], %zero {in_bounds = [true]} : memref<?x4096xf32>, vector<4096xf32>
  %xs = iree_vector_ext.to_layout %loaded to layout(#row) : vector<4096xf32>
  %largest = vector.multi_reduction <maxnumf>, %xs, %lowest [0] : vector<4096xf32> to f32
  %shift = vector.broadcast %largest : f32 to vector<4096xf32>
  %shifted = arith.subf %xs, %shift : vector<4096xf32>
  %powers = math.exp %shifted : vector<4096xf32>
  %total = vector.multi_reduction <add>, %powers, %zero [0] : vector<4096xf32> to f32
  %inverse = arith.divf %one, %total : f32
  %scale = vector.broadcast %inverse : f32 to vector<4096xf32>
  %result = arith.mulf %powers, %scale : vector<4096xf32>
  vector.transfer_write %result, %out[%row, %c0] {in_bounds = [true]} : vector<4096xf32>, memref<?x4096xf32>
  return
}
