"""What a routing policy would have done, from the decisions that its arms recorded."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from db.schema import literal
from policy.routes import Route, Stage
from runner.analysis.answers import Answers, value_of
from runner.analysis.subject import Findings, Row, literals
from specs.errors import UserError

Sums: TypeAlias = Mapping[str, float]
"""Over some decisions: `n`, and each of `_SUMMED` for each arm, by the arm's number."""

_SUMMED = ("correct", "missed", "held", "cost", "time", "person")


@dataclass(frozen=True, slots=True)
class People:
    arms: Collection[str] = ()
    """Arms that count as a person, besides those recorded as one."""
    hourly_usd: float | None = None
    """Replaces the recorded cost of their time."""


class Board:
    """One question's decisions side by side, in the table `board`: a row per case and repeat that
    all of the arms decided, and numbered columns for each arm.
    """

    def __init__(
        self,
        answers: Answers,
        question: str,
        measures: Mapping[str, Sequence[str]],
        people: People,
        findings: Findings,
    ) -> None:
        """`measures` has every arm, with the measures that will be needed of it."""
        self.subject, self.question = answers.subject, question
        self.label_set = answers.label_sets[question]
        self._measures = measures
        self._number = {arm: number for number, arm in enumerate(measures)}
        self._arms = self._describe_arms(people)
        self.people = [arm for arm in measures if self._arms[arm]["is_person"]]
        self._build()
        counted = "SELECT split, count(DISTINCT case_id) AS cases FROM board GROUP BY 1 ORDER BY 1"
        self.cases = {row["split"]: row["cases"] for row in self.subject.rows(counted)}
        self._note_gaps(findings)

    def knows(self, quantity: str) -> bool:
        """Whether every decision has a `cost`, or a `time`."""
        return not any(arm[f"no_{quantity}"] for arm in self._arms.values())

    def settles(self, stage: Stage) -> str:
        """The SQL twin of `Stage.settles`."""
        first, *others = (self._number[arm] for arm in stage.arms)
        tests = [f"NOT held{number}" for number in (first, *others)]
        tests += [f"answer{number} = answer{first}" for number in others]
        if stage.threshold is not None:
            assert stage.measure
            value = self.value(stage.arms[0], stage.measure)
            tests.append(f"{value} >= {literal(repr(stage.threshold))}::DOUBLE")
        return " AND ".join(tests)

    def value(self, arm: str, measure: str) -> str:
        return f"value{self._number[arm]}_{list(self._measures[arm]).index(measure)}"

    def sums(self, tests: Sequence[str]) -> dict[str, dict[int, Sums]]:
        """By split, then by the first of the tests that a row passes, or `len(tests)` for none."""
        cases = " ".join(f"WHEN {test} THEN {place}" for place, test in enumerate(tests))
        columns = [f"{name}{number}" for name in _SUMMED for number in self._number.values()]
        summed = ", ".join(f"known_sum({name}::DOUBLE) AS {name}" for name in columns)
        found: dict[str, dict[int, Sums]] = {}
        for row in self.subject.rows(f"""
            SELECT split, {f"CASE {cases} ELSE {len(tests)} END" if tests else "0"} AS place,
                count(*) AS n, {summed}
            FROM board GROUP BY ALL"""):
            found.setdefault(row["split"], {})[row["place"]] = row
        return found

    def outcomes(self, route: Route) -> dict[str, Row]:
        """By split."""
        sums = self.sums([self.settles(stage) for stage in route.stages[:-1]])
        return {split: self.outcome(route, split, sums[split].items()) for split in sorted(sums)}

    def outcome(self, route: Route, split: str, exits: Iterable[tuple[int, Sums]]) -> Row:
        """`exits` pairs a stage of the route with some of the decisions that it settled."""
        counts = dict.fromkeys(("n", "correct", "unseen_misses", "unresolved", "handed_on"), 0)
        spent: dict[str, float | None] = dict.fromkeys(("cost", "time", "person", "asked"), 0.0)
        for stage, sums in exits:
            arm, asked, n = route.stages[stage].arms[0], route.asked(stage), int(sums["n"])
            number = self._number[arm]
            counts["n"] += n
            counts["correct"] += int(sums[f"correct{number}"])
            counts["handed_on"] += n * (stage > 0)
            if not set(asked) & set(self.people):
                counts["unseen_misses"] += int(sums[f"missed{number}"])
            if arm not in self.people:
                counts["unresolved"] += int(sums[f"held{number}"])
            for each in asked:
                for name, total in spent.items():
                    part = sums.get(f"{name}{self._number[each]}", n)
                    spent[name] = None if total is None or part is None else total + part
        mean = {name: total and total / counts["n"] for name, total in spent.items()}
        return {
            "study": self.subject.study,
            "question": self.question,
            "label_set": self.label_set,
            "split": split,
            "policy": str(route),
            "cases": self.cases[split],
            **counts,
            "accuracy": counts["correct"] / counts["n"],
            "cost_per_100_usd": mean["cost"] and mean["cost"] * 100,
            "time_ms": mean["time"],
            "person_minutes_per_100": mean["person"] and mean["person"] / 600,
            "arms_asked": mean["asked"],
        }

    def _describe_arms(self, people: People) -> dict[str, Row]:
        is_person = f"(by_person OR arm IN ({literals(people.arms)})) IS TRUE"
        person_ms = "CASE WHEN by_person THEN person_ms ELSE time_ms END"
        self._person_sql = f"CASE WHEN {is_person} THEN {person_ms} ELSE 0 END"
        self._cost_sql = "cost_usd"
        if people.hourly_usd is not None:
            # Where a model worked before the person did, the record does not part their costs.
            hours = (
                f"CASE WHEN time_ms > {person_ms} + 0.001 THEN NULL ELSE {person_ms} END / 3.6e6"
            )
            wage = f"{hours} * {people.hourly_usd!r}"
            self._cost_sql = f"CASE WHEN {is_person} THEN {wage} ELSE cost_usd END"
        rows = self.subject.rows(
            f"""SELECT arm, bool_and({is_person}) AS is_person, max(repeat) AS repeats,
                count(DISTINCT case_id) AS cases, count(*) - count({self._cost_sql}) AS no_cost,
                count(*) - count(time_ms) AS no_time
            FROM answers WHERE question = $question AND arm IN ({literals(self._number)})
            GROUP BY arm""",
            question=self.question,
        )
        return {row["arm"]: row for row in rows}

    def _build(self) -> None:
        """An arm with fewer repeats, such as a person, lends its last to the others' later ones."""
        lead = max(self._number, key=lambda arm: self._arms[arm]["repeats"])
        joins = [f"{self._columns(lead)} lead"] + [
            f"""JOIN {self._columns(arm)} other{number} ON other{number}.case_id = lead.case_id
            AND other{number}.repeat = least(lead.repeat, {self._arms[arm]["repeats"]})"""
            for arm, number in self._number.items()
            if arm != lead
        ]
        self.subject.rows(
            "CREATE OR REPLACE TEMP TABLE board AS "
            f"SELECT lead.split, lead.case_id, COLUMNS('\\d$') FROM {' '.join(joins)}",
            question=self.question,
        )

    def _columns(self, arm: str) -> str:
        number = self._number[arm]
        values = "".join(
            f", {value_of(measure)} AS {self.value(arm, measure)}"
            for measure in self._measures[arm]
        )
        return f"""(
            SELECT split, case_id, repeat, answer AS answer{number}, correct AS correct{number},
                held AS held{number}, NOT (correct OR held OR by_person) AS missed{number},
                {self._cost_sql} AS cost{number}, time_ms AS time{number},
                {self._person_sql} AS person{number} {values}
            FROM answers WHERE question = $question AND arm = {literal(arm)})"""

    def _note_gaps(self, findings: Findings) -> None:
        shared = sum(self.cases.values())
        if not shared:
            raise UserError(
                f"no labelled case was decided by all of {', '.join(self._number)}: name fewer arms"
            )
        fewest = min(self._number, key=lambda arm: self._arms[arm]["cases"])
        if shared < (most := max(arm["cases"] for arm in self._arms.values())):
            findings.note(
                f"Only the {shared:,} of {most:,} cases that every arm decided are counted. "
                f"{fewest} decided the fewest."
            )
        for name in self._number:
            if missing := self._arms[name]["no_cost"]:
                has_no_rate = name in self.people and self._cost_sql == "cost_usd"
                findings.note(
                    f"{name} has no cost for {missing:,} of its decisions, so a policy that needs "
                    f"them has none{': give --hourly-rate' * has_no_rate}."
                )
