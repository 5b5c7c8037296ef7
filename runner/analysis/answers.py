"""Reads a study's scored decisions once, into the temporary table `answers`."""

from collections.abc import Collection
from dataclasses import dataclass

from db.schema import literal
from runner.analysis.label_sets import label_sets_used
from runner.analysis.subject import BASIC_MEASURES, Subject
from specs.errors import UserError, unknown


@dataclass(frozen=True, slots=True, kw_only=True)
class ScoredAnswers:
    subject: Subject
    label_sets: dict[str, str]
    """The label set that each question is scored on."""
    defaulted: tuple[str, ...]
    """The label sets that were taken, unasked, from among several."""
    present: dict[tuple[str, str], list[str]]
    """The measures that each arm has on each question, among the basic and the asked for."""

    def measure_of(self, arm: str, question: str, wanted: str | None) -> str | None:
        """The one that is wanted, or else its usual one. None if it did not record that."""
        present = self.present[arm, question]
        name = wanted or usual_measure(self.subject, arm, question, present)
        return name if name in present else None


def usual_measure(
    subject: Subject, arm: str, question: str, present: Collection[str]
) -> str | None:
    """What the arm's gate would compare, or else whichever measure it has."""
    is_noul = subject.questions[question] == "noul"
    own = subject.arms[arm].spec.get("measure")
    preferred = [own, "probability" if is_noul else None, *BASIC_MEASURES]
    return next((name for name in preferred if name in present), None)


def no_such_measure(subject: Subject, measure: str) -> UserError:
    rows = subject.rows(
        f"SELECT DISTINCT measure FROM _measured WHERE {subject.where} ORDER BY ALL"
    )
    if measure in (names := [row["measure"] for row in rows]) or measure in BASIC_MEASURES:
        return UserError(f"no {measure} was recorded: the measures are {', '.join(names) or '-'}")
    return unknown("measure", measure, names)


def value_of(measure: str) -> str:
    return measure if measure in BASIC_MEASURES else f"measures[{literal(measure)}]"


def read_answers(
    subject: Subject,
    *,
    label_set: str | None = None,
    measures: Collection[str | None] = (),
) -> ScoredAnswers:
    own = [arm.spec.get("measure") for arm in subject.arms.values()]
    named = [name for name in dict.fromkeys((*measures, *own)) if name]
    further = [name for name in named if name not in BASIC_MEASURES]
    used = label_sets_used(subject, label_set)
    chosen = {question: each.name for question, each in used.items()}
    pairs = " OR ".join(
        f"(question = {literal(question)} AND label_set = {literal(name)})"
        for question, name in chosen.items()
    )
    unused = ["cost_usd", "time_ms", "by_person", "person_ms", "slices"]
    unused += [] if further else ["measures"]
    unused += [] if "noul" in subject.questions.values() else ["kind", "label", "p_yes"]
    subject.keep_decisions(
        "answers",
        f"""SELECT * EXCLUDE ({", ".join(unused)}) FROM _scored
        WHERE {subject.where} AND ({pairs or "false"})""",
    )
    names = [*BASIC_MEASURES, *further]
    counts = ", ".join(f"count({value_of(name)})" for name in names)
    present = {
        (row["arm"], row["question"]): [n for n, has in zip(names, row["has"], strict=True) if has]
        for row in subject.rows(
            f"SELECT arm, question, [{counts}] AS has FROM answers GROUP BY ALL"
        )
    }
    answered = {question for _, question in present}
    return ScoredAnswers(
        subject=subject,
        label_sets={question: name for question, name in chosen.items() if question in answered},
        defaulted=tuple(
            dict.fromkeys(each.name for each in used.values() if each.is_one_of_several)
        ),
        present=present,
    )
