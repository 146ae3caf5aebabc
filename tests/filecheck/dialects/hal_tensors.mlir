// RUN: UNCHANGED

builtin.module {
  util.func public @boundary(%view: !hal.buffer_view, %buffer: !hal.buffer, %fence: !hal.fence, %n: index) {
    %plain = hal.tensor.import %view : !hal.buffer_view -> tensor<4xf32>
    %t = hal.tensor.import on(#hal.device.promise<@a>) wait(%fence) => consume %view offset(%n) "input0" : !hal.buffer_view -> tensor<?xui8> as tensor<?xi8>{%n} {note}
    %placed = hal.tensor.alias wait(%fence) => %t : tensor<?xi8>{%n} to %buffer : !hal.buffer
    %helped = hal.tensor.transients %t : tensor<?xi8>{%n} from %buffer : !hal.buffer
    %first, %second = hal.tensor.barrier join(%plain, %t : tensor<4xf32>, tensor<?xi8>) => %fence : !hal.fence
    %output = hal.tensor.export %t "output0" : tensor<?xui8> as tensor<?xi8>{%n} -> !hal.buffer_view
    %bytes = hal.tensor.export %plain : tensor<4xf32> -> !hal.buffer
    util.return
  }
  func.func @interface(%n: index) {
    %word = hal.interface.constant.load layout(<constants = 1, bindings = []>) ordinal(0) alignment(4) values([4 : i32, 8 : i32]) : i32
    %input = hal.interface.binding.subspan layout(<bindings = [#hal.pipeline.binding<storage_buffer, "ReadOnly|Indirect">], flags = Indirect>) binding(0) alignment(64) offset(%n) flags("ReadOnly|Indirect") : !iree_tensor_ext.dispatch.tensor<readonly:tensor<?xf32>>{%n}
    %output = hal.interface.binding.subspan layout(<bindings = [#hal.pipeline.binding<uniform_buffer>]>) binding(0) : memref<4xf32, #hal.descriptor_type<uniform_buffer>>
    %id = hal.interface.workgroup.id[0] upper_bound 8 : index
    %count = hal.interface.workgroup.count[1] : index
    %size = hal.interface.workgroup.size[2] : index
    func.return
  }
}
