"""Each measure against scikit-learn."""

import numpy as np
import pytest
from sklearn import metrics

from scripts.benchmarks.promises import measures
from scripts.benchmarks.promises.world import World


@pytest.mark.parametrize("kind", measures.KINDS)
def test_each_measure_is_scikit_learns(kind):
    draw, truths = measures.KINDS[kind]
    label, answer, sure = drawn = draw(np.random.default_rng(1), (1, 300))
    expected = {name: measure(*(each[0] for each in drawn)) for name, measure in truths.items()}
    if kind == "multi":
        label, answer = measures.SETS[label], measures.SETS[answer]
    expected["commonest_label_accuracy"] = np.unique(label, return_counts=True)[1].max() / 300
    if kind == "noul":
        expected["macro_f1"] = metrics.f1_score(label[0], answer[0], average="macro")
    with World() as world:
        world.add_cases(label)
        world.add_answers("a", answer[..., None], kind=kind, sure=sure[..., None])
        rows = world.rows(
            "FROM classifier_scores WHERE coalesce(label, '1') = '1' OR measure LIKE 'commonest%'"
        )
    found = {row["measure"]: row["value"] for row in rows}
    assert {name: found[name] for name in expected} == pytest.approx(expected)
