"""A job from the command line, interrupted in every way, against a scripted server."""

import csv
import json
import random
import resource
import signal
import zlib

import duckdb
import pytest

from runner.simulator.launch import SimulatorOptions, serve
from tests.inline import InlineCli
from tests.mock import Mock, Response, answer, refuse
from tests.support import Cli, wait_until

CONCURRENCY = 8
MATCH = ("games", "--pairing", "basic:strategy", "--games", 10, "--run", "night")
OPTIONS = ("--rpm", 0, "--concurrency", CONCURRENCY, "--http", "fast")
GAMES = "SELECT game, black, moves, black_score FROM games ORDER BY game"


def by_request(request, delay_s=0.0):
    return answer(request, pick=zlib.crc32(request.body), delay_s=delay_s)


@pytest.fixture
def cli(tmp_path):
    return InlineCli(tmp_path)


@pytest.fixture
def mock(cli):
    with Mock() as server:
        server.respond = lambda request: by_request(request, delay_s=0.01)
        cli.env = server.env
        yield server


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    cli = InlineCli(tmp_path_factory.mktemp("clean"))
    with Mock() as server:
        server.respond = by_request
        cli(*MATCH, *OPTIONS, env=server.env)
    cli.mock_env = server.env
    cli.games, cli.requests = cli.rows(GAMES), len(server.requests)
    return cli


def assert_same_as_clean(cli, clean):
    assert cli.rows(GAMES) == clean.games
    assert [game["black"] for game in clean.games].count("basic") == 5
    assert cli.value("SELECT count(*) FROM attempts WHERE outcome = 'ok'") == clean.requests
    assert cli.value("SELECT count(*) FROM calls WHERE outcome = 'ok'") == clean.requests
    assert cli.value("SELECT wins + draws + losses FROM win_rates") == 10
    assert cli.rows("SELECT status, done FROM runs") == [{"status": "done", "done": 10}]


def interrupt(cli, mock, arguments, after, *signals, **options):
    target = len(mock.requests) + after
    with cli.start(*arguments, **options) as process:
        wait_until(lambda: len(mock.requests) >= target or process.poll() is not None)
        for number in signals:
            process.send_signal(number)
        return process.communicate(timeout=60)[1], process.returncode


def test_signals_lose_no_call_and_name_the_way_on(cli, mock, clean):
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        stderr, status = interrupt(cli, mock, MATCH + OPTIONS, 60, number)
        assert (status, "runner resume night" in stderr) == (130, True), stderr
        assert cli.value("SELECT status FROM runs") == "interrupted"
    cli("resume", "night")
    assert_same_as_clean(cli, clean)
    assert len(mock.requests) == clean.requests


def test_a_run_under_nohup_outlives_its_terminal(cli, mock, clean):
    def nohup():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    _, status = interrupt(cli, mock, MATCH + OPTIONS, 60, signal.SIGHUP, preexec_fn=nohup)
    assert status == 0
    assert_same_as_clean(cli, clean)


def test_kills_repeat_only_the_calls_in_flight(cli, mock, clean):
    moments = random.Random(3)
    interrupt(cli, mock, MATCH + OPTIONS, 30, signal.SIGKILL)
    assert json.loads(cli("runs", "--format", "json").stdout)[0]["status"] == "interrupted"
    for _ in range(4):
        interrupt(cli, mock, ("resume", "night"), moments.randint(1, 120), signal.SIGKILL)
    cli(*MATCH, *OPTIONS)
    assert_same_as_clean(cli, clean)
    assert len(mock.requests) - clean.requests <= 5 * CONCURRENCY


def test_a_signal_during_backoff_and_a_second_during_a_hang_leave_at_once(cli, mock):
    mock.respond = lambda request: refuse(429, retry_after=600)
    assert interrupt(cli, mock, MATCH + OPTIONS, 1, signal.SIGINT)[1] == 130
    mock.respond = lambda request: Response(b"", delay_s=600)
    before = len(mock.requests)
    _, status = interrupt(cli, mock, MATCH + OPTIONS, CONCURRENCY, signal.SIGINT, signal.SIGTERM)
    cancelled = cli.value("SELECT count(*) FROM attempts WHERE outcome = 'cancelled'")
    assert (status, cancelled) == (130, len(mock.requests) - before)


def test_a_full_disk_stops_the_run_and_a_resume_finishes_it(cli, mock, clean):
    def fill_up():
        resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000))

    stopped = cli(*MATCH, *OPTIONS, status=3, preexec_fn=fill_up)
    assert "cannot write to the store" in stopped.stderr
    cli("resume", "night")
    assert_same_as_clean(cli, clean)
    assert len(mock.requests) - clean.requests <= CONCURRENCY


def test_a_budget_counts_the_calls_that_a_kill_lost(cli, mock):
    budget = ("--budget", 40 * 400 * 0.042 / 1e6)
    mock.respond = lambda request: by_request(request, delay_s=600 * (request.number > 10))
    interrupt(cli, mock, MATCH + OPTIONS + budget, 10 + CONCURRENCY, signal.SIGKILL)
    mock.respond = by_request
    assert "budget" in cli("resume", "night", status=3).stderr
    assert cli.value("SELECT in_flight_lost FROM costs") == CONCURRENCY
    assert len(mock.requests) <= 40


def test_a_live_run_can_be_queried_but_not_started_twice(cli, mock):
    mock.respond = lambda request: by_request(request, delay_s=600 * (request.number > 20))
    with cli.start(*MATCH, *OPTIONS) as process:
        try:
            wait_until(lambda: len(mock.requests) == 20 + CONCURRENCY)
            assert "live in another process" in cli(*MATCH, status=2).stderr
            query = "SELECT count(*) AS n FROM attempts"
            assert json.loads(cli("sql", query, "--format", "json").stdout) == [{"n": 20}]
            wait_until((cli.folder / "results/results.duckdb").exists)
            with duckdb.connect(cli.folder / "results/results.duckdb") as notebook:
                Cli(cli.folder)("games", "--pairing", "random:greedy", "--games", 2)
                assert notebook.execute("SELECT count(*) FROM games").fetchall() == [(2,)]
                assert notebook.execute(query).fetchall() == [(20,)]
        finally:
            process.kill()


def test_a_job_run_again_does_only_what_is_left_and_a_changed_one_is_refused(cli, mock):
    def job(games, seed=1):
        match = f'[[match]]\npairing = "basic:random"\ngames = {games}\nseed = {seed}\n'
        (cli.folder / "job.toml").write_text(f'run = "cron"\n[settings]\nrpm = 0\n{match}')

    job(2)
    cli("batch", "job.toml")
    sent = len(mock.requests)
    cli("batch", "job.toml")
    assert len(mock.requests) == sent
    job(4, seed=2)
    assert (
        "seed of match basic:random changed from 1 to 2"
        in cli("batch", "job.toml", status=2).stderr
    )
    job(4)
    cli("batch", "job.toml")
    assert cli.value("SELECT count(*) FROM games") == 4
    assert cli.value("SELECT count(*) FROM attempts") == len(mock.requests)


def test_a_dry_run_sends_and_stores_nothing_and_is_near_the_truth(cli, mock, clean):
    [row] = json.loads(cli(*MATCH, "--dry-run", "--rpm", 60, "--format", "json").stdout)
    assert (mock.requests, list(cli.folder.iterdir())) == ([], [])
    assert row["calls"] == pytest.approx(clean.requests, rel=0.1)
    assert row["least_time"] == pytest.approx(row["calls"], rel=0.05)


@pytest.mark.parametrize(("hard", "lowered"), [(4096, False), (256, True)])
def test_few_open_files_are_raised_or_the_run_says_what_it_lowered(cli, mock, hard, lowered):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, hard))

    rows = "".join(f"case {number},{'ab'[number % 2]}\n" for number in range(400))
    (cli.folder / "cases.csv").write_text(f"text,label\n{rows}")
    mock.respond = lambda request: answer(request, delay_s=0.2 if lowered else 2)
    quick = ("eval", "--cases", "cases.csv", "--text", "text", "--label", "label", "--arms", "jev")
    wide = ("--rpm", 0, "--http", "fast", "--concurrency", 400)
    done = cli(*quick, *wide, "--retries", 0, preexec_fn=limit)
    assert ("lowered the concurrency of jev from 400" in done.stderr) == lowered
    assert cli.value("SELECT count(*) FROM attempts WHERE outcome = 'ok'") == 400


def test_an_exported_database_stands_alone(clean, tmp_path):
    clean("export", tmp_path / "night.duckdb")
    assert "exists" in clean("export", tmp_path / "night.duckdb", status=2).stderr
    assert "own catalog" in clean("export", "results/results.duckdb", "--force", status=2).stderr
    with duckdb.connect(tmp_path / "night.duckdb") as exported:
        exported.execute("SET enable_external_access = false")
        assert exported.execute(GAMES).fetchall() == [tuple(g.values()) for g in clean.games]
        assert exported.execute("SELECT ci_high > ci_low FROM win_rates").fetchall() == [(True,)]


def test_parquet_and_csv_exports_hold_the_rows_and_no_formula(cli):
    (cli.folder / "games.csv").write_text("moves,black,white\nf5d6,=1+1,@home\n")
    cli("import", "games", "games.csv")
    cli("export", "games.parquet", "--view", "games")
    cli("export", "tables", "--format", "csv")
    parquet = duckdb.execute(f"SELECT black, simulated FROM '{cli.folder}/games.parquet'")
    assert parquet.fetchall() == [("=1+1", False)]
    [game] = csv.DictReader((cli.folder / "tables/games.csv").read_text().splitlines())
    assert (game["black"], game["white"], game["moves"]) == ("'=1+1", "'@home", "f5d6")


@pytest.mark.parametrize(
    ("arguments", "fix"),
    [
        (("games", "--pairing", "pyton-atomic:basic"), "python-atomic"),
        (("games", "--pairing", "basic:haiku"), "ANTHROPIC_API_KEY"),
        (("games", "--pairing", "basic:random", "--games", "ten"), "--games"),
        (("games", "--pairing", "basic:random", "--budget", "nan"), "--budget"),
        (("games", "--pairing", "basic:random", "--concurrency", "0"), "--concurrency"),
        (("batch", "othelo"), "othello-900"),
        (("resume", "night"), "--store"),
        (("gmaes",), "games"),
    ],
)
def test_bad_input_gets_one_line_with_the_fix_and_nothing_is_sent(cli, mock, arguments, fix):
    [line] = cli(*arguments, status=2).stderr.splitlines()
    assert fix in line
    assert (mock.requests, list(cli.folder.iterdir())) == ([], [])


@pytest.mark.parametrize(
    ("query", "fix"), [("FROM win_rate", "win_rates"), ("SELECT nope FROM runs", "nope")]
)
def test_a_bad_query_gets_one_line(clean, query, fix):
    [line] = clean("sql", query, status=2).stderr.splitlines()
    assert fix in line


def test_a_run_against_a_served_simulator_is_marked_as_simulated(cli):
    with serve(SimulatorOptions(time_scale=1000, rpm=0)) as url:
        env = {"TYPESAFE_BASE_URL": url, "TYPESAFE_API_KEY": "any"}
        done = cli("games", "--pairing", "basic:random", "--games", 1, "--rpm", 0, env=env)
    assert "These results are simulated" in done.stdout
    assert cli.value("SELECT simulated FROM runs") is True


def test_results_for_programs_have_their_views_column_names(clean):
    printed = clean(*MATCH, "--format", "json", env=clean.mock_env)
    results, *_, spend = json.loads(printed.stdout)
    assert results.items() >= clean.rows("FROM win_rates")[0].items()
    assert spend["cost_usd"] == pytest.approx(clean.value("SELECT cost_usd FROM costs"))
