"""The examples in the docs, run as they are written."""

import os
import re
import subprocess
import sys

import pytest

from runner import UserError
from tests.runner.work.study.test_protocol import command
from tests.support import ROOT


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def test_the_tutorial_leads_from_a_csv_to_a_verdict(tmp_path):
    script = "".join(blocks("tutorial.md", "sh"))
    script = re.sub(r"(.*)  # exits 1", r"status=0; \1 || status=$?; test $status = 1", script)
    ran = subprocess.run(
        ["sh", "-ec", f'runner() {{ "$PYTHON" -P -m runner "$@"; }}\n{script}'],
        cwd=tmp_path,
        env=os.environ | {"PYTHON": sys.executable},
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert ran.stdout.count("Verdict for jev on test: MISS, 1 missed of 2 checks.") == 2
    assert re.search(r"jev +review_rate +<= 20.0% .* miss", ran.stdout)


def test_the_python_examples_run(bench, monkeypatch, capsys):
    monkeypatch.setenv("RUNNER_STORE", str(bench.store))
    names = {}
    exec("\n".join(blocks("python.md", "python")), names)
    assert [(row["arm"], row["n"], row["errors"]) for row in names["result"].accuracy] == [
        ("jev", 2, 0),
        ("rules_then_model", 2, 0),
    ]
    assert "simulated" in capsys.readouterr().out


def test_init_copies_a_bundled_study_unfrozen_and_overwrites_nothing(bench):
    command("init", "mine", "--from", "tickets")
    work = bench.load(study="mine")
    assert (work.name, work.plan.lock, work.plan.splits) == ("mine", None, {"dev"})
    with pytest.raises(UserError, match="already exists"):
        command("init", "mine")
