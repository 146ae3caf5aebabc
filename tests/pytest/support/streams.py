"""Builds small command-phase programs as text."""

T = "!stream.resource<transient>"
X = "!stream.resource<external>"

CONSTANTS = "\n".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 3, 4, 8, 12, 16, 32, 64))


def executable(name, bindings, body, workgroups="", uniforms=""):
    """`bindings` are like `readonly:4xf32`. The body sees them as %b0, %b1, …, and their types as B0, B1, …"""
    arguments = ", ".join([*(f"%a{i}: !stream.binding" for i in range(len(bindings))), *filter(None, [uniforms])])
    types = [f"!iree_tensor_ext.dispatch.tensor<{each.replace(':', ':tensor<')}>>" for each in bindings]
    spans = "\n".join(
        f"%b{i} = stream.binding.subspan %a{i}[%zero] : !stream.binding -> {t}" for i, t in enumerate(types)
    )
    for i, type_ in enumerate(types):
        body = body.replace(f"B{i}", type_)
    return f"""stream.executable private @{name} {{
stream.executable.export public @{name}_entry {workgroups}
builtin.module {{
func.func @{name}_entry({arguments}) {{
%zero = arith.constant 0 : index
{spans}
{body}
return
}} }} }}
"""


def load(result, binding, size=4, offset=0, stride=1):
    return f"{result} = iree_tensor_ext.dispatch.tensor.load %b{binding}, offsets = [{offset}], sizes = [{size}], strides = [{stride}] : B{binding} -> tensor<{size}xf32>\n"


def store(value, binding, size=4, offset=0, stride=1):
    return f"iree_tensor_ext.dispatch.tensor.store {value}, %b{binding}, offsets = [{offset}], sizes = [{size}], strides = [{stride}] : tensor<{size}xf32> -> B{binding}\n"


NEGATE = executable(
    "negate",
    ["readonly:4xf32", "writeonly:4xf32"],
    load("%x", 0) + "%y = arith.negf %x : tensor<4xf32>\n" + store("%y", 1),
)
SUBTRACT = executable(
    "subtract",
    ["readonly:4xf32", "readonly:4xf32", "writeonly:4xf32"],
    load("%x", 0) + load("%y", 1) + "%z = arith.subf %x, %y : tensor<4xf32>\n" + store("%z", 2),
)

RESOURCES = {"x": X, "r": X, "t": T}


def sized(name):
    return f"{RESOURCES[name]}{{%c16}}"


def dispatch(kernel, *bindings):
    """`bindings` are like `ro x`."""
    ranges = ", ".join(
        f"{access} %{name}_in[%c0 for %c16] : {sized(name)}" for access, name in map(str.split, bindings)
    )
    return f"stream.cmd.dispatch @{kernel}::@{kernel}_entry {{ {ranges} }}"


def copy(source, target, source_offset=0, target_offset=0, length=16):
    return f"stream.cmd.copy %{source}_in[%c{source_offset}], %{target}_in[%c{target_offset}], %c{length} : {sized(source)} -> {sized(target)}"


def fill(target, offset=0, length=16):
    return f"stream.cmd.fill %byte, %{target}_in[%c{offset} for %c{length}] : i8 -> {sized(target)}"


def execute(result, *commands, awaits="", on=""):
    captures = ", ".join(f"%{name} as %{name}_in: {sized(name)}" for name in RESOURCES)
    body = "\n".join(commands)
    return f"{result} = stream.cmd.execute {on} {f'await({awaits}) =>' if awaits else ''} with({captures}) {{\n{body}\n}} => !stream.timepoint\n"


def concurrent(*commands):
    return "stream.cmd.concurrent {\n" + "\n".join(commands) + "\n}"


def wait(timepoint):
    return f"{timepoint}_seen = stream.timepoint.await {timepoint} => %r : {sized('r')}\n"


def program(body, executables=NEGATE + SUBTRACT, transient=None):
    """@main takes and gives four floats. The body sees the input %x, the result %r and the transient %t."""
    return f"""{executables}
util.func public @main(%input: !hal.buffer_view) -> !hal.buffer_view {{
{CONSTANTS}
%byte = arith.constant 0 : i8
%x = stream.tensor.import %input : !hal.buffer_view -> tensor<4xf32> in {sized("x")}
%r = stream.resource.alloc uninitialized : {sized("r")}
{transient or f"%t = stream.resource.alloc uninitialized : {sized('t')}"}
{body}
%output = stream.tensor.export %r : tensor<4xf32> in {sized("r")} -> !hal.buffer_view
util.return %output : !hal.buffer_view
}}
"""


def line_of(text, part, occurrence=0):
    return [number for number, line in enumerate(text.split("\n"), 1) if part in line][occurrence]
