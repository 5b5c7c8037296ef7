"""A run that is useless, stuck, paused, robbed of its store, or tuned from another terminal."""

import json
import shutil
import signal
import time

import pytest
from junitparser import JUnitXml

import runner
from tests import mock as server
from tests.inline import InlineCli
from tests.support import Cli, wait_until

EVAL = ("eval", "--cases", "cases.csv", "--text", "text", "--label", "label", "--run", "r")


@pytest.fixture
def cli(tmp_path, monkeypatch):
    return InlineCli(tmp_path, monkeypatch)


def in_own_process(cli, *arguments, status=0):
    """For an arm that is ended by force or writes past `sys.stdout`, and for a warning."""
    return Cli.__call__(cli, *arguments, status=status)


def cases(cli, count):
    lines = (f"text {n},{'ab'[n % 2]}" for n in range(count))
    (cli.folder / "cases.csv").write_text("\n".join(["text,label", *lines]))


def arm(cli, *body):
    head = "import os\nfrom runner import Decision\nasync def own(ctx, case):\n"
    (cli.folder / "arm.py").write_text(head + "".join(f"    {line}\n" for line in body))
    return "--arms", "arm.py:own"


ASK = "await ctx.ask('jev', state=case.state, questions=case.questions)"


def test_an_arm_that_only_fails_stops_the_run_and_can_be_retried(cli, mock):
    cases(cli, 400)
    mock.respond = lambda request: server.refuse(400)
    shown = cli(*EVAL, "--arms", "jev", "--rpm", 0, status=3)
    assert "--keep-going" in shown.stderr
    assert 40 <= len(mock.requests) < 150
    cli("resume", "r", "--keep-going", status=1)
    assert len(mock.requests) == 400
    mock.respond = server.answer
    cli("resume", "r", "--retry-errors")
    assert cli.value("SELECT count(answer) FROM decisions") == 400


def test_an_arm_that_goes_bad_later_stops_it_too(cli, mock):
    cases(cli, 1000)
    mock.respond = lambda r: (
        server.answer(r) if r.number < 100 or r.number % 50 == 0 else server.refuse(400)
    )
    cli(*EVAL, "--arms", "jev", "--rpm", 0, "--concurrency", 8, status=3)
    assert len(mock.requests) < 350


def test_the_calls_for_one_item_are_capped(cli, mock):
    cases(cli, 2)
    cli(*EVAL, *arm(cli, "while True:", f"    {ASK}"), "--max-calls", 5, "--rpm", 0, status=1)
    assert len(mock.requests) == 10
    assert "--max-calls" in cli.value("SELECT error FROM decisions")


def test_an_arm_that_swallows_the_cap_stops_the_run(cli, mock):
    cases(cli, 2)
    own = arm(cli, "while True:", f"    try: {ASK}", "    except Exception: pass")
    in_own_process(cli, *EVAL, *own, "--max-calls", 5, "--rpm", 0, status=3)
    assert len(mock.requests) <= 10


@pytest.mark.parametrize("body", ["pass", "__import__('time').sleep(5)", "case.text"])
def test_a_signal_ends_an_arm_that_never_awaits(cli, body):
    cases(cli, 100)
    with cli.start(
        *EVAL, *arm(cli, "open('began', 'w').close()", f"while True: {body}")
    ) as process:
        wait_until((cli.folder / "began").exists)
        process.send_signal(signal.SIGTERM)
        process.communicate(timeout=30)
    assert process.returncode == 130


def test_what_an_arm_prints_or_returns_cannot_break_the_output(cli):
    cases(cli, 4)
    own = arm(
        cli,
        "print('noise'); os.system('echo more')",
        "return Decision('a', flags=['x' * 40_000_000] if case.id == '1' else [])",
    )
    shown = in_own_process(cli, *EVAL, *own, "--format", "json")
    assert json.loads(shown.stdout)
    assert "noise" in shown.stderr
    assert cli.value("SELECT count(error) FROM decisions") == 1


def test_no_key_is_written_whatever_carries_it(cli, mock):
    cases(cli, 4)

    def echoing(request):
        reply = server.answer(request)
        reply.headers = {"x-typesafe-request-id": "secret-test-key"}
        return reply

    mock.respond = echoing
    own = arm(cli, ASK, "raise ValueError(os.environ['TYPESAFE_API_KEY'])")
    shown = in_own_process(cli, *EVAL, *own, status=1)
    stored = repr([cli.rows(f"FROM _{table}") for table in ("attempts", "decisions", "runs")])
    assert "ValueError: [key]" in stored
    assert "secret-test-key" not in stored + shown.stdout + shown.stderr


def test_a_deleted_store_stops_the_spending(cli, mock):
    cases(cli, 3000)
    with cli.start(*EVAL, "--arms", "jev") as process:
        wait_until(lambda: len(mock.requests) > 20)
        shutil.rmtree(cli.folder / "results", ignore_errors=True)
        stderr = process.communicate(timeout=60)[1]
    assert process.returncode == 3, stderr
    assert "deleted" in stderr
    assert len(mock.requests) < 1000


def test_a_pause_is_neither_latency_nor_a_timeout(cli, mock):
    cases(cli, 12)
    mock.respond = lambda request: server.answer(request, delay_s=0.7)
    with cli.start(*EVAL, "--arms", "jev", "--concurrency", 4, "--timeout", 2) as process:
        wait_until(lambda: len(mock.requests) >= 6)
        process.send_signal(signal.SIGSTOP)
        time.sleep(3)
        process.send_signal(signal.SIGCONT)
        stdout, stderr = process.communicate(timeout=60)
    assert len(mock.requests) == 12
    assert cli.value("SELECT max(service_ms) FROM attempts") < 2000
    assert "paused" in stdout + stderr


@pytest.mark.parametrize("where", [(), ("--workers", 2)])
def test_a_live_run_is_tuned(cli, mock, where):
    cases(cli, 5000)
    store = cli.folder / "results"
    with cli.start(*EVAL, "--arms", "jev", "--rpm", 60, "--concurrency", 2, *where) as process:
        try:
            wait_until(lambda: mock.requests)
            mock.respond = lambda request: server.answer(request, delay_s=0.3)
            cli("tune", "r", "--rpm", 0, "--concurrency", 20)
            wait_until(lambda: mock.peak_in_flight == 20)
            runner.tune("r", pause=True, store=store)
            time.sleep(1)
            sent = len(mock.requests)
            time.sleep(1)
            assert len(mock.requests) == sent
            runner.tune("r", go_on=True, budget=0.005, store=store)
            stderr = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert (process.returncode, mock.peak_in_flight) == (3, 20)
    assert "budget of $0.005" in stderr
    changed = {row["setting"] for row in cli.rows("FROM tunings")}
    assert changed == {"rpm", "concurrency", "pause", "go_on", "budget"}
    assert "not live" in cli("tune", "r", "--stop", status=2).stderr


def test_jobs_that_share_a_key_share_its_limit(cli, mock):
    cases(cli, 60)
    jobs = [cli.start(*EVAL[:-1], name, "--arms", "jev", "--rpm", 2400) for name in "abc"]
    for job in jobs:
        job.communicate(timeout=120)
    times = sorted(request.arrived for request in mock.requests)
    assert len(times) == 180
    assert times[-1] - times[0] > 179 / 40 - 0.25


def test_a_refusal_for_pace_is_never_the_models_error(cli, mock):
    cases(cli, 2)
    mock.respond = lambda r: (
        server.refuse(429, retry_after_ms=1) if 1 < r.number < 9 else server.answer(r)
    )
    cli(*EVAL, "--arms", "jev", "--retries", 1, "--concurrency", 1)
    assert cli.value("SELECT count(error) FROM decisions") == 0


def test_a_pull_request_is_gated_on_a_committed_baseline(cli):
    cases(cli, 40)
    cli(*EVAL[:-1], "base", *arm(cli, "return 'ab'[int(case.text[5:]) % 2]"), "--store", "old")
    cli("export", "base.duckdb", "--run", "base", "--store", "old")
    cli("import", "run", "base.duckdb")
    cli(*EVAL, *arm(cli, "return 'a'"), "--junit", "eval.xml")
    cli("compare", "base", "r", "--fail-on-regression", "--junit", "compare.xml", status=1)
    [finished], [compared] = (
        JUnitXml.fromfile(cli.folder / f) for f in ("eval.xml", "compare.xml")
    )
    assert (finished.tests, finished.failures, compared.failures) == (1, 0, 1)
    assert "100% to 50%" in next(iter(compared)).result[0].message


def test_each_limit_is_a_junit_case(cli):
    cli("init", "demo")
    with (cli.folder / "demo" / "study.toml").open("a") as study:
        study.write('[[limits]]\nmeasure = "accuracy"\nmin = 0.999\narms = ["keywords"]\n')
    cli("eval", "demo", "--arms", "keywords", "--junit", "out.xml", status=1)
    [suite] = JUnitXml.fromfile(cli.folder / "out.xml")
    assert [case.name.split(" (")[0] for case in suite if case.result] == ["accuracy >= 0.999"]


def test_a_run_is_noted_renamed_checked_and_deleted(cli):
    cases(cli, 10)
    cli(*EVAL, "--arms", "jev", "--simulate")
    cli(*EVAL[:-1], "again", "--arms", "jev", "--reuse", "r", "--simulate")
    cli(*EVAL[:-1], "real", *arm(cli, "return 'a'"))
    assert "simulated" not in cli("sql", "SELECT n FROM accuracy WHERE run = 'real'").stderr
    assert "simulated" in cli("sql", "SELECT n FROM accuracy WHERE run = 'real' OR n > 0").stderr
    assert "first try" in cli("runs", "real", "--rename", "mine", "--note", "first try").stdout
    assert "Nothing is lost" in cli("check").stdout
    assert "again reused" in cli("delete", "r", status=2).stderr
    cli("delete", "r", "--yes")
    assert {row["run"] for row in cli.rows("FROM decisions")} == {"again", "mine"}
    for path in (cli.folder / "results" / "data" / "attempts").iterdir():
        path.unlink()
    assert "again" in cli("check", status=1).stdout
    assert "Warning: run 'again' is damaged" in in_own_process(cli, "runs").stderr
