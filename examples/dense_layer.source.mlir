// relu(x @ weights + bias), and the sum of each row. `dense_layer.mlir` is what IREE makes of it:
//   iree-compile dense_layer.source.mlir --iree-hal-target-device=local \
//     --iree-hal-local-target-device-backends=vmvx --compile-to=stream -o dense_layer.mlir
func.func @main(%x: tensor<?x3xf32>) -> (tensor<?x2xf32>, tensor<?xf32>) {
  %weights = arith.constant dense<[[1.0, -1.0], [0.5, 2.0], [-2.0, 0.25]]> : tensor<3x2xf32>
  %bias = arith.constant dense<[4.0, -1.0]> : tensor<2xf32>
  %zero = arith.constant 0.0 : f32
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : tensor<?x3xf32>

  %empty = tensor.empty(%rows) : tensor<?x2xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x2xf32>) -> tensor<?x2xf32>
  %product = linalg.matmul ins(%x, %weights : tensor<?x3xf32>, tensor<3x2xf32>)
      outs(%zeros : tensor<?x2xf32>) -> tensor<?x2xf32>
  %layer = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%product, %bias : tensor<?x2xf32>, tensor<2xf32>) outs(%empty : tensor<?x2xf32>) {
  ^bb0(%p: f32, %b: f32, %unused: f32):
    %sum = arith.addf %p, %b : f32
    %relu = arith.maximumf %sum, %zero : f32
    linalg.yield %relu : f32
  } -> tensor<?x2xf32>

  %empty_sums = tensor.empty(%rows) : tensor<?xf32>
  %zero_sums = linalg.fill ins(%zero : f32) outs(%empty_sums : tensor<?xf32>) -> tensor<?xf32>
  %sums = linalg.reduce { arith.addf } ins(%layer : tensor<?x2xf32>) outs(%zero_sums : tensor<?xf32>) dimensions = [1]
  return %layer, %sums : tensor<?x2xf32>, tensor<?xf32>
}
