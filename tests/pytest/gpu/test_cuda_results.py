"""The printed kernels, run on the host and, where there is one, on a GPU. `-k on_gpu` selects the latter."""

import json
import random
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support.cuda import host_library, kernel_of, needs_compiler, needs_nvrtc, run_on_host, why_no_gpu
from support.indexed_kernels import OPS, IndexedKernel
from support.kernels import RandomKernel, kernel
from support.matrices import tensor_core_examples, tiled_product
from support.printed_kernels import MAPPINGS, add_halves, ballot, large_shared_memory, who_runs
from support.thread_code import COLUMNS, divergent_subgroup_ops, index_arithmetic
from support.vector_ops import CASES, INPUTS, function

import xdsl_streamhal as sh
from xdsl_streamhal.codegen.cuda import translation_unit
from xdsl_streamhal.dialects.iree_gpu import INTRINSICS
from xdsl_streamhal.interpreter.elementwise import RULES
from xdsl_streamhal.targets.cuda.gpu import compiled

ROOT = Path(__file__).parents[3]
SUITE = ROOT.parent / "shared" / "conformance" / "vector-distribution"
PASS = "gpu-vector-distribute"
EXACT = {"rtol": 0, "atol": 0}


def random_kernels():
    for seed in range(30):
        drawn = RandomKernel(random.Random(seed), 32, name=f"seed{seed}")
        yield sh.load(drawn.text, PASS, target="cuda"), drawn.inputs, drawn.expected, EXACT


def examples():
    x, y = np.random.default_rng(0).standard_normal((2, 3, 4096), np.float32)
    powers, normal = np.exp(x), (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
    ragged = x.reshape(-1)[: 100 * 70].reshape(100, 70)
    for name, inputs, grid, expected in [
        ("saxpy", [2.5, x, y], (4, 3), 2.5 * x + y),
        ("softmax", [x], (3,), powers / powers.sum(1, keepdims=True)),
        ("layer_norm", [x, y[0], y[1]], (3,), normal * y[0] + y[1]),
        ("transpose", [ragged], (2, 2), ragged.T),
    ]:
        program = sh.load(ROOT / "examples" / "gpu" / f"{name}.mlir", PASS, target="cuda", grid=grid)
        yield (
            program,
            [*inputs, np.zeros_like(expected)],
            [*filter(np.ndim, inputs), expected],
            {"rtol": 1e-5, "atol": 1e-6},
        )


def suite():
    if not SUITE.exists():
        pytest.skip("the conformance suites are not beside the repository")
    programs = {}
    for case in json.loads((SUITE / "cases.json").read_text()):
        if (
            case["kind"] == "run"
            and "flags" in case
            and "subgroup_size = 32" in (text := (SUITE / case["file"]).read_text())
        ):
            if case["file"] not in programs:
                renamed = text.replace("func.func @", "func.func @iree_" if ".iree" in case["file"] else "func.func @")
                programs[case["file"]] = sh.load(renamed, case.get("pipeline", ""), target="cuda")
            data = np.load(SUITE / case["data"])
            inputs, outputs = (
                [data[f"{side}{at}"] for at in range(sum(name.startswith(side) for name in data))]
                for side in ("in", "out")
            )
            yield programs[case["file"]], inputs, outputs, {"rtol": case["rtol"], "atol": case["atol"]}


def vector_ops():
    for number, (ops, expected) in enumerate(CASES):
        text = function(ops, expected).replace("@main", f"@case{number}")
        yield sh.load(text, target="cuda", workgroup_size=(1,)), INPUTS, [expected], EXACT


def ending_in(text, inputs, *expected, tolerance=EXACT):
    """A case whose last arrays are its results."""
    arrays = [each for each in inputs if isinstance(each, np.ndarray)]
    return sh.load(text, PASS, target="cuda"), inputs, [*arrays[: -len(expected)], *expected], tolerance


def tensor_cores():
    for name in ("NV_MMA_SYNC_F32_16x8x16_F16", "NV_MMA_SYNC_F32_16x8x16_BF16", "NV_MMA_SYNC_F16_16x8x16_F16"):
        yield ending_in(*tiled_product(random.Random(name), INTRINSICS[name], name=name))
    for example in tensor_core_examples():
        yield ending_in(*example, tolerance={"rtol": 2e-3, "atol": 2e-3})


def indexed_ops():
    for op in OPS:
        for seed in range(2):
            drawn = IndexedKernel(random.Random(seed), op, f"{op}{seed}")
            yield ending_in(drawn.text, drawn.inputs, *drawn.expected)


def printed_by_iree():
    for at, (mapping, who, expected) in enumerate(MAPPINGS):
        yield ending_in(*who_runs(mapping, expected.shape, who, f"mapping{at}"), expected + 1)
    for case in (add_halves("add_halves"), ballot("ballot"), large_shared_memory(20000, "large")):
        yield ending_in(*case)


DTYPES = {
    "i1": np.bool_,
    "i8": np.int8,
    "i32": np.int32,
    "i64": np.int64,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
}
ON_TWO_FLOATS = "addf subf mulf divf remf minimumf maximumf minnumf maxnumf atan2 copysign powf"
ON_ONE_FLOAT = "negf absf acos asinh atan cbrt ceil cos erf erfc exp exp2 expm1 floor log log1p log2 round roundeven rsqrt sin sqrt tanh trunc"
ON_TWO_INTEGERS = (
    "addi subi muli divsi divui floordivsi ceildivsi ceildivui remsi remui minsi maxsi minui maxui andi ori xori ipowi"
)


def elementwise_ops(type_):
    """Each op on %a and %b, with the type of its result."""

    def plain(names, operands):
        return [
            (f"{'arith' if f'arith.{name}' in RULES else 'math'}.{name} {operands} : {type_}", type_)
            for name in names.split()
        ]

    def casts(name, *targets):
        return [(f"arith.{name} %a : {type_} to {each}", each) for each in targets if each != type_]

    if type_ == "i1":
        return (
            plain("addi muli minsi maxui xori", "%a, %b")
            + casts("extsi", "i8")
            + casts("extui", "i32")
            + casts("sitofp", "f32")
            + [("arith.cmpi slt, %a, %b : i1", "i1")]
        )
    if type_.startswith("i"):
        ops = (
            plain(ON_TWO_INTEGERS, "%a, %b")
            + plain("absi ctlz cttz ctpop", "%a")
            + plain("shli shrsi shrui", "%a, %three")
        )
        ops += [
            (f"arith.cmpi {each}, %a, %b : {type_}", "i1")
            for each in ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]
        ]
        ops += [(f"arith.{name}_extended %a, %b : {type_}", type_) for name in ("mului", "mulsi")] + [
            (f"arith.addui_extended %a, %b : {type_}, i1", "i1")
        ]
        return (
            ops
            + casts("extsi", "i64")
            + casts("extui", "i64")
            + casts("trunci", "i1", "i8")
            + casts("sitofp", "f32", "f16")
            + casts("uitofp", "f64")
        )
    predicates = "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true"
    ops = plain(ON_TWO_FLOATS, "%a, %b") + plain(ON_ONE_FLOAT, "%a") + plain("fma", "%a, %b, %three")
    ops += [(f"arith.cmpf {each}, %a, %b : {type_}", "i1") for each in predicates.split()]
    ops += [(f"math.{each} %a : {type_}", "i1") for each in ("isnan", "isinf", "isfinite")] + [
        (f"arith.fptosi %b : {type_} to i8", "i8")
    ]
    bits = type_.lstrip("bf")
    return (
        ops + casts("extf", "f64") + casts("bitcast", f"i{bits}") + casts("truncf", *["f16", "bf16"] * (bits != "16"))
    )


def elementwise():
    """Against the simulator, whose table of ops is held against IREE."""
    generator = np.random.default_rng(0)
    for type_, dtype in DTYPES.items():
        if "f" in type_:
            a, b = (generator.standard_normal((2, 32)) * 3).astype(dtype)
            a[:7], b[5:8] = [np.nan, np.inf, -np.inf, 0, 2.5, 1, -0.5], [1, -0.5, a[7]]
        else:
            a, b = (
                generator.integers(-(2**63), 2**63, (2, 32)).astype(dtype)
                if type_ != "i1"
                else generator.random((2, 32)) < 0.5
            )
            if type_ != "i1":
                a[:3], b[:16] = [0, np.iinfo(dtype).min, 7], np.resize([3, -5, 7], 16)
                b[b == 0] = 1
        ops, memory = elementwise_ops(type_), f"memref<32x{type_}>"
        body = f"%t = gpu.thread_id x\n%a = memref.load %as[%t] : {memory}\n%b = memref.load %bs[%t] : {memory}\n"
        body += f"%three = arith.constant {'3.0' if 'f' in type_ else 1 if type_ == 'i1' else 3} : {type_}\n"
        for at, (op, result) in enumerate(ops):
            body += f"{f'%low{at}, ' * ('_extended' in op)}%r{at} = {op}\nmemref.store %r{at}, %o{at}[%t] : memref<32x{result}>\n"
        text = kernel(
            f"%as: {memory}, %bs: {memory}, "
            + ", ".join(f"%o{at}: memref<32x{result}>" for at, (_, result) in enumerate(ops)),
            body,
            name=f"on_{type_}",
        )
        inputs = [a, b, *(np.zeros(32, DTYPES.get(result, np.int16)) for _, result in ops)]
        tolerance = {"f16": 2e-3, "bf16": 1e-2, "f32": 2e-6, "f64": 1e-12}.get(type_, 0)
        yield (
            sh.load(text, target="cuda"),
            inputs,
            sh.load(text, target="simt").outputs(f"on_{type_}", *inputs),
            {"rtol": tolerance, "atol": 0},
        )


def exact_floats():
    """Results just beside a tie, which a second rounding would get wrong, and the bits of NaNs."""
    cases = {
        "math.fma %odd, %three, %tiny : bf16": ("bf16", 0x4041),
        "arith.truncf %double : f64 to bf16": ("bf16", 0x3F81),
        "arith.sitofp %long : i64 to bf16": ("bf16", 0x5D81),
        "arith.negf %nan : f16": ("f16", 0xFC01),
        "arith.constant 0x7FA00001 : f32": ("f32", 0x7FA00001),
    }
    body = f"""%odd = arith.constant 0x3F81 : bf16  %three = arith.constant 3.0 : bf16
    %tiny = arith.constant -1.0e-30 : bf16  %double = arith.constant {1 + 2**-8 + 2**-40} : f64
    %long = arith.constant {2**60 + 2**52 + 1} : i64  %nan = arith.constant 0x7C01 : f16\n"""
    for at, (op, (type_, _)) in enumerate(cases.items()):
        bits = f"i{type_[-2:]}"
        body += f"""%r{at} = {op}  %bits{at} = arith.bitcast %r{at} : {type_} to {bits}
        %wide{at} = arith.extui %bits{at} : {bits} to i64  %at{at} = arith.constant {at} : index
        memref.store %wide{at}, %out[%at{at}] : memref<5xi64>\n"""
    program = sh.load(kernel("%out: memref<5xi64>", body, name="exact"), target="cuda")
    yield program, [np.zeros(5, np.int64)], [np.int64([bits for _, bits in cases.values()])], EXACT


def hand_written():
    """Names that C++ keeps for itself, views, a call, a table, and loops whose variables change places."""
    view = "memref<2xi32, strided<[1], offset: ?>>"
    body = f"""%int = gpu.thread_id y  %threadIdx = gpu.lane_id  %i = arith.constant 1 : index  %NAN = arith.constant 2 : index
    %load = affine.apply affine_map<(d0) -> (d0 * 2)>(%threadIdx)
    %flat = memref.collapse_shape %out [[0, 1]] : memref<8x8xi32> into memref<64xi32>
    %expf = memref.subview %flat[%load] [2] [1] : memref<64xi32> to {view}
    %a.b, %a-b = scf.while (%x = %c0, %y = %i) : (index, index) -> (index, index) {{
      %go = arith.cmpi ult, %y, %threadIdx : index
      scf.condition(%go) %x, %y : index, index
    }} do {{
    ^bb0(%p: index, %q: index):
      %sum = arith.addi %p, %q : index
      scf.yield %q, %sum : index, index
    }}
    %_, %__x = scf.for %for = %c0 to %int step %i iter_args(%m = %a.b, %n = %a-b) -> (index, index) {{
      %next = arith.addi %m, %i : index
      scf.yield %n, %next : index, index
    }}
    %first = func.call @narrow(%_) : (index) -> i32
    %table = memref.get_global @"*/ #error" : memref<2xi32>
    %second = scf.index_switch %int -> i32
    case 1 {{ %v = memref.load %table[%i] : memref<2xi32>  scf.yield %v : i32 }}
    default {{ %w = func.call @narrow(%__x) : (index) -> i32  scf.yield %w : i32 }}
    memref.store %first, %expf[%c0] : {view}
    memref.store %second, %expf[%i] : {view}"""
    text = kernel("%out: memref<8x8xi32>", body, (8, 4, 1), name='"main\\0A#error"')
    text += 'memref.global "private" constant @"*/ #error" : memref<2xi32> = dense<[5, -6]>\n'
    text += "func.func private @narrow(%n: index) -> i32 {\n%r = arith.index_cast %n : index to i32\nreturn %r : i32\n}"
    expected = []
    for lane in range(32):
        x, y = 0, 1
        while y < lane:
            x, y = y, x + y
        for _ in range(lane // 8):
            x, y = y, x + 1
        expected += [x, -6 if lane // 8 == 1 else y]
    yield sh.load(text, target="cuda"), [np.zeros((8, 8), np.int32)], [np.reshape(expected, (8, 8))], EXACT


def against_simt(draw, count):
    inputs = [np.zeros((64, COLUMNS), np.int64), 3]
    for seed in range(count):
        text = draw(random.Random(seed), f"seed{seed}")
        yield sh.load(text, target="cuda"), inputs, sh.load(text, target="simt").outputs(f"seed{seed}", *inputs), EXACT


def indices():
    return against_simt(index_arithmetic, 20)


def divergence():
    yield from against_simt(divergent_subgroup_ops, 6)
    # The callee cannot see that its argument differs between threads.
    callee = """func.func private @sum(%is_low: i1, %x: f16) -> f16 {
      %r = scf.if %is_low -> f16 { %s = gpu.subgroup_reduce add %x : (f16) -> f16  scf.yield %s : f16 } else { scf.yield %x : f16 }
      return %r : f16
    }"""
    body = """%t = gpu.thread_id x  %five = arith.constant 5 : index  %low = arith.cmpi ult, %t, %five : index
    %x = memref.load %m[%t] : memref<32xf16>
    %y = func.call @sum(%low, %x) : (i1, f16) -> f16
    memref.store %y, %m[%t] : memref<32xf16>"""
    program = sh.load(kernel("%m: memref<32xf16>", body) + callee, target="cuda")
    yield program, [np.arange(32, dtype=np.float16)], [[10] * 5 + list(range(5, 32))], EXACT


@pytest.fixture(
    scope="module",
    params=[
        random_kernels,
        examples,
        suite,
        vector_ops,
        tensor_cores,
        indexed_ops,
        printed_by_iree,
        elementwise,
        exact_floats,
        hand_written,
        indices,
        divergence,
    ],
    ids=lambda each: each.__name__,
)
def cases(request):
    return list(request.param())


def kernels_of(cases):
    return list(dict.fromkeys(kernel_of(program) for program, *_ in cases))


def compare(cases, run):
    for program, inputs, expected, tolerance in cases:
        for at, (found, wanted) in enumerate(zip(run(program, inputs), expected, strict=False)):
            where = f"output {at} of {program.functions}"
            if found.dtype.kind in "iub":
                np.testing.assert_array_equal(found, wanted, where)
            else:
                np.testing.assert_allclose(
                    found.astype(float), np.asarray(wanted).astype(float), **tolerance, err_msg=where
                )


@needs_compiler
def test_on_host(cases, tmp_path, capfd):
    library = host_library(kernels_of(cases), tmp_path / "kernels.so")
    compare(cases, lambda program, inputs: run_on_host(library, program, inputs))
    assert capfd.readouterr().err == ""


def test_on_gpu(cases):
    if reason := why_no_gpu():
        pytest.skip(reason)
    compare(cases, lambda program, inputs: program.outputs(program.signature().name, *inputs))


@needs_nvrtc
def test_nvrtc_has_no_warning(cases):
    """For the oldest architecture. The tests of PTX below compile for a newer one."""
    cubin, warnings = compiled(translation_unit(kernels_of(cases)), "sm_80")
    assert warnings == "" and all(each.name.encode() in cubin for each in kernels_of(cases))


def ptx_of(printed):
    from cuda.bindings import nvrtc

    _, program = nvrtc.nvrtcCreateProgram(translation_unit([printed]).encode(), b"kernel.cu", 0, [], [])
    nvrtc.nvrtcCompileProgram(program, 1, [b"-arch=compute_90"])
    nvrtc.nvrtcGetPTX(program, text := bytearray(nvrtc.nvrtcGetPTXSize(program)[1]))
    return text.decode()


@needs_nvrtc
def test_the_matrix_examples_use_tensor_cores_and_keep_vectors_in_registers():
    for path, _, _ in tensor_core_examples():
        ptx = ptx_of(kernel_of(sh.load(path, PASS, target="cuda")))
        assert "mma.sync.aligned.m16n8k16" in ptx and "st.shared.v4" in ptx and ".local" not in ptx


@needs_nvrtc
def test_the_examples_move_128_bits_at_once_and_keep_vectors_in_registers():
    for each in kernels_of(examples()):
        ptx = ptx_of(each)
        accesses = {word for word in ptx.split() if word.startswith(("ld.global", "st.global"))}
        wide = {word for word in accesses if ".v4." in word}
        # The tiles at the edges of a transpose move single elements.
        assert {word[:2] for word in wide} == {"ld", "st"} and (wide == accesses or "transpose" in each.name), accesses
        assert ".local" not in ptx and ("shfl.sync.bfly" in ptx) == (
            each.name in ("softmax_kernel", "layer_norm_kernel")
        )
