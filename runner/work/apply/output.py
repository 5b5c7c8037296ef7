"""Writes the user's table again, with the answers beside it."""

import math
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from db.database import Database
from runner.output.saving import check_output, free_names, write_beside
from runner.work.apply.request import ApplyRequest
from runner.work.apply.rows import Texts
from specs.errors import UserError

COLUMNS = {"answer": str, "probability": float, "outcome": str, "reason": str, "decided_by": str}


class RowAnswer(NamedTuple):
    """One question's new cells, in the order of `COLUMNS`."""

    answer: str | None
    probability: float | None
    outcome: str
    reason: str | None
    decided_by: str | None


_UNDECIDED = RowAnswer(None, None, outcome="review", reason="error", decided_by=None)


class Output:
    def __init__(self, request: ApplyRequest, texts: Texts, questions: Sequence[str]) -> None:
        self.path = Path(request.output) if request.output else None
        self.review_path = Path(request.review_output) if request.review_output else None
        self.paths = list(filter(None, (self.path, self.review_path)))
        self._texts, self._questions = texts, questions
        prefixes = [f"{name}_" for name in questions] if len(questions) > 1 else [""]
        wanted = [(prefix + name, kind) for prefix in prefixes for name, kind in COLUMNS.items()]
        names = free_names(texts.file.rows.columns, [name for name, _ in wanted])
        self.columns: dict[str, type] = {
            name: kind for name, (_, kind) in zip(names, wanted, strict=True)
        }
        self.renamed = {was: now for (was, _), now in zip(wanted, names, strict=True) if was != now}

    def check(self) -> None:
        if self.path and self.path == self.review_path:
            raise UserError("--output and --review-output name one file: give each its own")
        for path in self.paths:
            check_output(path, self._texts.file.rows)

    def read(self, database: Database, run: str, study: str) -> "RowAnswers":
        answered = RowAnswers(self._texts, self._questions)
        for place, question, probability, *words in database.stream(
            """SELECT position, question, probability, answer, NULL, outcome, reason, decided_by
            FROM _applied WHERE run = $run AND study = $study""",
            run=run,
            study=study,
        ):
            answered.add(place, question, probability, RowAnswer(*words))
        return answered

    def write(self, answered: "RowAnswers") -> None:
        rows = self._texts.file.rows
        if self.path:
            every = ((number, cells_of(answers)) for number, answers in answered.by_row())
            write_beside(self.path, rows, self.columns, every, otherwise=[None] * len(self.columns))
        if self.review_path:
            for_review = (
                (number, cells_of(answers))
                for number, answers in answered.by_row()
                if any(each.outcome == "review" for each in answers)
            )
            write_beside(self.review_path, rows, self.columns, for_review)


class RowAnswers:
    """Each row's answers, in order. Most texts share their words, so those are held once."""

    def __init__(self, texts: Texts, questions: Sequence[str]) -> None:
        self._texts = texts
        self._words: dict[RowAnswer, int] = {_UNDECIDED: 0}
        self._numbers = {name: array("I", bytes(4 * len(texts))) for name in questions}
        self._probabilities = {name: array("d", [math.nan]) * len(texts) for name in questions}

    def add(self, place: int, question: str, probability: float | None, words: RowAnswer) -> None:
        """`words` are the answer without its probability."""
        self._numbers[question][place] = self._words.setdefault(words, len(self._words))
        if probability is not None:
            self._probabilities[question][place] = probability

    def __iter__(self) -> Iterator[list[RowAnswer]]:
        known = list(self._words)
        for place in self._texts.text_of_row:
            answers = []
            for question, numbers in self._numbers.items():
                answer, _, outcome, reason, decided_by = known[numbers[place]]
                stored = self._probabilities[question][place]
                probability = None if math.isnan(stored) else stored
                answers.append(RowAnswer(answer, probability, outcome, reason, decided_by))
            yield answers

    def by_row(self) -> Iterator[tuple[int, list[RowAnswer]]]:
        """Each row's answers, with its number in the user's table."""
        return zip((record.row for record in self._texts.file), self, strict=True)


def cells_of(answers: Sequence[RowAnswer]) -> list[Any]:
    return [cell for answer in answers for cell in answer]
