// RUN: xdsl-opt %s -p fusion-decompose | filecheck %s --check-prefix=PARTS
// RUN: xdsl-opt %s -p fusion-decompose,fusion-unfuse | filecheck %s --check-prefix=PLAIN
// RUN: xdsl-opt %s -p fusion-to-linalg | filecheck %s --check-prefix=LINALG

// PARTS:      arith.uitofp
// PARTS-NEXT: fusion.resize
// PARTS-NEXT: fusion.elementwise
// PARTS:      fusion.elementwise
// PARTS:      tensor.concat dim(0)

// PLAIN:      tensor.extract_slice {{.*}}[2, 0] [1, 4] [1, 1]
// PLAIN:      linalg.broadcast ins(%bias
// PLAIN-NEXT: arith.addf {{.*}} : tensor<1x4xf32>
// PLAIN:      arith.addf {{.*}} : tensor<2x4xf32>
// PLAIN-NEXT: tensor.concat dim(0)

// LINALG:     linalg.generic
// LINALG:     tensor.extract %x
// LINALG:     linalg.generic {{.*}} ins(%bias : tensor<4xf32>)
// LINALG-NOT: linalg.generic
// LINALG:     func.return
func.func @f(%x: tensor<3x2xi8>, %bias: tensor<4xf32>) -> tensor<3x4xf32> {
  %wide = fusion.transform(%x : tensor<3x2xi8> -> uitofp f32 -> resize nearest [3, 4]) -> tensor<3x4xf32>
  %y = fusion.batch
    rows 1 (%wide : tensor<3x4xf32> -> crop [2, 0] [1, 4], %bias : tensor<4xf32> -> broadcast [0])
    rows 2 (%wide : tensor<3x4xf32> -> crop [0, 0] [2, 4], %bias : tensor<4xf32> -> broadcast [0]) -> tensor<3x4xf32> {
  ^bb0(%element: f32, %b: f32):
    %sum = arith.addf %element, %b : f32
    fusion.yield %sum : f32
  }
  func.return %y : tensor<3x4xf32>
}
