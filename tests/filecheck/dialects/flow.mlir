// RUN: UNCHANGED

builtin.module {
  flow.executable private @kernels {
    flow.executable.export public @run as("entry") workgroups(%w: index) -> (index, index, index) {
      flow.return %w, %w, %w : index, index, index
    }
    builtin.module {
      func.func @run(%input: !iree_tensor_ext.dispatch.tensor<readwrite:tensor<?xf32>>, %n: index) {
        %id = flow.dispatch.workgroup.id[0] : index
        %count = flow.dispatch.workgroup.count[1] : index
        %size = flow.dispatch.workgroup.size[2] : index
        func.return
      }
    }
  }
  flow.func private @outside(%arg0: tensor<?xf32>, %arg1: index) -> (%arg0 as tensor<?xi32>, i32)
  util.func public @dispatches(%t: tensor<?xf32>, %n: index) {
    %same = flow.dispatch @kernels::@entry[%n](%t, %n) {note} : (tensor<?xf32>{%n}, index) -> %t{%n}
    %a, %b = flow.dispatch {@x::@y, @z::@y}(%t) : (tensor<?xf32>{%n}) -> (tensor<4xi8>, tensor<?x?xf32>{%n, %n})
    %region = flow.dispatch.region[%n] -> (tensor<?xf32>{%n}) attributes {note} {
      flow.return %t : tensor<?xf32>
    } count(%w: index) -> (index, index, index) {
      flow.return %w, %w, %w : index, index, index
    }
    %new = flow.dispatch.workgroups[%n](%t, %n) : (tensor<?xf32>{%n}, index) -> tensor<4xf32> =
        (%input: !iree_tensor_ext.dispatch.tensor<readonly:tensor<?xf32>>, %size: index, %output: !iree_tensor_ext.dispatch.tensor<writeonly:tensor<4xf32>>) {
      flow.return
    } count(%load: index) -> (index, index, index) {
      flow.return %load, %load, %load : index, index, index
    }
    %bits, %status = flow.call @outside(%t, %n) : (tensor<?xf32>{%n}, index) -> (%t as tensor<?xi32>{%n}, i32)
    util.return
  }
  util.func public @tensors(%t: tensor<?x4xf32>, %single: tensor<f32>, %n: index, %x: f32) {
    %literal = flow.tensor.constant dense<[1, 2]> : tensor<2xi32>
    %weights = flow.tensor.constant #flow.parameter.named<"model"::"w"> : tensor<2xf32>
    %hidden = flow.tensor.dynamic_constant dense<[1, 2]> : tensor<2xi32> -> tensor<?xi32>
    %tied = flow.tensor.tie_shape %t : tensor<?x4xf32>{%n}
    %element = flow.tensor.load %t[%n, %n] : tensor<?x4xf32>{%n}
    %only = flow.tensor.load %single : tensor<f32>
    %stored = flow.tensor.store %x, %t[%n, %n] : tensor<?x4xf32>{%n}
    %own = flow.tensor.alloca : tensor<?xf32>{%n}
    %empty = flow.tensor.empty : tensor<4xf32>
    %splat = flow.tensor.splat %x : tensor<?xf32>{%n}
    %encoded = flow.tensor.encode %t : tensor<?x4xf32>{%n} -> tensor<?x4xf32, #iree_encoding.identity>{%n}
    %here = flow.tensor.barrier %t : tensor<?x4xf32>{%n} on #hal.device.promise<@a>
    %there = flow.tensor.transfer %t : tensor<?x4xf32>{%n} to #hal.device.promise<@b>
    %rows = flow.tensor.slice %t[%n, %n for %n, %n] : tensor<?x4xf32>{%n} -> tensor<2x4xf32>
    %updated = flow.tensor.update %rows, %t[%n, %n] : tensor<2x4xf32> -> %t as tensor<?x4xf32>{%n}
    flow.tensor.trace "key" = [
      %t : tensor<?x4xf32>{%n},
      %single : tensor<f32>
    ]
    util.return
  }
  util.func public @parameters(%key: !util.buffer, %at: i64, %n: index) {
    %loaded = flow.parameter.load %key::%key[%at] : tensor<?xf32>{%n}
    %written = flow.parameter.write %loaded -> %key[%at] : tensor<?xf32>{%n}
    util.return
  }
  util.func public @collectives(%t: tensor<4xf32>, %s: tensor<4xf32>, %n: index) {
    %all = flow.channel.default : !flow.channel
    %named = flow.channel.default "group" : !flow.channel
    %c = flow.channel.split %all, %n, %n : !flow.channel -> !flow.channel
    %rank = flow.channel.rank %c : index
    %count = flow.channel.count %c : index
    %a = flow.collective.all_gather f32, %t, %s, %c : (tensor<4xf32>, tensor<4xf32>, !flow.channel) -> %t as tensor<4xf32>
    %b = flow.collective.all_to_all f32, %t, %s, %c : (tensor<4xf32>, tensor<4xf32>, !flow.channel) -> %t as tensor<4xf32>
    %d = flow.collective.all_reduce sum, f32, %t, %s, %c : (tensor<4xf32>, tensor<4xf32>, !flow.channel) -> %t as tensor<4xf32>
    %e = flow.collective.reduce_scatter maximum, f32, %t, %s, %c : (tensor<4xf32>, tensor<4xf32>, !flow.channel) -> %t as tensor<4xf32>
    %f = flow.collective.send_recv f32, %t, %s, %c, %rank, %count : (tensor<4xf32>, tensor<4xf32>, !flow.channel, index, index) -> %t as tensor<4xf32>
    util.return
  }
}
