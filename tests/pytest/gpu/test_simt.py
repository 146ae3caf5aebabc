"""Hand-written code of one thread: its results, its reports and its counters."""

import numpy as np
import pytest
from support.kernels import kernel

import xdsl_streamhal as sh

SHARED = "memref<64xf32, #gpu.address_space<workgroup>>"
PRELUDE = f"""%t = gpu.thread_id x
%c1 = arith.constant 1 : index  %c3 = arith.constant 3 : index  %c32 = arith.constant 32 : index  %c63 = arith.constant 63 : index
%mirror = arith.subi %c63, %t : index  %low = arith.cmpi ult, %t, %c32 : index
%tile = memref.alloc() : {SHARED}
%x = memref.load %a[%t] : memref<4096xf32>
"""
FIRST_LINE = 9
PUT, GET = f"memref.store %x, %tile[%t] : {SHARED}\n", f"%y = memref.load %tile[%mirror] : {SHARED}\n"
FREE = f"memref.dealloc %tile : {SHARED}\n"
OUT = "memref.store %y, %o[%t] : memref<64xf32>\n"
RAMP = np.arange(4096, dtype=np.float32)


def run(body, lanes=32, **options):
    program = sh.load(
        kernel("%a: memref<4096xf32>, %o: memref<64xf32>", PRELUDE + body, (64, 1, 1), lanes), target="simt", **options
    )
    return program.main(RAMP, np.zeros(64, np.float32))[1].tolist(), program.statistics()


@pytest.mark.parametrize("stored", ["%copy", "%x"])
def test_a_barrier_on_workgroup_memory_waits_for_the_loads_that_fed_it(stored):
    body = f"""%old = memref.load %o[%mirror] : memref<64xf32>
    %sum = arith.addf %old, %x : f32
    %own = memref.alloca() : memref<f32>
    memref.store %sum, %own[] : memref<f32>
    %copy = memref.load %own[] : memref<f32>
    memref.store {stored}, %tile[%t] : {SHARED}
    gpu.barrier memfence [#gpu.address_space<workgroup>]
    amdgpu.sched_barrier allow = none
    {GET}{OUT}"""
    if stored == "%x":
        with pytest.raises(sh.HazardError, match="no barrier on global memory"):
            run(body)
    else:
        assert run(body)[0] == RAMP[63::-1].tolist()
        with pytest.raises(sh.HazardError, match="no barrier on global memory"):
            run(body.replace("gpu.barrier", "//").replace(GET, "%y = arith.negf %x : f32\n"))


OLD = "%old = memref.load %o[%mirror] : memref<64xf32>\n"
STAGE = f"memref.store %old, %tile[%t] : {SHARED}\n"
FENCE = "gpu.barrier memfence [#gpu.address_space<workgroup>]\n"
LOOP = "%last:2 = scf.for %i = %c1 to %c3 step %c1 iter_args(%one = %x, %other = %x) -> (f32, f32) {\n"
AGAIN = "%again = memref.load %o[%mirror] : memref<64xf32>\n"


def swapped(stored):
    return OLD + LOOP + "scf.yield %old, %x : f32, f32\n}\n" + STAGE.replace("%old", stored) + FENCE


@pytest.mark.parametrize(
    "body",
    [
        OLD + STAGE + FENCE + AGAIN,
        OLD + AGAIN + STAGE + FENCE,
        OLD + STAGE + FENCE + AGAIN + STAGE.replace("%old", "%again"),
        OLD + "%first = memref.load %o[%c1] : memref<64xf32>\n" + STAGE + FENCE,
        OLD + f"scf.if %low {{\n{STAGE}}}\n" + FENCE,
        OLD + FENCE + STAGE,
        LOOP + OLD + STAGE.replace("%old", "%one") + FENCE + "scf.yield %old, %x : f32, f32\n}\n",
        swapped("%last#1"),
    ],
    ids=["later", "second", "second staged", "other thread", "some threads", "too late", "prefetch", "other result"],
)
def test_a_load_that_is_still_in_flight_races_beside_one_that_is_over(body):
    with pytest.raises(sh.HazardError, match="no barrier on global memory"):
        run(body + OUT.replace("%y", "%x"))


def in_blocks(start, body, passed_on):
    return f"""cf.br ^head(%c1, {start} : index, f32)
    ^head(%i: index, %one: f32):
    %goes_on = arith.cmpi ult, %i, %c3 : index
    cf.cond_br %goes_on, ^body, ^exit
    ^body:
    {body}%next = arith.addi %i, %c1 : index
    cf.br ^head(%next, {passed_on} : index, f32)
    ^exit:
    """


def test_a_prefetch_in_a_loop_of_blocks_stays_in_flight():
    with pytest.raises(sh.HazardError, match="no barrier on global memory"):
        run(in_blocks("%x", OLD + STAGE.replace("%old", "%one") + FENCE, "%old") + OUT.replace("%y", "%x"))


ACCUMULATE = PUT + FENCE + GET + "%sum = arith.addf %one, %y : f32\n" + FENCE


@pytest.mark.parametrize(
    "body",
    [
        OLD + FENCE + STAGE + FENCE,
        swapped("%last#0"),
        OLD + LOOP.replace("%one = %x", "%one = %old") + ACCUMULATE + "scf.yield %sum, %x : f32, f32\n}\n",
        OLD + in_blocks("%old", ACCUMULATE, "%sum"),
        in_blocks("%x", OLD, "%old") + STAGE.replace("%old", "%one") + FENCE,
    ],
    ids=["barrier", "loop", "accumulator", "accumulator in blocks", "after blocks"],
)
def test_a_load_may_pass_barriers_and_loops_on_its_way_to_workgroup_memory(body):
    assert run(body + OUT.replace("%y", "%x"))[0] == RAMP[:64].tolist()


def test_a_matrix_instruction_waits_for_its_operands():
    body = f"""{OLD}%start = vector.broadcast %old : f32 to vector<4xf32>
    %sum = amdgpu.mfma 16x16x4 %x * %x + %start : f32, f32, vector<4xf32>
    """
    assert run(body + FENCE + OUT.replace("%y", "%x"), lanes=64)[0] == RAMP[:64].tolist()
    with pytest.raises(sh.HazardError, match="no barrier on global memory"):
        run(body.replace("%start =", FENCE + "%start =") + OUT.replace("%y", "%x"), lanes=64)


def test_no_barrier_waits_for_the_load_of_another_workgroup():
    body = f"""{OLD}{STAGE}{FENCE}%group = gpu.block_id x
    %is_second = arith.cmpi eq, %group, %c1 : index
    scf.if %is_second {{ {OUT.replace("%y", "%x")} }}"""
    with pytest.raises(sh.HazardError, match="nothing orders two workgroups"):
        run(body, grid=(2, 1, 1))


def test_a_barrier_orders_an_exchange():
    assert run(PUT + "gpu.barrier\n" + GET + OUT)[0] == RAMP[63::-1].tolist()


@pytest.mark.parametrize(
    ("body", "line", "words"),
    [
        (PUT + GET, 1, ["data race: thread 0 (subgroup 0, lane 0) reads element [63] of %tile", "thread 63 (subgroup 1, lane 31) wrote", f":{FIRST_LINE}:"]),
        (PUT + "gpu.barrier memfence [#gpu.address_space<global>]\n" + GET, 2, ["data race", "no barrier on workgroup memory"]),
        (PUT + "gpu.barrier\n" + GET + PUT, 3, ["data race", "writes element [0]", "thread 63 (subgroup 1, lane 31) read"]),
        ("%y = memref.load %o[%c0] : memref<64xf32>\n" + OUT, 1, ["data race", "thread 0 (subgroup 0, lane 0) writes element [0] of %o"]),
        ("memref.store %x, %o[%c3] : memref<64xf32>", 0, ["data race", "element [3] of %o"]),
        ("memref.store %x, %o[%t] : memref<64xf32>\nmemref.store %x, %o[%mirror] : memref<64xf32>", 1, ["data race", "wrote"]),
        ("scf.if %low {\ngpu.barrier\n}", 1, ["divergent barrier", "threads 0-31, but not by threads 32-63"]),
        ("scf.for %i = %t to %c63 step %c32 {\ngpu.barrier\n}", 1, ["divergent barrier", "not by thread 63"]),
        ("scf.if %low {\n" + PUT + "}\ngpu.barrier\n" + GET, 4, ["uninitialized read: thread 0", "element [63] of %tile"]),
        ("%own = memref.alloca() : memref<2xf32>\nscf.if %low { memref.store %x, %own[%c1] : memref<2xf32> }\n%y = memref.load %own[%c1] : memref<2xf32>", 2, ["uninitialized read: thread 32"]),
        (PUT + "gpu.barrier\n" + FREE + GET, 3, ["use after deallocation: thread 0", "reads %tile", "deallocated here"]),
        ("scf.if %low {\n" + FREE + "}\n" + PUT, 3, ["use after deallocation: thread 0", "writes %tile"]),
        (FREE + FREE, 1, ["deallocated twice"]),
        ("%own = memref.alloc() : memref<2xf32>\n%v = memref.cast %own : memref<2xf32> to memref<?xf32>\nmemref.dealloc %own : memref<2xf32>\nmemref.store %x, %v[%c1] : memref<?xf32>", 3, ["use after deallocation", "%own"]),
        ("%v = vector.transfer_read %o[%t], %zero {in_bounds = [true]} : memref<64xf32>, vector<2xf32>", 0, ["out of bounds: thread 63", "element [64] of %o"]),
        ("%i = arith.subi %t, %c1 : index\nmemref.store %x, %o[%i] : memref<64xf32>", 1, ["out of bounds: thread 0", "element [-1]"]),
        ("%v = memref.subview %o[%t] [2] [1] : memref<64xf32> to memref<2xf32, strided<[1], offset: ?>>\n%y = memref.load %v[%c1] : memref<2xf32, strided<[1], offset: ?>>", 1, ["out of bounds: thread 63", "a view of %o"]),
        ("%k = arith.constant 1 : i32  %w = arith.constant 32 : i32  %few = arith.cmpi ult, %t, %c3 : index\nscf.if %few {\n%y, %ok = gpu.shuffle xor %x, %k, %w : f32\n}", 2, ["uninitialized read: thread 2", "lane 3"]),
    ],
)  # fmt: skip
def test_reports(body, line, words):
    with pytest.raises(sh.HazardError) as caught:
        run(body)
    assert caught.value.diagnostics[0].place.line == FIRST_LINE + line
    assert [each for each in words if each not in str(caught.value)] == [], caught.value


def test_a_loop_may_allocate_again_what_it_has_deallocated():
    trip = f"%tile = memref.alloc() : {SHARED}\n{PUT}gpu.barrier\n{GET}{OUT}gpu.barrier\n{FREE}"
    assert run(f"scf.for %i = %c0 to %c3 step %c1 {{\n{trip.replace('%tile', '%again')}}}")[0] == RAMP[63::-1].tolist()


def test_unordered_writes_of_one_value_are_no_race():
    write = "memref.store %seven, %o[%c3] : memref<64xf32>\n"
    assert run("%seven = arith.constant 7.0 : f32\n" + write * 2, grid=(2,))[0][:5] == [0, 0, 0, 7, 0]


def test_no_barrier_orders_two_workgroups():
    body = (
        "gpu.barrier\n%old = memref.load %o[%t] : memref<64xf32>\n%y = arith.addf %old, %x : f32\n"
        + OUT
        + "gpu.barrier"
    )
    assert run(body)[0] == RAMP[:64].tolist()
    with pytest.raises(sh.HazardError, match=r"workgroup \(0, 1, 0\) reads .* workgroup \(0, 0, 0\) wrote"):
        run(body, grid=(1, 2))


def test_workgroup_memory_starts_empty_in_each_workgroup():
    body = (
        "%g = gpu.block_id x  %first = arith.cmpi eq, %g, %c0 : index\nscf.if %first {\n"
        + PUT
        + "}\ngpu.barrier\n"
        + GET
    )
    with pytest.raises(sh.HazardError, match=r"uninitialized read: .* of workgroup \(1, 0, 0\)"):
        run(body, grid=(2,))


def test_divergent_loops_and_branches_carry_vectors():
    body = """%v = vector.broadcast %x : f32 to vector<64xf32>  %ones = arith.constant dense<1.0> : vector<64xf32>
    %sum = scf.for %i = %c0 to %t step %c3 iter_args(%s = %ones) -> vector<64xf32> {
      %next = arith.addf %s, %v : vector<64xf32>
      scf.yield %next : vector<64xf32>
    }
    %chosen = arith.select %low, %sum, %ones : vector<64xf32>
    %y = vector.extract %chosen[%mirror] : f32 from vector<64xf32>\n"""
    assert run(body + OUT)[0] == [1 + t * len(range(0, t, 3)) * (t < 32) for t in range(64)]


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        ("%y = gpu.subgroup_reduce add %x : (f32) -> f32", lambda t: sum(range(t // 32 * 32, t // 32 * 32 + 32))),
        ("%y = gpu.subgroup_reduce maximumf %x cluster(size = 4, stride = 2) : (f32) -> f32", lambda t: t | 6),
        ("%y, %ok = gpu.shuffle xor %x, %k, %w : f32", lambda t: t ^ 5),
        ("%y, %ok = gpu.shuffle idx %x, %k, %w : f32", lambda t: t // 32 * 32 + 5),
        ("%s, %ok = gpu.shuffle up %x, %k, %w : f32  %y = arith.select %ok, %s, %zero : f32", lambda t: (t - 5) * (t % 32 >= 5)),
        ("%s, %ok = gpu.shuffle down %x, %k, %w : f32  %y = arith.select %ok, %s, %zero : f32", lambda t: (t + 5) * (t % 32 < 27)),
    ],
)  # fmt: skip
def test_subgroup_ops(op, expected):
    assert run(f"%k = arith.constant 5 : i32  %w = arith.constant 32 : i32\n{op}\n{OUT}")[0] == [
        expected(t) for t in range(64)
    ]


@pytest.mark.parametrize(
    ("stride", "sectors", "conflicts"), [(0, 1, 0), (1, 4, 0), (2, 8, 1), (8, 32, 7), (32, 32, 31), (33, 32, 0)]
)
def test_counters_of_a_strided_access(stride, sectors, conflicts):
    """The figures are for one subgroup. There are two, and the prelude loads 8 sectors."""
    big = SHARED.replace("64", "4096")
    body = f"""%s = arith.constant {stride} : index  %i = arith.muli %t, %s : index  %big = memref.alloc() : {big}
    %y = memref.load %a[%i] : memref<4096xf32>\nmemref.store %y, %big[%i] : {big}\ngpu.barrier\n"""
    expected = {
        "global_load_sectors": 8 + 2 * sectors,
        "global_store_sectors": 8,
        "bank_conflicts": 2 * conflicts,
        "barriers": 1,
    }
    assert expected.items() <= run(body + OUT)[1].items()


def test_sizes_come_from_the_kernel_or_the_options():
    text = "func.func @main() -> index {\n%n = gpu.num_subgroups : index\nreturn %n : index\n}"
    assert sh.load(text, target="simt", workgroup_size=(16, 4), subgroup_size=8).main() == 8
    with pytest.raises(sh.UnsupportedError, match="no workgroup size"):
        sh.load(text, target="simt").main()
    with pytest.raises(sh.UnsupportedError, match="--target=simt"):
        sh.load(text).main()
    with pytest.raises(sh.CallError, match="translation_info says otherwise"):
        run("", workgroup_size=(32,))
    with pytest.raises(sh.CallError, match="a grid is one to three positive integers"):
        run("", grid=(0,))
    with pytest.raises(sh.ExecutionError, match="result 0 differs between threads"):
        sh.load(text.replace("gpu.num_subgroups : index", "gpu.lane_id"), target="simt", workgroup_size=(4,)).main()
