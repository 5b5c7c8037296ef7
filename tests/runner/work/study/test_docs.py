"""The examples in the docs, run as they are written."""

import re

import pytest

from runner import UserError
from tests.runner.work.study.test_protocol import command
from tests.support import ROOT


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def test_the_python_examples_run(bench, monkeypatch, capsys):
    monkeypatch.setenv("RUNNER_STORE", str(bench.store))
    names = {}
    exec("\n".join(blocks("reference/python.md", "python")), names)
    assert [(row["arm"], row["n"], row["errors"]) for row in names["result"].accuracy] == [
        ("jev", 2, 0),
        ("jev if confidence >= 0.8 else haiku", 2, 0),
    ]
    assert "simulated" in capsys.readouterr().out


def test_init_copies_a_bundled_study_unfrozen_and_overwrites_nothing(bench):
    command("init", "mine", "--from", "tickets")
    work = bench.load(study="mine")
    assert (work.name, work.plan.lock, work.plan.splits) == ("mine", None, {"dev"})
    with pytest.raises(UserError, match="already exists"):
        command("init", "mine")
