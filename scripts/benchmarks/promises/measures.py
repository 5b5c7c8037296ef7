"""The intervals of a classifier's measures, of kappa and of the 95th percentile."""

from collections.abc import Callable, Iterator, Sequence
from statistics import NormalDist
from typing import TypeAlias

import numpy as np
from sklearn import metrics  # type: ignore[import-untyped]

from scripts.benchmarks.promises.world import Array, Promise, World, covers

DESIGNS = (("40 cases", 40, 1), ("200 cases", 200, 1), ("40 groups of 4 copies", 40, 4))
POPULATION = 400_000

Drawn: TypeAlias = tuple[Array, Array, Array]
"""Labels, answers and scores."""


def _choice(draws: np.random.Generator, shape: tuple[int, ...]) -> Drawn:
    label = draws.choice(4, shape, p=[0.45, 0.3, 0.15, 0.1])
    answer = np.where(draws.random(shape) < 0.8 - 0.05 * label, label, draws.integers(0, 4, shape))
    return label, answer, np.ones(shape)


def _noul(draws: np.random.Generator, shape: tuple[int, ...]) -> Drawn:
    label = draws.random(shape) < 0.3
    p_yes = 1 / (1 + np.exp(1 - 2 * label - draws.normal(size=shape)))
    return np.where(label, "yes", "no"), np.where(p_yes > 0.5, "yes", "no"), p_yes


def _score(draws: np.random.Generator, shape: tuple[int, ...]) -> Drawn:
    label = draws.integers(0, 5, shape)
    answer = np.clip(label + np.rint(draws.normal(0, 0.8, shape)).astype(int), 0, 4)
    return label, answer, np.ones(shape)


def _multi(draws: np.random.Generator, shape: tuple[int, ...]) -> Drawn:
    """Sets of three options, as bits. A hard case goes wrong on several at once."""
    label = sum((draws.random(shape) < p) << bit for bit, p in enumerate((0.5, 0.3, 0.2)))
    slips = np.where(draws.random(shape) < 0.2, 0.5, 0.03)
    answer = label ^ sum((draws.random(shape) < slips) << bit for bit in range(3))
    return np.asarray(label), np.asarray(answer), np.ones(shape)


def _bits(sets: Array) -> Array:
    return (sets[:, None] >> np.arange(3)) & 1


SETS = np.array(
    [str([n for bit, n in enumerate("abc") if s >> bit & 1]).replace("'", '"') for s in range(8)]
)
Truths: TypeAlias = dict[str, Callable[[Array, Array, Array], float]]
KINDS: dict[str, tuple[Callable[[np.random.Generator, tuple[int, ...]], Drawn], Truths]] = {
    "choice": (
        _choice,
        {
            "precision": lambda y, a, _: metrics.precision_score(y, a, average=None)[1],
            "recall": lambda y, a, _: metrics.recall_score(y, a, average=None)[1],
            "f1": lambda y, a, _: metrics.f1_score(y, a, average=None)[1],
            "macro_f1": lambda y, a, _: metrics.f1_score(y, a, average="macro"),
            "balanced_accuracy": lambda y, a, _: metrics.balanced_accuracy_score(y, a),
        },
    ),
    "noul": (
        _noul,
        {
            "auc": lambda y, _, p: metrics.roc_auc_score(y == "yes", p),
            "pr_auc": lambda y, _, p: metrics.average_precision_score(y == "yes", p),
        },
    ),
    "score": (
        _score,
        {
            "mean_absolute_error": lambda y, a, _: metrics.mean_absolute_error(y, a),
            "weighted_kappa": lambda y, a, _: metrics.cohen_kappa_score(y, a, weights="quadratic"),
        },
    ),
    "multi": (
        _multi,
        {
            "micro_f1": lambda y, a, _: metrics.f1_score(_bits(y), _bits(a), average="micro"),
            "macro_f1": lambda y, a, _: metrics.f1_score(_bits(y), _bits(a), average="macro"),
        },
    ),
}


def promises(seeds: int, designs: Sequence[tuple[str, int, int]] = DESIGNS) -> Iterator[Promise]:
    draws = np.random.default_rng(0)
    for kind, (draw, measures) in KINDS.items():
        population = draw(draws, (POPULATION,))
        truths = {name: float(measure(*population)) for name, measure in measures.items()}
        for name, units, copies in designs:
            label, answer, sure = (
                np.repeat(each, copies, axis=1) for each in draw(draws, (seeds, units))
            )
            if kind == "multi":
                label, answer = SETS[label], SETS[answer]
            group = np.repeat(np.arange(units), copies) if copies > 1 else -1
            with World() as world:
                world.add_cases(label, group=group, second=answer if kind == "choice" else None)
                world.add_answers("a", answer[..., None], kind=kind, sure=sure[..., None])
                world.rows(
                    "CREATE TEMP TABLE found AS FROM classifier_scores WHERE label_set = 'gold'"
                )
                for measure, truth in truths.items():
                    rows = f"found WHERE measure = '{measure}' AND coalesce(label, '1') = '1'"
                    yield covers(f"`{measure}` of a {kind}", name, world.coverage(rows, truth))
                if kind == "choice":
                    kappa = metrics.cohen_kappa_score(*population[:2])
                    rows = "label_agreement WHERE split IS NULL"
                    yield covers(
                        "Kappa", name, world.coverage(rows, kappa, "kappa_low, kappa_high")
                    )
    for calls in (30, 100, 500):
        yield covers("p95", f"{calls} calls", _p95(seeds, calls, draws))


def _p95(seeds: int, calls: int, draws: np.random.Generator) -> float:
    with World() as world:
        world.insert(
            "attempts",
            "SELECT run, 'm' AS model, 'ask' AS step, 'ok' AS outcome, service_ms FROM drawn",
            run=np.arange(seeds)[:, None],
            service_ms=draws.lognormal(size=(seeds, calls)),
        )
        truth = float(np.exp(NormalDist().inv_cdf(0.95)))
        return world.coverage("latency", truth, "p95_low_ms, p95_high_ms")
