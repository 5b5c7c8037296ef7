"""What a verdict is asked, and the goal, the arms and the cases that follow from that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from policy.routes import PERSON, Route
from policy.verdict.board import AnswerBoard, Review, alone, known_mean
from policy.verdict.checks import MARGIN, Goal
from policy.verdict.search import dearest
from runner.analysis.board import AssumedPerson, Boards, People, read_boards
from runner.analysis.subject import ChoosingAndScoringSplits, Subject, require
from runner.output.figures import Money
from specs.errors import UserError, unknown
from specs.tables.cells import fold


@dataclass(frozen=True, slots=True, kw_only=True)
class VerdictAsked:
    replace: str | None = None
    """None is the dearest arm."""
    policy: Route | None = None
    arms: Sequence[str] = ()
    """The arms to search. None at all is every arm."""
    margin: float | None = None
    max_error: float | None = None
    agreement: float | None = None
    min_recall: Mapping[str, float] = field(default_factory=dict)
    people: People
    person: AssumedPerson
    """The one to assume, if one is needed and the run measured none."""
    question: str | None = None
    """The one to lead with. Every question is tested."""
    measure: str | None = None
    label_set: str | None = None
    money: Money
    monthly_cases: int | None
    options: Mapping[str, object]
    """All of that as it was typed, as the keywords of `Result.verdict`."""


@dataclass(frozen=True, eq=False)
class VerdictEvidence:
    """One verdict's evidence, once its goal is settled."""

    whole: Subject
    boards: Boards
    """The boards of the main cohort."""
    asked: VerdictAsked
    goal: Goal
    parts: ChoosingAndScoringSplits

    @cached_property
    def tested_on(self) -> list[AnswerBoard]:
        return self.boards.of_split(self.parts.score)

    @property
    def lead(self) -> AnswerBoard:
        return self.tested_on[0]

    @cached_property
    def review_ms(self) -> float | None:
        """What a person of the run took over a case, if one was timed."""
        people = (arm for arm in self.lead.arms.values() if arm.is_person)
        times = (known_mean(a.time_ms[a.decided]) for a in people if a.assumed_accuracy is None)
        return next(filter(None, times), None)

    @property
    def review(self) -> Review:
        seconds = self.review_ms / 1000 if self.review_ms else self.asked.person.seconds
        return Review(seconds=seconds, hourly_usd=self.asked.people.hourly_usd)


def refuse_a_fallen_policy(subject: Subject) -> None:
    """Since its fallback, the log holds its last stage's answers under the policy's name."""
    if not subject.rows("FROM _audits WHERE run = $run AND study = $study AND fell_back LIMIT 1"):
        return
    fallen = subject.rows("""
        SELECT policy, fell_back_at FROM policy_versions
        WHERE run = $run AND study = $study AND fell_back_at IS NOT NULL AND policy_version = (
            SELECT arg_max(policy_version, decided_at) FROM _decisions
            WHERE run = $run AND study = $study)""")
    for row in fallen:
        raise UserError(
            f'the live audit showed the promise of "{row["policy"]}" broken at '
            f"{row['fell_back_at']:%Y-%m-%d %H:%M} UTC, and its last stage has decided since, so "
            "this log can give it no yes: make the next version with "
            f"`{subject.about.command('learn', subject.run)}`"
        )


def with_defaults(subject: Subject, asked: VerdictAsked) -> VerdictAsked:
    """A bound on the error, alone, compares with nothing, and sends the rest to a person."""
    kinds = {name: arm.kind for name, arm in subject.arms.items()}
    require("arm", asked.people.arms, list(kinds))
    require("question", [asked.question], list(subject.questions))
    is_compared = asked.max_error is None or asked.replace is not None
    if asked.margin is None and asked.agreement is None and is_compared:
        asked = replace(asked, margin=MARGIN)
    old = next((name for name, kind in kinds.items() if kind == "current"), None)
    if old and not asked.arms:
        # A shadow log has its two sides already.
        shadow = next(name for name, kind in kinds.items() if kind not in ("current", "person"))
        asked = replace(asked, replace=asked.replace or old, policy=asked.policy or alone(shadow))
    if asked.margin is None and asked.agreement is None:
        measured = [*asked.people.arms, *(name for name in kinds if kinds[name] == "person")]
        asked = replace(asked, replace=measured[0] if measured else PERSON)
    named = [asked.replace, *asked.arms, *(asked.policy.arms if asked.policy else ())]
    if PERSON in named and PERSON not in kinds:
        asked = replace(asked, people=replace(asked.people, assumed=asked.person))
    return asked


def read_for(subject: Subject, asked: VerdictAsked) -> Boards:
    """A board for each question, the leading one first."""
    boards = read_boards(
        subject,
        asked.people,
        label_set=asked.label_set,
        measure=asked.measure,
        routes=[asked.policy] if asked.policy else [],
    )
    every = boards.by_question
    if not every or (asked.question and asked.question not in every):
        resume = subject.about.command("resume", subject.run)
        raise UserError(f"run {subject.run!r} has no answers to test yet: go on with `{resume}`")
    order = sorted(every, key=lambda name: (name != asked.question, name not in boards.label_sets))
    return replace(boards, by_question={name: every[name] for name in order})


def arm_to_replace(
    subject: Subject, board: AnswerBoard, arms: Sequence[str], asked: VerdictAsked
) -> str | None:
    """None where every arm is free."""
    if len(arms) < 2:
        raise UserError(
            f"run {subject.run!r} has one arm, so there is none for it to replace: compare it "
            "with a person by --replace person, or bound its errors by --max-error 0.05"
        )
    if asked.policy and (others := [arm for arm in arms if arm != asked.policy.arms[0]]):
        last = asked.policy.stages[-1].arms[0]
        if len(others) == 1 and (last in others or dearest(board, arms) is None):
            return others[0]
    if found := dearest(board, arms):
        return found
    unpriced = [arm for arm in arms if np.isnan(board.arms[arm].cost_usd).all()]
    if unpriced or asked.policy or asked.agreement is not None or board.sampling != "fair":
        why = f"the price of {unpriced[0]} is unknown" if unpriced else "every arm is free"
        raise UserError(
            f"{why}, so no arm is known to be the dearest: name the one to replace, as in "
            f"--replace {(unpriced or arms)[-1]}"
        )
    return None


def spelt_as_labels(floors: Mapping[str, float], boards: Boards) -> dict[str, float]:
    names = [name for board in boards.by_question.values() for name in board.names]
    spelt = {fold(name): name for name in reversed(names)}
    for label in floors:
        if fold(label) not in spelt:
            raise unknown("label", label, dict.fromkeys(names))
    return {label if label in names else spelt[fold(label)]: at for label, at in floors.items()}


def narrowed(boards: Boards, asked: VerdictAsked, goal: Goal) -> Boards:
    """To the questions that the policy answers, scored as the goal needs."""
    needed = {goal.replace, *(asked.policy.arms if asked.policy else ())}
    kept = {name: each for name, each in boards.by_question.items() if needed <= set(each.arms)}
    lead = next(iter(kept.values()))
    if not goal.needs_labels and (not goal.min_recall or lead.sampling == "none"):
        kept = {name: board.against(goal.replace) for name, board in kept.items()}
        return replace(boards, by_question=kept, label_sets={})
    if any(lead.arms[arm].is_person for arm in needed):
        # The disagreements that were picked are between models, and are no sample of a person's.
        picked = [name for name, board in kept.items() if board.sampling == "disagreements"]
        kept |= {name: replace(kept[name], sampling="selective") for name in picked}
    if lead.sampling == "none" and (goal.max_error or lead.assumes([goal.replace])):
        run = boards.subject.run
        label = boards.subject.about.command("label", "--run", run, "--pick", "200")
        raise UserError(
            f"run {run!r} has no labelled answers: make some with `{label}`, or test --agreement "
            "with another arm"
        )
    return replace(boards, by_question=kept)
