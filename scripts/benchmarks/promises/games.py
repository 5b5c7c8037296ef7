"""Win rates, the test that stops a match early, and ratings in lopsided pools."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np

from scripts.benchmarks.promises.world import Promise, World, covers, rejects, share_of
from scripts.benchmarks.until_decided import simulate

CODE_PLAYERS = {"random": 0, "greedy": 75, "checklist": 500, "search": 850}
POOLS: Sequence[tuple[str, Mapping[str, float], int]] = (
    ("five players, 0 to 850, 10 games a pair", CODE_PLAYERS | {"model": 300}, 10),
    ("five players, 0 to 1,200, 10 games a pair", CODE_PLAYERS | {"model": 1200}, 10),
    ("four close players, 20 games a pair", {"a": -75, "b": -25, "c": 25, "d": 75}, 20),
    ("two players 500 apart, 10 games", {"random": 0, "model": 500}, 10),
)


def promises(
    seeds: int, pools: Sequence[tuple[str, Mapping[str, float], int]] = POOLS
) -> Iterator[Promise]:
    for name, ratings, games in pools:
        with _played(ratings, games, seeds) as world:
            world.rows("CREATE TEMP TABLE rated AS FROM ratings")
            shares = [world.coverage(f"rated WHERE player = '{p}'", r) for p, r in ratings.items()]
            yield covers("Rating, of the worst-served player", name, min(shares))
    with _played({"a": 0, "b": 0}, 40, seeds) as world:
        yield covers("Win rate", "40 games", world.coverage("win_rates", 0.5))
        alarms = world.value("SELECT avg((p_value < 0.05)::INTEGER) FROM win_rates")
        yield rejects("Test of equal players", "40 games", alarms)
    winners = share_of(simulate(0.5, seed, cap=400)[0] in ("a", "b") for seed in range(seeds))
    yield rejects("A winner by `--until-decided`", "equal players, up to 400 games", winners)


def _played(ratings: Mapping[str, float], games: int, seeds: int) -> World:
    world, draws = World(), np.random.default_rng(games)
    for a, b in combinations(ratings, 2):
        names = f"run, '{a}:{b}' AS match"
        world.insert(
            "matches",
            f"""SELECT {names}, '{a}' AS player_a, '{b}' AS player_b, '{a}' AS label_a,
                '{b}' AS label_b FROM drawn""",
            run=np.arange(seeds),
        )
        wins = draws.random((seeds, games)) < 1 / (1 + 10 ** ((ratings[b] - ratings[a]) / 400))
        world.insert(
            "games",
            f"""SELECT {names}, game, 0 AS revision, 'a' AS black_side, '' AS moves,
                'finished' AS ending, if(won, 'a', 'b') AS winner FROM drawn""",
            run=np.arange(seeds)[:, None],
            game=np.arange(1, games + 1),
            won=wins,
        )
    return world
