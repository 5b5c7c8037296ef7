"""The sweep over routing policies, and those that nothing beats on both accuracy and cost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

from db.database import Database
from policy.routes import Route, Stage
from runner.analysis.answers import Answers, read_answers
from runner.analysis.routing import Board, People, Sums
from runner.analysis.subject import Findings, Parts, Row, parts_of, subjects
from specs.errors import UserError

THRESHOLDS = (1.0, 0.99, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1)
MAX_ARMS = 16


@dataclass(frozen=True, slots=True)
class Sweep:
    tried: int
    axis: str
    """The column that stood for cost."""
    frontier: list[tuple[Route, Row, Row]]
    """Cheapest first, each with its outcome where it was chosen and where it is scored."""
    best_alone: Row
    """The scored outcome of the arm that was most accurate where the choice was made."""


def frontier_rows(
    database: Database,
    run: str,
    study: str,
    question: str | None = None,
    label_set: str | None = None,
) -> list[Row]:
    """What `runner route` prints by default, for a report. Empty where there is nothing to sweep.

    Each row is a policy's outcome on the held-out cases, with `chosen_accuracy`, `axis` and `how`.
    """
    rows = []
    try:
        [subject] = subjects(database, run, study, question=question)
        parts = parts_of(subject, None, None, 0)
        answers = read_answers(subject, Findings(), label_set=label_set, parts=parts, costs=True)
        for each in answers.label_sets:
            if swept := sweep(answers, each, None, parts, People(), Findings()):
                about = {"axis": swept.axis, "how": parts.describe()}
                rows += [
                    scored | about | {"chosen_accuracy": chosen["accuracy"]}
                    for _, chosen, scored in swept.frontier
                ]
    except UserError:
        return []
    return rows


def sweep(
    answers: Answers,
    question: str,
    measure: str | None,
    parts: Parts,
    people: People,
    findings: Findings,
) -> Sweep | None:
    """None with fewer than two arms to combine."""
    every = answers.arms_of(question)
    known = answers.subject.arms
    if unfair := [arm for arm in every if known[arm].saw_truth]:
        findings.note(f"Left out, because they saw the truth: {', '.join(unfair)}.")
    arms = [arm for arm in every if arm not in unfair and known[arm].kind != "route"]
    if len(arms) < 2:
        return None
    if len(arms) > MAX_ARMS:
        raise UserError(f"a sweep takes {MAX_ARMS} arms at most: choose them with --arms")
    measures = {}
    for arm in arms:
        name = measure or answers.usual_measure(arm, question)
        measures[arm] = [each for each in answers.present[arm, question] if each == name]
    if measure and not any(measures.values()):
        raise answers.no_such_measure(measure)
    board = Board(answers, question, measures, people, findings)
    for part in (parts.choose, parts.score):
        if part not in board.cases:
            raise UserError(
                f"no case of {parts.name(part)} was decided by every arm: name fewer with --arms, "
                "or give a policy"
            )
    axis = "cost_per_100_usd" if board.knows("cost") else "time_ms"
    axis = axis if board.knows("cost") or board.knows("time") else "arms_asked"
    tried = [
        (route, board.outcome(route, parts.choose, exits[parts.choose]), exits[parts.score])
        for route, exits in _candidates(board, measures)
    ]
    # The sort is stable, so of two equal policies the simpler one stays.
    tried.sort(key=lambda each: (float(f"{each[1][axis]:.9g}"), -each[1]["correct"]))
    frontier: list[tuple[Route, Row, Row]] = []
    for route, chosen, held_out in tried:
        if not frontier or chosen["correct"] > frontier[-1][1]["correct"]:
            frontier.append((route, chosen, board.outcome(route, parts.score, held_out)))
    singles = (each for each in tried if len(each[0].stages) == 1)
    route, _, held_out = max(singles, key=lambda each: each[1]["correct"])
    return Sweep(len(tried), axis, frontier, board.outcome(route, parts.score, held_out))


_Exits = dict[str, Sequence[tuple[int, Sums]]]


def _candidates(board: Board, measures: dict[str, list[str]]) -> Iterator[tuple[Route, _Exits]]:
    """One query serves every policy that starts with the same arm, or the same pair."""

    def exits(sums: dict[str, dict[int, Sums]], last_settled: int) -> _Exits:
        return {
            split: [(int(place > last_settled), each) for place, each in places.items()]
            for split, places in sums.items()
        }

    alone = {arm: Stage((arm,)) for arm in measures}
    whole = exits(board.sums([]), 0)
    for stage in alone.values():
        yield Route((stage,)), whole
    machines = [arm for arm in measures if arm not in board.people]
    for arm in (each for each in machines if measures[each]):
        stages = [Stage((arm,), threshold, measures[arm][0]) for threshold in THRESHOLDS]
        sums = board.sums([board.settles(stage) for stage in stages])
        for place, stage in enumerate(stages):
            for rest in (each for each in measures if each != arm):
                yield Route((stage, alone[rest])), exits(sums, place)
    for pair in combinations(machines, 2) if len(measures) > 2 else ():
        sums = board.sums([board.settles(Stage(pair))])
        for rest in (each for each in measures if each not in pair):
            yield Route((Stage(pair), alone[rest])), exits(sums, 0)
