// RUN: xdsl-opt %s -p stream-to-hal-inline,hal-inline-verify | filecheck %s

// CHECK-LABEL: @parameters
util.func public @parameters(%scope: !util.buffer, %key: !util.buffer, %from: i64, %n: index, %at: index) {
  // CHECK: io_parameters.load
  // CHECK-NEXT: %scope::%key[%from] : !hal.buffer{%n}
  // CHECK: hal.fence.await
  %mapped, %t0 = stream.cmd.parameter.load {
    %scope::%key[%from] : !stream.resource<constant>{%n}
  } => !stream.timepoint
  // What may be written gets memory of its own.
  // CHECK: hal_inline.buffer.allocate
  // CHECK: io_parameters.gather
  %copied, %t1 = stream.cmd.parameter.load {
    %scope::%key[%from] : !stream.resource<variable>{%n}
  } => !stream.timepoint
  // CHECK: io_parameters.gather
  // CHECK-NEXT: %key[%from] -> %{{.+}}[%at for %n]
  %t2 = stream.cmd.parameter.read await(%t1) => %key[%from] -> %copied[%at for %n] : !stream.resource<variable>{%n} => !stream.timepoint
  // CHECK: io_parameters.scatter
  // CHECK-NEXT: [%at for %n] : !hal.buffer -> %scope::%key[%from]
  %t3 = stream.cmd.parameter.write %copied[%at for %n] : !stream.resource<variable>{%n} -> %scope::%key[%from] => !stream.timepoint
  util.return
}
