"""The keyword router: the label whose words appear most."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import log1p
from typing import Any

from policy.baselines.training import MAX_CHARACTERS, check_training
from policy.baselines.words import words
from specs.answers import Answer
from specs.errors import UserError

LEARNT_PER_LABEL = 40


@dataclass(frozen=True)
class Keywords:
    weights: Mapping[str, Mapping[str, float]]
    """Each label's phrases. A phrase is its words, with a space wherever a word must end."""
    default: str | None = None

    @classmethod
    def from_rules(
        cls, rules: Mapping[str, Sequence[str]], default: str | None = None
    ) -> "Keywords":
        """Each label's words or phrases. One that ends in `*` matches any word that it begins."""
        weights = {}
        for label, phrases in rules.items():
            listed = [phrases] if isinstance(phrases, str) else phrases
            weights[label] = {_pattern(phrase, label): 1.0 for phrase in listed}
        return cls(weights, default)

    @classmethod
    def learn(
        cls, texts: Sequence[str], labels: Sequence[str], default: str | None = None
    ) -> "Keywords":
        """Keep each label's most telling words and pairs of words."""
        check_training("keywords", texts, labels)
        overall: Counter[str] = Counter()
        within: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for text, label in zip(texts, labels, strict=True):
            found = words(text[:MAX_CHARACTERS])
            phrases = {f" {word} " for word in found if word.isalnum()}
            phrases |= {f" {a} {b} " for a, b in pairwise(found) if (a + b).isalnum()}
            overall.update(phrases)
            within[label].update(phrases)
        weights = {}
        for label, size in sorted(Counter(labels).items()):
            counts, share = within[label], size / len(labels)
            # How far the phrase lifts the label above its usual share, shrunk where it is rare.
            lift = {p: (n - share * overall[p]) / (overall[p] + 1) for p, n in counts.items()}
            ranked = sorted((-lift[p] * log1p(counts[p]), p) for p in lift if lift[p] > 0)
            weights[label] = {p: round(lift[p], 6) for _, p in ranked[:LEARNT_PER_LABEL]}
        return cls(weights, default)

    def answer(self, text: str) -> Answer:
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

    def identity(self) -> dict[str, Any]:
        """Everything that its answers depend on."""
        return {"weights": self.weights, "default": self.default}


def _pattern(phrase: str, label: str) -> str:
    phrase = phrase.strip()
    if not (found := words(phrase.removesuffix("*"))):
        raise UserError(f"the keyword {phrase!r} for {label!r} holds no word: remove it")
    return " " + " ".join(found) + ("" if phrase.endswith("*") else " ")
