"""Games in and out, as the transcripts that Othello programs read."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import TextIO

from db.database import Database
from games.game_files import WrittenGame
from games.play import GameRecord, GameRow, Ply
from games.rules import START, IllegalMove, parse_moves, position_after
from runner.runs.lane import Recorder


def write_transcripts(database: Database, run: str | None, out: TextIO) -> None:
    """Write one game a line, as f5d6c3, from one run or from all."""
    for (moves,) in database.stream(
        "SELECT moves FROM games WHERE run = coalesce($run, run) AND moves <> '' "
        "ORDER BY run, match, game",
        run=run,
    ):
        out.write(f"{moves}\n")


def faults(games: Iterable[WrittenGame]) -> Iterator[tuple[int, str | None]]:
    """Each game's row, and what is illegal in it, if anything."""
    for game in games:
        try:
            last = position_after(parse_moves(game.moves))
        except IllegalMove as error:
            yield game.row, str(error)
        else:
            yield game.row, "it has no moves" if last == START else None


def record_games(games: Iterable[WrittenGame], journal: Recorder) -> None:
    """Store legal games. Two players' games make one match, whichever of them had Black."""
    matches: dict[tuple[str, str], str] = {}
    played: Counter[str] = Counter()
    for game in games:
        black, white = game.black or "black", game.white or "white"
        black_side = "b" if black != white and (white, black) in matches else "a"
        pairing = (black, white) if black_side == "a" else (white, black)
        if pairing not in matches:
            matches[pairing] = _record_match(journal, *pairing, taken=played)
        match = matches[pairing]
        played[match] += 1
        row = GameRow(
            match=match,
            game=played[match],
            game_id=game.id or None,
            black_side=black_side,
            black=black,
            white=white,
        )
        record = GameRecord(row)
        for square in parse_moves(game.moves):
            record.play(square, Ply(decided_by="record"))
        record.end()
        journal.append("games", row)


def _record_match(journal: Recorder, a: str, b: str, taken: Counter[str]) -> str:
    name = f"{a}:{b}"
    # Names may hold colons, so two pairings can be spelt alike.
    while name in taken:
        name += "#2"
    players = {"player_a": a, "player_b": b, "label_a": a, "label_b": b}
    journal.append("matches", {"match": name, "recorded_at": datetime.now(UTC), **players})
    return name
