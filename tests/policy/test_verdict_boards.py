"""What a policy makes of a board, and the test of its losses."""

from collections import Counter
from dataclasses import astuple, replace

import numpy as np
import pytest

from policy.binomial import at_most
from policy.routes import PERSON, parse_route
from policy.sizing import cases_to_clear
from policy.verdict.board import (
    NOTHING,
    UNREACHED,
    PolicyOutcomes,
    Review,
    alone,
    distinct,
    load_of,
)
from policy.verdict.losses import Losses
from policy.verdict.sequence import GRID, independent_units, starts_for, thresholds_of
from runner.analysis.statistics import Unit, paired_tests
from scripts.benchmarks.promises.verdicts import arm_of, board_of
from scripts.benchmarks.promises.world import World
from tests.policy.boards import changed, first, pair, with_person

GATED = "cheap if confidence >= 0.8 else "


def counted(lost, of, copies=1, **more):
    unit = np.repeat(np.arange(of), copies)
    return Losses.of(first(lost, of)[unit].astype(float), np.ones(len(unit)), unit, **more)


def test_a_failure_is_no_dispute_and_no_label():
    cheap, dear = np.array([0, 1, NOTHING, NOTHING, 0]), np.array([0, 0, 0, NOTHING, 0])
    board = replace(pair(np.array([1, 1, 1, 1, UNREACHED]), cheap, dear), sampling="none")
    assert board.disputed(["cheap", "dear"]).tolist() == [False, True, False, False, False]
    against = changed(board, "cheap", wrote_labels=True).against("dear")
    assert against.label.tolist() == [0, 0, 0, NOTHING, UNREACHED]
    assert against.arms["cheap"].correct.tolist() == [1, 0, 0, 0, 1]
    assert (against.sampling, against.arms["cheap"].wrote_labels) == ("fair", False)


@pytest.mark.parametrize(
    "policy",
    [
        "a if confidence >= 0.5",
        "a if confidence >= 0.5 except 0 >= 0.75 except 1",
        "a except 2",
        "a and b agree",
        "b if confidence >= 0.25",
    ],
)
def test_a_board_settles_the_rows_that_a_live_stage_would(policy):
    draws = np.random.default_rng(0)
    sure = draws.choice([0.25, 0.5, 0.75, 1, np.nan], 200)
    arms = {"a": arm_of(draws.choice(3, 200), sure=sure), "b": arm_of(draws.choice(3, 200))}
    arms = {name: replace(arm, held=draws.random(200) < 0.2) for name, arm in arms.items()}
    stage = parse_route(f"{policy} else c").stages[0]

    def live(row):
        answers = [None if arms[n].held[row] else str(arms[n].answer[row]) for n in stage.arms]
        return stage.settles(answers, sure[row] if stage.arms[0] == "a" else None)

    board = board_of(np.zeros(200, int), **arms)
    assert board.settles(stage).tolist() == [live(row) for row in range(200)]


def test_repeats_share_their_case_and_a_group_is_one_unit():
    board = pair(np.zeros(4, int), np.zeros(4, int))
    board = replace(board, unit=np.array([0, 0, 1, 3]), weight=np.array([0.5, 0.5, 1, 1]))
    losses = board.losses(first(1, 4), first(3, 4))
    assert (losses.total, losses.cases, losses.units, losses.can_gain) == (0.5, 2, 2, False)
    assert distinct(board.unit) == 3
    grouped = replace(board, weight=np.ones(4))
    assert [independent_units(grouped, first(rows, 4)) for rows in (0, 2, 4)] == [0, 1, 16 / 6]


def test_the_units_that_are_drawn_never_change():
    """A verdict that is asked again must be fitted and tested on the same cases."""
    board = pair(np.zeros(10, int), np.zeros(10, int))
    assert np.flatnonzero(board.drawn(1 / 3)).tolist() == [1, 4, 6, 9]


def test_a_load_counts_every_arm_that_a_case_met_and_the_review_of_what_is_left():
    label = np.zeros(10, int)
    board = pair(label, label, sure=np.where(first(6, 10), 0.9, 0.5))
    board = changed(board, "cheap", time_ms=np.full(10, 100.0))
    slow = {"time_ms": np.full(10, 2000.0), "person_ms": np.full(10, 500.0)}
    board = changed(board, "dear", held=~first(9, 10), **slow)

    def load(board):
        return load_of([board], parse_route(f"{GATED}dear"), first(10, 10), Review(hourly_usd=36))

    *means, shares = astuple(load(board))
    assert (means, shares) == (pytest.approx([41.06, 41.06, 6.9, 6.2, 0.1, 0.1], 1e-9), (0.6, 0.4))
    unknown = load(changed(board, "dear", cost_usd=np.where(first(8, 10), 100, np.nan)))
    assert (unknown.cost_usd, unknown.known_cost_usd) == (None, pytest.approx(26.06))


@pytest.mark.parametrize(("handed", "right"), [(2, 0), (10, 0.5), (40, 0.875)])
def test_an_assumed_person_errs_first_on_the_decided_cases_that_are_handed_on(handed, right):
    label = np.zeros(200, int)
    board = with_person(pair(label, label, sure=np.where(first(handed, 200), 0.5, 0.9)))
    board = changed(board, "cheap", decided=first(100, 200))
    assert PolicyOutcomes(board, parse_route(GATED + PERSON)).correct[0] == pytest.approx(right)
    assert PolicyOutcomes(pair(label, label), alone("cheap")).assumed_errors_left == 0


def test_only_whole_losses_of_equal_groups_are_a_plain_count():
    assert counted(2, 100, copies=5).p_within(0.1) == at_most(2, 100, 0.1)
    assert counted(20, 100, copies=5).p_beyond(0.1) == at_most(80, 100, 0.9)
    for copies, lost_rows in ((5, 7), ([5] * 99 + [6], 10), ([5] * 99 + [4], 10)):
        unit = np.repeat(np.arange(100), copies)
        losses = Losses.of(first(lost_rows, len(unit)), np.ones(len(unit)), unit)
        weighed = replace(losses, can_gain=True).p_within(0.1)
        assert losses.p_within(0.1) == weighed != at_most(2, 100, 0.1)


def test_one_large_loss_among_small_gains_is_tested_as_in_the_store():
    unit = np.repeat(np.arange(601), [12] + [1] * 600)
    lost = np.repeat([1.0, -1, 0], [12, 200, 400])
    sample = Counter(map(Unit, np.bincount(unit, -lost).tolist(), np.bincount(unit).tolist()))
    least, most = Losses.of(lost, np.ones(len(unit)), unit, can_gain=True).interval(0.025)
    with World() as world:
        [test] = paired_tests(world, [sample])
    assert (-most, -least) == pytest.approx((test.ci_low, test.ci_high), abs=5e-5)


def test_the_cases_still_needed_follow_the_units_and_a_lead_among_a_few_is_not_trusted():
    needed = cases_to_clear(room=0.01, variance=0.0099)
    for copies in (1, 5):
        assert counted(10, 1000, copies).growth(0.02, 0.05) == pytest.approx(needed / 1000)
    for units, room in ((10, 0.02), (20, 0.32)):
        ahead = Losses.of(np.resize([-1] * 3 + [0] * 7, units), np.ones(units), None, can_gain=True)
        assert ahead.growth(0.02, 0.05) == cases_to_clear(room=room, variance=0.21) / units
    assert counted(20, 1000).growth(0.02, 0.05) is None
    assert (counted(0, 0).growth(0.02, 0.05), counted(0, 0).interval(0.05)) == (None, (0, 1))


def test_the_grid_is_finer_near_one_and_a_threshold_must_accept_more_than_the_last():
    steps = np.round(-np.diff(GRID), 6).tolist()
    assert (GRID[0], steps) == (1, [0.0001, 0.0009] + [0.001] * 9 + [0.005] * 18 + [0.01] * 89)
    assert thresholds_of(np.array([0.995, 0.5, 0.504, np.nan, 1])) == [1, 0.995, 0.5]


@pytest.mark.parametrize(
    ("units", "starts"),
    [
        ([79, 80], [1]),
        ([80, 159], [0]),
        ([80, 160], [0, 1]),
        ([80, 319, 320, 330], [0, 2]),
        ([80, 320, 1280, 5120], [0, 1, 2]),
        ([10, 58, 59, 70], [2]),
        ([10, 20], [1]),
    ],
)
def test_a_walk_starts_where_a_step_could_first_pass_and_again_at_larger_ones(units, starts):
    assert starts_for(units, 0.05, 0.05) == starts
