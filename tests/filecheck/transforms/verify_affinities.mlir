// RUN: streamhal opt %s -p stream-verify-affinities --verify-diagnostics

util.func public @own(%word: i32, %n: index) {
  %placed = stream.async.splat on(#hal.device.promise<@gpu>) %word : i32 -> !stream.resource<*>{%n}
  // expected-error @+1 {{does not have an affinity assigned}}
  %unplaced = stream.async.splat %word : i32 -> !stream.resource<*>{%n}
  util.return
}

util.func public @inherited(%word: i32, %n: index) attributes {stream.affinity = #hal.device.promise<@gpu>} {
  %placed = stream.async.splat %word : i32 -> !stream.resource<*>{%n}
  util.return
}
