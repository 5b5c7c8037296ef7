"""The arms that need no key: keywords, a classifier and MiniLM."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import anyio.to_thread

from policy.baselines import Classifier, Keywords, MiniLM
from runner.arms.arm import Arm
from runner.arms.returned import as_returned
from specs.cases.case_labels import ScoredQuestion
from specs.cases.multi import members_of
from specs.context import Context
from specs.decision import Case, Decision, state_text
from specs.errors import UserError, unknown
from specs.questions import Choice
from specs.tables.tabular import fold

_FILLER = frozenset(
    "a an and any are as at be but by can do for from has have how i if in is it its me my no not "  # noqa: SIM905
    "of on one or other than that the their them these they this to was what when which who why "
    "with you your".split()
)


class Example(NamedTuple):
    text: str
    label: str


@dataclass(frozen=True, slots=True)
class Fitted:
    """A baseline that is ready for one question."""

    baseline: Keywords | Classifier | MiniLM
    guess: str
    """What stands as the answer when nothing matched. The gate sends it to review."""


def baseline_arm(arm: Arm, fitted: Mapping[str, Fitted] | None) -> Arm:
    """Unfitted, it can be checked and locked, but cannot decide."""
    if arm.spec.rules is not None and len(arm.questions) > 1:
        raise UserError("`rules` answer one question: name it in `only`")
    for name, question in arm.questions.items():
        if question.options is None or question.spec.open:
            raise UserError(f"a baseline needs fixed options: leave {name!r} out with `only`")
        if question.nouls and arm.kind == "minilm":
            raise UserError(f"it answers only a Choice: leave {name!r} out with `only`")
    asked = {name: each for name, each in arm.questions.items() if not each.nouls}
    asked |= {noul.id: noul for each in arm.questions.values() for noul in each.nouls.values()}
    return replace(arm, answerer=_Baseline(asked, fitted, slow=arm.kind != "keywords"))


def learns(arm: Arm) -> bool:
    """Whether `fit` has a use for examples."""
    return arm.kind in ("keywords", "classifier") and arm.spec.rules is None


def fit(arm: Arm, examples: Mapping[str, Sequence[Example]]) -> dict[str, Fitted]:
    """Both `examples` and the result are by question, with a multi's result by its Nouls."""
    fitted: dict[str, Fitted] = {}
    for name, question in arm.questions.items():
        texts = [each.text for each in examples.get(name, ())]
        labels = [each.label for each in examples.get(name, ())]
        if question.nouls:
            fitted |= _for_each_option(arm, question, texts, labels)
        elif arm.kind == "keywords":
            fitted[name] = _keywords(arm, question, texts, labels)
        elif arm.kind == "minilm":
            fitted[name] = _minilm(arm, name)
        elif texts:
            fitted[name] = Fitted(Classifier.fit(texts, labels), labels[0])
        else:
            raise UserError("it needs training cases: give --train FILE, or a train split")
    return fitted


@dataclass(frozen=True, slots=True)
class _Baseline:
    questions: Mapping[str, ScoredQuestion]
    fitted: Mapping[str, Fitted] | None
    slow: bool

    async def __call__(self, ctx: Context, case: Case) -> dict[str, Decision]:
        if self.slow:
            return await anyio.to_thread.run_sync(self._decide, case.text)
        return self._decide(case.text)

    def _decide(self, text: str) -> dict[str, Decision]:
        if self.fitted is None:
            raise UserError("this baseline has not been fitted")
        decisions = {}
        for name, fitted in self.fitted.items():
            answer = fitted.baseline.answer(text)
            if answer.value is None:
                decisions[name] = Decision(fitted.guess, review="no_match")
            else:
                decisions[name] = Decision.of(answer, p_yes=(answer.probabilities or {}).get("yes"))
            decisions[name].answer = as_returned(decisions[name].answer, self.questions[name])
        return decisions


def _keywords(arm: Arm, question: ScoredQuestion, texts: list[str], labels: list[str]) -> Fitted:
    default = min(question.review, default=None)
    if arm.spec.default is not None:
        default = _option(question, arm.spec.default)
    if arm.spec.rules is not None:
        rules = {_option(question, label): words for label, words in arm.spec.rules.items()}
    elif texts:
        [(commonest, _)] = Counter(labels).most_common(1)
        return Fitted(Keywords.learn(texts, labels, default), commonest)
    else:
        rules = _own_words(arm, question)
    return Fitted(Keywords.from_rules(rules, default), (question.options or ())[0])


def _for_each_option(
    arm: Arm, question: ScoredQuestion, texts: list[str], labels: list[str]
) -> dict[str, Fitted]:
    """A baseline that says yes or no, for each option of a multi."""
    if arm.kind == "classifier" and not texts:
        raise UserError("it needs training cases: give --train FILE, or a train split")
    if arm.spec.rules is not None:
        rules = {_option(question, label): words for label, words in arm.spec.rules.items()}
    else:
        rules = {} if texts else _own_words(arm, question)
    sets = list(map(members_of, labels))
    fitted = {}
    for option, noul in question.nouls.items():
        sides = ["yes" if option in each else "no" for each in sets]
        baseline: Keywords | Classifier
        if len(set(sides)) < 2:
            always = sides[0] if sides else "no"
            baseline = Keywords.from_rules({"yes": rules.get(option, [])}, always)
        elif arm.kind == "keywords":
            baseline = Keywords.learn(texts, sides, "no")
        else:
            baseline = Classifier.fit(texts, sides)
        fitted[noul.id] = Fitted(baseline, "no")
    return fitted


def _minilm(arm: Arm, question: str) -> Fitted:
    asked = arm.worded[question]
    if not isinstance(asked, Choice):
        raise UserError(f"it answers only a Choice: leave {question!r} out with `only`")
    described = {name: state_text(text) or None for name, text in asked.options.items()}
    return Fitted(MiniLM(described), next(iter(described)))


def _option(question: ScoredQuestion, label: str) -> str:
    if (option := question.option(label)) is None:
        raise unknown("option", label, question.choices())
    return option


def _own_words(arm: Arm, question: ScoredQuestion) -> dict[str, list[str]]:
    """The words of each option's name and description, less those that every option has."""
    asked: Any = question.worded(arm.spec.questions.get(question.id))
    if question.kind == "noul":
        described = {"yes": asked.yes, "no": asked.no}
    elif question.kind == "score":
        described = {str(index): level for index, level in enumerate(asked.levels)}
    else:
        described = {name: [name, text] for name, text in asked.options.items()}
    words = {
        option: set(re.findall(r"[^\W_]+", fold(state_text(text)))) - _FILLER
        for option, text in described.items()
    }
    everywhere = set.intersection(*words.values())
    return {option: sorted(found - everywhere) for option, found in words.items()}
