// RUN: UNCHANGED

builtin.module {
  func.func @im2col(%image: tensor<1x8x8x1xf32>, %matrix: tensor<1x?x9xf32>, %n: index, %zero: f32) {
    %plain = iree_linalg_ext.im2col strides = [1, 1] dilations = [1, 1] kernel_size = [3, %n] offsets = [0, %n, 0] output_sizes = [[1], [%n, 6], [3, 3, 1]] batch_pos = [0] m_pos = [1, 2] k_pos = [3] input_k_perm = [0, 1, 2] output_perm = [0, 1, 2] ins(%image : tensor<1x8x8x1xf32>) outs(%matrix : tensor<1x?x9xf32>) -> tensor<1x?x9xf32>
    %padded = iree_linalg_ext.im2col strides = [1, 1] dilations = [1, 1] kernel_size = [3, 3] offsets = [0, 0, 0] output_sizes = [[1], [8, 8], [3, 3, 1]] batch_pos = [0] m_pos = [1, 2] k_pos = [3] input_k_perm = [0, 1, 2] output_perm = [0, 1, 2] input_pad_low = [0, 1, 1, 0] input_pad_high = [0, 1, %n, 0] output_pad_low = [0, 0, 0] output_pad_high = [0, %n, 0] pad_value(%zero : f32) ins(%image : tensor<1x8x8x1xf32>) outs(%matrix : tensor<1x?x9xf32>) -> tensor<1x?x9xf32>
    func.return
  }
  func.func @winograd(%image: tensor<1x8x8x2xf32>, %tiles: tensor<8x8x1x1x1x2xf32>, %filter: memref<3x3xf32>, %tile: memref<8x8xf32>, %out: tensor<1x2x6x6xf32>) {
    %cut = iree_linalg_ext.winograd.input_transform output_tile_size(6) kernel_size(3) image_dimensions([1, 2]) ins(%image : tensor<1x8x8x2xf32>) outs(%tiles : tensor<8x8x1x1x1x2xf32>) -> tensor<8x8x1x1x1x2xf32>
    iree_linalg_ext.winograd.filter_transform output_tile_size(6) kernel_size(3) kernel_dimensions([0, 1]) ins(%filter : memref<3x3xf32>) outs(%tile : memref<8x8xf32>)
    %joined = iree_linalg_ext.winograd.output_transform output_tile_size(6) kernel_size(3) image_dimensions([2, 3]) ins(%cut : tensor<8x8x1x1x1x2xf32>) outs(%out : tensor<1x2x6x6xf32>) -> tensor<1x2x6x6xf32>
    func.return
  }
}
