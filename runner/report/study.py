"""One study as the report reads it, and the part of it that the finding is about."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from runner.analysis.study_results import Results
from runner.report.document import listed
from runner.report.source import Found, Row, Source

STRATA = ("question", "label_set", "split")
MOST_QUESTIONS_DRAWN = 3
_SPLITS_BY_WEIGHT = ("test", "all", "dev")


@dataclass(frozen=True, slots=True)
class Study:
    """The focus is one label set and split, since they are never pooled, and the first questions.

    It is chosen from the plan alone, never by how well anyone did.
    """

    source: Source
    results: Results
    accuracy: Found
    arms: Found
    label_set: str
    split: str
    questions: list[str]

    @classmethod
    def read(cls, source: Source, results: Results) -> Self:
        accuracy = source.query("FROM accuracy WHERE run = $run AND study = $study")
        arms = source.query("FROM arm_totals WHERE run = $run AND study = $study ORDER BY arm")
        order = [each["question"] for each in results.plan["questions"]]
        scored = [row for row in accuracy.rows if row["n"]]

        def weight(row: Row) -> tuple[int, bool, int, str, str]:
            split = (*_SPLITS_BY_WEIGHT, row["split"]).index(row["split"])
            place = (*order, row["question"]).index(row["question"])
            return split, row["label_set"] != "gold", place, row["split"], row["label_set"]

        first = min(scored, key=weight, default={"label_set": "gold", "split": "all"})
        asked = {
            row["question"]
            for row in scored
            if (row["label_set"], row["split"]) == (first["label_set"], first["split"])
        }
        questions = [name for name in order if name in asked][:MOST_QUESTIONS_DRAWN]
        arms = _in_arm_order(results, arms)
        return cls(source, results, accuracy, arms, first["label_set"], first["split"], questions)

    @property
    def of_positions(self) -> bool:
        return any(arm["kind"] == "player" for arm in self.results.plan["arms"])

    @property
    def is_partial(self) -> bool:
        return any(row["n"] and not self.in_focus(row) for row in self.accuracy.rows)

    @property
    def focus_in_words(self) -> str:
        return ", ".join([listed(self.questions), *self.qualifiers])

    @property
    def qualifiers(self) -> list[str]:
        judged = self.label_set != "gold" or self.accuracy.varying("label_set")
        return [
            *([f"on the {self.split} split"] if self.split != "all" else []),
            *([f"against the {self.label_set} labels"] if judged else []),
        ]

    def in_focus(self, row: Row) -> bool:
        return row["question"] in self.questions and (row["label_set"], row["split"]) == (
            self.label_set,
            self.split,
        )

    def about(self, question: str, rows: Sequence[Row]) -> list[Row]:
        return [row for row in rows if self.in_focus(row) and row["question"] == question]

    def ranked(self, question: str) -> list[Row]:
        """The most accurate first, and none that saw the truth."""
        rows = self.about(question, self.accuracy.rows)
        return sorted(
            (row for row in rows if row["n"] and not row["saw_truth"]),
            key=lambda row: (-row["accuracy"], -row["cases"], row["arm"]),
        )

    def focused(self) -> Source:
        return self.source.given(label_set=self.label_set, split=self.split)

    def name(self, row: Row) -> str:
        arm: str = row["arm"]
        return f"{arm} (saw the truth)" if arm in self.results.saw_truth else arm

    def in_arm_order(self, found: Found, *first: str) -> Found:
        return _in_arm_order(self.results, found, *first)


def _in_arm_order(results: Results, found: Found, *first: str) -> Found:
    arms = {each["arm"]: place for place, each in enumerate(results.plan["arms"])}
    questions = {each["question"]: place for place, each in enumerate(results.plan["questions"])}

    def place(row: Row) -> list[Any]:
        strata = [questions.get(row[key], 0) if key == "question" else row[key] for key in first]
        return [*strata, arms.get(row["arm"], len(arms))]

    rows = sorted(found.rows, key=place)
    return Found(found.sql, rows)
