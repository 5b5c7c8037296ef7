"""The student and a scikit-learn estimator, as arms of a study."""

import json
import random
import shutil

import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import runner
from policy.baselines import encoder, network
from specs.errors import UserError
from tests.encoder import needs_encoder

WORDS = {
    "billing": ["invoice", "refund", "charge", "payment", "receipt", "price", "fee"],
    "technical": ["crash", "error", "upload", "freeze", "bug", "timeout", "glitch"],
}
QUESTIONS = """
[questions]
team = { instructions = "?", label = "team" }
urgent = { kind = "noul", instructions = "?", label = "urgent" }
size = { kind = "score", instructions = "?", levels = ["2", "1"], label = "size" }
tags = { kind = "multi", instructions = "?", options = ["money", "legal"], label = "tags" }
"""


def made_up(count, seed):
    draws = random.Random(seed)
    for number in range(count):
        team, is_money = list(WORDS)[number % 2], number % 2 == 0
        yield {
            "body": " ".join(draws.sample(WORDS[team], 4)),
            "team": team,
            "urgent": "yes" if is_money else "no",
            "size": "2" if is_money else "1",
            "tags": "money" if is_money else "none",
        }


TRAIN, CASES = list(made_up(40, 0)), list(made_up(10, 1))
QUICK = {"cases": CASES, "text": "body", "label": "team"}


def test_a_student_answers_each_kind_of_question_and_a_text_is_encoded_once(bench, monkeypatch):
    needs_encoder()
    encoded, real = [], network.Network._encode
    monkeypatch.setattr(encoder, "_loaded", {})
    monkeypatch.setattr(
        network.Network, "_encode", lambda self, new: encoded.extend(new) or real(self, new)
    )
    bench.study('[arms.student]\n[arms.minilm]\nonly = ["team"]', questions=QUESTIONS)
    done = bench.evaluate(cases=CASES, train=TRAIN)
    rows = done.sql("SELECT * FROM decisions WHERE run = $run AND arm = 'student'")
    assert len(rows) == 40
    assert all(row["correct"] and row["probability"] > 0.5 for row in rows)
    assert len(encoded) == len(set(encoded))


def test_an_unfamiliar_text_goes_to_the_next_stage_and_a_named_encoder_travels(bench):
    needs_encoder().copy_into(bench.folder / "mine")
    arms = '[arms.student]\nencoder = "mine"\n[arms.both]\nroute = "student >= 0.5 else mock"'
    bench.study(arms, questions='[questions.team]\ninstructions = "?"\nlabel = "team"')
    bench.evaluate(cases=CASES, train=TRAIN, arms="both").ship("shipped", policy="both", force=True)
    shutil.rmtree(bench.folder / "mine")
    assert str(bench.folder) not in json.dumps((bench.folder / "shipped/policy.json").read_text())
    with runner.load_policy("shipped") as policy:
        texts = (TRAIN[0]["body"], "a recipe for lemon cake")
        assert [policy.decide({"body": text}).decided_by for text in texts] == ["student", "mock"]


@pytest.mark.parametrize("is_fitted", [False, True])
def test_an_estimator_is_an_arm_with_probabilities(bench, is_fitted):
    pipeline, further = make_pipeline(TfidfVectorizer(), LogisticRegression()), {"train": TRAIN}
    if is_fitted:
        pipeline.fit([row["body"] for row in TRAIN], [row["team"] for row in TRAIN])
        further = {}
    done = bench.evaluate(**QUICK, arms={"svm": pipeline}, **further)
    rows = done.sql("SELECT correct, probability FROM decisions WHERE run = $run")
    assert [row["correct"] and row["probability"] > 0.5 for row in rows] == [True] * 10
    assert hasattr(pipeline[-1], "coef_") == is_fitted
    with pytest.raises(UserError, match="only be shipped as a pickle"):
        done.ship("shipped", force=True)
    pipeline.set_params(logisticregression__C=5)
    with pytest.raises(UserError, match="code of arm svm"):
        bench.evaluate(**QUICK, arms={"svm": pipeline}, **further)


def test_an_estimator_that_needs_numbers_is_told_so(bench):
    with pytest.raises(UserError, match="takes a vectoriser first"):
        bench.evaluate(**QUICK, train=TRAIN, arms=LogisticRegression())
