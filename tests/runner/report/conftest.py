"""One store of runs for all of the report's tests, and the reports made of it."""

import csv
from dataclasses import replace
from types import SimpleNamespace

import pytest

from runner.api.reports import assemble
from runner.report import html, markdown
from tests.inline import InlineCli
from tests.mock import Mock, Response, answer, refuse
from tests.support import Cli

MARKUP = "</script><img src=x onerror=alert(1)>|*a*[b](c)```$x^$'"
SECRET = "kumquat"
STUDY = """
title = "<h1>Title</h1>"
note = "# Not a heading"

[cases]
file = "cases.csv"
id = "id"
state = "body"
slices = ["tier"]

[questions.team]
instructions = "Which team?"
label = "team"
options = { billing = "Money.", "<i>technical</i>" = "Faults." }

[arms.jev]
description = "The <em>fast</em> one."
threshold = 0.5

[arms."<b>rules</b>"]
kind = "keywords"
rules = { billing = ["invoice"], "<i>technical</i>" = ["crash"] }

[[limits]]
measure = "accuracy"
min = 0.9

[tables]
"Own <u>table</u>" = "SELECT '$run' AS kept, min(slices[1]) AS slice FROM cases WHERE run = $run"
"Broken" = "SELECT nothing FROM cases"
"""


def _respond(request):
    """Always billing, with markup in the reply. Case 1 is refused."""
    if b"number 1 " in request.body:
        return refuse(422)
    return Response(answer(request).body | {"remark": MARKUP})


@pytest.fixture
def cli(tmp_path):
    return InlineCli(tmp_path)


@pytest.fixture(scope="session")
def runs(tmp_path_factory):
    """`games` is simulated. `marked'up` and `private` asked a mock, so they count as real."""
    cli = InlineCli(tmp_path_factory.mktemp("report"))
    cli(
        *("games", "--pairing", "jev-atomic:greedy", "--pairing", "router:greedy", "--games", 2),
        *("--run", "games", "--simulate", "--time-scale", 1000),
    )
    with (cli.folder / "cases.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "body", "team", "tier"])
        for number in range(20):
            word, team = ("invoice", "billing") if number < 8 else ("crash", "<i>technical</i>")
            text = f"{SECRET} number {number} {word} {MARKUP}"
            writer.writerow([f"c{number}", text, team, MARKUP if number < 3 else "plain"])
    (cli.folder / "study.toml").write_text(STUDY)
    gate = '\n[data]\nsensitive = true\napproved_routes = ["jev"]\n'
    (cli.folder / "private.toml").write_text(STUDY + gate)
    with Mock() as mock:
        mock.respond = _respond
        # A process of its own, which records its command.
        Cli(cli.folder)("eval", "study.toml", "--run", "marked'up", env=mock.env, status=1)
        cli("eval", "private.toml", "--run", "private", env=mock.env, status=1)
    return cli


@pytest.fixture(scope="session")
def report_of(runs):
    """The runs are read once, and a report of some of them has their chapters."""
    made, whole = {}, assemble(runs.store.folder, ["games", "marked'up", "private"])

    def report_of(*names):
        if names not in made:
            report = replace(whole, chapters=[each for each in whole.chapters if each.run in names])
            path = runs.folder / f"report-{len(made)}.html"
            path.write_text(html.render(report), encoding="utf-8")
            made[names] = SimpleNamespace(report=report, path=path, text=markdown.render(report))
        return made[names]

    return report_of


@pytest.fixture(scope="session")
def planted():
    return SimpleNamespace(markup=MARKUP, secret=SECRET)
