"""Runs the lit tests, so that pytest alone runs everything. `lit tests/filecheck` runs them too."""

import os
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

SUITE = Path(__file__).parents[1] / "filecheck"


@pytest.mark.parametrize("path", sorted(SUITE.rglob("*.mlir")), ids=lambda path: str(path.relative_to(SUITE)))
def test_lit(path, tmp_path):
    done = subprocess.run(["lit", "-v", f"-Dexec_root={tmp_path}", path], capture_output=True, text=True, check=False)
    assert done.returncode == 0 and "Passed: 1" in done.stdout, done.stdout + done.stderr


def test_the_example_of_a_pass_in_its_own_package(tmp_path):
    package = shutil.copytree(SUITE.parents[1] / "examples" / "own_pass", tmp_path / "own_pass")
    ((group, entries),) = tomllib.loads((package / "pyproject.toml").read_text())["project"]["entry-points"].items()
    # What pip would leave, without touching the environment.
    (record := package / "fills-0.1.dist-info").mkdir()
    (record / "entry_points.txt").write_text(f"[{group}]\nfills = {entries['fills']}\n")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(package), os.environ.get("PYTHONPATH", "")])}
    done = subprocess.run(["lit", "-v", package / "tests"], capture_output=True, text=True, env=environment)
    assert done.returncode == 0 and "Passed: 1" in done.stdout, done.stdout + done.stderr
