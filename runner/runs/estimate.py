"""Estimates a run by rehearsing a sample of it against the simulator, with nothing sent."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import Any
from urllib.parse import urlsplit

import msgspec

from db.journal import Row
from db.store import Store
from runner.engine.budget import Budget
from runner.engine.calls import Attempt
from runner.engine.engine import Engine
from runner.engine.limits import HEADROOM
from runner.engine.loop import run_loop
from runner.engine.shared import Listener
from runner.providers.base import Reply
from runner.providers.batches import BATCH_PRICE_FACTOR
from runner.runs.engine import open_engine
from runner.runs.halt import Halt, Stopped
from runner.runs.lane import Lane
from runner.runs.run import Run, Work
from runner.runs.settings import LaunchOptions, RunModels, Settings
from specs.errors import UserError

SAMPLE_ITEMS = 200
SAMPLE_CALLS = 1000
SAMPLE_S = 3.0
_GOLDEN_RATIO = 1.618033988749895


@dataclass(slots=True)
class ModelUse:
    model: str
    calls: float = 0
    input_tokens: float = 0
    output_tokens: float = 0
    cost_usd: float | None = 0
    seconds: float = 0
    """The least time that this model's limits allow."""
    service_s: float = 0
    bound_by: str = ""


@dataclass(frozen=True, kw_only=True, repr=False)
class RehearsalEstimate:
    models: list[ModelUse]
    cost_usd: float | None
    """None if a model has no price."""
    seconds: float
    goes_on: bool
    """Whether this is only what is left of an earlier run."""
    notes: Sequence[str]

    @property
    def calls(self) -> int:
        return round(sum(model.calls for model in self.models))


class _Rehearsal(Listener):
    """Stands in for both the network and the journal."""

    def __init__(self, settings: Settings) -> None:
        from runner.simulator.launch import SimulatorOptions
        from runner.simulator.service import Service  # A real run starts sooner without it.

        self._service = Service(
            SimulatorOptions(time_scale=1, rpm=0, models_file=settings.models_file)
        )
        self._delay_s = 0.0
        self.attempts: list[Attempt] = []

    async def post(self, url: str, headers: Mapping[str, str], body: bytes) -> Reply:
        sent = {name.lower(): value for name, value in headers.items()}
        response = self._service.handle("POST", urlsplit(url).path, sent, body)
        self._delay_s = response.delay_s
        return Reply(response.status, response.headers, response.body)

    def append(self, table: str, row: Row) -> None:
        if isinstance(row, Attempt) and not row.reused_from:
            self.attempts.append(msgspec.structs.replace(row, service_ms=self._delay_s * 1000))


def estimate(works: Sequence[Work], settings: Settings) -> RehearsalEstimate:
    """Rehearse works that belong to no run."""
    run = Run("", "plan", works, settings, LaunchOptions(dry_run=True))
    run.check()
    return rehearse(run, None)


def rehearse(run: Run, store: Store | None) -> RehearsalEstimate:
    """What is left to send, given the store. Times are real ones, even under --simulate."""
    notes = run.notes
    totals: dict[str, ModelUse] = {}
    with run.begin(store):
        rehearsal = _Rehearsal(run.settings)
        run.open_lanes(rehearsal)
        lane_s = run_loop(lambda: _rehearse_lanes(run, rehearsal, totals))
    _add_times(list(totals.values()), run.models)
    for total in totals.values():
        counts = (total.calls, total.input_tokens, total.output_tokens)
        total.calls, total.input_tokens, total.output_tokens = map(round, counts)
        if run.models.is_batched(run.models.get(total.model)):
            total.cost_usd = total.cost_usd and total.cost_usd * BATCH_PRICE_FACTOR
            total.seconds, total.bound_by, lane_s = 0, "its batches", 0
            notes.append(f"{total.model} is at its batch price, and a batch can take 24 hours.")
    costs = [total.cost_usd for total in totals.values()]
    known_usd = sum(cost or 0 for cost in costs)
    budget_usd, spent_usd = run.settings.budget, run.memory.spent_usd
    if budget_usd is not None and spent_usd + known_usd > budget_usd:
        left = f"${max(0, budget_usd - spent_usd):.3g} left of the " if run.history else ""
        notes.append(f"Warning: that is more than the {left}budget of ${budget_usd:g}.")
    return RehearsalEstimate(
        models=list(totals.values()),
        cost_usd=None if None in costs else known_usd,
        seconds=max([lane_s, *(total.seconds for total in totals.values())]),
        goes_on=run.history is not None,
        notes=notes,
    )


async def _rehearse_lanes(run: Run, rehearsal: _Rehearsal, totals: dict[str, ModelUse]) -> float:
    """Add each lane's use of each model to `totals`, and return the slowest lane's time."""
    unlimited = msgspec.structs.replace(
        run.settings, simulate=True, rpm=0, tpm=None, budget=None, retries=0
    )
    stand_ins = RunModels(run.models.catalog, unlimited)
    stand_ins.simulator_url = "http://127.0.0.1"
    run.memory.simulated = None  # These answers are never mixed with the run's own.
    halt = Halt()
    slowest_s = 0.0
    async with open_engine(
        stand_ins, run.memory, halt, listener=rehearsal, budget=Budget(), transport=rehearsal
    ) as engine:
        for lane in run.lanes:
            rehearsal.attempts.clear()
            try:
                item_times = await _perform_sample(lane, engine, rehearsal)
            except Stopped:
                raise UserError(str(halt.reason)) from None
            if item_times:
                weight = (lane.total - lane.done) / len(item_times)
                for attempt in rehearsal.attempts:
                    total = totals.setdefault(attempt.model, ModelUse(attempt.model))
                    _add(total, attempt, weight)
                pooled_s = sum(item_times) * weight / run.models.pool_size(lane)
                slowest_s = max(slowest_s, pooled_s, *item_times)
    return slowest_s


async def _perform_sample(lane: Lane, engine: Engine, rehearsal: _Rehearsal) -> list[float]:
    sample = _sample(lane)
    give_up_at = time.monotonic() + SAMPLE_S
    item_times: list[float] = []
    for item in sample:
        before = len(rehearsal.attempts)
        await lane.task(engine, item)
        item_times.append(sum(map(_service_s, rehearsal.attempts[before:])))
        if len(rehearsal.attempts) > SAMPLE_CALLS or time.monotonic() > give_up_at:
            break
    return item_times


def _sample(lane: Lane) -> list[Any]:
    """Items from all over the lane, in an order that is still a fair sample when cut short."""
    stride = max(1, (lane.total - lane.done) // SAMPLE_ITEMS) | 1  # odd, so colours alternate
    available = takewhile(lambda item: item is not None, lane.items)
    spaced = list(islice(available, 0, None, stride))
    order = sorted(range(len(spaced)), key=lambda index: index * _GOLDEN_RATIO % 1)
    # The ranks of an irrational rotation fall evenly over the range, however few are taken.
    ranks = sorted(range(len(spaced)), key=order.__getitem__)
    return [spaced[rank] for rank in ranks]


def _service_s(attempt: Attempt) -> float:
    return (attempt.service_ms or 0) / 1000


def _add(total: ModelUse, attempt: Attempt, weight: float) -> None:
    total.calls += weight
    total.service_s += weight * _service_s(attempt)
    total.input_tokens += weight * (attempt.input_tokens or 0)
    total.output_tokens += weight * (attempt.output_tokens or 0)
    if total.cost_usd is not None and attempt.outcome in ("ok", "invalid"):
        cost_usd = attempt.cost_usd
        total.cost_usd = None if cost_usd is None else total.cost_usd + weight * cost_usd


def _add_times(totals: list[ModelUse], models: RunModels) -> None:
    groups: defaultdict[str, list[ModelUse]] = defaultdict(list)
    for total in totals:
        groups[models.get(total.model).limit_group or total.model].append(total)
    for group in groups.values():
        calls = sum(each.calls for each in group)
        input_tokens = sum(each.input_tokens for each in group)
        output_tokens = sum(each.output_tokens for each in group)
        for total in group:
            model = models.get(total.model)
            bounds = {"concurrency": total.service_s / model.concurrency}
            for name, used, per_minute in (
                ("requests a minute", calls, model.rpm * HEADROOM),
                ("input tokens a minute", input_tokens, model.input_tpm * HEADROOM),
                ("output tokens a minute", output_tokens, model.output_tpm),
            ):
                if per_minute:
                    bounds[name] = used / per_minute * 60
            total.bound_by, total.seconds = max(bounds.items(), key=lambda bound: bound[1])
