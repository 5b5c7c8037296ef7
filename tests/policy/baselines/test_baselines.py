import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_union

from policy.baselines.base import Lesson
from policy.baselines.classifier import Classifier
from policy.baselines.features import TextFeatures
from policy.baselines.keywords import Keywords
from policy.baselines.minilm import MiniLM
from policy.baselines.words import words
from specs.errors import UserError
from specs.questions import Choice
from specs.tables.cells import fold
from specs.tables.tabular import read_rows
from tests.support import shared_data

TRAINING = {
    "I was charged twice on my invoice": "billing",
    "Please refund the last invoice": "billing",
    "An invoice is missing": "billing",
    "請求の宛名を変えたい": "billing",
    "The same error again": "technical",
    "毎朝エラーで止まります": "technical",
    "請求書の金額が違います": "billing",
    "請求が二重になっています": "billing",
    "The app crashes with an error": "technical",
    "An error appears when I export": "technical",
    "アプリでエラーが出ます": "technical",
    "保存するとエラーになります": "technical",
}
UNSEEN = {
    "Where is my invoice?": "billing",
    "今月の請求について": "billing",
    "Another error today": "technical",
    "起動時にエラー": "technical",
}
RULES = {
    "billing": ["invoice", "charge", "refund*", "請求", "$"],
    "account": ["sign in", "pin"],
}


def minilm(options):
    try:
        return MiniLM.fit(Lesson(question=Choice("Which?", options)))
    except UserError as error:
        if "cannot fetch" not in str(error):
            raise
        pytest.skip(str(error))


def taught(baseline, texts, labels):
    return baseline.fit(Lesson(texts=list(texts), labels=list(labels)))


def banking(name):
    rows = [row.values for row in read_rows(shared_data("banking77", name))]
    return [row["text"] for row in rows], [row["category"] for row in rows]


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("Two INVOICES", "billing"),
        ("you keep charging me", "billing"),
        ("is it refundable?", "billing"),
        ("ご請求の件", "billing"),
        ("it says $40", "billing"),
        ("Sign-in fails", "account"),
        ("my PIN, signing in, and an invoice", "account"),
        ("the spinner never stops", None),
        ("a sign of trouble in here", None),
    ],
)
def test_rules_match_whole_words_with_their_endings(text, label):
    answer = Keywords.from_rules(RULES, None).answers([text])[0]
    assert (answer.value, answer.probability, answer.confidence) == (label, None, None)


def test_no_match_and_a_tie_go_to_the_default():
    rules = Keywords.from_rules(RULES, "review")
    assert (
        rules.answers(["hello"])[0].value == rules.answers(["pin and invoice"])[0].value == "review"
    )
    assert Keywords.from_rules(RULES, None).answers(["pin and invoice"])[0].value == "billing"


def test_an_empty_keyword_is_refused():
    with pytest.raises(UserError, match="holds no word"):
        Keywords.from_rules({"billing": [" *"]}, None)


@pytest.mark.parametrize("kind", [Keywords, Classifier])
def test_learning_works_in_english_and_japanese_and_survives_pickling(kind):
    baseline = pickle.loads(pickle.dumps(taught(kind, TRAINING, TRAINING.values())))
    assert {text: baseline.answers([text])[0].value for text in UNSEEN} == UNSEEN


@pytest.mark.parametrize("kind", [Keywords, Classifier])
def test_neither_training_order_nor_threads_change_an_answer(kind):
    texts, labels = list(TRAINING), list(TRAINING.values())
    forward, backward = taught(kind, texts, labels), taught(kind, texts[::-1], labels[::-1])
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda text: backward.answers([text])[0], list(UNSEEN) * 10))
    assert answers == [forward.answers([text])[0] for text in UNSEEN] * 10
    assert forward.answers(list(UNSEEN)) == answers[: len(UNSEEN)]


@pytest.mark.parametrize("kind", [Keywords, Classifier])
@pytest.mark.parametrize(
    ("texts", "labels", "message"),
    [
        (["a", "b"], ["x", "x"], "at least two labels"),
        (["", "?"], ["x", "y"], "no words"),
        (["a"] * 1001, list(map(str, range(1001))), "up to 1,000 labels"),
    ],
)
def test_useless_training_cases_are_refused(kind, texts, labels, message):
    with pytest.raises(UserError, match=message):
        taught(kind, texts, labels)


def test_the_classifier_gives_a_distribution_and_no_confidence():
    answer = taught(Classifier, ["pay 1", "pay 2", "pay 3", "bug", "login"], "aaabc").answers(
        ["pay"]
    )[0]
    assert answer.probability == answer.probabilities["a"] == max(answer.probabilities.values())
    assert sum(answer.probabilities.values()) == pytest.approx(1, abs=1e-5)
    assert answer.confidence is None


def test_the_classifier_is_accurate_and_calibrated_on_banking77():
    classifier = taught(Classifier, *banking("train.csv"))
    texts, labels = (column[::3] for column in banking("test.csv"))
    answers = classifier.answers(texts)
    accuracy = sum(a.value == label for a, label in zip(answers, labels, strict=True)) / len(texts)
    assert accuracy >= 0.85
    assert sum(a.probability for a in answers) / len(texts) == pytest.approx(accuracy, abs=0.04)


def test_minilm_reads_descriptions_and_survives_pickling():
    options = {"a": "Invoices, payments and refunds", "b": "Crashes and bugs", "c": "請求"}
    baseline = pickle.loads(pickle.dumps(minilm(options)))
    texts = ["I want my money back", "The program froze " * 500, "請求"]
    with ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(lambda text: baseline.answers([text])[0], texts))
    assert [answer.value for answer in answers] == ["a", "b", "c"]
    assert answers == [baseline.answers([text])[0] for text in texts]
    assert sum(baseline.answers([""])[0].probabilities.values()) == pytest.approx(1, abs=1e-5)


def test_minilm_needs_no_training_on_banking77():
    texts, labels = banking("test.csv")
    baseline = minilm(dict.fromkeys(labels))
    right = sum(
        baseline.answers([t])[0].value == label for t, label in zip(texts, labels, strict=True)
    )
    assert right / len(texts) >= 0.60


def test_minilm_loads_from_a_folder(tmp_path, monkeypatch):
    from_hub = minilm({"billing": None, "technical": None})
    from huggingface_hub import hf_hub_download

    monkeypatch.setenv("RUNNER_MINILM", str(tmp_path))
    with pytest.raises(UserError, match=r"needs tokenizer\.json"):
        minilm(dict.fromkeys(from_hub.options))
    for name in ("tokenizer.json", "onnx/model_quantized.onnx"):
        cached = hf_hub_download(from_hub.encoder.source, name, local_files_only=True)
        (tmp_path / name.removeprefix("onnx/")).symlink_to(cached)
    assert (
        minilm(dict.fromkeys(from_hub.options)).answers(["my bill"])[0]
        == from_hub.answers(["my bill"])[0]
    )


def test_the_features_are_those_that_scikit_learn_counts():
    """Folders were shipped with weights for its counts."""
    texts = [
        "Refunds a refund, I said!",
        "ご請求の件でご連絡いたしました",
        "",
        "x  y\tＡＢ",
    ]
    taught = [f"{text} {word}" for text in texts for word in ("one", "two", "three")]
    common = {"preprocessor": fold, "sublinear_tf": True, "min_df": 3}
    theirs = make_union(
        TfidfVectorizer(tokenizer=words, token_pattern=None, ngram_range=(1, 2), **common),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), **common),
    )
    wanted = theirs.fit(taught).transform(texts).toarray()
    assert TextFeatures.fit(taught).of(texts).toarray() == pytest.approx(wanted, abs=1e-12)
