"""The keyword router: the label whose words appear most."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import log1p
from typing import Self

from policy.baselines.base import FEWEST_TEXTS, MAX_CHARACTERS, Baseline, Lesson
from policy.baselines.words import copy_key, words
from specs.answers import Answer
from specs.decision import state_text
from specs.errors import UserError
from specs.questions import Choice, Json, Noul, Question, Score
from specs.tables.cells import fold

LEARNT_PER_LABEL = 40

_FILLER = frozenset(
    "a an and any are as at be but by can do for from has have how i if in is it its me my no not "  # noqa: SIM905
    "of on one or other than that the their them these they this to was what when which who why "
    "with you your".split()
)


@dataclass(frozen=True)
class Keywords(Baseline):
    name = "keywords"
    description = "Keyword rules."
    needs_training = False
    keys = ("rules",)
    is_instant = True

    weights: Mapping[str, Mapping[str, float]]
    """Each label's phrases. A phrase is its words, with a space wherever a word must end."""
    default: str | None = None

    @classmethod
    def fit(cls, lesson: Lesson) -> Self:
        if lesson.rules is not None:
            return cls.from_rules(lesson.rules, lesson.default)
        if lesson.texts or lesson.question is None:
            return cls._learnt(lesson)
        return cls.from_rules(own_words(lesson.question), lesson.default)

    @classmethod
    def from_rules(cls, rules: Mapping[str, Sequence[str]], default: str | None = None) -> Self:
        """Each label's words or phrases. One that ends in `*` matches any word that it begins."""
        weights = {}
        for label, phrases in rules.items():
            listed = [phrases] if isinstance(phrases, str) else phrases
            weights[label] = {_pattern(phrase, label): 1.0 for phrase in listed}
        return cls(weights, default)

    @classmethod
    def _learnt(cls, lesson: Lesson) -> Self:
        """Keep each label's most telling words and pairs of words."""
        lesson.check(cls.name)
        labels = lesson.labels
        overall: Counter[str] = Counter()
        within: defaultdict[str, Counter[str]] = defaultdict(Counter)
        different_texts: Counter[str] = Counter()
        seen: set[str] = set()
        for text, label in sorted(zip(lesson.texts, labels, strict=True)):
            found = words(text[:MAX_CHARACTERS])
            phrases = {f" {word} " for word in found if word.isalnum()}
            phrases |= {f" {a} {b} " for a, b in pairwise(found) if (a + b).isalnum()}
            overall.update(phrases)
            within[label].update(phrases)
            if (key := copy_key(text[:MAX_CHARACTERS])) not in seen:
                seen.add(key)
                different_texts.update(phrases)
        weights = {}
        for label, size in sorted(Counter(labels).items()):
            counts = {p: n for p, n in within[label].items() if different_texts[p] >= FEWEST_TEXTS}
            share = size / len(labels)
            # How far the phrase lifts the label above its usual share, shrunk where it is rare.
            lift = {p: (n - share * overall[p]) / (overall[p] + 1) for p, n in counts.items()}
            ranked = sorted((-lift[p] * log1p(counts[p]), p) for p in lift if lift[p] > 0)
            weights[label] = {p: round(lift[p], 6) for _, p in ranked[:LEARNT_PER_LABEL]}
        return cls(weights, lesson.default)

    def answers(self, texts: Sequence[str]) -> list[Answer]:
        return list(map(self._answer, texts))

    def _answer(self, text: str) -> Answer:
        """With no match, the default. In a tie, the default, or else the first of the labels."""
        spaced = f" {' '.join(words(text))} "
        scores = {
            label: sum(weight for phrase, weight in phrases.items() if phrase in spaced)
            for label, phrases in self.weights.items()
        }
        top = max(scores.values(), default=0)
        best = [label for label, score in scores.items() if score == top > 0]
        if not best or (len(best) > 1 and self.default is not None):
            return Answer("choice", self.default)
        return Answer("choice", best[0])


def own_words(question: Question) -> dict[str, list[str]]:
    """The words of each option's name and description, less those that every option has."""
    described: dict[str, Json]
    if isinstance(question, Noul):
        described = {"yes": question.yes, "no": question.no}
    elif isinstance(question, Score):
        described = {str(index): level for index, level in enumerate(question.levels)}
    else:
        assert isinstance(question, Choice)
        described = {name: [name, text] for name, text in question.options.items()}
    found = {
        option: set(re.findall(r"[^\W_]+", fold(state_text(text)))) - _FILLER
        for option, text in described.items()
    }
    everywhere = set.intersection(*found.values())
    return {option: sorted(own - everywhere) for option, own in found.items()}


def _pattern(phrase: str, label: str) -> str:
    phrase = phrase.strip()
    if not (found := words(phrase.removesuffix("*"))):
        raise UserError(f"the keyword {phrase!r} for {label!r} holds no word: remove it")
    return " " + " ".join(found) + ("" if phrase.endswith("*") else " ")
