import pytest

from policy.gates import Block, Gate, Redactor
from specs.decision import Decision

GATE = Gate(frozenset({"review"}), "confidence", 0.8, {"write": 0.95}, timeout_ms=1000)


@pytest.mark.parametrize(
    ("decision", "facts", "reason"),
    [
        (Decision("a", confidence=0.8), {}, None),
        (Decision("a", confidence=0.79, probability=0.99), {}, "under_threshold"),
        (Decision("a", probability=0.99), {}, "no_measure"),
        (Decision("a", confidence=0.9, threshold_key="write"), {}, "under_threshold"),
        (Decision("a", confidence=0.9, threshold_key="other"), {}, None),
        (Decision("review", confidence=1), {}, "review_chosen"),
        (Decision("review", confidence=1), {"blocked": True}, "high_impact"),
        (Decision("a", confidence=1), {"time_ms": 1001}, "timeout"),
        (Decision("a", confidence=1, review="unsure"), {}, "unsure"),
        (Decision("a", by_person=True), {}, "person"),
    ],
)
def test_the_gate_names_its_reason(decision, facts, reason):
    assert GATE.reason(decision, **facts) == reason


@pytest.mark.parametrize(
    ("text", "blocked"),
    [
        ("I will SUE you", True),
        ("an issue", False),
        ("a data\n breach", True),
        ("弁護士に相談します", True),
        ("case CVE-2026", True),
    ],
)
def test_the_block_matches_whole_phrases_and_patterns(text, blocked):
    assert Block(["sue", "data breach", "弁護士"], [r"cve-\d+"]).matches(text) is blocked


def test_redaction_reaches_keys_numbers_and_nested_values():
    redact = Redactor([(r"\d{6}", r"\g<0>")])
    state = {"a 123456": [{"card": 654321, "count": 3, "ok": True}]}
    assert redact(state) == {r"a \g<0>": [{"card": r"\g<0>", "count": 3, "ok": True}]}
