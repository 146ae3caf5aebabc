// xDSL's own passes keep working on the ops that are mended.
// RUN: streamhal opt %s -p canonicalize,linalg-generalize-named-ops | filecheck %s

// CHECK-LABEL: @comparison_of_tensors
func.func @comparison_of_tensors(%t: tensor<4xi32>, %i: i32) -> (tensor<4xi1>, i1) {
  // CHECK-NEXT: arith.cmpi eq, %t, %t : tensor<4xi32>
  %0 = arith.cmpi eq, %t, %t : tensor<4xi32>
  // CHECK-NEXT: arith.constant true
  %1 = arith.cmpi eq, %i, %i : i32
  return %0, %1 : tensor<4xi1>, i1
}

// CHECK-LABEL: @named_ops
func.func @named_ops(%a: memref<4x4xi8>, %v: memref<4xi32>) {
  // CHECK-NEXT: linalg.generic {{.*}} iterator_types = ["parallel", "reduction"]
  // CHECK: arith.extsi
  linalg.matvec ins(%a, %v : memref<4x4xi8>, memref<4xi32>) outs(%v : memref<4xi32>)
  // CHECK: linalg.generic {{.*}} iterator_types = ["parallel"]
  linalg.add ins(%v, %v : memref<4xi32>, memref<4xi32>) outs(%v : memref<4xi32>)
  return
}
