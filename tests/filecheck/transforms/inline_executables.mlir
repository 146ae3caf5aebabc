// RUN: xdsl-opt %s -p hal-inline-executables | filecheck %s
// RUN: xdsl-opt %s -p hal-inline-executables,hal-inline-executables | filecheck %s

// CHECK-NOT: stream.executable
// CHECK:      util.func private @[[DOUBLE:double_.+]](%workload0: index, %n: index, %buffer0: !util.buffer, %buffer1: !util.buffer, %offset0: index, %offset1: index, %length0: index, %length1: index)
// CHECK:      util.buffer.subspan %buffer0[%offset0] : !util.buffer{%{{.+}}} -> !util.buffer{%length0}
// CHECK:      %[[IN:.+]] = memref.view {{.+}}[%n] : memref<?xi8> to memref<?xf32>
// CHECK:      %[[OUT:.+]] = memref.view {{.+}}[%n] : memref<?xi8> to memref<?xf32>
// CHECK:      %[[X:.+]] = bufferization.to_tensor %[[IN]]
// CHECK-NEXT: %y = arith.addf %[[X]], %[[X]] : tensor<?xf32>
// CHECK-NEXT: bufferization.materialize_in_destination %y in writable %[[OUT]]
// CHECK-NOT:  stream.binding
stream.executable private @kernels {
  stream.executable.export public @double workgroups(%n: index) -> (index, index, index) {
    %x, %y, %z = iree_tensor_ext.dispatch.workgroup_count_from_slice(%n)
    stream.return %x, %y, %z : index, index, index
  }
  builtin.module {
    func.func @double(%a: !stream.binding, %b: !stream.binding, %n: index) {
      %c0 = arith.constant 0 : index
      %in = stream.binding.subspan %a[%c0] : !stream.binding -> !iree_tensor_ext.dispatch.tensor<readonly:tensor<?xf32>>{%n}
      %out = stream.binding.subspan %b[%c0] : !stream.binding -> !iree_tensor_ext.dispatch.tensor<writeonly:tensor<?xf32>>{%n}
      %x = iree_tensor_ext.dispatch.tensor.load %in, offsets = [0], sizes = [%n], strides = [1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<?xf32>>{%n} -> tensor<?xf32>
      %y = arith.addf %x, %x : tensor<?xf32>
      iree_tensor_ext.dispatch.tensor.store %y, %out, offsets = [0], sizes = [%n], strides = [1] : tensor<?xf32> -> !iree_tensor_ext.dispatch.tensor<writeonly:tensor<?xf32>>{%n}
      return
    }
  }
}

// The caller has the name of the export, so the kernel gets another.
// CHECK:      util.func public @double(
// CHECK:      stream.cmd.dispatch
// CHECK:      attributes {hal_inline.target = @[[DOUBLE]]}
util.func public @double(%r: !stream.resource<transient>, %size: index, %at: index, %n: index) {
  %done = stream.cmd.execute with(%r as %in: !stream.resource<transient>{%size}) {
    stream.cmd.dispatch @kernels::@double[%n](%n : index) {
      ro %in[%at for %size] : !stream.resource<transient>{%size},
      wo %in[%at for %size] : !stream.resource<transient>{%size}
    }
  } => !stream.timepoint
  util.return
}
