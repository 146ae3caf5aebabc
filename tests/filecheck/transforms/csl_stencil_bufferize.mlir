// RUN: xdsl-opt %s -p csl-stencil-bufferize-full | filecheck %s
// RUN: xdsl-opt %s -p csl-stencil-bufferize-full | streamhal opt - -p csl-stencil-bufferize-full | filecheck %s

!field = !stencil.field<[-1,3]x[0,2]xtensor<6xf32>>
!half = tensor<2xf32>
!middle = tensor<4xf32>

// The fields swap roles, and are still known to be distinct: the destination serves as scratch memory.
// CHECK-LABEL: func.func @rotating(%a: memref<6xf32> {csl_stencil.bounds = #stencil.bounds<[-1, 0], [3, 2]>}
// CHECK-NEXT:    %accumulator = memref.alloc() : memref<4xf32>
// CHECK-NOT:     memref.alloc
// CHECK:         scf.for {{.*}} -> (memref<6xf32>, memref<6xf32>)
// CHECK-NEXT:      csl_stencil.apply(%now : memref<6xf32>, %accumulator : memref<4xf32>, %next : memref<6xf32>) outs (%next
// CHECK:             [[PART:%\w+]] = memref.subview %acc[%at] [2] [1] : memref<4xf32> to memref<2xf32, strided<[1], offset: ?>>
// CHECK-NEXT:        linalg.add ins(%east, %west : {{.*}}) outs([[PART]] :
// CHECK-NEXT:        csl_stencil.yield %acc : memref<4xf32>
// CHECK:             %middle = memref.subview %next_1[1] [4] [1] : memref<6xf32> to memref<4xf32, strided<[1], offset: 1>>
// CHECK-DAG:         %factor = arith.constant dense<5.000000e-01> : memref<4xf32>
// CHECK-DAG:         %up = memref.subview %own[2] [4] [1]
// CHECK:             linalg.mul ins(%up, %factor : {{.*}}) outs(%middle :
// CHECK-NEXT:        linalg.add ins(%sum, %middle : {{.*}}) outs(%sum :
// CHECK-NEXT:        linalg.sub ins(%sum, %down : {{.*}}) outs(%middle :
// CHECK-NEXT:        csl_stencil.yield{{$}}
func.func @rotating(%a: !field, %b: !field, %first: index, %steps: index, %one: index) {
  %last:2 = scf.for %step = %first to %steps step %one iter_args(%now = %a, %next = %b) -> (!field, !field) {
    %empty = tensor.empty() : !middle
    csl_stencil.apply(%now : !field, %empty : !middle) outs (%next : !field) <{swaps = [#csl_stencil.exchange<to [1, 0]>, #csl_stencil.exchange<to [-1, 0]>], topo = #dmp.topo<2x2>, num_chunks = 2 : i64}> ({
    ^bb0(%in: tensor<2x2xf32>, %at: index, %acc: !middle):
      %east = csl_stencil.access %in[1, 0] : tensor<2x2xf32>
      %west = csl_stencil.access %in[-1, 0] : tensor<2x2xf32>
      %both = arith.addf %east, %west : !half
      %new = tensor.insert_slice %both into %acc[%at] [2] [1] : !half into !middle
      csl_stencil.yield %new : !middle
    }, {
    ^bb0(%own: !field, %sum: !middle):
      %column = csl_stencil.access %own[0, 0] : !field
      %up = tensor.extract_slice %column[2] [4] [1] : tensor<6xf32> to !middle
      %down = tensor.extract_slice %column[0] [4] [1] : tensor<6xf32> to !middle
      %factor = arith.constant dense<0.5> : !middle
      %scaled = linalg.mul ins(%up, %factor : !middle, !middle) outs(%factor : !middle) -> !middle
      %total = linalg.add ins(%sum, %scaled : !middle, !middle) outs(%sum : !middle) -> !middle
      %result = linalg.sub ins(%total, %down : !middle, !middle) outs(%down : !middle) -> !middle
      csl_stencil.yield %result : !middle
    })
    scf.yield %next, %now : !field, !field
  }
  func.return
}

// The caller passes one field twice, so the destination overlaps a shifted input, and the yield has to store the result.
// CHECK-LABEL: func.func private @aliased(
// CHECK:         ^bb0(%own: memref<6xf32>, %sum: memref<4xf32>):
// CHECK:           linalg.add ins(%sum, %up : {{.*}}) outs(%sum :
// CHECK-NEXT:      csl_stencil.yield %sum : memref<4xf32>
func.func private @aliased(%a: !field, %b: !field) {
  %empty = tensor.empty() : !middle
  csl_stencil.apply(%a : !field, %empty : !middle) outs (%b : !field) <{swaps = [#csl_stencil.exchange<to [1, 0]>], topo = #dmp.topo<2x2>, num_chunks = 1 : i64}> ({
  ^bb0(%in: tensor<1x4xf32>, %at: index, %acc: !middle):
    %east = csl_stencil.access %in[1, 0] : tensor<1x4xf32>
    csl_stencil.yield %east : !middle
  }, {
  ^bb0(%own: !field, %sum: !middle):
    %column = csl_stencil.access %own[0, 0] : !field
    %up = tensor.extract_slice %column[2] [4] [1] : tensor<6xf32> to !middle
    %total = linalg.add ins(%sum, %up : !middle, !middle) outs(%up : !middle) -> !middle
    csl_stencil.yield %total : !middle
  })
  func.return
}

// CHECK-LABEL: func.func @caller(
// CHECK-NEXT:    func.call @aliased(%a, %a) : (memref<6xf32>, memref<6xf32>) -> ()
func.func @caller(%a: !field) {
  func.call @aliased(%a, %a) : (!field, !field) -> ()
  func.return
}
