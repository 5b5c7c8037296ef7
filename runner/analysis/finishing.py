"""What it takes to finish a run that its budget stopped."""

import math

from db.database import Database
from runner.runs.names import UsedUpBudget, find_run

_HEADROOM = 1.25


def resume_flags(database: Database, run: str) -> list[str]:
    """A higher budget, without which the resume would only stop again. Else nothing."""
    row = find_run(database, run)
    if not (found := UsedUpBudget.in_reason(row.reason)):
        return []
    cap, spent, next_call = found
    # Cheap arms finish first, so each is priced apart. One that has not begun gets the bound.
    left = database.value(
        """SELECT sum((planned - decided) * coalesce(cost_per_1000_usd / 1000, $next_call))
        FROM arm_totals WHERE run = $run AND len(models) > 0 AND planned > decided""",
        run=run,
        next_call=next_call,
    )
    if left is None:
        left = spent * (row.total or 1) / max(1, row.done)
    wanted = max(2 * cap, spent + _HEADROOM * left + next_call)
    step = 10 ** (math.floor(math.log10(wanted)) - 1)
    return ["--budget", f"{math.ceil(wanted / step) * step:.9f}".rstrip("0").rstrip(".")]
