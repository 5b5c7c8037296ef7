"""An option has one declaration, so its flag and its keyword take and refuse the same."""

import inspect
from pathlib import Path
from typing import Annotated

import numpy as np
import pytest

import runner
from runner.cli.flags import command
from runner.providers.catalog import load_catalog
from runner.work.study.typed_arms import read_arms
from specs.errors import UserError
from specs.files.study import AnswerOptions, Threshold, ThresholdsByKey
from specs.lists import comma_separated
from specs.options import Count, Flag, Fraction, Names, Options, takes_options
from tests.recorded import Recorded, answers


class Sample(Options, frozen=True, kw_only=True):
    size: Annotated[Count, Flag("How many.")] = 10
    share: Annotated[Fraction | None, Flag("How much.")] = None
    file: Annotated[str | None, Flag("Where.", "FILE", spelt="--output -o")] = None
    arms: Annotated[Names, Flag("Which.")] = []
    batch: Annotated[bool | None, Flag("Whether.")] = None
    options: AnswerOptions = None
    threshold: Threshold = None
    thresholds: ThresholdsByKey = {}
    internal: int = 0


@takes_options
def sample(*, asked: Sample):
    return asked


def typed(*arguments):
    build = command(lambda: sample)(lambda **keywords: sample(**keywords))
    return build().main(list(arguments), standalone_mode=False)


@pytest.mark.parametrize(
    ("arguments", "keywords"),
    [
        ([], {"size": None}),
        (["--size", "3", "--size", "3"], {"size": np.int64(3)}),
        (["--size", "1000000"], {"size": 1e6}),
        (["--share", "7%"], {"share": np.float64(0.07)}),
        (["-o", "a/b.csv"], {"file": Path("a/b.csv")}),
        (["--arms", "a", "--arms", "b"], {"arms": (name for name in "ab")}),
        (["--no-batch"], {"batch": False}),
        (
            ["--threshold", "0.5", "--threshold", "a >= 1=0.8"],
            {"threshold": 0.5, "thresholds": {"a >= 1": 0.8}},
        ),
    ],
)
def test_a_flag_and_its_keyword_mean_the_same(arguments, keywords):
    assert typed(*arguments) == sample(**keywords)


@pytest.mark.parametrize(
    ("name", "value", "limit"),
    [
        ("size", 0, "at least 1"),
        ("size", 2.5, "a whole number"),
        ("share", 60, "from 0 to 1"),
        ("share", float("nan"), "from 0 to 1"),
        ("share", "half", "from 0 to 1"),
    ],
)
def test_a_flag_and_its_keyword_refuse_the_same(name, value, limit):
    with pytest.raises(UserError, match=f"^--{name} .*{limit}"):
        typed(f"--{name}", str(value))
    with pytest.raises(UserError, match=f"^{name} .*{limit}"):
        sample(**{name: value})


def test_the_keywords_are_the_fields_that_have_a_flag():
    assert "internal" not in inspect.signature(sample).parameters
    with pytest.raises(UserError, match="unknown key 'internal'"):
        sample(internal=1)
    with pytest.raises(UserError, match="did you mean 'budget'"):
        runner.evaluate("tickets", budgte=1)


@pytest.mark.parametrize(
    "arguments",
    [
        "--size 3 --size 4",
        "-o a.csv --output b.csv",
        "--batch --no-batch",
        "--threshold 0.5 --threshold 0.6",
        "--threshold jev=0.5 --threshold jev=0.6",
    ],
)
def test_no_repeated_flag_replaces_another(arguments):
    with pytest.raises(UserError, match=r"twice|not both"):
        typed(*arguments.split())


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (["a,b"], ["a", "b"]),
        (["a, b"], ["a", "b"]),
        (["a,b", "c"], ["a", "b", "c"]),
        (["Fees, rates", "Cards"], ["Fees, rates", "Cards"]),
        (['"Fees, rates", "1,000",Cards'], None),
        (['"Fees, rates","1,000",Cards'], ["Fees, rates", "1,000", "Cards"]),
        (['5" disk,"new" card'], ['5" disk', '"new" card']),
        (["Fees, rates,Cards"], None),
    ],
)
def test_an_option_with_a_comma_is_whole_or_refused(values, options):
    arguments = [part for value in values for part in ("--options", value)]
    if options:
        assert typed(*arguments).options == options
    else:
        with pytest.raises(UserError, match="once for each"):
            typed(*arguments)


def test_a_known_name_is_put_together_again():
    known = ["x, y", "x, y, z", "a"]
    assert comma_separated(["a,x, y, z,x,y", "b"], known) == ["a", "x, y, z", "x, y", "b"]


def test_the_analyses_keep_a_runs_names_whole(tmp_path):
    recorded = Recorded(tmp_path)
    fees = {"first, rough": "Fees, rates: late", "second": "b"}
    rows = answers("jev, tuned", "aab") + answers("other", "aaa")
    late = {"case": 9, "label": fees, "answer": "a"}
    recorded.add("r", [*rows, late | {"arm": "jev, tuned"}, late | {"arm": "other"}])
    result = runner.open_run("r", store=recorded.store.folder)
    scores = result.judges(arms="jev, tuned", label_sets="first, rough,gold").scores
    assert {each.arm for each in scores} == {"jev, tuned"}
    grouped = result.errors(groups={"x": "Fees, rates: late", "y": "a"}, label_set="first, rough")
    assert [each.wrong for each in grouped.arms] == [{("x", "y"): 1}] * 2
    priced = result.errors(prices={"Fees, rates: late:a": 3}, label_set="first, rough")
    assert [each.cost_per_100 for each in priced.arms] == [300, 300]


def test_eval_keeps_an_arms_and_a_splits_name_whole(tmp_path):
    cases = [
        {"text": f"note {n}", "label": "ab"[n % 2], "split": "march, late" if n < 4 else "april"}
        for n in range(6)
    ]
    result = runner.evaluate(
        {
            "cases": {"state": "text", "split": "split"},
            "questions": {"q": {"kind": "choice", "instructions": "Which?", "label": "label"}},
            "arms": {"rules, plain": {"kind": "keywords"}},
        },
        cases=cases,
        arms="rules, plain",
        split="march, late",
        store=tmp_path,
        progress=False,
    )
    assert result.sql("SELECT DISTINCT arm, count(*) AS n FROM decisions GROUP BY arm") == [
        {"arm": "rules, plain", "n": 4}
    ]


def test_a_policy_among_the_arms_keeps_the_commas_of_its_answers():
    policy = "jev >= 0.8 except 'Fees,rates' >= 0.9, else haiku"
    arms = read_arms(f"keywords,{policy},jev", Path(), ["keywords"], load_catalog(None))
    assert list(arms.texts.values()) == ["keywords", policy, "jev"]
