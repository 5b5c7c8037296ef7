import dataclasses
import random

import pytest

import runner
from tests.recorded import answers


def cascade(cases, seed=0, *, unsure_right=0.5, **more):
    """The small arm is nearly as good as the large one where it is sure, which is 80% of cases."""
    draws, rows = random.Random(seed), []
    for case in range(cases):
        large, is_sure = "a" if draws.random() < 0.94 else "b", draws.random() < 0.8
        small = large if is_sure or draws.random() < unsure_right else "c"
        own = {"text": "case", "slices": () if is_sure else ("vague",)} | more
        sure = 0.9 if is_sure else 0.4
        rows += answers("small", small, case, confidence=sure, cost_usd=0.001, time_ms=100, **own)
        rows += answers("large", large, case, cost_usd=0.01, time_ms=1000, **own)
    return rows


def test_yes_names_the_policy_the_saving_and_the_next_command(recorded):
    recorded.add("r", cascade(1000))
    first = recorded("verdict", "--volume", 50_000).table()[0]
    assert (first["verdict"], first["policy"]) == ("yes", "small if confidence >= 0.9 else large")
    assert (first["difference"], first["cases"], first["replaces"]) == (0, 1000, "large")
    assert -0.02 < first["ci_low"] < 0 < first["ci_high"]
    handed_on = first["stage_shares"][1]
    assert first["saving_usd"] == pytest.approx(50_000 * (0.009 - 0.01 * handed_on))
    said = recorded("verdict", output="table").out
    assert said.startswith('Yes: "small if confidence >= 0.9 else large" can replace large.')
    assert "runner ship r --policy" in said
    assert "not the first verdict on these cases" in said
    assert [row["look"] for row in recorded.rows("FROM policy_verdicts ORDER BY look")] == [1, 2]


def test_no_says_where_it_loses_and_undecided_how_many_cases_would_settle_it(recorded):
    recorded.add("r", cascade(1000))
    printed = recorded("verdict", "--policy", "small", status=1)
    assert printed.table()[0]["verdict"] == "no"
    assert ("slice", "vague") in [(row["of"], row["name"]) for row in printed.table("loses")]
    assert printed.table("no person")[0]["answer"] == "c"
    recorded.add("few", cascade(60))
    first = recorded("verdict", "few", status=1).table()[0]
    assert first["verdict"] == "undecided"
    recorded.add("more", cascade(60 + first["more_cases"]))
    recorded("verdict", "more")


def test_a_dev_split_may_pick_the_arm_and_only_the_test_split_is_tested(recorded):
    dev = cascade(400, unsure_right=1, split="dev")
    test = [row | {"case": row["case"] + 400} for row in cascade(400, unsure_right=0, split="test")]
    bad = [row | {"arm": "bad", "answer": "c"} for row in dev + test if row["arm"] == "small"]
    recorded.add("r", dev + test + bad)
    first = recorded("verdict").table()[0]
    assert first["policy"] == "small if confidence >= 0.9 else large"
    assert (first["cases"], first["risk"]) == (400, 0.04)


def test_naming_an_arm_after_seeing_the_scores_does_not_escape_the_others_share(recorded):
    rows = cascade(200)
    recorded.add("r", rows + [row | {"arm": "twin"} for row in rows if row["arm"] == "small"])
    first = recorded("verdict", "--policy", "twin >= 0.9 else large").table()[0]
    assert first["risk"] == 0.02


def test_a_second_try_on_the_same_cases_must_be_surer_in_any_run(recorded):
    for run, seed in (("one", 0), ("two", 1)):
        recorded.add(run, cascade(160, seed))
    recorded("verdict", "one", "--policy", "small", status=1)
    second = recorded("verdict", "two", status=1)
    assert (second.table()[0]["risk"], second.table()[0]["look"]) == (0.005, 2)
    assert "This is try 2" in second.err
    assert recorded("verdict", "one", "--policy", "small", status=1).table()[0]["risk"] == 0.04


def test_the_best_of_several_runs_is_said_to_add_up_their_risks(recorded):
    for run, seed in (("one", 0), ("two", 1)):
        recorded.add(run, cascade(400, seed))
    said = [recorded("verdict", run).err for run in ("one", "two")]
    assert ["risks of the two add up" in each for each in said] == [False, True]


def test_the_failures_of_the_replaced_arm_cannot_earn_a_yes(recorded):
    rows = answers("small", "b" * 300 + "a" * 700, cost_usd=1)
    recorded.add("r", rows + answers("large", "-" * 500 + "a" * 500, cost_usd=9))
    printed = recorded("verdict", "--policy", "small", status=1)
    assert printed.table()[0]["verdict"] == "undecided"
    assert "--retry-errors" in printed.err


def test_a_person_can_be_assumed_and_is_marked(recorded):
    recorded.add("r", [row for row in cascade(2000) if row["arm"] == "small"])
    person = (
        "--person-accuracy",
        "92%",
        "--margin",
        0.07,
        "--person-seconds",
        36,
        "--hourly-rate",
        3000,
    )
    money = ("--currency", "JPY", "--per-usd", 150)
    printed = recorded("verdict", "--replace", "person", *person, *money)
    first, before = printed.table()[0], printed.table("For 1,000")[0]
    assert (first["policy"], first["assumed"]) == ("small if confidence >= 0.9 else person", True)
    assert (before["cost, JPY"], before["people's hours"]) == pytest.approx((30_000, 10))
    assert "The person is assumed" in printed.err
    [row, *_] = recorded("route", "--policy", "small >= 0.9 else person").table()
    assert (row["assumed"], row["USD/100"]) == (True, None)


def test_max_error_bounds_what_no_person_sees_alone_or_beside_a_comparison(recorded):
    recorded.add("r", cascade(3000))
    first = recorded("verdict", "--max-error", 0.09).table()[0]
    assert (first["verdict"], first["difference"]) == ("yes", None)
    assert first["unseen_error"] < first["unseen_error_high"] < 0.09
    both = recorded("verdict", "--max-error", 0.02, "--replace", "large", status=1).table()[0]
    assert (both["verdict"], both["margin"]) == ("no", 0.02)


def test_it_is_of_real_traffic_and_mentions_the_other_cohorts(recorded):
    hard = [
        row | {"case": row["case"] + 600}
        for row in cascade(900, unsure_right=1, cohort="challenge")
    ]
    recorded.add("r", cascade(600, unsure_right=0, cohort="consecutive") + hard)
    found = runner.open_run(store=recorded.store.folder).verdict(policy="small")
    assert (found.verdict, found.outcome.cohort) == ("no", "consecutive")
    assert "In the cohort challenge: It is as accurate as large" in str(found)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--replace larg", "did you mean 'large'"),
        ("--replace small", "nothing in this run costs less"),
        ("--policy large", "is the arm to replace"),
        ("--margin 2", "not a share"),
        ("--min-recall z=0.9", "unknown label"),
        ("--min-recall a", "LABEL="),
        ("--agreement 0.98 --replace person", "no answers to agree with"),
        ("--arms small", "has one arm"),
    ],
)
def test_bad_input_gets_one_line(recorded, arguments, message):
    recorded.add("r", cascade(40))
    assert message in recorded("verdict", *arguments.split(), status=2).err


def test_plan_sizes_a_verdict():
    few, many = (runner.plan(margin=0.02, discordant=each).sizes[0] for each in (0.02, 0.1))
    assert 350 < few.n < 500 < 1700 < many.n < 1900
    with pytest.raises(runner.UserError, match="worse by the margin"):
        runner.plan(margin=0.02, accuracy=0.9, versus=0.93)


def test_a_stopped_run_of_a_few_cases_promises_no_quick_answer_and_points_to_resume(recorded):
    rows = []
    for case in range(3):
        rows += answers("small", "c", case, cost_usd=0.001)
        rows += answers("large", "a", case, cost_usd=0.01)
    recorded.add("r", rows, status="stopped")
    assert recorded("verdict", status=1).table()[0]["more_cases"] > 100
    assert (
        "Next, finish the run: runner resume r" in recorded("verdict", status=1, output="table").out
    )


def test_the_review_that_a_policy_leaves_counts_as_its_cost(recorded):
    rows = answers("dear", "a" * 2000, cost_usd=0.01)
    rows += answers("fair", "a" * 2000, cost_usd=0.002)
    rows += answers("held", "a" * 2000, cost_usd=0.001, reason="under_threshold")
    recorded.add("r", rows)
    assert recorded("verdict").table()[0]["policy"] == "held else dear"
    assert (
        recorded("verdict", "--arms", "fair,dear", "--hourly-rate", 30).table()[0]["policy"]
        == "fair"
    )
    said = recorded("verdict", "--policy", "held", "--hourly-rate", 30, output="table")
    assert "costs more than dear" in said.out + said.err


def test_a_cost_that_is_added_to_none_is_stated(recorded):
    recorded.add(
        "r", answers("free", "a" * 900, cost_usd=0) + answers("paid", "a" * 900, cost_usd=1)
    )
    said = recorded("verdict", "--replace", "free", "--policy", "paid", output="table").out
    assert "adds $1,000.00" in said


def test_a_policy_that_holds_every_case_has_no_error_rate_to_bound(recorded):
    recorded.add("r", answers("held", "a" * 500, reason="under_threshold"))
    said = recorded("verdict", "--max-error", 0.05, "--policy", "held", status=1, output="table")
    assert "no error rate" in said.out
    assert "why every case goes to review" in said.out + said.err


def test_a_verdict_that_stopped_at_a_cheaper_policy_holds_plain_values(recorded):
    recorded.add("r", cascade(1000))
    plain = dataclasses.asdict(runner.open_run(store=recorded.store.folder).verdict())
    assert plain["stopped_at"]["check"]["name"] == "overall"
