"""Files that change under a run, arms that misbehave, and data frames."""

import asyncio
import hashlib
import threading
from datetime import date

import pandas as pd
import polars as pl
import pytest

from runner import Decision, UserError
from runner.arms import watch
from tests.mock import answer

ROWS = "".join(f"{n:03},text {n},billing\n" for n in range(2000))


@pytest.mark.parametrize("edited", [ROWS.replace("text", "TEXT"), ROWS[: ROWS.index("100,")]])
def test_no_row_of_a_file_edited_during_a_run_is_used(bench, edited):
    bench.write("cases.csv", f"id,body,team\n{ROWS}")
    bench.study("[arms.mock]")
    seen = []

    def read_while_edited(records):
        for record in records:
            seen.append(record.cells["body"])
            if len(seen) == 1990:
                bench.write("cases.csv", f"id,body,team\n{edited}")

    with pytest.raises(UserError, match="changed during the run"):
        read_while_edited(bench.load().plan.cases.file)
    assert seen == [f"text {n}" for n in range(len(seen))]


def test_a_run_stops_resumably_when_its_streamed_file_changes(bench, monkeypatch):
    monkeypatch.setattr("specs.cases.case_set._KEPT_BYTES", 0)
    original = f"id,body,team\n{ROWS[: ROWS.index('100,')]}"
    bench.write("cases.csv", original)
    bench.study()
    edits = [original[:100]]

    async def own(case):
        if edits:
            bench.write("cases.csv", edits.pop())
        return "billing"

    stopped = bench.evaluate(arms=own)
    assert (stopped.status, stopped.passed) == ("stopped", False)
    assert "changed during the run" in stopped.reason
    bench.write("cases.csv", original)
    assert [(row["n"], row["correct"]) for row in bench.evaluate(arms=own).accuracy] == [(100, 100)]


def decided(result, columns):
    rows = result.sql(f"SELECT {columns} FROM decisions WHERE run = $run ORDER BY arm, case_id")
    return [tuple(row.values()) for row in rows]


def test_a_hung_arm_times_out_and_a_slow_call_is_never_cancelled(bench, monkeypatch):
    monkeypatch.setattr(watch, "DEFAULT_PATIENCE_S", 1.0)
    bench.write("cases.csv", "body,team\nfirst,billing\n")
    bench.study()
    bench.mock.respond = lambda request: answer(request, delay_s=1.5)
    release = threading.Event()

    threads = []

    def blocks(case):
        threads.append(threading.current_thread())
        release.wait()

    async def hangs_after_asking(ctx, case):
        await waits_for_a_model(ctx, case)
        await asyncio.Event().wait()

    async def waits_for_a_model(ctx, case):
        return (await ctx.ask("mock", state=case.state, questions=case.questions))["team"]

    try:
        result = bench.evaluate(arms=[blocks, hangs_after_asking, waits_for_a_model])
    finally:
        release.set()
    assert decided(result, "reason, calls") == [("timeout", 0), ("timeout", 1), (None, 1)]
    assert threads[0].daemon, "a hung arm would keep the process from ending"


def test_nonsense_numbers_and_a_stray_cancellation_fail_only_their_cases(bench):
    bench.write("cases.csv", "body,team\n85,billing\nhigh,billing\nstray,billing\n0.95,billing\n")
    bench.study()

    async def own(case):
        if case.state == "stray":
            raise asyncio.CancelledError
        return Decision("billing", confidence=case.state)

    result = bench.evaluate(arms=own, threshold=0.9)
    assert decided(result, "reason") == [("invalid_reply",)] * 2 + [("error",), (None,)]


def test_a_sensitive_studys_requests_are_hashed_with_its_key(bench):
    bench.write("cases.csv", "body,team\nZelda,billing\n")
    bench.study("[arms.mock]\n[data]\nsensitive = true\napproved_routes = ['mock']")
    [call] = bench.evaluate().sql("SELECT request_hash FROM _calls WHERE run = $run")
    [request] = bench.mock.requests
    assert len(call["request_hash"]) == 32
    assert call["request_hash"] != hashlib.blake2b(request.body, digest_size=16).hexdigest()


def test_a_sensitive_studys_hashes_need_its_key_and_an_arms_own_names_are_dropped(bench):
    bench.write("cases.csv", "body,name\nZelda,Zelda\n")
    questions = '[questions.name]\nopen = true\nlabel = "name"'
    bench.study("[data]\nsensitive = true", cases="group = 'name'", questions=questions)

    def own(case):
        name = case.state
        return Decision(name, review=name, threshold_key=name, measures={name: 1})

    result = bench.evaluate(arms=own)
    assert "Zelda" not in str(result.sql("FROM decisions WHERE run = $run"))
    [(label, correct, reason)] = decided(result, "label, correct, reason")
    assert (correct, reason) == (True, "arm")
    assert label != "hash:" + hashlib.blake2b(b"Zelda", digest_size=12).hexdigest()

    hashes = "SELECT case_group, state_hash FROM cases WHERE run = $run"
    [first] = result.sql(hashes)
    assert bench.evaluate(arms=own, run=f"{bench.run}-2").sql(hashes) == [first]
    (bench.folder / "study.key").unlink()
    with pytest.raises(UserError, match="the key file of study"):
        bench.evaluate(arms=own)
    [other] = bench.evaluate(arms=own, run=f"{bench.run}-3").sql(hashes)
    assert not set(other.values()) & set(first.values())


COLUMNS = {"id": [7, 8, 9], "day": [date(2026, 3, 4)] * 3, "level": [1, None, 2]}


@pytest.mark.parametrize(
    "frame",
    [pd.DataFrame(COLUMNS).set_index("id"), pl.DataFrame(COLUMNS), pl.LazyFrame(COLUMNS)],
    ids=["pandas", "polars", "lazy"],
)
def test_a_data_frame_keeps_its_ids_whole_numbers_and_gaps(bench, frame):
    def own(case):
        return 1 if case.state == "2026-03-04" else 2

    result = bench.evaluate(cases=frame, text="day", label="level", arms=own)
    assert decided(result, "case_id, label, correct") == [
        ("7", "1", True),
        ("8", None, None),
        ("9", "2", False),
    ]


@pytest.mark.parametrize(
    ("cases", "message"),
    [
        (pd.DataFrame([["a", "b", "c"]], columns=["body", "team", "team"]), "several columns"),
        (pd.DataFrame({"body": ["a"]}), "^`cases` has no column 'team'"),
        (5, "must be a file, a list of dicts or a data frame"),
    ],
)
def test_rows_that_cannot_be_cases_are_refused_by_their_own_name(bench, cases, message):
    with pytest.raises(UserError, match=message):
        bench.evaluate(cases=cases, text="body", label="team", arms="mock")


def test_a_changed_training_file_is_something_that_varied(bench):
    bench.write("cases.csv", "body,team\nan invoice,billing\na crash,technical\n")
    quick = {"cases": "cases.csv", "text": "body", "label": "team", "arms": "keywords"}
    runs = []
    for place, word in enumerate(["invoice", "invoice", "refund"]):
        bench.write("train.csv", f"body,team\nmy {word},billing\nmy crash,technical\n")
        runs.append(bench.evaluate(**quick, train="train.csv", run=f"trained-{place}"))
    varied = [runs[0].compare(other).factors[0].policy.status for other in runs[1:]]
    assert varied == ["same", "varied"]
