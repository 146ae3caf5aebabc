"""The HTML and SVG in a real browser."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from support.streams import dispatch, execute, program, wait

import xdsl_streamhal as sh

EXAMPLE = Path(__file__).parents[3] / "examples" / "dense_layer.mlir"
CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="no Chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: errors.append(request.url))
    yield page
    page.close()
    assert errors == []


@pytest.fixture(scope="module")
def exploration():
    return sh.explore(EXAMPLE, "hal-inline-executables,stream-to-hal-inline")


def test_selecting_an_op_shows_what_it_became(page, exploration):
    page.set_content(exploration.html())
    page.get_by_role("button", name="stream-to-hal-inline").click()
    stage = page.locator("section:visible")
    stage.locator(".line.removed", has_text="stream.resource.alloca").click(position={"x": 30, "y": 5})
    chosen = stage.locator(".chosen.added").all_inner_texts()
    assert any("hal_inline.buffer.allocate" in each for each in chosen) and not any("call" in each for each in chosen)
    stage.get_by_text("Op counts").click()
    assert stage.locator("tr", has_text="stream.cmd.dispatch").inner_text().split() == [
        "stream.cmd.dispatch",
        "0",
        "-2",
    ]
    assert page.locator("nav small").all_inner_texts()[-1].startswith("results agree")


def test_the_explorer_works_in_its_notebook_frame(page, exploration):
    page.set_content(exploration._repr_html_())
    assert page.frame_locator("iframe").locator("section:visible h2").first.inner_text().startswith("before hal-inline")


def test_a_log_opens_at_the_guilty_pass_with_its_lines_side_by_side(page):
    def dump(name, number):
        filler = "".join(f"    %f{index} = arith.constant {index} : i64\n" for index in range(300))
        note = f'{{note = "{"long " * 200}end"}}'
        return (
            f"// -----// IR Dump After {name.title()} ({name}) //----- //\nmodule {{\n"
            f"  func.func @main() -> i32 {{\n{filler}    %r = arith.constant {note} {number} : i32\n"
            "    return %r : i32\n  }\n}\n\n"
        )

    page.set_content(sh.explore("".join([dump("idle", 1)] * 60 + [dump("wrong", 2), dump("later", 3)])).html())
    shown = [each.split()[0] for each in page.locator("nav button:visible").all_inner_texts()]
    assert shown == ["idle", "wrong", "later"]
    assert page.locator("nav summary").inner_text() == "59 unchanged"
    assert page.locator("[aria-current=true]").inner_text().startswith("wrong")
    assert page.locator("mark").all_inner_texts() == ["1", "2"]
    removed, added = (page.locator(each).bounding_box() for each in (".removed", ".added"))
    assert removed["y"] == added["y"] and added["y"] + added["height"] < page.viewport_size["height"]
    assert 'end"} 2 : i32' in page.locator(".added").inner_text()
    assert page.evaluate("(code => code.scrollWidth <= code.clientWidth)(document.querySelector('.code'))")
    page.get_by_text("298 unchanged lines").click()
    assert page.locator(".row").count() == 306


def luminance(colour):
    channels = np.array(re.findall(r"[\d.]+", colour)[:3], float) / 255
    return np.where(channels < 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4) @ [
        0.2126,
        0.7152,
        0.0722,
    ]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_has_contrast(page, exploration, scheme):
    page.emulate_media(color_scheme=scheme)
    page.set_content(exploration.html())
    inks = page.evaluate("[...new Set([...document.querySelectorAll('.line *')].map(e => getComputedStyle(e).color))]")
    papers = page.evaluate(
        "['.code', '.added', '.removed'].map(s => getComputedStyle(document.querySelector(s)).backgroundColor)"
    )
    assert len(inks) > 4 and (luminance(papers[0]) < 0.1) == (scheme == "dark")
    for pair in ((luminance(ink) + 0.05, luminance(paper) + 0.05) for ink in inks for paper in papers):
        assert max(pair) / min(pair) >= 4.3


def test_a_display_follows_the_theme_of_jupyter(page):
    page.emulate_media(color_scheme="light")
    page.set_content(f'<body data-jp-theme-light="false">{sh.show(sh.parse(EXAMPLE))._repr_html_()}')
    assert luminance(page.evaluate("getComputedStyle(document.querySelector('pre')).backgroundColor")) < 0.1


MARKUP = "</pre></title></svg><script>window.ran=1</script><img src=x onerror='window.ran=1'>"


def test_markup_in_ir_stays_text(page, tmp_path):
    racing = execute("%a", dispatch("negate", "ro x", "wo t")) + execute("%b", dispatch("negate", "ro t", "wo r"))
    text = program(racing + wait("%b")).replace("@negate_entry", f'@"{MARKUP}"')
    (path := tmp_path / "<img src=x>.mlir").write_text(text)
    loaded = sh.load(path, target="sim")
    with pytest.raises(sh.HazardError) as hazard:
        loaded.main(np.ones(4, np.float32))
    things = [loaded.module, hazard.value, sh.validate(path, "cse")]
    pages = [sh.explore(path, "cse").html(), str(sh.show(loaded.timeline()))]
    for html in pages + [sh.show(each)._repr_html_() for each in things]:
        page.set_content(html)
        assert page.evaluate("window.ran") is None and page.locator("img").count() == 0
        assert "<script>window.ran=1</script>" in page.locator("body").text_content()
