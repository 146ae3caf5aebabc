from pathlib import Path

import nbclient
import nbformat
import pytest

FOLDER = Path(__file__).parents[2] / "notebooks"


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)
def test_the_notebook_runs_and_shows_something(path):
    notebook = nbformat.read(path, as_version=4)
    if any("from iree" in cell.source for cell in notebook.cells):
        pytest.importorskip("iree.runtime")
    nbclient.execute(notebook, cwd=FOLDER, timeout=600)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    # A display that fails does not stop its cell.
    assert [each for each in outputs if each.output_type == "error"] == []
    assert {kind for each in outputs for kind in each.get("data", {})} & {"text/html", "image/svg+xml", "image/png"}
