"""The statistics of the game views, on results written straight into a store."""

import math
import random
from datetime import UTC, datetime

import numpy as np
import pytest
from scipy import optimize, stats

from db.store import Store
from games.sequential import SequentialTest
from runner.output.figures import interval, p_value, percent

PUBLISHED = [
    (63, 2, 35, "64%", "54-74%", "0.006"),
    (55, 2, 43, "56%", "46-66%", "0.27"),
    (71, 2, 27, "72%", "63-81%", "<0.001"),
    (82, 1, 17, "83%", "74-90%", "<0.001"),
    (47, 4, 49, "49%", "39-59%", "0.92"),
    (70, 4, 26, "73%", "63-81%", "<0.001"),
    (76, 5, 19, "80%", "71-88%", "<0.001"),
    (30, 3, 67, "31%", "22-41%", "<0.001"),
    (40, 6, 54, "43%", "32-53%", "0.18"),
]
WINNERS = {"W": "a", "D": "draw", "L": "b", "?": None}


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def add(store, results, pairing="x:y", *, match=None, moves=None, run="r", **settings):
    """`results` has a letter a game: W, D, L, ? for unfinished, or a space for one in flight."""
    a, b = pairing.split(":")
    match = match or pairing
    names = {"player_a": a, "player_b": b, "label_a": a, "label_b": b}
    with store.journal(run) as journal:
        journal.append(
            "matches", {"match": match, "recorded_at": datetime.now(UTC), **names, **settings}
        )
        for index, result in enumerate(results):
            if result != " ":
                game = {
                    "match": match,
                    "game": index + 1,
                    "revision": 0,
                    "black_side": "ab"[index % 2],
                    "moves": moves[index] if moves else f"{match}{index:0120}",
                    "ending": "unfinished" if result == "?" else "finished",
                    "winner": WINNERS[result],
                }
                journal.append("games", game)


def view(store, name, key):
    with store.database() as database:
        return {row[key]: row for row in database.rows(f"FROM {name}")}


def win_rate(store):
    return view(store, "win_rates", "match")["x:y"]


def test_the_published_table_follows_from_its_counts(store):
    for row, (wins, draws, losses, *_) in enumerate(PUBLISHED):
        add(store, "W" * wins + "D" * draws + "L" * losses, match=str(row))
    shown = [
        (
            *(each["wins"], each["draws"], each["losses"]),
            percent(each["win_rate"]).text,
            interval(each["ci_low"], each["ci_high"]).text,
            p_value(each["p_value"]).text,
        )
        for _, each in sorted(view(store, "win_rates", "match").items())
    ]
    assert shown == PUBLISHED


def test_a_sweep_is_finite_and_nothing_decided_is_null(store):
    add(store, "WWWWWW")
    add(store, "DDD?", "p:q")
    add(store, "", "s:t", margin=0.1)
    rates = view(store, "win_rates", "match")
    assert (round(rates["x:y"]["ci_low"], 3), rates["x:y"]["ci_high"]) == (0.541, 1)
    for match in ("p:q", "s:t"):
        assert {rates[match][key] for key in ("win_rate", "ci_low", "ci_high", "p_value")} == {None}
    assert (rates["p:q"]["draws"], rates["p:q"]["unfinished"]) == (3, 1)
    winner = view(store, "ratings", "player")["x"]
    assert winner["rating"] == pytest.approx(200 * math.log10(33))
    assert -1000 < winner["ci_low"] < winner["rating"] < winner["ci_high"] < 1000


def test_copies_of_a_game_are_no_evidence(store):
    add(store, "W" * 100, moves=["b1" * 60, "a1" * 60] * 50)
    found = win_rate(store)
    assert (found["wins"], found["distinct_games"], found["n"]) == (100, 2, 2)
    assert (found["p_value"], found["ci_low"]) == pytest.approx((0.5, 0.025**0.5))
    assert view(store, "ratings", "player")["x"]["n"] == 2


@pytest.mark.parametrize("margin", [None, 0.1])
def test_a_loss_that_repeats_is_not_hidden(store, margin):
    moves = [f"{index:0120}" if index % 2 else "a1" * 60 for index in range(40)]
    add(store, "LW" * 20, moves=moves, margin=margin)
    found = win_rate(store)
    assert (found["distinct_games"], found["p_value"], found["decision"]) == (21, 1, None)
    assert found["ci_low"] <= stats.binomtest(20, 40).proportion_ci().low + 1e-9
    assert found["ci_high"] >= stats.binomtest(20, 21).proportion_ci().high - 1e-9
    assert view(store, "ratings", "player")["x"]["rating"] == pytest.approx(0, abs=1e-6)


def test_forfeits_on_the_first_move_are_not_copies(store):
    add(store, "L" * 20, moves=[""] * 20)
    found = win_rate(store)
    assert (found["distinct_games"], found["p_value"]) == (20, pytest.approx(2 * 0.5**20))


def test_with_openings_the_pair_is_the_unit(store):
    add(store, "WW" * 7 + "WD" + "WL" * 10 + "LL" + "DD" + "W?", openings="balanced")
    found = win_rate(store)
    assert (found["pair_wins"], found["pair_losses"], found["n"]) == (8, 1, 19)
    assert found["p_value"] == pytest.approx(stats.binomtest(8, 9).pvalue)
    # 25 of the 37 decided games of whole pairs is 12.8 of 19 pairs, rounded outward.
    assert found["ci_low"] == pytest.approx(stats.binomtest(12, 19).proportion_ci().low)
    assert found["ci_high"] == pytest.approx(stats.binomtest(13, 19).proportion_ci().high)


def test_a_game_played_again_supersedes_its_unfinished_record(store):
    add(store, "W?")
    with store.journal("r") as journal:
        for revision, winner, ending in ((1, None, "unfinished"), (2, "b", "forfeit")):
            game = {"match": "x:y", "game": 2, "black_side": "b", "moves": ""}
            journal.append(
                "games", game | {"revision": revision, "winner": winner, "ending": ending}
            )
    found = win_rate(store)
    assert [found[key] for key in ("wins", "losses", "forfeits", "unfinished")] == [1, 1, 1, 0]


def test_the_sequential_figures_agree_with_the_rule_that_stops_a_match(store):
    rng, decisions = random.Random(0), {}
    for match in range(60):
        size, rate = rng.choice([1, 2]), rng.choice([0.2, 0.5, 0.5, 0.8])
        results = rng.choices("WLD", [rate, 1 - rate, 0.05], k=2 * rng.randint(2, 60))
        add(store, results, match=str(match), margin=0.2, openings="file" if size == 2 else None)
        test = SequentialTest(0.2, size)
        for first in range(0, len(results), size):
            test.add([WINNERS[result] for result in results[first : first + size]])
        decisions[str(match)] = test.decision()
    rates = view(store, "win_rates", "match")
    assert {match: found["decision"] for match, found in rates.items()} == decisions
    assert set(decisions.values()) == {"a", "b", "equal", None}
    for found in rates.values():
        assert found["ci_low"] <= found["win_rate"] <= found["ci_high"]
        assert (found["p_value"] <= 0.05) == (found["decision"] in ("a", "b"))


def test_a_sequential_test_waits_for_earlier_games_and_is_wider_than_a_fixed_one(store):
    add(store, "W" * 10 + " " + "W" * 5, margin=0.1)
    found = win_rate(store)
    assert (found["wins"], found["n"]) == (15, 10)
    assert found["ci_low"] < stats.binomtest(10, 10).proportion_ci().low


def test_ratings_are_the_likeliest_strengths_with_their_errors(store):
    players = ["checklist", "mine", "random", "yours"]
    scores = {(0, 1): (12, 8), (0, 2): (20, 0), (1, 2): (15, 1), (1, 3): (3, 30), (2, 3): (0, 9)}
    for (i, j), (wins, losses) in scores.items():
        add(store, "W" * wins + "L" * losses, f"{players[i]}:{players[j]}")
    add(store, "WWL", "apart:away")
    add(store, "WWWW", "mine:mine")

    def loss(strengths):
        return sum(
            (wins + 0.75 / 8) * np.logaddexp(0, strengths[j] - strengths[i])
            + (losses + 0.75 / 8) * np.logaddexp(0, strengths[i] - strengths[j])
            for (i, j), (wins, losses) in scores.items()
        )

    strengths = optimize.minimize(loss, np.zeros(4), tol=1e-10).x
    information = np.zeros((4, 4))
    for (i, j), games in scores.items():
        difference = np.eye(4)[i] - np.eye(4)[j]
        weight = (sum(games) + 0.75 / 4) * stats.logistic.pdf(strengths[i] - strengths[j])
        information += weight * np.outer(difference, difference)
    contrasts = np.eye(4) - [0.5, 0, 0.5, 0]
    elo = 400 / math.log(10)
    errors = elo * np.sqrt(np.diag(contrasts @ np.linalg.pinv(information) @ contrasts.T))

    ratings = view(store, "ratings", "player")
    found = [ratings[player] for player in players]
    assert [each["rating"] for each in found] == pytest.approx(
        250 + elo * contrasts @ strengths, abs=0.01
    )
    assert [each["ci_high"] - each["rating"] for each in found] == pytest.approx(
        1.96 * errors * (1 + np.minimum(0.1, errors / elo / 8)), rel=1e-3
    )
    assert [each["games"] for each in found] == [40, 69, 45, 42]
    assert (ratings["mine"]["anchored"], ratings["away"]["anchored"]) == (True, False)
    assert ratings["apart"]["rating"] == pytest.approx(-ratings["away"]["rating"])


def test_the_cross_table_pools_both_orders_of_a_pairing(store):
    add(store, "WWD", "x:y")
    add(store, "WL", "y:x")
    row = view(store, "cross_table", "player")["x"]
    assert [row[key] for key in ("opponent", "wins", "draws", "losses")] == ["y", 3, 1, 1]
    assert row["score"] == pytest.approx(0.7)
