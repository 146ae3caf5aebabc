"""Displays and the cell magic, without a browser."""

from xml.etree import ElementTree

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell
from support.streams import dispatch, execute, line_of, program, wait

import xdsl_streamhal as sh
from xdsl_streamhal.cli import main

FIRST, SECOND = dispatch("negate", "ro x", "wo t"), dispatch("negate", "ro t", "wo r")
SQUARE = "func.func @main(%x: i32) -> i32 {\n%unused = arith.addi %x, %x : i32\n%y = arith.muli %x, %x : i32\nreturn %y : i32\n}\n"


def bars(picture):
    """Each bar's kinds, start, end and tooltip."""
    groups = ElementTree.fromstring(str(picture)).findall("{*}g")
    return [
        (rect.get("class").split(), float(rect.get("x")), float(rect.get("x")) + float(rect.get("width")), title.text)
        for title, rect, _ in groups
    ]


def test_a_timeline_orders_what_waits_and_marks_what_races():
    text = program(execute("%a", FIRST) + execute("%b", SECOND, awaits="%a") + wait("%b"))
    ordered = sh.load(text, target="sim")
    ordered.main(np.ones(4, np.float32))
    first, second = (each for each in bars(sh.show(ordered.timeline())) if "negate" in each[3])
    assert first[2] <= second[1] and f"line {line_of(text, SECOND)}" in second[3] and "hazard" not in first[0]
    assert [each[3].split(",")[0] for each in bars(sh.show_lifetimes(ordered.timeline()))] == ["16 bytes"] * 2

    racing = sh.load(text.replace("await(%a) =>", ""), target="sim")
    with pytest.raises(sh.HazardError):
        racing.main(np.ones(4, np.float32))
    first, second = (each for each in bars(sh.show(racing.timeline())) if "hazard" in each[0])
    assert first[1] == second[1]


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shell = InteractiveShell()
    shell.run_line_magic("load_ext", "xdsl_streamhal")
    return shell


def test_the_cell_magic_shows_ir_or_binds_a_program(shell):
    module = shell.run_cell_magic("streamhal", "-p dce", SQUARE)
    shown = shell.display_formatter.formatters["text/html"].lookup(module)(module)
    assert '<span class="op">arith.muli</span>' in shown and "arith.addi" not in shown
    shell.run_cell_magic("streamhal", "square -p stream-to-hal-inline{sync-fences=true}", SQUARE)
    assert shell.user_ns["square"].main(7) == 49
    with pytest.raises(sh.IRError, match="<cell>:4:"):
        shell.run_cell_magic("streamhal", "", SQUARE.replace("muli", "mull"))


def test_explore_writes_its_page_even_if_a_pass_fails(tmp_path, capsys):
    (source := tmp_path / "a.mlir").write_text(program(execute("%a", dispatch("negate", "ro x", "wo r")) + wait("%a")))
    page = tmp_path / "a.html"
    assert main(["explore", str(source), "-p", "stream-to-hal-inline", "-o", str(page)]) == 0
    assert "stream-to-hal-inline: results agree" in capsys.readouterr().out
    assert main(["explore", str(source), "-p", "hal-inline-verify", "-o", str(page)]) == 1
    assert "the pass failed" in page.read_text("utf-8")


def test_explore_takes_dumps_in_files_and_in_a_log(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = "module {\n  func.func @main(%x: f32) -> f32 {\n    %r = math.OP %x : f32\n    return %r : f32\n  }\n}\n"
    dumps = {name: text.replace("OP", op) for name, op in (("first", "sin"), ("second", "sin"), ("third", "cos"))}
    for name, dump in dumps.items():
        (tmp_path / f"{name}.mlir").write_text(dump)
    log = "".join(f"// -----// IR Dump After Pass ({name}) //----- //\n{dump}\n" for name, dump in dumps.items())
    (tmp_path / "passes.log").write_text(log)
    for files, page in ((["passes.log"], "passes.html"), ([f"{name}.mlir" for name in dumps], "first.html")):
        assert main(["explore", *files]) == 0
        assert "the results differ after third" in capsys.readouterr().out
        html = (tmp_path / page).read_text("utf-8")
        assert 'data-first-stage="2"' in html and "1 unchanged" in html and html.count("math.sin %x") == 1
