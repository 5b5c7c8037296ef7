"""Version 0.1 stored a key written in a model's entry. Such a run goes on, and no other."""

import pytest

import runner
from specs.errors import UserError
from tests.mock import Mock

KEY = "made0up1key2for3the4gateway5"
CASES = [{"body": f"text {'x' * n}", "y": "ab"[n % 2]} for n in range(12)]
IN_OPTIONS = f'options.gateway.apiKey = "{KEY}"'


@pytest.fixture(autouse=True)
def mock(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Mock() as started:
        for name, value in started.env.items():
            monkeypatch.setenv(name, value)
        yield started


def measure(run, **options):
    asked = {"text": "body", "label": "y", "rpm": 0, "concurrency": 1, "progress": False}
    return runner.evaluate(cases=CASES, arms="jev", run=run, **asked, **options)


def measure_as_the_release_did(tmp_path, field, **options):
    (tmp_path / "models.toml").write_text(f"[jev]\n{field}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("runner.providers.catalog.place_of_key", lambda model: None)
        patch.setattr("runner.providers.secrets.keys_in", lambda headers: [])
        return measure("old", **options)


@pytest.mark.parametrize("field", [IN_OPTIONS, f'headers.X-Gate = "{KEY}"'])
def test_a_run_that_holds_a_key_resumes_twice_and_a_new_one_is_refused(tmp_path, mock, field):
    assert measure_as_the_release_did(tmp_path, field, budget=0.00006).status == "stopped"
    assert measure("old", budget=0.00012).status == "stopped"
    assert measure("old", budget=1).status == "done"
    assert len(mock.requests) == len(CASES)
    assert KEY in f"{mock.requests[-1].body} {mock.requests[-1].headers}"
    with pytest.raises(UserError, match="seems to hold a key"):
        measure("new", reuse="old")


def test_a_key_that_a_run_holds_is_not_quoted_when_it_changes(tmp_path):
    measure_as_the_release_did(tmp_path, IN_OPTIONS)
    (tmp_path / "models.toml").write_text("[jev]")
    with pytest.raises(UserError, match="the options of jev changed") as raised:
        measure("old")
    assert KEY not in str(raised.value)


def test_ship_puts_no_stored_key_in_a_folder(tmp_path):
    old = measure_as_the_release_did(tmp_path, IN_OPTIONS)
    with pytest.raises(UserError, match="the option apiKey of jev seems to hold a key"):
        old.ship("folder")
    assert not (tmp_path / "folder").exists()


def test_a_key_in_an_entry_that_is_not_used_stops_nothing(tmp_path):
    (tmp_path / "models.toml").write_text(f"[haiku]\n{IN_OPTIONS}")
    assert measure("new").status == "done"
    assert "haiku] the option apiKey seems to hold a key" in str(runner.list_models())
