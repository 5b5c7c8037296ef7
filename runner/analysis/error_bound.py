"""Rule one: the widest coverage whose error bound holds."""

from dataclasses import dataclass

import numpy as np

from policy.calibration import ErrorCurve, cases_needed, lowest_bound, widest_threshold
from policy.verdict.board import AnswerBoard, distinct
from policy.verdict.sequence import thresholds_of
from runner.analysis.board import Boards, People, read_boards
from runner.analysis.chosen import ByError, ChosenThreshold, CohortBound, Interval, Withheld
from runner.analysis.subject import ChoosingAndScoringSplits, Subject


@dataclass(frozen=True, slots=True)
class _Cohort:
    """The labelled cases that one arm decided."""

    name: str
    chosen_on: AnswerBoard
    scored_on: AnswerBoard
    is_fair: bool


def choose_by_error(
    subject: Subject,
    parts: ChoosingAndScoringSplits,
    max_error: float,
    *,
    measure: str | None,
    label_set: str | None,
) -> list[ChosenThreshold]:
    """Answers that the gate holds anyway are never accepted."""
    cohorts = [
        read_boards(each, People(), label_set=label_set, measure=measure)
        for each in subject.by_cohort()
    ]
    choices = []
    for question in sorted(cohorts[0].label_sets):
        for arm in (name for name, each in subject.arms.items() if not each.saw_truth):
            own = [found for each in cohorts if (found := _cohort(each, question, arm, parts))]
            gated = next(filter(None, (each.chosen_on.arms[arm].measure for each in own)), None)
            if gated and any(len(each.chosen_on.label) for each in own):
                threshold, withheld, evidence = _choose(own, arm, gated, max_error)
                chosen = ChosenThreshold(
                    study=subject.study,
                    arm=arm,
                    key=question,
                    measure=gated,
                    threshold=threshold,
                    withheld=withheld,
                    chosen_on=parts.choose,
                    scored_on=None if parts.same_cases else parts.score,
                    label_set=cohorts[0].label_sets[question].name,
                    evidence=evidence,
                )
                choices.append(chosen)
    return choices


def _cohort(
    boards: Boards, question: str, arm: str, parts: ChoosingAndScoringSplits
) -> _Cohort | None:
    whole = boards.by_question.get(question)
    if whole is None or arm not in whole.arms or whole.sampling == "none":
        return None
    board = whole.where(whole.decided_by([arm]) & (whole.label >= 0))
    return _Cohort(
        boards.subject.cohort,
        chosen_on=boards.in_split(board, parts.choose),
        scored_on=boards.in_split(board, parts.score),
        is_fair=whole.sampling == "fair" and not whole.arms[arm].wrote_labels,
    )


def _choose(
    cohorts: list[_Cohort], arm: str, measure: str, max_error: float
) -> tuple[float | None, Withheld | None, ByError]:
    values = [each.chosen_on.arms[arm].measures.get(measure, np.empty(0)) for each in cohorts]
    thresholds = thresholds_of(np.concatenate(values))
    curves = [ErrorCurve.of(each.chosen_on, arm, measure, thresholds) for each in cohorts]
    is_fair = all(each.is_fair for each in cohorts)
    threshold = widest_threshold(curves, max_error) if is_fair else None
    withheld: Withheld | None = None if is_fair else "unfair_labels"
    needed, limiting = None, None
    if threshold is None and is_fair:
        lacking = (n for n, c in enumerate(curves) if widest_threshold([c], max_error) is None)
        place = next(lacking, 0)
        limiting = cohorts[place].name
        needed = cases_needed(curves[place], _cases(cohorts[place].chosen_on), max_error)
        withheld = "too_few_cases" if needed else "error_too_high"
    bounds = tuple(_bound(each, arm, measure, threshold) for each in cohorts)
    evidence = ByError(
        max_error=max_error,
        cases=sum(each.cases for each in bounds),
        accepted=None if threshold is None else sum(each.accepted or 0 for each in bounds),
        wrong=None if threshold is None else sum(each.wrong or 0 for each in bounds),
        cases_needed=needed,
        lowest_bound=lowest_bound(curves) if threshold is None and is_fair else None,
        limiting_cohort=limiting if len(cohorts) > 1 else None,
        grouped=any(distinct(c.chosen_on.unit) < _cases(c.chosen_on) for c in cohorts),
        cohorts=bounds,
    )
    return threshold, withheld, evidence


def _bound(cohort: _Cohort, arm: str, measure: str, threshold: float | None) -> CohortBound:
    seen, scored = (
        ErrorCurve.of(board, arm, measure, [threshold]).errors[0] if threshold else None
        for board in (cohort.chosen_on, cohort.scored_on)
    )
    scored = scored if _cases(cohort.scored_on) else None
    return CohortBound(
        cohort=cohort.name,
        cases=_cases(cohort.chosen_on),
        accepted=seen.cases if seen else None,
        wrong=seen.total if seen else None,
        scored_cases=_cases(cohort.scored_on),
        scored_accepted=scored.cases if scored else None,
        scored_wrong=scored.total if scored else None,
        error=scored.mean if scored else None,
        error_interval=Interval(*scored.interval(0.025)) if scored and scored.cases else None,
    )


def _cases(board: AnswerBoard) -> int:
    return distinct(board.case)
