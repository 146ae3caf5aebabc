// RUN: xdsl-opt %s -p 'stream-to-hal-inline{sync-fences=true},hal-inline-verify' | filecheck %s
// RUN: streamhal opt %s -p stream-to-hal-inline --verify-diagnostics

// CHECK-LABEL: @fences
util.func public @fences(%wait: !hal.fence, %signal: !hal.fence) -> !hal.fence {
  // CHECK:      %[[STATUS:.+]] = hal.fence.await until([%wait])
  // CHECK-NEXT: util.status.check_ok %[[STATUS]]
  // expected-error @+2 {{timepoints are not supported across the ABI with inline execution}}
  // expected-note @+1 {{sync-fences=true}}
  %ready = stream.timepoint.import %wait : (!hal.fence) => !stream.timepoint
  // CHECK:      hal.fence.signal<%signal : !hal.fence>
  // expected-error @+2 {{timepoints are not supported across the ABI}}
  // expected-note @+1 {{sync-fences=true}}
  stream.timepoint.chain_external %ready => (%signal : !hal.fence)
  // CHECK:      %[[NEW:.+]] = hal.fence.create
  // CHECK-NEXT: hal.fence.signal<%[[NEW]] : !hal.fence>
  // expected-error @+2 {{timepoints are not supported across the ABI}}
  // expected-note @+1 {{sync-fences=true}}
  %exported = stream.timepoint.export %ready => (!hal.fence)
  // CHECK-NEXT: util.return %[[NEW]]
  util.return %exported : !hal.fence
}
