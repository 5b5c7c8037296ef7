"""What an analysis is about: a study of a run, its arms, and one of its cohorts or all of them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import singledispatch
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import orjson

from db.database import Database
from db.schema import literal
from runner.output.commands import command_line
from runner.output.display import Displayable
from runner.output.document import Section
from runner.output.tables import Row
from runner.runs.names import RunFacts, find_run
from specs.errors import UserError, unknown
from specs.tables.cells import fold

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Value = TypeVar("Value", bound="DataclassInstance")

BASIC_MEASURES = ("confidence", "probability")
REAL_TRAFFIC = "consecutive"
"""The cohort that stands for live traffic, where a study has one of this name."""
HELD_OUT = ("test", "held-out", "held_out", "heldout", "holdout")
_FOR_CHOOSING = ("dev", "development", "validation", "val", "calibration", "tune", "train")
_FOR_SCORING = (*HELD_OUT, "dev", "validation", "val")


@dataclass(frozen=True, slots=True, kw_only=True)
class FigureScope:
    """What a figure is of. None of these is ever pooled."""

    study: str
    question: str
    label_set: str
    split: str
    cohort: str


@dataclass(frozen=True, slots=True, kw_only=True)
class AboutTheRun:
    """What a reader of any result must know of its run."""

    run: str
    study: str
    status: str
    simulated: bool
    time_scale: float
    questions: tuple[str, ...]
    cohorts: tuple[str, ...]
    saw_truth: tuple[str, ...]
    people: tuple[str, ...]
    of_positions: bool
    store: Path

    def command(self, *arguments: str) -> str:
        """A command line that reads this store."""
        return command_line(*arguments, store=self.store)


@dataclass(frozen=True, kw_only=True, repr=False)
class Analysis(Displayable):
    """What the result of every analysis has."""

    studies: list[AboutTheRun]

    def written_as(self, output_format: str) -> Section:
        return section_of(self, output_format)

    def summary(self) -> Section:
        return self.written_as("table")

    @property
    def about(self) -> AboutTheRun:
        return self.studies[0]

    @property
    def run(self) -> str:
        return self.about.run

    @property
    def simulated(self) -> bool:
        return any(each.simulated for each in self.studies)


@singledispatch
def section_of(found: Analysis, output_format: str) -> Section:
    """A result's tables and words. Each module of report/commands registers those of one type."""
    raise NotImplementedError


Found = TypeVar("Found", bound=Analysis)


def together(results: Sequence[Found]) -> Found:
    """One result for several studies, with their lists joined and the first's other fields."""
    lists = [name for name, value in vars(results[0]).items() if isinstance(value, list)]
    joined: dict[str, Any] = {
        name: [row for each in results for row in getattr(each, name)] for name in lists
    }
    return replace(results[0], **joined)


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredArm:
    name: str
    kind: str | None
    model: str | None
    saw_truth: bool
    spec: Row
    hashes: dict[str, str]

    @property
    def is_a_policy(self) -> bool:
        """Whether it has stages or thresholds of its own already, and so is only tested whole."""
        return self.kind in ("route", "shipped")

    @property
    def is_logged(self) -> bool:
        """Whether its answers were given elsewhere, at the times of their cases."""
        return self.kind in ("imported", "current", "recorded")

    @property
    def is_sampled(self) -> bool:
        """Whether it answers only some cases by design, so that it lacks none."""
        return self.kind in ("person", "current")

    @property
    def thresholds(self) -> dict[str, float]:
        """The thresholds that its table in the study file gives by key."""
        declared = self.spec.get("threshold")
        return dict(declared) if isinstance(declared, dict) else {}


@dataclass(frozen=True, slots=True, kw_only=True)
class Subject:
    database: Database
    run_row: RunFacts
    plan: Row
    """The study's row of `_study_plans`."""
    arms: dict[str, StoredArm]
    questions: dict[str, str]
    """Each question's kind, the main one first."""
    cohorts: dict[str, int]
    """The cases of each cohort that it covers."""

    @property
    def run(self) -> str:
        return self.run_row.run

    @property
    def study(self) -> str:
        return str(self.plan["study"])

    @property
    def options(self) -> dict[str, list[str] | None]:
        """Each question's labels. None where they are open."""
        return {each["question"]: each["options"] for each in self.plan["questions"]}

    @property
    def about(self) -> AboutTheRun:
        arms = self.arms.values()
        return AboutTheRun(
            run=self.run,
            study=self.study,
            status=self.run_row.status,
            simulated=bool(self.run_row.simulated),
            time_scale=self.run_row.time_scale or 1,
            questions=tuple(self.questions),
            cohorts=tuple(self.cohorts),
            saw_truth=tuple(arm.name for arm in arms if arm.saw_truth),
            people=tuple(arm.name for arm in arms if arm.kind == "person"),
            of_positions=any(arm.kind == "player" for arm in arms),
            store=self.database.data_folder.parent,
        )

    @property
    def is_imported(self) -> bool:
        return all(arm.kind == "imported" for arm in self.arms.values())

    @property
    def cohort(self) -> str:
        """The one cohort of a subject that `by_cohort` or `of_cohort` gave."""
        [name] = self.cohorts
        return name

    def of_cohort(self, name: str) -> "Subject":
        return replace(self, cohorts={name: self.cohorts[name]})

    def by_cohort(self) -> list["Subject"]:
        return [self.of_cohort(name) for name in self.cohorts]

    @property
    def in_cohorts(self) -> str:
        return f"run = $run AND study = $study AND cohort IN ({literals(self.cohorts)})"

    @property
    def where(self) -> str:
        return (
            f"{self.in_cohorts} AND arm IN ({literals(self.arms)}) "
            f"AND question IN ({literals(self.questions)})"
        )

    def rows(self, sql: str, /, **parameters: object) -> list[Row]:
        return self.database.rows(sql, run=self.run, study=self.study, **parameters)

    def keep_decisions(self, table: str, query: str) -> None:
        """Make a temporary table from a query that joins decisions to their cases."""
        # The planner cannot count what unnest gives, and would hash the decisions, not the cases.
        self.rows("SET disabled_optimizers = 'build_side_probe_side'")
        self.rows(f"CREATE OR REPLACE TEMP TABLE {table} AS {query}")
        self.rows("RESET disabled_optimizers")

    def arm(self, name: str) -> StoredArm:
        if name not in self.arms:
            raise unknown("arm", name, self.arms)
        return self.arms[name]

    def version(self, model: str | None) -> str | None:
        """The ids that a model's name, or several joined by +, stood for in this run."""
        models = orjson.loads(self.run_row.models or "{}")
        names = (model or "").split("+")
        if all(name in models for name in names):
            return "+".join(sorted({models[name]["id"] for name in names}))
        return None


def main_cohort(cohorts: Mapping[str, int]) -> str:
    """Real traffic if there is any, else the largest. No result has a say in it."""
    return min(cohorts, key=lambda name: (name != REAL_TRAFFIC, -cohorts[name], name))


def subjects(
    database: Database,
    run: str | None,
    *,
    study: str | None = None,
    arms: Collection[str] = (),
    question: str | None = None,
    cohort: str | None = None,
) -> list[Subject]:
    """The run's studies, narrowed to those that have any of `arms`, the question and the cohort."""
    run_row = find_run(database, run)
    name = run_row.run
    arm_rows = database.rows(
        "FROM study_arms WHERE run = $run AND NOT judge ORDER BY study, arm", run=name
    )
    if not arm_rows:
        raise UserError(
            f"run {name!r} has no labelled cases: use a run of `runner eval` or `runner import "
            "results`, or make one from its games with `runner eval --positions RUN`"
        )
    plans = database.rows("FROM _study_plans WHERE run = $run ORDER BY study", run=name)
    cohort_rows = database.rows(
        "SELECT study, cohort, count(*) AS cases FROM _cases WHERE run = $run GROUP BY ALL "
        "ORDER BY cohort",
        run=name,
    )
    if not cohort_rows:
        resume = command_line("resume", name, store=database.data_folder.parent)
        raise UserError(f"run {name!r} has decided no case yet: go on with `{resume}`")
    require("study", [study], [row["study"] for row in arm_rows])
    arm_rows = [row for row in arm_rows if study in (None, row["study"])]
    require("arm", arms, [row["arm"] for row in arm_rows])
    require("question", [question], [each for plan in plans for each in _kinds(plan)])
    cohorts = [row["cohort"] for row in cohort_rows]
    cohort = fold(cohort) if cohort and cohort not in cohorts else cohort
    require("cohort", [cohort], cohorts)
    found = [
        Subject(
            database=database,
            run_row=run_row,
            plan=plan,
            arms={
                row["arm"]: _arm(row)
                for row in arm_rows
                if row["study"] == plan["study"] and (not arms or row["arm"] in arms)
            },
            questions={
                each: kind for each, kind in _kinds(plan).items() if question in (None, each)
            },
            cohorts={
                row["cohort"]: row["cases"]
                for row in cohort_rows
                if row["study"] == plan["study"] and cohort in (None, row["cohort"])
            },
        )
        for plan in plans
    ]
    if usable := [each for each in found if each.arms and each.questions and each.cohorts]:
        return usable
    raise UserError(f"no study of run {name!r} has those arms, that question and that cohort")


@dataclass(frozen=True, slots=True)
class ChoosingAndScoringSplits:
    choose: str
    score: str

    @property
    def same_cases(self) -> bool:
        return self.choose == self.score


def parts_of(
    subject: Subject, *, choose: str | None = None, score: str | None = None
) -> ChoosingAndScoringSplits:
    """In a run with one split, both parts are that split."""
    rows = subject.rows(f"SELECT DISTINCT split FROM _cases WHERE {subject.in_cohorts}")
    splits = sorted(row["split"] for row in rows)
    choose, score = (name and (name if name in splits else fold(name)) for name in (choose, score))
    require("split", (choose, score), splits)
    if len(splits) < 2:
        [split] = splits
        return ChoosingAndScoringSplits(split, split)
    free = [name for name in splits if name != score]
    untouched = [name for name in free if name not in _FOR_SCORING] or free
    choose = choose or next((name for name in _FOR_CHOOSING if name in free), untouched[0])
    free = [name for name in splits if name != choose]
    return ChoosingAndScoringSplits(
        choose, score or next((name for name in _FOR_SCORING if name in free), free[-1])
    )


def only(found: Sequence[Subject]) -> Subject:
    if len(found) > 1:
        studies = ", ".join(each.study for each in found)
        raise UserError(f"the run has several studies: name one of {studies} with --study")
    return found[0]


def _kinds(plan: Row) -> dict[str, str]:
    """Each question's kind, the main one first."""
    asked = sorted(plan["questions"], key=lambda each: each["question"] != plan["main_question"])
    return {each["question"]: each["kind"] for each in asked}


def _arm(row: Row) -> StoredArm:
    spec = orjson.loads(row["spec"] or "{}") or {}
    return typed(StoredArm, row, name=row["arm"], spec=spec, hashes=row["hashes"] or {})


def require(what: str, names: Collection[str | None], known: Sequence[str]) -> None:
    for name in names:
        if name and name not in known:
            raise unknown(what, name, dict.fromkeys(known))


def typed(shape: type[Value], row: Mapping[str, Any], /, **more: object) -> Value:
    """A dataclass from the columns of a row that it has fields for."""
    given = {**row, **more}
    return shape(**{each.name: given[each.name] for each in fields(shape) if each.name in given})


def literals(names: Collection[str]) -> str:
    return ", ".join(map(literal, names)) or "NULL"
