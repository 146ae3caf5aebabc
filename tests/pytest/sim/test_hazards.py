import json

import numpy as np
import pytest
from support.streams import (
    CONSTANTS,
    NEGATE,
    concurrent,
    copy,
    dispatch,
    executable,
    execute,
    fill,
    line_of,
    load,
    program,
    sized,
    store,
    wait,
)

import xdsl_streamhal as sh

X = np.array([1, 2, 3, 4], np.float32)
ALLOCA = f"%t, %ready = stream.resource.alloca uninitialized : {sized('t')} => !stream.timepoint"
NEW_FENCE = '%device = hal.devices.get %c0 : !hal.device\n%fence = hal.fence.create device(%device : !hal.device) flags("None") : !hal.fence\n'
IMPORT_FENCE = "%gate = stream.timepoint.import %fence : (!hal.fence) => !stream.timepoint\n"
FIRST, SECOND = dispatch("negate", "ro x", "wo t"), dispatch("negate", "ro t", "wo r")


def dealloca(result, awaits):
    return f"{result} = stream.resource.dealloca await({awaits}) => %t : {sized('t')} => !stream.timepoint\n"


def run(text):
    return sh.load(text, target="sim").main(X.copy())


def hazard(text):
    with pytest.raises(sh.HazardError) as caught:
        run(text)
    (error,) = caught.value.diagnostics
    return error.message, [(each.place.line, each.message) for each in error.with_notes()]


def test_a_race_names_both_kernels_the_bytes_the_allocation_and_the_wait():
    text = program(execute("%a", FIRST) + execute("%b", SECOND) + wait("%a") + wait("%b"))
    message, lines = hazard(text)
    assert message.startswith("data race") and "bytes [0, 16)" in message
    expected = ["tensor.load", "tensor.store", FIRST, SECOND, "%t = stream.resource.alloc", "%a = ", "%b = "]
    assert {line for line, _ in lines} == {line_of(text, part) for part in expected}
    assert "must await" in dict(lines)[line_of(text, "%b = ")]


def test_the_wait_mends_it():
    np.testing.assert_array_equal(
        run(program(execute("%a", FIRST) + execute("%b", SECOND, awaits="%a") + wait("%b"))), X
    )


BOTH = execute("%a", FIRST, SECOND, awaits="%ready")
HAZARDS = {
    "concurrent": ("data race", program(execute("%a", concurrent(fill("r", 0, 12), fill("r", 8, 8))) + wait("%a"))),
    "result_not_awaited": ("data race: the caller", program(execute("%a", copy("x", "r")))),
    "alloca_not_awaited": (
        "use before allocation",
        program(execute("%a", FIRST, SECOND) + wait("%a"), transient=ALLOCA),
    ),
    "dealloca_too_early": (
        "use after deallocation",
        program(BOTH + dealloca("%d", "%ready") + wait("%a"), transient=ALLOCA),
    ),
    "use_after_dealloca": (
        "use after deallocation",
        program(dealloca("%d", "%ready") + BOTH + wait("%a"), transient=ALLOCA),
    ),
    "two_deallocas": (
        "deallocated twice",
        program(BOTH + dealloca("%d", "%a") + dealloca("%e", "%d") + wait("%e"), transient=ALLOCA),
    ),
    "kernel_uses_unwritten": (
        "uninitialized read: the kernel",
        program(execute("%a", copy("x", "t", length=12), SECOND) + wait("%a")),
    ),
    "caller_gets_copied_garbage": (
        "uninitialized read: the caller",
        program(execute("%a", fill("t", 0, 8), copy("t", "r")) + wait("%a")),
    ),
    "copy_overlaps": (
        "overlapping copy: 'stream.cmd.copy' reads bytes [0, 12) and writes bytes [4, 16)",
        program(execute("%a", fill("r"), copy("r", "r", 0, 4, 12)) + wait("%a")),
    ),
    "copy_onto_itself": ("overlapping copy", program(execute("%a", fill("r"), copy("r", "r")) + wait("%a"))),
    "past_the_end": ("out of bounds", program(execute("%a", copy("x", "r", 0, 4)) + wait("%a"))),
    "ro_binding": ("read-only", program(execute("%a", dispatch("negate", "ro x", "ro r")) + wait("%a"))),
    "fence_never_signalled": (
        "deadlock",
        program(NEW_FENCE + IMPORT_FENCE + execute("%a", copy("x", "r"), awaits="%gate") + wait("%a")),
    ),
    "fence_behind_itself": (
        "deadlock",
        program(
            NEW_FENCE
            + IMPORT_FENCE
            + execute("%a", copy("x", "r"), awaits="%gate")
            + "stream.timepoint.chain_external %a => (%fence : !hal.fence)\n"
            + wait("%a")
        ),
    ),
}


@pytest.mark.parametrize("name", HAZARDS)
def test_each_report(name):
    expected, text = HAZARDS[name]
    assert expected in hazard(text)[0]


def test_a_copy_between_neighbouring_ranges_is_fine():
    body = execute("%a", copy("x", "r"), copy("r", "r", 0, 8, 8)) + wait("%a")
    np.testing.assert_array_equal(run(program(body)), [1, 2, 1, 2])


def test_lowered_code_keeps_the_report_of_an_overlapping_copy():
    lowered = sh.load(HAZARDS["copy_overlaps"][1], "hal-inline-executables,stream-to-hal-inline", target="sim")
    with pytest.raises(sh.HazardError, match=r"overlapping copy: .util.buffer.copy"):
        lowered.main(X)


def async_program(body, executables=""):
    return f"""{executables}
    util.func public @main(%input: !hal.buffer_view) -> !hal.buffer_view {{
    {CONSTANTS}
    %x = stream.tensor.import %input : !hal.buffer_view -> tensor<4xf32> in {sized("x")}
    {body.replace("SIZED", sized("x"))}
    %output = stream.tensor.export %r : tensor<4xf32> in {sized("r")} -> !hal.buffer_view
    util.return %output : !hal.buffer_view
    }}"""


def test_an_overlap_is_reported_in_the_async_phase():
    shift = "%r = stream.async.copy %x[%c0 to %c12], %x[%c4 to %c16], %c12 : SIZED -> %x as SIZED"
    assert "overlapping copy" in hazard(async_program(shift))[0]


@pytest.mark.parametrize("target", ["sim", "reference", "cpu"])
def test_two_results_may_be_placed_in_one_resource(target):
    body = load("%v", 0, 2) + "%n = arith.negf %v : tensor<2xf32>\n" + store("%v", 1, 2) + store("%n", 2, 2)
    both = """%t = stream.async.alloca : SIZED
    %first, %r = stream.async.dispatch @both::@both_entry(%x[%c0 to %c16 for %c16], %t[%c0 to %c8 for %c8],
        %t[%c8 to %c16 for %c8]) : (SIZED, SIZED, SIZED) -> (%t{%c16}, %t{%c16})"""
    text = async_program(both, executable("both", ["readonly:4xf32", "writeonly:2xf32", "writeonly:2xf32"], body))
    np.testing.assert_array_equal(sh.load(text, target=target).main(X), [1, 2, -1, -2])


def test_an_encoding_may_pad_a_tensor():
    padded, tiled = sized("t").replace("c16", "c64"), "tensor<4xf32, #iree_encoding.testing<>>"
    there_and_back = f"""%t = stream.tensor.encode %x : tensor<4xf32> in SIZED -> {tiled} in {padded}
    %r = stream.tensor.encode %t : {tiled} in {padded} -> tensor<4xf32> in SIZED"""
    np.testing.assert_array_equal(run(async_program(there_and_back)), X)


def test_slices_stay_apart_when_a_viewer_rounds_them_to_nanoseconds():
    loaded = sh.load(program(execute("%a", *[copy("x", "r"), fill("r", 0, 12)] * 20) + wait("%a")), target="sim")
    loaded.main(X)
    events = json.loads(loaded.timeline().chrome_trace())["traceEvents"]
    slices = [(round(each["ts"] * 1e3), round(each["dur"] * 1e3)) for each in events if each["name"].startswith("cmd.")]
    assert len(slices) == 40
    assert [start + length for start, length in slices[:-1]] == [start for start, _ in slices[1:]]


def test_work_behind_a_fence_sees_what_is_written_before_the_signal():
    body = (
        NEW_FENCE + IMPORT_FENCE + execute("%late", SECOND, awaits="%gate") + execute("%early", FIRST) + wait("%early")
    )
    np.testing.assert_array_equal(run(program(body + "hal.fence.signal<%fence : !hal.fence>\n" + wait("%late"))), X)


def interleaved(second_offset):
    kernels = [
        executable(name, ["readonly:4xf32", "readwrite:4xf32"], load("%v", 0, 2) + store("%v", 1, 2, offset, 2))
        for name, offset in (("even", 0), ("odd", second_offset))
    ]
    return program(
        execute("%a", fill("r"), concurrent(*(dispatch(name, "ro x", "rw r") for name in ("even", "odd"))))
        + wait("%a"),
        "".join(kernels),
    )


def test_only_the_bytes_that_a_kernel_touches_count():
    np.testing.assert_array_equal(run(interleaved(1)), [1, 1, 2, 2])
    assert "data race" in hazard(interleaved(0))[0]


def test_a_kernel_may_load_and_copy_unwritten_bytes():
    insert = "%z = tensor.insert_slice %x into %old[0] [2] [1] : tensor<2xf32> into tensor<4xf32>\n"
    kernel = executable(
        "half", ["readonly:4xf32", "readwrite:4xf32"], load("%x", 0, 2) + load("%old", 1) + insert + store("%z", 1)
    )
    update = dispatch("half", "ro x", "rw t")
    fine = program(execute("%a", update, fill("r"), copy("t", "r", length=8)) + wait("%a"), kernel)
    np.testing.assert_array_equal(run(fine), [1, 2, 0, 0])
    assert "uninitialized read" in hazard(program(execute("%a", update, SECOND) + wait("%a"), kernel + NEGATE))[0]


def test_two_devices_statistics_and_trace():
    first, second = "on(#hal.device.promise<@left>)", "on(#hal.device.promise<@right>)"
    transient = f"%t = stream.resource.alloc uninitialized {first} : {sized('t')}"
    body = (
        execute("%a", FIRST, on=first)
        + execute("%b", fill("r"), on=second)
        + "%both = stream.timepoint.join max(%a, %b) => !stream.timepoint\n"
    )
    text = program(body + execute("%c", copy("t", "r"), awaits="%both", on=second) + wait("%c"), transient=transient)
    loaded = sh.load(
        text.replace("%r = stream.resource.alloc uninitialized", f"%r = stream.resource.alloc uninitialized {second}"),
        target="sim",
    )
    np.testing.assert_array_equal(loaded.main(X), -X)

    statistics = loaded.statistics()
    assert statistics["devices"] == {"left": {"peak bytes": 16}, "right": {"peak bytes": 16}}
    assert (statistics["bytes read"], statistics["bytes written"], statistics["bytes between devices"]) == (32, 48, 16)
    assert statistics["total work seconds"] == pytest.approx(3e-6, rel=0.01)
    assert statistics["critical path seconds"] == pytest.approx(2e-6, rel=0.01)

    events = json.loads(loaded.timeline().chrome_trace())["traceEvents"]
    assert {each["args"]["name"] for each in events if each["ph"] == "M"} == {"left", "right", "host"}
    slices = {each["name"]: each for each in events if each["ph"] == "X"}
    assert slices["negate_entry"]["args"]["line"] == line_of(text, FIRST)
    assert slices["negate_entry"]["ts"] == slices["cmd.fill"]["ts"] < slices["cmd.copy"]["ts"]
