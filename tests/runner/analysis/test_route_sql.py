"""A route followed in SQL ends where `Stage.settles` says that it does."""

import random

import pytest

from policy.routes import parse_route
from runner.analysis.route_sql import followed_source
from runner.analysis.subject import subjects

POLICIES = (
    "a if confidence >= 0.6 else b",
    "a and b agree else c",
    "a if confidence >= 0.8 else a and b agree else c",
    "a if confidence >= 0.6 else person",
    "a if confidence >= 0.6 except y else b if confidence >= 0.2 except x >= 0.9 else a",
)


def test_sql_follows_a_route_as_the_live_rule_does(recorded):
    draws = random.Random(0)
    given = {
        (arm, case): {
            "answer": draws.choice(["x", "x", "y", None]),
            "confidence": draws.choice([0.2, 0.6, 0.9]),
            "reason": draws.choice([None, None, "person", "under_threshold", "high_impact"]),
        }
        for arm in "abc"
        for case in range(150)
    }
    rows = [
        {"arm": a, "case": n, "label": "x", "cost_usd": 1} | own for (a, n), own in given.items()
    ]
    recorded.add("run", rows)

    def usable(arm, case):
        return None if given[arm, case]["reason"] == "high_impact" else given[arm, case]["answer"]

    with recorded.store.database() as database:
        [subject] = subjects(database, "run")
        for route in map(parse_route, POLICIES):
            machines = [stage for stage in route.stages if stage.arms != ("person",)]
            followed = subject.rows(followed_source(subject, route, {}, None))
            assert len(followed) == 150
            for row in followed:
                case = int(row["case_id"])
                for place, stage in enumerate(machines):  # noqa: B007
                    answers = [usable(arm, case) for arm in stage.arms]
                    if settled := stage.settles(answers, given[stage.arms[0], case]["confidence"]):
                        break
                assert row["answer"] == given[stage.arms[0], case]["answer"]
                assert row["cost_usd"] == pytest.approx(len(route.asked(place)))
                if place < len(route.stages) - 1:
                    assert (row["outcome"] == "auto") == settled


def test_the_public_macros_ask_no_arm_twice(recorded):
    answers = {"a": "xxyy", "b": "xyyx"}
    rows = [
        {"arm": arm, "case": case, "label": "x", "answer": answer, "cost_usd": 1}
        for arm, given in answers.items()
        for case, answer in enumerate(given)
    ]
    recorded.add("run", rows)
    with recorded.store.database() as database:
        [row] = database.rows("FROM route_agree('run', 'a', 'b', 'a')")
    assert (row["handed_on"], row["correct"], row["cost_per_100_usd"]) == (2, 2, 200)
