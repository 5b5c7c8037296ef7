"""The student's arithmetic: ridge regression on sentence vectors and TF-IDF together.

Random Fourier features ("waves") stand in for a Gaussian kernel on the vectors, so the result is a
table of weights and holds no case. Ridge regression gives exactly what each case would have scored
had it been left out. Those scores weigh the two parts, and calibrate the probabilities.
"""

import math
import os
import threading
from collections.abc import Callable
from contextlib import ContextDecorator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from scipy.linalg import blas, cho_solve, lapack
from scipy.special import expit, softmax
from threadpoolctl import ThreadpoolController

from policy.baselines.features import weighted

Array: TypeAlias = Any

WAVES = 6144
SHARPNESS = 1.5
"""The kernel is exp(SHARPNESS * (cosine - 1))."""
BLOCK = 8000
"""The cases that are solved for at once. More are learnt block by block, in bounded memory."""
TUNED_ON = 1500
SPELLING_SHARES = (0.03, 0.1, 0.3, 0.9)
PENALTIES = (0.03, 0.1, 0.3, 1.0)
LEAD_FOR_DISTANCE = 1.65
"""The farther than usual a text is from its label's centre, the clearer the lead that it needs."""
FARTHEST_SHARE = 0.01
"""Of cases like those that it learnt from, this share is unfamiliar however clear its lead."""
_PREDICTED_AT_ONCE = 48
"""A text's waves take 100 KB while they are made."""
_SCALES = (2, 4, 6, 8, 11, 16, 32)


class _OneBlasThread(ContextDecorator):
    """The matrix library's threads spin while they wait, which on a busy machine costs many times
    the work, and their number changes the rounding. Its limit is the process's, so the last caller
    to leave lifts it.
    """

    def __init__(self) -> None:
        self._libraries = ThreadpoolController().select(user_api="blas")
        self._begin()
        os.register_at_fork(after_in_child=self._begin)

    def _begin(self) -> None:
        self._lock, self._callers = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            self._callers += 1
            if self._callers == 1:
                self._limit = self._libraries.limit(limits=1)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if self._callers == 0:
                self._limit.restore_original_limits()


_in_one_thread = _OneBlasThread()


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
        rest, even = softmax(logits, axis=1), 1 / others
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
    """The logistic weights of `_signs`, and then the intercept."""
    least_closeness: Array

    @classmethod
    @_in_one_thread
    def fit(
        cls, vectors: Array, features_of: Callable[[Array], Array], targets: Array, truths: Array
    ) -> Self:
        """The rows must be in a random order. `truths` has -1 for a label that is not learnt."""
        blocks = np.array_split(np.arange(len(vectors)), math.ceil(len(vectors) / BLOCK))
        meaning, spelling, left_out = _regress(vectors, features_of, targets, blocks)
        sums = np.stack([vectors[truths == k].sum(0) for k in range(targets.shape[1])], axis=1)
        centres = sums / np.linalg.norm(sums, axis=0)
        learnt = np.flatnonzero(truths >= 0)
        own = _closeness_left_out(vectors, sums, truths)
        usual = np.bincount(truths[learnt], own[learnt]) / np.bincount(truths[learnt])
        usual = 0.6 * usual + 0.4 * np.median(own[learnt])  # A few cases say little on their own.
        last = blocks[-1]
        closeness, truths, own = vectors[last] @ centres, truths[last], own[last]
        rows = np.flatnonzero(truths >= 0)
        closeness[rows, truths[rows]] = own[rows]
        signs = _signs(left_out, closeness, usual)
        least = np.quantile(closeness[rows].max(1), FARTHEST_SHARE, method="lower")
        # What is stored is what is used, so the weights are rounded here.
        return cls(
            meaning=meaning.astype(np.float16),
            spelling=spelling.astype(np.float16),
            centres=centres,
            usual_closeness=usual,
            calibration=_calibration(signs, left_out.argmax(1) == truths),
            least_closeness=least - 1e-4,
        )

    @cached_property
    def _meaning_in_full(self) -> Array:
        return self.meaning.astype(float)

    @_in_one_thread
    def predict(self, vectors: Array, features: Array) -> Prediction:
        meaning = self._meaning_in_full.astype(vectors.dtype, copy=False)
        parts = np.array_split(vectors, math.ceil(len(vectors) / _PREDICTED_AT_ONCE))
        scores = np.vstack([_waves(part) @ meaning for part in parts])
        scores += weighted(features, self.spelling)
        closeness = vectors @ self.centres
        signs = _signs(scores, closeness, self.usual_closeness)
        lead, nearer_than_usual, _ = signs.T
        is_near_enough = lead >= LEAD_FOR_DISTANCE * -nearer_than_usual
        *weights, intercept = self.calibration
        return Prediction(
            scores=scores,
            chosen=scores.argmax(1),
            sureness=expit(signs @ weights + intercept),
            is_familiar=is_near_enough & (closeness.max(1) >= self.least_closeness),
        )


def _closeness_left_out(vectors: Array, sums: Array, truths: Array) -> Array:
    """Each unit vector's cosine to the sum of its label's others. It is void for a label of -1."""
    with_all = np.zeros(len(truths))
    for label, total in enumerate(sums.T):
        with_all[truths == label] = vectors[truths == label] @ total
    squared_length = (sums**2).sum(0)[truths] - 2 * with_all + 1
    return (with_all - 1) / np.sqrt(np.maximum(squared_length, 1e-6))


def _regress(
    vectors: Array, features_of: Callable[[Array], Array], targets: Array, blocks: list[Array]
) -> tuple[Array, Array, Array]:
    """Both tables of weights, and the scores of the last block's cases, each one left out.

    Each block corrects what those before it learnt. The result is the mean over the later half of
    the blocks, which evens out the noise of any one.
    """
    sample = blocks[0][:TUNED_ON]
    features = features_of(sample).astype(np.float32)
    share, penalty = _tuned(_waves(vectors[sample]), features, targets[sample].toarray())
    meaning = np.zeros(
        (2 * _turns(vectors.shape[1], vectors.dtype).shape[1], targets.shape[1]), "f"
    )
    spelling = np.zeros((features.shape[1], targets.shape[1]), "f")
    mean_meaning, mean_spelling = meaning.copy(), spelling.copy()
    averaged = math.ceil(len(blocks) / 2)
    for number, rows in enumerate(blocks):
        waves, features = _waves(vectors[rows]), features_of(rows).astype(np.float32)
        wanted = targets[rows].toarray()
        kernel = _products(features)
        kernel *= share / (1 - share)
        _add_products(kernel, waves)
        factor = _cholesky(kernel, penalty / (1 - share))
        missed = wanted - waves @ meaning - features @ spelling
        dual = cho_solve((factor, True), missed, check_finite=False)
        if number == len(blocks) - 1:
            left_out = waves @ mean_meaning + features @ mean_spelling
            left_out += (wanted - _errors_left_out(factor, dual)) / averaged
        del kernel, factor
        meaning += waves.T @ dual
        spelling += features.T @ dual * (share / (1 - share))
        if number >= len(blocks) - averaged:
            mean_meaning += meaning / averaged
            mean_spelling += spelling / averaged
    return mean_meaning, mean_spelling, left_out


def _tuned(waves: Array, features: Array, wanted: Array) -> tuple[float, float]:
    """The share of spelling in the kernel, and the penalty, that predict left-out cases best."""
    meaning, spelling = waves @ waves.T, _products(features)

    @cache
    def loss(share: float, penalty: float) -> float:
        factor = _cholesky((1 - share) * meaning + share * spelling, penalty)
        dual = cho_solve((factor, True), wanted, check_finite=False)
        scores = wanted - _errors_left_out(factor, dual)
        # Squared error would reward a fit that sorts the labels no better. The floor keeps a few
        # wrong labels from deciding.
        agreeing = ((softmax(scores * each, axis=1) * wanted).sum(1) for each in _SCALES)
        return min(-float(np.log(each + 0.02).sum()) for each in agreeing)

    # More spelling wants a higher penalty, so the search begins along that line.
    share, _ = min(zip(SPELLING_SHARES, PENALTIES, strict=True), key=lambda pair: loss(*pair))
    penalty = min(PENALTIES, key=lambda each: loss(share, each))
    return min(SPELLING_SHARES, key=lambda each: loss(each, penalty)), penalty


def _cholesky(kernel: Array, penalty: float) -> Array:
    """It works in place: a symmetric matrix's transpose is the same, in the order LAPACK wants."""
    kernel.flat[:: len(kernel) + 1] += penalty
    return lapack.spotrf(kernel.T, lower=True, overwrite_a=True)[0]


def _errors_left_out(factor: Array, dual: Array) -> Array:
    """It uses up `factor`."""
    inverse = lapack.strtri(factor, lower=True, overwrite_c=True)[0]
    return dual / np.einsum("ij,ij->j", inverse, inverse)[:, None]


def _products(features: Array) -> Array:
    """A triangle of `features @ features.T`. Common features are quicker to multiply densely."""
    count, columns = features.shape[0], features.tocsc()
    is_common = np.diff(columns.indptr) > count / 20
    common, rare = columns[:, is_common], columns[:, ~is_common].tocsr()
    products = np.zeros((count, count), np.float32)
    for start in range(0, count, 1000):
        products[start : start + 1000] = (rare[start : start + 1000] @ rare.T).toarray()
    for start in range(0, common.shape[1], 2000):
        _add_products(products, common[:, start : start + 2000].toarray(order="C"))
    return products


def _add_products(kernel: Array, rows: Array) -> None:
    """Adds `rows @ rows.T` in place, to the one triangle that `_cholesky` reads."""
    blas.ssyrk(1.0, rows.T, beta=1.0, c=kernel.T, trans=True, lower=True, overwrite_c=True)


def _waves(vectors: Array) -> Array:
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


def _signs(scores: Array, closeness: Array, usual: Array) -> Array:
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


def _calibration(signs: Array, is_right: Array) -> Array:
    """Imagined cases keep a few easy ones from making it certain: a tie that goes each way, and
    one mistake on a typical case.
    """
    from sklearn.linear_model import LogisticRegression  # A shipped student starts without it.

    typical = np.median(signs, axis=0)
    tie = typical * [0, 1, 0]
    spread = signs.std(0) + 0.01
    fitted = LogisticRegression(C=3).fit(
        np.vstack([signs, tie, tie, typical]) / spread,
        [*is_right, True, False, False],
        sample_weight=[*np.ones(len(signs)), 1, 1, 0.5],
    )
    return np.append(fitted.coef_[0] / spread, fitted.intercept_)
