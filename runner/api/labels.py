"""`Result.add_labels`: right answers that become known after a run."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.api.frames import Cases, in_memory
from runner.api.stored import StoredRun, record
from runner.output.commands import command_line
from runner.output.display import Displayable
from runner.output.document import Section, counted, listed
from runner.work.cases.rows import OUTCOMES
from runner.work.labels.added import LabelsFile, read_labels
from runner.work.labels.questions import StoredStudy
from specs.cases.case_file import GOLD
from specs.options import takes_options


@dataclass(frozen=True, kw_only=True, repr=False)
class LabelsAdded(Displayable):
    run: str
    label_set: str
    labels: int
    unknown_ids: list[str]
    """The ids of no case in the run, which were left out."""
    new_labels: dict[str, int]
    """The labels that are no option, each with its cases."""
    _store: Path

    def summary(self) -> Section:
        notes = [
            f"Added {counted(self.labels, 'label')} to run {self.run}, as the label set "
            f"{self.label_set}."
        ]
        if self.label_set == OUTCOMES:
            notes.append(
                "Outcomes are often mistakes alone, so they give accuracy only once 99% of the "
                f"cases have one. If these are a fair sample, import them with --label-set {GOLD}."
            )
        if self.unknown_ids:
            notes.append(
                f"The run has no case for {len(self.unknown_ids):,} ids: "
                f"{listed(self.unknown_ids)}."
            )
        section = Section.of(notes=notes)
        if new := listed(f"{name[:60]!r} ({cases:,})" for name, cases in self.new_labels.items()):
            section.warnings.append(f"Some labels are no option, so each case is a miss: {new}.")
        section.next_steps.append(f"Next: {command_line('report', self.run, store=self._store)}")
        return section


@takes_options
def add_labels(
    run: StoredRun, labels: Mapping[Any, object] | Cases, *, options: LabelsFile
) -> LabelsAdded:
    """Add true outcomes by id, from a dict, a Series, a file or a data frame.

    The latest one counts. `id` and `label` name the columns, where they are not the usual ones.
    Where the rows have the cases' text it must agree, and with no ids they are matched by it.
    """
    if hasattr(labels, "dropna") and not hasattr(labels, "columns"):  # a pandas Series
        labels = dict(labels.dropna().convert_dtypes().items())
    if isinstance(labels, Mapping):
        labels = [
            {options.id or "id": key, options.label or "label": value}
            for key, value in labels.items()
        ]
    table = Path(labels) if isinstance(labels, str | os.PathLike) else in_memory("`labels`", labels)
    with run.reading() as database:
        stored = StoredStudy.find(database, run.run, options.study, options.question)
        rows, strays = read_labels(database, stored, table, options)
    record(run, {"labels": rows})
    new = Counter(row.label for row in rows if row.label and stored.is_new(row.question, row.label))
    return LabelsAdded(
        run=run.run,
        label_set=rows[0].label_set,
        labels=len(rows),
        unknown_ids=strays,
        new_labels=dict(new.most_common()),
        _store=run.store,
    )
