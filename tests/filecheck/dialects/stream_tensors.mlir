// RUN: UNCHANGED

builtin.module {
  util.func public @tensors(%view: !hal.buffer_view, %host: !stream.resource<staging>, %n: index, %i: index, %x: f32) {
    %size = stream.tensor.sizeof on(#hal.device.affinity<@device>) tensor<?x4xf32>{%n} : index
    %in = stream.tensor.import consume %view : !hal.buffer_view -> tensor<?x4xf32>{%n} in !stream.resource<external>{%size}
    %out = stream.tensor.export %in : tensor<?x4xf32>{%n} in !stream.resource<external>{%size} -> !hal.buffer_view
    %empty = stream.tensor.empty : tensor<?x4xf32>{%n} in !stream.resource<*>{%size}
    %ones = stream.tensor.constant : tensor<4xf32> in !stream.resource<constant> = dense<1.000000e+00> : tensor<4xf32>
    %splat = stream.tensor.splat %x : f32 -> tensor<4x4xf32> in !stream.resource<*>{%size}
    %clone = stream.tensor.clone %splat : tensor<4x4xf32> in !stream.resource<*>{%size} -> tensor<4x4xf32> in !stream.resource<*>{%size}
    %encoded = stream.tensor.encode %splat : tensor<4x4xf32> in !stream.resource<*>{%size} -> tensor<4x4xf32> in !stream.resource<*>{%size}
    %slice = stream.tensor.slice %empty[%i, %i for %n, %n] : tensor<?x4xf32>{%n} in !stream.resource<*>{%size} -> tensor<?x?xf32>{%n, %n} in !stream.resource<*>{%size}
    %filled = stream.tensor.fill %x, %empty[%i, %i for %n, %n] : f32 -> tensor<?x4xf32>{%n} in %empty as !stream.resource<*>{%size}
    %updated = stream.tensor.update %splat, %filled[%i, %i] : tensor<4x4xf32> in !stream.resource<*>{%size} -> tensor<?x4xf32>{%n} in %filled as !stream.resource<*>{%size}
    %element = stream.tensor.load %host[%i] : tensor<?xf32>{%n} in !stream.resource<staging>{%size} -> f32
    %stored = stream.tensor.store %element, %host : f32 -> tensor<f32> in %host as !stream.resource<staging>{%size}
    stream.tensor.trace "both" = [
      %host : tensor<?x?xf32>{%n, %i} in !stream.resource<staging>{%size},
      %stored : tensor<f32> in !stream.resource<staging>{%size}
    ]
    %tied, %fresh = stream.tensor.dispatch @elsewhere::@kernel[%n](%i, %updated) : (index, tensor<?x4xf32>{%n} in !stream.resource<*>{%size}) -> (tensor<?x4xf32>{%n} in %updated{%size}, tensor<2xi8> in !stream.resource<*>{%i})
    util.return
  }
}
