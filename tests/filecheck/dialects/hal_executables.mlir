// RUN: UNCHANGED

builtin.module {
  hal.executable private @kernels {
    hal.executable.variant public @cpu target(<"llvm-cpu", "embedded-elf-x86_64", {cpu = "generic"}>) objects([#hal.executable.object<{path = "a.o"}>]) {
      hal.executable.condition(%device: !hal.device) -> i1 {
        %true = arith.constant true
        hal.return %true : i1
      }
      hal.executable.constant.block(%device: !hal.device) -> (i32, i32) as ("first", "second") {
        %one = arith.constant 1 : i32
        hal.return %one, %one : i32, i32
      }
      hal.executable.constant.block() -> i32 as "third" {
        %one = arith.constant 1 : i32
        hal.return %one : i32
      }
      hal.executable.export public @small ordinal(0) layout(#hal.pipeline.layout<constants = 1, bindings = [#hal.pipeline.binding<storage_buffer>]>) condition(%device: !hal.device, %n: index) -> i1 {
        %true = arith.constant true
        hal.return %true : i1
      } fallback(@large) count(%same: !hal.device, %load: index) -> (index, index, index) {
        hal.return %load, %load, %load : index, index, index
      } <subgroup_size = 64, workgroup_size = [64 : index, 1 : index, 1 : index]> attributes {note}
      hal.executable.export public @large ordinal(1) layout(#hal.pipeline.layout<constants = 1, bindings = [#hal.pipeline.binding<storage_buffer>]>)
      builtin.module {
        func.func @small() {
          %first = hal.executable.constant.load "first" : i32
          func.return
        }
      }
    }
    hal.executable.binary public @translated <data = dense<1> : vector<2xi8>, format = "elf">
  }
  hal.executable.source private @handwritten <objects = #hal.executable.objects<{#hal.executable.target<"a", "b"> = [#hal.executable.object<{path = "a.o"}>]}>> {
    hal.executable.export public @run ordinal(0) layout(#hal.pipeline.layout<constants = 1, bindings = [#hal.pipeline.binding<storage_buffer>]>)
  }
  util.func public @external(%t: tensor<?xf32>, %n: index) {
    %result = hal.dispatch.extern "main"[%n](%t) : (tensor<?xf32>{%n}) -> %t{%n} count(%device: !hal.device, %w: index) -> (index, index, index) {
      hal.return %w, %w, %w : index, index, index
    } layout(<constants = 1, bindings = [#hal.pipeline.binding<storage_buffer>]>) objects({
      #hal.executable.target<"a", "b"> ordinal(1) = [#hal.executable.object<{path = "b.o"}>],
      #hal.executable.target<"a", "c"> if(%other: !hal.device) -> i1 {
        %true = arith.constant true
        hal.return %true : i1
      } ordinal(2) = [#hal.executable.object<{path = "c.o"}>]
    })
    util.return
  }
}
