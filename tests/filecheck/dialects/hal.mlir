// RUN: UNCHANGED

builtin.module {
  util.global private @device = #hal.device.target<"local", [#hal.executable.target<"vmvx", "vmvx-ir", {resolver = #iree_cpu.vmvx_encoding_resolver<>}>]> : !hal.device
  util.func public @fences(%status: i32, %semaphore: !hal.semaphore) attributes {pipeline = #iree_gpu.pipeline<VectorDistribute>} {
    %count = hal.devices.count : index
    %device = hal.devices.get %count : !hal.device
    %resolved = hal.device.resolve on(#hal.device.affinity<@device>) : !hal.device
    %known, %value = hal.device.query<%device : !hal.device> key("hal.device.id" :: "local") : i1, i1
    %fence = hal.fence.create device(%device : !hal.device) flags("None") : !hal.fence
    %both = hal.fence.join at([%fence, %fence]) flags("None") -> !hal.fence
    %waited = hal.fence.await until([%both]) timeout_millis(%status) flags("None") : i32
    %now = hal.fence.query<%fence : !hal.fence> : i32
    hal.fence.signal<%fence : !hal.fence>
    hal.fence.fail<%fence : !hal.fence> status(%status)
    util.return
  }
  util.func public @buffers(%device: !hal.device, %queues: i64, %n: index, %at: index) {
    %code = hal.element_type<bf16> : i32
    %dense = hal.encoding_type<dense_row_major> : i32
    %memory = hal.memory_type<"DeviceVisible|DeviceLocal"> : i32
    %usage = hal.buffer_usage<"TransferSource|TransferTarget|Transfer"> : i32
    %allocator = hal.device.allocator<%device : !hal.device> : !hal.allocator
    %buffer = hal.allocator.allocate<%allocator : !hal.allocator> affinity(%queues) type(%memory) usage(%usage) : !hal.buffer{%n}
    hal.buffer.assert<%buffer : !hal.buffer> message("output") allocator(%allocator : !hal.allocator) minimum_length(%n) type("DeviceVisible") usage("DispatchStorageRead")
    %value = hal.buffer.load<%buffer : !hal.buffer>[%at] : f32
    hal.buffer.store<%buffer : !hal.buffer>[%at] value(%value : f32)
    %part = hal.buffer.subspan<%buffer : !hal.buffer>[%at, %n] : !hal.buffer
    %length = hal.buffer.length<%part : !hal.buffer> : index
    %view = hal.buffer_view.create buffer(%part : !hal.buffer)[%at, %length] shape([%n, %at]) type(%code) encoding(%code) : !hal.buffer_view
    hal.buffer_view.assert<%view : !hal.buffer_view> message("input0") shape([]) type(%code) encoding(%code)
    %behind = hal.buffer_view.buffer<%view : !hal.buffer_view> : !hal.buffer
    %element = hal.buffer_view.element_type<%view : !hal.buffer_view> : i32
    %encoding = hal.buffer_view.encoding_type<%view : !hal.buffer_view> : i32
    %rank = hal.buffer_view.rank<%view : !hal.buffer_view> : index
    %columns = hal.buffer_view.dim<%view : !hal.buffer_view>[1] : index
    hal.buffer_view.trace "twice" = %view, %view : !hal.buffer_view, !hal.buffer_view
    util.return
  }
}
