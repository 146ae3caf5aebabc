// RUN: streamhal opt %s --split-input-file --verify-diagnostics

util.func @f() {
  // expected-error @+1 {{'missing' does not reference a valid function}}
  util.call @missing() : () -> ()
  util.return
}

// -----

util.func private @g(%arg0: index)
util.func @f(%x: i32) {
  // expected-error @+1 {{has operands of types (i32), but needs (index)}}
  util.call @g(%x) : (i32) -> ()
  util.return
}

// -----

util.func private @g() -> index
util.func @f() {
  // expected-error @+1 {{has results of types (), but needs (index)}}
  util.call @g() : () -> ()
  util.return
}

// -----

util.func private @g(%arg0: tensor<4xf32>) -> %arg0
util.func @f(%m: tensor<4x4xf32>, %v: tensor<4xf32>) {
  // expected-error @+1 {{a result can only be tied to one of the op's operands}}
  %0 = util.call @g(%v) : (tensor<4xf32>) -> %m
  util.return
}

// -----

util.func @f(%x: i32) {
  // expected-error @+1 {{has operands of types (i32), but needs ()}}
  util.return %x : i32
}

// -----

util.func @f() {
  // expected-error @+1 {{undefined global: @missing}}
  %0 = util.global.load @missing : i32
  util.return
}

// -----

util.global mutable @g : i64
util.func @f(%x: i32) {
  // expected-error @+1 {{uses @g as i32, but it is i64}}
  util.global.store %x, @g : i32
  util.return
}

// -----

// expected-error @+1 {{but an initial value of type i32}}
util.global @g : i64 = 1 : i32

// -----

util.func @f(%n: index) {
  // expected-error @+1 {{has the alignment 48, which is not a power of two}}
  %0 = util.buffer.alloc uninitialized <alignment = 48> : !util.buffer{%n}
  util.return
}

// -----

util.func @f(%n: index) {
  // expected-error @+1 {{takes no property 'size' here}}
  %0 = util.buffer.alloc uninitialized <size = 4> : !util.buffer{%n}
  util.return
}

// -----

util.func @f() {
  // expected-error @+1 {{needs a value that can be serialized to bytes}}
  %0 = util.buffer.constant : !util.buffer = [1]
  util.return
}

// -----

util.func @f(%n: index, %f: f32, %l: !util.list<i32>) {
  // expected-error @+1 {{uses f32 as an element of a !util.list<i32>}}
  util.list.set %l[%n], %f : f32 -> !util.list<i32>
  util.return
}

// -----

util.func @f(%n: index) {
  // expected-error @+1 {{has 1 arguments, but needs 2}}
  %0 = util.string.format "{}{}"(%n) : (index) -> !util.buffer
  util.return
}

// -----

util.func @f(%n: index) {
  // expected-error @+1 {{mixes sequential and numbered placeholders}}
  %0 = util.string.format "{}{0}"(%n) : (index) -> !util.buffer
  util.return
}

// -----

util.func @f(%n: index) {
  // expected-error @+1 {{needs the same number of assumptions}}
  %0:2 = util.assume.int %n[<umin = 1>, <umin = 2>], %n[<>, <>, <>] : index, index
  util.return
}

// -----

util.func @f(%n: index) {
  // expected-error @+1 {{expected umin, umax or udiv}}
  %0 = util.assume.int %n<smin = 1> : index
  util.return
}
