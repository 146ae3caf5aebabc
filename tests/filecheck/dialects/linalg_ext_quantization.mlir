// RUN: UNCHANGED

builtin.module {
  util.func @f(%x: tensor<4x8xf32>, %s: tensor<4xf32>, %z: tensor<4xi8>, %h: tensor<4x8xf16>, %sh: f16, %zi: i64, %b: tensor<4x8xi32>, %sf: f32) -> (tensor<4x8xi8>, tensor<4x8xf32>, tensor<4x8xi8>, tensor<4x8xf16>, tensor<4x8xf32>, tensor<4x8xi8>) {
    %e = tensor.empty() : tensor<4x8xi8>
    %q = iree_linalg_ext.quantize_affine <indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0)>, affine_map<(d0, d1) -> (d0)>, affine_map<(d0, d1) -> (d0, d1)>], quant_max = 127, quant_min = -128> ins(%x, %s, %z : tensor<4x8xf32>, tensor<4xf32>, tensor<4xi8>) outs(%e : tensor<4x8xi8>) -> tensor<4x8xi8>
    %d = iree_linalg_ext.dequantize_affine <indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0)>, affine_map<(d0, d1) -> (d0)>, affine_map<(d0, d1) -> (d0, d1)>], input_unsigned, quant_max = 255, quant_min = 0, zp_unsigned> ins(%q, %s, %z : tensor<4x8xi8>, tensor<4xf32>, tensor<4xi8>) outs(%x : tensor<4x8xf32>) -> tensor<4x8xf32>
    %q2 = iree_linalg_ext.quantize_affine <indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> ()>, affine_map<(d0, d1) -> ()>, affine_map<(d0, d1) -> (d0, d1)>], quant_max = 255, quant_min = 0, storage_unsigned> ins(%h, %sh, %zi : tensor<4x8xf16>, f16, i64) outs(%e : tensor<4x8xi8>) -> tensor<4x8xi8>
    %d2 = iree_linalg_ext.dequantize_affine <indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> ()>, affine_map<(d0, d1) -> ()>, affine_map<(d0, d1) -> (d0, d1)>]> ins(%q2, %sf, %zi : tensor<4x8xi8>, f32, i64) outs(%h : tensor<4x8xf16>) -> tensor<4x8xf16>
    %d3 = iree_linalg_ext.dequantize_affine <indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> ()>, affine_map<(d0, d1) -> (d0, d1)>]> ins(%b, %sh : tensor<4x8xi32>, f16) outs(%x : tensor<4x8xf32>) -> tensor<4x8xf32>
    %q3 = iree_linalg_ext.quantize_affine <indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> ()>, affine_map<(d0, d1) -> (d0, d1)>], quant_max = 127, quant_min = -127> ins(%h, %sf : tensor<4x8xf16>, f32) outs(%e : tensor<4x8xi8>) -> tensor<4x8xi8>
    util.return %q, %d, %q2, %d2, %d3, %q3 : tensor<4x8xi8>, tensor<4x8xf32>, tensor<4x8xi8>, tensor<4x8xf16>, tensor<4x8xf32>, tensor<4x8xi8>
  }
}

