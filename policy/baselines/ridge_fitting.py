"""Fits the student's head. A shipped student starts without this module, and its heavy imports.

Ridge regression gives exactly what each case would have scored had it been left out. Those scores
weigh meaning against spelling, and calibrate the probabilities.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.linalg import blas, cho_solve, lapack
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from policy.baselines.ridge import (
    WAVES,
    Array,
    OneBlasThread,
    Ridge,
    in_one_thread,
    signs_of,
    waves_of,
)

BLOCK = 8000
"""The cases that are solved for at once. More are learnt block by block, in bounded memory."""
TUNED_ON = 1500
SPELLING_SHARES = (0.03, 0.1, 0.3, 0.9)
PENALTIES = (0.03, 0.1, 0.3, 1.0)
FARTHEST_SHARE = 0.01
"""Of cases like those that it learnt from, this share is unfamiliar however clear its lead."""
_SCALES = (2, 4, 6, 8, 11, 16, 32)

_scipy_in_one_thread = OneBlasThread(besides=in_one_thread.files)


@in_one_thread
@_scipy_in_one_thread
def fit_ridge(
    vectors: Array, features_of: Callable[[Array], Array], targets: Array, truths: Array
) -> Ridge:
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
    signs = signs_of(left_out, closeness, usual)
    least = np.quantile(closeness[rows].max(1), FARTHEST_SHARE, method="lower")
    # What is stored is what is used, so the weights are rounded here.
    return Ridge(
        meaning=meaning.astype(np.float16),
        spelling=spelling.astype(np.float16),
        centres=centres,
        usual_closeness=usual,
        calibration=_calibration(signs, left_out.argmax(1) == truths),
        least_closeness=least - 1e-4,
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
    share, penalty = _tuned(waves_of(vectors[sample]), features, targets[sample].toarray())
    meaning = np.zeros((WAVES, targets.shape[1]), "f")
    spelling = np.zeros((features.shape[1], targets.shape[1]), "f")
    mean_meaning, mean_spelling = meaning.copy(), spelling.copy()
    averaged = math.ceil(len(blocks) / 2)
    for number, rows in enumerate(blocks):
        waves, features = waves_of(vectors[rows]), features_of(rows).astype(np.float32)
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


def _calibration(signs: Array, is_right: Array) -> Array:
    """Imagined cases keep a few easy ones from making it certain: a tie that goes each way, and
    one mistake on a typical case.
    """
    typical = np.median(signs, axis=0)
    tie = typical * [0, 1, 0]
    spread = signs.std(0) + 0.01
    fitted = LogisticRegression(C=3).fit(
        np.vstack([signs, tie, tie, typical]) / spread,
        [*is_right, True, False, False],
        sample_weight=[*np.ones(len(signs)), 1, 1, 0.5],
    )
    return np.append(fitted.coef_[0] / spread, fitted.intercept_)
