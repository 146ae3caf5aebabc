// RUN: UNCHANGED

builtin.module {
  util.func public @sort(%m: tensor<4x4xf32>, %v: tensor<4xf32>, %i: tensor<4xi32>, %j: tensor<4x4xi32>, %keep: i1, %n: index, %s: f32) {
    %sorted = iree_linalg_ext.sort dimension(1) ins(%m : tensor<4x4xf32>) outs(%m : tensor<4x4xf32>) {
    ^bb0(%a: f32, %b: f32):
      iree_linalg_ext.yield %keep : i1
    } -> tensor<4x4xf32>
    util.return
  }
  util.func public @scan(%m: tensor<4x4xf32>, %v: tensor<4xf32>, %i: tensor<4xi32>, %j: tensor<4x4xi32>, %keep: i1, %n: index, %s: f32) {
    %running, %total = iree_linalg_ext.scan dimension(1) inclusive(true) ins(%m : tensor<4x4xf32>) outs(%m, %v : tensor<4x4xf32>, tensor<4xf32>) {
    ^bb0(%a: f32, %b: f32):
      iree_linalg_ext.yield %a : f32
    } -> tensor<4x4xf32>, tensor<4xf32>
    util.return
  }
  util.func public @topk(%m: tensor<4x4xf32>, %v: tensor<4xf32>, %i: tensor<4xi32>, %j: tensor<4x4xi32>, %keep: i1, %n: index, %s: f32) {
    %best, %where = iree_linalg_ext.topk dimension(1) ins(%m, %j : tensor<4x4xf32>, tensor<4x4xi32>) outs(%m, %j : tensor<4x4xf32>, tensor<4x4xi32>) {
    ^bb0(%a: f32, %b: f32):
      iree_linalg_ext.yield %keep : i1
    } -> tensor<4x4xf32>, tensor<4x4xi32>
    util.return
  }
  util.func public @topk_v2(%m: tensor<4x4xf32>, %v: tensor<4xf32>, %i: tensor<4xi32>, %j: tensor<4x4xi32>, %keep: i1, %n: index, %s: f32) {
    %best = iree_linalg_ext.topk_v2 dimension(1) is_sorted ins(%m : tensor<4x4xf32>) outs(%m : tensor<4x4xf32>) {
    ^bb0(%a: f32, %b: f32):
      iree_linalg_ext.yield %keep : i1
    } -> tensor<4x4xf32>
    util.return
  }
  util.func public @arg_compare(%m: tensor<4x4xf32>, %v: tensor<4xf32>, %i: tensor<4xi32>, %j: tensor<4x4xi32>, %keep: i1, %n: index, %s: f32) {
    %best, %where = iree_linalg_ext.arg_compare dimension(1) ins(%m : tensor<4x4xf32>) outs(%v, %i : tensor<4xf32>, tensor<4xi32>) index_base(%n : index) {
    ^bb0(%a: f32, %b: f32):
      iree_linalg_ext.yield %keep : i1
    } -> tensor<4xf32>, tensor<4xi32>
    util.return
  }
  util.func public @fft(%m: tensor<4x4xf32>, %v: tensor<4xf32>, %i: tensor<4xi32>, %j: tensor<4x4xi32>, %keep: i1, %n: index, %s: f32) {
    %real, %imaginary = iree_linalg_ext.fft ins(%n, %v, %v : index, tensor<4xf32>, tensor<4xf32>) outs(%m, %m : tensor<4x4xf32>, tensor<4x4xf32>) : tensor<4x4xf32>, tensor<4x4xf32>
    util.return
  }
  util.func public @scatter(%m: tensor<4x4xf32>, %v: tensor<4xf32>, %i: tensor<4xi32>, %j: tensor<4x4xi32>, %keep: i1, %n: index, %s: f32) {
    %updated = iree_linalg_ext.scatter dimension_map = [0] unique_indices(false) ins(%m, %i : tensor<4x4xf32>, tensor<4xi32>) outs(%m : tensor<4x4xf32>) {
    ^bb0(%a: f32, %b: f32):
      iree_linalg_ext.yield %a : f32
    } -> tensor<4x4xf32>
    util.return
  }
  util.func public @gather(%m: tensor<4x4xf32>, %v: tensor<4xf32>, %i: tensor<4xi32>, %j: tensor<4x4xi32>, %keep: i1, %n: index, %s: f32) {
    %rows = iree_linalg_ext.gather dimension_map = [0] ins(%m, %i : tensor<4x4xf32>, tensor<4xi32>) outs(%m : tensor<4x4xf32>) -> tensor<4x4xf32>
    util.return
  }
  util.func public @map_store(%m: tensor<4x4xf32>, %v: tensor<4xf32>, %i: tensor<4xi32>, %j: tensor<4x4xi32>, %keep: i1, %n: index, %s: f32) {
    %diagonal = iree_linalg_ext.map_store %v into %m {
    ^bb0(%at: index):
      iree_linalg_ext.yield %at, %at, %keep : index, index, i1
    } : tensor<4xf32> into tensor<4x4xf32> -> tensor<4x4xf32>
    util.return
  }
  util.func public @map_load(%m: tensor<4x4xf32>, %v: tensor<4xf32>, %i: tensor<4xi32>, %j: tensor<4x4xi32>, %keep: i1, %n: index, %s: f32) {
    %diagonal = iree_linalg_ext.map_load %m into %v {
    ^bb0(%at: index):
      iree_linalg_ext.yield %at, %at, %s : index, index, f32
    } : tensor<4x4xf32> into tensor<4xf32> -> tensor<4xf32>
    util.return
  }
  util.func public @attention(%m: tensor<4x4xf32>, %v: tensor<4xf32>, %i: tensor<4xi32>, %j: tensor<4x4xi32>, %keep: i1, %n: index, %s: f32) {
    %mixed = iree_linalg_ext.attention <indexing_maps = [affine_map<(d0, d1, d2, d3) -> (d0, d1)>, affine_map<(d0, d1, d2, d3) -> (d2, d1)>, affine_map<(d0, d1, d2, d3) -> (d2, d3)>, affine_map<(d0, d1, d2, d3) -> ()>, affine_map<(d0, d1, d2, d3) -> (d0, d3)>]> ins(%m, %m, %m, %s : tensor<4x4xf32>, tensor<4x4xf32>, tensor<4x4xf32>, f32) outs(%m : tensor<4x4xf32>) {
    ^bb0(%score: f32):
      %row = iree_linalg_ext.index 0 : index
      iree_linalg_ext.yield %score : f32
    } -> tensor<4x4xf32>
    util.return
  }
  util.func public @online_attention(%m: tensor<4x4xf32>, %v: tensor<4xf32>, %i: tensor<4xi32>, %j: tensor<4x4xi32>, %keep: i1, %n: index, %s: f32) {
    %mixed, %max, %sum = iree_linalg_ext.online_attention <indexing_maps = [affine_map<(d0, d1, d2, d3) -> (d0, d1)>, affine_map<(d0, d1, d2, d3) -> (d2, d1)>, affine_map<(d0, d1, d2, d3) -> (d2, d3)>, affine_map<(d0, d1, d2, d3) -> ()>, affine_map<(d0, d1, d2, d3) -> (d0, d3)>, affine_map<(d0, d1, d2, d3) -> (d0)>, affine_map<(d0, d1, d2, d3) -> (d0)>]> ins(%m, %m, %m, %s : tensor<4x4xf32>, tensor<4x4xf32>, tensor<4x4xf32>, f32) outs(%m, %v, %v : tensor<4x4xf32>, tensor<4xf32>, tensor<4xf32>) {
    ^bb0(%score: f32):
      iree_linalg_ext.yield %score : f32
    } -> tensor<4x4xf32>, tensor<4xf32>, tensor<4xf32>
    util.return
  }
}
