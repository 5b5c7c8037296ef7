import pytest

from games.game_files import read_games
from games.rules import parse_moves, transcript


def test_a_player_keeps_one_name_whatever_its_letter_case(tmp_path):
    path = tmp_path / "games.csv"
    path.write_text("black,white,moves\nAlpha,beta,f5\nBETA,alpha ,f5\n")
    names = [(game.black, game.white) for game in read_games(path)]
    assert names == [("Alpha", "beta"), ("beta", "Alpha")]


@pytest.mark.parametrize(
    "text",
    [
        "Club games\n\nf5d6\nf5f6\n",
        '"f5d6"\n"f5f6"\n',
        "1 F5 2 D6\n1 F5 2 F6\n",
        "Moves;Note\nf5d6;a1\nf5f6;b2\n",
        "black,white,moves\n21,43,f5d6\n30,30,f5f6\n",
    ],
)
def test_titles_quotes_numbering_and_scores_are_neither_moves_nor_players(tmp_path, text):
    path = tmp_path / "games.csv"
    path.write_text(text)
    found = [(transcript(parse_moves(game.moves)), game.black) for game in read_games(path)]
    assert found == [("f5d6", ""), ("f5f6", "")]


def test_a_slip_in_the_first_game_is_not_taken_for_a_title(tmp_path):
    path = tmp_path / "games.txt"
    path.write_text("f5x6\nf5f6\n")
    assert [game.moves for game in read_games(path)] == ["f5x6", "f5f6"]
