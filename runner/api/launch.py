"""The one way from works to a run, or to an estimate of it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol, TypeAlias, cast, overload

import msgspec

from db.errors import StoreError
from db.store import Store
from runner.api.result import Result
from runner.output import figures
from runner.output.display import Displayable
from runner.output.document import Section
from runner.output.tables import Table
from runner.runs.estimate import RehearsalEstimate
from runner.runs.launch import start_run
from runner.runs.records import RunRecord, earlier_record
from runner.runs.run import Work
from runner.runs.settings import LaunchOptions, Settings
from specs.files.tomlfile import convert
from specs.options import Keywords, takes_options

GivenSettings: TypeAlias = Annotated[Keywords, Settings]


@dataclass(frozen=True, kw_only=True, repr=False)
class Estimate(RehearsalEstimate, Displayable):
    """What a run would send, from a simulated sample. Nothing was sent or stored."""

    def summary(self) -> Section:
        rows = [
            {
                "model": each.model,
                "calls": each.calls,
                "input_tokens": each.input_tokens,
                "output_tokens": each.output_tokens,
                "cost_usd": figures.dollars(each.cost_usd),
                "least_time": figures.duration(each.seconds),
                "bound_by": each.bound_by,
            }
            for each in self.models
        ]
        cost = "an unknown cost" if self.cost_usd is None else figures.dollars(self.cost_usd).text
        notes = [
            f"In all: about {cost}, and at least {figures.duration(self.seconds).text}.",
            "Nothing was sent. A sample was simulated to count calls and tokens, so real replies "
            "may be longer or slower.",
            *self.notes,
        ]
        title = "Estimate of what is left" if self.goes_on else "Estimate"
        return Section.of(Table.of(title, rows), notes=notes)


class StartsARun(Protocol):
    @overload
    def __call__(self, *args: Any, dry_run: Literal[False] = False, **keywords: Any) -> Result: ...
    @overload
    def __call__(self, *args: Any, dry_run: Literal[True], **keywords: Any) -> Estimate: ...
    @overload
    def __call__(self, *args: Any, dry_run: bool, **keywords: Any) -> Result | Estimate: ...


def starts_a_run(function: Callable[..., Result | Estimate]) -> StartsARun:
    """`takes_options`, for a function that gives an estimate only when `dry_run` is true."""
    return cast(StartsARun, takes_options(function))


class Launch:
    """The settings come first, since works are loaded against their `catalog` of models."""

    def __init__(
        self, how: LaunchOptions, chosen: GivenSettings, fallback: Mapping[str, Any] | None = None
    ) -> None:
        """`fallback` is a job file's settings, or those of the run's earlier part."""
        self._how = how
        self.store = Path(how.store) if how.store else None
        earlier = dict(fallback or {})
        if chosen.keys() & {"workers", "scheduler"}:
            # One replaces the other, so that a run can go on when its cluster is gone.
            earlier |= {"workers": None, "scheduler": None}
        if "models_file" in chosen:
            earlier["is_models_file_imported"] = False
        self.settings = convert(earlier | chosen, Settings, "settings")
        self.catalog = self.settings.catalog()
        if self.catalog.places_of_keys:
            # To refuse keys that are already stored would hide nothing, and would end the run.
            stored = self.earlier.models_with_keys() if self.earlier else ()
            self.settings = msgspec.structs.replace(self.settings, stored_with_keys=stored)
            self.catalog = self.settings.catalog()
        if self.catalog.user_file:
            # Stored whole, so that a resume finds it from any folder.
            whole = str(self.catalog.user_file.resolve())
            self.settings = msgspec.structs.replace(self.settings, models_file=whole)

    @cached_property
    def earlier(self) -> RunRecord | None:
        """The record of the run, if this start goes on with one."""
        with suppress(StoreError):
            store, run = Store(self.store, create=False), self._how.run
            if run and store.has_run(run):
                with store.database(run) as database:
                    return earlier_record(database, run)
        return None

    def start(self, works: Sequence[Work], *, kind: str) -> Result | Estimate:
        found = start_run(works, self.settings, self._how, kind=kind)
        if isinstance(found, RehearsalEstimate):
            return Estimate(**vars(found))
        result = Result(**vars(found), _works=works)
        if any(work.kind == "apply" for work in works):
            from runner.api.applied import delivered

            return delivered(result, works)
        return result
