// RUN: xdsl-opt %s -p stream-to-hal-inline,hal-inline-verify | filecheck %s

// CHECK: util.func private @kernel(
stream.executable private @kernels {
  stream.executable.export public @kernel
  builtin.module {
    func.func @kernel(%a: !stream.binding, %b: !stream.binding, %word: i32) {
      return
    }
  }
}

// CHECK: util.func private @extern(%{{.+}}: !util.buffer, %{{.+}}: index, %{{.+}}: index, %{{.+}}: i32) -> i32
stream.cmd.func private @extern(%arg0[%arg1 for %arg2]: !stream.resource<external>, %arg3: i32) -> i32

// CHECK-LABEL: @commands
util.func public @commands(%inner: !stream.resource<transient>, %outer: !stream.resource<external>, %n: index, %m: index, %at: index, %to: index, %length: index, %word: i32, %t: !stream.timepoint) -> !stream.timepoint {
  %done = stream.cmd.execute await(%t) => with(%inner as %i: !stream.resource<transient>{%n}, %outer as %o: !stream.resource<external>{%m}) {
    stream.cmd.flush %i[%at for %length] : !stream.resource<transient>{%n}
    stream.cmd.invalidate %i[%at for %length] : !stream.resource<transient>{%n}
    stream.cmd.discard %i[%at for %length] : !stream.resource<transient>{%n}
    stream.cmd.concurrent {
      stream.cmd.serial {
        // CHECK-NEXT: util.buffer.fill %word, %inner[%at for %length] : i32 -> !util.buffer{%n}
        stream.cmd.fill %word, %i[%at for %length] : i32 -> !stream.resource<transient>{%n}
        // CHECK-NEXT: %[[TARGET:.+]] = hal_inline.buffer.storage<%outer : !hal.buffer>
        // CHECK-NEXT: util.buffer.copy %inner[%at], %[[TARGET]][%to], %length : !util.buffer{%n} -> !util.buffer{%m}
        stream.cmd.copy %i[%at], %o[%to], %length : !stream.resource<transient>{%n} -> !stream.resource<external>{%m}
      }
    }
    // CHECK-NEXT: %[[BINDING:.+]] = hal_inline.buffer.storage<%outer : !hal.buffer>
    // CHECK-NEXT: util.call @kernel(%length, %word, %inner, %[[BINDING]], %at, %to, %n, %m)
    stream.cmd.dispatch @kernels::@kernel[%length](%word : i32) {
      ro %i[%at for %n] : !stream.resource<transient>{%n},
      wo %o[%to for %m] : !stream.resource<external>{%m}
    }
    // CHECK-NEXT: %[[ARGUMENT:.+]] = hal_inline.buffer.storage<%outer : !hal.buffer>
    // CHECK-NEXT: util.call @extern(%[[ARGUMENT]], %at, %length, %word)
    %status = stream.cmd.call @extern(rw %o[%at for %length], %word) : (!stream.resource<external>{%m}, i32) -> i32
  } => !stream.timepoint
  // CHECK-NEXT: %[[DONE:.+]] = arith.constant 0 : i64
  // CHECK-NEXT: util.return %[[DONE]]
  util.return %done : !stream.timepoint
}
