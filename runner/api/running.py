"""`play`, `batch` and `resume`."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from inspect import signature
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec.structs import replace

from runner.api.launch import Estimate, GivenSettings, Launch, starts_a_run
from runner.api.result import Result
from runner.api.stored import run_facts, store_at
from runner.output.commands import command_line
from runner.runs.records import RunRecord
from runner.runs.settings import LaunchOptions
from runner.work.jobs import Job, load_works
from runner.work.othello import matches
from specs.errors import UserError, flags_explained
from specs.lists import listed
from specs.options import PYTHON_ONLY, Flag, Keywords, Names, PathName


@starts_a_run
def play(
    pairing: Annotated[Names | None, Flag("Two players. It may be repeated.", "A:B")] = None,
    *,
    match: Annotated[Keywords, matches.MatchSpec],
    how: LaunchOptions,
    settings: GivenSettings,
) -> Result | Estimate:
    """Play Othello matches, as `runner games` does, with its flags as keywords.

    `pairing` is "A:B" or a list of such. `round_robin` is a list of players.
    """
    launch = Launch(how, settings)
    who = [{"pairing": each} for each in listed(pairing)]
    if (players := match.pop("round_robin", None)) is not None:
        who.append({"round_robin": players})
    if not who:
        raise UserError("name the players, as in --pairing python-atomic:haiku")
    works = [work for each in who for work in matches.load(each | match, Path(), launch.catalog)]
    return launch.start(matches.with_distinct_names(works), kind="games")


@starts_a_run
def batch(
    job: PathName,
    *,
    games: Annotated[matches.Games | None, Flag("Play this many games in every match.")] = None,
    how: LaunchOptions,
    settings: GivenSettings,
) -> Result | Estimate:
    """Run a job file, or a bundled job, as `runner batch` does. Keywords replace its settings."""
    loaded = Job.read(os.fspath(job))
    launch = Launch(replace(how, run=how.run or loaded.run), settings, loaded.settings)
    with _other_flags(batch, "set the key {} in the job's table"):
        works = loaded.works(launch.catalog, launch.store, games=games)
    return launch.start(works, kind="batch")


@starts_a_run
def resume(
    run: Annotated[str, PYTHON_ONLY],
    *,
    games: Annotated[matches.Games | None, Flag("Extend every match to this many games.")] = None,
    how: LaunchOptions,
    settings: GivenSettings,
) -> Result | Estimate:
    """Go on with a run, or "latest", sending only what is left. Keywords replace its settings."""
    row = run_facts(store := store_at(how.store), run)
    record, run = RunRecord.stored(row), row.run
    if any(work.by_person for work in record.works):
        label = command_line("label", "--run", run, store=store.folder)
        raise UserError(f"run {run!r} is a person's: go on with `{label}`")
    launch = Launch(replace(how, run=run), settings, msgspec.to_builtins(record.settings))
    with _other_flags(resume, "repeat the command that began the run, with it and the same --run"):
        works = load_works(
            record.works, Path.cwd(), launch.catalog, launch.store, games=games, was_run=True
        )
    return launch.start(works, kind=record.kind)


def _other_flags(function: Callable[..., object], advice: str) -> AbstractContextManager[None]:
    """Give the advice for any flag that is not the function's own."""
    own = signature(function).parameters
    return flags_explained(lambda keyword: None if keyword in own else advice.format(keyword))
