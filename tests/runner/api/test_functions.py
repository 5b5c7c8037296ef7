"""The commands as functions, in this process, against the simulator."""

import sys

import pandas as pd
import polars as pl
import pytest

import runner

FRAME = pd.DataFrame(
    {"body": [f"text {number}" for number in range(40)], "team": ["even", "odd"] * 20}
)


def parity(case):
    return "odd" if int(case.text.split()[1]) % 2 else "even"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


def evaluate(cases, store, **options):
    return runner.evaluate(
        cases=cases, text="body", label="team", arms=parity, store=store, progress=False, **options
    )


@pytest.fixture(scope="module")
def sampled(store):
    return evaluate(FRAME.sample(6, random_state=3), store, run="sampled")


def test_a_sample_joins_back_by_its_index(sampled):
    answers = sampled.df("SELECT case_id::INT AS place, answer FROM decisions WHERE run = $run")
    assert sorted(answers.place) == sorted(FRAME.sample(6, random_state=3).index)
    assert list(FRAME.team[answers.place]) == list(answers.answer)


@pytest.mark.parametrize(
    ("frame", "ids"),
    [
        (FRAME.head(2), ["1", "2"]),
        (FRAME.head(2).set_axis([7, 7]), ["1", "2"]),
        (FRAME.head(2).set_axis(["a", "b"]), ["a", "b"]),
        (FRAME.tail(2).assign(id=["x", "y"]), ["x", "y"]),
        (pl.DataFrame(FRAME.tail(2).to_dict("list")), ["1", "2"]),
    ],
)
def test_an_index_gives_ids_only_where_it_says_something(store, frame, ids):
    rows = evaluate(frame, store).sql("SELECT case_id FROM decisions WHERE run = $run ORDER BY ALL")
    assert [row["case_id"] for row in rows] == ids


def test_both_kinds_of_frame_hold_the_same_rows(sampled):
    query = "SELECT arm, sum(n) AS n FROM accuracy WHERE run = $run AND n > $least GROUP BY arm;"
    rows = [{"arm": "parity", "n": 6}]
    assert sampled.pl(query, least=1).to_dicts() == rows
    assert sampled.df(query, least=1).to_dict("records") == rows


@pytest.mark.parametrize(("method", "library"), [("df", "pandas"), ("pl", "polars")])
def test_a_missing_library_is_named(sampled, monkeypatch, method, library):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(runner.UserError, match=f"pip install {library}"):
        getattr(sampled, method)("FROM runs")


def test_a_run_opens_again_and_is_reported_and_exported(sampled, store, tmp_path):
    again = runner.open_run("sampled", store=store)
    assert (again, again.passed) == (sampled, True)
    assert "parity" in again.report(format="markdown").text
    exported = again.export(tmp_path / "decisions.csv", views="decisions")
    assert len(pd.read_csv(exported.path)) == 6


def test_a_match_stops_at_its_budget_and_resumes(store):
    options = {"store": store, "progress": False, "time_scale": 1000}
    stopped = runner.play("jev:random", games=2, simulate=True, budget=1e-9, **options)
    assert (stopped.status, stopped.simulated, stopped.passed) == ("stopped", True, False)
    done = runner.resume(stopped.run, budget=10, **options)
    assert done.status == "done"
    assert done.sql("SELECT count(*) AS n FROM games WHERE run = $run") == [{"n": 2}]


def test_a_job_takes_keywords_over_its_file(store, tmp_path):
    (tmp_path / "job.toml").write_text('[[match]]\npairing = "greedy:random"\ngames = 50\n')
    result = runner.batch(tmp_path / "job.toml", games=2, store=store, progress=False)
    assert result.sql("SELECT count(*) AS n FROM games WHERE run = $run") == [{"n": 2}]


def test_a_misspelt_keyword_is_refused_before_anything_runs(tmp_path):
    with pytest.raises(runner.UserError, match="did you mean 'budget'"):
        evaluate(FRAME, tmp_path / "store", budgte=1)
    assert not (tmp_path / "store").exists()
