// RUN: streamhal opt %s --split-input-file --verify-diagnostics

util.func @f() {
  // expected-error @+1 {{the HAL has no code for the element type index}}
  %0 = hal.element_type<index> : i32
  util.return
}

// -----

util.func @f(%device: !hal.device) {
  // expected-error @+1 {{expected None or flags out of Reserved}}
  %0 = hal.fence.create device(%device : !hal.device) flags("Urgent") : !hal.fence
  util.return
}

// -----

util.func @f() {
  // expected-error @+1 {{needs a default of type i64}}
  %0:2 = hal_inline.device.query key("a" :: "b") : i1, i64 = 1 : i32
  util.return
}

// -----

// expected-error @+1 {{undefined symbol alias '#missing'}}
util.global @device = #hal.device.target<"local", [#missing]> : !hal.device

// -----

util.func @f(%v: tensor<4xf32>) {
  // expected-error @+1 {{needs a constant of type tensor<4xf32>}}
  check.expect_eq_const(%v, dense<1.0> : tensor<2xf32>) : tensor<4xf32>
  util.return
}

// -----

// expected-error @+1 {{!hal.buffer has 1 parameters, but needs 0}}
util.func private @f(%b: !hal.buffer<f32>)

// -----

func.func @f() {
  // expected-error @+1 {{is out of range for an index}}
  %0 = hal.interface.workgroup.id[0] {upper_bound = 99999999999999999999 : index} : index
  return
}
