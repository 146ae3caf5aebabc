"""Kernels in the form that IREE prints: with bindings and constants in place of arguments, and mapped loops."""

import numpy as np
from support.kernels import kernel, layout

READ_ONLY, WRITTEN = '#hal.pipeline.binding<storage_buffer, "ReadOnly">', "#hal.pipeline.binding<storage_buffer>"
LAYOUT = f"layout(<constants = 1, bindings = [{READ_ONLY}, {WRITTEN}]>)"
SPACE = "#hal.descriptor_type<storage_buffer>"


def add_halves(name="main"):
    """Binding 0 holds two 4x64 matrices, and binding 1 gets the first `constant 0` rows of their sum."""
    half, out = f"memref<4x64xf32, {SPACE}>", f"memref<?x64xf32, {SPACE}>"
    second, fat = (
        f"memref<4x64xf32, strided<[64, 1], offset: 256>, {SPACE}>",
        "memref<?x64xf32, #amdgpu.address_space<fat_raw_buffer>>",
    )
    body = f"""%c1024 = arith.constant 1024 : index
    %word = hal.interface.constant.load {LAYOUT} ordinal(0) : i32
    %count = arith.index_castui %word : i32 to index
    %rows = util.assume.int %count<umin = 0, umax = 4> : index
    %a = hal.interface.binding.subspan {LAYOUT} binding(0) offset(%c0) : {half}
    %b = hal.interface.binding.subspan {LAYOUT} binding(0) offset(%c1024) : {second}
    %plain = hal.interface.binding.subspan {LAYOUT} binding(1) offset(%c0) : {out}{{%rows}}
    %out = amdgpu.fat_raw_buffer_cast %plain resetOffset : {out} to {fat}
    scf.forall (%row) in (%rows) {{
      %x = vector.transfer_read %a[%row, %c0], %zero : {half}, vector<64xf32>
      %y = vector.transfer_read %b[%row, %c0], %zero : {second}, vector<64xf32>
      %s = arith.addf %x, %y : vector<64xf32>
      %r = iree_vector_ext.to_layout %s to layout({layout([1], [1], [1], [64], [1], [0], [1])}) : vector<64xf32>
      vector.transfer_write %r, %out[%row, %c0] : vector<64xf32>, {fat}
    }} {{mapping = [#iree_codegen.workgroup_mapping<x>]}}"""
    halves = np.arange(512, dtype=np.float32)
    expected = halves.reshape(2, 4, 64).sum(0)[:3]
    return kernel("", body, (64, 1, 1), name=name), [halves, np.zeros((3, 64), np.float32), 3], expected


def who_runs(mapping, sizes, who, name="main"):
    """Each iteration of a loop over `sizes` writes one more than the number that `who` gives."""
    indices, memory = ", ".join(f"%i{at}" for at in range(len(sizes))), f"memref<{'x'.join(map(str, sizes))}xi32>"
    body = f"""%one = arith.constant 1 : i32
    scf.forall ({indices}) in ({", ".join(map(str, sizes))}) {{
      %id = {who}  %number = arith.index_cast %id : index to i32  %mark = arith.addi %number, %one : i32
      memref.store %mark, %out[{indices}] : {memory}
    }} {{mapping = [{mapping}]}}"""
    return kernel(f"%out: {memory}", body, (64, 2, 1), name=name), [np.zeros(sizes, np.int32)]


_ROW = np.arange(6 * 50).reshape(6, 50)
MAPPINGS = [
    ("#gpu.thread<linear_dim_1>, #gpu.thread<linear_dim_0>", "gpu.thread_id x", _ROW % 64),
    ("#gpu.thread<linear_dim_0>, #gpu.thread<linear_dim_1>", "gpu.thread_id y", _ROW.reshape(50, 6).T % 128 // 64),
    ("#gpu.thread<y>, #gpu.thread<x>", "gpu.thread_id x", _ROW % 50),
    ("#gpu.warp<linear_dim_0>", "gpu.subgroup_id : index", np.arange(7) % 4),
    ("#gpu.warp<y>, #gpu.warp<x>", "gpu.subgroup_id : index", np.array([[0, 1, 0], [2, 3, 2]])),
    ("#iree_gpu.lane_id<0>", "gpu.lane_id", np.arange(40) % 32),
    (
        ", ".join(f"#iree_codegen.workgroup_mapping<{each}>" for each in ("z:1", "z", "y", "x")),
        "gpu.block_id z",
        np.broadcast_to(np.arange(4).reshape(2, 2, 1, 1), (2, 2, 1, 2)),
    ),
]


def ballot(name="main"):
    """Only the even lanes get there, and of those the ones below 40 vote yes."""
    body = """%t = gpu.thread_id x  %c2 = arith.constant 2 : index  %c40 = arith.constant 40 : index
    %parity = arith.remui %t, %c2 : index  %is_even = arith.cmpi eq, %parity, %c0 : index
    scf.if %is_even {
      %yes = arith.cmpi ult, %t, %c40 : index  %votes = gpu.ballot %yes : i32
      memref.store %votes, %out[%t] : memref<64xi32>
    }"""
    return (
        kernel("%out: memref<64xi32>", body, (64, 1, 1), name=name),
        [np.zeros(64, np.int32)],
        [0x55555555, 0] * 16 + [0x55, 0] * 16,
    )


def large_shared_memory(floats, name="main"):
    """Threads pass their numbers, in reverse, through the ends of two buffers."""
    memory = f"memref<{floats // 2}xf32, #gpu.address_space<workgroup>>"
    body = f"""%t = gpu.thread_id x  %i = arith.index_cast %t : index to i32  %x = arith.sitofp %i : i32 to f32
    %a = memref.alloc() : {memory}  %b = memref.alloc() : {memory}
    %mine = affine.apply affine_map<(t) -> ({floats // 2 - 32} + t)>(%t)  %theirs = affine.apply affine_map<(t) -> ({floats // 2 - 1} - t)>(%t)
    memref.store %x, %a[%mine] : {memory}  memref.store %zero, %b[%mine] : {memory}
    gpu.barrier
    %y = memref.load %a[%theirs] : {memory}  %z = memref.load %b[%theirs] : {memory}  %r = arith.addf %y, %z : f32
    memref.store %r, %out[%t] : memref<32xf32>"""
    return kernel("%out: memref<32xf32>", body, name=name), [np.zeros(32, np.float32)], np.arange(32)[::-1]
