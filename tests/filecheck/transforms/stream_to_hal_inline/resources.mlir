// RUN: xdsl-opt %s -p stream-to-hal-inline,hal-inline-verify | filecheck %s

// CHECK-LABEL: @allocations(%n: index) -> (!hal.buffer, !util.buffer, !util.buffer, i64)
util.func public @allocations(%n: index) -> (!stream.resource<external>, !stream.resource<staging>, !stream.resource<transient>, !stream.timepoint) {
  // CHECK:      %[[ALIGN:.+]] = arith.constant 64 : index
  // CHECK-NEXT: %[[OUTER:.+]], %{{.+}} = hal_inline.buffer.allocate alignment(%[[ALIGN]]) : !hal.buffer{%n}
  // CHECK-NOT:  util.buffer.fill
  %outer = stream.resource.alloc uninitialized : !stream.resource<external>{%n}
  // CHECK:      %{{.+}}, %[[ZEROED:.+]] = hal_inline.buffer.allocate
  // CHECK-NEXT: %[[ZERO:.+]] = arith.constant 0 : i8
  // CHECK:      util.buffer.fill %[[ZERO]], %[[ZEROED]][%{{.+}} for %n]
  %zeroed = stream.resource.alloc : !stream.resource<staging>{%n}
  // CHECK:      %{{.+}}, %[[QUEUED:.+]] = hal_inline.buffer.allocate
  %queued, %ready = stream.resource.alloca uninitialized : !stream.resource<transient>{%n} => !stream.timepoint
  // CHECK:      arith.constant 0 : i64
  // CHECK-NEXT: %[[FREED:.+]] = arith.constant 0 : i64
  %freed = stream.resource.dealloca await(%ready) => %queued : !stream.resource<transient>{%n} => !stream.timepoint
  // CHECK-NEXT: util.return %[[OUTER]], %[[ZEROED]], %[[QUEUED]], %[[FREED]]
  util.return %outer, %zeroed, %queued, %freed : !stream.resource<external>, !stream.resource<staging>, !stream.resource<transient>, !stream.timepoint
}

// CHECK-LABEL: @ownership
util.func public @ownership(%r: !stream.resource<transient>, %n: index) -> (i1, i1) {
  stream.resource.retain %r : !stream.resource<transient>{%n}
  // CHECK-NEXT: %[[ALONE:.+]] = arith.constant false
  %alone = stream.resource.is_terminal %r : !stream.resource<transient>{%n}
  // CHECK-NEXT: %[[LAST:.+]] = arith.constant false
  %last = stream.resource.release %r : !stream.resource<transient>{%n}
  // CHECK-NEXT: util.return %[[ALONE]], %[[LAST]]
  util.return %alone, %last : i1, i1
}

// CHECK-LABEL: @sizes_and_subviews(%outer: !hal.buffer, %inner: !util.buffer
util.func public @sizes_and_subviews(%outer: !stream.resource<external>, %inner: !stream.resource<variable>, %at: index, %length: index) {
  // CHECK-NEXT: %a = hal_inline.buffer.length<%outer : !hal.buffer>
  %a = stream.resource.size %outer : !stream.resource<external>
  // CHECK-NEXT: %b = util.buffer.size %inner
  %b = stream.resource.size %inner : !stream.resource<variable>
  // CHECK-NEXT: hal_inline.buffer.subspan<%outer : !hal.buffer>[%at, %length]
  %c = stream.resource.subview %outer[%at] : !stream.resource<external>{%a} -> !stream.resource<external>{%length}
  // CHECK-NEXT: util.buffer.subspan %inner[%at] : !util.buffer{%b} -> !util.buffer{%length}
  %d = stream.resource.subview %inner[%at] : !stream.resource<variable>{%b} -> !stream.resource<variable>{%length}
  util.return
}

// CHECK-LABEL: @mapping
util.func public @mapping(%bytes: !util.buffer, %at: index, %n: index) -> (i1, !stream.resource<constant>) {
  // CHECK:      %[[SPAN:.+]] = util.buffer.subspan %bytes[%at] : !util.buffer{%{{.+}}} -> !util.buffer{%n}
  // CHECK-NEXT: %[[MAPPED:.+]] = arith.constant true
  %did_map, %r = stream.resource.try_map %bytes[%at] : !util.buffer -> i1, !stream.resource<constant>{%n}
  // CHECK-NEXT: util.return %[[MAPPED]], %[[SPAN]]
  util.return %did_map, %r : i1, !stream.resource<constant>
}

// CHECK-LABEL: @host_access
util.func public @host_access(%r: !stream.resource<staging>, %n: index, %from: index, %to: index) {
  // CHECK-NEXT: %[[SIZE:.+]] = util.sizeof f16
  // CHECK-NEXT: %value = util.buffer.load %r[%from for %[[SIZE]]] : !util.buffer{%n} -> f16
  %value = stream.resource.load %r[%from] : !stream.resource<staging>{%n} -> f16
  // CHECK:      util.buffer.store %value, %r[%to for %{{.+}}] : f16 -> !util.buffer{%n}
  stream.resource.store %value, %r[%to] : f16 -> !stream.resource<staging>{%n}
  util.return
}

// CHECK-LABEL: @files
util.func public @files(%bytes: !util.buffer, %total: index, %r: !stream.resource<external>, %n: index, %at: index, %length: index, %position: i64) {
  // CHECK-NEXT: %file = util.buffer.subspan %bytes[%at] : !util.buffer{%total} -> !util.buffer{%n}
  %file = stream.file.constant %bytes[%at for %n] : !util.buffer{%total} -> !stream.file
  // CHECK:      %[[FROM:.+]] = arith.index_cast %position
  // CHECK-NEXT: %[[TARGET:.+]] = hal_inline.buffer.storage<%r : !hal.buffer>
  // CHECK-NEXT: util.buffer.copy %file[%[[FROM]]], %[[TARGET]][%at], %length
  %read = stream.file.read : %file[%position], %r[%at], %length : !stream.file -> !stream.resource<external>{%n} => !stream.timepoint
  // CHECK:      %[[SOURCE:.+]] = hal_inline.buffer.storage<%r : !hal.buffer>
  // CHECK:      %[[TO:.+]] = arith.index_cast %position
  // CHECK-NEXT: util.buffer.copy %[[SOURCE]][%at], %file[%[[TO]]], %length
  %written = stream.file.write await(%read) => %r[%at], %file[%position], %length : !stream.resource<external>{%n} -> !stream.file => !stream.timepoint
  util.return
}
