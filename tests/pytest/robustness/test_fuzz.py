"""Damaged input gives a result or a diagnostic with a place, and nothing else."""

import contextlib
import io
import re
import tracemalloc
from pathlib import Path
from random import Random
from unittest.mock import Mock

import numpy as np
import pytest
from support.mutation import mutated, rounds

import xdsl_streamhal as sh
from xdsl_streamhal.cli.arrays import read_values
from xdsl_streamhal.sources import Source

ROOT = Path(__file__).parents[3]
PIPELINE = re.compile(r"RUN:.* -p ['\"]?((?:\{.*?\}|[^\s'\"])+)")


def samples():
    """Each chunk of the lit tests and examples, with the passes that its file applies."""
    for path in sorted([*ROOT.glob("tests/filecheck/**/*.mlir"), *ROOT.glob("examples/**/*.mlir")]):
        text = path.read_text("utf-8")
        pipeline = (
            match[1] if (match := PIPELINE.search(text)) and "tests/filecheck" in path.as_posix() else "canonicalize"
        )
        for chunk in text.split("// -----\n"):
            yield re.sub(r"(?m)^\s*//.*\n", "", chunk), pipeline


@contextlib.contextmanager
def only_diagnostics(text):
    try:
        yield
    except sh.StreamHalError as error:
        assert re.match(r"fuzz\.mlir:\d+:\d+: error: \S", str(error)), f"{error}\n{text}"
    except Exception as error:
        error.add_note(text)
        raise


def test_ir_is_read_printed_and_transformed():
    random, chunks, accepted = Random(0), list(samples()), 0
    for _ in range(rounds(600)):
        chunk, pipeline = random.choice(chunks)
        text, module = mutated(chunk, random), None
        with only_diagnostics(text):
            module = sh.parse(Source(text, "fuzz.mlir"))
        if module:
            accepted += 1
            printed = sh.printed(module)
            assert sh.printed(sh.parse(Source(printed))) == printed, text
            with only_diagnostics(text):
                sh.transform(module, pipeline)
    assert accepted > rounds(600) // 20


@pytest.mark.parametrize(("name", "shape"), [("dense_layer", (2, 3)), ("missing_wait", (4,))])
def test_programs_run(name, shape):
    random, original = Random(0), (ROOT / "examples" / f"{name}.mlir").read_text("utf-8")
    for _ in range(rounds(600) // 6):
        text = mutated(original, random)
        pipeline, target = random.choice(["", "stream-to-hal-inline"]), random.choice(["cpu", "sim"])
        with only_diagnostics(text):
            sh.load(Source(text, "fuzz.mlir"), pipeline, target).main(np.ones(shape, np.float32))


def test_input_text():
    random = Random(0)
    values = ["2x3xf32=[1 2.5 3][4 -5e3 inf]", "4xi8=1,2,-3,255", "7", "2xi1=true 0", "3xbf16=1", "2xcomplex<f32>=1j 2"]
    for _ in range(rounds(2000)):
        # A shape within the limit may still be more than this machine has.
        text = mutated(random.choice(values), random).replace("4294967296", str(2**50))
        with contextlib.suppress(sh.CallError):
            assert isinstance(read_values("--input", [text])[0], np.ndarray | int | float | complex), text


def test_array_files(tmp_path):
    random, path = Random(0), tmp_path / "fuzz.npy"
    np.save(saved := io.BytesIO(), np.arange(6, dtype=np.int16).reshape(2, 3))
    for _ in range(rounds(500)):
        path.write_bytes(mutated(saved.getvalue().decode("latin-1"), random).encode("latin-1"))
        with contextlib.suppress(sh.CallError):
            assert read_values("--input", [f"@{path}"])[0].nbytes <= path.stat().st_size


@pytest.mark.parametrize(("size", "message"), [(1 << 39, "bytes instead of 5497558"), (-1, "has a negative size")])
def test_an_array_file_is_not_believed_about_its_size(tmp_path, size, message):
    with (path := tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "|i1", "fortran_order": False, "shape": (size,)})
    with pytest.raises(sh.CallError, match=f"a.npy: error: .*{message}"):
        read_values("--input", [f"@{path}"])


def test_an_array_file_is_not_believed_about_its_header(tmp_path):
    (path := tmp_path / "a.npy").write_bytes(np.lib.format.magic(2, 0) + (1 << 30).to_bytes(4, "little") + b"{}")
    tracemalloc.start()
    with pytest.raises(sh.CallError, match="array header"):
        read_values("--input", [f"@{path}"])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1 << 24


def test_a_splat_that_memory_cannot_hold(monkeypatch):
    monkeypatch.setattr(np, "full", Mock(side_effect=MemoryError))
    with pytest.raises(sh.CallError, match="--input: it needs more memory"):
        read_values("--input", ["4xf32=1"])
