"""The one way to start a run, whether it is new, resumed or only estimated."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from db.store import Store, StoreError
from runner.runs.estimate import Estimate, rehearse
from runner.runs.records import run_name
from runner.runs.run import Ended, carry_out
from runner.runs.settings import Settings
from runner.runs.start import Order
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
    batches: Literal["wait", "leave", "cancel"] = "wait",
) -> Ended | Estimate:
    """Do what is left of the works. A name that the store knows goes on with that run."""
    order = Order(
        name=run_name(run, kind),
        kind=kind,
        works=works,
        settings=settings,
        retry_errors=retry_errors,
        dry_run=dry_run,
        batches=batches,
    )
    order.check()
    if not dry_run:
        return carry_out(order, Store(store), progress=progress)
    try:
        existing = Store(store, create=False)
    except StoreError:
        if settings.reuse:
            raise
        existing = None
    return rehearse(order, existing)
