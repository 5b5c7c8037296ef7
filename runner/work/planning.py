"""What a planned number of games or cases would cost, and how long it would take."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from runner.providers.catalog import load_catalog
from runner.runs.estimate import RehearsalEstimate, estimate
from runner.runs.settings import Settings


@dataclass(frozen=True, slots=True)
class Outlay:
    calls: int
    cost_usd: float | None
    seconds: float | None
    """None if no model is asked."""
    bound_by: str | None
    unpriced: list[str]


_FREE = Outlay(calls=0, cost_usd=0.0, seconds=None, bound_by=None, unpriced=[])


def of_match(pairing: str, players: dict[str, Any], games: int, settings: Settings) -> Outlay:
    from runner.work.othello import matches

    spec = {"pairing": pairing, "games": games} | players
    works = matches.load(spec, Path(), load_catalog(settings.models_path))
    match = cast(matches.Match, works[0])
    if not (match.models or match.a.asks_any_model or match.b.asks_any_model):
        return _FREE
    return _scaled(estimate(works, settings), 1)


def of_study(study: str, arms: list[str], cases: int, settings: Settings) -> Outlay:
    """For `cases` cases like the study's own, however many of those it has."""
    from runner.work import study as studies

    spec: dict[str, Any] = {"study": study, "arms": arms}
    catalog = load_catalog(settings.models_path)
    (work,) = studies.load(spec, Path(), catalog)
    others = {stratum.split for stratum in work.plan.cases.strata} - {"test", "train"}
    if work.plan.opens_test and others:
        # Planning comes before a freeze, and may try arms that the lock would refuse.
        (work,) = studies.load(spec | {"split": sorted(others)}, Path(), catalog)
    return _scaled(estimate([work], settings), cases / work.count)


def _scaled(found: RehearsalEstimate, factor: float) -> Outlay:
    if not found.models:
        return _FREE
    slowest = max(found.models, key=lambda model: model.seconds)
    # A short run lasts as long as its slowest game or case, and that does not grow with the run.
    by_limit, by_replies = slowest.seconds * factor, found.seconds * min(1, factor)
    limit = f"{slowest.model}'s {slowest.bound_by}"
    return Outlay(
        calls=round(found.calls * factor),
        cost_usd=None if found.cost_usd is None else found.cost_usd * factor,
        seconds=max(by_limit, by_replies),
        bound_by=limit if by_limit >= by_replies else "the models' reply times",
        unpriced=[model.model for model in found.models if model.cost_usd is None],
    )
