// RUN: UNCHANGED

builtin.module {
  util.global private mutable @counter = 4 : i32
  util.global public @table <inlining_policy = #util.inline.never> {note} : tensor<4xf32>
  util.global private @retyped : tensor<?xf32> = dense<1.000000e+00> : tensor<4xf32>
  util.global private @scratch = #util.uninitialized : tensor<4xf32>
  util.global private @ones = #util.byte_pattern<1> : tensor<4xi8>
  util.global private @nothing = #util.null : !util.buffer
  util.global private @weights = #flow.parameter.named<"model"::"weights"> : tensor<4xf32>
  util.initializer attributes {note} {
    %ones = util.unfoldable_constant dense<1.000000e+00> : tensor<4xf32>
    util.global.store %ones, @table : tensor<4xf32>
    util.return
  }
  util.func private @declared(%arg0: i32 {my.argument}, %arg1: tensor<4xf32>) -> (%arg1 {my.result}, %arg1 as tensor<2x2xf32>, i32)
  util.func public @calls(%n: i32, %t: tensor<4xf32>) -> %t attributes {inlining_policy = #util.inline.never} {
    %same, %square, %m = util.call @declared(%n, %t) : (i32, tensor<4xf32>) -> (%t, %t as tensor<2x2xf32>, i32)
    %widened = util.hoistable_conversion "widen" inverts("narrow") (%inner = %m) : (i32) -> i64 {
      %wide = arith.extsi %inner : i32 to i64
      util.return %wide : i64
    }
    util.return %same : tensor<4xf32>
  }
  util.func public @globals() {
    %count = util.global.load @counter : i32
    %table = util.global.load immutable @table : tensor<4xf32>
    %pointer = util.global.address @counter : !util.ptr<i32>
    %again = util.global.load.indirect %pointer : !util.ptr<i32> -> i32
    util.global.store.indirect %again, %pointer : i32 -> !util.ptr<i32>
    util.scf.unreachable "not here"
    util.unreachable "nor here"
  }
}
