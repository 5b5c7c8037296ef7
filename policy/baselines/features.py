"""TF-IDF of a text's words, pairs of words and runs of two to four characters."""

from array import array
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple, Self

from policy.baselines.base import FEWEST_TEXTS, MAX_CHARACTERS, TooLittle
from policy.baselines.words import copy_key, words
from specs.extras import require
from specs.tables.cells import fold

MAX_FEATURES = 30_000
"""Of each kind: words and their pairs, and runs of characters."""
MOST_CHARACTERS_READ = 5_000_000
"""The features are chosen from an even sample of this size, which bounds the memory."""
_SHORT_WORD = 12
"""Only such words' runs are remembered: in a script with no spaces, a whole text is one word."""


def _words_and_pairs(text: str) -> list[str]:
    found = words(fold(text))
    return [*found, *map(" ".join, pairwise(found))]


def _runs_of_characters(text: str) -> list[str]:
    runs: list[str] = []
    for word in fold(text).split():
        runs += _runs_in_short(word) if len(word) <= _SHORT_WORD else _runs_in(word)
    return runs


def _runs_in(word: str) -> list[str]:
    spaced = f" {word} "
    return [spaced[at : at + n] for n in (2, 3, 4) for at in range(len(spaced) - n + 1)]


_runs_in_short = lru_cache(maxsize=2**12)(_runs_in)
_KINDS = (_words_and_pairs, _runs_of_characters)


class _Vocabulary(NamedTuple):
    columns: dict[str, int]
    idf: Any

    @classmethod
    def of(cls, features: Sequence[str], idf: Any) -> Self:
        return cls({feature: column for column, feature in enumerate(features)}, idf)


@dataclass(frozen=True, eq=False)
class TextFeatures:
    """scikit-learn chooses the features. They are counted here, since it takes over a second and
    90 MB to import, and a millisecond for each call.
    """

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
        for number, split in enumerate(_KINDS):
            vectoriser = tfidf(analyzer=split, max_features=MAX_FEATURES, min_df=FEWEST_TEXTS)
            try:
                vectoriser.fit(different[::step])
            except ValueError:  # No feature is left.
                continue
            fitted[number] = _Vocabulary.of(vectoriser.get_feature_names_out(), vectoriser.idf_)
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
        return cls({number: _Vocabulary.of(each, arrays[f"idf{number}"]) for number, each in kept})

    def vocabularies(self) -> list[list[str]]:
        return [list(self.kinds[n].columns) if n in self.kinds else [] for n in range(len(_KINDS))]

    def arrays(self) -> dict[str, Any]:
        return {f"idf{number}": each.idf for number, each in self.kinds.items()}

    def of(self, texts: Sequence[str]) -> Any:
        """A sparse matrix with a row for each text."""
        from scipy import sparse

        return sparse.hstack([self._of_kind(number, texts) for number in self.kinds], format="csr")

    def _of_kind(self, number: int, texts: Sequence[str]) -> Any:
        """Counts on a logarithmic scale, times their IDF, in rows of length 1."""
        import numpy as np
        from scipy import sparse

        split, (columns, idf) = _KINDS[number], self.kinds[number]
        places, counts, ends = array("i"), array("d"), [0]
        for text in texts:
            counted: Counter[Any] = Counter(map(columns.get, split(text[:MAX_CHARACTERS])))
            counted.pop(None, None)
            places.fromlist(list(counted))
            counts.fromlist(list(counted.values()))
            ends.append(len(places))
        rows = sparse.csr_matrix((counts, places, ends), shape=(len(texts), len(idf)))
        rows.sort_indices()
        rows.data = (np.log(rows.data) + 1) * idf[rows.indices]
        row_of = np.repeat(np.arange(len(texts)), np.diff(ends))
        rows.data /= np.sqrt(np.bincount(row_of, rows.data**2))[row_of]
        return rows


def weighted(features: Any, weights: Any) -> Any:
    """`features @ weights`, reading only the weights that the texts have a use for."""
    import numpy as np

    used, places = np.unique(features.indices, return_inverse=True)
    shape = features.shape[0], len(used)
    narrow = type(features)((features.data, places, features.indptr), shape=shape)
    return narrow @ weights[used].astype(features.dtype)
