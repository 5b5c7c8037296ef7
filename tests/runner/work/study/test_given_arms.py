"""Arms and studies that are written in place: policies, references to functions, and dicts."""

import sys
from pathlib import Path

import pytest

from runner.providers.catalog import load_catalog
from runner.work.study import load
from specs.errors import UserError

MINE = """
    from runner import Decision

    def sort(case):
        return Decision("technical", probability=0.9 if "crash" in case.text else 0.1)
    """
POLICY = "sort if probability >= 0.8 else mock"
STUDY = {
    "cases": {"file": Path("cases.csv"), "state": "body"},
    "questions": {"team": {"instructions": "Which team?", "label": "team"}},
    "arms": {"mine": {"function": "mine.py:sort"}},
}


@pytest.fixture
def bench(bench):
    bench.write("cases.csv", "body,team\ncrash,technical\ninvoice,billing\n")
    bench.write("mine.py", MINE)
    bench.study()
    return bench


def test_a_function_and_a_policy_over_it_run_as_arms(bench):
    result = bench.evaluate(arms=f"mine.py:sort,{POLICY}")
    rows = result.sql("SELECT arm, answer FROM decisions WHERE run = $run ORDER BY arm, case_id")
    assert [tuple(row.values()) for row in rows] == [
        ("sort", "technical"),
        ("sort", "technical"),
        (POLICY, "technical"),
        (POLICY, "billing"),
    ]
    assert len(bench.mock.requests) == 1


def test_a_study_may_be_a_dict_and_a_policy_may_be_named(bench):
    study = STUDY | {"cases": {"state": "body"}}
    rows = [{"body": "crash", "team": "technical"}, {"body": "invoice", "team": "billing"}]
    result = bench.evaluate(study, cases=rows, arms={"both": POLICY.replace("sort", "mine")})
    assert [(row["arm"], row["accuracy"]) for row in result.accuracy] == [("both", 1)]


@pytest.mark.parametrize(
    ("spec", "kinds"),
    [
        (
            {"arms": "mock >= 0.8, else alias,mock"},
            {"mock >= 0.8 else alias": "route", "mock": "model"},
        ),
        ({"arms": "mine.py:sort,mine:sort"}, {"mine.py:sort": "python", "mine:sort": "python"}),
        (
            {"arms": "mine:sort", "cases": "cases.csv", "text": "body", "label": "team"},
            {"sort": "python"},
        ),
        ({"arms": "openai/qwen3:latest"}, {"openai/qwen3:latest": "model"}),
        ({"study": STUDY}, {"mine": "python"}),
    ],
)
def test_what_a_run_stores_loads_the_same_arms_from_another_folder(bench, spec, kinds):
    work = bench.load(**spec)
    assert {arm.name: arm.kind for arm in work.plan.arms} == kinds
    [again] = load(work.stored().spec, bench.folder.parent, load_catalog())
    assert again.identity() == work.identity()


def test_an_installed_function_is_imported_and_an_edit_to_it_is_noticed(bench, monkeypatch):
    (bench.folder / "site/sorting").mkdir(parents=True)
    bench.write("site/sorting/__init__.py", "from sorting.rules import sort\n")
    bench.write("site/sorting/rules.py", MINE)
    monkeypatch.syspath_prepend(bench.folder / "site")
    bench.study('[arms.mine]\nfunction = "sorting:sort"\n')
    try:
        [before] = bench.load().plan.arms
        assert before.answerer.function.load() is sys.modules["sorting.rules"].sort
        bench.write("site/sorting/rules.py", MINE.replace("0.9", "0.8"))
        assert bench.load().plan.arms[0].answerer.code != before.answerer.code
    finally:
        del sys.modules["sorting"], sys.modules["sorting.rules"]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"arms": "mock if confidence >= 0.8"}, "does not say who takes the rest"),
        ({"arms": "mock >= 0.8 else haiko"}, "did you mean 'haiku'"),
        ({"arms": "mine.py:srot"}, "did you mean 'sort'"),
        ({"arms": "nowhere.rules:sort"}, "No module named 'nowhere'"),
        ({"arms": {"mock": "alias >= 0.8 else jev"}}, "already an arm or a model"),
        ({"study": STUDY | {"repaet": 2}}, "did you mean 'repeat'"),
        ({"study": STUDY | {"arms": {"mine": {"function": len}}}}, "give functions in arms="),
        ({"study": STUDY | {"data": {"sensitive": True}}}, "save it as a .toml file"),
    ],
)
def test_a_mistake_is_named(bench, spec, message):
    with pytest.raises(UserError, match=message):
        bench.load(**spec)
