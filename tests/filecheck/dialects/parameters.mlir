// RUN: UNCHANGED

builtin.module {
  util.global private @scoped = #stream.parameter.named<"model"::"weights", {format = "raw"}> : tensor<4xf32>
  util.global private @unscoped = #stream.parameter.named<"bias"> : tensor<4xf32>
  util.func public @tensor_phase(%scope: !util.buffer, %key: !util.buffer, %from: i64, %n: index) {
    %loaded = stream.tensor.parameter.load %scope::%key[%from] : tensor<?xf32>{%n} in !stream.resource<*>{%n}
    %written = stream.tensor.parameter.write %loaded -> %key[%from] : tensor<?xf32>{%n} in !stream.resource<*>{%n}
    util.return
  }
  util.func public @async_phase(%scope: !util.buffer, %key: !util.buffer, %from: i64, %n: index, %at: index) {
    %a, %loaded = stream.async.parameter.load %scope::%key[%from] : !stream.resource<constant>{%n} => !stream.timepoint
    %b, %read = stream.async.parameter.read await(%loaded) %key[%from] -> %a[%at to %n for %n] : !stream.resource<constant>{%n} => !stream.timepoint
    %c, %written = stream.async.parameter.write %b[%at to %n for %n] -> %scope::%key[%from] : !stream.resource<constant>{%n} => !stream.timepoint
    %d, %gathered = stream.async.parameter.gather {
      %scope::%key[%from] -> %c[%at to %n for %n] : !stream.resource<constant>{%n},
      %scope::%scope[%from] -> %c[%n to %n for %at] : !stream.resource<constant>{%n}
    } : !stream.resource<constant> => !stream.timepoint
    %e, %scattered = stream.async.parameter.scatter await(%gathered) {
      %d[%at to %n for %n] : !stream.resource<constant>{%n} -> %key[%from]
    } : !stream.resource<constant> => !stream.timepoint
    util.return
  }
  util.func public @command_phase(%scope: !util.buffer, %key: !util.buffer, %from: i64, %n: index, %at: index) {
    %a, %b, %loaded = stream.cmd.parameter.load on(#hal.device.affinity<@device>) {
      %scope::%key[%from] : !stream.resource<constant>{%n},
      %scope::%scope[%from] : !stream.resource<constant>{%at}
    } => !stream.timepoint
    %read = stream.cmd.parameter.read await(%loaded) => %key[%from] -> %a[%at for %n] : !stream.resource<constant>{%n} => !stream.timepoint
    %written = stream.cmd.parameter.write %a[%at for %n] : !stream.resource<constant>{%n} -> %scope::%key[%from] => !stream.timepoint
    %gathered = stream.cmd.parameter.gather {
      %key[%from] -> %a[%at for %n] : !stream.resource<constant>{%n}
    } => !stream.timepoint
    %scattered = stream.cmd.parameter.scatter await(%gathered) => {
      %a[%at for %n] : !stream.resource<constant>{%n} -> %scope::%key[%from],
      %a[%n for %at] : !stream.resource<constant>{%n} -> %scope::%scope[%from]
    } => !stream.timepoint
    util.return
  }
  util.func public @lowered(%device: !hal.device, %fence: !hal.fence, %scope: !util.buffer, %key: !util.buffer, %from: i64, %n: index, %bits: i32) {
    %buffer = io_parameters.load<%device : !hal.device> affinity(%from) wait(%fence) signal(%fence) type(%bits) usage(%bits) {
      %scope::%key[%from] : !hal.buffer{%n}
    }
    io_parameters.gather<%device : !hal.device> affinity(%from) wait(%fence) signal(%fence) {
      %key[%from] -> %buffer[%n for %n] : !hal.buffer
    }
    io_parameters.scatter<%device : !hal.device> affinity(%from) wait(%fence) signal(%fence) {
      %buffer[%n for %n] : !hal.buffer -> %scope::%key[%from]
    }
    util.return
  }
}
