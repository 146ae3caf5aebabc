// RUN: UNCHANGED

builtin.module {
  stream.async.func private @extern(%arg0: !stream.resource<*>, %arg1: i32) -> %arg0
  util.func public @transfers(%n: index, %at: index, %end: index, %word: i32, %t: !stream.timepoint, %channel: !stream.channel) {
    %empty = stream.async.alloca on(#hal.device.affinity<@device>) : !stream.resource<*>{%n}
    %ones = stream.async.constant await(%t) : !stream.resource<*>{%n} = dense<1> : tensor<4xi32>
    %splat = stream.async.splat %word : i32 -> !stream.resource<*>{%n}
    %clone = stream.async.clone %splat : !stream.resource<*>{%n} -> !stream.resource<*>{%n}
    %slice = stream.async.slice %ones[%at to %end] : !stream.resource<*>{%n} -> !stream.resource<*>{%at}
    %filled = stream.async.fill %word, %empty[%at to %end for %n] : i32 -> %empty as !stream.resource<*>{%n}
    %updated = stream.async.update %slice, %filled[%at to %end] : !stream.resource<*>{%at} -> %filled as !stream.resource<*>{%n}
    %copied = stream.async.copy %ones[%at to %end], %updated[%end to %n], %at : !stream.resource<*>{%n} -> %updated as !stream.resource<*>{%n}
    %shared = stream.async.collective<broadcast : f32>[%n] channel(%channel) source(%word) %ones[%at to %end for %n], %copied[%at to %end for %n] : !stream.resource<*>{%n} -> %copied as !stream.resource<*>{%n}
    %settled = stream.async.barrier %shared : !stream.resource<*>{%n}
    %cast = stream.async.cast %settled : !stream.resource<*>{%n} -> !stream.resource<external>{%n}
    %host = stream.async.transfer %cast : !stream.resource<external>{%n} from(#hal.device.affinity<@device>) -> to(#hal.device.affinity<@device>) !stream.resource<staging>{%n}
    %moved = stream.async.transfer on(#hal.device.affinity<@device>) %cast : !stream.resource<external>{%n} -> !stream.resource<external>{%n} storage = reuse
    %value = stream.async.load %host[%at] : !stream.resource<staging>{%n} -> i32
    %stored = stream.async.store %value, %host[%at] : i32 -> %host as !stream.resource<staging>{%n}
    util.return
  }
  util.func public @execution(%r: !stream.resource<external>, %n: index, %at: index, %word: i32, %t: !stream.timepoint) {
    %called = stream.async.call @extern(%r[%at to %n for %n], %word) : (!stream.resource<external>{%n}, i32) -> %r{%n}
    %same, %new, %done = stream.async.execute await(%t) => with(%called as %outer: !stream.resource<external>{%n}) -> (%called{%n}, !stream.resource<transient>{%at}) {
      %first, %second = stream.async.concurrent with(%outer as %inner: !stream.resource<external>{%n}) -> (%outer{%n}, !stream.resource<transient>{%at}) {
        %tied, %fresh = stream.async.dispatch @elsewhere::@kernel[%n](%word, %inner[%at to %n for %n]) : (i32, !stream.resource<external>{%n}) -> (%inner{%n}, !stream.resource<transient>{%at})
        stream.yield %tied, %fresh : !stream.resource<external>{%n}, !stream.resource<transient>{%at}
      }
      stream.yield %first, %second : !stream.resource<external>{%n}, !stream.resource<transient>{%at}
    } => !stream.timepoint
    %idle = stream.async.execute with() {
      stream.yield
    } => !stream.timepoint
    util.return
  }
}
