// RUN: UNCHANGED

builtin.module {
  func.func @resize(%x: tensor<?x8xf16>, %n: tensor<3xi8>) {
    %0 = fusion.resize %x linear : tensor<?x8xf16> -> tensor<?x3xf16>
    %1 = fusion.resize %n nearest {note} : tensor<3xi8> -> tensor<7xi8>
    func.return
  }
  func.func @regions(%frame: tensor<2x9x9xi8>, %bias: tensor<4xf32>, %gain: f32) {
    %0 = fusion.transform(
      %frame : tensor<2x9x9xi8> -> crop [1, 0, 2] [1, 5, 3] by [1, 2, 1] drop [0] -> sitofp f32 -> resize linear [4, 6] -> transpose [1, 0]
    ) -> tensor<6x4xf32>
    %1, %2 = fusion.elementwise(
      %0 : tensor<6x4xf32>,
      %bias : tensor<4xf32> -> broadcast [0],
      %gain : f32 -> broadcast [0, 1]
    ) -> tensor<6x4xf32>, tensor<6x4xi1> attributes {note} {
    ^bb0(%x: f32, %b: f32, %g: f32):
      %sum = arith.addf %x, %b : f32
      %less = arith.cmpf olt, %sum, %g : f32
      fusion.yield %sum, %less : f32, i1
    }
    %3 = fusion.batch rows 2 (
      %1 : tensor<6x4xf32> -> crop [4, 0] [2, 4]
    ) rows 6 (
      %0 : tensor<6x4xf32>
    ) -> tensor<8x4xf32> {
    ^bb0(%element: f32):
      %y = math.tanh %element : f32
      fusion.yield %y : f32
    }
    func.return
  }
}
