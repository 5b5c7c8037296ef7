"""A store that is filled from arrays, in which each seed is a study or a run of its own."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas  # type: ignore[import-untyped]

from db import schema
from db.database import Database

Array: TypeAlias = np.ndarray[Any, Any]
SLACK = 0.015


@dataclass(frozen=True, slots=True)
class Promise:
    what: str
    simulated: str
    kind: Literal["at least", "at most", "about", "reported"]
    promised: float | None
    measured: float

    def holds(self, slack: float = SLACK) -> bool:
        if self.promised is None:
            return True
        gap = self.measured - self.promised
        if self.kind == "about":
            return abs(gap) <= 3 * slack
        return gap >= -slack if self.kind == "at least" else gap <= slack

    def __str__(self) -> str:
        promised = "-" if self.promised is None else f"{self.kind} {self.promised:.0%}"
        mark = "" if self.holds() else " BROKEN"
        return f"| {self.what} | {self.simulated} | {promised} | {self.measured:.1%}{mark} |"


def covers(what: str, simulated: str, share: float) -> Promise:
    return Promise(what, simulated, "at least", 0.95, share)


def rejects(what: str, simulated: str, share: float) -> Promise:
    return Promise(what, simulated, "at most", 0.05, share)


def share_of(outcomes: Iterable[object]) -> float:
    return float(np.mean([bool(each) for each in outcomes]))


class World(Database):
    def __init__(self) -> None:
        self._folder = TemporaryDirectory()
        super().__init__(Path(self._folder.name))
        for table in schema.tables():
            self._connection.execute(schema.definitions()[f"_{table}"].sql)

    def _define(self, definitions: list[schema.Definition]) -> list[str]:
        return super()._define([each for each in definitions if each.kind != "TABLE"])

    def close(self) -> None:
        super().close()
        self._folder.cleanup()

    def insert(self, table: str, select: str, **columns: Any) -> None:
        """`select` reads `drawn`, whose columns are these arrays, broadcast together."""
        flat = (each.ravel() for each in np.broadcast_arrays(*map(np.asarray, columns.values())))
        self._connection.register("drawn", pandas.DataFrame(dict(zip(columns, flat, strict=True))))
        self._connection.execute(f"INSERT INTO _{table} BY NAME {select}")

    def add_cases(
        self, label: Array, *, group: Any = -1, split: Any = 0, second: Any = None
    ) -> None:
        """`label` is by seed and case. `second` is another label set."""
        seed, case = np.indices(label.shape)
        sets = ["gold"] if second is None else ["gold", "second"]
        labels = ", ".join(
            f"{{'question': 'q', 'label_set': '{name}', 'label': {name}::VARCHAR, 'also': NULL}}"
            for name in sets
        )
        self.insert(
            "cases",
            f"""SELECT 'r' AS run, seed AS study, id AS case_id, part AS split, 'all' AS cohort,
                false AS disputed, nullif(grp, -1) AS case_group, [{labels}] AS labels
            FROM drawn""",
            seed=seed,
            id=case,
            part=split,
            grp=group,
            gold=label,
            second=label if second is None else second,
        )

    def add_answers(
        self,
        arm: str,
        answer: Array,
        *,
        kind: str = "choice",
        sure: Any = 1.0,
        kept: Any = True,
        cost: float = 0,
    ) -> None:
        """`answer` is by seed, case and repeat. `sure` is its confidence, and a Noul's p_yes."""
        seed, case, repeat = np.indices(answer.shape)
        self.insert(
            "decisions",
            f"""SELECT 'r' AS run, seed AS study, '{arm}' AS arm, id AS case_id,
                again + 1 AS repeat, 0 AS revision, false AS judge, {cost} AS cost_usd,
                1 AS time_ms, [{{'question': 'q', 'kind': '{kind}', 'answer': answer::VARCHAR,
                    'outcome': 'auto'}}] AS answers,
                [{{'confidence': sure, 'p_yes': sure}}] AS evidence
            FROM drawn WHERE kept""",
            seed=seed,
            id=case,
            again=repeat,
            answer=answer,
            sure=sure,
            kept=kept,
        )

    def coverage(self, source: str, truth: float, ends: str = "ci_low, ci_high") -> float:
        """An open end covers."""
        low, high = ends.split(", ")
        share: float = self.value(
            f"""SELECT avg((coalesce({low} <= $truth + 1e-9, true)
                AND coalesce({high} >= $truth - 1e-9, true))::INTEGER) FROM {source}""",
            truth=truth,
        )
        return share
