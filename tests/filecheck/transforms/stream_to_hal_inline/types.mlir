// RUN: xdsl-opt %s -p stream-to-hal-inline,hal-inline-verify | filecheck %s

// CHECK: util.global private mutable @ready = 0 : i64
util.global private mutable @ready = #stream.timepoint<immediate> : !stream.timepoint
// CHECK: util.global private @weights : !util.buffer
util.global private @weights : !stream.resource<constant>
// CHECK: util.global private @history : !util.list<!hal.buffer>
util.global private @history : !util.list<!stream.resource<external>>

// CHECK-LABEL: @timepoints(%r: !util.buffer, %n: index, %t: i64) -> (!util.buffer, i64)
util.func public @timepoints(%r: !stream.resource<variable>, %n: index, %t: !stream.timepoint) -> (!stream.resource<variable>, !stream.timepoint) {
  // CHECK-COUNT-2: arith.constant 0 : i64
  %now = stream.timepoint.immediate => !stream.timepoint
  %same, %done = stream.timepoint.barrier %r : !stream.resource<variable>{%n} => !stream.timepoint
  // CHECK-NEXT: %[[ALL:.+]] = arith.constant 0 : i64
  %all = stream.timepoint.join max(%now, %done, %t) => !stream.timepoint
  %seen = stream.timepoint.await %all => %same : !stream.resource<variable>{%n}
  // CHECK-NEXT: util.return %r, %[[ALL]]
  util.return %seen, %all : !stream.resource<variable>, !stream.timepoint
}

// CHECK-LABEL: util.initializer
util.initializer {
  %n = arith.constant 4 : index
  %yes = arith.constant true
  %a = stream.resource.alloc uninitialized : !stream.resource<constant>{%n}
  // CHECK: cf.cond_br %yes, ^[[NEXT:.+]](%{{.+}} : !util.buffer), ^
  cf.cond_br %yes, ^store(%a : !stream.resource<constant>), ^skip
// CHECK: ^[[NEXT]](%chosen: !util.buffer):
^store(%chosen: !stream.resource<constant>):
  // CHECK-NEXT: util.global.store %chosen, @weights : !util.buffer
  util.global.store %chosen, @weights : !stream.resource<constant>
  util.return
^skip:
  util.return
}

// CHECK-LABEL: @control_flow
util.func public @control_flow(%a: !stream.resource<variable>, %b: !stream.resource<variable>, %n: index, %which: i1) {
  // CHECK-NEXT: %t = util.global.load @ready : i64
  %t = util.global.load @ready : !stream.timepoint
  // CHECK-NEXT: arith.select %which, %a, %b : !util.buffer
  %chosen = arith.select %which, %a, %b : !stream.resource<variable>
  // CHECK-NEXT: scf.for {{.+}} -> (!util.buffer, i64)
  %last, %end = scf.for %i = %n to %n step %n iter_args(%r = %chosen, %before = %t) -> (!stream.resource<variable>, !stream.timepoint) {
    // CHECK-NEXT: util.call @timepoints(%r, %n, %before) : (!util.buffer, index, i64) -> (!util.buffer, i64)
    %next, %after = util.call @timepoints(%r, %n, %before) : (!stream.resource<variable>, index, !stream.timepoint) -> (!stream.resource<variable>, !stream.timepoint)
    scf.yield %next, %after : !stream.resource<variable>, !stream.timepoint
  }
  // CHECK: scf.if %which -> (!util.buffer)
  %either = scf.if %which -> !stream.resource<variable> {
    scf.yield %last : !stream.resource<variable>
  } else {
    scf.yield %a : !stream.resource<variable>
  }
  util.return
}
