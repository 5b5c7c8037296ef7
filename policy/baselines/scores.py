"""From a score for each label to an answer with probabilities."""

from collections.abc import Sequence
from typing import Any

from specs.answers import Answer


def log_softmax(scores: Any) -> Any:
    import numpy as np

    return scores - np.logaddexp.reduce(scores, axis=-1, keepdims=True)


def likeliest(labels: Sequence[str], scores: Any) -> Answer:
    import numpy as np

    shares = np.exp(log_softmax(scores.astype(float))).round(6).tolist()
    best = int(scores.argmax())
    return Answer(
        "choice", labels[best], shares[best], probabilities=dict(zip(labels, shares, strict=True))
    )
