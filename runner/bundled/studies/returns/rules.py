"""The nine rules of policy.md, as code."""

from collections.abc import Mapping
from typing import Any

FAULT_DAYS = 30
CHANGE_OF_MIND_DAYS = 14
WARRANTY_DAYS = 365
LARGE_REFUND_YEN = 30_000
MANY_RETURNS = 3


def rules_that_apply(facts: Mapping[str, Any]) -> dict[str, str]:
    """Every rule whose condition is met, in order, with the action that it calls for."""
    happened, days = facts["happened"], facts.get("days")
    rules = {}
    if facts["needs_staff"]:
        rules["rule 1"] = "staff"
    if days is None or happened == "unclear":
        rules["rule 2"] = "ask"
    if facts["damage"] and not facts["photos"]:
        rules["rule 3"] = "ask"
    if (facts["past_returns"] or 0) >= MANY_RETURNS:
        rules["rule 4"] = "staff"
    if days is None:
        return rules
    if happened == "shipping_damage" or (happened == "fault" and days <= FAULT_DAYS):
        rules["rule 5"] = "refund" if facts["wish"] == "refund" else "exchange"
    if happened == "change_of_mind" and facts["used"] == "unused" and days <= CHANGE_OF_MIND_DAYS:
        rules["rule 6"] = "refund"
    if happened == "fault" and facts["warranty"] and FAULT_DAYS < days <= WARRANTY_DAYS:
        rules["rule 7"] = "repair"
    if "refund" in rules.values() and (facts["refund_yen"] or 0) >= LARGE_REFUND_YEN:
        rules["rule 8"] = "staff"
    return rules or {"rule 9": "decline"}


def action_for(rules: Mapping[str, str]) -> str:
    """The first rule wins, except that rule 8 overrides rules 5 and 6."""
    first = min(rules)
    if first in ("rule 5", "rule 6") and "rule 8" in rules:
        return rules["rule 8"]
    return rules[first]
