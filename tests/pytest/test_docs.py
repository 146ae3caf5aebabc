"""Runs the `sh` and `python` blocks of each page in order, and looks for the lines of a `text` block in their output."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.oracle import needs_iree

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```\n(?:```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)
# This test runs in what such a command has installed.
INSTALLATION = re.compile(r"^python3 -m venv .* pip install .*? && (pytest .*)?", re.MULTILINE)


def label(page):
    return str(page.relative_to(ROOT))


@needs_iree
@pytest.mark.parametrize("page", [each for each in PAGES if BLOCK.search(each.read_text("utf-8"))], ids=label)
def test_snippets(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    script = ""
    for language, code, expected in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            script += code
            (tmp_path / "snippet.py").write_text(script, "utf-8")
        command = ["bash", "-eo", "pipefail", "-c", INSTALLATION.sub("", code)]
        command = [sys.executable, "snippet.py"] if language == "python" else command
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        output = done.stdout + done.stderr
        assert done.returncode == ("# Fails." in code) and "Traceback" not in output, code + output
        for line in expected.splitlines():
            assert line.strip().removesuffix("…") in output, code + output


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=label)
def test_links(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [label(each) for each in ROOT.glob("docs/*.md") if f"({label(each)})" not in readme] == []


def test_the_reference_is_current():
    generated = subprocess.run([sys.executable, ROOT / "tools" / "reference.py"], capture_output=True, check=True)
    assert generated.stdout == (ROOT / "docs" / "reference.md").read_bytes(), (
        "run `python tools/reference.py > docs/reference.md`"
    )
