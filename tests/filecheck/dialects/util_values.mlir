// RUN: UNCHANGED

builtin.module {
  util.func public @buffers(%b: !util.buffer, %n: index, %at: index, %x: i32) {
    %text = util.buffer.constant "greeting" <alignment = 16, mime_type = "text/plain"> : !util.buffer = "hello"
    %packed = util.buffer.constant : !util.buffer = #util.composite<6xi8, [
      dense<1> : vector<4xi8>,
      dense<2> : tensor<1xi16>,
    ]>
    %new = util.buffer.alloc uninitialized <alignment = 64> : !util.buffer{%n}
    %copy = util.buffer.slice %b[%at] : !util.buffer{%n} -> !util.buffer{%at}
    %view = util.buffer.subspan %b[%at] : !util.buffer{%n} -> !util.buffer{%at}
    %size = util.buffer.size %b : !util.buffer
    %memory, %offset = util.buffer.storage %b : !util.buffer{%n} -> (memref<?xi8>, index)
    util.buffer.copy %b[%at], %new[%offset], %size : !util.buffer{%n} -> !util.buffer{%n}
    %equal = util.buffer.compare %b[%at], %new[%offset], %size : !util.buffer{%n}, !util.buffer{%n}
    util.buffer.fill %x, %new[%at for %size] : i32 -> !util.buffer{%n}
    %loaded = util.buffer.load %b[%at for %size] : !util.buffer{%n} -> f32
    util.buffer.store %loaded, %new[%at for %size] : f32 -> !util.buffer{%n} attributes {note}
    %hash = util.buffer.hash %b[%at for %size] : !util.buffer{%n} -> i64
    util.buffer.dealloc %new : !util.buffer{%n}
    util.return
  }
  util.func public @scalars(%b: !util.buffer, %i: index, %j: index, %x: i32) {
    %null = util.null : !util.buffer
    %object = util.cast %b : !util.buffer to !util.object
    %same = util.cmp.eq %b, %null : !util.buffer
    %other = util.cmp.ne %b, %null : !util.buffer
    %least = util.range.min %i, %j : index
    %greatest = util.range.max %i, %j : index
    %first, %last = util.range.extents [%i for %j], [%j for %i] : index
    %aligned = util.align %i, %j : index
    %bytes = util.sizeof f16
    %chosen = util.switch index from [%i, %j] at %i else %bytes : index
    util.status.check_ok %x, "failed"
    util.status.check_ok %x
    %bounded, %even = util.assume.int %i<umin = 1, umax = 18446744073709551615>, %x[<udiv = 2>, <>] : index, i32
    %hidden, %secret = util.optimization_barrier %i, %b : index, !util.buffer
    %narrow = util.numeric.optional_narrow %x : i32 as ui7 <max_value = 5 : ui7, min_value = 1 : ui7>
    %key = util.string.format "{1}.{0}"(%i, %b) : (index, !util.buffer) -> !util.buffer
    %digits = util.string.itoa %x : i32 -> !util.buffer
    util.return
  }
  util.func public @lists(%i: index, %x: i32) {
    %any = util.list.create %i : !util.list<?>
    %empty = util.list.create : !util.list<i32>
    %pair = util.list.construct [%x : i32, %x : i32] : !util.list<i32>
    %size = util.list.size %pair : !util.list<i32>
    util.list.resize %any, %size : !util.list<?>
    %typed = util.list.get %pair[%i] : !util.list<i32>
    %untyped = util.list.get %any[%i] : !util.list<?> -> f32
    util.list.set %pair[%i], %typed : !util.list<i32>
    util.list.set %any[%i], %untyped : f32 -> !util.list<?>
    util.return
  }
}
