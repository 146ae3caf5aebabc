// RUN: UNCHANGED

builtin.module {
  func.func @generics(%v: tensor<4xf32>, %s: tensor<f32>, %x: f32) {
    %max, %sum = iree_linalg_ext.exp_reduction{indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> ()>, affine_map<(d0) -> ()>], iterator_types = [#iree_linalg_ext.iterator_type<reduction>], exp_reduced_operands = [1]} ins(%v : tensor<4xf32>) outs(%s, %s : tensor<f32>, tensor<f32>) {
    ^bb0(%power: f32, %m: f32, %t: f32):
      iree_linalg_ext.yield %m, %power : f32, f32
    } -> tensor<f32>, tensor<f32>
    %custom = iree_linalg_ext.custom_op{indexing_maps = [affine_map<() -> ()>, affine_map<(d0)[s0] -> (s0)>], iterator_types = [#iree_linalg_ext.iterator_type<parallel>]} attributes {note} ins(%x : f32) outs(%v : tensor<4xf32>) {
    ^bb0(%scalar: f32, %tile: tensor<?xf32>):
      iree_linalg_ext.yield %tile : tensor<?xf32>
    } -> tensor<4xf32>
    func.return
  }
}
