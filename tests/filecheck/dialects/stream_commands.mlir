// RUN: UNCHANGED

builtin.module {
  stream.executable private @kernels {
    stream.executable.export public @scale as("scale_rows") workgroups(%rows: index) -> (index, index, index) {
      %x, %y, %z = iree_tensor_ext.dispatch.workgroup_count_from_slice(%rows)
      stream.return %x, %y, %z : index, index, index
    }
    stream.executable.export public @scale
    builtin.module {
      func.func @scale(%binding: !stream.binding, %length: index) {
        %id = stream.dispatch.workgroup.id[0] : index
        %count = stream.dispatch.workgroup.count[1] : index
        %size = stream.dispatch.workgroup.size[2] : index
        %tensor = stream.binding.subspan %binding[%id] : !stream.binding -> !iree_tensor_ext.dispatch.tensor<readwrite:tensor<?xf32>>{%length}
        func.return
      }
    }
  }
  stream.cmd.func private @extern(%arg0[%arg1 for %arg2]: !stream.resource<*>, %arg3: i32 {my.argument}) -> i32
  util.func public @commands(%a: !stream.resource<transient>, %b: !stream.resource<external>, %n: index, %at: index, %word: i32, %t: !stream.timepoint, %channel: !stream.channel) {
    %done = stream.cmd.execute once on(#hal.device.affinity<@device>) await(%t) => with(%a as %source: !stream.resource<transient>{%n}, %b as %target: !stream.resource<external>{%n}) {
      stream.cmd.flush to(#hal.device.affinity<@device>) %source[%at for %n] : !stream.resource<transient>{%n}
      stream.cmd.invalidate from(#hal.device.affinity<@device>) %source[%at for %n] : !stream.resource<transient>{%n}
      stream.cmd.concurrent {
        stream.cmd.discard %source[%at for %n] : !stream.resource<transient>{%n}
        stream.cmd.serial {
          stream.cmd.fill %word, %source[%at for %n] : i32 -> !stream.resource<transient>{%n}
          stream.cmd.copy %source[%at], %target[%at], %n : !stream.resource<transient>{%n} -> !stream.resource<external>{%n}
        }
      }
      stream.cmd.dispatch {@kernels::@scale_rows, @kernels::@scale}[%n](%at : index) {
        rw %source[%at for %n] : !stream.resource<transient>{%n}
      } attributes {note}
      stream.cmd.collective<reduce with sum : f32>[%n] channel(%channel) param(%word : i32) {
        ro %source[%at for %n] : !stream.resource<transient>{%n},
        wo %target[%at for %n] : !stream.resource<external>{%n}
      }
      %status = stream.cmd.call @extern(ro %source[%at for %n], %word) : (!stream.resource<transient>{%n}, i32) -> i32
    } => !stream.timepoint
    %idle = stream.cmd.execute with() {
    } => !stream.timepoint
    util.return
  }
}
