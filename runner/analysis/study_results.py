"""One study of one run, as the summary and the sheet read it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

from db.database import Database
from runner.output.tables import Table

Row: TypeAlias = dict[str, Any]

IN_STUDY = "run = $run AND study = $study"


@dataclass
class Results:
    database: Database
    plan: Row
    """Its row of `_study_plans`."""
    named: bool
    """Whether the run has other studies, so that titles must say which this is."""

    @property
    def run(self) -> str:
        return str(self.plan["run"])

    @property
    def study(self) -> str:
        return str(self.plan["study"])

    @cached_property
    def saw_truth(self) -> set[str]:
        return {row["arm"] for row in self.rows(f"FROM study_arms WHERE {IN_STUDY} AND saw_truth")}

    def rows(self, sql: str) -> list[Row]:
        return self.database.rows(sql, run=self.run, study=self.study)

    def view(self, name: str, *order: str) -> list[Row]:
        """Its rows in the order of some columns, and then of the arms in the study."""
        rows = self.rows(f"FROM {name} WHERE {IN_STUDY} ORDER BY ALL")
        places = {each["arm"]: place for place, each in enumerate(self.plan["arms"])}
        return sorted(
            rows,
            key=lambda row: (
                [row[key] or "" for key in order],
                places.get(row["arm"], len(places)),
            ),
        )

    def labels(self, row: Row, strata: Iterable[str]) -> Row:
        """The cells that say which row this is."""
        arm = row["arm"] + (" (saw the truth)" if row["arm"] in self.saw_truth else "")
        return {name.replace("_", " "): row[name] for name in strata} | {"arm": arm}

    def table(self, title: str, rows: Sequence[Row]) -> Table:
        return Table.of(f"{self.study}: {title}" if self.named else title, rows)


def studies_of(database: Database, run: str) -> list[Results]:
    plans = database.rows("FROM _study_plans WHERE run = $run ORDER BY study", run=run)
    return [Results(database, plan, len(plans) > 1) for plan in plans]


def varying(rows: Sequence[Row], columns: Iterable[str]) -> list[str]:
    """The columns that tell rows apart, which are the only ones worth showing."""
    return [name for name in columns if len({row[name] for row in rows}) > 1]
