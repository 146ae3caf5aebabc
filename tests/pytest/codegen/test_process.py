"""Native code as part of a process: tiering, the disk cache, threads, forks, signals and memory."""

import os
import platform
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from support.dispatches import Dispatch, load

from xdsl_streamhal.codegen.cpu import compiler
from xdsl_streamhal.codegen.cpu.llvm import engine
from xdsl_streamhal.diagnostics import CallError, ExecutionError
from xdsl_streamhal.interpreter import loop_nest
from xdsl_streamhal.targets.cpu.runtime import the_runtime

pytestmark = pytest.mark.skipif(platform.system() != "Linux", reason="these tests read /proc")


def squaring(size):
    """x @ x, large enough for the thread pool."""
    dispatch = Dispatch()
    x, zeros = dispatch.input(np.ones((size, size), np.float32)), dispatch.fill((size, size), "f32", "0.0")
    return dispatch.text(
        dispatch.op(
            x.shape, "f32", f"linalg.matmul ins({x}, {x} : {{type}}, {{type}}) outs({zeros} : {{type}}) -> {{type}}"
        )
    )


def script(body):
    start = f"import os, sys, time\nimport numpy as np\nimport xdsl_streamhal as sh\nmain = sh.load({squaring(96)!r}).main\n"
    return [sys.executable, "-c", start + "x = np.ones((96, 96), np.float32)\n" + textwrap.dedent(body)]


def output_of(body, **environment):
    defaults = {"STREAMHAL_NATIVE": "always", "OPENBLAS_NUM_THREADS": "1"}
    return subprocess.run(
        script(body),
        env=os.environ | defaults | environment,
        check=True,
        stdout=subprocess.PIPE,
        text=True,
        timeout=120,
    ).stdout.split()


def test_llvm_is_not_loaded_before_the_second_call_and_one_thread_means_no_workers():
    body = """
        for _ in range(2): print(main(x)[0, 0], "llvmlite" in sys.modules)
        print(len(os.listdir("/proc/self/task")))
    """
    assert output_of(body, STREAMHAL_NATIVE="auto", STREAMHAL_THREADS="1") == ["96.0", "False", "96.0", "True", "1"]


def argmax(dispatch, size):
    x, outputs = dispatch.input(np.ones(size, np.float32)), [dispatch.fill([], "f32", "0.0")]
    body = "%c = arith.cmpf ogt, %a0, %o0 : f32\n%r = arith.select %c, %a0, %o0 : f32\nlinalg.yield %r : f32"
    return dispatch.generic("i", ["i", ""], [x], outputs, body, "i")


def error_function(dispatch, size):
    x, body = dispatch.input(np.zeros(size * 100, np.float32)), "%r = math.erf %a0 : f32\nlinalg.yield %r : f32"
    return dispatch.generic("i", ["i", "i"], [x], [dispatch.empty(x.shape, "f32")], body)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(("build", "expected"), [(argmax, 1), (error_function, 0)])
def test_only_a_slow_kernel_is_compiled_before_its_first_run(build, expected, dynamic):
    for size, is_slow in [(15_000, True), (50, False)]:
        dispatch = Dispatch(dynamic)
        main = load(dispatch.text(build(dispatch, size)), "auto").main
        with mock.patch.object(compiler, "emit_kernel", wraps=compiler.emit_kernel) as emit:
            assert (main(*dispatch.arrays) == expected).all()
        assert emit.called == is_slow


def test_a_slow_op_on_small_tensors_is_compiled_before_its_first_run():
    text = """func.func @main(%x: tensor<300xi32>, %start: tensor<i32>) -> tensor<i32> {
      %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> ()>],
        iterator_types = ["reduction", "reduction"]} ins(%x, %x : tensor<300xi32>, tensor<300xi32>) outs(%start : tensor<i32>) {
      ^bb0(%a: i32, %b: i32, %total: i32):
        %less = arith.subi %total, %a : i32
        linalg.yield %less : i32
      } -> tensor<i32>
      return %r : tensor<i32>
    }"""
    with mock.patch.object(loop_nest._LoopNest, "run", side_effect=AssertionError("it was interpreted")):
        assert load(text, "auto").main(np.ones(300, np.int32), np.int32(0)) == -90_000


def test_many_quick_kernels_that_are_slow_together_are_compiled_before_their_first_run():
    text = squaring(400)
    start, stop = text.index("stream.cmd.dispatch"), text.index("} }", text.index("wo %")) + 3
    for launches, is_slow in [(1, False), (100, True)]:
        main = load(text[:start] + "\n".join([text[start:stop]] * launches) + text[stop:], "auto").main
        with mock.patch.object(compiler, "translate_function", wraps=compiler.translate_function) as translate:
            assert (main(np.ones((400, 400), np.float32)) == 400).all()
        assert translate.called == is_slow


def test_a_long_host_function_skips_the_optimiser():
    steps = "\n".join(f"%v{n + 1} = arith.addi %v{n}, %v0 : i32" for n in range(7000))
    main = load(f"util.func public @main(%v0: i32) -> i32 {{\n{steps}\nutil.return %v7000 : i32\n}}").main
    the_runtime()
    with mock.patch.object(engine, "optimize") as optimize:
        assert main(np.int32(2)) == 14_002
    optimize.assert_not_called()


def test_a_failure_of_the_code_generator_costs_only_speed_unless_native_code_is_forced(caplog):
    x = np.ones((4, 4), np.float32)
    with mock.patch.object(compiler, "emit_kernel", side_effect=ZeroDivisionError("a bug")):
        main = load(squaring(4), "auto").main
        assert [main(x)[0, 0] for _ in range(3)] == [4] * 3
        assert "compiling it failed" in caplog.text
        with pytest.raises(ExecutionError, match="a bug"):
            load(squaring(4), "always").main(x)


def test_an_unknown_mode_is_refused():
    with pytest.raises(CallError, match="STREAMHAL_NATIVE is 'sometimes'"):
        load(squaring(4), "sometimes")


def test_the_cache_is_reused_and_mended(tmp_path):
    def run():
        assert output_of("print(main(x)[0, 0])", STREAMHAL_CACHE_DIR=str(tmp_path)) == ["96.0"]
        return {entry: (entry.stat().st_ino, entry.read_bytes()) for entry in sorted(tmp_path.iterdir())}

    first = run()
    damaged, *intact = first
    damaged.write_bytes(first[damaged][1][:100] + b"?" + first[damaged][1][101:])
    second = run()
    assert intact and second.keys() == first.keys()
    assert all(second[entry] == first[entry] for entry in intact)
    assert second[damaged][1] == first[damaged][1]


def test_four_threads_at_once():
    main = load(squaring(96), "auto").main

    def work(seed):
        x = np.random.default_rng(seed).integers(-3, 4, (96, 96)).astype(np.float32)
        expected = x @ x
        return all(np.array_equal(main(x), expected) for _ in range(300))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(4)))


def test_a_forked_child_idle_workers_and_many_calls():
    body = """
        def threads(): return len(os.listdir("/proc/self/task"))
        def resident(): return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        def ticks(): return sum(map(int, open("/proc/self/stat").read().rpartition(")")[2].split()[11:13]))
        main(x)
        if (child := os.fork()) == 0:
            os._exit(0 if all((main(x) == 96).all() for _ in range(20)) and threads() == int(sys.argv[1]) else 1)
        print(os.waitpid(child, 0)[1])

        time.sleep(0.1)
        before = ticks()
        time.sleep(0.5)
        print(ticks() - before)

        strided = np.ones((96, 192), np.float32)[:, ::2]
        for _ in range(3000):
            main(strided)
        before = resident()
        for call in range(20_000):
            main(x if call % 10 else strided)
        print(resident() - before)
    """
    threads = min(len(os.sched_getaffinity(0)), 2)
    status, idle_ticks, growth = map(
        int, output_of(body.replace("int(sys.argv[1])", str(threads)), STREAMHAL_THREADS="2")
    )
    assert status == 0
    assert idle_ticks <= 2
    assert growth < 300_000


WAITING = """util.global private VARIABLE @count = 1 : i32
util.func private @wait(%x: i32) -> i32
util.func public @main(%x: i32) -> i32 {
  %y = util.call @wait(%x) : (i32) -> i32
  %count = util.global.load @count : i32
  %r = arith.addi %y, %count : i32
  util.return %r : i32
}"""


@pytest.mark.parametrize(("variable", "expected"), [("", "3"), ("mutable", "refused")])
def test_a_child_that_is_forked_during_another_threads_call(variable, expected):
    body = f"""
        import signal, threading
        inside, forked = threading.Event(), threading.Event()
        def wait(x):
            inside.set()
            forked.wait()
            return x
        main = sh.load({WAITING.replace("VARIABLE", variable)!r}, externals={{"wait": wait}}).main
        threading.Thread(target=main, args=[1]).start()
        inside.wait()
        child = os.fork()
        forked.set()
        if not child:
            signal.alarm(60)
            try:
                print(main(2), flush=True)
            except sh.CallError as error:
                print("refused" if "load the program again" in str(error) else error, flush=True)
            os._exit(0)
        print(os.waitpid(child, 0)[1], main(4))
    """
    assert output_of(body, STREAMHAL_NATIVE="auto") == [expected, "0", "5"]


def test_a_fork_does_not_keep_the_compiler_from_its_logger():
    code = """
        from xdsl_streamhal.forks import fork_waits
        import logging, os, signal, threading

        def compile():
            with fork_waits:
                compiling.set()
                forking.wait()
                logging.getLogger("compiler")

        signal.alarm(20)
        compiling, forking = threading.Event(), threading.Event()
        os.register_at_fork(before=forking.set)
        threading.Thread(target=compile).start()
        compiling.wait()
        if not os.fork():
            os._exit(0)
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(code)], check=True)


def test_a_child_that_is_forked_while_another_thread_loads_the_compiler():
    body = """
        import signal, threading
        main(x)
        threading.Thread(target=main, args=[x]).start()
        while "xdsl_streamhal.codegen.cpu.compiler" not in sys.modules:
            time.sleep(0.001)
        if not (child := os.fork()):
            signal.alarm(60)
            os._exit(0 if all((main(x) == 96).all() for _ in range(3)) else 1)
        print(os.waitpid(child, 0)[1])
    """
    assert output_of(body, STREAMHAL_NATIVE="auto") == ["0"]


ENDLESS_HOST = """util.func public @main(%go: i1) {
  cf.br ^again
^again:
  cf.cond_br %go, ^again, ^done
^done:
  util.return
}"""


def endless_kernel():
    dispatch = Dispatch()
    x, zeros = dispatch.input(np.ones(2_000_000, np.float32)), dispatch.fill([2_000_000], "f32", "0.0")
    body = "%d = arith.subf %a0, %a1 : f32\n%r = arith.maximumf %d, %o0 : f32\nlinalg.yield %r : f32"
    return dispatch.text(dispatch.generic("ij", ["i", "j", "i"], [x, x], [zeros], body, "j"))


def endless_reduction(combiner, rows, dynamic=False):
    """Each result is one item of work with 4 * 10**12 points. With several, workers must stop too."""
    dispatch = Dispatch(dynamic)
    x, zeros = dispatch.input(np.ones(2_000_000, np.float32)), dispatch.fill([rows], "f32", "0.0")
    body = f"%d = arith.subf %a0, %a1 : f32\n%r = arith.{combiner} %d, %o0 : f32\nlinalg.yield %r : f32"
    return dispatch.text(dispatch.generic("hij", ["i", "j", "h"], [x, x], [zeros], body, "ij"))


def test_ctrl_c_stops_native_code():
    reductions = endless_reduction("subf", 1, True), endless_reduction("subf", 1024), endless_reduction("maximumf", 32)
    body = f"""
        import signal, threading
        from xdsl_streamhal.targets.cpu.runtime import the_runtime
        signal.signal(signal.SIGINT, signal.default_int_handler)
        invoke = the_runtime().invoke
        def interrupted(*arguments):
            threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
            try:
                invoke(*arguments)
            except KeyboardInterrupt:
                print("stopped")
                raise
        the_runtime().invoke = interrupted
        for number, text in enumerate({[ENDLESS_HOST, endless_kernel(), *reductions]!r}):
            try:
                sh.load(text).main(np.ones(2_000_000, np.float32) if number else True)
            except KeyboardInterrupt:
                print("raised")
    """
    assert output_of(body) == ["stopped", "raised"] * 5


def test_a_short_run_imports_no_dialect_for_gpus():
    script = "import sys, xdsl_streamhal as sh; sh.load(sys.argv[1]).main([[1, 2, 3]]); print(*sys.modules)"
    example = Path(__file__).parents[3] / "examples/dense_layer.mlir"
    modules = subprocess.check_output([sys.executable, "-c", script, example], text=True).split()
    assert "xdsl_streamhal.dialects.stream" in modules
    assert {"xdsl.dialects.vector", "xdsl_streamhal.dialects.iree_gpu"}.isdisjoint(modules)
