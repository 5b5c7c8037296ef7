"""Reads a study's scored decisions once, into the temporary table `answers`."""

from collections.abc import Collection
from dataclasses import dataclass

from db.schema import literal
from runner.analysis.parts import Parts
from runner.analysis.subject import BASIC_MEASURES, Subject, literals, require
from specs.cases.case_file import GOLD, SETTLED
from specs.errors import UserError, unknown


@dataclass(frozen=True, slots=True, kw_only=True)
class Answers:
    subject: Subject
    label_sets: dict[str, str]
    """The one that each question is scored on."""
    defaulted: tuple[str, ...]
    """Those of them that were taken, unasked, from among several."""
    present: dict[tuple[str, str], list[str]]
    """The measures that each arm has on each question, among the basic and the asked for."""

    def arms_of(self, question: str) -> list[str]:
        return [arm for arm in self.subject.arms if (arm, question) in self.present]

    def usual_measure(self, arm: str, question: str) -> str | None:
        """What the arm's gate would compare, or else whichever measure it has."""
        is_noul = self.subject.questions[question] == "noul"
        own = self.subject.arms[arm].spec.get("measure")
        preferred = [own, "probability" if is_noul else None, *BASIC_MEASURES]
        return next((name for name in preferred if name in self.present[arm, question]), None)

    def no_such_measure(self, measure: str) -> UserError:
        rows = self.subject.rows(
            f"SELECT DISTINCT measure FROM _measured WHERE {self.subject.where} ORDER BY ALL"
        )
        if measure in (names := [row["measure"] for row in rows]) or measure in BASIC_MEASURES:
            return UserError(
                f"no {measure} was recorded: the measures are {', '.join(names) or '-'}"
            )
        return unknown("measure", measure, names)


def value_of(measure: str) -> str:
    return measure if measure in BASIC_MEASURES else f"measures[{literal(measure)}]"


def read_answers(
    subject: Subject,
    *,
    label_set: str | None = None,
    measures: Collection[str | None] = (),
    parts: Parts | None = None,
    costs: bool = False,
) -> Answers:
    """With `parts`, the table's `split` is the part, which may be a seeded half. `costs` adds
    what each decision took in money and time.
    """
    own = [arm.spec.get("measure") for arm in subject.arms.values()]
    named = [name for name in dict.fromkeys((*measures, *own)) if name]
    further = [name for name in named if name not in BASIC_MEASURES]
    chosen, defaulted = _label_sets(subject, label_set)
    pairs = " OR ".join(
        f"(question = {literal(question)} AND label_set = {literal(name)})"
        for question, name in chosen.items()
    )
    unused = ["split"]
    unused += [] if further else ["measures"]
    unused += [] if costs else ["cost_usd", "time_ms", "by_person", "person_ms"]
    if not costs and "noul" not in subject.questions.values():
        unused += ["kind", "label", "p_yes"]
    # The planner cannot count what unnest gives, and would hash the decisions, not the cases.
    subject.rows("SET disabled_optimizers = 'build_side_probe_side'")
    subject.rows(f"""
        CREATE OR REPLACE TEMP TABLE answers AS
        SELECT s.* EXCLUDE ({", ".join(unused)}), {parts.column if parts else "split"} AS split
        FROM _scored s {parts.join if parts else ""}
        WHERE {subject.where} AND ({pairs or "false"})""")
    subject.rows("RESET disabled_optimizers")
    names = [*BASIC_MEASURES, *further]
    counts = ", ".join(f"count({value_of(name)})" for name in names)
    present = {
        (row["arm"], row["question"]): [n for n, has in zip(names, row["has"], strict=True) if has]
        for row in subject.rows(
            f"SELECT arm, question, [{counts}] AS has FROM answers GROUP BY ALL"
        )
    }
    answered = {question for _, question in present}
    return Answers(
        subject=subject,
        label_sets={question: name for question, name in chosen.items() if question in answered},
        defaulted=tuple(dict.fromkeys(defaulted)),
        present=present,
    )


def _label_sets(subject: Subject, wanted: str | None) -> tuple[dict[str, str], list[str]]:
    rows = subject.rows(f"""
        SELECT question, label_set FROM labels
        WHERE run = $run AND study = $study AND question IN ({literals(subject.questions)})
        GROUP BY question, label_set
        ORDER BY label_set <> '{GOLD}', label_set <> '{SETTLED}', count(*) DESC, label_set""")
    require("label set", [wanted], [row["label_set"] for row in rows])
    chosen, defaulted = {}, []
    for question in subject.questions:
        names = [row["label_set"] for row in rows if row["question"] == question]
        if wanted in names or (names and not wanted):
            chosen[question] = wanted or names[0]
        if len(names) > 1 and not wanted:
            defaulted.append(names[0])
    return chosen, defaulted
