from itertools import islice

import pytest

from games.openings import load_openings
from games.rules import position_after, transcript
from games.schedule import schedule
from games.search import evaluate
from specs.errors import UserError
from tests.support import shared_data


def lines(source, folder, count, seed=0):
    return [transcript(line) for line in islice(load_openings(source, seed, folder), count)]


def test_each_opening_is_played_with_both_colours(tmp_path):
    games = list(schedule("m", 6, load_openings("random:4", 0, tmp_path)))
    assert [game.black_side for game in games] == list("ababab")
    assert [game.opening for game in games[::2]] == [game.opening for game in games[1::2]]
    assert len({game.opening for game in games}) == 3


def test_random_openings_depend_on_the_seed_and_repeat_only_once_used_up(tmp_path):
    assert lines("random", tmp_path, 5) == lines("6", tmp_path, 9)[:5]
    assert lines("random:6", tmp_path, 5) != lines("random:6", tmp_path, 5, seed=1)
    assert sorted(lines("random:1", tmp_path, 8)) == sorted(["c4", "d3", "e6", "f5"] * 2)


def test_the_balanced_openings_are_distinct_and_level(tmp_path):
    positions = [position_after(line) for line in load_openings("balanced", 0, tmp_path).lines]
    assert len(set(positions)) == 500
    assert all(abs(evaluate(each.own, each.other, 2)) <= 6 for each in positions)
    assert lines("balanced", tmp_path, 5) != lines("balanced", tmp_path, 5, seed=1)


@pytest.mark.parametrize(
    "content",
    [
        "f5d6\nf5f6e6\n",
        "\ufeff# mine\r\n\r\nF5 D6 # perpendicular\r\nF5 F6 E6\r\n",
        "name;Moves\nperpendicular;f5d6\n;\ndiagonal;f5f6e6\n",
    ],
)
def test_a_file_of_openings_is_a_list_or_a_table_and_begins_again(tmp_path, content):
    (tmp_path / "lines").write_text(content, encoding="utf-8")
    assert lines("lines", tmp_path, 3) == ["f5d6", "f5f6e6", "f5d6"]


def test_the_tournament_openings_load(tmp_path):
    path = shared_data("othello-openings", "openings.csv")
    assert len(load_openings(str(path), 0, tmp_path).lines) == 52


@pytest.mark.parametrize(
    ("source", "content", "message"),
    [
        ("random:0", "", "from 1 to 40 plies"),
        ("random:x", "", "from 1 to 40 plies"),
        ("balnced", "", "give a file, balanced or random:6"),
        ("lines", "f5d6\nf5a1\n", r"row 2: move 2 \(a1\) is not legal"),
        ("lines", "e6f4e3f6g5d6e7f5c5\n", "already over"),
        ("lines", "name,line\nx,f5\n", "no column 'moves'"),
    ],
)
def test_bad_openings_are_refused_with_the_cause(tmp_path, source, content, message):
    (tmp_path / "lines").write_text(content)
    with pytest.raises(UserError, match=message):
        load_openings(source, 0, tmp_path)
