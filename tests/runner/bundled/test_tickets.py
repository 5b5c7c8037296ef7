import re
from collections import defaultdict

import pytest

from specs.tables.tabular import read_rows
from tests.support import ROOT, Cli

CHALLENGES = {
    *("clear", "out_of_scope", "ambiguous", "multi_intent", "security_privacy", "negation"),
    *("numbers_dates", "irrelevant_state", "embedded_instructions"),
}
CASES = [row.values for row in read_rows(ROOT / "runner/bundled/studies/tickets/cases.csv")]


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """A run of the test split, which a stale lock would refuse with exit status 2."""
    cli = Cli(tmp_path_factory.mktemp("tickets"))
    quickly = ("--simulate", "--time-scale", 1000, "--rpm", 0)
    return cli, cli("eval", "tickets", "--split", "test", *quickly, status=None)


@pytest.mark.parametrize("split", ["dev", "test"])
def test_each_scored_split_has_every_challenge_and_subtype(split):
    cases = [case for case in CASES if case["split"] == split and case["disputed"] == "no"]
    challenges = [case for case in cases if case["cohort"] == "challenge"]
    assert {name for case in challenges for name in case["slices"].split(";")} == CHALLENGES
    for cohort in ("consecutive", "challenge"):
        subtypes = {case["subtype"] for case in cases if case["cohort"] == cohort}
        assert subtypes == {"", "out_of_scope", "ambiguous", "high_impact"}


def test_the_cases_follow_the_rubric_and_no_conversation_crosses_splits():
    splits = defaultdict(set)
    for case in CASES:
        splits[case["conversation"]].add(case["split"])
        assert (case["team"] == "review") == bool(case["subtype"])
    assert max(map(len, splits.values())) == 1
    assert len(splits) < len(CASES) == len({case["body"] for case in CASES}) >= 160


def test_the_shipped_lock_is_current_and_the_exit_status_is_the_verdict(opened):
    cli, ended = opened
    assert ended.returncode in (0, 1), f"run `runner freeze tickets` again: {ended.stderr}"
    statuses = {row["status"] for row in cli.rows("SELECT status FROM verdicts")}
    assert statuses <= {"pass", "miss"}
    assert ended.returncode == ("miss" in statuses)
    assert "simulated" in ended.stdout
    assert "model-labelled" in ended.stdout


def test_every_test_case_is_counted_under_the_pinned_version(opened):
    cli, _ = opened
    counts = cli.rows("SELECT arm, n + disputed AS cases FROM accuracy ORDER BY arm")
    expected = sum(case["split"] == "test" for case in CASES)
    assert counts == [{"arm": arm, "cases": expected} for arm in ("jev", "keywords")]
    assert cli.rows("SELECT DISTINCT served_model FROM attempts") == [
        {"served_model": "jev-1.13.0"}
    ]


def test_the_block_holds_for_every_arm_and_contact_details_are_never_sent(opened):
    cli, _ = opened
    blocked = cli.rows(
        "SELECT list(case_id ORDER BY case_id) AS ids FROM decisions"
        " WHERE reason = 'high_impact' GROUP BY arm"
    )
    assert blocked[0] == blocked[1]
    sent = cli.value("SELECT string_agg(request) FROM calls")
    assert "[email]" in sent
    assert not re.search(r"@example|4111|7700", sent)
