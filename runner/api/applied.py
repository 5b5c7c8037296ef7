"""`Applied`: a run of `apply`, with its files written."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from policy.audit import Guarantee
from runner.api.result import Result
from runner.output.document import Section
from runner.runs.run import Work
from runner.work.apply.cascade import CascadeWork
from runner.work.apply.work import ApplyWork


@dataclass(frozen=True, kw_only=True, repr=False)
class Applied(Result):
    output: Path | None
    """None unless it was written, which needs every row to be decided."""
    review_output: Path | None
    columns: list[str]
    """The columns that were added."""
    guarantee: Guarantee | None

    def summary(self) -> Section:
        found = super().summary()
        is_broken = self.guarantee is not None and not self.guarantee.holds
        return replace(found, missed_check=found.missed_check or is_broken)


def delivered(result: Result, works: Sequence[Work]) -> Applied:
    applying = [work for work in works if isinstance(work, ApplyWork)]
    is_done = result.status == "done"
    first = applying[0]
    notes = [note for work in applying for note in _notes(work, is_done=is_done)]
    return Applied(
        **vars(replace(result, _notes=notes)),
        output=first.output.path if is_done else None,
        review_output=first.output.review_path if is_done else None,
        columns=list(first.output.columns),
        guarantee=first.guarantee if isinstance(first, CascadeWork) else None,
    )


def _notes(work: ApplyWork, *, is_done: bool) -> list[str]:
    output, paths = work.output, work.files
    if not paths:
        return []
    if not is_done:
        return [] if work.is_decided else [f"{paths[0]} is written once every row is decided."]
    renamed = [
        f"Your table has a column {was}, so the new one is {now}."
        for was, now in output.renamed.items()
    ]
    return [*(f"Wrote {path}." for path in paths), *renamed]
