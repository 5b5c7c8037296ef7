"""Turns the answers to a `multi` question's Nouls, one for each option, into one decision."""

from collections.abc import Mapping
from math import prod
from typing import Any

from runner.arms.returned import InvalidAnswer, checked
from specs.cases.case_labels import ScoredQuestion
from specs.cases.multi import threshold_key
from specs.decision import Decision

USUAL_THRESHOLD = 0.5


def with_sets(
    returned: Any, questions: Mapping[str, ScoredQuestion], thresholds: Mapping[str, float]
) -> Any:
    """What an arm returned, with each multi question that it answered by options as one set."""
    if not isinstance(returned, Mapping):
        return returned
    sets = {
        name: _gathered(returned, question, thresholds)
        for name, question in questions.items()
        if question.nouls and name not in returned
        if any(noul.id in returned for noul in question.nouls.values())
    }
    return {**returned, **sets} if sets else returned


def _gathered(
    returned: Mapping[str, Any], question: ScoredQuestion, thresholds: Mapping[str, float]
) -> Decision:
    chosen, p_yes, reviews = [], {}, []
    for option, noul in question.nouls.items():
        if noul.id not in returned:
            raise InvalidAnswer(f"the arm gave no answer to {noul.id!r}")
        decision = checked(returned[noul.id], noul)
        applies = decision.answer == "yes"
        if decision.p_yes is not None:
            p_yes[option] = decision.p_yes
            key = threshold_key(question.id, option)
            applies = decision.p_yes >= thresholds.get(key, USUAL_THRESHOLD)
        if applies:
            chosen.append(option)
        if decision.review:
            reviews.append(decision.review)
    gathered = Decision(chosen, probabilities=p_yes or None, review=min(reviews, default=None))
    if len(p_yes) == len(question.nouls):
        gathered.probability = prod(p if key in chosen else 1 - p for key, p in p_yes.items())
    return gathered
