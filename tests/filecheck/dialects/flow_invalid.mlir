// RUN: streamhal opt %s --split-input-file --verify-diagnostics

util.func @f(%t: tensor<?xf32>) {
  // expected-error @+1 {{has 0 dynamic dimensions, but needs 1}}
  %0 = flow.tensor.clone %t : tensor<?xf32>
  util.return
}

// -----

util.func @f(%t: tensor<4xf32>) {
  // expected-error @+1 {{has elements of types (i32), but needs (f32)}}
  %0 = flow.tensor.reshape %t : tensor<4xf32> -> tensor<2x2xi32>
  util.return
}

// -----

util.func @f(%t: tensor<4x4xf32>, %n: index) {
  // expected-error @+1 {{has 1 start indices, but needs 2}}
  %0 = flow.tensor.update %t, %t[%n] : tensor<4x4xf32> -> %t as tensor<4x4xf32>
  util.return
}

// -----

util.func @f(%t: tensor<4xf32>) {
  // expected-error @+1 {{has returned values of types (tensor<4xf32>), but needs (tensor<2xf32>)}}
  %0 = flow.dispatch.region -> (tensor<2xf32>) {
    flow.return %t : tensor<4xf32>
  }
  util.return
}

// -----

util.func @f(%t: tensor<4xf32>, %n: index) {
  // expected-error @+1 {{the region is isolated, and does not define %n}}
  flow.dispatch.workgroups(%t) : (tensor<4xf32>) -> () = (%t: !iree_tensor_ext.dispatch.tensor<readonly:tensor<4xf32>>) {
    %0 = arith.addi %n, %n : index
    flow.return
  }
  util.return
}

// -----

flow.executable @kernels {
  flow.executable.export @run workgroups(%w: index) -> (index, index, index) {
    flow.return %w, %w, %w : index, index, index
  }
}
util.func @f() {
  // expected-error @+1 {{has a workload of types (), but needs (index)}}
  flow.dispatch @kernels::@run() : () -> ()
  util.return
}

// -----

util.func @f() {
  // expected-error @+1 {{asks for binding 1, but the layout has 1}}
  %0 = hal.interface.binding.subspan layout(<bindings = [#hal.pipeline.binding<storage_buffer>]>) binding(1) : memref<4xf32>
  util.return
}

// -----

hal.executable.source @kernels {
  // expected-error @+1 {{has fallbacks that form a cycle}}
  hal.executable.export @run layout(#hal.pipeline.layout<bindings = []>) condition(%device: !hal.device) -> i1 {
    %0 = arith.constant false
    hal.return %0 : i1
  } fallback(@run)
}

// -----

func.func @f(%image: tensor<1x9x8x2xf32>, %tiles: tensor<8x8x1x1x1x2xf32>) {
  // expected-error @+1 {{has an output of shape [8x8x1x1x1x2], but needs [8x8x1x2x1x2]}}
  %0 = iree_linalg_ext.winograd.input_transform output_tile_size(6) kernel_size(3) image_dimensions([1, 2]) ins(%image : tensor<1x9x8x2xf32>) outs(%tiles : tensor<8x8x1x1x1x2xf32>) -> tensor<8x8x1x1x1x2xf32>
  return
}

// -----

func.func @f(%image: tensor<8x1xf32>, %matrix: tensor<6x3xf32>) {
  // expected-error @+1 {{needs output_sizes for the batch, then for m_pos, then for m_pos and k_pos}}
  %0 = iree_linalg_ext.im2col strides = [1] dilations = [1] kernel_size = [3] offsets = [0, 0] output_sizes = [[6], [3]] batch_pos = [] m_pos = [0] k_pos = [1] input_k_perm = [0, 1] output_perm = [0, 1] ins(%image : tensor<8x1xf32>) outs(%matrix : tensor<6x3xf32>) -> tensor<6x3xf32>
  return
}
