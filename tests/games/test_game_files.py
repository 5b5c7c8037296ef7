from games.game_files import read_games


def test_a_player_keeps_one_name_whatever_its_letter_case(tmp_path):
    path = tmp_path / "games.csv"
    path.write_text("black,white,moves\nAlpha,beta,f5\nBETA,alpha ,f5\n")
    names = [(game.black, game.white) for game in read_games(path)]
    assert names == [("Alpha", "beta"), ("beta", "Alpha")]
