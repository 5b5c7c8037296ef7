"""The part of `runner eval` that puts Othello positions to players."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from runner.cli.options import Count
from runner.cli.players import PLAYER_SETTINGS, player_options
from specs.errors import UserError

if TYPE_CHECKING:
    from runner.cli.launch import Launch
    from runner.runs.work import Work

_SOURCES = ("positions", "study", "cases")
_OWN = ("empties", "sample", *PLAYER_SETTINGS)
_SHARED = ("arms", "split", "repeat", "seed", "encoding", "sheet")
_OPTIONS = (
    click.option(
        "--positions",
        metavar="SOURCE",
        help="Othello positions as the cases, and players as the arms: an .obf file, a table or "
        "a recorded run.",
    ),
    click.option(
        "--empties",
        metavar="N",
        type=Count(1, 60),
        help="Keep positions with at most N empty squares.  [default: 12 for a run, else all]",
    ),
    click.option("--sample", metavar="N", type=Count(1), help="Keep N positions, drawn by --seed."),
    player_options,
)


def position_options(command: Callable[..., int]) -> Callable[..., int]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def position_works(given: dict[str, Any], launch: "Launch") -> "list[Work]":
    """From the options that were typed. Empty if they are those of an ordinary study."""
    sources = [name for name in _SOURCES if name in given]
    if "positions" not in given and not any(_is_obf(given[name]) for name in sources):
        if stray := [name for name in _OWN if name in given]:
            raise UserError(f"{_flag(stray[0])} is for Othello positions: give --positions")
        return []
    if len(sources) > 1:
        raise UserError("name the positions once, with --positions and no STUDY or --cases")
    for name, value in given.items():
        if value and name not in (*_SOURCES, *_OWN, *_SHARED):
            raise UserError(f"{_flag(name)} does not apply to Othello positions: leave it out")
    if not (arms := _names(given.get("arms", ()))):
        raise UserError("name the players, as in --arms python-atomic,haiku,search")
    from runner.work.othello.positions import load

    spec = {name: given[name] for name in (*_OWN, *_SHARED) if name in given}
    spec |= {"arms": arms, "split": _names(given.get("split", ()))}
    return load(spec | _source(given[sources[0]], launch.store_path), Path.cwd(), launch.catalog)


def _source(name: str, store_path: Path | None) -> dict[str, Any]:
    """A file comes before a run of the same name."""
    from db.store import Store, StoreError

    path = Path(name).expanduser()
    if path.is_file():
        return {"file": name}
    try:
        store = Store(store_path, create=False)
    except StoreError as error:
        raise UserError(f"there is no file {name}, and {error}") from None
    if not store.has_run(name) and (path.suffix or "/" in name):
        raise UserError(f"there is no file or run {name}")
    return {"run": name, "store": str(store.folder)}


def _is_obf(name: str) -> bool:
    return name.lower().endswith(".obf")


def _names(typed: tuple[str, ...]) -> list[str]:
    return [name.strip() for each in typed for name in each.split(",") if name.strip()]


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
