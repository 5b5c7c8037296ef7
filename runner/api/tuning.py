"""`tune`: new limits for a run that is live."""

import msgspec

from runner.api.stored import run_facts, run_named, store_at
from runner.runs import tuning
from runner.runs.records import RunRecord
from specs.errors import UserError
from specs.options import StoreFolder, takes_options


@takes_options
def tune(run: str, *, store: StoreFolder = None, change: tuning.Tuning) -> None:
    """Change a run that is live in another process. It returns once the run has the change."""
    if not msgspec.to_builtins(change):
        raise UserError(
            "say what to change: --concurrency, --rpm, --budget, --pause, --go-on or --stop"
        )
    if change.pause and change.go_on:
        raise UserError("give --pause or --go-on, not both")
    run = run_named(opened := store_at(store), run)
    if not opened.is_live(run):
        raise UserError(f"run {run!r} is not live: give new limits to `runner resume`")
    if change.budget is not None:
        models = RunRecord.stored(run_facts(opened, run)).models
        if unpriced := [name for name, model in models.items() if model.price is None]:
            raise UserError(f"{unpriced[0]} has no price, so no budget can hold it")
    tuning.send(opened, run, change)
