// RUN: UNCHANGED

builtin.module {
  util.func public @buffers(%host: !util.buffer, %n: index, %at: index, %code: i32) {
    %buffer, %storage = hal_inline.buffer.allocate alignment(%at) : !hal.buffer{%n} in !util.buffer
    %copy, %bytes = hal_inline.buffer.allocate.initialized source(%host : !util.buffer)[%at, %n] alignment(%at) : !hal.buffer{%n} in !util.buffer
    %wrapped = hal_inline.buffer.wrap source(%host : !util.buffer)[%at, %n] : !hal.buffer
    %shared = hal_inline.buffer.storage<%wrapped : !hal.buffer> : !util.buffer
    %known, %value = hal_inline.device.query key("hal.cpu" :: "threads") : i1, i64 = 1 : i64
    %part = hal_inline.buffer.subspan<%buffer : !hal.buffer>[%at, %n] : !hal.buffer
    %length = hal_inline.buffer.length<%part : !hal.buffer> : index
    %view = hal_inline.buffer_view.create buffer(%part : !hal.buffer)[%at, %length] shape([%n, %at]) type(%code) encoding(%code) : !hal.buffer_view
    hal_inline.buffer_view.assert<%view : !hal.buffer_view> message("input0") shape([]) type(%code) encoding(%code)
    %behind = hal_inline.buffer_view.buffer<%view : !hal.buffer_view> : !hal.buffer
    %element = hal_inline.buffer_view.element_type<%view : !hal.buffer_view> : i32
    %encoding = hal_inline.buffer_view.encoding_type<%view : !hal.buffer_view> : i32
    %rank = hal_inline.buffer_view.rank<%view : !hal.buffer_view> : index
    %columns = hal_inline.buffer_view.dim<%view : !hal.buffer_view>[1] : index
    hal_inline.buffer_view.trace "twice" = %view, %view : !hal.buffer_view, !hal.buffer_view
    util.return
  }
}
