// Layer normalisation of each row. Each workgroup keeps one row in its registers: --grid=ROWS
#row = #iree_vector_ext.nested_layout<
  subgroup_tile = [8], batch_tile = [4], outer_tile = [1], thread_tile = [32], element_tile = [4],
  subgroup_strides = [1], thread_strides = [1]>
#threads = #iree_codegen.translation_info<pipeline = #iree_gpu.pipeline<VectorDistribute> workgroup_size = [256, 1, 1] subgroup_size = 32>
func.func @layer_norm(%x: memref<?x4096xf32>, %weight: memref<4096xf32>, %bias: memref<4096xf32>,
                      %out: memref<?x4096xf32>) attributes {translation_info = #threads} {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %count = arith.constant 4096.0 : f32
  %epsilon = arith.constant 1.0e-5 : f32
  %row = gpu.block_id x
  %loaded = vector.transfer_read %x[%row, %c0], %zero {in_bounds = [true]} : memref<?x4096xf32>, vector<4096xf32>
  %xs = iree_vector_ext.to_layout %loaded to layout(#row) : vector<4096xf32>
  %total = vector.multi_reduction <add>, %xs, %zero [0] : vector<4096xf32> to f32
  %mean = arith.divf %total, %count : f32
  %means = vector.broadcast %mean : f32 to vector<4096xf32>
  %centred = arith.subf %xs, %means : vector<4096xf32>
  %squares = arith.mulf %centred, %centred : vector<4096xf32>
  %spread = vector.multi_reduction <add>, %squares, %zero [0] : vector<4096xf32> to f32
  %variance = arith.divf %spread, %count : f32
  %padded = arith.addf %variance, %epsilon : f32
  %inverse = math.rsqrt %padded : f32
  %scale = vector.broadcast %inverse : f32 to vector<4096xf32>
  %normal = arith.mulf %centred, %scale : vector<4096xf32>
  %weights = vector.transfer_read %weight[%c0], %zero {in_bounds = [true]} : memref<4096xf32>, vector<4096xf32>
  %biases = vector.transfer_read %bias[%c0], %zero {in_bounds = [true]} : memref<4096xf32>, vector<4096xf32>
  %result = vector.fma %normal, %weights, %biases : vector<4096xf32>
  vector.transfer_write %result, %out[%row, %c0] {in_bounds = [true]} : vector<4096xf32>, memref<?x4096xf32>
  return
}
