// RUN: UNCHANGED

builtin.module {
  util.global private mutable @ready = #stream.timepoint<immediate> : !stream.timepoint
  util.func public @resources(%b: !util.buffer, %n: index, %at: index, %t: !stream.timepoint) {
    %now = stream.resource.alloc uninitialized on(#hal.device.affinity<@device>) : !stream.resource<staging>{%n}
    %later, %allocated = stream.resource.alloca uninitialized indeterminate await(%t) => !stream.resource<transient>{%n} => !stream.timepoint
    %soon, %reserved = stream.resource.alloca uninitialized : !stream.resource<transient>{%n} => !stream.timepoint
    %freed = stream.resource.dealloca origin await(%allocated) => %later : !stream.resource<transient>{%n} => !stream.timepoint
    stream.resource.retain %soon : !stream.resource<transient>{%n}
    %alone = stream.resource.is_terminal %soon : !stream.resource<transient>{%n}
    %last = stream.resource.release %soon : !stream.resource<transient>{%n}
    %size = stream.resource.size %now : !stream.resource<staging>
    %did_map, %mapped = stream.resource.try_map %b[%at] : !util.buffer -> i1, !stream.resource<constant>{%n}
    %value = stream.resource.load %now[%at] : !stream.resource<staging>{%n} -> f32
    stream.resource.store %value, %now[%at] : f32 -> !stream.resource<staging>{%n}
    %total, %one, %two = stream.resource.pack offset(%at) slices({
      [0, 3] = %n,
      [2, 5] = %size
    }) : index
    %first, %second, %uploaded = stream.resource.constants :
      !stream.resource<constant>{%n} = dense<1> : tensor<2xi32>,
      !stream.resource<constant>{%at} = dense<2> : tensor<4xi8>
     => !stream.timepoint
    %view = stream.resource.subview %soon[%at] : !stream.resource<transient>{%n} -> !stream.resource<transient>{%size}
    %noted, %noted_at = stream.resource.transients %mapped : !stream.resource<constant>{%n} from %soon : !stream.resource<transient>{%n} => !stream.timepoint
    util.return
  }
  util.func public @files(%b: !util.buffer, %r: !stream.resource<variable>, %n: index, %at: index, %position: i64) {
    %file = stream.file.constant %b[%at for %n] : !util.buffer{%n} -> !stream.file
    %read = stream.file.read : %file[%position], %r[%at], %n : !stream.file -> !stream.resource<variable>{%n} => !stream.timepoint
    %written = stream.file.write await(%read) => %r[%at], %file[%position], %n : !stream.resource<variable>{%n} -> !stream.file => !stream.timepoint
    util.return
  }
  util.func public @timepoints(%fence: !hal.fence, %r: !stream.resource<external>, %n: index) {
    %now = stream.timepoint.immediate => !stream.timepoint
    %imported = stream.timepoint.import on(#hal.device.affinity<@device>) %fence : (!hal.fence) => !stream.timepoint
    %exported = stream.timepoint.export %now => (!hal.fence)
    stream.timepoint.chain_external %now => (%fence : !hal.fence)
    %joined = stream.timepoint.join max(%now, %imported) => !stream.timepoint
    %same, %done = stream.timepoint.barrier %r : !stream.resource<external>{%n} => !stream.timepoint
    %a, %b = stream.timepoint.await sync %done => %r, %same : !stream.resource<external>{%n}, !stream.resource<external>{%n}
    util.return
  }
  util.func public @channels(%id: !util.buffer, %i: index) {
    %device, %queues = stream.context.resolve on(#hal.device.affinity<@device>) : !hal.device, i64
    %world = stream.channel.create id(%id) group("all") rank(%i) count(%i) : !stream.channel
    %half = stream.channel.split %world, %i, %i : !stream.channel -> !stream.channel
    %rank = stream.channel.rank %half : index
    %count = stream.channel.count %half : index
    util.return
  }
}
