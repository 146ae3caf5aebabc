// RUN: UNCHANGED

builtin.module {
  util.func public @bindings(%binding: !iree_tensor_ext.dispatch.tensor<readwrite:tensor<?x4xf32>>, %n: index) {
    %rows = iree_tensor_ext.dispatch.workload.ordinal %n, 0 : index
    %x, %y, %z = iree_tensor_ext.dispatch.workgroup_count_split_reduction_modifier workgroups(%n, %n, %n) workload(%rows)
    %shaped = flow.dispatch.tie_shape %binding : !iree_tensor_ext.dispatch.tensor<readwrite:tensor<?x4xf32>>{%rows}
    %row = iree_tensor_ext.dispatch.tensor.load %shaped, offsets = [%n, 0], sizes = [1, 4], strides = [1, 1] : !iree_tensor_ext.dispatch.tensor<readwrite:tensor<?x4xf32>>{%rows} -> tensor<4xf32>
    iree_tensor_ext.dispatch.tensor.store %row, %shaped, offsets = [0, 0], sizes = [1, 4], strides = [1, 1] : tensor<4xf32> -> !iree_tensor_ext.dispatch.tensor<readwrite:tensor<?x4xf32>>{%rows}
    util.return
  }
  util.func public @tensors(%t: tensor<?xf32>, %n: index) {
    %bits = iree_tensor_ext.bitcast %t : tensor<?xf32>{%n} -> tensor<?xi32>{%n}
    %started = iree_tensor_ext.compute_barrier.start %t : tensor<?xf32>{%n} -> tensor<?xf32>
    %ended = iree_tensor_ext.compute_barrier.end %t : tensor<?xf32>{%n} -> tensor<?xf32>
    %clone = flow.tensor.clone %t : tensor<?xf32>{%n}
    %column = flow.tensor.reshape %t : tensor<?xf32>{%n} -> tensor<?x1xf32>{%n}
    %words = flow.tensor.bitcast %t : tensor<?xf32>{%n} -> tensor<?xi32>{%n}
    util.return
  }
}
