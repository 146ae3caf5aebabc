"""Programs go through real IREE, and their dumps must give numpy's answer in every phase and on every path."""

import itertools

import numpy as np
import pytest
from support.oracle import INLINE, NATIVE, compilation, dump, needs_iree, run_module, tool
from support.programs import SAMPLES

import xdsl_streamhal as sh
from xdsl_streamhal.frontends.formats import foreign_dialect

pytestmark = needs_iree

LOWERING = "stream-to-hal-inline,hal-inline-verify"


@pytest.mark.parametrize("name", SAMPLES)
def test_each_phase_and_the_lowering(name, monkeypatch):
    monkeypatch.setenv("STREAMHAL_NATIVE", "always")
    sample = SAMPLES[name]
    binary, phases = compilation(sample.source)
    from_iree = run_module(binary, sample.inputs())
    assert "stream.tensor." in phases["tensor"] and "stream.async." in phases["async"]
    tensors, work, commands = (sh.parse(phases[each]) for each in ("tensor", "async", "stream"))
    inlined = sh.transform(commands, "hal-inline-executables")
    lowered = sh.transform(inlined, LOWERING)
    for module, target in [
        *itertools.product([tensors, work], ["reference", "sim"]),
        (commands, "cpu"),
        (commands, "sim"),
        (inlined, "reference"),
        (lowered, "cpu"),
        (sh.transform(lowered, "canonicalize,cse,dce"), "sim"),
    ]:
        outputs = sh.load(module, target=target).outputs("main", *sample.inputs())
        sample.check(outputs)
        for ours, theirs in zip(outputs, from_iree, strict=True):
            assert ours.dtype == theirs.dtype
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)
    assert b"util.func" in tool("iree-opt", sh.printed(lowered))


@pytest.mark.parametrize("name", ["gelu", "einsum", "data_dependent_loop"])
def test_irees_own_inline_lowering(name):
    sample = SAMPLES[name]
    text = tool("iree-compile", sample.source, *INLINE, "--compile-to=hal").decode()
    assert "hal_inline." in text
    sample.check(sh.load(text).outputs("main", *sample.inputs()))


@pytest.mark.parametrize("name", ["einsum", "constant_weights"])
def test_data_tiling(name, monkeypatch):
    monkeypatch.setenv("STREAMHAL_NATIVE", "always")
    sample = SAMPLES[name]
    x86 = "--iree-llvmcpu-target-triple=x86_64-linux-gnu", "--iree-llvmcpu-target-cpu=haswell"
    text = dump(sample.source, flags=(*NATIVE[:-1], *x86, "--iree-opt-data-tiling"))
    assert "iree_encoding.set_encoding" in text and "innerTileSizes" in text
    for pipeline, target in [("", "sim"), (LOWERING, "cpu")]:
        sample.check(sh.load(text, pipeline, target).outputs("main", *sample.inputs()))
    assert b"set_encoding" in tool("iree-opt", sh.printed(sh.transform(text, LOWERING)))


@pytest.mark.parametrize("name", [name for name, each in SAMPLES.items() if foreign_dialect(each.source)])
def test_sources_in_the_dialects_of_front_ends(name):
    sample = SAMPLES[name]
    sample.check(sh.load(sample.source).outputs("main", *sample.inputs()))


def test_elided_constants_open_but_do_not_run():
    sample = SAMPLES["constant_weights"]
    program = sh.load(tool("iree-opt", dump(sample.source), "--mlir-elide-elementsattrs-if-larger=4").decode())
    with pytest.raises(sh.UnsupportedError, match=r"elided constants.*iree-compile --compile-to=stream"):
        program.main(*sample.inputs())
