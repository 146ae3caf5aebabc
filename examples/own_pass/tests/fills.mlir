// RUN: streamhal opt %s -p drop-fills | filecheck %s
// RUN: streamhal validate %s -p drop-fills
// RUN: not streamhal validate %s -p 'drop-fills{hasty=true}' | filecheck %s --check-prefix=HASTY
// HASTY: the results differ after drop-fills

!memory = !stream.resource<external>

util.func public @main(%a: i32, %b: i32) -> !hal.buffer_view {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %c16 = arith.constant 16 : index
  %memory = stream.resource.alloc : !memory{%c16}
  // CHECK: stream.cmd.execute
  // CHECK-NEXT: stream.cmd.fill %a, %target[%c0 for %c16]
  // CHECK-NEXT: stream.cmd.fill %b, %target[%c0 for %c8]
  %filled = stream.cmd.execute with(%memory as %target: !memory{%c16}) {
    stream.cmd.fill %b, %target[%c0 for %c16] : i32 -> !memory{%c16}
    stream.cmd.fill %a, %target[%c0 for %c16] : i32 -> !memory{%c16}
    stream.cmd.fill %b, %target[%c0 for %c8] : i32 -> !memory{%c16}
  } => !stream.timepoint
  %ready = stream.timepoint.await %filled => %memory : !memory{%c16}
  %result = stream.tensor.export %ready : tensor<4xi32> in !memory{%c16} -> !hal.buffer_view
  util.return %result : !hal.buffer_view
}
