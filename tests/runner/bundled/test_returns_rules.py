import json
import re
from collections import Counter
from datetime import date

import pytest

from specs.files.usercode import load_function
from tests.support import ROOT

FOLDER = ROOT / "runner" / "bundled" / "studies" / "returns"
rules_that_apply = load_function("rules.py:rules_that_apply", FOLDER)
action_for = load_function("rules.py:action_for", FOLDER)

FAULT = {
    "happened": "fault",
    "used": "used",
    "wish": "refund",
    "damage": False,
    "needs_staff": False,
    "photos": 0,
    "past_returns": 0,
    "warranty": True,
    "days": 5,
    "refund_yen": 5000,
}
CHANGED_MIND = {"happened": "change_of_mind", "used": "unused"}


def read_cases(name):
    return [json.loads(line) for line in (FOLDER / name).read_text("utf-8").splitlines()]


@pytest.mark.parametrize(
    ("changes", "action"),
    [
        (CHANGED_MIND | {"days": 14}, "refund"),
        (CHANGED_MIND | {"days": 15}, "decline"),
        (CHANGED_MIND | {"used": "used"}, "decline"),
        (CHANGED_MIND | {"used": "not_stated"}, "decline"),
        ({"days": 30}, "refund"),
        ({"days": 31}, "repair"),
        ({"days": 31, "warranty": False}, "decline"),
        ({"days": 365}, "repair"),
        ({"days": 366}, "decline"),
        ({"refund_yen": 29_999}, "refund"),
        ({"refund_yen": 30_000}, "staff"),
        (CHANGED_MIND | {"refund_yen": 29_999}, "refund"),
        (CHANGED_MIND | {"refund_yen": 30_000}, "staff"),
        ({"past_returns": 2}, "refund"),
        ({"past_returns": 3}, "staff"),
        ({"damage": True}, "ask"),
        ({"damage": True, "photos": 1}, "refund"),
        ({"wish": "not_stated"}, "exchange"),
        ({"happened": "shipping_damage", "days": 40}, "refund"),
        ({"happened": "misuse"}, "decline"),
        ({"happened": "unclear"}, "ask"),
        ({"days": None}, "ask"),
    ],
)
def test_each_boundary_falls_where_the_policy_puts_it(changes, action):
    assert action_for(rules_that_apply(FAULT | changes)) == action


@pytest.mark.parametrize(
    ("changes", "numbers", "action"),
    [
        ({"wish": "exchange"}, [5], "exchange"),
        ({"days": 100}, [7], "repair"),
        ({"damage": True}, [3, 5, 8], "ask"),
        ({"damage": True, "past_returns": 3}, [3, 4, 5, 8], "ask"),
        ({"damage": True, "needs_staff": True}, [1, 3, 5, 8], "staff"),
    ],
)
def test_rule_8_overrides_only_a_refund_and_earlier_rules_still_win(changes, numbers, action):
    rules = rules_that_apply(FAULT | {"refund_yen": 50_000} | changes)
    assert list(rules) == [f"rule {number}" for number in numbers]
    assert action_for(rules) == action


@pytest.mark.parametrize(("name", "count"), [("cases.jsonl", 100), ("practice.jsonl", 2)])
def test_the_policy_on_the_true_facts_gets_every_case_right(name, count):
    cases = read_cases(name)
    assert len(cases) == count
    for case in cases:
        rules = rules_that_apply(case["truth"])
        assert (rules, action_for(rules)) == (case["truth"]["rules"], case["action"]), case["id"]


def test_the_cases_have_the_stated_mix():
    cases = read_cases("cases.jsonl")
    assert Counter(case["kind"] for case in cases) == {"policy": 40, "hard": 25, "gray": 35}
    plain = Counter(case["action"] for case in cases if case["kind"] == "policy")
    assert sorted(plain.values()) == [6, 6, 7, 7, 7, 7]
    japanese = [case["id"] for case in cases if re.search("[ぁ-ん]", case["email"])]
    assert japanese == [case["id"] for case in cases if case["language"] == "ja"]
    assert len(japanese) == 38
    assert len({case["email"] for case in cases + read_cases("practice.jsonl")}) == 102


def test_the_true_facts_agree_with_each_order_record():
    for case in read_cases("cases.jsonl"):
        truth, record = case["truth"], case["record"]
        assert truth["photos"] == record["photos_attached"]
        assert truth["past_returns"] == record["returns_in_past_year"]
        assert (truth["order_written"] or "") in case["email"]
        if truth["line"] == "unclear":
            continue
        lines = record["order_lines"]
        [line] = [each for each in lines if f"{each['order']} {each['item']}" == truth["line"]]
        waited = date.fromisoformat(record["email_received"]) - date.fromisoformat(
            line["delivered"]
        )
        assert truth["days"] == waited.days
        assert truth["affected"] <= line["quantity"]
        assert truth["refund_yen"] == truth["affected"] * line["unit_price"]
