module attributes {stream.affinity.default = #hal.device.affinity<@__device_0>} {
  util.global private @__device_0 = #hal.device.target<"local", [#hal.executable.target<"vmvx", "vmvx-bytecode-fb", {iree.encoding.resolver = #iree_cpu.vmvx_encoding_resolver<>, ukernels = "none"}>]> : !hal.device
  stream.executable private @main_dispatch_0 {
    stream.executable.export public @main_dispatch_0_matmul_Dx2x3_f32 workgroups(%arg0: index) -> (index, index, index) {
      %x, %y, %z = iree_tensor_ext.dispatch.workgroup_count_from_slice(%arg0)
      stream.return %x, %y, %z : index, index, index
    }
    builtin.module {
      func.func @main_dispatch_0_matmul_Dx2x3_f32(%arg0: !stream.binding {stream.alignment = 64 : index}, %arg1: !stream.binding {stream.alignment = 64 : index}, %arg2: i32, %arg3: i32) {
        %c0 = arith.constant 0 : index
        %cst = arith.constant dense<[[1.000000e+00, -1.000000e+00], [5.000000e-01, 2.000000e+00], [-2.000000e+00, 2.500000e-01]]> : tensor<3x2xf32>
        %cst_0 = arith.constant 0.000000e+00 : f32
        %cst_1 = arith.constant dense<[4.000000e+00, -1.000000e+00]> : tensor<2xf32>
        %c32_i64 = arith.constant 32 : i64
        %0 = arith.extui %arg2 : i32 to i64
        %1 = arith.extui %arg3 : i32 to i64
        %2 = arith.shli %1, %c32_i64 : i64
        %3 = arith.ori %0, %2 : i64
        %4 = arith.index_castui %3 : i64 to index
        %5 = util.assume.int %4<umin = 0, umax = 9007199254740991> : index
        %6 = iree_tensor_ext.dispatch.workload.ordinal %5, 0 : index
        %7 = stream.binding.subspan %arg0[%c0] : !stream.binding -> !iree_tensor_ext.dispatch.tensor<readonly:tensor<?x3xf32>>{%6}
        %8 = stream.binding.subspan %arg1[%c0] : !stream.binding -> !iree_tensor_ext.dispatch.tensor<writeonly:tensor<?x2xf32>>{%6}
        %9 = iree_tensor_ext.dispatch.tensor.load %7, offsets = [0, 0], sizes = [%6, 3], strides = [1, 1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<?x3xf32>>{%6} -> tensor<?x3xf32>
        %10 = tensor.empty(%6) : tensor<?x2xf32>
        %11 = linalg.fill ins(%cst_0 : f32) outs(%10 : tensor<?x2xf32>) -> tensor<?x2xf32>
        %12 = linalg.matmul ins(%9, %cst : tensor<?x3xf32>, tensor<3x2xf32>) outs(%11 : tensor<?x2xf32>) -> tensor<?x2xf32>
        %13 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d1)>, affine_map<(d0, d1) -> (d0, d1)>], iterator_types = ["parallel", "parallel"]} ins(%12, %cst_1 : tensor<?x2xf32>, tensor<2xf32>) outs(%10 : tensor<?x2xf32>) {
        ^bb0(%in: f32, %in_2: f32, %out: f32):
          %14 = arith.addf %in, %in_2 : f32
          %15 = arith.maximumf %14, %cst_0 : f32
          linalg.yield %15 : f32
        } -> tensor<?x2xf32>
        iree_tensor_ext.dispatch.tensor.store %13, %8, offsets = [0, 0], sizes = [%6, 2], strides = [1, 1] : tensor<?x2xf32> -> !iree_tensor_ext.dispatch.tensor<writeonly:tensor<?x2xf32>>{%6}
        return
      }
    }
  }
  stream.executable private @main_dispatch_1 {
    stream.executable.export public @main_dispatch_1_reduction_Dx2_f32 workgroups(%arg0: index) -> (index, index, index) {
      %x, %y, %z = iree_tensor_ext.dispatch.workgroup_count_from_slice(%arg0)
      stream.return %x, %y, %z : index, index, index
    }
    builtin.module {
      func.func @main_dispatch_1_reduction_Dx2_f32(%arg0: !stream.binding {stream.alignment = 64 : index}, %arg1: !stream.binding {stream.alignment = 64 : index}, %arg2: i32, %arg3: i32, %arg4: i32, %arg5: i32) {
        %c0 = arith.constant 0 : index
        %cst = arith.constant 0.000000e+00 : f32
        %c32_i64 = arith.constant 32 : i64
        %0 = arith.extui %arg2 : i32 to i64
        %1 = arith.extui %arg3 : i32 to i64
        %2 = arith.shli %1, %c32_i64 : i64
        %3 = arith.ori %0, %2 : i64
        %4 = arith.index_castui %3 {stream.alignment = 64 : index} : i64 to index
        %5 = arith.extui %arg4 : i32 to i64
        %6 = arith.extui %arg5 : i32 to i64
        %7 = arith.shli %6, %c32_i64 : i64
        %8 = arith.ori %5, %7 : i64
        %9 = arith.index_castui %8 : i64 to index
        %10:2 = util.assume.int 
            %4<umin = 0, umax = 72057594037927936, udiv = 64>, 
            %9<umin = 0, umax = 9007199254740991>
          : index, index
        %11 = iree_tensor_ext.dispatch.workload.ordinal %10#1, 0 : index
        %12 = stream.binding.subspan %arg0[%c0] : !stream.binding -> !iree_tensor_ext.dispatch.tensor<readonly:tensor<?x2xf32>>{%11}
        %13 = stream.binding.subspan %arg1[%10#0] : !stream.binding -> !iree_tensor_ext.dispatch.tensor<writeonly:tensor<?xf32>>{%11}
        %14 = iree_tensor_ext.dispatch.tensor.load %12, offsets = [0, 0], sizes = [%11, 2], strides = [1, 1] : !iree_tensor_ext.dispatch.tensor<readonly:tensor<?x2xf32>>{%11} -> tensor<?x2xf32>
        %15 = tensor.empty(%11) : tensor<?xf32>
        %16 = linalg.fill ins(%cst : f32) outs(%15 : tensor<?xf32>) -> tensor<?xf32>
        %17 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0)>], iterator_types = ["parallel", "reduction"]} ins(%14 : tensor<?x2xf32>) outs(%16 : tensor<?xf32>) {
        ^bb0(%in: f32, %out: f32):
          %18 = arith.addf %out, %in : f32
          linalg.yield %18 : f32
        } -> tensor<?xf32>
        iree_tensor_ext.dispatch.tensor.store %17, %13, offsets = [0], sizes = [%11], strides = [1] : tensor<?xf32> -> !iree_tensor_ext.dispatch.tensor<writeonly:tensor<?xf32>>{%11}
        return
      }
    }
  }
  util.func public @main(%arg0: !hal.buffer_view) -> (!hal.buffer_view, !hal.buffer_view) attributes {iree.abi.stub, iree.reflection = {iree.abi.declaration = "sync func @main(%input0: tensor<?x3xf32>) -> (%output0: tensor<?x2xf32>, %output1: tensor<?xf32>)"}} {
    %c32_i64 = arith.constant 32 : i64
    %c0 = arith.constant 0 : index
    %c64 = arith.constant 64 : index
    %c4 = arith.constant 4 : index
    %c8 = arith.constant 8 : index
    %c12 = arith.constant 12 : index
    %c3 = arith.constant 3 : index
    %0 = hal.buffer_view.dim<%arg0 : !hal.buffer_view>[0] : index
    %element_type_f32 = hal.element_type<f32> : i32
    %dense_row_major = hal.encoding_type<dense_row_major> : i32
    hal.buffer_view.assert<%arg0 : !hal.buffer_view> message("input0") shape([%0, %c3]) type(%element_type_f32) encoding(%dense_row_major)
    %1 = arith.muli %0, %c12 : index
    %2 = stream.tensor.import on(#hal.device.affinity<@__device_0>) %arg0 : !hal.buffer_view -> tensor<?x3xf32>{%0} in !stream.resource<external>{%1}
    %3 = arith.muli %0, %c8 : index
    %4 = arith.muli %0, %c4 : index
    %5 = util.align %3, %c64 : index
    %6 = util.align %4, %c64 : index
    %7 = arith.addi %5, %6 : index
    %result, %result_timepoint = stream.resource.alloca uninitialized on(#hal.device.affinity<@__device_0>) : !stream.resource<external>{%7} => !stream.timepoint
    %8 = arith.index_castui %0 : index to i64
    %9 = arith.index_castui %0 : index to i32
    %10 = arith.shrui %8, %c32_i64 : i64
    %11 = arith.trunci %10 : i64 to i32
    %12 = arith.index_castui %5 : index to i64
    %13 = arith.index_castui %5 : index to i32
    %14 = arith.shrui %12, %c32_i64 : i64
    %15 = arith.trunci %14 : i64 to i32
    %16 = stream.cmd.execute on(#hal.device.affinity<@__device_0>) await(%result_timepoint) => with(%2 as %arg1: !stream.resource<external>{%1}, %result as %arg2: !stream.resource<external>{%7}) {
      stream.cmd.dispatch @main_dispatch_0::@main_dispatch_0_matmul_Dx2x3_f32[%0](%9, %11 : i32, i32) {
        ro %arg1[%c0 for %1] : !stream.resource<external>{%1},
        wo %arg2[%c0 for %7] : !stream.resource<external>{%7}
      }
      stream.cmd.dispatch @main_dispatch_1::@main_dispatch_1_reduction_Dx2_f32[%0](%13, %15, %9, %11 : i32, i32, i32, i32) {
        ro %arg2[%c0 for %7] : !stream.resource<external>{%7},
        wo %arg2[%c0 for %7] : !stream.resource<external>{%7}
      }
    } => !stream.timepoint
    %17 = stream.timepoint.await %16 => %result : !stream.resource<external>{%7}
    %18 = stream.resource.subview %17[%c0] : !stream.resource<external>{%7} -> !stream.resource<external>{%3}
    %19 = stream.resource.subview %17[%5] : !stream.resource<external>{%7} -> !stream.resource<external>{%4}
    %20 = stream.tensor.export on(#hal.device.affinity<@__device_0>) %18 : tensor<?x2xf32>{%0} in !stream.resource<external>{%3} -> !hal.buffer_view
    %21 = stream.tensor.export on(#hal.device.affinity<@__device_0>) %19 : tensor<?xf32>{%0} in !stream.resource<external>{%4} -> !hal.buffer_view
    util.return %20, %21 : !hal.buffer_view, !hal.buffer_view
  }
}