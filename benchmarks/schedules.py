"""Command-phase programs of any length."""

TENSOR = "tensor<64xf32>"
TRANSIENT, EXTERNAL = "!stream.resource<transient>{%size}", "!stream.resource<external>{%size}"
WHOLE = "offsets = [0], sizes = [64], strides = [1]"
IN, OUT = (f"!iree_tensor_ext.dispatch.tensor<{access}:{TENSOR}>" for access in ("readonly", "writeonly"))


def _executable(number: int) -> str:
    return f"""stream.executable private @kernel{number} {{
  stream.executable.export public @negate{number}
  builtin.module {{
    func.func @negate{number}(%a: !stream.binding, %b: !stream.binding) {{
      %c0 = arith.constant 0 : index
      %in = stream.binding.subspan %a[%c0] : !stream.binding -> {IN}
      %out = stream.binding.subspan %b[%c0] : !stream.binding -> {OUT}
      %x = iree_tensor_ext.dispatch.tensor.load %in, {WHOLE} : {IN} -> {TENSOR}
      %y = arith.negf %x : {TENSOR}
      iree_tensor_ext.dispatch.tensor.store %y, %out, {WHOLE} : {TENSOR} -> {OUT}
      return
    }}
  }}
}}"""


def _step(number: int, kernel: int, source: str, source_type: str, target_type: str, earlier: str) -> str:
    return f"""  %r{number} = stream.resource.alloc uninitialized : {target_type}
  %t{number} = stream.cmd.execute await({earlier}) =>
      with({source} as %a: {source_type}, %r{number} as %b: {target_type}) {{
    stream.cmd.dispatch @kernel{kernel}::@negate{kernel} {{
      ro %a[%c0 for %size] : {source_type},
      wo %b[%c0 for %size] : {target_type}
    }}
  }} => !stream.timepoint"""


def schedule(dispatches: int, kernels: int, chains: int = 1) -> str:
    """@main negates 64 floats again and again. The dispatches take turns in chains that nothing orders."""
    steps, last = [], dispatches - 1
    for number in range(dispatches):
        before = number - chains
        source = (f"%r{before}", TRANSIENT) if before >= 0 else ("%x", EXTERNAL)
        earlier = f"%t{before}" if before >= 0 else "%now"
        steps.append(_step(number, number % kernels, *source, EXTERNAL if number == last else TRANSIENT, earlier))
    executables, body = "\n".join(map(_executable, range(kernels))), "\n".join(steps)
    return f"""{executables}
util.func public @main(%input: !hal.buffer_view) -> !hal.buffer_view {{
  %c0 = arith.constant 0 : index
  %size = arith.constant 256 : index
  %now = stream.timepoint.immediate => !stream.timepoint
  %x = stream.tensor.import %input : !hal.buffer_view -> {TENSOR} in {EXTERNAL}
{body}
  %ready = stream.timepoint.await %t{last} => %r{last} : {EXTERNAL}
  %output = stream.tensor.export %ready : {TENSOR} in {EXTERNAL} -> !hal.buffer_view
  util.return %output : !hal.buffer_view
}}
"""
