import csv
import pickle
import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

from policy.baselines import ridge, ridge_fitting
from policy.baselines.base import UNFAMILIAR, Lesson
from policy.baselines.classifier import Classifier
from policy.baselines.student import Student
from specs.errors import UserError
from tests.encoder import needs_encoder
from tests.support import shared_data

WORDS = {
    "billing": ["invoice", "refund", "charge", "payment", "receipt", "price"],
    "technical": ["crash", "error", "upload", "freeze", "bug", "timeout"],
    "delivery": ["parcel", "courier", "shipping", "tracking", "late", "address"],
}


def made_up(count, seed=0, words=WORDS, between=" "):
    draws = random.Random(seed)
    labels = [list(words)[number % len(words)] for number in range(count)]
    return [between.join(draws.sample(words[label], 3)) for label in labels], labels


def taught(texts, labels, kind=Student, **further):
    needs_encoder()
    return kind.fit(Lesson(texts=texts, labels=labels, **further))


def accuracy(baseline, texts, labels):
    return np.mean([a.value == b for a, b in zip(baseline.answers(texts), labels, strict=True)])


@pytest.fixture(scope="module")
def student():
    return taught(*made_up(60))


def test_it_reads_meaning_and_passes_on_what_is_unlike_its_cases(student):
    known, unknown = student.answers(["refund payment bill", "a recipe for lemon cake"])
    assert (known.value, list(known.flags), unknown.flags) == ("billing", [], [UNFAMILIAR])
    for answer in (known, unknown):
        assert answer.probability == max(answer.probabilities.values())
        assert sum(answer.probabilities.values()) == pytest.approx(1, abs=1e-5)


def test_an_answer_owes_nothing_to_its_neighbours_or_the_order_of_training(student):
    texts = [*made_up(20, seed=1)[0], "", "late " * 3000, "請求"]
    backwards = taught(*(column[::-1] for column in made_up(60)))
    alone = [pickle.loads(pickle.dumps(student)).answers([text])[0] for text in texts[-5:]]
    assert student.answers(texts)[-5:] == alone == backwards.answers(texts[::-1])[4::-1]


def test_it_is_stored_as_data_with_no_vector_and_its_encoder_is_pinned(student, tmp_path):
    student.save(file := tmp_path / "student-1.npz")
    texts = made_up(60)[0]
    assert Student.load(file, tmp_path).answers(texts) == student.answers(texts)
    vectors = student.encoder.encode(texts)
    for array in np.load(file).values():
        for table in (array, array.T):
            if table.ndim == 2 and table.shape[1] == vectors.shape[1]:
                assert (table @ vectors.T / np.linalg.norm(table, axis=1)[:, None]).max() < 0.99

    unfetchable = [student.encoder.hash, None, None]
    with pytest.raises(UserError, match="put its files in"):
        student.encoder.pinned(unfetchable, tmp_path)
    student.encoder.copy_into(tmp_path / "encoder")
    assert student.encoder.pinned(unfetchable, tmp_path).source == str(tmp_path / "encoder")
    with (tmp_path / "encoder/tokenizer.json").open("a") as edited:
        edited.write(" ")
    with pytest.raises(UserError, match="is not here"):
        student.encoder.pinned(unfetchable, tmp_path)
    shutil.rmtree(tmp_path / "encoder")


def test_it_uses_one_thread_of_the_matrix_library_and_gives_the_rest_back(student, monkeypatch):
    def threads():
        found = threadpoolctl.threadpool_info()
        return {x["filepath"]: x["num_threads"] for x in found if x["user_api"] == "blas"}

    seen, waves = [], ridge.waves_of
    for module in (ridge, ridge_fitting):
        monkeypatch.setattr(module, "waves_of", lambda x: seen.append(threads()) or waves(x))
    with threadpoolctl.threadpool_limits(2, user_api="blas"), ThreadPoolExecutor(1) as another:
        another.submit(student.answers, ["refund"]).result()
        taught(*made_up(9))
        assert set(threads().values()) == {2}
    answering, *learning = seen
    assert {answering[numpys] for numpys in ridge.in_one_thread.files} == {1}
    assert {count for each in learning for count in each.values()} == {1}


def test_it_learns_from_a_teachers_probabilities():
    texts, labels = made_up(60)
    second = {"billing": "delivery", "technical": "billing", "delivery": "technical"}
    soft = taught(texts, labels, probabilities=[{x: 0.7, second[x]: 0.3} for x in labels])
    for answer in soft.answers(made_up(6, seed=1)[0]):
        assert sorted(answer.probabilities, key=answer.probabilities.get)[1] == second[answer.value]


def test_an_answer_with_too_few_cases_is_never_given():
    texts, labels = made_up(30)
    rare = taught([*texts, "sue you", "Sue you!", "my lawyer"], [*labels, *["legal"] * 3])
    assert rare.never_gives("legal")
    assert not rare.never_gives("billing")
    assert rare.answers(["my lawyer"])[0].flags == [UNFAMILIAR]
    with pytest.raises(UserError, match="two labels with 3 different training cases"):
        taught(texts[:7], labels[:7])


def test_in_a_script_that_its_encoder_cannot_read_it_is_as_good_as_the_classifier():
    kanji = [chr(code) for code in range(0x9A00, 0x9A60)]
    pairs = ["".join(kanji[start : start + 2]) for start in range(0, len(kanji), 2)]
    words = {str(number): pairs[number * 6 : number * 6 + 8] for number in range(7)}
    train, test = made_up(140, 0, words, "の"), made_up(140, 1, words, "の")
    assert accuracy(taught(*train), *test) >= accuracy(taught(*train, Classifier), *test) - 0.01


@pytest.fixture(scope="module")
def banking():
    """Twelve intents, most of them about cards and so easily confused."""
    with shared_data("banking77", "train.csv").open(newline="") as file:
        rows = list(csv.reader(file))[1:]
    labels = [label for label in dict.fromkeys(row[1] for row in rows) if "card" in label][:12]
    rows = random.Random(0).sample([row for row in rows if row[1] in labels], 700)
    return [list(zip(*part, strict=True)) for part in (rows[:240], rows[240:])]


@pytest.mark.parametrize("block", [8000, 60])
def test_it_beats_the_classifier_and_is_calibrated_whole_or_in_blocks(banking, block, monkeypatch):
    monkeypatch.setattr(ridge_fitting, "BLOCK", block)
    train, (texts, labels) = banking
    student = taught(*train)
    right = accuracy(student, texts, labels)
    assert right > accuracy(taught(*train, Classifier), texts, labels)
    stated = np.mean([each.probability for each in student.answers(texts)])
    assert stated == pytest.approx(right, abs=0.05)
