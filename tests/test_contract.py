"""The names that users' scripts and queries are written against, and the docs that list them."""

import re

import click
import pytest

import runner
from db.store import Store
from runner.cli import cli as command_group
from scripts import reference
from tests.support import ROOT

VIEWS = {
    "runs": "kind status simulated started_at",
    "attempts": "unit step attempt model served_model http_status outcome started_at wait_ms "
    "service_ms backoff_ms input_tokens output_tokens cost_usd error",
    "calls": "request answers total_ms",
    "games": "match game black white moves black_score white_score",
    "moves": "match game move_number player move forced",
    "win_rates": "match player_a player_b wins draws losses forfeits unfinished distinct_games "
    "win_rate ci_low ci_high p_value",
    "latency": "model served_model n p50_ms p95_ms p99_ms errors timeouts retries",
    "costs": "model input_tokens output_tokens cost_usd",
    "decisions": "question label_set split arm case_id repeat answer label correct probability "
    "confidence outcome reason",
    "accuracy": "question label_set split arm n correct errors cases accuracy ci_low ci_high",
    "comparisons": "question label_set split arm_a arm_b both_right only_a only_b neither p_value",
    "move_quality": "match game move_number player move empties discs_lost",
    "coverage('r', 'a', 'confidence', 0.5)": "accepted correct n",
}
CALLING = "store run simulate concurrency rpm retries timeout budget dry-run format"
FLAGS = {
    "games": f"pairing games seed {CALLING}",
    "eval": f"arms repeat split cases text label id train {CALLING}",
    "batch": CALLING,
    "resume": CALLING.replace(" run ", " "),
    **dict.fromkeys(("runs", "sql", "calibrate", "route", "grade", "report"), "store format"),
    **dict.fromkeys(("export", "label"), "store"),
    **dict.fromkeys(("plan", "models"), "format"),
}
NAMES = [
    "Answer",
    "Answers",
    "CallFailed",
    "Case",
    "Choice",
    "Context",
    "Decision",
    "Field",
    "Image",
    "Noul",
    "Result",
    "RunnerError",
    "Score",
    "Turn",
    "UserError",
    "batch",
    "code_step",
    "evaluate",
    "freeze",
    "import_games",
    "import_results",
    "init_study",
    "label_cases",
    "list_models",
    "open_run",
    "open_store",
    "plan",
    "play",
    "resume",
    "simulate",
    "within_deadline",
]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(("view", "columns"), VIEWS.items())
def test_a_view_keeps_its_columns(tmp_path, view, columns):
    with Store(tmp_path).database() as database:
        assert database.rows(f"SELECT run, {', '.join(columns.split())} FROM {view}") == []


@pytest.mark.parametrize(("name", "flags"), FLAGS.items())
def test_a_command_keeps_its_flags(name, flags):
    command = command_group.get_command(click.Context(command_group), name)
    offered = {flag.removeprefix("--") for option in command.params for flag in option.opts}
    assert set(flags.split()) <= offered


def test_the_public_names_are_these_and_each_is_documented():
    assert runner.__all__ == NAMES
    docs = "".join(page.read_text() for page in PAGES)
    assert [name for name in NAMES if not getattr(runner, name) or name not in docs] == []


@pytest.mark.parametrize("name", reference.PAGES)
def test_the_reference_is_up_to_date(name):
    """If not, run `.venv/bin/python -m scripts.reference`."""
    page = reference.PAGES[name]()
    assert (reference.DOCS / name).read_text() == page
    assert "|  |" not in page


def test_every_link_in_the_docs_leads_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.+)", path.read_text().lower())
                anchors = [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
                assert anchor in anchors, f"{page.name} links to {target}#{anchor}"
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
