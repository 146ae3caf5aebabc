// RUN: streamhal opt %s --split-input-file --verify-diagnostics

util.func @f(%n: index) {
  // expected-error @+1 {{expected one of *, external, staging}}
  %0 = stream.resource.alloc : !stream.resource<forever>{%n}
  util.return
}

// -----

util.func @f(%r: !stream.resource<*>, %n: index) {
  // expected-error @+1 {{expected a staging resource}}
  %0 = stream.resource.load %r[%n] : !stream.resource<*>{%n} -> i32
  util.return
}

// -----

util.func @f(%n: index, %x: i32) {
  // expected-error @+1 {{expected a resource that is not for staging}}
  %0 = stream.async.splat %x : i32 -> !stream.resource<staging>{%n}
  util.return
}

// -----

util.func @f(%n: index) {
  // expected-error @+1 {{has 0 dynamic dimensions, but needs 1}}
  %0 = stream.tensor.empty : tensor<?xf32> in !stream.resource<*>{%n}
  util.return
}

// -----

util.func @f(%s: !stream.resource<staging>, %n: index) {
  // expected-error @+1 {{has 1 indices, but needs 2}}
  %0 = stream.tensor.load %s[%n] : tensor<2x2xf32> in !stream.resource<staging>{%n} -> f32
  util.return
}

// -----

util.func @f(%r: !stream.resource<*>, %n: index) {
  // expected-error @+1 {{does not capture a resource that 'stream.cmd.discard' uses}}
  %0 = stream.cmd.execute with() {
    stream.cmd.discard %r[%n for %n] : !stream.resource<*>{%n}
  } => !stream.timepoint
  util.return
}

// -----

util.func @f(%n: index) {
  // expected-error @+1 {{may only hold commands, but holds 'arith.constant'}}
  %0 = stream.cmd.execute with() {
    %1 = arith.constant 1 : index
  } => !stream.timepoint
  util.return
}

// -----

util.func @f() {
  // expected-error @+1 {{expects parent op}}
  stream.cmd.serial {
  }
  util.return
}

// -----

util.func @f(%r: !stream.resource<*>, %n: index, %f: f32) {
  %0 = stream.cmd.execute with(%r as %a: !stream.resource<*>{%n}) {
    // expected-error @+1 {{expected i8, i16 or i32}}
    stream.cmd.fill %f, %a[%n for %n] : f32 -> !stream.resource<*>{%n}
  } => !stream.timepoint
  util.return
}

// -----

stream.executable @e {
  stream.executable.export @k workgroups(%a: index) -> (index, index, index) {
    stream.return %a, %a, %a : index, index, index
  }
}
util.func @f(%r: !stream.resource<*>, %n: index) {
  %0 = stream.cmd.execute with(%r as %a: !stream.resource<*>{%n}) {
    // expected-error @+1 {{has a workload of types (), but needs (index)}}
    stream.cmd.dispatch @e::@k { ro %a[%n for %n] : !stream.resource<*>{%n} }
  } => !stream.timepoint
  util.return
}

// -----

util.func @f(%r: !stream.resource<*>, %n: index) {
  %0 = stream.cmd.execute with(%r as %a: !stream.resource<*>{%n}) {
    // expected-error @+1 {{expected ro, wo or rw}}
    stream.cmd.dispatch @e::@k { xo %a[%n for %n] : !stream.resource<*>{%n} }
  } => !stream.timepoint
  util.return
}

// -----

util.func @f(%r: !stream.resource<*>, %n: index, %ch: !stream.channel) {
  %0 = stream.cmd.execute with(%r as %a: !stream.resource<*>{%n}) {
    // expected-error @+1 {{must write resource 0}}
    stream.cmd.collective<recv : f32>[%n] channel(%ch) { ro %a[%n for %n] : !stream.resource<*>{%n} }
  } => !stream.timepoint
  util.return
}

// -----

util.func @f(%n: index) {
  %0:2 = stream.async.execute with() -> !stream.resource<*>{%n} {
    // expected-error @+1 {{has operands of types (), but needs (!stream.resource<*>)}}
    stream.yield
  } => !stream.timepoint
  util.return
}

// -----

util.func @f(%r: !stream.resource<*>, %n: index) {
  // expected-error @+1 {{has 0 resource offsets, but needs 1}}
  %0 = stream.async.dispatch @e::@k(%r) : (!stream.resource<*>{%n}) -> !stream.resource<*>{%n}
  util.return
}

// -----

util.func @f() {
  // expected-error @+1 {{@missing is not a stream.async.func}}
  stream.async.call @missing() : () -> ()
  util.return
}

// -----

stream.async.func private @g(%arg0: index)
util.func @f(%x: i32) {
  // expected-error @+1 {{has arguments of types (i32), but needs (index)}}
  stream.async.call @g(%x) : (i32) -> ()
  util.return
}

// -----

util.func @f(%r: !stream.resource<*>, %b: !util.buffer, %n: index, %p: i64) {
  // expected-error @+1 {{all with the same scope and resource}}
  %0 = stream.cmd.parameter.gather { %b[%p] -> %r[%n for %n] : !stream.resource<*>{%n}, %b::%b[%p] -> %r[%n for %n] : !stream.resource<*>{%n} } => !stream.timepoint
  util.return
}

// -----

util.func @f(%n: index, %binding: !stream.binding) {
  // expected-error @+1 {{has 0 dynamic dimensions, but needs 1}}
  %0 = stream.binding.subspan %binding[%n] : !stream.binding -> !iree_tensor_ext.dispatch.tensor<readonly:tensor<?xf32>>
  util.return
}

// -----

util.func @f() {
  // expected-error @+1 {{needs the dimension 0, 1 or 2}}
  %0 = stream.dispatch.workgroup.id[3] : index
  util.return
}

// -----

util.func @f(%r: !stream.resource<*>, %t: !stream.timepoint) {
  // expected-error @+1 {{has 0 operand sizes, but needs 1}}
  %0 = "stream.timepoint.await"(%r, %t) <{operandSegmentSizes = array<i32: 1, 0, 1>}> : (!stream.resource<*>, !stream.timepoint) -> !stream.resource<*>
  util.return
}
