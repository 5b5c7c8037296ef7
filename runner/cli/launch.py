"""What every command that makes a run does once it has its works."""

import errno
import os
import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from db.store import Store, StoreError
from runner.cli.output import show
from runner.cli.streams import abandon_stdout
from runner.output import figures
from runner.output.summary import Summary
from runner.output.tables import Table, printable
from runner.report.summary import operations
from runner.runs.run import Ended, check, execute
from runner.runs.settings import Settings
from runner.runs.work import Work
from specs.files.catalog import Catalog, load_catalog
from specs.files.tomlfile import convert


@dataclass
class Launch:
    store_path: Path | None
    run: str | None
    output_format: str
    dry_run: bool
    retry_errors: bool
    given: dict[str, Any]
    """The settings typed on the command line."""
    fallback: dict[str, Any] = field(default_factory=dict)
    """A job file's settings, or those of the run's earlier part. Set it before anything is read."""

    @cached_property
    def settings(self) -> Settings:
        fallback = self.fallback
        if self.given.keys() & {"workers", "scheduler"}:
            # One replaces the other, so that a run can go on when its cluster is gone.
            fallback = fallback | {"workers": None, "scheduler": None}
        settings = convert(fallback | self.given, Settings, "settings")
        if user_file := load_catalog(settings.models_path).user_file:
            # Stored whole, so that `runner resume` finds it from any folder.
            settings = msgspec.structs.replace(settings, models_file=str(user_file.resolve()))
        return settings

    @cached_property
    def catalog(self) -> Catalog:
        return load_catalog(self.settings.models_path)

    def __call__(self, works: Sequence[Work], *, kind: str) -> int:
        """Run the works, print their results, and return the exit status."""
        if self.dry_run:
            return self._estimate(works)
        check(works, self.settings)
        store = Store(self.store_path)
        ended = execute(
            works,
            kind=kind,
            store=store,
            settings=self.settings,
            run=self.run,
            retry_errors=self.retry_errors,
        )
        missed_limit = False
        try:
            if ended.status != "interrupted":
                missed_limit = self._show_results(store, ended, works)
        finally:
            self._say_how_it_ended(store, ended)
        return ended.exit_status or int(missed_limit)

    def _show_results(self, store: Store, ended: Ended, works: Sequence[Work]) -> bool:
        from runner.report.summary.kinds import summarise

        kinds = dict.fromkeys(work.kind for work in works)
        # A study's own tables may query other runs.
        with store.database() as whole, store.database(ended.run) as own:
            parts: list[Summary] = [
                summarise(name, own if name == "match" else whole, ended.run) for name in kinds
            ]
            parts.append(operations.summarise(own, ended.run))
        notes = [note for part in parts for note in part.notes]
        if ended.status != "done":
            notes.append("The run stopped early, so these results are partial.")
        if self.settings.scale != 1:
            notes.append(
                f"Times are as measured, with the simulator {self.settings.scale:g} times faster "
                "than real (--time-scale 1 is real)."
            )
        tables = [table for part in parts for table in part.tables]
        try:
            show(tables, self.output_format, notes, simulated=ended.simulated)
            sys.stdout.flush()
        except OSError as error:
            # With no one left to read the results, the exit status is still the run's.
            if error.errno not in (errno.EPIPE, errno.EIO):
                raise
            abandon_stdout()
        return any(part.missed_limit for part in parts)

    def _say_how_it_ended(self, store: Store, ended: Ended) -> None:
        program = os.environ.get("RUNNER_COMMAND", "runner")
        where = [] if store.folder == Path("results").resolve() else ["--store", str(store.folder)]
        if ended.status == "done":
            report = shlex.join([program, "report", ended.run, *where])
            lines = [f"Run {ended.run} is done. See more: {report}"]
        else:
            how = "stopped" if ended.status == "stopped" else "was interrupted"
            resume = shlex.join([program, "resume", ended.run, *where])
            lines = [f"Run {ended.run} {how}: {ended.reason}", f"Go on with: {resume}"]
        with suppress(OSError):
            print(*map(printable, lines), sep="\n", file=sys.stderr)

    def _estimate(self, works: Sequence[Work]) -> int:
        from runner.runs.estimate import estimate

        try:
            store = Store(self.store_path, create=False)
        except StoreError:
            if self.settings.reuse:
                raise
            store = None
        found = estimate(
            works, self.settings, store=store, run=self.run, retry_errors=self.retry_errors
        )
        rows = [
            {
                "model": each.model,
                "calls": round(each.calls),
                "input_tokens": round(each.input_tokens),
                "output_tokens": round(each.output_tokens),
                "cost_usd": figures.dollars(each.cost_usd),
                "least_time": figures.duration(each.seconds),
                "bound_by": each.bound_by,
            }
            for each in found.models
        ]
        cost = "an unknown cost" if found.cost_usd is None else figures.dollars(found.cost_usd).text
        notes = [
            f"In all: about {cost}, and at least {figures.duration(found.seconds).text}.",
            "Nothing was sent. A sample was simulated to count calls and tokens, so real replies "
            "may be longer or slower.",
        ]
        notes += found.notes
        title = "Estimate of what is left" if found.goes_on else "Estimate"
        show([Table.of(title, rows)], self.output_format, notes)
        return 0
