// RUN: streamhal opt %s --split-input-file --verify-diagnostics -p stream-verify-input,hal-inline-executables | filecheck %s

// CHECK-NOT: hal.executable
// CHECK:     util.func private @run_workgroup(%[[WORD:.*]]: i32, %[[BINDING:.*]]: !util.buffer, %id_x: index,
// CHECK:       arith.index_castui %[[WORD]] : i32 to index
// CHECK:       util.buffer.storage %[[BINDING]]
// CHECK:     util.func private @run(%workload0: index,
// CHECK:       scf.for %{{.*}} = %{{.*}} to %workload0
// CHECK:     stream.cmd.dispatch @kernels::@used::@run
// CHECK:     {hal_inline.target = @run}
#layout = #hal.pipeline.layout<constants = 1, bindings = [#hal.pipeline.binding<storage_buffer>]>
hal.executable private @kernels {
  hal.executable.variant @unused target(<"a", "b">) {}
  hal.executable.variant @used target(<"a", "c">) {
    hal.executable.export @run layout(#layout) count(%device: !hal.device, %n: index) -> (index, index, index) {
      hal.return %n, %n, %n : index, index, index
    }
    builtin.module {
      func.func @run() {
        %word = hal.interface.constant.load layout(#layout) ordinal(0) : i32
        %n = arith.index_castui %word : i32 to index
        %id = hal.interface.workgroup.id[0] : index
        %0 = hal.interface.binding.subspan layout(#layout) binding(0) offset(%id) : !iree_tensor_ext.dispatch.tensor<readwrite:tensor<?xf32>>{%n}
        return
      }
    }
  }
}
util.func @main(%r: !stream.resource<external>, %n: index, %word: i32) {
  %0 = stream.cmd.execute with(%r as %inner: !stream.resource<external>{%n}) {
    stream.cmd.dispatch @kernels::@used::@run[%n](%word : i32) {rw %inner[%n for %n] : !stream.resource<external>{%n}}
  } => !stream.timepoint
  util.return
}

// -----

hal.executable.source private @kernels {
  hal.executable.export @run layout(#hal.pipeline.layout<bindings = [#hal.pipeline.binding<storage_buffer>]>)
  builtin.module {
    func.func @run() {
      // expected-error @+1 {{cannot be inlined: a kernel can only take its grid, and the i32s and dispatch tensors}}
      %0 = hal.executable.constant.load "key" : i32
      return
    }
  }
}
util.func @main(%r: !stream.resource<external>, %n: index) {
  %0 = stream.cmd.execute with(%r as %inner: !stream.resource<external>{%n}) {
    stream.cmd.dispatch @kernels::@run {rw %inner[%n for %n] : !stream.resource<external>{%n}}
  } => !stream.timepoint
  util.return
}

// -----

// expected-error @+2 {{contains public functions with a result}}
// expected-error @+1 {{illegal for this phase}}
flow.executable @kernels {
  builtin.module {
    func.func @run(%x: f32) -> f32 {
      return %x : f32
    }
  }
}
