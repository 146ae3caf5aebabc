// RUN: UNCHANGED

builtin.module {
  util.func public @checks(%flag: i32, %flags: tensor<2xi32>, %t: tensor<2xf32>, %view: !hal.buffer_view, %device: !hal.device) {
    check.expect_true(%flag) : i32
    check.expect_false(%flag) : i32
    check.expect_all_true(%flags) : tensor<2xi32>
    check.expect_eq<%device>(%view, %view) : !hal.buffer_view
    check.expect_eq_const(%flags, dense<[1, 2]> : tensor<2xi32>) : tensor<2xi32>
    check.expect_almost_eq(%t, %t) : tensor<2xf32>
    check.expect_almost_eq(%t, %t, atol 5.000000e-01, rtol 2.500000e-01) : tensor<2xf32>
    check.expect_almost_eq_const(%t, dense<1.000000e+00> : tensor<2xf32>, atol 5.000000e-01) : tensor<2xf32>
    util.return
  }
}
