import random

import numpy as np
import pytest

from policy.baselines import batched_graph, network
from policy.baselines.encoder import Encoder
from tests.encoder import needs_encoder

WORDS = ["card", "late", "refund", "why", "1,000", "?", "parcel", "Zürich", "freezing", "請求"]


@pytest.fixture
def files():
    needs_encoder()
    return Encoder.named()._files()


def assert_is_as_published(loaded, files, count):
    draws, published = random.Random(0), network._session_of(files.network)
    texts = ["", *(" ".join(draws.choices(WORDS, k=draws.randint(1, 4))) for _ in range(count))]
    for text, encoded in zip(texts, loaded.encoded(texts), strict=True):
        mean = network._states(published, [loaded.tokens(text)])[0].mean(0)
        assert np.array_equal(encoded.vector, mean / np.linalg.norm(mean))


def test_in_a_batch_each_vector_is_what_the_published_network_gives_for_its_text_alone(files):
    loaded = network.Network(files, "minilm")
    assert loaded.takes_batches
    assert_is_as_published(loaded, files, 60)


def test_a_network_that_the_rewriting_does_not_mend_takes_one_text_at_a_time(files, monkeypatch):
    monkeypatch.setattr(batched_graph, "_QUANTISES", "an operator that it does not have")
    loaded = network.Network(files, "minilm")
    assert not loaded.takes_batches
    assert_is_as_published(loaded, files, 12)


def test_only_the_latest_vectors_are_remembered_and_a_failure_is_not(files, monkeypatch):
    loaded = Encoder.named()._network()
    monkeypatch.setattr(network, "MOST_RECENT", 3)
    with monkeypatch.context() as broken:
        broken.setattr(network, "_states", None)
        with pytest.raises(TypeError):
            loaded.encoded(["order 0"])
    assert len(loaded.encoded([f"order {number}" for number in range(5)])) == 5
    assert (len(loaded._recent), loaded._under_way) == (3, {})
