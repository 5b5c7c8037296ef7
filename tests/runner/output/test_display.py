import json

import pytest

from runner.output import display, figures
from runner.output.document import Section
from runner.output.tables import Table


@pytest.fixture
def section():
    shown = [{"arm": "<b>jev</b>", "right": figures.share(1, 3)}]
    found = Section.of(Table.of("Scores", shown, [{"arm": "jev", "n": 3}]), simulated=True)
    found.problems.append("It stopped.")
    found.warnings.append("few cases.")
    found.note("A note.", "A note.")
    return found


@pytest.mark.parametrize("render", [display.render, display.render_html])
def test_problems_come_before_the_figures_and_notes_after(section, render):
    shown = render(section)
    parts = ["It stopped.", "Scores (simulated)", "1/3 (33%)", "A note.", "Warning: few", "are sim"]
    assert sorted(parts, key=shown.index) == parts
    assert shown.count("A note.") == 1


def test_a_notebook_gets_escaped_text(section):
    assert "&lt;b&gt;jev" in display.render_html(section)


def test_programs_get_records_alone_on_standard_output(section, capsys):
    display.write(section, "json")
    out, err = capsys.readouterr()
    assert json.loads(out) == [{"arm": "jev", "n": 3, "simulated": True}]
    assert err.startswith("It stopped.\nA note.\n")
