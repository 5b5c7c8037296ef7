"""Accuracy, the paired test and a threshold's figures, over repeats, groups and small samples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from scripts.benchmarks.promises.world import Array, Promise, World, covers, rejects

WORSE_BY = 0.05


@dataclass(frozen=True, slots=True)
class Design:
    name: str
    accuracy: float
    groups: Sequence[int]
    """The size of each. Groups of one are cases that have none."""
    repeats: int = 1
    uneven: bool = False
    alike: float = 1.0
    """The chance that a case shares its group's luck."""


DESIGNS = (
    Design("20 cases", 0.9, [1] * 20),
    Design("200 cases", 0.8, [1] * 200),
    Design("100 cases, nearly all right", 0.99, [1] * 100),
    Design("100 cases, 2 repeats", 0.8, [1] * 100, repeats=2),
    Design("60 cases, 10 repeats", 0.9, [1] * 60, repeats=10),
    Design("60 cases, 1 to 6 repeats", 0.8, [1] * 60, repeats=6, uneven=True),
    Design("6 groups of 20 copies", 0.8, [20] * 6),
    Design("30 groups of 5 copies", 0.85, [5] * 30),
    Design("groups of 1 to 20, half alike", 0.85, [20, 12, 8, *[4] * 10, *[1] * 60], alike=0.7),
    Design("20 groups of 5, 3 repeats", 0.8, [5] * 20, repeats=3),
)


def promises(seeds: int, designs: Sequence[Design] = DESIGNS) -> Iterator[Promise]:
    for number, design in enumerate(designs):
        with _world(design, seeds, np.random.default_rng(number)) as world:
            name, truth = design.name, design.accuracy
            world.rows("CREATE TEMP TABLE scores AS FROM accuracy")
            arms = ("steady", "varying")
            worst = min(world.coverage(f"scores WHERE arm = '{arm}'", truth) for arm in arms)
            yield covers("Accuracy", name, worst)
            world.rows("CREATE TEMP TABLE pairs AS FROM comparisons WHERE arm_a = 'steady'")
            alarms = "SELECT avg((p_value < 0.05)::INTEGER) FROM pairs WHERE arm_b = 'varying'"
            yield rejects("Paired test of equal arms", name, world.value(alarms))
            yield covers(
                "Difference", name, world.coverage("pairs WHERE arm_b = 'worse'", WORSE_BY)
            )
            if design.name.startswith(("200", "30", "60 cases, 10")):
                accepted = "coverage('r', 'varying', 'confidence', 0.5)"
                yield covers("Accuracy over a threshold", name, world.coverage(accepted, truth))


def _world(design: Design, seeds: int, draws: np.random.Generator) -> World:
    """`steady` is right or wrong on every repeat of a case, and `varying` draws anew each time."""
    sizes = np.array(design.groups)
    member = np.repeat(np.arange(len(sizes)), sizes)
    cases = len(member)

    def luck(repeats: int) -> Array:
        shared = draws.random((seeds, len(sizes), repeats))[:, member]
        own = draws.random((seeds, cases, repeats))
        return np.where(draws.random((seeds, cases, 1)) < design.alike, shared, own)

    world, repeats = World(), design.repeats
    world.add_cases(np.ones((seeds, cases), int), group=np.where(sizes[member] > 1, member, -1))
    steady, kept = np.repeat(luck(1), repeats, axis=2), np.array(True)
    if design.uneven:
        kept = np.arange(repeats) <= draws.integers(0, repeats, (seeds, cases, 1))
    world.add_answers("steady", (steady < design.accuracy).astype(int))
    varying = (luck(repeats) < design.accuracy).astype(int)
    world.add_answers("varying", varying, kept=kept, sure=luck(1))
    world.add_answers("worse", (steady < design.accuracy - WORSE_BY).astype(int))
    return world
