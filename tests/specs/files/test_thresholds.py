import pytest

from specs.errors import UserError
from specs.files.thresholds import Thresholds, load_thresholds, read_thresholds, thresholds_text

JEV = {"jev": "jev-1"}


def write_thresholds(path, entries):
    path.write_text(thresholds_text(path, entries))


@pytest.fixture
def path(tmp_path):
    entries = [
        Thresholds(model="jev", version="jev-1", measure="confidence", values={"a": 0.7, "b": 0.9}),
        Thresholds(model="clef", measure="confidence", values={"a": 0.8}, withheld={"b": "unsafe"}),
    ]
    write_thresholds(tmp_path / "t.toml", entries)
    return tmp_path / "t.toml"


def load(path, models, measure=None, **keys):
    return load_thresholds(path, arm="arm", models=models, measure=measure, **keys)


def test_a_model_is_found_under_any_name_for_its_version(path):
    assert load(path, {"pinned": "jev-1"}, needed=["a"])[0].values == {"a": 0.7, "b": 0.9}


@pytest.mark.parametrize(
    ("models", "measure", "message"),
    [
        ({"haiku": "h"}, None, "not for haiku"),
        (JEV | {"haiku": "h"}, None, r"not for haiku\+jev"),
        ({"jev": "jev-2"}, None, "measured on jev-1, and jev is now jev-2"),
        (JEV, "probability", "not on its probability"),
        ({"clef": "c"}, None, r"no threshold of clef for b \(unsafe\)"),
    ],
)
def test_a_file_that_does_not_fully_cover_the_model_is_refused(path, models, measure, message):
    with pytest.raises(UserError, match=message):
        load(path, models, measure, every_key=True)


def test_a_typed_threshold_fills_any_gap(path):
    assert load(path, {"clef": "c"}, every_key=True, exempt=["b"])[0].values == {"a": 0.8}
    assert load(path, {"haiku": "h"}, needed=["a"], exempt=["a"]) == []


def test_arms_of_one_model_keep_their_own_thresholds(tmp_path):
    path = tmp_path / "t.toml"
    for arm, value in (("arm", 0.6), ("other", 0.9)):
        entry = Thresholds(model="jev", measure="confidence", arm=arm, values={"a": value})
        write_thresholds(path, [entry])
    assert load(path, JEV, needed=["a"])[0].values == {"a": 0.6}
    with pytest.raises(UserError, match="several entries"):
        load_thresholds(path, arm="third", models=JEV, measure=None, needed=["a"])


def test_writing_keeps_other_keys_and_models(path):
    write_thresholds(path, [Thresholds(model="clef", measure="confidence", values={"b": 0.95})])
    jev, clef = read_thresholds(path)
    assert (jev.values["a"], clef.values, clef.withheld) == (0.7, {"a": 0.8, "b": 0.95}, {})


def test_a_file_of_another_kind_is_never_overwritten(tmp_path):
    path = tmp_path / "study.toml"
    path.write_text('title = "mine"')
    with pytest.raises(UserError, match="title"):
        write_thresholds(path, [Thresholds(model="jev", measure="confidence")])
    assert path.read_text() == 'title = "mine"'


def test_simulated_thresholds_never_replace_real_ones(path):
    entry = Thresholds(model="clef", measure="confidence", simulated=True, values={"a": 0.1})
    with pytest.raises(UserError, match="write to another file"):
        write_thresholds(path, [entry])
    assert read_thresholds(path)[1].values == {"a": 0.8}


def test_two_measures_for_one_key_are_refused_until_one_is_named(path):
    write_thresholds(path, [Thresholds(model="clef", measure="probability", values={"a": 0.6})])
    with pytest.raises(UserError, match="name the measure"):
        load(path, {"clef": "c"}, needed=["a"])
    assert load(path, {"clef": "c"}, "probability", needed=["a"])[0].values == {"a": 0.6}
