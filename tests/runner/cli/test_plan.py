import json

import pytest

from policy.power import TrialDesign
from runner.cli import main


@pytest.fixture
def plan(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(arguments, status=0):
        with pytest.raises(SystemExit) as ended:
            main(["plan", "--format", "json", *arguments.split()])
        printed = capsys.readouterr()
        assert ended.value.code == status, printed.err
        return json.loads(printed.out or "[]"), printed.err

    return run


def test_the_power_of_100_games_is_under_half_for_a_60_percent_player(plan):
    (row,), notes = plan("--win-rate 60% --games 100")
    assert row["power"] == pytest.approx(0.4621, abs=1e-4)
    assert "least win rate that 100 games detect 80% of the time is 64.6%" in notes


def test_the_games_needed_are_past_the_last_dip(plan):
    (row,), _ = plan("--win-rate 0.6")
    assert (row["first_enough"], row["games"]) == (199, 210)


def test_the_options_reach_the_design(plan):
    (row,), _ = plan("--win-rate 0.7 --draws 0.2 --power 0.9 --alpha 0.01")
    assert row["games"] == TrialDesign.match(0.7, 0.2, 0.01).needed(0.9).safe
    (row,), _ = plan("--accuracy 0.95 --target 0.9 --cases 300")
    assert row["power"] == TrialDesign.against_target(0.95, 0.9).power(300)


def test_arms_that_miss_the_same_cases_need_fewer(plan):
    (unrelated,), notes = plan("--accuracy 0.9 --versus 0.8")
    (related,), _ = plan("--accuracy 0.9 --versus 0.8 --discordant 0.12")
    assert unrelated["discordant"] == pytest.approx(0.26)
    assert "unrelated" in notes
    assert related["cases"] < unrelated["cases"]


def test_a_match_is_priced_with_no_key_and_no_store(plan, tmp_path):
    (tmp_path / "models.toml").write_text("[jev]\nprice = {input = 1000.0}\n")
    (row,), notes = plan("--win-rate 0.6 --games 1000 --pairing basic:random --rpm 60")
    assert 20_000 < row["calls"] < 35_000
    assert row["cost_usd"] > row["calls"] * 0.05
    assert row["least_time"] == pytest.approx(row["calls"], rel=0.1)
    assert "estimates" in notes
    assert "jev's requests a minute" in notes
    assert not (tmp_path / "results").exists()


def test_a_study_is_priced_for_the_cases_planned(plan):
    (row,), _ = plan("--accuracy 0.9 --versus 0.8 --cases 5000 --study tickets --arms jev,haiku")
    assert row["calls"] == 10_000
    assert row["cost_usd"] > 0


def test_a_model_with_no_price_has_an_unknown_cost(plan):
    (row,), notes = plan("--win-rate 0.9 --games 2 --pairing openai/local:random")
    assert row["cost_usd"] is None
    assert "give openai/local a price" in notes


def test_code_players_cost_nothing(plan):
    rows, _ = plan("--pairing search:random")
    assert {(row["cost_usd"], row["least_time"]) for row in rows} == {(0, None)}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--win-rate 60", "0% to 100%"),
        ("--win-rate nan", "not a share"),
        ("--win-rate 0.5", "no difference"),
        ("--win-rate 0.5001", "over 1,000,000"),
        ("--games 1000001", "1,000,000"),
        ("--win-rate 0.6 --accuracy 0.9", "one at a time"),
        ("--accuracy 0.9", "one of --target"),
        ("--accuracy 0.9 --target 0.8 --discordant 0.1", "for two arms"),
        ("--pairing basic:haikoo", "did you mean 'haiku'"),
    ],
)
def test_bad_input_gets_one_line(plan, arguments, message):
    rows, error = plan(arguments, status=2)
    assert rows == []
    assert message in error
    assert error.count("\n") == 1
