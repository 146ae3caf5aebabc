// RUN: xdsl-opt %s -p stream-to-hal-inline,hal-inline-verify | filecheck %s

// CHECK-LABEL: @buffers
util.func public @buffers(%buffer: !hal.buffer, %n: index) -> !hal.buffer {
  %r = stream.tensor.import %buffer : !hal.buffer -> tensor<4xf32> in !stream.resource<external>{%n}
  %out = stream.tensor.export %r : tensor<4xf32> in !stream.resource<external>{%n} -> !hal.buffer
  // CHECK-NEXT: util.return %[[SAME:(buffer|r|out)]] : !hal.buffer
  util.return %out : !hal.buffer
}

// CHECK-LABEL: @views
util.func public @views(%view: !hal.buffer_view, %n: index, %rows: index) -> !hal.buffer_view {
  // CHECK-NEXT: %[[ROWS:.+]] = hal_inline.buffer_view.dim<%view : !hal.buffer_view>[0]
  // CHECK:      hal_inline.buffer_view.assert<%view : !hal.buffer_view> message("argument 0") shape([%[[ROWS]], %c3]) type(%c553648160_i32)
  // CHECK:      cf.assert %{{.+}}, "the buffer is too small for tensor<?x3xf32>"
  // CHECK-NEXT: %[[BUFFER:.+]] = hal_inline.buffer_view.buffer<%view : !hal.buffer_view>
  %r = stream.tensor.import %view : !hal.buffer_view -> tensor<?x3xf32>{%rows} in !stream.resource<external>{%n}
  // CHECK:      %[[F32:.+]] = arith.constant 553648160 : i32
  // CHECK-NEXT: %[[DENSE:.+]] = arith.constant 1 : i32
  // CHECK-NEXT: %[[COLUMNS:.+]] = arith.constant 3 : index
  // CHECK-NEXT: hal_inline.buffer_view.create buffer(%[[BUFFER]] : !hal.buffer)[%{{.+}}, %n] shape([%rows, %[[COLUMNS]]]) type(%[[F32]]) encoding(%[[DENSE]])
  %out = stream.tensor.export %r : tensor<?x3xf32>{%rows} in !stream.resource<external>{%n} -> !hal.buffer_view
  util.return %out : !hal.buffer_view
}

// CHECK-LABEL: @trace
util.func public @trace(%r: !stream.resource<staging>, %n: index) {
  // CHECK: %[[WRAPPED:.+]] = hal_inline.buffer.wrap source(%r : !util.buffer)[%{{.+}}, %n]
  // CHECK: %[[VIEW:.+]] = hal_inline.buffer_view.create buffer(%[[WRAPPED]] : !hal.buffer)
  // CHECK-NEXT: hal_inline.buffer_view.trace "seen" = %[[VIEW]]
  stream.tensor.trace "seen" = [%r : tensor<2xi8> in !stream.resource<staging>{%n}]
  util.return
}

// CHECK-LABEL: @twins
util.func public @twins(%view: !hal.buffer_view, %at: index, %n: index) {
  // CHECK-NEXT: %[[I8:.+]] = arith.constant 268435464 : i32
  %i8 = hal.element_type<i8> : i32
  // CHECK-NEXT: %[[DENSE:.+]] = arith.constant 1 : i32
  %dense = hal.encoding_type<dense_row_major> : i32
  // CHECK-NEXT: hal_inline.buffer_view.assert<%view : !hal.buffer_view> message("input0") shape([%n]) type(%[[I8]]) encoding(%[[DENSE]])
  hal.buffer_view.assert<%view : !hal.buffer_view> message("input0") shape([%n]) type(%i8) encoding(%dense)
  // CHECK-NEXT: hal_inline.buffer_view.element_type<%view
  %element = hal.buffer_view.element_type<%view : !hal.buffer_view> : i32
  // CHECK-NEXT: hal_inline.buffer_view.encoding_type<%view
  %encoding = hal.buffer_view.encoding_type<%view : !hal.buffer_view> : i32
  // CHECK-NEXT: hal_inline.buffer_view.rank<%view
  %rank = hal.buffer_view.rank<%view : !hal.buffer_view> : index
  // CHECK-NEXT: hal_inline.buffer_view.dim<%view : !hal.buffer_view>[1]
  %columns = hal.buffer_view.dim<%view : !hal.buffer_view>[1] : index
  // CHECK-NEXT: %buffer = hal_inline.buffer_view.buffer<%view
  %buffer = hal.buffer_view.buffer<%view : !hal.buffer_view> : !hal.buffer
  // CHECK-NEXT: %part = hal_inline.buffer.subspan<%buffer : !hal.buffer>[%at, %n]
  %part = hal.buffer.subspan<%buffer : !hal.buffer>[%at, %n] : !hal.buffer
  // CHECK-NEXT: hal_inline.buffer.length<%part
  %length = hal.buffer.length<%part : !hal.buffer> : index
  // CHECK-NEXT: %[[STORAGE:.+]] = hal_inline.buffer.storage<%part
  // CHECK:      %value = util.buffer.load %[[STORAGE]][%at for
  %value = hal.buffer.load<%part : !hal.buffer>[%at] : f32
  // CHECK:      util.buffer.store %value, %{{.+}}[%n for
  hal.buffer.store<%buffer : !hal.buffer>[%n] value(%value : f32)
  util.return
}

// CHECK-LABEL: @storage_of_a_result
util.func public @storage_of_a_result(%buffer: !hal.buffer, %allocator: !hal.allocator, %n: index) {
  // CHECK-NEXT: %[[LENGTH:.+]] = hal_inline.buffer.length<%buffer
  // CHECK-NEXT: %[[FITS:.+]] = arith.cmpi uge, %[[LENGTH]], %n
  // CHECK-NEXT: cf.assert %[[FITS]], "output: the buffer is too small"
  hal.buffer.assert<%buffer : !hal.buffer> message("output") allocator(%allocator : !hal.allocator) minimum_length(%n) type("DeviceVisible") usage("DispatchStorageRead")
  util.return
}
