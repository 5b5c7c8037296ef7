"""The one way to start a run, whether it is new, resumed or only estimated."""

from collections.abc import Sequence
from pathlib import Path

from db.store import Store, StoreError
from runner.runs.estimate import Estimate, estimate
from runner.runs.run import Ended, check, execute
from runner.runs.settings import Settings
from runner.runs.work import Work


def start_run(
    works: Sequence[Work],
    *,
    kind: str,
    settings: Settings,
    store: Path | str | None = None,
    run: str | None = None,
    retry_errors: bool = False,
    dry_run: bool = False,
    progress: bool = True,
) -> Ended | Estimate:
    """Do what is left of the works. A name that the store knows goes on with that run."""
    if dry_run:
        try:
            existing = Store(store, create=False)
        except StoreError:
            if settings.reuse:
                raise
            existing = None
        return estimate(works, settings, store=existing, run=run, retry_errors=retry_errors)
    check(works, settings)
    return execute(
        works,
        kind=kind,
        store=Store(store),
        settings=settings,
        run=run,
        retry_errors=retry_errors,
        progress=progress,
    )
