import random

import pytest

import runner
from tests.recorded import answers


def by_policy(printed):
    return {row["policy"]: row for row in printed.table()}


def test_the_published_split_between_a_model_and_a_person(recorded):
    model = {"cost_usd": 0.0003, "time_ms": 500}
    rows = answers("jev", "a" * 37 + "bb", confidence=0.8, **model)
    rows += answers("jev", "a" * 31 + "b" * 30, 39, confidence=0.79, **model)
    rows += answers("me", "a" * 30 + "b" * 9 + "a" * 43 + "b" * 18, time_ms=18_000)
    recorded.add("r", rows)
    yen = ("--person", "me", "--hourly-rate", 1500, "--currency", "jpy", "--per-usd", 150)
    found = by_policy(recorded("route", "r", "--policy", "jev >= 0.8 else me", *yen))
    row = found["jev if confidence >= 0.8 else me"]
    assert (row["correct"], row["unseen_misses"], row["handed_on"]) == (80, 2, 0.61)
    assert row["person_min/100"] == pytest.approx(61 * 18 / 60)
    assert row["JPY/100"] == pytest.approx(4.5 + 61 * 7.5)
    assert row["time/case"] == pytest.approx(500 + 0.61 * 18_000)
    alone = [(found[arm]["correct"], found[arm]["unseen_misses"]) for arm in ("me", "jev")]
    assert alone == [(73, 0), (68, 32)]


def random_rows(seed, cases=120):
    """Two models that repeat, fail and ask for review, and a person who decides once."""
    draws, rows = random.Random(seed), []
    for case in range(cases):
        for arm, skill, cost in (("small", 0.5, 1), ("large", 0.75, 10)):
            for repeat in (1, 2):
                confidence = round(draws.random(), 1)
                answer = "a" if draws.random() < skill + confidence / 3 else draws.choice("bc-")
                reason = "review_chosen" if answer == "c" else None
                own = {"confidence": confidence, "repeat": repeat, "reason": reason}
                rows += answers(arm, answer, case, cost_usd=cost, time_ms=cost * 7, **own)
        person = {"by_person": True, "reason": "person", "cost_usd": 100, "time_ms": 6000}
        rows += answers("boss", "a" if draws.random() < 0.97 else "b", case, **person)
    return rows


def test_the_command_agrees_with_the_sql_macros(recorded):
    recorded.add("r", random_rows(1))
    macros = {
        f"{a} if confidence >= {at} else {b}": f"route_sure('r', '{a}', 'confidence', {at}, '{b}')"
        for a, at, b in (("small", 0.7, "large"), ("large", 0.3, "boss"))
    } | {
        "small and large agree else boss": "route_agree('r', 'small', 'large', 'boss')",
        "boss and small agree else large": "route_agree('r', 'boss', 'small', 'large')",
    }
    found = by_policy(recorded("route", "r", *(f"--policy={policy}" for policy in macros)))
    for policy, macro in macros.items():
        [sql], row = recorded.rows(f"FROM {macro}"), found[policy]
        for name in ("n", "correct", "unseen_misses", "unresolved"):
            assert row[name] == sql[name], (policy, name)
        assert (row["handed_on"], row["USD/100"], row["time/case"], row["person_min/100"]) == (
            pytest.approx(sql["handed_on"] / 240),
            pytest.approx(sql["cost_per_100_usd"]),
            pytest.approx(sql["time_ms"]),
            pytest.approx(sql["person_minutes_per_100"]),
        )


def test_a_chain_charges_each_arm_once_and_only_when_asked(recorded):
    rows = answers("x", "a", confidence=0.9, cost_usd=1)
    rows += answers("x", "ab-", 1, confidence=0.1, cost_usd=1)
    recorded.add("r", rows + answers("y", "baaa", cost_usd=10) + answers("z", "bba-", cost_usd=100))
    [row, *_] = recorded("route", "--policy", "x >= 0.9 else x and y agree else z").table()
    assert (row["correct"], row["unseen_misses"], row["unresolved"]) == (3, 0, 1)
    assert row["USD/100"] == pytest.approx(25 * (1 + 11 + 111 + 111))


def test_the_sweep_chooses_on_dev_alone_and_leaves_out_arms_that_saw_the_truth(recorded):
    rows = []
    for split, start, small in (("dev", 0, "aaaabb"), ("test", 10, "bbaabb")):
        rows += answers("small", small[:4], start, confidence=0.9, cost_usd=1, split=split)
        rows += answers("small", small[4:], start + 4, confidence=0.2, cost_usd=1, split=split)
        rows += answers("large", "aaaaaa", start, cost_usd=10, split=split)
        rows += answers("oracle", "aaaaaa", start, cost_usd=0, split=split)
    recorded.add("r", rows, arms={"oracle": {"spec": {"swap": {"read": "truth"}}}})
    printed = recorded("route", "r")
    assert [(row["policy"], row["when chosen"], row["correct"]) for row in printed.table()] == [
        ("small", 4 / 6, 2),
        ("small if confidence >= 0.9 else large", 1, 4),
    ]
    assert "saw the truth: oracle" in printed.err
    assert "single arm when chosen, large, scores 6/6" in printed.err
    swept = runner.open_run("r", store=recorded.store.folder).route()
    assert [each.correct for each in swept.outcomes] == [2, 4]


def test_a_swept_policy_scores_the_same_when_it_is_typed(recorded):
    rows = [row | {"split": "dev" if row["case"] % 2 else "test"} for row in random_rows(2)]
    recorded.add("r", rows)
    swept = by_policy(recorded("route", "r"))
    typed = by_policy(recorded("route", "--score-on=test", *(f"--policy={p}" for p in swept)))
    assert len(swept) > 3
    for policy, row in swept.items():
        for name in ("correct", "unseen_misses", "handed_on", "USD/100"):
            assert row[name] == pytest.approx(typed[policy][name])


def test_unknown_costs_and_missing_cases_are_stated(recorded):
    recorded.add("r", answers("x", "aaab", confidence=0.5, cost_usd=1) + answers("y", "aab"))
    printed = recorded("route", "--policy", "x >= 0.9 else y")
    assert [(row["n"], row["USD/100"]) for row in printed.table()] == [
        (3, None),
        (3, 100),
        (3, None),
    ]
    assert "Only the 3 of 4 cases" in printed.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--policy", "x >= 0.5 else yy"], "unknown arm 'yy'"),
        (["--policy", "y >= 0.5 else x"], "y recorded no confidence"),
        (["--currency", "EUR"], "--currency and --per-usd together"),
        (["--arms", "x"], "two arms to route between"),
        (["--person", "nobody"], "unknown arm"),
        (["--person=y", "--policy=y and x agree else x", "--snippet"], "starts with a person"),
    ],
)
def test_bad_input_gets_one_line(recorded, arguments, message):
    recorded.add("r", answers("x", "ab", confidence=0.5) + answers("y", "ab"))
    assert message in recorded("route", *arguments, status=2).err


def test_one_unknown_cost_or_time_is_never_filled_in(recorded):
    known = {"cost_usd": 1, "time_ms": 10}
    rows = answers("x", "aa", confidence=0.9, **known) + answers("y", "a", **known)
    recorded.add("r", rows + answers("y", "a", 1))
    printed = recorded("route", "--policy=x >= 0.9 else y", "--policy=x >= 0.95 else y")
    figures = [(row["USD/100"], row["time/case"]) for row in printed.table()]
    assert figures == [(100, 10), (None, None), (100, 10), (None, None)]
    assert "y has no cost for 1 of its decisions" in printed.err


def test_an_hourly_rate_never_drops_the_cost_of_a_model_that_helped_the_person(recorded):
    helped = {"by_person": True, "person_ms": 3600, "time_ms": 4000, "cost_usd": 5}
    recorded.add("r", answers("helped", "a", **helped))
    [row] = recorded("route", "--policy=helped", "--hourly-rate=1").table()
    assert (row["USD/100"], row["person_min/100"]) == (None, 6)


def test_a_miss_that_a_person_made_inside_an_arm_is_not_unseen(recorded):
    rows = answers("mixed", "b", by_person=True, reason="person") + answers("mixed", "b", 1)
    recorded.add("r", rows)
    assert recorded("route", "--policy=mixed").table()[0]["unseen_misses"] == 1


def test_a_real_person_in_a_simulated_run_is_marked(recorded):
    rows = answers("x", "ab", confidence=0.5) + answers("me", "aa", by_person=True)
    recorded.add("r", rows, simulated=True, arms={"me": {"kind": "person"}})
    for command in ("route", "calibrate", "judges", "errors"):
        assert "me is a real person" in recorded(command).err


def test_a_snippet_takes_a_name_that_the_run_has_not_used(recorded):
    recorded.add("r", answers("x", "a") + answers("route-1", "a"))
    assert "[arms.route-2]" in recorded("route", "--policy=x", "--snippet").out


def test_any_name_is_only_a_name_and_person_is_one_in_any_letter_case(recorded):
    odd = "o'Neil $run; $study"
    rows = answers(odd, "ab" * 5, confidence=0.5, time_ms=1)
    rows += answers("Person", "ab" * 5, time_ms=600)
    recorded.add("r", rows)
    policy = "--policy='o''Neil $run; $study' >= 0.9 else Person"
    [row, *_] = recorded("route", policy).table()
    assert (row["unseen_misses"], row["person_min/100"]) == (0, 1)
    for command in ("route", "calibrate", "calibrate --floor=0.5", "judges", "errors"):
        assert "$run" in recorded(*command.split()).out
