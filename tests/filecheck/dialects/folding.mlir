// RUN: streamhal opt %s -p canonicalize,cse,dce | filecheck %s

// CHECK-LABEL: @known_sizes
// CHECK-NEXT: util.return %a, %b, %b, %a, %b, %a
util.func @known_sizes(%host: !util.buffer, %buffer: !hal.buffer, %a: index, %b: index) -> (index, index, index, index, index, index) {
  %new = util.buffer.alloc uninitialized : !util.buffer{%a}
  %0 = util.buffer.size %new : !util.buffer
  %view = util.buffer.subspan %host[%a] : !util.buffer{%a} -> !util.buffer{%b}
  %1 = util.buffer.size %view : !util.buffer
  %allocated, %storage = hal_inline.buffer.allocate alignment(%a) : !hal.buffer{%b} in !util.buffer
  %2 = util.buffer.size %storage : !util.buffer
  %wrapped = hal_inline.buffer.wrap source(%host : !util.buffer)[%b, %a] : !hal.buffer
  %3 = hal_inline.buffer.length<%wrapped : !hal.buffer> : index
  %part = hal_inline.buffer.subspan<%buffer : !hal.buffer>[%a, %b] : !hal.buffer
  %bytes = hal_inline.buffer.storage<%part : !hal.buffer> : !util.buffer
  %4 = util.buffer.size %bytes : !util.buffer
  %resource = stream.resource.alloc uninitialized : !stream.resource<*>{%a}
  %5 = stream.resource.size %resource : !stream.resource<*>
  util.return %0, %1, %2, %3, %4, %5 : index, index, index, index, index, index
}

// CHECK-LABEL: @constant_sizes
// CHECK-DAG: %[[DENSE:.*]] = arith.constant 12 : index
// CHECK-DAG: %[[TEXT:.*]] = arith.constant 3 : index
// CHECK-DAG: %[[PACKED:.*]] = util.buffer.size
// CHECK-DAG: %[[ALIGNED:.*]] = arith.constant 16 : index
// CHECK: util.return %[[DENSE]], %[[TEXT]], %[[PACKED]], %[[ALIGNED]]
util.func @constant_sizes() -> (index, index, index, index) {
  %dense = util.buffer.constant : !util.buffer = dense<1.0> : tensor<2x3xf16>
  %0 = util.buffer.size %dense : !util.buffer
  %text = util.buffer.constant : !util.buffer = "abc"
  %1 = util.buffer.size %text : !util.buffer
  %nibbles = util.buffer.constant : !util.buffer = dense<1> : tensor<6xi4>
  %2 = util.buffer.size %nibbles : !util.buffer
  %eight = util.sizeof f64
  %3 = util.align %0, %eight : index
  util.return %0, %1, %2, %3 : index, index, index, index
}

// CHECK-LABEL: @nested_views
// CHECK-NEXT: %[[SUM:.*]] = arith.addi %a, %b
// CHECK-NEXT: util.buffer.subspan %host[%[[SUM]]] : !util.buffer{%n} -> !util.buffer{%b}
// CHECK-NEXT: hal_inline.buffer.subspan<%buffer : !hal.buffer>[%[[SUM]], %b]
// CHECK-NEXT: stream.resource.subview %resource[%[[SUM]]] : !stream.resource<*>{%n} -> !stream.resource<*>{%b}
// CHECK-NEXT: util.return
util.func @nested_views(%host: !util.buffer, %buffer: !hal.buffer, %resource: !stream.resource<*>, %n: index, %a: index, %b: index) -> (!util.buffer, !hal.buffer, !stream.resource<*>) {
  %0 = util.buffer.subspan %host[%a] : !util.buffer{%n} -> !util.buffer{%a}
  %1 = util.buffer.subspan %0[%b] : !util.buffer{%a} -> !util.buffer{%b}
  %2 = hal_inline.buffer.subspan<%buffer : !hal.buffer>[%a, %a] : !hal.buffer
  %3 = hal_inline.buffer.subspan<%2 : !hal.buffer>[%b, %b] : !hal.buffer
  %4 = stream.resource.subview %resource[%a] : !stream.resource<*>{%n} -> !stream.resource<*>{%a}
  %5 = stream.resource.subview %4[%b] : !stream.resource<*>{%a} -> !stream.resource<*>{%b}
  util.return %1, %3, %5 : !util.buffer, !hal.buffer, !stream.resource<*>
}

// CHECK-LABEL: @fresh_view
// CHECK: %buffer, %storage = hal_inline.buffer.allocate
// CHECK-NEXT: util.return %storage, %rows, %code
util.func @fresh_view(%n: index, %rows: index, %code: i32, %encoding: i32) -> (!util.buffer, index, i32) {
  %c0 = arith.constant 0 : index
  %buffer, %storage = hal_inline.buffer.allocate alignment(%n) : !hal.buffer{%n} in !util.buffer
  %view = hal_inline.buffer_view.create buffer(%buffer : !hal.buffer)[%c0, %n] shape([%n, %rows]) type(%code) encoding(%encoding) : !hal.buffer_view
  %behind = hal_inline.buffer_view.buffer<%view : !hal.buffer_view> : !hal.buffer
  %bytes = hal_inline.buffer.storage<%behind : !hal.buffer> : !util.buffer
  %dim = hal_inline.buffer_view.dim<%view : !hal.buffer_view>[1] : index
  %element = hal_inline.buffer_view.element_type<%view : !hal.buffer_view> : i32
  util.return %bytes, %dim, %element : !util.buffer, index, i32
}

// The buffer of a view is only the range that the view covers.
// CHECK-LABEL: @partial_view
// CHECK-NEXT: %[[PART:.*]] = hal_inline.buffer.subspan<%buffer : !hal.buffer>[%at, %n]
// CHECK-NEXT: util.return %[[PART]]
util.func @partial_view(%buffer: !hal.buffer, %at: index, %n: index, %code: i32) -> !hal.buffer {
  %view = hal_inline.buffer_view.create buffer(%buffer : !hal.buffer)[%at, %n] shape([%n]) type(%code) encoding(%code) : !hal.buffer_view
  %behind = hal_inline.buffer_view.buffer<%view : !hal.buffer_view> : !hal.buffer
  util.return %behind : !hal.buffer
}

// CHECK-LABEL: @timepoints
// CHECK-NEXT: %done = stream.cmd.execute with(%resource as
// CHECK: } => !stream.timepoint
// CHECK-NEXT: %[[BOTH:.*]] = stream.timepoint.join max(%t, %done)
// CHECK-NEXT: util.return %t, %[[BOTH]]
util.func @timepoints(%t: !stream.timepoint, %resource: !stream.resource<*>, %n: index) -> (!stream.timepoint, !stream.timepoint) {
  %now = stream.timepoint.immediate => !stream.timepoint
  %still = stream.timepoint.join max(%now, %now) => !stream.timepoint
  %ready = stream.timepoint.await %still => %resource : !stream.resource<*>{%n}
  %done = stream.cmd.execute await(%still) => with(%ready as %inner: !stream.resource<*>{%n}) {
    stream.cmd.discard %inner[%n for %n] : !stream.resource<*>{%n}
  } => !stream.timepoint
  %one = stream.timepoint.join max(%t, %now, %t) => !stream.timepoint
  %two = stream.timepoint.join max(%t, %now, %done) => !stream.timepoint
  util.return %one, %two : !stream.timepoint, !stream.timepoint
}

util.global private mutable @state : i32

// Allocations stay apart, and reads are merged only where nothing was written in between.
// CHECK-LABEL: @effects
// CHECK-NEXT: %first = util.buffer.alloc
// CHECK-NEXT: %second = util.buffer.alloc
// CHECK-NEXT: %before = util.buffer.load %first
// CHECK-NEXT: util.buffer.store %before, %second
// CHECK-NEXT: %after = util.buffer.load %first
// CHECK-NEXT: %old = util.global.load @state
// CHECK-NEXT: util.global.store %after, @state
// CHECK-NEXT: %new = util.global.load @state
// CHECK-NEXT: util.return %before, %old, %new
util.func @effects(%n: index) -> (i32, i32, i32) {
  %unused = util.buffer.alloc uninitialized : !util.buffer{%n}
  %first = util.buffer.alloc uninitialized : !util.buffer{%n}
  %second = util.buffer.alloc uninitialized : !util.buffer{%n}
  %before = util.buffer.load %first[%n for %n] : !util.buffer{%n} -> i32
  %again = util.buffer.load %first[%n for %n] : !util.buffer{%n} -> i32
  util.buffer.store %before, %second[%n for %n] : i32 -> !util.buffer{%n}
  %after = util.buffer.load %first[%n for %n] : !util.buffer{%n} -> i32
  %old = util.global.load @state : i32
  util.global.store %after, @state : i32
  %new = util.global.load @state : i32
  util.return %again, %old, %new : i32, i32, i32
}
