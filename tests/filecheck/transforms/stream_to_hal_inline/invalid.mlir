// RUN: streamhal opt %s -p stream-to-hal-inline --split-input-file --verify-diagnostics

util.func public @tensor_phase(%x: f32, %n: index) {
  // expected-error @+2 {{cannot be lowered to the inline HAL: it belongs to the tensor phase}}
  // expected-note @+1 {{iree-compile --compile-to=stream}}
  %r = stream.tensor.splat %x : f32 -> tensor<4xf32> in !stream.resource<*>{%n}
  util.return
}

// -----

util.func public @async_phase(%x: i32, %n: index) {
  // expected-error @+2 {{it belongs to the async phase}}
  // expected-note @+1 {{iree-compile --compile-to=stream}}
  %r = stream.async.splat %x : i32 -> !stream.resource<*>{%n}
  util.return
}

// -----

util.func public @collectives() {
  // expected-error @+1 {{the inline HAL has one device and no collectives}}
  %world = stream.channel.create : !stream.channel
  util.return
}

// -----

stream.executable private @declared {
  // expected-note @+1 {{exported here}}
  stream.executable.export public @kernel
}
util.func public @no_code(%r: !stream.resource<transient>, %n: index) {
  %done = stream.cmd.execute with(%r as %in: !stream.resource<transient>{%n}) {
    // expected-error @+1 {{the module has no code for @declared::@kernel}}
    stream.cmd.dispatch @declared::@kernel {
      rw %in[%n for %n] : !stream.resource<transient>{%n}
    }
  } => !stream.timepoint
  util.return
}
