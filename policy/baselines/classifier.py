"""The trained local classifier: TF-IDF and a linear SVM, with fitted probabilities."""

import hashlib
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from policy.baselines.scores import likeliest, log_softmax
from policy.baselines.training import MAX_CHARACTERS, check_training
from policy.baselines.words import words
from specs.answers import Answer
from specs.extras import require
from specs.tables.cells import fold

MAX_FEATURES = 30_000
"""Of each kind: words and their pairs, and runs of two to four characters."""
FOLDS = 5
ENOUGH_HELD_OUT = 1000


@dataclass(frozen=True, eq=False)
class Classifier:
    labels: list[str]
    vectorisers: list[Any]
    weights: list[Any]
    """For each vectoriser, a row for each feature and a column for each label."""
    offsets: Any
    training_hash: str

    @classmethod
    def fit(cls, texts: Sequence[str], labels: Sequence[str]) -> "Classifier":
        vectorisers = _vectorisers()
        np, sparse = require("numpy", "classifier"), require("scipy.sparse", "classifier")
        check_training("classifier", texts, labels)
        # Sorted, so that the order of the training file changes nothing.
        examples = sorted(zip(labels, (text[:MAX_CHARACTERS] for text in texts), strict=True))
        names, targets = np.unique([label for label, _ in examples], return_inverse=True)
        parts = [each.fit_transform(text for _, text in examples) for each in vectorisers]
        features = sparse.hstack(parts, format="csr")
        weights, offsets = _fit_svm(features, targets)
        sharpness = _fit_sharpness(features, targets)
        scaled = (weights * sharpness).astype(np.float32, order="C")
        return cls(
            labels=names.tolist(),
            vectorisers=vectorisers,
            weights=np.split(scaled, [parts[0].shape[1]]),
            offsets=offsets * sharpness,
            training_hash=hashlib.sha256(orjson.dumps(examples)).hexdigest(),
        )

    @classmethod
    def load(cls, path: Path) -> "Classifier":
        vectorisers = _vectorisers()
        with require("numpy", "classifier").load(path, allow_pickle=False) as arrays:
            labels, training_hash, vocabularies = orjson.loads(arrays["words"].tobytes())
            for number, vectoriser in enumerate(vectorisers):
                vectoriser.vocabulary = vocabularies[number]
                vectoriser.idf_ = arrays[f"idf{number}"]
            weights = [arrays[f"weights{number}"] for number in range(len(vectorisers))]
            return cls(labels, vectorisers, weights, arrays["offsets"], training_hash)

    def save(self, path: Path) -> None:
        """As arrays of numbers, which no one need trust as they would a pickle."""
        np = require("numpy", "classifier")
        vocabularies = [each.get_feature_names_out().tolist() for each in self.vectorisers]
        listed = orjson.dumps([self.labels, self.training_hash, vocabularies])
        arrays = {"words": np.frombuffer(listed, np.uint8), "offsets": self.offsets}
        for number, vectoriser in enumerate(self.vectorisers):
            arrays |= {f"idf{number}": vectoriser.idf_, f"weights{number}": self.weights[number]}
        np.savez_compressed(path, **arrays)

    def answer(self, text: str) -> Answer:
        scores = self.offsets
        for vectoriser, weights in zip(self.vectorisers, self.weights, strict=True):
            features = vectoriser.transform([text[:MAX_CHARACTERS]])
            scores = scores + features.data @ weights[features.indices]
        return likeliest(self.labels, scores)

    def identity(self) -> dict[str, Any]:
        """Everything that its answers depend on."""
        from importlib.metadata import version  # It takes longer to load than this whole package.

        return {"training": self.training_hash, "scikit-learn": version("scikit-learn")}


def _vectorisers() -> list[Any]:
    tfidf = require("sklearn.feature_extraction.text", "classifier").TfidfVectorizer
    common = {"preprocessor": fold, "sublinear_tf": True, "max_features": MAX_FEATURES}
    return [
        tfidf(tokenizer=words, token_pattern=None, ngram_range=(1, 2), **common),
        tfidf(analyzer="char_wb", ngram_range=(2, 4), **common),
    ]


def _fit_svm(features: Any, targets: Any) -> tuple[Any, Any]:
    import numpy as np
    from sklearn.svm import LinearSVC

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # advice on few cases for each label
        svm = LinearSVC(C=0.5, dual=True, tol=0.01, random_state=0).fit(features, targets)
    weights, offsets = svm.coef_.T, svm.intercept_
    if len(svm.classes_) == 2:  # which share one score
        return np.hstack([-weights, weights]), np.hstack([-offsets, offsets])
    return weights, offsets


def _fit_sharpness(features: Any, targets: Any) -> float:
    """The factor that turns margins into probabilities, chosen by cross-validation."""
    import numpy as np

    # The targets are sorted, so this deals each label's cases out in turn.
    folds = (np.arange(len(targets)) - np.searchsorted(targets, targets) - 1) % FOLDS
    can_spare = np.bincount(targets)[targets] > 1
    margins: list[Any] = []
    truths: list[int] = []
    for number in range(FOLDS):
        held = (folds == number) & can_spare
        if held.any() and len(truths) < ENOUGH_HELD_OUT:
            weights, offsets = _fit_svm(features[~held], targets[~held])
            margins.append(features[held] @ weights + offsets)
            truths += targets[held].tolist()
    if not truths:
        return 1.0

    def loss(sharpness: float) -> float:
        logs = log_softmax(np.vstack(margins) * sharpness)
        # One imagined mistake, so that a few easy cases do not make it certain of everything.
        return -float(logs[np.arange(len(truths)), truths].sum() + logs.mean())

    return float(min(np.geomspace(0.25, 32, 43), key=loss))
