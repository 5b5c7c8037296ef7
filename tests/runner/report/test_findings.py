"""The words never claim more than the numbers."""

import pytest

from runner.output.document import Section
from runner.report import match_findings
from runner.report.source import QueryRows
from runner.report.study import findings, limits
from runner.report.study.reading import ReportedStudy
from runner.runs.names import UsedUpBudget

STRATUM = {"question": "q", "label_set": "gold", "split": "all", "cohort": "all"}


def match(wins, losses, low, high, p, name="a:b", **further):
    row = {"match": name, "player_a": name[0], "player_b": name[2], "draws": 0, "forfeits": 0}
    row |= {"wins": wins, "losses": losses, "unfinished": 0, "distinct_games": wins + losses}
    row |= {"win_rate": wins / (wins + losses), "ci_low": low, "ci_high": high, "p_value": p}
    return row | {"sequential": False, "decision": None} | further


def test_a_loss_is_told_from_the_winners_side():
    [finding] = match_findings.findings([match(30, 67, 0.22, 0.41, 0.0002)], [])
    assert finding.claim == "b beat a."
    assert finding.evidence == (
        "It won 67, drew 0 and lost 30: a win rate of 69% (95% interval 59-78%, p < 0.001)."
    )


@pytest.mark.parametrize(
    "row",
    [
        match(55, 43, 0.46, 0.66, 0.27),
        match(100, 0, 0.16, 1, 0.5, distinct_games=2),
        match(14, 4, 0.51, 0.94, 0.06),
        match(14, 4, 0.49, 0.94, 0.04),
        match(14, 4, 0.4, 0.97, 0.04, sequential=True),
    ],
)
def test_a_match_has_no_winner_unless_the_interval_and_the_test_agree(row):
    [finding] = match_findings.findings([row], [])
    assert finding.claim == "This run cannot tell whether a or b is stronger."


def test_only_a_sequential_test_can_call_two_players_level():
    row = match(200, 200, 0.42, 0.58, 1, sequential=True, decision="equal", margin=0.1)
    assert "level, to within 10 points" in match_findings.findings([row], [])[0].claim


def test_among_many_matches_the_decided_come_first_and_a_narrow_one_is_warned_of():
    rows = [match(50, 50, 0.4, 0.6, 1, f"a:{other}") for other in "bcd"]
    rows += [match(61, 39, 0.51, 0.71, 0.035, "a:e"), match(80, 20, 0.7, 0.87, 1e-9, "a:f")]
    assert [finding.claim for finding in match_findings.findings(rows, [])] == [
        "a beat f.",
        "This run cannot tell who is stronger in 4 of 5 matches.",
    ]
    [warning] = match_findings.warnings(rows)
    assert warning.endswith("a:e is undecided.")


def test_repeated_games_are_warned_of():
    row = match(9, 1, 0.1, 1, 0.5, distinct_games=2, paired=False)
    [repeated] = match_findings.warnings([row])
    assert "only 2 of 10 are distinct" in repeated


def study_finding(scores, comparisons, saw_truth=()):
    accuracy = [
        STRATUM
        | {"arm": arm, "n": 100, "cases": 100, "accuracy": score, "saw_truth": arm in saw_truth}
        | {"errors": 0, "ci_low": score - 0.1, "ci_high": min(1, score + 0.1)}
        for arm, score in scores.items()
    ]
    plan = {"study": "s", "questions": [{"question": "q"}], "arms": [], "strata": []}
    plan["main_question"] = None
    study = ReportedStudy(source=None, plan=plan, named=False, brief=False)
    study.unfair_sets = {}
    study.accuracy, study.commonest = QueryRows("", accuracy), {}
    study.arms, study.saw_truth = QueryRows("", []), set(saw_truth)
    pairs = [
        STRATUM | {"arm_a": a, "arm_b": b, "difference": (only_a - only_b) / 100, "p_holm": p_holm}
        for a, b, only_a, only_b, p_holm in comparisons
    ]
    study.comparisons = QueryRows("", pairs)
    findings.add(study, section := Section())
    return section.findings[0]


def test_an_arm_that_saw_the_truth_is_never_the_best():
    found = study_finding({"a": 0.8, "b": 0.5, "c": 1}, [("a", "b", 30, 0, 1e-6)], saw_truth="c")
    assert found.claim == "a was right more often than b."


def test_the_best_arm_must_beat_every_other_after_correction():
    pairs = [("a", "b", 8, 2, 0.2), ("a", "c", 30, 0, 0.002)]
    found = study_finding({"a": 0.8, "b": 0.74, "c": 0.5}, pairs)
    assert found.claim == "This run cannot tell which arm is the most accurate."
    assert "over c is unlikely to be chance (paired, corrected p = 0.002)" in found.evidence
    assert "Any gap between a and b could be chance, given how many pairs" in found.evidence


def test_a_higher_score_on_other_cases_is_no_lead_if_the_shared_cases_say_otherwise():
    found = study_finding({"a": 0.8, "b": 0.7}, [("a", "b", 0, 12, 0.001)])
    assert found.claim.startswith("This run cannot tell")
    assert "On the cases that they share, b beat a." in found.evidence
    assert "could be chance" not in found.evidence


def side(name, **further):
    row = {"match": "a:b", "side": name, "player": name, "forfeits": 0, "games": 4, "moves": 9}
    return row | {"mean_ms": 120, "cost_per_game_usd": 0.5} | further


def test_wins_by_forfeit_are_named_in_the_claim_and_no_unplayed_game_is_priced():
    unplayed = {"games": 0, "cost_per_game_usd": None}
    sides = [side("a", forfeits=8, moves=0, **unplayed), side("b", **unplayed)]
    [finding] = match_findings.findings([match(0, 8, 0, 0.37, 0.008, forfeits=8)], sides)
    assert finding.claim == "b beat a, with 8 of its 8 wins by forfeit."
    assert finding.evidence.endswith("b took 120 ms a move.")


def test_a_round_robin_with_no_winner_still_gives_speed_and_cost():
    rows = [match(5, 5, 0.2, 0.8, 1, f"a:{other}") for other in "bcde"]
    [finding] = match_findings.findings(rows, [], [side("a")])
    assert finding.evidence.endswith("a took 120 ms a move at $0.500 a game.")


@pytest.mark.parametrize(
    ("results", "claim"),
    [
        (["miss", "miss"], "No arm met every limit."),
        (["miss", "pass"], "b met every limit."),
        (["miss", "unfinished"], "This run cannot tell whether any arm meets every limit."),
        (["not_measured", "miss"], "This run cannot tell whether any arm meets every limit."),
    ],
)
def test_a_limit_that_was_not_measured_is_not_called_missed(results, claim):
    checks = [{"arm": arm, "status": each} for arm, each in zip("ab", results, strict=True)]
    assert limits.claim(checks, "") == claim


def test_the_amounts_of_a_used_up_budget_are_read_back_from_its_sentence():
    stop = UsedUpBudget(cap_usd=2e-05, spent_usd=1234.5, next_usd=0.00808)
    assert UsedUpBudget.in_reason(str(stop)) == stop
    assert UsedUpBudget.in_reason("the key was refused") is None
