"""The arms that need no key, fitted on training cases that are never the ones scored."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import anyio.to_thread

from policy.baselines import Classifier, Keywords, MiniLM
from policy.gates import Redactor
from runner.arms.kinds import Built, Decide, Setup
from specs.answers import Answer
from specs.cases.case_labels import ScoredQuestion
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


class _Baseline(Protocol):
    def answer(self, text: str) -> Answer: ...


@dataclass(frozen=True, slots=True)
class _Fitted:
    baseline: _Baseline
    guess: str
    """What stands as the answer when nothing matched. The gate sends it to review."""


@dataclass(frozen=True, slots=True)
class _BaselineArm:
    by_question: Mapping[str, _Fitted]
    levelled: frozenset[str]
    """The Scores. Their answers are indexes, which as text could be taken for levels' names."""
    slow: bool

    async def __call__(self, ctx: Context, case: Case) -> dict[str, Decision]:
        if self.slow:
            return await anyio.to_thread.run_sync(self._decide, case.text)
        return self._decide(case.text)

    def _decide(self, text: str) -> dict[str, Decision]:
        decisions = {}
        for name, fitted in self.by_question.items():
            answer = fitted.baseline.answer(text)
            if answer.value is None:
                decisions[name] = Decision(fitted.guess, review="no_match")
            else:
                decisions[name] = Decision.of(answer, p_yes=(answer.probabilities or {}).get("yes"))
            if name in self.levelled:
                decisions[name].answer = int(decisions[name].answer)
        return decisions


def keywords_arm(setup: Setup) -> Built:
    def fit(question: ScoredQuestion, notes: list[str]) -> _Fitted:
        options = question.options or ()
        default = min(question.review, default=None)
        if setup.spec.default is not None:
            default = _option(question, setup.spec.default)
        if setup.spec.rules is not None:
            rules = {_option(question, label): words for label, words in setup.spec.rules.items()}
            return _Fitted(Keywords.from_rules(rules, default), options[0])
        if _has_training(setup):
            texts, labels = _training(setup, question, notes)
            return _Fitted(
                Keywords.learn(texts, labels, default), Counter(labels).most_common()[0][0]
            )
        notes.append(
            f"{setup.name} had no rules and no training cases, so it matched the words of the "
            "options themselves. --train FILE lets it learn."
        )
        return _Fitted(Keywords.from_rules(_own_words(setup, question), default), options[0])

    if setup.spec.rules is not None and len(setup.questions()) > 1:
        raise UserError("`rules` answer one question: name it in `only`")
    return _built(setup, fit, slow=False)


def classifier_arm(setup: Setup) -> Built:
    def fit(question: ScoredQuestion, notes: list[str]) -> _Fitted:
        if not _has_training(setup):
            raise UserError("it needs training cases: give --train FILE, or a train split")
        texts, labels = _training(setup, question, notes)
        return _Fitted(Classifier.fit(texts, labels), labels[0])

    return _built(setup, fit, slow=True)


def minilm_arm(setup: Setup) -> Built:
    def fit(question: ScoredQuestion, notes: list[str]) -> _Fitted:
        asked = setup.worded()[question.id]
        if not isinstance(asked, Choice):
            raise UserError(f"it answers only a Choice: leave {question.id!r} out with `only`")
        described = {name: state_text(text) or None for name, text in asked.options.items()}
        return _Fitted(MiniLM(described), next(iter(described)))

    return _built(setup, fit, slow=True)


def _built(
    setup: Setup, fit: Callable[[ScoredQuestion, list[str]], _Fitted], *, slow: bool
) -> Built:
    questions = setup.questions()
    for name, question in questions.items():
        if question.options is None or question.spec.open:
            raise UserError(f"a baseline needs fixed options: leave {name!r} out with `only`")
    notes: list[str] = []

    def make() -> Decide:
        fitted = {name: fit(each, notes) for name, each in questions.items()}
        levelled = frozenset(name for name, each in questions.items() if each.kind == "score")
        return _BaselineArm(fitted, levelled, slow)

    # With one case in flight, its time is not that of a queue for the processor.
    return Built(make, measure="probability", workers=1, notes=notes)


def _option(question: ScoredQuestion, label: str) -> str:
    if (option := question.match(label)) is None:
        raise unknown("option", label, question.choices())
    return option


def _own_words(setup: Setup, question: ScoredQuestion) -> dict[str, list[str]]:
    """The words of each option's name and description, less those that every option has."""
    asked: Any = setup.worded()[question.id]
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


def _has_training(setup: Setup) -> bool:
    cases = setup.cases
    return bool(cases.training_file) or any(each.split == "train" for each in cases.strata)


def _training(
    setup: Setup, question: ScoredQuestion, notes: list[str]
) -> tuple[list[str], list[str]]:
    """The training cases, less any that shares its text or its group with a scored case."""
    cases = setup.cases
    redact = Redactor((rule.pattern, rule.replace) for rule in setup.study.spec.data.redact)
    state_of = (cases.training_file or cases.file).getter(setup.state)
    examples = []
    for file, record, labels in cases.training():
        if label := next((each.label for each in labels if each.question == question.id), None):
            text = state_text(redact(state_of(record.cells)))
            examples.append((text, fold(text), file.group_of(record), label))
    texts = {folded for _, folded, _, _ in examples}
    groups = {group for _, _, group, _ in examples if group}
    scored_state = cases.file.getter(setup.state)
    for record in cases:
        if record.stratum.split in setup.splits:
            texts.discard(fold(state_text(redact(scored_state(record.cells)))))
            groups.discard(cases.file.group_of(record) or "")
    kept = [
        (text, label)
        for text, folded, group, label in examples
        if folded in texts and (not group or group in groups)
    ]
    if not kept:
        raise UserError(
            "every training case is also a case that it would be scored on, or has no label: "
            "train on other cases"
        )
    left_out = len(examples) - len(kept)
    overlap = f", leaving out {left_out:,} that are also among those scored" if left_out else ""
    notes.append(f"{setup.name} learnt from {len(kept):,} training cases{overlap}.")
    return [text for text, _ in kept], [label for _, label in kept]
