"""How often an unchanged arm is refused and a changed one missed, by seeded simulation."""

import asyncio
import random
from collections import Counter

import pytest

from policy.recheck import ArmConduct, Rechecker

SEEDS = 100


def outcomes(was, now, *, is_quick=False):
    """The share of runs refused, and the decisions that each took."""

    async def trial(seed):
        draws, made = random.Random(seed), []
        cases = draws.sample(range(1000), 100)

        async def decide(place):
            made.append(place)
            return now(cases[place], draws)

        recorded = [was(case, draws) for case in cases]
        shares = {given: n / 100 for given, n in Counter(e.answers for e in recorded).items()}
        found = await Rechecker(recorded, shares, decide, lambda: is_quick).run()
        return found.finding == "changed", len(made)

    async def every():
        return [await trial(seed) for seed in range(SEEDS)]

    refused, made = zip(*asyncio.run(every()), strict=True)
    return sum(refused) / SEEDS, made


def steady(case, draws):
    return ArmConduct(("rare" if case % 20 == 0 else "ab"[case % 2],), measures=(0.9,))


def noisy(chance):
    return lambda case, draws: (
        ArmConduct(("c",)) if draws.random() < chance else steady(case, draws)
    )


def test_a_steady_arm_is_given_eight_cases():
    refused, made = outcomes(steady, steady)
    assert (refused, set(made)) == (0, {8})


def borderline(case, draws):
    return noisy(0.3 if case % 5 == 0 else 0)(case, draws)


@pytest.mark.parametrize("is_quick", [False, True])
@pytest.mark.parametrize("arm", [*map(noisy, [0.01, 0.03, 0.1, 0.5, 0.9]), borderline])
def test_a_random_arm_is_seldom_refused_and_costs_few_decisions(arm, is_quick):
    refused, made = outcomes(arm, arm, is_quick=is_quick)
    assert refused <= 0.02
    assert is_quick or max(made) <= 56


CHANGES = {
    "one answer for all": lambda case, draws: ArmConduct(("a",), measures=(0.9,)),
    "a rare class is lost": lambda case, draws: steady(case + 2 * (case % 20 == 0), draws),
    "less sure": lambda case, draws: steady(case, draws)._replace(measures=(0.8,)),
    "other answers, and measures that vary": lambda case, draws: ArmConduct(
        ("a",), measures=(draws.random(),)
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_arm_is_refused(change):
    refused, _ = outcomes(steady, CHANGES[change], is_quick=True)
    assert refused >= 0.95
