"""What an analysis is about: a study of a run, its arms, and how its cases are split."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import orjson

from db.database import Database
from db.schema import literal
from runner.output import figures
from runner.output.tables import Shown, Table
from runner.runs.records import find_run
from specs.errors import UserError, unknown
from specs.tables.tabular import fold

Row: TypeAlias = dict[str, Any]

SIGNIFICANCE = 0.05
BASIC_MEASURES = ("confidence", "probability")
MOST_ROWS = 40

_FOR_CHOOSING = ("dev", "development", "validation", "val", "calibration", "tune", "train")
_HELD_OUT = ("test", "held-out", "held_out", "heldout", "holdout")
_FOR_SCORING = (*_HELD_OUT, "dev", "validation", "val")


@dataclass(slots=True)
class Findings:
    """What a command prints. Rows under one title make one table."""

    rows: dict[str, list[Row]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add(self, title: str, row: Row) -> None:
        self.rows.setdefault(title, []).append(row)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def shorten(self, column: str, kept: Collection[Any], note: str) -> None:
        """Past a screenful, keep only these values of a column."""
        shown = {
            title: [row for row in rows if column not in row or row[column] in kept]
            for title, rows in self.rows.items()
        }
        if sum(map(len, self.rows.values())) > MOST_ROWS and shown != self.rows:
            self.rows = {title: rows for title, rows in shown.items() if rows}
            self.note(note)

    def tables(self, *, for_people: bool) -> list[Table]:
        """People are spared the columns that say nothing."""
        tables = []
        for title, rows in self.rows.items():
            idle = [name for name in rows[0] if for_people and self._is_idle(name, rows)]
            kept = [{name: row[name] for name in row if name not in idle} for row in rows]
            tables.append(Table.of(title, kept))
        return tables

    def _is_idle(self, column: str, rows: Sequence[Row]) -> bool:
        if column in ("study", "question", "label_set"):
            every = (row for table in self.rows.values() for row in table if column in row)
            return len({row[column] for row in every}) == 1
        if column == "split":
            return all(row[column] == "all" for row in rows)
        return column in ("unresolved", "note") and not any(row[column] for row in rows)


@dataclass(frozen=True, slots=True)
class Arm:
    name: str
    kind: str | None
    model: str | None
    saw_truth: bool
    spec: Row
    hashes: dict[str, str]

    @property
    def thresholds(self) -> dict[str, float]:
        """Those that its table in the study file gives by key."""
        declared = self.spec.get("threshold")
        return dict(declared) if isinstance(declared, dict) else {}

    @property
    def shown(self) -> str:
        return self.name + " (saw the truth)" * self.saw_truth


@dataclass(frozen=True, slots=True)
class Subject:
    database: Database
    run_row: Row
    study: str
    arms: dict[str, Arm]
    questions: dict[str, str]
    """Each question's kind."""

    @property
    def run(self) -> str:
        return str(self.run_row["run"])

    @property
    def simulated(self) -> bool:
        return bool(self.run_row["simulated"])

    @property
    def where(self) -> str:
        return (
            f"run = $run AND study = $study AND arm IN ({literals(self.arms)}) "
            f"AND question IN ({literals(self.questions)})"
        )

    def rows(self, sql: str, /, **parameters: Any) -> list[Row]:
        return self.database.rows(sql, run=self.run, study=self.study, **parameters)

    def arm(self, name: str) -> Arm:
        if name not in self.arms:
            raise unknown("arm", name, self.arms)
        return self.arms[name]

    def version(self, model: str | None) -> str | None:
        """The ids that a model's name, or several joined by +, stood for in this run."""
        models = orjson.loads(self.run_row["models"] or "{}")
        names = (model or "").split("+")
        if all(name in models for name in names):
            return "+".join(sorted({models[name]["id"] for name in names}))
        return None


def subjects(
    database: Database,
    run: str | None,
    study: str | None = None,
    arms: Collection[str] = (),
    question: str | None = None,
) -> list[Subject]:
    """The run's studies, narrowed to those that have any of `arms` and the question."""
    run_row = find_run(database, run)
    name = run_row["run"]
    arm_rows = database.rows(
        "FROM study_arms WHERE run = $run AND NOT judge ORDER BY study, arm", run=name
    )
    if not arm_rows:
        raise UserError(
            f"run {name!r} has no labelled cases: use a run of `runner eval` or `runner import "
            "results`, or make one from its games with `runner eval --positions RUN`"
        )
    question_rows = database.rows("FROM study_questions WHERE run = $run", run=name)
    _require("study", [study] if study else [], [row["study"] for row in arm_rows])
    arm_rows = [row for row in arm_rows if study in (None, row["study"])]
    _require("arm", arms, [row["arm"] for row in arm_rows])
    _require("question", [question] if question else [], [row["question"] for row in question_rows])
    found = [
        Subject(
            database,
            run_row,
            each,
            {
                row["arm"]: _arm(row)
                for row in arm_rows
                if row["study"] == each and (not arms or row["arm"] in arms)
            },
            {
                row["question"]: row["kind"]
                for row in question_rows
                if row["study"] == each and question in (None, row["question"])
            },
        )
        for each in dict.fromkeys(row["study"] for row in arm_rows)
    ]
    if usable := [each for each in found if each.arms and each.questions]:
        return usable
    raise UserError(f"no study of run {name!r} has both those arms and that question")


def _arm(row: Row) -> Arm:
    spec = orjson.loads(row["spec"] or "{}") or {}
    return Arm(row["arm"], row["kind"], row["model"], row["saw_truth"], spec, row["hashes"] or {})


def _require(what: str, names: Collection[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            raise unknown(what, name, dict.fromkeys(known))


@dataclass(frozen=True, slots=True)
class Parts:
    """The cases to choose on, and those to score the choice on."""

    choose: str
    score: str
    seed: int | None = None
    """Set where the two are seeded halves."""
    halved: str = "all"
    """The one split that they are halves of."""

    @property
    def same_cases(self) -> bool:
        return self.choose == self.score

    @property
    def join(self) -> str:
        """What a query over cases needs for `column`."""
        if self.seed is None:
            return ""
        return f"JOIN halves($run, {self.seed}) USING (study, case_id)"

    @property
    def column(self) -> str:
        return "split" if self.seed is None else "half"

    def name(self, part: str) -> str:
        whole = f" of {self.halved}" * (self.halved != "all")
        return part if self.seed is None else f"{part} half{whole}, seed {self.seed}"

    def describe(self) -> str:
        if self.seed is not None:
            has = "no splits" if self.halved == "all" else f"only the {self.halved} split"
            how = (
                f"The run has {has}, so its cases were halved with seed {self.seed}, groups "
                "kept together: chosen on the dev half, and scored on the test half."
            )
        elif self.same_cases:
            how = f"Chosen and scored on the same cases ({self.choose}), so the score flatters."
        else:
            how = f"Chosen on the {self.choose} split, and scored on the {self.score} split."
        return " ".join([how, *self.warnings()])

    def warnings(self) -> list[str]:
        choose, score = (self.choose, self.score) if self.seed is None else (self.halved,) * 2
        warnings = []
        if choose in _HELD_OUT:
            warnings.append(
                f"Warning: choosing on the {choose} split uses it up, so confirm the choice on "
                "new cases."
            )
        if "train" in (choose, score):
            warnings.append("Warning: the train split flatters any arm that learnt from it.")
        return warnings


def parts_of(subject: Subject, choose: str | None, score: str | None, seed: int) -> Parts:
    rows = subject.rows("SELECT DISTINCT split FROM _cases WHERE run = $run AND study = $study")
    splits = sorted(row["split"] for row in rows)
    choose, score = (name and (name if name in splits else fold(name)) for name in (choose, score))
    _require("split", [name for name in (choose, score) if name], splits)
    if len(splits) < 2:
        return Parts(*splits * 2) if choose or score else Parts("dev", "test", seed, *splits)
    free = [name for name in splits if name != score]
    untouched = [name for name in free if name not in _FOR_SCORING] or free
    choose = choose or next((name for name in _FOR_CHOOSING if name in free), untouched[0])
    free = [name for name in splits if name != choose]
    return Parts(choose, score or next((name for name in _FOR_SCORING if name in free), free[-1]))


def intervals(
    database: Database, counts: Sequence[tuple[float, int]], decimals: int = 0
) -> list[Shown]:
    """The exact interval of each k of n."""
    rows = database.rows(
        "SELECT cp_lower(k, n) AS low, cp_upper(k, n) AS high FROM "
        "(SELECT unnest($k::DOUBLE[]) AS k, unnest($n::BIGINT[]) AS n)",
        k=[float(k) for k, _ in counts],
        n=[n for _, n in counts],
    )
    return [figures.interval(row["low"], row["high"], decimals) for row in rows]


def mcnemar(database: Database, discordant: Sequence[tuple[int, int]]) -> list[float]:
    rows = database.rows(
        "SELECT coalesce(binom_test(a, a + b, 0.5), 1) AS p FROM "
        "(SELECT unnest($a::BIGINT[]) AS a, unnest($b::BIGINT[]) AS b)",
        a=[a for a, _ in discordant],
        b=[b for _, b in discordant],
    )
    return [float(row["p"]) for row in rows]


def literals(names: Collection[str]) -> str:
    return ", ".join(map(literal, names)) or "NULL"


def rounded(value: float | None, decimals: int = 3) -> Shown:
    return Shown(value, "-" if value is None else f"{value:,.{decimals}f}")
