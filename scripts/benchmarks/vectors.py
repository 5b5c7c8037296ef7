"""Public data, with its sentence vectors worked out once and kept on disk between benchmarks."""

import csv
import os
import random
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from policy.baselines.encoder import Encoder
from policy.baselines.network import TextVector, key_of
from scripts.benchmarks.measure import SHARED_DATA

FOLDER = Path(os.environ.get("BENCH_VECTORS") or Path(tempfile.gettempdir()) / "runner-vectors")


class Public(NamedTuple):
    texts: list[str]
    labels: list[str]
    vectors: Any

    def rows(self, places: Sequence[int]) -> "Public":
        texts, labels = ([column[place] for place in places] for column in self[:2])
        return Public(texts, labels, self.vectors[places])


def labelled(name: str, part: str = "train") -> list[tuple[str, str]]:
    if not (source := SHARED_DATA / name / f"{part}.csv").exists():
        sys.exit(f"not measured: {source} is absent")
    with source.open(newline="", encoding="utf-8") as file:
        return [(text, label) for text, label in list(csv.reader(file))[1:]]


def varied(name: str, count: int) -> list[tuple[str, str]]:
    """More rows than the file has: each of its texts, with two of its words added at random."""
    rows, draws = labelled(name), random.Random(0)
    words = sorted({word for text, _ in rows for word in text.split() if word.isalpha()})
    chosen = draws.choices(rows, k=count)
    return [(" ".join([text, *draws.sample(words, 2)]), label) for text, label in chosen]


def public(name: str, part: str = "train") -> Public:
    """From here on, this process's encoder knows these texts."""
    texts, labels = map(list, zip(*labelled(name, part), strict=True))
    saved = FOLDER / f"{name}-{part}.npy"
    if not saved.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        np.save(saved, Encoder.named().encode_all(texts))
    vectors = np.load(saved)
    known = {key_of(text): TextVector(each, 0) for text, each in zip(texts, vectors, strict=True)}
    Encoder.named()._network().kept |= known
    return Public(texts, labels, vectors)
