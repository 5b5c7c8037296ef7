"""Reads a cohort's recorded decisions as boards, over which any policy can be followed."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import orjson
from numpy.typing import NDArray

from db.schema import literal
from policy.routes import PERSON, Route
from policy.verdict.board import NOTHING, UNREACHED, AnswerBoard, ArmColumns
from policy.verdict.losses import Bools, Ints
from runner.analysis.answers import no_such_measure, usual_measure, value_of
from runner.analysis.label_sets import LabelSetUsed, label_sets_used, sampling_of
from runner.analysis.subject import BASIC_MEASURES, Subject, literals
from specs.cases.likeness import likeness
from specs.errors import UserError, unknown

Columns: TypeAlias = Mapping[str, NDArray[Any]]

_NEWEST_SHARE = 0.2

_CASES = """
    CREATE OR REPLACE TEMP TABLE board_cases AS
    SELECT row_number() OVER (ORDER BY length(case_id), case_id) - 1 AS place, case_id, split,
        case_group, state_hash, likeness_hash, slices, state
    FROM _cases WHERE {where} AND NOT disputed"""
_ANSWERS = """
    SELECT arm, question, place, repeat, answer, _held(answer, reason) AS held,
        held OR coalesce(outcome = 'review' AND by_person IS NOT TRUE, false) AS reviewed,
        coalesce(by_person, false) OR arm ILIKE 'person' AS by_person, cost_usd, time_ms,
        person_ms, {measures}, model, served_model, policy_version, decided_at, position
    FROM _decided JOIN board_cases USING (case_id)
    WHERE run = $run AND study = $study AND arm IN ({arms}) AND question IN ({questions})"""
# A version is out of date once the same model has answered the same arm as another, or
# once a service has loaded another folder.
_OLDER = """
    CREATE OR REPLACE TEMP TABLE board_older AS
    SELECT own.arm, question, place, repeat, coalesce(latest, 'the latest') AS latest
    FROM board_answers own LEFT JOIN (
        SELECT arm, model, arg_max(served_model, (decided_at, position)) AS latest
        FROM board_answers WHERE served_model IS NOT NULL GROUP BY arm, model
    ) l ON own.arm = l.arm AND own.model IS NOT DISTINCT FROM l.model
    WHERE served_model <> latest
        OR policy_version <> (SELECT arg_max(policy_version, decided_at) FROM board_answers)"""
# One copy of a text is picked for labelling, and its label is that of the others too, unless their
# pictures may differ.
_LABELS = """
    CREATE OR REPLACE TEMP TABLE board_labels AS
    WITH given AS (
        SELECT place, state_hash, label, "also", picked FROM labels JOIN board_cases USING (case_id)
        WHERE run = $run AND study = $study AND question = $question AND label_set = $label_set
    )
    SELECT place, label, "also" FROM given
    UNION ALL
    SELECT c.place, min(label), NULL FROM (FROM board_cases ANTI JOIN given USING (place)) c
    JOIN given USING (state_hash) WHERE picked IN ('random', 'disagreement') AND NOT EXISTS (
        FROM _study_plans
        WHERE run = $run AND study = $study AND (wording ->> 'has_images') = 'true'
    ) GROUP BY c.place"""
_NAMES = """
    CREATE OR REPLACE TEMP TABLE board_names AS
    SELECT name, row_number() OVER (ORDER BY name) - 1 AS code FROM (
        SELECT answer AS name FROM board_answers WHERE question = $question AND answer IS NOT NULL
        UNION SELECT label FROM board_labels)"""


@dataclass(frozen=True, slots=True, kw_only=True)
class AssumedPerson:
    """Stands in as the arm `person` where none was measured."""

    accuracy: float = 0.95
    seconds: float = 60.0


@dataclass(frozen=True, slots=True, kw_only=True)
class People:
    arms: Collection[str] = ()
    """Arms that count as a person, besides those recorded as one."""
    hourly_usd: float | None = None
    """Replaces the recorded cost of their time."""
    assumed: AssumedPerson | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class OlderVersions:
    """The answers that an arm gave before its model's name moved to another version."""

    arm: str
    latest: str
    cases: int


@dataclass(frozen=True, kw_only=True, eq=False)
class Boards:
    """A board for each question of one cohort, with what is known of their cases."""

    subject: Subject
    by_question: dict[str, AnswerBoard]
    label_sets: dict[str, LabelSetUsed]
    """A question that has no labels has none."""
    case_ids: NDArray[Any]
    splits: NDArray[Any]
    """Both by a board's `case`. The cases that the run never reached have no id."""
    older: Sequence[OlderVersions]

    @property
    def defaulted(self) -> list[str]:
        return list(dict.fromkeys(s.name for s in self.label_sets.values() if s.is_one_of_several))

    def of_split(self, split: str) -> list[AnswerBoard]:
        return [self.in_split(board, split) for board in self.by_question.values()]

    def in_split(self, board: AnswerBoard, split: str) -> AnswerBoard:
        is_in: Bools = (self.splits == split)[board.case]
        return board if is_in.all() else board.where(is_in)

    def slices(self) -> dict[str, Ints]:
        """The cases of each."""
        rows = self.subject.rows("""
            SELECT name, list(place) AS places
            FROM (SELECT place, unnest(slices) AS name FROM board_cases) GROUP BY name""")
        return {row["name"]: np.array(row["places"]) for row in rows}


def read_boards(
    subject: Subject,
    people: People,
    *,
    label_set: str | None = None,
    measure: str | None = None,
    routes: Sequence[Route] = (),
) -> Boards:
    """Each arm comes with `measure`, or else its usual one, and with those that `routes` name."""
    named = [stage.measure for route in routes for stage in route.stages]
    own = [arm.spec.get("measure") for arm in subject.arms.values()]
    measures = [name for name in dict.fromkeys([*BASIC_MEASURES, measure, *named, *own]) if name]
    reader = _Reader(subject, people, measures)
    label_sets = label_sets_used(subject, label_set)
    boards = [reader.board(name, label_sets.get(name), measure) for name in subject.questions]
    if measure and not any(arm.measure for each in boards for arm in each.arms.values()):
        raise no_such_measure(subject, measure)
    older = subject.rows("""
        SELECT arm, max(latest) AS latest, count(DISTINCT place) AS cases FROM board_older
        GROUP BY arm ORDER BY arm""")
    return Boards(
        subject=subject,
        by_question={board.question: board for board in boards if set(board.arms) - reader.assumed},
        label_sets=label_sets,
        case_ids=reader.case_ids,
        splits=reader.splits,
        older=[OlderVersions(**row) for row in older],
    )


def with_measures(route: Route, board: AnswerBoard, measure: str | None) -> Route:
    """With each threshold's measure named, once the route is seen to fit the board."""
    stages = []
    for stage in route.stages:
        arm = board.arms[stage.arms[0]]
        if len(stage.arms) > 1 and board.assumes(stage.arms):
            raise UserError("an assumed person gave no answers to agree with: end with else person")
        for answer, _ in stage.exceptions:
            if answer not in board.names:
                raise unknown("answer", answer, board.names)
        name = stage.measure or measure or arm.measure
        if stage.threshold is not None and name not in arm.measures:
            has = " or ".join(sorted(arm.measures))
            fix = f"use its {has}" if has else "put it after else, or use agree"
            raise UserError(
                f"{stage.arms[0]} recorded no {name or 'confidence'} for a threshold: {fix}"
            )
        stages.append(stage if stage.threshold is None else replace(stage, measure=name))
    return Route(tuple(stages))


class _Reader:
    """Lays out one row for each case and repeat, and fills each question's board."""

    def __init__(self, subject: Subject, people: People, measures: Sequence[str]) -> None:
        self._subject, self._people, self._measures = subject, people, measures
        self.assumed = {PERSON} if people.assumed else set()
        subject.rows(_CASES.format(where=subject.in_cohorts))
        values = (f"{value_of(name)} AS value{n}" for n, name in enumerate(measures))
        subject.keep_decisions(
            "board_answers",
            _ANSWERS.format(
                measures=", ".join(values),
                arms=literals(subject.arms),
                questions=literals(subject.questions),
            ),
        )
        subject.rows(_OLDER)
        cases = self._columns("SELECT case_id, split FROM board_cases ORDER BY place")
        self.case_ids = cases["case_id"]
        self.splits = np.append(cases["split"], self._unreached_splits())
        self._reached, count = len(self.case_ids), len(self.splits)
        again = self._columns("SELECT DISTINCT place, repeat FROM board_answers WHERE repeat > 1")
        order = np.lexsort((again["repeat"], again["place"]))
        self._case = np.append(np.arange(count), again["place"][order]).astype(np.int64)
        self._repeat = np.append(np.ones(count, int), again["repeat"][order])
        self._weight = 1 / np.bincount(self._case)[self._case]
        self._unit = self._units()[self._case]
        self._newest = self._newest_cases()[self._case]

    def board(
        self, question: str, label_set: LabelSetUsed | None, measure: str | None
    ) -> AnswerBoard:
        subject = self._subject
        subject.rows(_LABELS, question=question, label_set=label_set and label_set.name)
        subject.rows(_NAMES, question=question)
        given = self._columns(
            "SELECT place, code FROM board_labels JOIN board_names ON label = name"
        )
        label = np.full(len(self.splits), NOTHING)
        if label_set and label_set.is_a_judges and subject.about.status != "done":
            label[:] = UNREACHED
        label[given["place"]], label[self._reached :] = given["code"], UNREACHED
        label = label[self._case]
        arms = {}
        for name in subject.arms:
            if arm := self._arm(name, question, measure):
                wrote_labels = label_set is not None and name in label_set.written_by
                decided = arm.decided & (label != UNREACHED)
                arms[name] = replace(arm, decided=decided, wrote_labels=wrote_labels)
        if self._people.assumed:
            arms[PERSON] = self._assumed(self._people.assumed)
        board = AnswerBoard(
            question=question,
            names=list(self._columns("SELECT name FROM board_names ORDER BY code")["name"]),
            arms=arms,
            label=label,
            case=self._case,
            unit=self._unit,
            weight=self._weight,
            newest=self._newest,
            has_options=subject.options[question] is not None,
        )
        return replace(board, sampling=sampling_of(board, label_set))

    def _columns(self, sql: str, **parameters: object) -> Columns:
        within = {"run": self._subject.run, "study": self._subject.study}
        columns: Columns = self._subject.database.execute(sql, **within, **parameters).fetchnumpy()
        return columns

    def _unreached_splits(self) -> list[str]:
        """The split of each case that the plan has, and no arm has come to."""
        subject = self._subject
        if subject.about.status == "done":
            return []
        rows = subject.rows(f"""
            SELECT split, sum(cases) - (SELECT count(*) FROM board_cases c WHERE c.split = p.split)
                AS lacking
            FROM (SELECT run, study, unnest(strata, max_depth := 2) FROM _study_plans) p
            WHERE {subject.in_cohorts} AND NOT disputed GROUP BY split""")
        return [row["split"] for row in rows for _ in range(row["lacking"])]

    def _units(self) -> Ints:
        """The user's groups, or else copies and texts that differ only in numbers."""
        database, units = self._subject.database, np.arange(len(self.splits))
        if database.value("SELECT count(case_group) > 0 FROM board_cases"):
            known = "case_group, NULL"
        else:
            known = "coalesce(likeness_hash, state_hash), state"
        first: dict[object, int] = {}
        rows = database.stream(f"SELECT {known} FROM board_cases ORDER BY place")
        for place, (name, state) in enumerate(rows):
            if (key := hash(likeness(orjson.loads(state))) if state else name) is not None:
                units[place] = first.setdefault(key, place)
        return np.unique(units, return_inverse=True)[1]

    def _newest_cases(self) -> Bools:
        """Only a log's times are those of its cases. A study's say when it was run."""
        subject, newest = self._subject, np.zeros(len(self.splits), bool)
        is_log = subject.plan["purpose"] == "log"
        logged = [name for name, arm in subject.arms.items() if is_log or arm.is_logged]
        rows = self._columns(f"""
            WITH timed AS (
                SELECT place, min(decided_at) AS arrived FROM board_answers
                WHERE arm IN ({literals(logged)})
                GROUP BY place
            )
            SELECT place FROM timed
            WHERE arrived > (SELECT quantile_disc(arrived, {1 - _NEWEST_SHARE}) FROM timed)""")
        newest[rows["place"]] = True
        return newest

    def _arm(self, name: str, question: str, measure: str | None) -> ArmColumns | None:
        numbers = ["cost_usd", "time_ms", *(f"value{n}" for n in range(len(self._measures)))]
        found = self._columns(
            f"""SELECT place, repeat, coalesce(code, {NOTHING}) AS answer, held, reviewed,
                latest IS NOT NULL AS is_older, by_person,
                coalesce(person_ms, time_ms, 'nan') AS person_ms,
                coalesce(answer = label OR list_contains("also", answer), false) AS correct,
                {", ".join(f"coalesce({each}, 'nan') AS {each}" for each in numbers)}
            FROM board_answers LEFT JOIN board_labels USING (place)
                LEFT JOIN board_older USING (arm, question, place, repeat)
                LEFT JOIN board_names ON answer = name
            WHERE arm = {literal(name)} AND question = $question""",
            question=question,
        )
        if not len(found["place"]):
            return None
        # An arm with fewer repeats, such as a person, lends its last to the others' later ones.
        repeats = int(found["repeat"].max())
        source = np.full((len(self.splits), repeats), NOTHING)
        source[found["place"], found["repeat"] - 1] = np.arange(len(found["place"]))
        source = source[self._case, np.minimum(self._repeat, repeats) - 1]
        decided = source != NOTHING

        def column(key: str, otherwise: float) -> NDArray[Any]:
            return np.where(decided, found[key][source], otherwise)

        is_named = name in self._people.arms
        is_person = is_named or bool(found["by_person"].all())
        by_person = column("by_person", False) | is_named
        time_ms, cost = column("time_ms", np.nan), column("cost_usd", np.nan)
        person_ms = np.where(column("by_person", False), column("person_ms", np.nan), time_ms)
        person_ms = np.where(by_person, person_ms, 0)
        if (hourly := self._people.hourly_usd) is not None:
            # Where a model worked before the person did, the record does not part their costs.
            wage = np.where(time_ms > person_ms + 0.001, np.nan, person_ms / 3.6e6 * hourly)
            cost = np.where(by_person, wage, cost)
        values = {each: column(f"value{n}", np.nan) for n, each in enumerate(self._measures)}
        values = {each: value for each, value in values.items() if not np.isnan(value).all()}
        usual = measure or usual_measure(self._subject, name, question, values)
        is_sampled = is_person or self._subject.arms[name].is_sampled
        return ArmColumns(
            decided=decided,
            left_out=column("is_older", is_sampled),
            answer=column("answer", NOTHING),
            correct=column("correct", False).astype(float),
            held=column("held", True),
            reviewed=column("reviewed", True),
            by_person=by_person,
            cost_usd=cost,
            time_ms=time_ms,
            person_ms=person_ms,
            measures=values,
            measure=usual if usual in values else None,
            is_person=is_person,
        )

    def _assumed(self, person: AssumedPerson) -> ArmColumns:
        def every(value: object) -> NDArray[Any]:
            return np.full(len(self._case), value)

        hourly = self._people.hourly_usd
        return ArmColumns(
            decided=every(True),
            left_out=every(False),
            answer=every(NOTHING),
            correct=every(float(person.accuracy)),
            held=every(False),
            reviewed=every(False),
            by_person=every(True),
            cost_usd=every(np.nan if hourly is None else hourly * person.seconds / 3600),
            time_ms=every(person.seconds * 1000.0),
            person_ms=every(person.seconds * 1000.0),
            is_person=True,
            assumed_accuracy=person.accuracy,
        )
