// (2x)², as two submissions. The second reads what the first writes, but does not wait for it.
// `await(%doubled) =>` after the second `stream.cmd.execute` mends that.
!in = !iree_tensor_ext.dispatch.tensor<readonly:tensor<4xf32>>
!out = !iree_tensor_ext.dispatch.tensor<writeonly:tensor<4xf32>>
!external = !stream.resource<external>
!transient = !stream.resource<transient>

stream.executable private @kernels {
  stream.executable.export public @double
  stream.executable.export public @square
  builtin.module {
    func.func @double(%a: !stream.binding, %b: !stream.binding) {
      %c0 = arith.constant 0 : index
      %in = stream.binding.subspan %a[%c0] : !stream.binding -> !in
      %out = stream.binding.subspan %b[%c0] : !stream.binding -> !out
      %x = iree_tensor_ext.dispatch.tensor.load %in, offsets = [0], sizes = [4], strides = [1] : !in -> tensor<4xf32>
      %y = arith.addf %x, %x : tensor<4xf32>
      iree_tensor_ext.dispatch.tensor.store %y, %out, offsets = [0], sizes = [4], strides = [1] : tensor<4xf32> -> !out
      return
    }
    func.func @square(%a: !stream.binding, %b: !stream.binding) {
      %c0 = arith.constant 0 : index
      %in = stream.binding.subspan %a[%c0] : !stream.binding -> !in
      %out = stream.binding.subspan %b[%c0] : !stream.binding -> !out
      %x = iree_tensor_ext.dispatch.tensor.load %in, offsets = [0], sizes = [4], strides = [1] : !in -> tensor<4xf32>
      %y = arith.mulf %x, %x : tensor<4xf32>
      iree_tensor_ext.dispatch.tensor.store %y, %out, offsets = [0], sizes = [4], strides = [1] : tensor<4xf32> -> !out
      return
    }
  }
}

util.func public @main(%input: !hal.buffer_view) -> !hal.buffer_view {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c16 = arith.constant 16 : index
  %f32 = hal.element_type<f32> : i32
  %dense = hal.encoding_type<dense_row_major> : i32
  hal.buffer_view.assert<%input : !hal.buffer_view> message("input") shape([%c4]) type(%f32) encoding(%dense)
  %x = stream.tensor.import %input : !hal.buffer_view -> tensor<4xf32> in !external{%c16}
  %scratch = stream.resource.alloc uninitialized : !transient{%c16}
  %result = stream.resource.alloc uninitialized : !external{%c16}

  %doubled = stream.cmd.execute with(%x as %a: !external{%c16}, %scratch as %b: !transient{%c16}) {
    stream.cmd.dispatch @kernels::@double {
      ro %a[%c0 for %c16] : !external{%c16},
      wo %b[%c0 for %c16] : !transient{%c16}
    }
  } => !stream.timepoint
  %squared = stream.cmd.execute with(%scratch as %a: !transient{%c16}, %result as %b: !external{%c16}) {
    stream.cmd.dispatch @kernels::@square {
      ro %a[%c0 for %c16] : !transient{%c16},
      wo %b[%c0 for %c16] : !external{%c16}
    }
  } => !stream.timepoint

  %ready = stream.timepoint.await %squared => %result : !external{%c16}
  %output = stream.tensor.export %ready : tensor<4xf32> in !external{%c16} -> !hal.buffer_view
  util.return %output : !hal.buffer_view
}
