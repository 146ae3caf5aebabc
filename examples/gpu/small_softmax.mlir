// The softmax of each row of one tile, by two subgroups. It is small enough to follow by eye.
#tile = #iree_vector_ext.nested_layout<
  subgroup_tile = [1, 2], batch_tile = [2, 1], outer_tile = [1, 1], thread_tile = [4, 8], element_tile = [1, 2],
  subgroup_strides = [0, 1], thread_strides = [8, 1]>
#threads = #iree_codegen.translation_info<pipeline = #iree_gpu.pipeline<VectorDistribute> workgroup_size = [64, 1, 1] subgroup_size = 32>
func.func @small_softmax(%x: memref<8x32xf32>, %out: memref<8x32xf32>) attributes {translation_info = #threads} {
  %c0 = arith.constant 0 : index
  %pad = arith.constant 0.0 : f32
  %lowest = arith.constant dense<0xFF800000> : vector<8xf32>
  %zeros = arith.constant dense<0.0> : vector<8xf32>
  %loaded = vector.transfer_read %x[%c0, %c0], %pad {in_bounds = [true, true]} : memref<8x32xf32>, vector<8x32xf32>
  %xs = iree_vector_ext.to_layout %loaded to layout(#tile) : vector<8x32xf32>
  %largest = vector.multi_reduction <maximumf>, %xs, %lowest [1] : vector<8x32xf32> to vector<8xf32>
  %shift_t = vector.broadcast %largest : vector<8xf32> to vector<32x8xf32>
  %shift = vector.transpose %shift_t, [1, 0] : vector<32x8xf32> to vector<8x32xf32>
  %shifted = arith.subf %xs, %shift : vector<8x32xf32>
  %powers = math.exp %shifted : vector<8x32xf32>
  %totals = vector.multi_reduction <add>, %powers, %zeros [1] : vector<8x32xf32> to vector<8xf32>
  %divisor_t = vector.broadcast %totals : vector<8xf32> to vector<32x8xf32>
  %divisor = vector.transpose %divisor_t, [1, 0] : vector<32x8xf32> to vector<8x32xf32>
  %result = arith.divf %powers, %divisor : vector<8x32xf32>
  vector.transfer_write %result, %out[%c0, %c0] {in_bounds = [true, true]} : vector<8x32xf32>, memref<8x32xf32>
  return
}
