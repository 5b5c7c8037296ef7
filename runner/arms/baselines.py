"""The arms that need no key: how they are fitted, how they decide, and how they are stored."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from policy.baselines import baseline_named
from policy.baselines.base import UNFAMILIAR, Baseline, Lesson, TooLittle
from policy.baselines.encoder import Encoder
from policy.baselines.estimator import Estimator, GivenEstimator
from policy.baselines.keywords import Keywords, own_words
from runner.arms.arm import Answerer, Arm, ArmOutline, OwnTime
from runner.arms.batching import Batcher
from runner.arms.returned import decisions_from, with_sets
from specs.answers import Answer
from specs.cases.case_labels import ScoredQuestion
from specs.cases.multi import members_of
from specs.context import Context
from specs.decision import Case, Decision
from specs.errors import UserError, unknown
from specs.files.policy_folder import FITTED, as_file
from specs.machine import cores

_INDEX = "baselines.json"


class TrainingCase(NamedTuple):
    text: str
    label: str
    probabilities: Mapping[str, float] | None = None
    """Its teacher's probability for each option. For a multi, that the option applies."""


@dataclass(frozen=True, slots=True)
class FittedBaseline:
    """A baseline that is ready for one question."""

    baseline: Baseline
    guess: str
    """What stands as the answer when nothing matched. The gate sends it to review."""
    shares: Mapping[str, float] | None = None
    """Where there was too little to learn from, each answer's probability for any text."""

    @classmethod
    def unlearnt(cls, labels: Sequence[str], options: Sequence[str]) -> "FittedBaseline":
        """It gives the commonest answer. One imagined case of each keeps it from certainty."""
        counts = Counter([*options, *labels])
        commonest = counts.most_common(1)[0][0]
        shares = {option: round(count / counts.total(), 6) for option, count in counts.items()}
        return cls(Keywords({}, commonest), commonest, shares)

    def decision(self, answer: Answer) -> Decision:
        if answer.value is None:
            return Decision(self.guess, review="no_match")
        if self.shares:
            answer.probability, answer.probabilities = self.shares[answer.value], dict(self.shares)
        return Decision(
            answer.value,
            probability=answer.probability,
            probabilities=answer.probabilities,
            p_yes=(answer.probabilities or {}).get("yes"),
            review=UNFAMILIAR if UNFAMILIAR in answer.flags else None,
        )


class _TimedDecisions(NamedTuple):
    decisions: dict[str, Decision]
    ms: float


def _decide(
    fitted: Mapping[str, FittedBaseline] | None, encoder: Encoder | None, texts: Sequence[str]
) -> list[_TimedDecisions]:
    """A text's time is the processor's: its own encoding, and its share of the rest."""
    if fitted is None:
        raise UserError("this baseline has not been fitted")
    encoding_s = encoder.seconds_for(texts) if encoder else [0.0] * len(texts)
    # A user's estimator may work in threads of its own.
    is_users = any(isinstance(each.baseline, Estimator) for each in fitted.values())
    clock = time.perf_counter if is_users else time.thread_time
    started = clock()
    by_question = {
        name: list(map(each.decision, each.baseline.answers(texts)))
        for name, each in fitted.items()
    }
    share_s = (clock() - started) / len(texts)
    return [
        _TimedDecisions(
            {name: each[row] for name, each in by_question.items()}, 1000 * (s + share_s)
        )
        for row, s in enumerate(encoding_s)
    ]


class BaselineAnswerer(Answerer):
    """Unfitted, it can be checked and locked, but cannot decide."""

    has_confidence = False

    def __init__(
        self,
        outline: ArmOutline,
        baseline: type[Baseline],
        fitted: Mapping[str, FittedBaseline] | None,
        folder: Path,
        estimator: GivenEstimator | None = None,
    ) -> None:
        spec = outline.spec
        if spec.rules is not None and len(outline.questions) > 1:
            raise UserError("`rules` answer one question: name it in `only`")
        for name, question in outline.questions.items():
            if question.options is None or question.spec.open:
                raise UserError(f"a baseline needs fixed options: leave {name!r} out with `only`")
            if baseline.answers_only_choice and question.kind != "choice":
                raise UserError(f"it answers only a Choice: leave {name!r} out with `only`")
        self.kind, self.baseline = baseline.name, baseline
        self.learns = baseline.learns and spec.rules is None
        self._outline, self._estimator = outline, estimator
        is_folder = spec.encoder and (folder / spec.encoder).is_dir()
        self.encoder_name = str(folder / (spec.encoder or "")) if is_folder else spec.encoder
        used = (each.baseline.encoder for each in (fitted or {}).values())
        encoder = next(filter(None, used), None)
        if estimator:
            self.code, self.learns = estimator.hash, not estimator.is_fitted
        elif baseline.pins_encoder:
            self.code = (encoder or Encoder.named(self.encoder_name)).hash[:16]
        # A method would make a cycle, which keeps a swapped-out policy's weights in memory.
        self._decide = partial(_decide, fitted, encoder)
        if encoder:
            # It lets go of the interpreter while it works, and the other baselines do not.
            self._batcher = Batcher(self._decide, cores(), 128, encoder.length_of)
            self.cases_at_once = 512 * cores()  # So many give each length a batch.
        else:
            self._batcher = Batcher(self._decide, threads=1, most=256)
            self.cases_at_once = None if baseline.is_instant else 256

    async def answer(self, ctx: Context, case: Case, own_time: OwnTime) -> Mapping[str, Decision]:
        if self.baseline.is_instant:
            [decided] = self._decide([case.text])
        else:
            decided = await self._batcher.result_for(case.text)
        own_time.ms = decided.ms
        return self._by_question(decided.decisions, case.thresholds)

    def decide_all(self, texts: Sequence[str]) -> list[dict[str, Decision]]:
        """In this thread, and with no gate."""
        return [self._by_question(each.decisions, {}) for each in self._decide(texts)]

    def _by_question(
        self, decisions: dict[str, Decision], thresholds: Mapping[str, float]
    ) -> dict[str, Decision]:
        questions = self._outline.questions
        if decisions.keys() == questions.keys() and not self._estimator:
            return decisions
        return decisions_from(with_sets(decisions, questions, thresholds), questions)

    def fit(
        self, examples: Mapping[str, Sequence[TrainingCase]], *, is_self_taught: bool = False
    ) -> dict[str, FittedBaseline]:
        """Both `examples` and the result are by question, with a multi's result by its Nouls."""
        fitted: dict[str, FittedBaseline] = {}
        spec = self._outline.spec
        for name, question in self._outline.questions.items():
            own = examples.get(name, ())
            rules = {_option(question, key): words for key, words in (spec.rules or {}).items()}
            lesson = Lesson(
                texts=[each.text for each in own],
                labels=[each.label for each in own],
                probabilities=[each.probabilities for each in own],
                question=question.worded(spec.questions.get(name)),
                rules=None if spec.rules is None else rules,
                encoder=self.encoder_name,
                estimator=self._estimator,
                is_self_taught=is_self_taught,
            )
            if question.nouls:
                fitted |= self._for_each_option(question, lesson)
                continue
            default = min(question.review, default=None)
            if spec.default is not None:
                default = _option(question, spec.default)
            commonest = Counter(lesson.labels).most_common(1)
            guess = commonest[0][0] if commonest else (question.options or ())[0]
            try:
                fitted[name] = FittedBaseline(
                    self.baseline.fit(replace(lesson, default=default)), guess
                )
            except TooLittle:
                if not is_self_taught:
                    raise
                fitted[name] = FittedBaseline.unlearnt(lesson.labels, question.options or ())
        return fitted

    def _for_each_option(
        self, question: ScoredQuestion, lesson: Lesson
    ) -> dict[str, FittedBaseline]:
        """A baseline that says yes or no, for each option of a multi."""
        if self.learns and self.baseline.needs_training and not lesson.is_self_taught:
            lesson.check_any()
        rules = lesson.rules
        if rules is None and lesson.question and not lesson.texts:
            rules = own_words(lesson.question)
        sets = list(map(members_of, lesson.labels))
        fitted = {}
        for option, noul in question.nouls.items():
            sides = ["yes" if option in each else "no" for each in sets]
            if len(set(sides)) < 2 and not self.baseline.needs_training:
                own = {"yes": (rules or {}).get(option, [])}
                fitted[noul.id] = FittedBaseline(
                    Keywords.from_rules(own, min(sides, default="no")), "no"
                )
                continue
            given = [yes_and_no((each or {}).get(option)) for each in lesson.probabilities]
            try:
                one = replace(lesson, labels=sides, probabilities=given, default="no")
                fitted[noul.id] = FittedBaseline(self.baseline.fit(one), "no")
            except TooLittle:
                fitted[noul.id] = FittedBaseline.unlearnt(sides, ["no", "yes"])
        return fitted


def baselines_in(*arms: Arm) -> dict[str, Arm]:
    """The arms, and their stages, that must be fitted before they can decide."""
    every = (each for arm in arms for each in (arm, *arm.members))
    return {each.name: each for each in every if isinstance(each.answerer, BaselineAnswerer)}


def fit(arm: Arm, examples: Mapping[str, Sequence[TrainingCase]]) -> dict[str, FittedBaseline]:
    assert isinstance(arm.answerer, BaselineAnswerer)
    return arm.answerer.fit(examples)


def yes_and_no(p_yes: float | None) -> dict[str, float] | None:
    return None if p_yes is None else {"yes": p_yes, "no": 1 - p_yes}


def _option(question: ScoredQuestion, label: str) -> str:
    if (option := question.option(label)) is None:
        raise unknown("option", label, question.choices())
    return option


class _SavedBaseline(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    guess: str
    keywords: Keywords | None = None
    shares: Mapping[str, float] | None = None
    arrays: str | None = None
    """A file whose name begins with that of its baseline."""


def save_fitted(policy: Path, fitted: Mapping[str, Mapping[str, FittedBaseline]]) -> None:
    folder = policy / FITTED
    index: dict[str, dict[str, _SavedBaseline]] = {}
    for arm, questions in fitted.items():
        for question, each in questions.items():
            folder.mkdir(exist_ok=True)
            saved = index.setdefault(arm, {})[question] = _SavedBaseline(
                each.guess, shares=each.shares
            )
            if isinstance(each.baseline, Keywords):
                saved.keywords = each.baseline
                continue
            saved.arrays = f"{each.baseline.name}-{sum(map(len, index.values()))}.npz"
            each.baseline.save(folder / saved.arrays)
            encoder = each.baseline.encoder
            if encoder and not encoder.revision:  # No other machine could fetch it.
                encoder.copy_into(folder / f"encoder-{encoder.hash[:8]}")
    if index:
        (folder / _INDEX).write_bytes(as_file(index))


def load_fitted(policy: Path) -> dict[str, dict[str, FittedBaseline]]:
    folder = policy / FITTED
    if not (folder / _INDEX).exists():
        return {}

    def loaded(saved: _SavedBaseline) -> FittedBaseline:
        if saved.keywords:
            return FittedBaseline(saved.keywords, saved.guess, saved.shares)
        file = Path(saved.arrays or "").name
        baseline = baseline_named(file.rpartition("-")[0])
        return FittedBaseline(baseline.load(folder / file, policy), saved.guess)

    try:
        index = msgspec.json.decode(
            (folder / _INDEX).read_bytes(), type=dict[str, dict[str, _SavedBaseline]]
        )
        return {arm: {q: loaded(each) for q, each in own.items()} for arm, own in index.items()}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"cannot read {folder} ({error}): ship the policy again") from None
