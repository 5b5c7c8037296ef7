"""TF-IDF of a text's words, pairs of words and runs of two to four characters."""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

from policy.baselines.base import FEWEST_TEXTS, MAX_CHARACTERS, TooLittle
from policy.baselines.words import copy_key, words
from specs.extras import require
from specs.tables.cells import fold

MAX_FEATURES = 30_000
"""Of each kind: words and their pairs, and runs of characters."""
MOST_CHARACTERS_READ = 5_000_000
"""The features are chosen from an even sample of this size, which bounds the memory."""

_TEXTS_AT_ONCE = 256
_MOST_WORDS_REMEMBERED = 2**14
_LONGEST_WORD_REMEMBERED = 20
"""In a script with no spaces, a whole text is one word."""


class _Vocabulary(ABC):
    """The features of one kind. scikit-learn chooses them, but they are counted here, since it
    takes over a second and 90 MB to import, and a millisecond for each call.
    """

    def __init__(self, features: Iterable[str], idf: Any) -> None:
        self.columns = {feature: column for column, feature in enumerate(features)}
        self.idf = idf

    @staticmethod
    @abstractmethod
    def split(text: str) -> list[str]: ...

    def columns_in(self, text: str) -> bytes:
        """As C ints, once for each time that the feature occurs."""
        return self._packed(self.split(text))

    def _packed(self, features: Sequence[str]) -> bytes:
        found = map(self.columns.get, features)
        return array("i", [column for column in found if column is not None]).tobytes()

    def weights_in(self, texts: Sequence[str]) -> Any:
        """Counts on a logarithmic scale, times their IDF, in rows of length 1."""
        import numpy as np
        from scipy import sparse

        found = [self.columns_in(text[:MAX_CHARACTERS]) for text in texts]
        columns = np.frombuffer(bytearray().join(found), np.intc)
        ends = np.cumsum([0, *map(len, found)]) // columns.itemsize
        rows = sparse.csr_matrix(
            (np.ones(len(columns)), columns, ends), (len(texts), len(self.idf))
        )
        rows.sum_duplicates()
        rows.data = (np.log(rows.data) + 1) * self.idf[rows.indices]
        row_of = np.repeat(np.arange(len(texts)), np.diff(rows.indptr))
        rows.data /= np.sqrt(np.bincount(row_of, rows.data**2))[row_of]
        return rows


class _WordsAndPairs(_Vocabulary):
    @staticmethod
    def split(text: str) -> list[str]:
        found = words(fold(text))
        return [*found, *map(" ".join, pairwise(found))]


class _CharacterRuns(_Vocabulary):
    def __init__(self, features: Iterable[str], idf: Any) -> None:
        super().__init__(features, idf)
        self._by_word: dict[str, bytes] = {}

    @staticmethod
    def split(text: str) -> list[str]:
        return [run for word in fold(text).split() for run in _runs_in(word)]

    def columns_in(self, text: str) -> bytes:
        known = self._by_word.get
        return b"".join([known(word) or self._columns_in_new(word) for word in fold(text).split()])

    def _columns_in_new(self, word: str) -> bytes:
        columns = self._packed(_runs_in(word))
        if len(self._by_word) >= _MOST_WORDS_REMEMBERED:
            self._by_word.clear()
        if len(word) <= _LONGEST_WORD_REMEMBERED:
            self._by_word[word] = columns
        return columns


def _runs_in(word: str) -> list[str]:
    spaced = f" {word} "
    return [spaced[at : at + n] for n in (2, 3, 4) for at in range(len(spaced) - n + 1)]


_KINDS = (_WordsAndPairs, _CharacterRuns)


@dataclass(frozen=True, eq=False)
class TextFeatures:
    kinds: Mapping[int, _Vocabulary]
    """By their place in `_KINDS`. A kind with no shared feature is left out."""

    @classmethod
    def fit(cls, texts: Sequence[str]) -> Self:
        """Copies of a text count once, or three of them would give away all of its words."""
        cut = sorted(text[:MAX_CHARACTERS] for text in texts)
        different = list({copy_key(text): text for text in cut}.values())
        step = 1 + sum(map(len, different)) // MOST_CHARACTERS_READ
        tfidf = require("sklearn.feature_extraction.text", "classifier").TfidfVectorizer
        fitted = {}
        for number, kind in enumerate(_KINDS):
            vectoriser = tfidf(analyzer=kind.split, max_features=MAX_FEATURES, min_df=FEWEST_TEXTS)
            try:
                vectoriser.fit(different[::step])
            except ValueError:  # No feature is left.
                continue
            fitted[number] = kind(vectoriser.get_feature_names_out(), vectoriser.idf_)
        if not fitted:
            raise TooLittle(
                f"no {FEWEST_TEXTS} different training cases share a word or part of one, so there "
                "is nothing to learn: add more"
            )
        return cls(fitted)

    @classmethod
    def restored(cls, vocabularies: Sequence[list[str]], arrays: Mapping[str, Any]) -> Self:
        require("scipy.sparse", "classifier")
        kept = ((number, each) for number, each in enumerate(vocabularies) if each)
        return cls({number: _KINDS[number](each, arrays[f"idf{number}"]) for number, each in kept})

    def vocabularies(self) -> list[list[str]]:
        return [list(self.kinds[n].columns) if n in self.kinds else [] for n in range(len(_KINDS))]

    def arrays(self) -> dict[str, Any]:
        return {f"idf{number}": each.idf for number, each in self.kinds.items()}

    def of(self, texts: Sequence[str]) -> Any:
        """A sparse matrix with a row for each text."""
        from scipy import sparse

        parts = []
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            some = texts[start : start + _TEXTS_AT_ONCE]
            parts.append([kind.weights_in(some) for kind in self.kinds.values()])
        return sparse.bmat(parts, format="csr")


def weighted(features: Any, weights: Any) -> Any:
    """`features @ weights`, reading only the weights that the texts have a use for."""
    import numpy as np

    is_used = np.bincount(features.indices, minlength=len(weights)) > 0
    used, places = np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[features.indices]
    shape = features.shape[0], len(used)
    narrow = type(features)((features.data, places, features.indptr), shape=shape)
    return narrow @ weights[used].astype(features.dtype)
