// RUN: streamhal opt %s | filecheck %s
// RUN: streamhal opt %s | iree-opt

// CHECK: util.global private @device <inlining_policy = #util.inline.never> = #hal.device.target<"local", [#hal.executable.target<"vmvx", "#not_an_alias">]>
#target = #hal.executable.target<"vmvx", "#not_an_alias">
util.global private @device {inlining_policy = #util.inline.never} = #hal.device.target<"local", [#target]> : !hal.device

// CHECK-LABEL: @kernel(%binding: !iree_tensor_ext.dispatch.tensor<readwrite:tensor<4xf32>>
util.func @kernel(%binding: !flow.dispatch.tensor<readwrite:tensor<4xf32>>, %n: index) {
  // CHECK-NEXT: iree_tensor_ext.dispatch.workgroup_count_from_slice(%n)
  %x, %y, %z = flow.dispatch.workgroup_count_from_slice %n
  // CHECK-NEXT: iree_tensor_ext.dispatch.workload.ordinal %n, 0
  %ordinal = "flow.dispatch.workload.ordinal"(%n) <{ordinal = 0 : index}> : (index) -> index
  // CHECK-NEXT: %values = iree_tensor_ext.dispatch.tensor.load %binding
  %values = flow.dispatch.tensor.load %binding, offsets = [0], sizes = [4], strides = [1] : !flow.dispatch.tensor<readwrite:tensor<4xf32>> -> tensor<4xf32>
  // CHECK-NEXT: iree_linalg_ext.sort dimension(0) ins(%values : tensor<4xf32>) outs(%values : tensor<4xf32>)
  %sorted = iree_linalg_ext.sort dimension(0) outs(%values : tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32):
    %less = arith.cmpf olt, %a, %b : f32
    iree_linalg_ext.yield %less : i1
  } -> tensor<4xf32>
  // CHECK: iree_tensor_ext.dispatch.tensor.store %sorted, %binding
  flow.dispatch.tensor.store %sorted, %binding, offsets = [0], sizes = [4], strides = [1] : tensor<4xf32> -> !flow.dispatch.tensor<readwrite:tensor<4xf32>>
  util.return
}

// CHECK-LABEL: @host
util.func @host(%fence: !hal.fence, %timeout: i32, %from: i64, %n: index) {
  // CHECK-NEXT: util.buffer.constant <alignment = 64> : !util.buffer
  %bytes = util.buffer.constant {alignment = 64 : index} : !util.buffer = "abc"
  // CHECK-NEXT: timeout_millis(%timeout) flags("None") : i32
  %status = hal.fence.await until([%fence]) timeout_millis(%timeout) : i32
  // CHECK-DAG: %[[SCOPE:.*]] = util.buffer.constant : !util.buffer = "model"
  // CHECK-DAG: %[[WEIGHTS:.*]] = util.buffer.constant : !util.buffer = "weights"
  // CHECK-DAG: %[[BIAS:.*]] = util.buffer.constant : !util.buffer = "bias"
  // CHECK: stream.cmd.parameter.load {
  // CHECK-NEXT: %[[SCOPE]]::%[[WEIGHTS]][%from]
  // CHECK-NEXT: %[[SCOPE]]::%[[BIAS]][%from]
  %weights, %bias, %loaded = stream.parameter.load {
    "model"::"weights"[%from] : !stream.resource<constant>{%n},
    "model"::"bias"[%from] : !stream.resource<constant>{%n}
  } => !stream.timepoint
  // CHECK: stream.timepoint.await %loaded => %bias
  %ready = stream.timepoint.await on(#hal.device.affinity<@device>) %loaded => %bias : !stream.resource<constant>{%n}
  util.return
}

// CHECK-LABEL: @properties_among_attributes
func.func @properties_among_attributes(%x: f32) {
  // CHECK-NEXT: amdgpu.dpp %x %x row_mirror row_mask(10) bound_ctrl(true) : f32
  %moved = amdgpu.dpp %x %x row_mirror {bound_ctrl = true, row_mask = 10 : i32} : f32
  // CHECK-NEXT: gpu.subgroup_reduce add %x cluster(size = 4) :
  %sum = gpu.subgroup_reduce add %x {cluster_size = 4 : i32} : (f32) -> f32
  return
}
