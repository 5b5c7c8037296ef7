"""What a baseline is, and what it is fitted from."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import orjson

from policy.baselines.encoder import Encoder
from specs.answers import Answer
from specs.errors import UserError
from specs.extras import require
from specs.questions import Question

MAX_LABELS = 1000
MAX_CHARACTERS = 5000
"""Learning reads this much from the start of each text."""
FEWEST_TEXTS = 3
"""Nothing is kept that fewer different texts share, so that no case can be read back."""
UNFAMILIAR = "unfamiliar"
"""The flag on an answer to a text that is unlike all that the baseline learnt from."""


class TooLittle(UserError):
    """The training cases are too few, or too much alike, to learn from."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Lesson:
    """All that a baseline may learn from, for one question."""

    texts: Sequence[str] = ()
    labels: Sequence[str] = ()
    probabilities: Sequence[Mapping[str, float] | None] = ()
    """For each text, those that its teacher gave to the labels."""
    question: Question | None = None
    rules: Mapping[str, Sequence[str]] | None = None
    default: str | None = None
    encoder: str | None = None
    """A folder, or a name on the model hub."""
    estimator: Any = None
    is_self_taught: bool = False
    """Whether the texts were picked from the very rows that it will decide, under an audit."""

    def check_any(self) -> None:
        if not self.texts:
            raise TooLittle("it needs training cases: give --train FILE, or a train split")

    def check(self, baseline: str) -> None:
        """Refuses training cases from which nothing could be learnt."""
        self.check_any()
        if (count := len(set(self.labels))) == 1:
            raise TooLittle(
                f"{baseline} needs training cases of at least two labels, and all of these are "
                f"{self.labels[0]!r}: add some"
            )
        if count > MAX_LABELS:
            raise UserError(
                f"{baseline} takes up to {MAX_LABELS:,} labels, and the training cases have "
                f"{count:,}: check that the label column is the right one"
            )
        if not any(each.isalnum() for text in self.texts for each in text[:MAX_CHARACTERS]):
            raise TooLittle(
                f"{baseline} found no words in the training cases: check the text column"
            )


class Baseline(ABC):
    name: ClassVar[str]
    description: ClassVar[str]
    """A sentence for reports."""
    learns: ClassVar[bool] = True
    """Whether it has a use for training cases."""
    needs_training: ClassVar[bool] = True
    answers_only_choice: ClassVar[bool] = False
    keys: ClassVar[tuple[str, ...]] = ()
    """The keys of an arm's table that are for it, and not for every arm."""
    pins_encoder: ClassVar[bool] = False
    """Whether a lock and a resume hold it to its encoder's hash."""
    is_instant: ClassVar[bool] = False
    """Whether it answers in less time than handing a text to a thread would take."""
    encoder: Encoder | None = None

    @classmethod
    @abstractmethod
    def fit(cls, lesson: Lesson) -> "Baseline":
        """The same cases give the same answers, in any order."""

    @abstractmethod
    def answers(self, texts: Sequence[str]) -> list[Answer]:
        """No answer may depend on the other texts. A `value` of None means that none matched."""

    def never_gives(self, label: str) -> bool:
        """Whether a label of its training cases had too few of them."""
        return False

    def save(self, path: Path) -> None:
        raise NotImplementedError

    @classmethod
    def load(cls, path: Path, policy: Path) -> Self:
        """A copy of its encoder may lie anywhere in the `policy` folder."""
        raise ValueError(f"{cls.name} has no file of arrays")


def save_arrays(path: Path, words: Any, arrays: Mapping[str, Any]) -> None:
    """As JSON and arrays of numbers, which no one need trust as they would a pickle."""
    import numpy as np

    np.savez_compressed(path, words=np.frombuffer(orjson.dumps(words), np.uint8), **arrays)


def load_arrays(path: Path, extra: str) -> tuple[Any, dict[str, Any]]:
    """Raises ValueError for a file that is missing or damaged."""
    np = require("numpy", extra)
    try:
        with path.open("rb") as stream, np.load(stream, allow_pickle=False) as file:
            arrays = dict(file)
    except Exception as error:  # zipfile, zlib and numpy's header each have errors of their own.
        raise ValueError(f"{path.name}: {error}") from error
    return orjson.loads(arrays.pop("words").tobytes()), arrays


def log_softmax(scores: Any) -> Any:
    import numpy as np

    return scores - np.logaddexp.reduce(scores, axis=-1, keepdims=True)


def likeliest(labels: Sequence[str], scores: Any) -> list[Answer]:
    """An answer for each row of scores, whose softmax gives its probabilities."""
    import numpy as np

    return with_probabilities(labels, scores.argmax(1), np.exp(log_softmax(scores.astype(float))))


def with_probabilities(labels: Sequence[str], chosen: Any, probabilities: Any) -> list[Answer]:
    return [
        Answer("choice", labels[best], row[best], probabilities=dict(zip(labels, row, strict=True)))
        for best, row in zip(chosen.tolist(), probabilities.round(6).tolist(), strict=True)
    ]
