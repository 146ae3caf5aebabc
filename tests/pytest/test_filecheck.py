"""Runs the lit tests, so that pytest alone runs everything. `lit tests/filecheck` runs them too."""

import subprocess
from pathlib import Path

import pytest

SUITE = Path(__file__).parents[1] / "filecheck"


@pytest.mark.parametrize("path", sorted(SUITE.rglob("*.mlir")), ids=lambda path: str(path.relative_to(SUITE)))
def test_lit(path, tmp_path):
    done = subprocess.run(["lit", "-v", f"-Dexec_root={tmp_path}", path], capture_output=True, text=True, check=False)
    assert done.returncode == 0 and "Passed: 1" in done.stdout, done.stdout + done.stderr
