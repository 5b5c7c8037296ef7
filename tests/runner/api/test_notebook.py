"""The example notebook, in a real kernel."""

import nbformat
from nbclient import NotebookClient

from tests.support import ROOT

NO_WIDGETS = "import sys; sys.modules['ipywidgets'] = None"
CHECKS = """
assert len(joined) == 12 and ((joined.answer == joined.team) == joined.correct).all()

import polars
polars.DataFrame(tickets.to_dict("list")).write_parquet("tickets.parquet")
study |= {"cases": "tickets.parquet", "arms": invoice_rule}
assert runner.evaluate(**study).accuracy[0]["n"] == 12
"""


def test_the_notebook_runs_and_shows_progress_and_tables(tmp_path, monkeypatch):
    for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    notebook = nbformat.read(ROOT / "docs" / "notebook.ipynb", as_version=4)
    first, last = map(nbformat.v4.new_code_cell, (NO_WIDGETS, CHECKS))
    notebook.cells = [first, *notebook.cells, last]
    NotebookClient(notebook, timeout=200, resources={"metadata": {"path": tmp_path}}).execute()

    [run] = [cell for cell in notebook.cells if "simulate=True" in cell.source]
    progress, summary = [each.data["text/html"] for each in run.outputs if "data" in each]
    assert "36 of 36 done" in progress
    assert progress.count('<progress value="12" max="12">') == 3
    assert "<table" in summary
    assert "These results are simulated" in summary
