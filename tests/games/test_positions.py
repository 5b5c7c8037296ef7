import json

import pytest

from games import positions
from games.positions import best_moves, read_problems
from games.rules import SQUARES, parse_moves, position_after
from specs.errors import UserError
from tests.support import shared_data

POSITION = position_after(parse_moves("f5"))
BOARD = POSITION.text().translate(str.maketrans("BW.", "XO-"))
SCORES = {SQUARES["d6"]: 0, SQUARES["f6"]: 0, SQUARES["f4"]: -8}
TYPED = "D6:+0; F6:0; F4:-8;"


def read(tmp_path, name, text, encoding="utf-8"):
    (tmp_path / name).write_text(text, encoding)
    return read_problems(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.obf", f"{BOARD} O; {TYPED}\n"),
        ("a.OBF", f"\ufeff% a title\r\n\r\n{BOARD.lower()}\to;d6 : +0;f6:+0;f4:-8 % a note\r\n"),
        ("a.obf", f"{BOARD}O;{TYPED}"),
        ("a.csv", f"board,side,scores\n{BOARD},O,{TYPED}\n"),
        ("a.csv", f"Puzzles\n\nBoard\tColour\tScores\n'{BOARD}\twhite\t{TYPED}\n"),
        ("a.csv", f"board,scores\n{BOARD} O,{TYPED}\n"),
        ("a.csv", f"moves,scores\nF5,{TYPED}\n"),
        (
            "a.jsonl",
            json.dumps(
                {
                    "board": POSITION.rows(),
                    "current_player": "W",
                    "scores": {"d6": 0, "f6": 0, "f4": -8},
                }
            ),
        ),
    ],
)
def test_each_way_of_writing_a_position_reads_the_same(tmp_path, name, text):
    (problem,) = read(tmp_path, name, text)
    assert (problem.id, problem.position, problem.scores) == ("1", POSITION, SCORES)
    assert problem.is_scored
    assert best_moves(problem.scores) == ["d6", "f6"]


def test_scores_may_be_partial_or_absent(tmp_path):
    some, none = read(tmp_path, "a.obf", f"{BOARD} O; D6:+0;\n{BOARD} O\n", "utf-16")
    assert (some.scores, none.scores) == ({SQUARES["d6"]: 0}, {})
    assert not some.is_scored


def test_a_table_keeps_its_ids_splits_and_history(tmp_path):
    (problem,) = read(tmp_path, "a.csv", "id,moves,split,game\n007,f5,Dev,final\n")
    assert (problem.id, problem.split, problem.game) == ("007", "dev", "final")
    assert list(problem.history) == [SQUARES["f5"]]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.obf", f"\n{BOARD[1:]} O;", "line 2: expected 64 squares"),
        ("a.obf", f"{BOARD} Z;", "side to move"),
        ("a.obf", f"{BOARD} X; {TYPED}", "not legal: check the side to move"),
        ("a.obf", f"{BOARD} O; D6:+66;", "from -64 to 64"),
        ("a.obf", f"{BOARD} O; D6:2; D6:4", "one score"),
        ("a.obf", f"{BOARD} O; D6:+1.5;", "written as g8:"),
        ("a.csv", "text,label\na,b\n", "needs the columns board and side, or moves"),
        ("a.csv", f"id,board\n1,{BOARD}\n", "row 2: expected 64 squares"),
        ("a.csv", "id,moves\n1,f5f5\n", "row 2: move 2"),
        ("a.csv", "id,moves\n1,f5\n1,f5d6\n", "row 3: the id '1' is also on row 2"),
    ],
)
def test_a_fault_is_reported_with_its_place(tmp_path, name, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, name, text)


def test_too_many_positions_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(positions, "MAX_POSITIONS", 2)
    with pytest.raises(UserError, match="over 2 positions"):
        read(tmp_path, "a.obf", f"{BOARD} O;\n" * 3)


def test_the_deep_ffo_problems_have_a_score_for_every_move():
    problems = read_problems(shared_data("othello-endgames", "fforum-40-59.obf"))
    assert len(problems) == 20
    assert all(problem.is_scored for problem in problems)
