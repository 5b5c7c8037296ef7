"""The verdict's rules, on arrays."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from policy.routes import NEVER, PERSON, parse_route
from policy.verdict.board import NOTHING, UNREACHED, PolicyOutcomes, Review, alone
from policy.verdict.checks import Goal
from policy.verdict.losses import Losses
from policy.verdict.risk import FIRST_RISK, RISK
from policy.verdict.search import fit_exceptions, search
from policy.verdict.sequence import starts_for, walk
from runner.analysis.statistics import Unit, paired_tests
from scripts.benchmarks.promises.verdicts import AS_GOOD, arm_of, board_of
from scripts.benchmarks.promises.world import World
from tests.policy.boards import checked, pair, with_person, wrong_on


def test_the_test_is_the_stores_paired_test():
    draws, samples, ours = np.random.default_rng(0), [], []
    for sizes in ([1], [5], [1, 1, 2, 20]):
        unit = np.repeat(np.arange(300), draws.choice(sizes, 300))
        lost = draws.choice([1.0, -1, 0], len(unit), p=[0.06, 0.04, 0.9])
        units = map(Unit, np.bincount(unit, -lost).tolist(), np.bincount(unit).tolist())
        samples.append(Counter(units))
        ours.append(Losses.of(lost, np.ones(len(unit)), unit, can_gain=True).interval(0.025))
    with World() as world:
        for test, (least, most) in zip(paired_tests(world, samples), ours, strict=True):
            assert (-most, -least) == pytest.approx((test.ci_low, test.ci_high), abs=2e-5)


def test_a_walk_stops_at_a_failure_until_the_next_start_and_hands_its_risk_on():
    seen = {}

    def passes(step, risk):
        seen[step] = risk
        return step != 1

    assert list(walk(6, [0], 0.06, passes)) == [0]
    assert list(walk(6, [0, 3, 5], 0.06, passes)) == [0, 3, 4, 5]
    assert seen == pytest.approx({0: 0.02, 1: 0.02, 3: 0.02, 4: 0.02, 5: 0.04})
    assert starts_for([10, 90, 200, 400, 1000, 2000], 0.05, RISK) == [1, 3, 5]


@pytest.mark.parametrize(
    ("wrong", "answer"), [(12, "yes"), (13, "undecided"), (28, "undecided"), (29, "no")]
)
def test_max_error_tests_the_bound_and_not_the_estimate(wrong, answer):
    label = np.arange(1000) % 2
    board = with_person(pair(label, wrong_on(label, slice(wrong))))
    assert checked(board, Goal(replace=PERSON, max_error=0.02))[0] == answer


@pytest.mark.parametrize(("differing", "answer"), [(12, "yes"), (13, "undecided"), (29, "no")])
def test_agreement_needs_no_label(differing, answer):
    dear = np.arange(1000) % 2
    board = pair(np.full(1000, NOTHING), wrong_on(dear, slice(differing)), dear)
    board = replace(board, sampling="none")
    assert checked(board, Goal(replace="dear", agreement=0.98))[0] == answer
    assert checked(board)[0] == ("yes" if answer == "yes" else "undecided")


def test_a_filter_that_misses_10_of_23_spam_gets_a_no_unless_its_recall_is_proven_enough():
    label = (np.arange(2000) < 23).astype(int)
    board = with_person(pair(label, wrong_on(label, slice(10))))
    bounded = Goal(replace=PERSON, max_error=0.02)
    for goal in (bounded, AS_GOOD, Goal(replace="dear", agreement=0.98)):
        answer, check = checked(board, goal)
        assert (answer, check.name, check.label) == ("no", "each_label", "1")
        assert (check.missed, check.losses.cases) == (10, 23)
    floors = {
        at: checked(board, replace(bounded, min_recall={"1": at}))[0] for at in (0.3, 0.6, 0.9)
    }
    assert floors == {0.3: "yes", 0.6: "undecided", 0.9: "no"}


def test_a_case_sent_to_review_counts_as_caught():
    label = (np.arange(2000) < 60).astype(int)
    sure = np.where(np.arange(2000) < 30, 0.5, 0.9)
    board = with_person(pair(label, wrong_on(label, slice(30)), sure=sure))
    goal = Goal(replace=PERSON, max_error=0.05, min_recall={"1": 0.9})
    assert checked(board, goal)[0] == "no"
    assert checked(board, goal, "cheap if confidence >= 0.9 else person")[0] == "yes"


def test_it_must_beat_the_commonest_label_where_the_replaced_arm_does():
    label = np.where(np.arange(3000) < 30, np.arange(3000) + 1, 0)
    answer, check = checked(pair(label, np.zeros(3000, int)))
    assert (answer, check.name, check.label) == ("no", "worth_having", "0")
    assert checked(pair(label, np.zeros(3000, int), np.zeros(3000, int)))[0] == "yes"


def test_it_may_not_fail_on_the_newest_cases():
    label = np.arange(4000) % 2
    answer, check = checked(pair(label, wrong_on(label, slice(-40, None))))
    assert (answer, check.name) == ("no", "still_true")
    assert checked(pair(label, wrong_on(label, slice(None, None, 101))))[0] == "yes"


@pytest.mark.parametrize(
    ("lacking", "reached", "answer"),
    [(4, True, "yes"), (60, True, "undecided"), (8, False, "undecided")],
)
def test_every_missing_answer_counts_against_it(lacking, reached, answer):
    label = np.arange(2000) % 2
    board, decided = pair(label, label), np.arange(2000) >= lacking
    board = replace(
        board,
        arms={**board.arms, "cheap": replace(board.arms["cheap"], decided=decided)},
        label=np.where(decided | reached, label, UNREACHED),
    )
    assert checked(board)[0] == answer


def test_an_assumed_persons_errors_fall_on_the_cases_handed_to_them():
    label, is_hard = np.arange(4000) % 2, np.arange(4000) % 5 == 0
    wrong = np.flatnonzero(~is_hard)[:144]
    board = with_person(pair(label, wrong_on(label, wrong), sure=np.where(is_hard, 0.5, 0.97)))
    policy = "cheap if confidence >= 0.9 else person"
    answer, check = checked(board, Goal(replace=PERSON, margin=0.02), policy)
    assert (answer, check.losses.mean) == ("no", pytest.approx(0.036))
    assert PolicyOutcomes(board, parse_route(policy)).correct[is_hard].mean() == pytest.approx(0.75)
    assert PolicyOutcomes(board, alone(PERSON)).correct.mean() == pytest.approx(0.95)


def test_a_threshold_for_each_answer_protects_a_rare_class_and_keeps_the_rest():
    draws = np.random.default_rng(0)
    label = draws.choice(4, 6000, p=[0.32, 0.32, 0.32, 0.04])
    hidden = (label == 3) & (draws.random(6000) < 0.4)
    board = pair(label, np.where(hidden, 0, label), sure=np.ones(6000))
    goal = replace(AS_GOOD, min_recall={"3": 0.9})
    assert fit_exceptions(board, "cheap", goal) == {"0": NEVER}
    best = search([board], ["cheap"], goal, Review()).best
    assert (best.answer, str(best.route)) == (
        "yes",
        "cheap if confidence >= 1.0 except 0 else dear",
    )
    assert best.load.stage_shares[0] == pytest.approx(0.66, abs=0.02)
    assert len(best.ladder.boards[0].label) == pytest.approx(4000, abs=10)


def test_arms_share_the_risk_and_accuracy_picks_among_equal_prices_never_time():
    label = np.arange(4000) % 2
    quick = replace(arm_of(wrong_on(label, slice(20)), cost=0), time_ms=np.zeros(4000))
    board = board_of(label, dear=arm_of(label, cost=0), quick=quick, good=arm_of(label, cost=0))
    best = search([board], ["quick", "good"], AS_GOOD, Review()).best
    assert (str(best.route), best.risk) == ("good", FIRST_RISK / 2)


def test_a_policy_that_adds_unpriced_review_is_never_chosen():
    label = np.arange(1000) % 2
    board, held = pair(label, label), np.arange(1000) % 5 < 3
    cheap = replace(board.arms["cheap"], held=held, reviewed=held)
    board = replace(board, arms={**board.arms, "cheap": cheap})
    chosen = {
        rate: str(search([board], ["cheap"], AS_GOOD, Review(hourly_usd=rate)).best.route)
        for rate in (None, 30, 30_000)
    }
    assert chosen == {None: "cheap else dear", 30: "cheap", 30_000: "cheap else dear"}
