"""What a later command keeps of a run, and what it may not mix into it."""

import json
import os

import pytest

from runner.simulator.launch import SimulatorOptions, serve
from tests.inline import InlineCli
from tests.mock import Mock, answer, refuse
from tests.support import Cli

CALL_USD = 400 * 0.042 / 1e6
EVAL = ("eval", "--cases", "cases.csv", "--text", "text", "--label", "label", "--arms", "jev")
QUICK = (*EVAL, "--rpm", 0)
TEN_CALLS = ("--budget", 10.9 * CALL_USD)


@pytest.fixture
def cli(tmp_path):
    return InlineCli(tmp_path)


@pytest.fixture
def mock(cli):
    write_cases(cli, (f"case {number}" for number in range(30)))
    with Mock() as server:
        cli.env = server.env
        yield server


def write_cases(cli, texts):
    rows = "".join(f"{text},{'ab'[number % 2]}\n" for number, text in enumerate(texts))
    (cli.folder / "cases.csv").write_text(f"text,label\n{rows}")


def estimated_calls(cli, *arguments):
    rows = json.loads(cli(*arguments, "--dry-run", "--format", "json").stdout)
    return sum(row["calls"] for row in rows)


def test_a_budget_stands_when_a_later_command_leaves_it_out(cli, mock):
    cli(*QUICK, "--run", "night", *TEN_CALLS, status=3)
    sent = len(mock.requests)
    assert "keeping this run's budget" in cli(*QUICK, "--run", "night", status=3).stderr
    assert "left of the budget" in cli(*QUICK, "--run", "night", "--dry-run").stdout
    assert len(mock.requests) == sent <= 10


def test_reuse_of_latest_is_estimated_and_survives_a_resume(cli, mock):
    cli(*QUICK, "--run", "first", *TEN_CALLS, status=3)
    again = (*QUICK, "--run", "second", "--reuse", "latest")
    assert estimated_calls(cli, *again) == 30 - len(mock.requests)
    cli(*again, *TEN_CALLS, status=3)
    cli("resume", "second", "--budget", 1)
    assert len(mock.requests) == 30


def test_a_dry_run_counts_the_errors_that_would_be_asked_again(cli, mock):
    mock.respond = lambda request: refuse(422) if request.number <= 4 else answer(request)
    cli(*QUICK, "--run", "night")
    assert estimated_calls(cli, "resume", "night", "--retry-errors") == 4
    write_cases(cli, ["other", "cases"])
    assert "cannot go on" in cli(*QUICK, "--run", "night", "--dry-run", status=2).stderr


def test_a_dry_run_of_sorted_cases_is_near_the_truth(cli, mock):
    write_cases(cli, (f"case {n} " + "word " * (5 if n < 100 else 400) for n in range(200)))
    [once] = json.loads(cli(*QUICK, "--dry-run", "--format", "json").stdout)
    # So many calls for each case that the sample is cut short.
    (cli.folder / "arm.py").write_text(
        "from runner import Choice\n"
        "async def often(ctx, case):\n"
        "    for _ in range(20):\n"
        "        q = {'label': Choice('Which?', ['a', 'b'])}\n"
        "        said = await ctx.ask('jev', state=case.state, questions=q)\n"
        "    return said['label']\n"
    )
    (cli.folder / "study.toml").write_text(
        '[cases]\nfile = "cases.csv"\nstate = ["text"]\n[arms.often]\nfunction = "arm.py:often"\n'
        '[questions.label]\nlabel = "label"\noptions = ["a", "b"]\ninstructions = "Which?"\n'
    )
    [often] = json.loads(cli("eval", "study.toml", "--dry-run", "--format", "json").stdout)
    assert often["input_tokens"] == pytest.approx(20 * once["input_tokens"], rel=0.1)


def test_a_moved_server_is_named_and_a_simulator_never_joins_real_answers(cli, mock):
    cli(*QUICK, "--run", "real", *TEN_CALLS, status=3)
    decided = cli.value("SELECT count(*) FROM decisions")
    with serve(SimulatorOptions(time_scale=1000, rpm=0)) as url:
        simulator = {"TYPESAFE_BASE_URL": url}
        stderr = cli("resume", "real", "--budget", 1, env=simulator, status=3).stderr
        assert f"jev was at {mock.url} in this run, and is now at {url}" in stderr
        assert cli.rows("SELECT simulated, done FROM runs") == [
            {"simulated": False, "done": decided}
        ]
        cli(*QUICK, "--run", "rehearsal", *TEN_CALLS, env=simulator, status=3)
    assert "has simulated answers" in cli("resume", "rehearsal", "--budget", 1, status=3).stderr
    cli("resume", "real")
    assert cli.value("SELECT count(*) FROM decisions WHERE run = 'real'") == 30


def test_a_run_goes_on_without_its_cluster(cli, mock):
    (cli.folder / "job.toml").write_text(
        '[settings]\nscheduler = "tcp://127.0.0.1:1"\noutage-wait = 5\n'
        '[match]\npairing = "random:greedy"\ngames = 2\n'
    )
    Cli(cli.folder)("batch", "job.toml", "--workers", 1)
    assert cli.value("SELECT count(*) FROM games") == 2


def full(descriptor):
    os.dup2(os.open("/dev/full", os.O_WRONLY), descriptor)


def unread(descriptor):
    reader, writer = os.pipe()
    os.dup2(writer, descriptor)
    os.close(reader)


@pytest.mark.parametrize("spoil", [full, unread, os.close])
def test_output_that_cannot_be_written_keeps_the_exit_status(cli, mock, spoil):
    if spoil is full and not os.access("/dev/full", os.W_OK):
        pytest.skip("this system has no /dev/full")
    cli(*QUICK, *TEN_CALLS, status=3, preexec_fn=lambda: [spoil(1), spoil(2)])
    assert cli.value("SELECT status FROM runs") == "stopped"


def test_odd_queries_give_valid_json(cli, mock):
    cli("games", "--pairing", "random:greedy", "--games", 1)
    query = "-- a note\nSELECT 'nan'::DOUBLE AS a, 1::HUGEINT << 100 AS b, 'x'::BLOB AS c"
    rows = json.loads(cli("sql", query, "--format", "json").stdout)
    assert rows == [{"a": None, "b": 2**100, "c": "x"}]
