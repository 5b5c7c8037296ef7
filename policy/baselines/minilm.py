"""A small sentence encoder that picks the option nearest in meaning, with no training."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from policy.baselines.base import Baseline, Lesson, likeliest, load_arrays, save_arrays
from policy.baselines.encoder import Encoder
from specs.answers import Answer
from specs.decision import state_text
from specs.extras import require
from specs.questions import Choice

SHARPNESS = 20
"""The scale on cosines that this family of models is trained with."""


@dataclass(frozen=True, eq=False)
class MiniLM(Baseline):
    name = "minilm"
    description = "A small local model that matches a text to the options' descriptions."
    learns = needs_training = False
    answers_only_choice = True
    keys = ("encoder",)

    encoder: Encoder = field()
    options: list[str]
    vectors: Any

    @classmethod
    def fit(cls, lesson: Lesson) -> Self:
        require("numpy", "minilm")
        assert isinstance(lesson.question, Choice)
        options, encoder = lesson.question.options, Encoder.named(lesson.encoder)
        texts = [_option_text(name, state_text(text)) for name, text in options.items()]
        return cls(encoder, list(options), encoder.encode(texts))

    def answers(self, texts: Sequence[str]) -> list[Answer]:
        import numpy as np

        cosines = np.stack([self.vectors @ each for each in self.encoder.encode(texts)])
        return likeliest(self.options, SHARPNESS * cosines)

    def save(self, path: Path) -> None:
        save_arrays(path, [self.options, self.encoder.pin()], {"vectors": self.vectors})

    @classmethod
    def load(cls, path: Path, policy: Path) -> Self:
        (options, pin), arrays = load_arrays(path, "minilm")
        return cls(Encoder.pinned(pin, policy), options, arrays["vectors"])


def _option_text(label: str, description: str) -> str:
    name = label.replace("_", " ")
    return f"{name}: {description}" if description else name
