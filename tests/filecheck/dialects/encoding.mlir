// RUN: UNCHANGED
// RUN: sed 's/-> tensor<?x4xf32>{/-> tensor<?x5xf32>{/' %s | not streamhal opt - 2>&1 | filecheck %s
// CHECK: error: 'iree_encoding.unset_encoding' op must keep the shape and the element type

builtin.module {
  func.func @there_and_back(%x: tensor<?x4xf32>, %rows: index) {
    %tiled = iree_encoding.set_encoding %x encoding_dims{%rows} : tensor<?x4xf32> -> tensor<?x4xf32, #iree_encoding.identity>
    %plain = iree_encoding.unset_encoding %tiled : tensor<?x4xf32, #iree_encoding.identity> -> tensor<?x4xf32>{%rows}
    func.return
  }
}
