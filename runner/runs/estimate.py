"""Estimates a run by rehearsing a sample of it against the simulator, with nothing sent."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import Any
from urllib.parse import urlsplit

import msgspec

from db.store import Store
from runner.engine.budget import Ledger
from runner.engine.engine import Engine, Memory
from runner.engine.halt import Halt, Stopped
from runner.engine.limits import HEADROOM
from runner.engine.shared import Shared
from runner.providers.base import Reply
from runner.runs.history import carry_over, load_reusable, recall
from runner.runs.lane import Lane
from runner.runs.loop import run_loop
from runner.runs.models import RunModels
from runner.runs.records import RunRecord
from runner.runs.run import check, earlier_record
from runner.runs.settings import Settings
from runner.runs.work import Start, Work
from runner.simulator.service import Service
from specs.errors import UserError
from specs.files.catalog import load_catalog

SAMPLE_ITEMS = 200
SAMPLE_CALLS = 1000
SAMPLE_S = 3.0
_GOLDEN_RATIO = 1.618033988749895


@dataclass(slots=True)
class ModelEstimate:
    model: str
    calls: float = 0
    input_tokens: float = 0
    output_tokens: float = 0
    cost_usd: float | None = 0
    seconds: float = 0
    """The least time that this model's limits allow."""
    service_s: float = 0
    bound_by: str = ""


@dataclass(frozen=True, slots=True)
class Estimate:
    models: list[ModelEstimate]
    cost_usd: float | None
    seconds: float
    goes_on: bool = False
    """Whether this is only what is left of an earlier run."""
    notes: Sequence[str] = ()


class _Rehearsal:
    """Stands in for both the network and the journal."""

    def __init__(self, settings: Settings) -> None:
        self._service = Service(time_scale=1, rpm=0, models_file=settings.models_path)
        self._delay_s = 0.0
        self.attempts: list[dict[str, Any]] = []

    async def post(self, url: str, headers: Mapping[str, str], body: bytes) -> Reply:
        sent = {name.lower(): value for name, value in headers.items()}
        response = self._service.handle("POST", urlsplit(url).path, sent, body)
        self._delay_s = response.delay_s
        return Reply(response.status, response.headers, response.body)

    def append(self, table: str, row: Any) -> None:
        if table == "attempts" and not row.get("reused_from"):
            self.attempts.append(row | {"service_s": self._delay_s})

    def keep_private(self, unit: str, key: str, answers: object) -> None:
        pass


def estimate(
    works: Sequence[Work],
    settings: Settings,
    *,
    store: Store | None = None,
    run: str | None = None,
    retry_errors: bool = False,
) -> Estimate:
    """What is left to send, given the store. Times are real ones, even under --simulate."""
    run = run or ""
    notes: list[str] = []
    totals: dict[str, ModelEstimate] = {}
    with closing(Memory()) as memory, ExitStack() as stack:
        earlier = history = None
        if store:
            database = stack.enter_context(store.database())
            if earlier := earlier_record(database, run):
                history = database
                record = RunRecord.of(earlier.kind, works, settings)
                record.check_continues(earlier, run, load_catalog(settings.models_path))
            settings = carry_over(settings, earlier, store, lambda _: None)
            if settings.reuse:
                memory.reusable = load_reusable(
                    database, settings.reuse, run, simulated=settings.simulate, notify=notes.append
                )
        models = check(works, settings, keys=False)
        rehearsal = _Rehearsal(settings)
        start = Start(run, rehearsal, history, settings.simulate, retry_errors, dry_run=True)
        lanes = [lane for work in works for lane in work.lanes(start)]
        if store and history:
            recall(memory, history, works, start, store.private_file(run))
        lane_s = run_loop(lambda: _rehearse(lanes, rehearsal, memory, settings, models, totals))
    _add_times(list(totals.values()), models)
    costs = [total.cost_usd for total in totals.values()]
    known_usd = sum(cost or 0 for cost in costs)
    if settings.budget is not None and memory.spent_usd + known_usd > settings.budget:
        left = f"${max(0, settings.budget - memory.spent_usd):.3g} left of the " * bool(history)
        notes.append(f"Warning: that is more than the {left}budget of ${settings.budget:g}.")
    return Estimate(
        list(totals.values()),
        None if None in costs else known_usd,
        max([lane_s, *(total.seconds for total in totals.values())]),
        history is not None,
        notes,
    )


async def _rehearse(
    lanes: list[Lane],
    rehearsal: _Rehearsal,
    memory: Memory,
    settings: Settings,
    models: RunModels,
    totals: dict[str, ModelEstimate],
) -> float:
    """Add each lane's use of each model to `totals`, and return the slowest lane's time."""
    unlimited = msgspec.structs.replace(settings, simulate=True, rpm=0, tpm=None, budget=None)
    stand_ins = RunModels(load_catalog(settings.models_path), unlimited)
    stand_ins.simulator_url = "http://127.0.0.1"
    halt = Halt()
    ledger = Ledger(None, 0, halt, rehearsal.append)
    shared = Shared(rehearsal, rehearsal, ledger, halt, lambda _: None, 0, 0, 1)
    slowest_s = 0.0
    engine = Engine(shared, memory, stand_ins.open, shares_calls=True)
    for lane in lanes:
        rehearsal.attempts.clear()
        try:
            item_times = await _perform_sample(lane, engine, rehearsal)
        except Stopped:
            raise UserError(str(halt.reason)) from None
        if item_times:
            weight = (lane.total - lane.done) / len(item_times)
            for attempt in rehearsal.attempts:
                name = attempt["model"]
                _add(totals.setdefault(name, ModelEstimate(name)), attempt, weight)
            pooled_s = sum(item_times) * weight / models.pool_size(lane)
            slowest_s = max(slowest_s, pooled_s, *item_times)
    return slowest_s


async def _perform_sample(lane: Lane, engine: Engine, rehearsal: _Rehearsal) -> list[float]:
    sample = _sample(lane)
    give_up_at = time.monotonic() + SAMPLE_S
    item_times: list[float] = []
    for item in sample:
        before = len(rehearsal.attempts)
        await lane.task(engine, item)
        item_times.append(sum(attempt["service_s"] for attempt in rehearsal.attempts[before:]))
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


def _add(total: ModelEstimate, attempt: dict[str, Any], weight: float) -> None:
    total.calls += weight
    total.service_s += weight * attempt["service_s"]
    total.input_tokens += weight * (attempt["input_tokens"] or 0)
    total.output_tokens += weight * (attempt["output_tokens"] or 0)
    if total.cost_usd is not None and attempt["outcome"] in ("ok", "invalid"):
        cost_usd = attempt["cost_usd"]
        total.cost_usd = None if cost_usd is None else total.cost_usd + weight * cost_usd


def _add_times(totals: list[ModelEstimate], models: RunModels) -> None:
    groups: defaultdict[str, list[ModelEstimate]] = defaultdict(list)
    for total in totals:
        groups[models.get(total.model).limit_group or total.model].append(total)
    for group in groups.values():
        for total in group:
            model = models.get(total.model)
            bounds = {"concurrency": total.service_s / model.concurrency}
            for name, used, per_minute in (
                ("requests a minute", sum(each.calls for each in group), model.rpm),
                (
                    "input tokens a minute",
                    sum(each.input_tokens for each in group),
                    model.input_tpm,
                ),
                (
                    "output tokens a minute",
                    sum(each.output_tokens for each in group),
                    model.output_tpm,
                ),
            ):
                if per_minute:
                    bounds[name] = used / (per_minute * HEADROOM) * 60
            total.bound_by, total.seconds = max(bounds.items(), key=lambda bound: bound[1])
