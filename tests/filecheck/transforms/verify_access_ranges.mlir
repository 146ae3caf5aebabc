// RUN: streamhal opt %s -p stream-verify-async-access-ranges --verify-diagnostics

util.func public @ranges(%r: !stream.resource<transient>, %word: i32, %unknown: index) {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %c16 = arith.constant 16 : index
  %c32 = arith.constant 32 : index
  %fits = stream.async.fill %word, %r[%c8 to %c16 for %c8] : i32 -> %r as !stream.resource<transient>{%c16}
  %may_fit = stream.async.fill %word, %r[%c0 to %c32 for %c32] : i32 -> %r as !stream.resource<transient>{%unknown}
  // expected-error @+1 {{has invalid Write access range [16 to 8 for 8] of resource %r with size 32; start > end}}
  %backwards = stream.async.fill %word, %r[%c16 to %c8 for %c8] : i32 -> %r as !stream.resource<transient>{%c32}
  // expected-error @+1 {{start + length != end}}
  %inconsistent = stream.async.fill %word, %r[%c0 to %c16 for %c8] : i32 -> %r as !stream.resource<transient>{%c32}
  // expected-error @+1 {{end > resource size}}
  %beyond = stream.async.fill %word, %r[%c16 to %c32 for %c16] : i32 -> %r as !stream.resource<transient>{%c16}
  util.return
}
