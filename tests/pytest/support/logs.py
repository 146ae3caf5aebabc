"""Logs in the layout of `--mlir-print-ir-after-all`, written by hand."""

from textwrap import dedent, indent

LAYOUT = (
    "#hal.pipeline.layout<bindings = [#hal.pipeline.binding<storage_buffer>, #hal.pipeline.binding<storage_buffer>]>"
)
RESOURCE = "!stream.resource<external>{%c256}"


def log_of(*dumps):
    """Pass n is called `pass-n`."""
    return "".join(
        f"// -----// IR Dump After Pass: pass-{number} //----- //\n{dedent(each).strip()}\n\n"
        for number, each in enumerate(dumps)
    )


def holding(first_line, *ops):
    return "\n".join([f"{first_line} {{", *(indent(dedent(each).strip(), "  ") for each in ops), "}"])


def subspans(source, target):
    return [
        "%c0 = arith.constant 0 : index",
        f"%in = hal.interface.binding.subspan layout({LAYOUT}) binding(0) offset(%c0) : {source}",
        f"%out = hal.interface.binding.subspan layout({LAYOUT}) binding(1) offset(%c0) : {target}",
    ]


def on_tensors(name, op):
    """The kernel that gives `op(x, x)` for 64 floats."""
    source, target = (f"!iree_tensor_ext.dispatch.tensor<{each}:tensor<64xf32>>" for each in ("readonly", "writeonly"))
    whole = "offsets = [0], sizes = [64], strides = [1]"
    return holding(
        f"func.func @{name}()",
        *subspans(source, target),
        f"%x = iree_tensor_ext.dispatch.tensor.load %in, {whole} : {source} -> tensor<64xf32>",
        f"%y = arith.{op} %x, %x : tensor<64xf32>",
        f"iree_tensor_ext.dispatch.tensor.store %y, %out, {whole} : tensor<64xf32> -> {target}",
        "return",
    )


def on_memrefs(name, *body, threads=None):
    sizes = f"workgroup_size = [{threads}, 1, 1] subgroup_size = 32"
    info = f" attributes {{translation_info = #iree_codegen.translation_info<pipeline = None {sizes}>}}"
    memrefs = subspans("memref<64xf32>", "memref<64xf32>")
    return holding(f"func.func @{name}(){info * bool(threads)}", *memrefs, *body, "return")


def executable(name, function):
    export = f"hal.executable.export public @{name} ordinal(0) layout({LAYOUT})"
    variant = 'hal.executable.variant public @elf target(<"llvm-cpu", "embedded-elf-x86_64">)'
    return holding(f"hal.executable private @{name}_all", holding(variant, export, holding("builtin.module", function)))


def program(**kernels):
    """`@main` passes 64 floats through each kernel in turn."""
    count = len(kernels)
    launches = [
        f"stream.cmd.dispatch @{name}_all::@elf::@{name} {{ ro %b{at}[%c0 for %c256] : {RESOURCE}, "
        f"wo %b{at + 1}[%c0 for %c256] : {RESOURCE} }}"
        for at, name in enumerate(kernels)
    ]
    captured = ", ".join(f"%r{at} as %b{at}: {RESOURCE}" for at in range(count + 1))
    main = holding(
        "util.func public @main(%x: !hal.buffer_view) -> !hal.buffer_view",
        "%c0 = arith.constant 0 : index",
        "%c256 = arith.constant 256 : index",
        f"%r0 = stream.tensor.import %x : !hal.buffer_view -> tensor<64xf32> in {RESOURCE}",
        *(f"%r{at + 1} = stream.resource.alloc uninitialized : {RESOURCE}" for at in range(count)),
        holding(f"%done = stream.cmd.execute with({captured})", *launches) + " => !stream.timepoint",
        f"%last = stream.timepoint.await %done => %r{count} : {RESOURCE}",
        f"%y = stream.tensor.export %last : tensor<64xf32> in {RESOURCE} -> !hal.buffer_view",
        "util.return %y : !hal.buffer_view",
    )
    return holding("module", *(executable(*each) for each in kernels.items()), main)
