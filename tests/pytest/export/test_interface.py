"""What C sees of an export: its functions, its header, and what it needs of the system."""

import platform
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support.exports import EMBEDDED, HOST, MACHINES, on_every_machine

import xdsl_streamhal as sh
from xdsl_streamhal import cli

HERE = Path(__file__).parent
pytestmark = HOST.needed


def needs(*tools):
    return pytest.mark.skipif(not all(map(shutil.which, tools)), reason=f"it needs {' and '.join(tools)}")


def export_both(folder, triple=None):
    sh.export(HERE / "service.mlir", folder, triple=triple)
    sh.export(HERE / "growing.mlir", folder, name="grow", triple=triple)
    return folder


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    return export_both(tmp_path_factory.mktemp("exported"))


def assert_passes(machine, folder, *flags, starter=()):
    machine.build(folder, *flags, HERE / "interface.c", "net.o", "grow.o")
    done = machine.run(folder, *starter)
    assert (done.returncode, done.stdout) == (0, "done\n"), done.stderr


@on_every_machine
def test_two_exports_used_rightly_and_wrongly(machine, tmp_path):
    assert_passes(machine, export_both(tmp_path, machine.triple), "-DROUNDS=3")


@needs("valgrind")
def test_ten_thousand_calls_under_valgrind(exported):
    assert_passes(
        HOST,
        exported,
        "-DROUNDS=280",
        starter=(
            "valgrind",
            "-q",
            "--leak-check=full",
            "--show-leak-kinds=all",
            "--errors-for-leak-kinds=all",
            "--error-exitcode=9",
        ),
    )


@needs("nm")
def test_the_object_shows_only_its_interface_and_has_no_state(exported):
    lines = subprocess.run(["nm", exported / "net.o"], capture_output=True, text=True, check=True).stdout.splitlines()
    kinds = {line.split()[-1]: line.split()[-2] for line in lines}
    functions = {"create", "destroy", "error", "release", "divide", "pick", "poke"}
    assert {name for name, kind in kinds.items() if kind == "T"} == {f"net_{each}" for each in functions}
    assert set(kinds.values()) <= set("TtrU")
    system = re.compile(r"(pthread|sched)_\w+|mem\w+|bcmp|malloc|posix_memalign|madvise|free|clock_gettime")
    assert [name for name, kind in kinds.items() if kind == "U" and not system.fullmatch(name)] == []


@needs("c++")
@pytest.mark.parametrize("includes", [["net.h", "grow.h"], ["dlpack/dlpack.h", "net.h"], ["net.h", "dlpack/dlpack.h"]])
@pytest.mark.parametrize("compiler", ["cc -x c -std=c99", "c++ -x c++ -std=c++11"])
def test_the_header_in_c_and_cpp_beside_dlpacks(exported, tmp_path, compiler, includes):
    if "grow.h" not in includes and not Path("/usr/include/dlpack").exists():
        pytest.skip("it needs dlpack.h")
    text = "".join(f'#include "{each}"\n' for each in includes) + "int main(void) { net_destroy(0); return 0; }\n"
    command = f"{compiler} -Wall -Wextra -pedantic -Werror -I. - -x none net.o -lm -lpthread -o".split()
    subprocess.run([*command, tmp_path / "main"], cwd=exported, input=text, text=True, check=True)


def test_the_header_documents_each_signature(exported):
    text = (exported / "net.h").read_text()
    assert "@pick\n *   inputs[0]: 4xi32\n *   inputs[1]: i32\n *   outputs[0]: i32 */\nint net_pick(" in text
    assert "ARENA_SIZE" not in (exported / "grow.h").read_text()


def identity(name):
    return f'util.func public @"{name}"(%x: i32) -> i32 {{\nutil.return %x : i32\n}}\n'


def test_a_functions_name_stays_text(tmp_path):
    sh.export(identity("a*/ #error b\\0A??/"), tmp_path)
    (tmp_path / "main.c").write_text('#include "net.h"\nint main(void) { return !net_a____error_b____(0, 0, 0); }')
    HOST.build(tmp_path, "-Werror", "-Wall", "main.c", "net.o")
    assert HOST.run(tmp_path).returncode == 0


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (identity("f"), ["--name=2fast"], "'2fast' is not a C identifier"),
        (identity("f"), ["--name=../net"], "is not a C identifier"),
        (identity("f"), ["--name=class"], "reserved"),
        (identity("f"), ["--triple=sparc-sun-solaris"], "unknown triple 'sparc-sun-solaris'; the triples are x86_64"),
        (identity("f"), ["--triple=x86_64-linux-gnu", "--cpu=cortex-a72"], "unknown CPU 'cortex-a72'"),
        (identity("f"), ["--triple=thumbv7em-none-eabihf", "--cpu=host"], "unknown CPU 'host'"),
        (identity("f"), ["--triple=thumbv7em-none-eabihf", "--cpu=cortex-m3"], "no floating-point unit"),
        (identity("create"), [], r"in.mlir:1:1: error: .*net_create, is taken"),
        (identity("a.b") + identity("a$b"), [], r"in.mlir:4:1: error: .*net_a_b, is taken"),
        (
            "util.func private @f()\nutil.func @main() {\nutil.call @f() : () -> ()\nutil.return\n}",
            [],
            ":3:1: .*interp",
        ),
        ("util.func private @f()", [], "no public function"),
    ],
)
def test_refusals_write_nothing(tmp_path, capsys, text, flags, message):
    (source := tmp_path / "in.mlir").write_text(text)
    assert cli.main(["export", str(source), "-o", str(tmp_path / "out"), *flags]) in (1, 2)
    assert re.search(message, capsys.readouterr().err)
    assert list(tmp_path.iterdir()) == [source]


CREATING = """#include <stdio.h>
#include "grow.h"
int main(void) {
  grow *program;
  if (grow_create(NULL, &program)) printf("%s", grow_error(program));
  grow_destroy(program);
}"""


@pytest.mark.parametrize(
    ("machine", "cpu", "emulator", "verdicts"),
    [
        pytest.param(
            HOST,
            "haswell",
            "qemu-x86_64-static",
            {"Haswell": "", "Nehalem": "movbe", "Haswell,-avx2": "avx2", "Haswell,-xsave": "avx"},
            marks=[needs("qemu-x86_64-static"), pytest.mark.skipif(platform.machine() != "x86_64", reason="not x86")],
        ),
        pytest.param(
            MACHINES["aarch64"],
            "neoverse-n1",
            "qemu-aarch64-static",
            {"max": "", "cortex-a53": "lse"},
            marks=MACHINES["aarch64"].needed,
        ),
    ],
    ids=["x86_64", "aarch64"],
)
def test_a_cpu_that_lacks_a_feature_is_told_so(tmp_path, machine, cpu, emulator, verdicts):
    sh.export(HERE / "growing.mlir", tmp_path, name="grow", triple=machine.triple, cpu=cpu)
    (tmp_path / "main.c").write_text(CREATING)
    machine.build(tmp_path, "main.c", "grow.o")
    for emulated, lack in verdicts.items():
        done = machine.run(tmp_path, emulator, "-cpu", emulated)
        assert (done.returncode, done.stdout) == (
            0,
            lack and f"error: this CPU lacks {lack}, and grow was exported for {cpu}",
        )


@MACHINES["cortex-m4"].needed
def test_a_cortex_m_whose_fpu_is_off_is_told_so(tmp_path):
    machine = MACHINES["cortex-m4"]
    sh.export(HERE / "growing.mlir", tmp_path, name="grow", triple=machine.triple)
    turning_off = "grow *program; *(volatile unsigned *)0xE000ED88 = 0;"
    (tmp_path / "main.c").write_text(CREATING.replace("grow *program;", turning_off).replace('printf("%s", ', "puts("))
    machine.build(tmp_path, "main.c", "grow.o")
    assert "this CPU lacks an FPU that is turned on" in machine.run(tmp_path).stdout


@needs("make")
@pytest.mark.parametrize("goal", ["run", pytest.param("run-m4", marks=MACHINES["cortex-m4"].needed)])
def test_the_embedded_example(tmp_path, goal):
    shutil.copytree(EMBEDDED, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("build"))
    output = subprocess.run(["make", "-s", goal], cwd=tmp_path, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert re.findall(r"a (\w+) is a \1 ", output) == ["sine", "square", "sawtooth", "triangle"]
    if goal == "run-m4":
        command = ["arm-none-eabi-size", "-A", "build/m4/net.o"]
        sizes = dict(re.findall(r"^(\.\S+) +(\d+)", subprocess.check_output(command, cwd=tmp_path, text=True), re.M))
        assert sum(map(int, sizes.values())) - int(sizes[".rodata.weights"]) < 16_000
