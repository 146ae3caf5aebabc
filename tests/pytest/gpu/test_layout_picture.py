from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.kernels import lanes_1d, layout

import xdsl_streamhal as sh
from xdsl_streamhal.cli import main
from xdsl_streamhal.dialects.vector_ext import Layout

SOFTMAX = Path(__file__).parents[3] / "examples" / "gpu" / "small_softmax.mlir"


def tooltips(picture):
    return [each.text for each in ElementTree.fromstring(str(picture)).iter("{http://www.w3.org/2000/svg}title")]


def test_each_element_has_a_cell():
    cells = tooltips(sh.show_layouts(layout([2, 1], [1, 2], [1, 1], [2, 4], [1, 2], [1, 0], [1, 2])))
    assert len(cells) == 4 * 16 and "element [3, 11]: subgroup 1, lane 3, register 3" in cells
    assert tooltips(sh.show(Layout())) == ["element []: subgroup 0, lane 0, register 0"]


def test_a_huge_layout_is_cut_and_says_so():
    picture = sh.show_layouts(lanes_1d(batch=2**30))
    assert len(tooltips(picture)) == 4096 and f"first 4096 of {2**35} elements" in str(picture)


def test_the_command_draws_anchors_and_inferred_layouts(tmp_path, capsys):
    assert main(["layout", str(SOFTMAX), "-o", str(tmp_path / "a.svg")]) == 0
    assert len(tooltips((tmp_path / "a.svg").read_text())) == 8 * 32
    line = next(number for number, text in enumerate(SOFTMAX.read_text().splitlines(), 1) if "%largest =" in text)
    assert main(["layout", str(SOFTMAX), f"--line={line}"]) == 0
    assert tooltips(capsys.readouterr().out) == [
        f"element [{row}]: subgroup 0, lane {row % 4 * 8}, register {row // 4}" for row in range(8)
    ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([str(SOFTMAX), "--line=1"], "no op on line 1"),
        (["#vector_ext.nested_layout<subgroup_tile = [1]>"], "bad layout"),
        ([layout([1, 1], [1, 1], [1, 1], [4, 4], [1, 1], [0, 0], [1, 2])], "stride 2 is no multiple"),
    ],
)
def test_the_command_says_why_it_cannot_draw(words, message, tmp_path, capsys):
    assert main(["layout", *words, "-o", str(tmp_path / "a.svg")]) != 0
    assert message in capsys.readouterr().err and not (tmp_path / "a.svg").exists()
