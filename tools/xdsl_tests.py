"""Runs the tests that come with the installed xDSL in a process that has loaded all of this package.

python tools/xdsl_tests.py

It fails if a test passes without the package and fails with it.
"""

import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import distribution
from pathlib import Path
from xml.etree import ElementTree

LOAD_EVERYTHING = """
from xdsl_streamhal import universe, upstream
from xdsl_streamhal.upstream.registry import MENDED_DIALECTS

upstream.install()
upstream.mend(*MENDED_DIALECTS)
for factory in (*universe.UNIVERSE.all_dialects.values(), *universe.UNIVERSE.all_passes.values()):
    factory()
"""

# These need the files of xDSL's repository, or its optional dependencies.
NOT_INSTALLED_WHOLE = shutil.ignore_patterns("filecheck", "interactive", "marimo", "notebooks")


def outcomes(folder: Path, *flags: str) -> dict[str, bool]:
    """Whether each test passed."""
    command = [sys.executable, "-m", "pytest", "--continue-on-collection-errors", "--junitxml=report.xml", *flags]
    subprocess.run([*command, "tests"], cwd=folder, stdout=subprocess.DEVNULL)
    report = folder / "report.xml"
    cases = ElementTree.parse(report).iter("testcase")
    report.unlink()
    return {f"{case.get('classname')}::{case.get('name')}": len(case) == 0 for case in cases}


def main(folder: Path) -> int:
    shutil.copytree(str(distribution("xdsl").locate_file("tests")), folder / "tests", ignore=NOT_INSTALLED_WHOLE)
    (folder / "load_everything.py").write_text(LOAD_EVERYTHING)
    expected = [name for name, has_passed in outcomes(folder).items() if has_passed]
    with_us = outcomes(folder, "-p", "load_everything")
    broken = [name for name in expected if not with_us.get(name)]
    print(*broken, f"{len(expected) - len(broken)} of {len(expected)} tests of xDSL still pass", sep="\n")
    return int(bool(broken) or not expected)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
