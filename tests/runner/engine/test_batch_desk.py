"""The batch desk always ends, stores every paid answer, and keeps to the budget.

The simulator is served from this process, so that a test can set each fault and place each kill.
"""

import json
import os
import random
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import runner
from db.journal import Journal
from runner.runs.batches import desk, rounds, sender
from runner.runs.run import Run
from runner.simulator.batches import SimulatedResult
from runner.simulator.faults import BATCH_FAULT_KINDS, FAULT_KINDS, Faults
from runner.simulator.launch import SimulatorOptions
from runner.simulator.service import Service

CASES = 24
MODELS = """
[haiku]
batch_size = 10
max_output_tokens = 2000
price = { input = 1, output = 2 }
[gpt]
provider = "openai"
id = "gpt"
batch_size = 10
max_output_tokens = 100
price = { input = 1, output = 2 }
"""
STUDY = """
cases = { file = "cases.csv", state = "text" }
questions.label = { kind = "choice", instructions = "Which?", label = "label" }
"""
SEEDS = int(os.environ.get("RUNNER_TEST_SEEDS", 4))
both = pytest.mark.parametrize("model", ["haiku", "gpt"])


class Handler(BaseHTTPRequestHandler):
    def serve(self):
        night = self.server
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        with night.lock:
            if not night.survives_a_step():
                return
            night.requests.append(f"{self.command} {self.path}")
            reply = night.service.handle(self.command, self.path, dict(self.headers), body)
            if not night.survives_a_step() or reply.fault in ("reset", "hang"):
                return
        self.send_response(reply.status)
        for name, value in (reply.headers | {"content-length": len(reply.body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(reply.body[: len(reply.body) // 2 if reply.fault == "cutoff" else None])

    do_GET = do_POST = do_DELETE = serve  # noqa: N815

    def log_message(self, *arguments):
        pass


class Night(ThreadingHTTPServer):
    """A provider, and one run against it. A step is a request, a reply or a journal's write."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.lock, self.requests = threading.RLock(), []
        self.steps_left, self.run = float("inf"), None
        self.provide()

    def provide(self, latency_ms=20, **options):
        self.service = Service(
            SimulatorOptions(latency=latency_ms, rpm=0, batch_folder="provider", **options)
        )
        self.batches = self.service.batches

    def always(self, *kinds):
        self.batches.faults = Faults(1, kinds, 0)

    def survives_a_step(self):
        """Once it is killed, a run reaches neither its journal nor the provider."""
        self.steps_left -= 1
        if self.steps_left < 0:
            self.run.halt.interrupt("killed")
            self.run.halt.interrupt("killed")
        return self.steps_left >= 0

    def start(self, model, *, killed_after=float("inf"), batch_api=True, **options):
        self.steps_left = killed_after
        asked = {"arms": model, "run": "r", "batch_api": batch_api, "progress": False}
        self.result = runner.evaluate("study.toml", **asked, **options)
        return self.result

    def value(self, query):
        [row] = self.result.sql(query)
        return next(iter(row.values())) or 0

    @property
    def report(self):
        with self.lock:
            return self.batches.report()

    def paid(self):
        """Each answer that the provider bills: its cost, and whether it can still be fetched."""
        assert self.report
        for batch in self.batches._batches.values():
            path = Path("provider", f"{batch.id}.results")
            for place, line in enumerate(path.read_text().splitlines() if path.exists() else ()):
                result = SimulatedResult(**json.loads(line))
                if result.fate == "succeeded":
                    usage = result.body["usage"]
                    read = usage.get("input_tokens") or usage["prompt_tokens"]
                    written = usage.get("output_tokens") or usage["completion_tokens"]
                    yield (read + 2 * written) / 2e6, not batch.is_gone and place >= batch.holes

    @property
    def billed_usd(self):
        return sum(usd for usd, _ in self.paid())

    @property
    def counted_usd(self):
        return self.value("SELECT sum(budget_usd) FROM costs")

    @property
    def stored(self):
        return self.value("SELECT count(*) FROM attempts WHERE cost_usd > 0")


@pytest.fixture
def night(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = (f"text {n},{'ab'[n % 2]}" for n in range(CASES))
    Path("cases.csv").write_text("\n".join(["text,label", *rows]))
    Path("models.toml").write_text(MODELS)
    Path("study.toml").write_text(STUDY)
    monkeypatch.setattr("db.catalog.update", lambda folder: None)
    monkeypatch.setattr("db.store.Store.tidy", lambda store: None)
    monkeypatch.setattr(desk, "APPEARS_WITHIN_S", 3)
    for module in (sender, desk):
        monkeypatch.setattr(module, "WAITS_BETWEEN_TRIES_S", (0.01, 0.01, 0.01))
    for module in (sender, rounds):
        monkeypatch.setattr(module, "poll_after_s", lambda waited_s: 0.02)
    write, go_live = Journal.write, Run.go_live

    def write_if_alive(journal, table, lines):
        is_a_step = table in ("attempts", "batches", "decisions")
        if night.survives_a_step() if is_a_step else night.steps_left >= 0:
            write(journal, table, lines)

    def noted(run, keeper):
        night.run = run
        go_live(run, keeper)

    monkeypatch.setattr(Journal, "write", write_if_alive)
    monkeypatch.setattr(Run, "go_live", noted)
    with Night() as night:
        threading.Thread(target=night.serve_forever, args=(0.02,), daemon=True).start()
        url = f"http://127.0.0.1:{night.server_port}"
        for name, path in (("ANTHROPIC", ""), ("OPENAI", "/v1")):
            monkeypatch.setenv(f"{name}_BASE_URL", url + path)
            monkeypatch.setenv(f"{name}_API_KEY", "key")
        yield night
        night.shutdown()


@pytest.mark.parametrize("seed", range(SEEDS))
def test_any_night_of_kills_and_faults(night, seed):
    chance, model = random.Random(seed), ("haiku", "gpt")[seed % 2]
    kinds = [*FAULT_KINDS, *BATCH_FAULT_KINDS]
    night.provide(faults=0.15, fault_kinds=kinds, seed=seed, batch_queue=chance.choice([7, 15, 99]))
    budget = chance.choice([0.004 if model == "gpt" else 0.025, 1])
    for start in range(30):
        killed_after = chance.randrange(60) if start < 3 else float("inf")
        batches = chance.choice(["wait", "wait", "leave", "cancel"]) if start < 4 else "wait"
        result = night.start(model, killed_after=killed_after, budget=budget, batches=batches)
        assert night.billed_usd - 1e-9 <= night.counted_usd <= budget + 1e-9
        if "budget" in (result.reason or ""):
            budget *= 2
        if result.status == "done":
            break
    assert result.status == "done", result.reason
    assert night.value("SELECT count(*) FROM decisions") == CASES
    assert night.stored == sum(can_be_fetched for _, can_be_fetched in night.paid()) <= CASES
    assert not night.value("SELECT count(*) FROM batches WHERE state IN ('submitting', 'waiting')")
    written_off = night.value("SELECT sum(written_off_usd) FROM batches")
    stored_usd = night.value("SELECT sum(cost_usd) FROM attempts")
    assert night.counted_usd == pytest.approx(stored_usd + written_off)
    undeleted = "SELECT count(*) FROM batches WHERE NOT deleted"
    if night.value(undeleted):  # A deletion is given up after a few faults, until the next start.
        night.provide()
        night.start(model)
    # One whose reply and results were both lost cannot be told from another program's.
    unknown = night.value(f"{undeleted} AND state = 'lost' AND remote_id IS NULL")
    assert night.report["kept"] <= night.value(undeleted) == unknown


def test_a_kill_just_after_a_batch_is_journalled_leaves_the_budget_true(night):
    """Its money was a second row, so a resume gave back what had never been counted."""
    night.start("gpt", killed_after=3)
    assert night.result.sql("SELECT state FROM batches") == [{"state": "submitting"}]
    assert night.counted_usd == night.value("SELECT reserved_usd FROM batches")
    assert night.start("gpt").status == "done"
    assert night.counted_usd == pytest.approx(night.billed_usd)


def test_short_results_are_fetched_again_and_never_bought_again(night):
    night.batches.faults.strikes = lambda kind: kind == "short" and len(night.requests) % 3 != 0
    assert night.start("haiku").status == "done"
    assert night.report == {"created": 3, "pending": 0, "billed": CASES, "kept": 0}
    assert sum("/results" in each for each in night.requests) > 3


@both
def test_results_that_are_gone_are_written_off_and_a_resume_asks_again(night, model):
    night.always("gone")
    stopped = night.start(model)
    assert (stopped.status, night.report["created"]) == ("stopped", 3)
    assert "no longer has 24 of the results" in stopped.reason
    reserved = night.value("SELECT sum(reserved_usd) FROM batches WHERE state = 'lost'")
    assert night.counted_usd == pytest.approx(reserved)
    night.always()
    assert night.start(model, batch_api=model == "gpt").status == "done"
    assert night.counted_usd == pytest.approx(reserved + night.value("SELECT cost_usd FROM costs"))


def test_a_batch_that_another_key_could_not_see_is_still_collected(night):
    night.provide(latency_ms=300)
    night.start("haiku", batches="leave")
    own, night.service = night.service, Service(SimulatorOptions())
    assert "change it back" in night.start("haiku").reason
    night.service = own
    assert night.start("haiku").status == "done"
    assert night.report["billed"] == CASES
    assert night.counted_usd == pytest.approx(night.billed_usd)


def test_a_line_that_never_comes_is_a_try_each_round(night):
    Path("models.toml").write_text(MODELS.replace("size = 10", "size = 24"))
    night.always("holes")
    night.start("haiku")
    assert night.result.sql("SELECT requests, answers_lost FROM batches ORDER BY 1") == [
        {"requests": 1, "answers_lost": 1},
        {"requests": 24, "answers_lost": 1},
    ]
    assert night.value("SELECT max(attempt) FROM attempts") == 2
    assert night.value("SELECT count(answer) FROM decisions") == CASES - 1


@both
def test_when_credit_runs_out_every_paid_answer_is_stored_and_one_resume_does(night, model):
    night.always("credit")
    assert "No credit" in night.start(model).reason
    assert night.value("SELECT count(answer) FROM decisions") == night.report["billed"] == 12
    night.always()
    assert night.start(model).status == "done"
    assert night.report["billed"] == CASES


def test_credit_that_ran_out_while_no_one_waited_needs_one_resume_too(night):
    night.provide(latency_ms=300)
    night.always("credit")
    night.start("haiku", batches="leave")
    time.sleep(0.3)
    assert night.report["billed"] == 12
    night.always()
    assert night.start("haiku").status == "done"


@both
def test_a_full_queue_is_sent_less_and_the_size_is_remembered(night, model):
    night.provide(batch_queue=4)
    night.start(model, killed_after=70)
    refused = "SELECT count(*) FROM batches WHERE state = 'refused'"
    before = night.value(refused)
    assert night.start(model).status == "done"
    assert 0 < before == night.value(refused)
    assert (night.report["billed"], night.report["kept"]) == (CASES, 0)


def test_a_queue_that_others_keep_full_is_an_outage(night):
    night.provide(batch_queue=0)
    assert "queue stays full" in night.start("gpt", outage_wait=0.05).reason
    assert (night.counted_usd, night.report["kept"]) == (0, 0)


def test_a_refused_batch_is_uploaded_once_and_its_file_is_deleted(night):
    night.always("late-file")
    assert "Cannot find file" in night.start("gpt", outage_wait=0.3).reason
    assert night.requests.count("POST /v1/files") == 1 < night.requests.count("POST /v1/batches")
    assert night.report["kept"] == 0


def test_a_lasting_error_in_a_line_is_not_sent_again_and_request_ids_are_kept(night):
    night.provide(faults=0.3, fault_kinds=["bad-line"])
    assert night.start("gpt").status == "done"
    assert night.report["created"] == 3
    assert night.result.sql("SELECT DISTINCT outcome, request_id FROM attempts ORDER BY 1") == [
        {"outcome": "fail", "request_id": None},
        {"outcome": "ok", "request_id": "req_simulated"},
    ]


def test_a_batch_that_outlasts_its_day_is_cancelled(night, monkeypatch):
    night.provide(latency_ms=3_600_000)
    monkeypatch.setattr(desk, "OVERDUE_S", 0)
    assert "keep ending with no answer" in night.start("gpt", retries=0).reason
    assert night.report == {"created": 6, "pending": 0, "billed": 0, "kept": 0}


def test_a_sensitive_study_approves_batches_by_name(night):
    data = '[data]\nsensitive = true\napproved_routes = ["haiku", "gpt"]\n'
    Path("study.toml").write_text(STUDY + data)
    with pytest.raises(runner.UserError, match=r"add 'haiku' to data\.approved_batches"):
        night.start("haiku")

    async def undeclared(ctx, case):
        return await ctx.ask("haiku", state=case.state, questions=case.questions)

    Path("study.toml").write_text(f'{STUDY}{data}approved_batches = ["gpt"]')
    assert "add 'haiku'" in night.start(["gpt", undeclared]).reason
    assert night.requests == []
    Path("study.toml").write_text(f'{STUDY}{data}approved_batches = ["gpt", "haiku"]')
    assert night.start(["gpt", undeclared]).status == "done"
    assert night.report["kept"] == 0
