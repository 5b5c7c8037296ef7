"""One study of one run as its exhibits read it, and the part of it that the finding is about."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from db.database import IN_STUDY, Database
from runner.analysis.subject import Subject, literals, main_cohort, subjects
from runner.output import figures
from runner.output.document import listed
from runner.output.tables import RoundedCell, Row
from runner.report.source import Cell, QueryRows, StoreQueries
from specs.cases.case_file import GOLD, SETTLED

if TYPE_CHECKING:
    from runner.analysis.verdict import Verdict

STRATA = ("question", "label_set", "split")
MOST_QUESTIONS_DRAWN = 3
_SPLITS_BY_WEIGHT = ("test", "all", "dev")
_WHY_UNFAIR = {
    "doubtful": "were picked because an arm was unsure, so they are no fair sample",
    "disagreement": "were picked because arms disagreed, so they are no fair sample",
    "review": "are of the cases that were sent to review, so they are no fair sample",
    "suspect": "were checked only where the arms contradicted them, which flatters the arms",
}


@dataclass(frozen=True, slots=True)
class Focus:
    """One label set, split and cohort, since they are never pooled, and the first questions.

    It is chosen from the plan alone, never by how well anyone did.
    """

    label_set: str
    split: str
    cohort: str
    questions: list[str]

    def holds(self, row: Row) -> bool:
        return self.holds_in_any_cohort(row) and row.get("cohort", self.cohort) == self.cohort

    def holds_in_any_cohort(self, row: Row) -> bool:
        stratum = row["label_set"], row["split"]
        return row["question"] in self.questions and stratum == (self.label_set, self.split)


@dataclass(kw_only=True)
class ReportedStudy:
    source: StoreQueries
    plan: Row
    """Its row of `_study_plans`."""
    named: bool
    """Whether the run has other studies, so that words must say which this is."""
    brief: bool
    """Whether it is read for the terminal."""
    verdict: "Verdict | str | None" = None
    """A text is the reason why there is no verdict."""

    @property
    def run(self) -> str:
        return str(self.plan["run"])

    @property
    def name(self) -> str:
        return str(self.plan["study"])

    @property
    def where(self) -> str:
        return f" in {self.name}" if self.named else ""

    @property
    def of_positions(self) -> bool:
        return any(arm["kind"] == "player" for arm in self.plan["arms"])

    def description(self, of: str, name: str) -> str:
        every = self.plan["descriptions"] or ()
        return next(
            (each["text"] for each in every if (each["of"], each["name"]) == (of, name)), ""
        )

    @property
    def contenders(self) -> set[str]:
        return {row["arm"] for row in self.accuracy.rows} - self.saw_truth

    @property
    def can_retry(self) -> bool:
        """Whether calls failed that may be asked again, which those of a frozen test may not."""
        recorded = [arm["arm"] for arm in self.plan["arms"] if arm["kind"] == "recorded"]
        live = (row for row in self.arms.rows if row["arm"] not in recorded)
        failed = any(row["failed"] > row["raised"] for row in live)
        return failed and not self.plan["lock_hash"]

    @property
    def is_whole(self) -> bool:
        return not any(
            row["failed"] or row["decided"] < (row["planned"] or 0) for row in self.arms.rows
        )

    def rows(self, sql: str) -> list[Row]:
        return self.source.rows(sql)

    def view(self, name: str, *order: str) -> QueryRows:
        """The study's rows of a view, in the order of some columns and then of its arms."""
        found = self.source.query(f"FROM {name} WHERE {IN_STUDY} ORDER BY ALL")
        return self.in_order(found, *order)

    def in_order(self, found: QueryRows, *first: str) -> QueryRows:
        places = {
            key: {each[key]: place for place, each in enumerate(self.plan[f"{key}s"])}
            for key in ("question", "arm")
        }

        def place(row: Row, key: str) -> Any:
            if key in places:
                return places[key].get(row.get(key), len(places[key]))
            return row[key] or ""

        keys = (*first, "arm")
        return found.having(sorted(found.rows, key=lambda row: [place(row, key) for key in keys]))

    def labels(self, found: QueryRows, *strata: str) -> dict[str, Cell]:
        """The columns that say which row is which."""
        return {**found.varying(*strata), "arm": self.arm}

    def arm(self, row: Row) -> str:
        arm: str = row["arm"]
        return f"{arm} (saw the truth)" if arm in self.saw_truth else arm

    def time(self, column: str) -> Callable[[Row], RoundedCell]:
        """An arm's time. Only that of an arm with a model depends on the simulator's speed."""
        with_models = {row["arm"] for row in self.arms.rows if row["models"]}

        def cell(row: Row) -> RoundedCell:
            shown = self.source.time if row["arm"] in with_models else figures.milliseconds
            return shown(row[column])

        return cell

    @cached_property
    def subject(self) -> Subject:
        """The study as an analysis takes it. It must have decided a case."""
        return subjects(self.source.database, self.run, study=self.name)[0]

    @cached_property
    def arms(self) -> QueryRows:
        return self.view("arm_totals")

    @cached_property
    def saw_truth(self) -> set[str]:
        return {row["arm"] for row in self.arms.rows if row["saw_truth"]}

    @cached_property
    def accuracy(self) -> QueryRows:
        return self.view("accuracy_by_cohort", *STRATA, "cohort")

    @cached_property
    def commonest(self) -> dict[tuple[str, ...], Row]:
        """Each stratum's commonest `label`, with its `share` of the cases."""
        rows = self.rows(f"""
            SELECT question, label_set, split, cohort, first(label ORDER BY n DESC, label) AS label,
                max(n) / sum(n) AS share, count(*) AS labels
            FROM (
                SELECT question, label_set, split, cohort, label, count(*) AS n
                FROM _labelled_cases WHERE {IN_STUDY} AND NOT disputed GROUP BY ALL
            ) GROUP BY ALL""")
        return {stratum_of(row): row for row in rows}

    @cached_property
    def comparisons(self) -> QueryRows:
        found = self.view("comparisons", *STRATA, "cohort")
        return found.where(lambda row: not {row["arm_a"], row["arm_b"]} & self.saw_truth)

    @cached_property
    def unfair_sets(self) -> dict[str, str]:
        """A warning for each label set whose cases were picked by what the arms had said."""
        if not self.source.database.may_have_rows("labels"):
            return {}
        rows = self.rows(f"""
            SELECT label_set, max(picked) AS picked FROM _added_labels
            WHERE {IN_STUDY} AND picked IN ({literals(_WHY_UNFAIR)}) GROUP BY ALL ORDER BY ALL""")
        why = {row["label_set"]: _WHY_UNFAIR[row["picked"]] for row in rows}
        return {name: f"Labels of the set {name} {reason}." for name, reason in why.items()}

    @cached_property
    def focus(self) -> Focus:
        main = self.plan["main_question"]
        order = sorted(
            (each["question"] for each in self.plan["questions"]), key=lambda q: q != main
        )

        # The rows that a policy at work sent to review say nothing of its accuracy.
        rows = [
            row
            for row in self.accuracy.rows
            if not (row["label_set"] in self.unfair_sets and self.plan["purpose"])
        ]

        def weight(row: Row) -> tuple[bool, int, int, int, str, str]:
            split = (*_SPLITS_BY_WEIGHT, row["split"]).index(row["split"])
            place = (*order, row["question"]).index(row["question"])
            trust = (GOLD, SETTLED, row["label_set"]).index(row["label_set"])
            is_unfair = row["label_set"] in self.unfair_sets
            return is_unfair, split, trust, place, row["split"], row["label_set"]

        first = min(rows, key=weight, default={"label_set": "gold", "split": "all"})
        stratum = first["label_set"], first["split"]
        asked = {row["question"] for row in rows if (row["label_set"], row["split"]) == stratum}
        sizes = {row["cohort"]: 0 for row in self.accuracy.rows if row["split"] == first["split"]}
        for each in self.plan["strata"] or ():
            if each["cohort"] in sizes:
                sizes[each["cohort"]] += each["cases"]
        questions = [name for name in order if name in asked]
        return Focus(
            *stratum,
            cohort=main_cohort(sizes) if sizes else "all",
            questions=questions[: 1 if main in asked else MOST_QUESTIONS_DRAWN],
        )

    def focused(self) -> StoreQueries:
        focus = self.focus
        return self.source.given(label_set=focus.label_set, split=focus.split, cohort=focus.cohort)

    @property
    def focus_in_words(self) -> str:
        return ", ".join([listed(self.focus.questions), *self.qualifiers])

    @property
    def qualifiers(self) -> list[str]:
        said = []
        if self.focus.split != "all":
            said.append(f"on the {self.focus.split} split")
        if self.accuracy.varying("cohort"):
            said.append(f"in the {self.focus.cohort} cohort")
        if self.focus.label_set != "gold" or self.accuracy.varying("label_set"):
            said.append(f"against the {self.focus.label_set} labels")
        return said

    def about(self, question: str, rows: Sequence[Row]) -> list[Row]:
        return [row for row in rows if self.focus.holds(row) and row["question"] == question]

    def ranked(self, question: str) -> list[Row]:
        """The most accurate first, and none that saw the truth. Where arms decided different
        numbers of cases, a lucky few must not lead, so each counts as its interval's lower end.
        """
        rows = self.about(question, self.accuracy.rows)
        rows = [row for row in rows if row["n"] and row["arm"] not in self.saw_truth]
        score = "accuracy" if len({row["cases"] for row in rows}) == 1 else "ci_low"
        return sorted(rows, key=lambda row: (-row[score], -row["cases"], row["arm"]))


def stratum_of(row: Row) -> tuple[str, ...]:
    return tuple(row[key] for key in (*STRATA, "cohort"))


def studies_of(database: Database, run: str, *, brief: bool = True) -> list[ReportedStudy]:
    plans = database.rows("FROM _study_plans WHERE run = $run ORDER BY study", run=run)
    return [
        ReportedStudy(
            source=StoreQueries(database, {"run": run, "study": plan["study"]}),
            plan=plan,
            named=len(plans) > 1,
            brief=brief,
        )
        for plan in plans
    ]
