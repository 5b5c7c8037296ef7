"""How a run is carried out. Unlike what it asks, all of this may change on a resume."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeAlias

import msgspec

from runner.providers.base import Provider
from runner.providers.batches import batch_size
from runner.providers.catalog import Catalog, load_catalog
from specs.errors import UserError
from specs.extras import require
from specs.model import DEFAULT_TIME_SCALE, MAX_CALLS, MOST_FOUND_CONCURRENCY, Model, NonNegative
from specs.options import (
    PYTHON_ONLY,
    Count,
    FaultShare,
    Flag,
    ModelsFile,
    Options,
    RequestsAMinute,
    RunName,
    Seconds,
    StoreFolder,
    TimeScale,
    TokensAMinute,
)

if TYPE_CHECKING:  # Many commands need the flags, and nothing of the store.
    from runner.runs.lane import Lane

MAX_CONCURRENCY = 20_000
DEFAULT_WORKERS = 64
SHORTEST_SIMULATED_TIMEOUT_S = 10.0
"""A timeout scaled further would measure this machine's load."""

Concurrency: TypeAlias = Annotated[
    Annotated[int, msgspec.Meta(ge=1, le=MAX_CONCURRENCY)] | None,
    Flag("Calls in flight per model."),
]
Budget: TypeAlias = Annotated[
    NonNegative | None, Flag("A cap on the whole run's spend, across resumes.", "USD")
]
Workers: TypeAlias = Annotated[
    Annotated[int, msgspec.Meta(ge=1, le=1024)] | None,
    Flag("Spread the work over local processes."),
]
Scheduler: TypeAlias = Annotated[
    str | None, Flag("Spread the work over a Dask cluster.", "ADDRESS")
]


class Settings(Options, frozen=True, kw_only=True):
    """None leaves a limit as `models.toml` has it."""

    simulate: Annotated[bool, Flag("Ask a local simulator, with no key and no cost.")] = False
    time_scale: TimeScale = DEFAULT_TIME_SCALE
    faults: FaultShare = 0.0
    concurrency: Concurrency = None
    rpm: RequestsAMinute = None
    tpm: TokensAMinute = None
    retries: Annotated[
        int, msgspec.Meta(ge=0, le=1000), Flag("Further attempts after a passing error.")
    ] = 5
    timeout: Annotated[Seconds | None, Flag("The limit on each attempt.", "SECONDS")] = None
    outage_wait: Annotated[NonNegative, Flag("How long to probe a failing model.", "SECONDS")] = (
        1800.0
    )
    budget: Budget = None
    reuse: Annotated[str | None, Flag("Answer identical requests from an earlier run.", "RUN")] = (
        None
    )
    models_file: ModelsFile = None
    http: Annotated[
        Literal["auto", "httpx", "fast"],
        Flag("The HTTP client.", default="auto, which is fast where that is installed"),
    ] = "auto"
    max_calls: Annotated[Count, Flag("The most calls for one case, or one side of a game.")] = (
        MAX_CALLS
    )
    keep_going: Annotated[bool, Flag("Go on even when nearly every item of an arm fails.")] = False
    batch_api: Annotated[
        bool | None,
        Flag("Ask Anthropic and OpenAI in batches, at half the price and within a day."),
    ] = None
    workers: Workers = None
    scheduler: Scheduler = None
    pinned: dict[str, Model] | None = None
    """The models of a shipped policy."""
    is_models_file_imported: bool = False
    """Whether it was an imported run that named `models_file`, and not this user."""
    stored_with_keys: tuple[str, ...] = ()
    """Models whose entries hold a key that this run has stored already, as version 0.1 did."""

    def catalog(self) -> Catalog:
        return load_catalog(
            self.models_path,
            self.pinned,
            is_imported=self.is_models_file_imported,
            stored_with_keys=self.stored_with_keys,
        )

    def check(self) -> None:
        """Refuse settings that cannot go together, or need an extra that is not installed."""
        if self.http == "fast":
            require("aiohappyeyeballs", "fast")
        if self.is_distributed:
            require("distributed", "cluster")
            if self.workers and self.scheduler:
                raise UserError("give --workers or --scheduler, not both")
            if self.batch_api:
                raise UserError(
                    "--batch-api needs one process: leave out --workers and --scheduler"
                )
            if self.reuse:
                raise UserError("--reuse works in one process: leave out --workers and --scheduler")
        if self.faults and not self.simulate:
            raise UserError("--faults is for the simulator: add --simulate")

    @property
    def scale(self) -> float:
        """How many times faster than real time the run goes."""
        return self.time_scale if self.simulate else 1.0

    @property
    def is_distributed(self) -> bool:
        return bool(self.scheduler) or (self.workers or 1) > 1

    @property
    def models_path(self) -> Path | None:
        return Path(self.models_file) if self.models_file else None


class LaunchOptions(Options, frozen=True, kw_only=True):
    """What holds for one start of a run. Unlike its `Settings`, a resume does not inherit it."""

    run: RunName = None
    store: StoreFolder = None
    dry_run: Annotated[bool, Flag("Send nothing: estimate calls, tokens, cost and time.")] = False
    retry_errors: Annotated[
        bool, Flag("Ask failed items again, keeping their earlier attempts.")
    ] = False
    batches: Annotated[
        Literal["wait", "leave", "cancel"], Flag("What to do about batches that are out.")
    ] = "wait"
    progress: Annotated[bool, PYTHON_ONLY] = True


class RunModels:
    """The catalog's entries under a run's settings."""

    def __init__(self, catalog: Catalog, settings: Settings, *, shares: int = 1) -> None:
        """`shares` processes each open the models with an equal part of their limits."""
        self.catalog = catalog
        self.settings = settings
        self._shares = shares
        self.simulator_url: str | None = None

    def get(self, name: str) -> Model:
        model, settings = self.catalog.get(name), self.settings
        if settings.budget is not None and model.price is None:
            raise UserError(
                f"{name} has no price, so it cannot run under --budget: give it one in models.toml"
            )
        changes: dict[str, float] = {}
        if settings.concurrency:
            changes["concurrency"] = settings.concurrency
        if settings.concurrency or settings.simulate or settings.is_distributed:
            changes["finds_capacity"] = False
        if settings.rpm is not None:
            changes["rpm"] = settings.rpm
        if settings.rpm == 0:
            changes.update(input_tpm=0, output_tpm=0)
        if settings.tpm is not None:
            changes["input_tpm"] = settings.tpm
        if settings.timeout:
            changes["timeout_s"] = settings.timeout
        elif settings.simulate:
            scaled_s = model.timeout_s / settings.scale
            changes["timeout_s"] = max(scaled_s, SHORTEST_SIMULATED_TIMEOUT_S)
        return msgspec.structs.replace(model, **changes)

    def check_keys(self, models: Iterable[Model]) -> None:
        if not self.settings.simulate:
            for model in models:
                self.catalog.open(model)

    def open(self, name: str) -> tuple[Model, Provider]:
        assert self.simulator_url or not self.settings.simulate
        model = self.get(name)
        return model, self.catalog.open(model, simulator_url=self.simulator_url)

    def share(self, model: Model) -> Model:
        """The model with this process's part of its limits."""
        shares = self._shares
        if model.finds_capacity and not (model.rpm or model.input_tpm or model.output_tpm):
            return msgspec.structs.replace(model, concurrency=MOST_FOUND_CONCURRENCY)
        if shares == 1:
            return model
        return msgspec.structs.replace(
            model,
            concurrency=max(1, model.concurrency // shares),
            # Whole requests, or each process would round its own minute up.
            rpm=model.rpm // shares or model.rpm / shares,
            input_tpm=model.input_tpm / shares,
            output_tpm=model.output_tpm / shares,
        )

    def is_batched(self, model: Model) -> bool:
        return bool(self.settings.batch_api and batch_size(model))

    def pool_size(self, lane: "Lane", slots_of: Callable[[str], int] | None = None) -> int:
        """Enough workers to fill the slots of every model that the lane asks."""
        names = set(lane.models)
        slots = sum(slots_of(name) if slots_of else self.get(name).concurrency for name in names)
        size = slots or self.settings.concurrency or lane.local_workers or DEFAULT_WORKERS
        return max(1, min(size, lane.workers or size, lane.total - lane.done))
