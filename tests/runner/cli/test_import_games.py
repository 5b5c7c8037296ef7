import pytest

from games.rules import position_after, transcript
from tests.games.plain_othello import random_game
from tests.inline import InlineCli

WIPE_OUT = "e6f4e3f6g5d6e7f5c5"


@pytest.fixture
def cli(tmp_path):
    return InlineCli(tmp_path)


def test_games_are_replayed_and_grouped_by_their_players(cli):
    squares = random_game(1)
    (cli.folder / "club.csv").write_text(
        "Club night;;;\n\nID;Black;White;Moves\n"
        f"007;葵;=Bo;{WIPE_OUT.upper()}\n8;=Bo;葵;{WIPE_OUT}\n9;葵;=Bo;f5 d6\n"
        f"10;Cy;葵;{transcript(squares)}\n",
        encoding="utf-8-sig",
    )
    printed = cli("import", "games", "club.csv", "--run", "club").stdout
    assert "Imported 4 of 4 games as run club" in printed
    games = cli.rows("SELECT game_id, match, game, winner, black_score FROM games ORDER BY 2, 3")
    assert [tuple(game.values()) for game in games[1:]] == [
        ("007", "葵:=Bo", 1, "葵", 64),
        ("8", "葵:=Bo", 2, "=Bo", 64),
        ("9", "葵:=Bo", 3, None, None),
    ]
    assert games[0]["black_score"] == position_after(squares).scores()[0]
    (rates,) = cli.rows("FROM win_rates WHERE player_a = '葵'")
    assert (rates["wins"], rates["losses"], rates["unfinished"]) == (1, 1, 1)
    unknown = "SELECT count(mean_ms) + count(cost_per_game_usd) FROM player_stats"
    assert cli.value(unknown) == cli.value("SELECT count(options) FROM moves") == 0


def test_a_row_without_moves_is_not_taken_for_a_game(cli):
    (cli.folder / "games.csv").write_text(f"id,moves\n1,{WIPE_OUT}\nTotal,\n")
    assert "row 3: it has no moves" in cli("import", "games", "games.csv", status=2).stderr


def test_an_illegal_game_is_named_by_row_and_move_and_stops_the_import(cli):
    (cli.folder / "games.txt").write_text(f"{WIPE_OUT}\n\nf5d6a1\n")
    refusal = cli("import", "games", "games.txt", status=2).stderr
    assert "row 3: move 3 (a1) is not legal for Black" in refusal
    assert not (cli.folder / "results").exists()

    assert "skipped row 3" in cli("import", "games", "games.txt", "--skip-illegal").stderr
    assert cli.rows("SELECT black, moves FROM games") == [{"black": "black", "moves": WIPE_OUT}]
