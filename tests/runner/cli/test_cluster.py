"""Work spread over Dask workers, on loopback."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
import zlib
from contextlib import ExitStack, asynccontextmanager

import duckdb
import psutil
import pytest

import runner
from db import folding
from db.store import Store
from runner.runs.cluster import coordinator
from tests.mock import Mock, answer
from tests.support import wait_until

GAMES = ("games", "--pairing", "basic:strategy", "--games", 12, "--http", "fast")
MATCH = (*GAMES, "--rpm", 0)
CONCURRENCY = 8
CALL_USD = 400 * 0.042 / 1e6
ARMS = """
from runner import Choice
from . import wording

async def decide(ctx, case):
    question = Choice(wording.QUESTION, ["a", "b"])
    return (await ctx.ask("jev", state=case.state, questions={"team": question}))["team"]
"""
STUDY = """
[cases]
file = "cases.csv"
state = ["text"]
[questions.team]
label = "team"
options = ["a", "b"]
instructions = "Which team?"
[arms.one]
function = "arms.py:decide"
[arms.two]
function = "arms.py:decide"
"""


@pytest.fixture
def mock():
    with Mock() as server:
        server.respond = lambda r: answer(r, pick=zlib.crc32(r.body), delay_s=0.01)
        yield server


def dask_workers(process):
    children = psutil.Process(process.pid).children(recursive=True)
    return [child for child in children if "spawn_main" in " ".join(child.cmdline())]


def test_a_killed_worker_loses_nothing_and_the_results_equal_one_process(cli, mock):
    cli.env = mock.env
    cli(*MATCH, "--run", "one")
    needed = len(mock.requests)
    mock.peak_in_flight = 0
    spread = (*MATCH, "--run", "two", "--workers", 2, "--concurrency", CONCURRENCY)
    with cli.start(*spread, "--budget", 1) as process:
        wait_until(lambda: len(mock.requests) > needed + 200, timeout_s=120)
        family = [psutil.Process(process.pid), *dask_workers(process)]
        listening = {
            c.laddr.ip for p in family for c in p.net_connections() if c.status == "LISTEN"
        }
        family[1].kill()
        stderr = process.communicate(timeout=200)[1]
    assert (process.returncode, "lost the worker" in stderr) == (0, True), stderr
    assert listening == {"127.0.0.1"}
    games = "SELECT game, moves FROM games WHERE run = $run ORDER BY game"
    assert cli.rows(games, run="two") == cli.rows(games, run="one")
    for view in ("attempts", "calls"):
        assert cli.value(f"SELECT count(*) FROM {view} WHERE run = 'two'") == needed
    assert len(mock.requests) - 2 * needed < 60
    assert mock.peak_in_flight <= CONCURRENCY
    # What the lost worker had leased counts as spent.
    counted_usd = cli.value("SELECT sum(budget_usd) FROM costs WHERE run = 'two'")
    assert counted_usd >= (len(mock.requests) - needed) * CALL_USD - 1e-9


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    """A cluster whose workers share no folder with the run, and alone have the key."""
    folder = tmp_path_factory.mktemp("cluster")
    cluster = """if __name__ == "__main__":
        import distributed
        with distributed.LocalCluster(n_workers=2, host="127.0.0.1",
                dashboard_address="127.0.0.1:0", scheduler_kwargs={"dashboard": False}) as cluster:
            print(cluster.scheduler_address, flush=True)
            input()"""
    with ExitStack() as stack:
        server = stack.enter_context(Mock())
        process = stack.enter_context(
            subprocess.Popen(
                [sys.executable, "-c", cluster],
                cwd=folder,
                env=os.environ | server.env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        )
        server.address = process.stdout.readline().strip()
        server.process = process
        yield server
        process.communicate("\n")


@pytest.fixture
def cluster(scheduler):
    scheduler.requests.clear()
    scheduler.respond = lambda request: answer(request, delay_s=0.02)
    return scheduler


def test_a_studys_code_reaches_the_workers_and_its_arms_still_share_calls(cli, cluster):
    (cli.folder / "arms.py").write_text(ARMS)
    (cli.folder / "wording.py").write_text("QUESTION = 'From a second file?'")
    (cli.folder / "study.toml").write_text(STUDY)
    (cli.folder / "cases.csv").write_text("text,team\n" + "".join(f"t{n},a\n" for n in range(40)))
    cli("eval", "study.toml", "--scheduler", cluster.address, "--rpm", 0)
    assert cli.rows("SELECT arm, correct FROM accuracy ORDER BY arm") == [
        {"arm": "one", "correct": 40},
        {"arm": "two", "correct": 40},
    ]
    assert len(cluster.requests) == 40
    assert b"From a second file?" in cluster.requests[0].body


def test_three_runs_on_one_cluster_leave_its_workers_alive(cli, cluster):
    cases = [{"text": f"t{n}", "team": "ab"[n % 2]} for n in range(4)]
    study = {"cases": cases, "text": "text", "label": "team", "arms": "jev", "http": "fast"}
    workers = dask_workers(cluster.process)
    for _ in range(3):
        result = runner.evaluate(**study, scheduler=cluster.address, store=cli.folder / "results")
        assert result.status == "done"
    assert len(workers) == 2
    assert dask_workers(cluster.process) == workers
    assert len(cluster.requests) == 12


@pytest.mark.parametrize("is_sound", [True, False])
def test_workers_fold_their_own_run_and_no_other(cli, cluster, monkeypatch, is_sound):
    """A fold that comes back short of rows is made again here."""
    sent, ask = [], coordinator._FoldingWorkers._ask

    async def watched(self, address, table, journal):
        sent.append((table, json.loads(journal.splitlines()[0])["run"]))
        return await ask(self, address, table, journal if is_sound else journal[:-10])

    monkeypatch.setattr(coordinator._FoldingWorkers, "_ask", watched)
    monkeypatch.setattr(coordinator, "FEWEST_BYTES_SENT_TO_FOLD", 0)
    with Store(cli.folder / "results").journal("other") as journal:
        journal.append("cases", {"study": "other", "case_id": "1"})
    cases = [{"text": f"t{n}", "team": "ab"[n % 2]} for n in range(20)]
    asked = {"cases": cases, "text": "text", "label": "team", "arms": "jev", "rpm": 0, "run": "r"}
    folded_here = []
    write_parquet = folding.write_parquet
    monkeypatch.setattr(
        folding,
        "write_parquet",
        lambda *a: folded_here.append(a[2].parent.name) or write_parquet(*a),
    )
    runner.evaluate(**asked, scheduler=cluster.address, store=cli.store.folder)
    assert ({run for _, run in sent}, ("attempts", "r") in sent) == ({"r"}, True)
    assert ("attempts" in folded_here) != is_sound
    for table in ("cases", "attempts", "calls", "decisions"):
        files = str(cli.store.data_folder / table / "*.parquet")
        counted = duckdb.execute("SELECT count(*) FROM read_parquet(?) WHERE run = 'r'", [files])
        assert counted.fetchall() == [(20,)]
    assert not any(each.lost for each in cli.store.summaries())


def test_the_budget_and_the_rate_hold_across_workers(cli, cluster):
    limits = ("--budget", 40 * CALL_USD, "--rpm", 1200)
    stopped = cli(*GAMES, "--scheduler", cluster.address, *limits, status=3)
    assert "budget" in stopped.stderr
    assert 30 <= len(cluster.requests) <= 40
    assert cli.value("SELECT budget_usd FROM costs") == pytest.approx(
        len(cluster.requests) * CALL_USD
    )
    span_s = cli.value("SELECT epoch(max(started_at) - min(started_at)) FROM attempts")
    assert span_s >= (len(cluster.requests) - 3) / 20


def test_workers_that_only_the_scheduler_reaches_are_leased_their_budget(cli, cluster, monkeypatch):
    @asynccontextmanager
    async def no_line(client, address):
        yield None

    monkeypatch.setattr("runner.runs.cluster.coordinator.direct_line", no_line)
    monkeypatch.chdir(cli.folder)
    cases = [{"text": f"t{n}", "team": "ab"[n % 2]} for n in range(300)]
    asked = {"cases": cases, "text": "text", "label": "team", "arms": "jev", "rpm": 0, "run": "r"}
    stopped = runner.evaluate(**asked, scheduler=cluster.address, budget=150 * CALL_USD)
    assert (stopped.status, "budget" in stopped.reason) == ("stopped", True)
    assert 140 <= len(cluster.requests) <= 150
    assert cli.value("SELECT budget_usd FROM costs") == pytest.approx(
        len(cluster.requests) * CALL_USD
    )


def test_an_interruption_keeps_the_workers_calls_in_flight(cli, cluster):
    with cli.start(*MATCH, "--scheduler", cluster.address, "--budget", 1) as process:
        wait_until(lambda: len(cluster.requests) > 50)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
    assert process.returncode == 130
    assert cli.value("SELECT count(*) FROM attempts WHERE outcome = 'ok'") == len(cluster.requests)
    # Every lease that was not used has gone back.
    assert cli.value("SELECT sum(budget_usd) FROM costs") == pytest.approx(
        len(cluster.requests) * CALL_USD
    )


@pytest.mark.parametrize(
    ("how", "reply_s", "budget"),
    [(signal.SIGKILL, 0.4, ()), (signal.SIGKILL, 0.4, ("--budget", 1)), (signal.SIGSTOP, 1, ())],
    ids=["killed", "under a budget", "silent at first"],
)
def test_a_killed_coordinator_pays_again_only_for_its_calls_in_flight(
    cli, cluster, how, reply_s, budget
):
    """The workers outlive it, with more cases in hand than they have slots."""
    cases, in_flight, killed = 60, [], threading.Event()

    def respond(request):
        if killed.is_set() or len(cluster.requests) <= 20:
            return answer(request)
        in_flight.append(request)
        killed.wait(60)
        return answer(request, delay_s=reply_s)

    cluster.respond = respond
    (cli.folder / "cases.csv").write_text(
        "text,team\n" + "".join(f"t{n},{'ab'[n % 2]}\n" for n in range(cases))
    )
    study = ("--cases", "cases.csv", "--text", "text", "--label", "team", "--arms", "jev")
    where = ("--scheduler", cluster.address, "--concurrency", CONCURRENCY, "--rpm", 0, *budget)
    with cli.start("eval", *study, *where, "--run", "r") as process:
        wait_until(lambda: len(in_flight) == CONCURRENCY, timeout_s=120)
        answered = "SELECT count(*) FROM attempts"
        wait_until(lambda: len(cluster.requests) - cli.value(answered) == CONCURRENCY)
        sent = len(cluster.requests)
        process.send_signal(how)
        killed.set()
        time.sleep(reply_s + 0.4)
        process.kill()
    assert len(cluster.requests) == sent
    assert runner.resume("r", store=cli.store.folder).status == "done"
    assert len(cluster.requests) == cases + CONCURRENCY
    assert cli.value("SELECT count(*) FROM decisions") == cases
    assert cli.value("SELECT count(*) FROM cases") == cases
    if budget:
        assert cli.value("SELECT budget_usd FROM costs") >= len(cluster.requests) * CALL_USD


def test_grading_on_a_cluster_gives_the_same_losses(cli, cluster):
    losses = []
    for run, options in (("here", {}), ("there", {"scheduler": cluster.address})):
        played = runner.play("random:greedy", games=4, store=cli.folder / run)
        played.grade(empties=8, **options)
        query = "SELECT game, move_number, discs_lost FROM move_quality ORDER BY ALL"
        losses.append(played.sql(query))
    assert losses[0] == losses[1] != []


def test_a_signal_to_the_whole_process_group_loses_no_call(cli, mock):
    mock.respond = lambda request: answer(request, delay_s=1)
    with cli.start(*MATCH, "--workers", 2, env=mock.env, start_new_session=True) as process:
        wait_until(lambda: mock.requests, timeout_s=120)
        os.killpg(process.pid, signal.SIGTERM)
        stderr = process.communicate(timeout=120)[1]
    assert process.returncode == 130, stderr
    assert cli.value("SELECT count(*) FROM attempts WHERE outcome = 'ok'") == len(mock.requests)
