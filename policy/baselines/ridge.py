"""The student's arithmetic: ridge regression on sentence vectors and TF-IDF together.

Random Fourier features ("waves") stand in for a Gaussian kernel on the vectors, so the result is a
table of weights and holds no case.
"""

import math
import os
import threading
from collections.abc import Collection, Iterator
from contextlib import ContextDecorator, contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from threadpoolctl import OpenBLASController, ThreadpoolController

from policy.baselines.base import log_softmax
from policy.baselines.features import weighted

Array: TypeAlias = Any

WAVES = 6144
SHARPNESS = 1.5
"""The kernel is exp(SHARPNESS * (cosine - 1))."""
LEAD_FOR_DISTANCE = 1.65
"""The farther than usual a text is from its label's centre, the clearer the lead that it needs."""
_PREDICTED_AT_ONCE = 64
"""A text's waves take 100 KB while they are made."""


class OneBlasThread(ContextDecorator):
    """The matrix library's threads spin while they wait, which on a busy machine costs many times
    the work, and their number changes the rounding. Its limit is the process's, so the last caller
    to leave lifts it.
    """

    def __init__(self, besides: Collection[str] = ()) -> None:
        """It holds the libraries loaded by now. NumPy and SciPy may each have their own."""
        loaded = ThreadpoolController().select(user_api="blas")
        self.files = [each["filepath"] for each in loaded.info() if each["filepath"] not in besides]
        self._libraries = loaded.select(filepath=self.files)
        self._begin()
        os.register_at_fork(after_in_child=self._begin)

    def _begin(self) -> None:
        self._lock, self._callers = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            self._callers += 1
            if self._callers == 1:
                with _from_this_thread():
                    self._limit = self._libraries.limit(limits=1)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if self._callers == 0:
                with _from_this_thread():
                    self._limit.restore_original_limits()


@contextmanager
def _from_this_thread() -> Iterator[None]:
    """threadpoolctl ignores every thread but the first that set a limit, and says nothing."""
    OpenBLASController.clear_controlling_thread(force=True)
    yield
    OpenBLASController.clear_controlling_thread()


in_one_thread = OneBlasThread()


class Prediction(NamedTuple):
    scores: Array
    chosen: Array
    sureness: Array
    """The probability that the chosen label is the teacher's."""
    is_familiar: Array

    def probabilities(self) -> Array:
        """The other labels share the rest by their scores, evened out until none is likelier."""
        rows, others = np.arange(len(self.scores)), self.scores.shape[1] - 1
        sure = np.clip(self.sureness, 1 / (others + 1), 1 - 1e-6)[:, None]
        logits = 10 * self.scores
        logits[rows, self.chosen] = -np.inf
        rest, even = np.exp(log_softmax(logits)), 1 / others
        room = (sure / (1 - sure) - even) / (rest.max(1, keepdims=True) - even + 1e-12)
        shares = (1 - sure) * (even + np.clip(room, 0, 1) * (rest - even))
        shares[rows, self.chosen] = sure[:, 0]
        return shares


@dataclass(frozen=True, eq=False)
class Ridge:
    """Each table has a column for each label."""

    meaning: Array
    spelling: Array
    centres: Array
    """The direction of the mean of each label's vectors."""
    usual_closeness: Array
    """The cosine to each centre that its own cases tend to have."""
    calibration: Array
    """The logistic weights of `signs_of`, and then the intercept."""
    least_closeness: Array

    @cached_property
    def _meaning_in_full(self) -> Array:
        return self.meaning.astype(float)

    @in_one_thread
    def predict(self, vectors: Array, features: Array) -> Prediction:
        meaning = self._meaning_in_full.astype(vectors.dtype, copy=False)
        parts = np.array_split(vectors, math.ceil(len(vectors) / _PREDICTED_AT_ONCE))
        scores = np.vstack([waves_of(part) @ meaning for part in parts])
        scores += weighted(features, self.spelling)
        closeness = vectors @ self.centres
        signs = signs_of(scores, closeness, self.usual_closeness)
        lead, nearer_than_usual, _ = signs.T
        is_near_enough = lead >= LEAD_FOR_DISTANCE * -nearer_than_usual
        *weights, intercept = self.calibration
        return Prediction(
            scores=scores,
            chosen=scores.argmax(1),
            sureness=np.exp(-np.logaddexp(0, -(signs @ weights + intercept))),
            is_familiar=is_near_enough & (closeness.max(1) >= self.least_closeness),
        )


def waves_of(vectors: Array) -> Array:
    """Sines are ten times as quick in single precision, which is what the weights learnt from."""
    angles = (vectors @ _turns(vectors.shape[1], vectors.dtype)).astype(np.float32, copy=False)
    waves = np.hstack([np.cos(angles), np.sin(angles, out=angles)])
    waves /= math.sqrt(angles.shape[1])
    return waves.astype(vectors.dtype, copy=False)


@cache
def _turns(width: int, dtype: Any) -> Array:
    """Orthogonal directions of Gaussian length. Shipped weights depend on every detail here."""
    draws = np.random.RandomState(0)  # NumPy promises never to change this generator's stream.
    directions = np.empty((width, WAVES // 2))
    for start in range(0, WAVES // 2, width):
        q, r = np.linalg.qr(draws.normal(size=(width, width)))
        directions[:, start : start + width] = (q * np.sign(np.diag(r)))[:, : WAVES // 2 - start]
    directions *= np.sqrt(SHARPNESS * draws.chisquare(width, WAVES // 2))
    return directions.astype(dtype, copy=False)


def signs_of(scores: Array, closeness: Array, usual: Array) -> Array:
    """What tells a right answer from a wrong one: its lead in score, how much nearer than usual it
    is to its label's centre, and its lead in closeness.
    """
    rows, chosen = np.arange(len(scores)), scores.argmax(1)

    def lead(values: Array) -> Array:
        others = values.copy()
        others[rows, chosen] = -np.inf
        return values[rows, chosen] - others.max(1)

    nearer_than_usual = closeness[rows, chosen] - usual[chosen]
    return np.column_stack([lead(scores), nearer_than_usual, lead(closeness)])
