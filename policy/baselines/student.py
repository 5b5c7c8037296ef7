"""The student: it learns a teacher's answers from what a text means and how it is spelt."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from policy.baselines.base import (
    FEWEST_TEXTS,
    UNFAMILIAR,
    Baseline,
    Lesson,
    TooLittle,
    load_arrays,
    save_arrays,
    with_probabilities,
)
from policy.baselines.encoder import Encoder
from policy.baselines.features import TextFeatures
from policy.baselines.network import key_of
from policy.baselines.words import copy_key
from specs.answers import Answer
from specs.extras import require

if TYPE_CHECKING:
    from policy.baselines.ridge import Ridge


@dataclass(frozen=True, eq=False)
class Student(Baseline):
    name = "student"
    description = "A local model that learnt from the training cases' meaning and spelling."
    keys = ("encoder",)
    pins_encoder = True

    labels: list[str]
    encoder: Encoder = field()
    features: TextFeatures
    ridge: "Ridge"
    passes_on_unfamiliar: bool = True

    @classmethod
    def fit(cls, lesson: Lesson) -> Self:
        lesson.check(cls.name)
        texts, labels, targets, truths = targets_of(lesson)
        encoder, features = Encoder.named(lesson.encoder), TextFeatures.fit(texts)
        ridge = require("policy.baselines.ridge_fitting", "student").fit_ridge(
            encoder.encode_all(texts),
            lambda rows: features.of([texts[row] for row in rows]),
            targets,
            truths,
        )
        return cls(labels, encoder, features, ridge, not lesson.is_self_taught)

    def answers(self, texts: Sequence[str]) -> list[Answer]:
        # In double precision, the rounding that varies with a batch's size never shows.
        vectors = self.encoder.encode(texts).astype(float)
        found = self.ridge.predict(vectors, self.features.of(texts))
        answers = with_probabilities(self.labels, found.chosen, found.probabilities())
        for answer, is_familiar in zip(answers, found.is_familiar, strict=True):
            if self.passes_on_unfamiliar and not is_familiar:
                answer.flags = [UNFAMILIAR]
        return answers

    def never_gives(self, label: str) -> bool:
        return label not in self.labels

    def save(self, path: Path) -> None:
        words = [self.labels, self.encoder.pin(), self.features.vocabularies()]
        save_arrays(path, words, asdict(self.ridge) | self.features.arrays())

    @classmethod
    def load(cls, path: Path, policy: Path) -> Self:
        (labels, pin, vocabularies), arrays = load_arrays(path, "student")
        features = TextFeatures.restored(vocabularies, arrays)
        tables = {name: each for name, each in arrays.items() if name not in features.arrays()}
        ridge = require("policy.baselines.ridge", "student").Ridge(**tables)
        return cls(labels, Encoder.pinned(pin, policy), features, ridge)


def targets_of(lesson: Lesson) -> tuple[list[str], list[str], Any, Any]:
    """The different texts, the labels that can be learnt, each text's share of each of those, and
    the number of its commonest label. That is -1 for a label with too few texts, which so teach
    the student to be unsure.
    """
    np, sparse = require("numpy", "student"), require("scipy.sparse", "student")
    copies: defaultdict[str, list[int]] = defaultdict(list)
    for row, text in enumerate(lesson.texts):
        copies[copy_key(text)].append(row)
    # By hash, the order is a shuffle that owes nothing to the training file's.
    groups = [copies[key] for key in sorted(copies, key=key_of)]
    said = [Counter(sorted(lesson.labels[row] for row in rows)) for rows in groups]
    commonest = [each.most_common(1)[0][0] for each in said]
    labels = sorted(label for label, n in Counter(commonest).items() if n >= FEWEST_TEXTS)
    if len(labels) < 2:
        raise TooLittle(
            f"student needs two labels with {FEWEST_TEXTS} different training cases each, and has "
            f"{len(labels)}: add more cases"
        )
    numbers = {label: number for number, label in enumerate(labels)}
    targets = sparse.lil_array((len(groups), len(labels)), dtype=np.float32)
    for place, rows in enumerate(groups):
        shares: defaultdict[int, float] = defaultdict(float)
        for row in rows:
            given = lesson.probabilities[row] if lesson.probabilities else None
            if not (given and given.get(lesson.labels[row])):
                given = {lesson.labels[row]: 1.0}
            for label, share in given.items():
                if share and label in numbers:
                    shares[numbers[label]] += share / len(rows)
        targets.rows[place] = sorted(shares)
        targets.data[place] = [shares[number] for number in sorted(shares)]
    texts = [min(lesson.texts[row] for row in rows) for rows in groups]
    return texts, labels, targets.tocsr(), np.array([numbers.get(each, -1) for each in commonest])
