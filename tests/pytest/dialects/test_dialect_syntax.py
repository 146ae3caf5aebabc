"""Holds the syntax of the dialects against IREE's, on the FileCheck samples and on random programs."""

import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.mlir_text import as_iree_sees, printed

from xdsl_streamhal.universe import UNIVERSE

FOLDER = Path(__file__).parents[2] / "filecheck" / "dialects"
HOST_DIALECTS = ["check", "hal", "hal_inline", "io_parameters", "stream", "util"]
KERNEL_DIALECTS = ["flow", "iree_linalg_ext", "iree_tensor_ext"]
SAMPLES = {path.stem: text for path in sorted(FOLDER.glob("*.mlir")) if "RUN: UNCHANGED" in (text := path.read_text())}
SAMPLES.pop("fusion", None)  # IREE does not have this dialect.


def without_idle_properties(text):
    """IREE's parsers differ in whether they record that no result is tied, or that no argument has attributes."""
    return re.sub(r", tied_operands = \[(-1 : index(, )?)*\]|(arg|res)_attrs = \[(\{\}(, )?)*\], ", "", text)


def assert_iree_agrees(source, module):
    original, *ours = as_iree_sees([source, printed(module), printed(module, generic=True)])
    assert original
    assert [without_idle_properties(text) for text in ours] == [without_idle_properties(original)] * 2
    return original


@pytest.mark.parametrize("name", SAMPLES)
def test_iree_reads_both_of_our_forms_and_we_read_its_generic_form(name, read):
    generic = assert_iree_agrees(SAMPLES[name], read(SAMPLES[name]))
    assert_iree_agrees(generic, read(generic))


def test_the_samples_hold_every_op(read):
    used = {op.name for text in SAMPLES.values() for op in read(text).walk()}
    ops = [op for name in HOST_DIALECTS + KERNEL_DIALECTS for op in UNIVERSE.all_dialects[name]().operations]
    assert {op.name for op in ops} <= used


SIZES = st.sampled_from(["%m", "%n", "%pair#0", "%pair#1"])
RESOURCES = {"%a": "!stream.resource<*>", "%b": "!stream.resource<external>", "%c": "!stream.resource<variable>"}
SCALARS = {"%word": "i32", "%n": "index"}
TYPES = RESOURCES | SCALARS


@st.composite
def encodings(draw):
    shape = draw(st.lists(st.sampled_from(["?", "1", "4"]), max_size=3))
    dims = ", ".join(draw(SIZES) for extent in shape if extent == "?")
    return f"tensor<{''.join(f'{extent}x' for extent in shape)}f32>{f'{{{dims}}}' if dims else ''}"


@st.composite
def dispatches(draw):
    """A dispatch of the tensor or async phase, with any mix of operands, ties and optional parts."""
    is_tensor = draw(st.booleans())
    operands = draw(st.lists(st.sampled_from(list(TYPES)), unique=True))
    tieable = [name for name in operands if name in RESOURCES]
    ties = draw(st.lists(st.sampled_from([None, *tieable]), max_size=3))

    encoding_of = {name: f"{draw(encodings())} in " if is_tensor else "" for name in [None, *tieable]}

    def sized(name, text):
        return f"{encoding_of[name]}{text}{{{draw(SIZES)}}}"

    def operand(name):
        return name if is_tensor or name in SCALARS else f"{name}[{draw(SIZES)} to {draw(SIZES)} for {draw(SIZES)}]"

    workload = ", ".join(draw(st.lists(SIZES, max_size=3)))
    return " ".join([
        "stream.tensor.dispatch" if is_tensor else "stream.async.dispatch",
        draw(st.sampled_from(["", "on(#hal.device.affinity<@device, [0, 1]>)"])),
        draw(st.sampled_from(["@e::@k", '@e::@"odd name"', "{@e::@k, @f::@k}"])),
        f"[{workload}]" if workload else "",
        f"({', '.join(map(operand, operands))})",
        draw(st.sampled_from(["", "{note = 1 : i8}"])),
        f": ({', '.join(sized(name, TYPES[name]) if name in RESOURCES else TYPES[name] for name in operands)})",
        f"-> ({', '.join(sized(tie, tie or draw(st.sampled_from(list(RESOURCES.values())))) for tie in ties)})",
    ])  # fmt: skip


@st.composite
def command_groups(draw, depth=2):
    if depth and draw(st.booleans()):
        members = draw(st.lists(command_groups(depth - 1), max_size=3))
        return f"stream.cmd.{draw(st.sampled_from(['serial', 'concurrent']))} {{ {' '.join(members)} }}"
    modes = draw(st.lists(st.sampled_from(["ro", "wo", "rw"]), min_size=1, max_size=3))
    bindings = (f"{mode} %inner[{draw(SIZES)} for {draw(SIZES)}] : {TYPES['%a']}{{{draw(SIZES)}}}" for mode in modes)
    uniforms = draw(st.sampled_from(["", "(%word : i32)", "[%m](%n, %word : index, i32)"]))
    return f"stream.cmd.dispatch @e::@k{uniforms} {{ {', '.join(bindings)} }}"


@settings(max_examples=15)
@given(st.lists(dispatches(), min_size=1, max_size=4), command_groups(), st.sampled_from(["", "once", "await(%t) =>"]))
def test_random_programs_survive_both_syntaxes(read, work, commands, options):
    arguments = ", ".join(f"{name}: {type}" for name, type in TYPES.items())
    source = "\n".join([
        f"util.func @main({arguments}, %m: index, %t: !stream.timepoint) {{",
        "%pair:2 = util.optimization_barrier %m, %n : index, index",
        *work,
        f"stream.cmd.execute {options} with(%a as %inner: {TYPES['%a']}{{%m}}) {{ {commands} }} => !stream.timepoint",
        "util.return }",
    ])  # fmt: skip
    module = read(source)
    for generic in (False, True):
        assert read(printed(module, generic)).is_structurally_equivalent(module)
    assert_iree_agrees(source, module)
