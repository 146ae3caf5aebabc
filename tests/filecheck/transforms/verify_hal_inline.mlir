// RUN: streamhal opt %s -p hal-inline-verify --verify-diagnostics

// expected-error @+1 {{'type' type '!util.list<!stream.timepoint>' illegal in the inline HAL}}
util.global private @pending : !util.list<!stream.timepoint>

// expected-error @+1 {{'function_type' type}}
util.func private @declared(!stream.resource<external>)

util.func public @body(%bytes: !util.buffer) {
  %size = util.buffer.size %bytes : !util.buffer
  // expected-error @+1 {{'stream.timepoint.immediate' op illegal in the inline HAL}}
  %now = stream.timepoint.immediate => !stream.timepoint
  util.return
}
