// Dequantizes eight 4-bit weights that follow a header of one element, and applies them. IREE 3.14 gets this wrong.
func.func @main(%x: tensor<8xf32>, %scale: tensor<8xf32>) -> tensor<8xf32> {
  %block = util.unfoldable_constant dense<[0, 1, 2, 3, 4, -5, -6, -7, -8, 0]> : tensor<10xi4>
  %slice = tensor.extract_slice %block[1][8][1] : tensor<10xi4> to tensor<8xi4>
  %packed = util.optimization_barrier %slice : tensor<8xi4>
  %integers = arith.extsi %packed : tensor<8xi4> to tensor<8xi32>
  %floats = arith.sitofp %integers : tensor<8xi32> to tensor<8xf32>
  %weights = arith.mulf %floats, %scale : tensor<8xf32>
  %products = arith.mulf %weights, %x : tensor<8xf32>
  %residual = arith.addf %products, %x : tensor<8xf32>
  return %residual : tensor<8xf32>
}
