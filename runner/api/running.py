"""`play`, `batch` and `resume`."""

import os
from pathlib import Path
from typing import Literal, Unpack, overload

import msgspec

from runner.api.launch import Estimate, Launch
from runner.api.options import (
    Names,
    PathName,
    PlayerOptions,
    ResumeOptions,
    RunOptions,
    given,
    keywords,
    listed,
    refuse_unknown,
)
from runner.api.result import Result
from runner.api.stored import reading, run_named, store_at, store_errors
from runner.runs.records import RunRecord, find_run
from runner.work.jobs import Job, load_works
from runner.work.othello import matches
from specs.errors import UserError


class MatchOptions(PlayerOptions, total=False):
    games: int | None
    seed: int | None
    openings: PathName | None
    until_decided: bool | None
    margin: float | None


class PlayOptions(MatchOptions, RunOptions, total=False):
    round_robin: Names | None


class JobOptions(RunOptions, total=False):
    games: int | None


class GoOnOptions(ResumeOptions, total=False):
    games: int | None


@overload
def play(
    pairing: Names = (), *, dry_run: Literal[False] = False, **options: Unpack[PlayOptions]
) -> Result: ...
@overload
def play(
    pairing: Names = (), *, dry_run: Literal[True], **options: Unpack[PlayOptions]
) -> Estimate: ...
@overload
def play(
    pairing: Names = (), *, dry_run: bool, **options: Unpack[PlayOptions]
) -> Result | Estimate: ...
def play(
    pairing: Names = (), *, dry_run: bool = False, **options: Unpack[PlayOptions]
) -> Result | Estimate:
    """Play Othello matches, as `runner games` does, with its flags as keywords.

    `pairing` is "A:B" or a list of such. `round_robin` is a list of players.
    """
    refuse_unknown(options, PlayOptions)
    launch = Launch(options, run=options.get("run"))
    who = [{"pairing": each} for each in listed(pairing)]
    if (players := options.get("round_robin")) is not None:
        who.append({"round_robin": ",".join(listed(players))})
    if not who:
        raise UserError("name the players, as in --pairing python-atomic:haiku")
    shared = given(options, keywords(MatchOptions))
    works = [work for each in who for work in matches.load(each | shared, Path(), launch.catalog)]
    return launch.start(matches.with_distinct_names(works), kind="games", dry_run=dry_run)


@overload
def batch(
    job: PathName, *, dry_run: Literal[False] = False, **options: Unpack[JobOptions]
) -> Result: ...
@overload
def batch(job: PathName, *, dry_run: Literal[True], **options: Unpack[JobOptions]) -> Estimate: ...
@overload
def batch(job: PathName, *, dry_run: bool, **options: Unpack[JobOptions]) -> Result | Estimate: ...
def batch(
    job: PathName, *, dry_run: bool = False, **options: Unpack[JobOptions]
) -> Result | Estimate:
    """Run a job file, or a bundled job, as `runner batch` does. Keywords replace its settings."""
    refuse_unknown(options, JobOptions)
    loaded = Job.read(os.fspath(job))
    launch = Launch(options, run=options.get("run") or loaded.run, fallback=loaded.settings)
    with store_errors():
        works = loaded.works(launch.catalog, launch.store, games=options.get("games"))
    return launch.start(works, kind="batch", dry_run=dry_run)


@overload
def resume(
    run: str, *, dry_run: Literal[False] = False, **options: Unpack[GoOnOptions]
) -> Result: ...
@overload
def resume(run: str, *, dry_run: Literal[True], **options: Unpack[GoOnOptions]) -> Estimate: ...
@overload
def resume(run: str, *, dry_run: bool, **options: Unpack[GoOnOptions]) -> Result | Estimate: ...
def resume(run: str, *, dry_run: bool = False, **options: Unpack[GoOnOptions]) -> Result | Estimate:
    """Go on with a run, or "latest", sending only what is left. Keywords replace its settings."""
    refuse_unknown(options, GoOnOptions)
    run = run_named(store_at(options.get("store")), run)
    with reading(options.get("store"), run) as database:
        row = find_run(database, run)
    record = RunRecord.stored(row)
    if any(work.get("by_person") for work in record.works):
        raise UserError(f"run {row['run']!r} is a person's: go on with `runner label --run`")
    launch = Launch(options, run=row["run"], fallback=msgspec.to_builtins(record.settings))
    specs = [(work["kind"], work["spec"]) for work in record.works]
    works = load_works(specs, Path.cwd(), launch.catalog, launch.store, games=options.get("games"))
    return launch.start(works, kind=record.kind, dry_run=dry_run)
