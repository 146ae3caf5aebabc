// One function with an op of each phase, against each verifier.
// RUN: not streamhal opt %s -p stream-verify-input 2>&1 | grep error: | filecheck %s --check-prefix=I
// RUN: not streamhal opt %s -p stream-verify-lowering-to-tensors 2>&1 | grep error: | filecheck %s --check-prefix=T
// RUN: not streamhal opt %s -p 'stream-verify-lowering-to-tensors{strict=true}' 2>&1 | grep error: | filecheck %s --check-prefix=S
// RUN: not streamhal opt %s -p stream-verify-lowering-to-async-resources 2>&1 | grep error: | filecheck %s --check-prefix=R
// RUN: not streamhal opt %s -p stream-verify-lowering-to-async 2>&1 | grep error: | filecheck %s --check-prefix=A
// RUN: not streamhal opt %s -p stream-verify-lowering-to-cmd 2>&1 | grep error: | filecheck %s --check-prefix=C

util.global private mutable @counter : i32

stream.executable private @kernels {
  builtin.module {
    func.func @tensors_are_legal_here() {
      %empty = tensor.empty() : tensor<4xf32>
      return
    }
  }
}

util.func public @all_phases(%x: i32, %n: index) {
  %address = util.global.address @counter : !util.ptr<i32>
  %empty = tensor.empty() : tensor<4xf32>
  %size = stream.tensor.sizeof tensor<4xf32> : index
  %splat = stream.async.splat %x : i32 -> !stream.resource<transient>{%n}
  %unknown = util.null : !stream.resource<*>
  %done = stream.cmd.execute with() {
  } => !stream.timepoint
  util.return
}

// I:      :21:14: error: 'util.global.address' op illegal for this phase of lowering in the stream dialect; expected to have been converted or removed
// I-NOT:  error:

// T:      :22:12: error: 'tensor.empty' op illegal for this phase
// T-NOT:  error:

// S:      'tensor.empty' op illegal
// S-NEXT: 'stream.cmd.execute' op illegal
// S-NOT:  error:

// R:      'tensor.empty' op illegal
// R-NEXT: 'stream.tensor.sizeof' op illegal
// R-NOT:  error:

// A:      'tensor.empty' op illegal
// A-NEXT: 'stream.tensor.sizeof' op illegal
// A-NEXT: 'stream.async.splat' op : streamable op expected to be in an execution region
// A-NEXT: 'stream.async.splat' op illegal
// A-NEXT: 'util.null' op result 0 type '!stream.resource<*>' illegal for this phase of lowering in the stream dialect
// A-NOT:  error:

// C:      'tensor.empty' op illegal
// C-NEXT: 'stream.tensor.sizeof' op illegal
// C-NEXT: 'stream.async.splat' op illegal
// C-NEXT: 'util.null' op result 0 type '!stream.resource<*>' illegal
// C-NOT:  error:
