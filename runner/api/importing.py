"""`import_games` and `import_results`: records that were made elsewhere, as a run."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from games.game_files import read_games
from runner.api.frames import Cases, in_memory, index_ids
from runner.api.result import Result, open_run
from runner.api.stored import store_at
from runner.providers.catalog import load_catalog
from runner.runs.records import imported_run
from runner.work.imported.columns import FIELDS, ResultsFile
from runner.work.imported.pricing import ImportPricing
from runner.work.imported.recording import STUDY, ImportRecording
from runner.work.imported.results import DEFAULT_QUESTION, gather
from runner.work.othello.transcripts import faults, record_games
from specs.errors import UserError, shortened, unknown
from specs.files.study import ReviewLabels
from specs.lists import listed
from specs.options import (
    Encoding,
    Flag,
    ModelsFile,
    Names,
    NewRun,
    Options,
    PathName,
    Sheet,
    StoreFolder,
    takes_options,
)
from specs.tables.tabular import InMemory

_MAX_ROWS_NAMED = 5
_MAX_COLUMNS_NAMED = 20


@dataclass(frozen=True, kw_only=True, repr=False)
class ImportedGames(Result):
    games: int
    skipped: dict[int, str]
    """What is wrong with each illegal game, by its row."""


@dataclass(frozen=True, kw_only=True, repr=False)
class ImportedResults(Result):
    rows: int
    unused_columns: list[str]


@takes_options
def import_games(
    file: PathName,
    *,
    run: NewRun = None,
    skip_illegal: Annotated[bool, Flag("Import the legal games, and list the others.")] = False,
    encoding: Encoding = None,
    sheet: Sheet = None,
    store: StoreFolder = None,
) -> ImportedGames:
    """Replay Othello games from a file, and store them as a new run."""
    path, rows, illegal = Path(file), 0, {}
    for row, fault in faults(read_games(path, encoding=encoding, sheet=sheet)):
        rows += 1
        if fault:
            illegal[row] = fault
    if illegal and (not skip_illegal or len(illegal) == rows):
        named = [f"row {row}: {fault}" for row, fault in illegal.items()][:_MAX_ROWS_NAMED]
        if more := len(illegal) - len(named):
            named.append(f"and {more:,} more rows")
        skip = ", or add --skip-illegal" if len(illegal) < rows else ""
        raise UserError(f"{path} {'; '.join(named)}. Nothing was imported: mend the file{skip}")
    if not rows:
        raise UserError(f"{path} has no games: write one a row, such as f5d6c3")
    total = rows - len(illegal)
    with imported_run(store_at(store, create=True), run, total=total) as journal:
        games = read_games(path, encoding=encoding, sheet=sheet)
        record_games((game for game in games if game.row not in illegal), journal)
    notes = [f"Imported {total:,} of {rows:,} games as run {journal.run}."]
    imported = replace(open_run(journal.run, store=store), _notes=notes)
    return ImportedGames(**vars(imported), games=total, skipped=illegal)


class ResultsOptions(Options, frozen=True, kw_only=True):
    columns: Annotated[
        dict[str, str],
        Flag(
            "The column that holds a field, such as answer=predicted. With no NAME, ignore the "
            "field.",
            "FIELD=NAME",
            spelt="--column",
        ),
    ] = {}
    arms: Annotated[
        Names,
        Flag(
            "The arm of rows that name none: once, or once for each file.",
            "NAME",
            spelt="--arm",
            default="the file's name",
        ),
    ] = []
    models: Annotated[
        str | dict[str, str],
        Flag(
            "The live model that the answers stand for. Its list price turns tokens into cost.",
            "[ARM=]MODEL",
            spelt="--model",
        ),
    ] = {}
    review: ReviewLabels = []
    models_file: ModelsFile = None
    encoding: Encoding = None
    sheet: Sheet = None


@takes_options
def import_results(
    files: Cases | Iterable[PathName],
    *,
    options: ResultsOptions,
    run: NewRun = None,
    store: StoreFolder = None,
) -> ImportedResults:
    """Store answers that another tool recorded as a new run.

    `files` may also be a data frame, or a list of dicts. `columns` maps a field to its column, as
    in {"answer": "predicted"}. `models` names the live model that an arm stands for, and prices its
    tokens: one model, or one for each arm, where the arm "" stands for all the others.
    """
    recording, unused = read_results(files, options)
    run, rows = store_results(recording, run, store), recording.results.rows
    left_out = f"Columns left out (--column maps them): {shortened(unused, _MAX_COLUMNS_NAMED)}."
    notes = [*([left_out] if unused else []), f"Imported {rows:,} rows as run {run}."]
    imported = replace(open_run(run, store=store), _notes=notes)
    return ImportedResults(**vars(imported), rows=rows, unused_columns=unused)


def read_results(
    files: Any, options: ResultsOptions, *, question: str = DEFAULT_QUESTION, study: str = STUDY
) -> tuple[ImportRecording, list[str]]:
    """Every row, checked, and the columns that were left out."""
    paths = _tables(files)
    renamed = {_field(field, name): name for field, name in options.columns.items()}
    opened = [ResultsFile(path, renamed, options.encoding, options.sheet) for path in paths]
    for field, name in renamed.items():
        if name and not any(field in file.renamed for file in opened):
            opened[0].rows.column(name)  # raises, and lists the columns
    by_arm = {"": options.models} if isinstance(options.models, str) else options.models
    pricing = ImportPricing(load_catalog(options.models_file), by_arm)
    results = gather(opened, _default_arms(opened, listed(options.arms)), question)
    unused = dict.fromkeys(column for file in opened for column in file.unused_columns)
    return ImportRecording(results, pricing, listed(options.review), study), list(unused)


def store_results(recording: ImportRecording, run: str | None, store: PathName | None) -> str:
    total = len(recording.results.replies)
    with imported_run(store_at(store, create=True), run, total=total) as journal:
        recording.write(journal)
    return journal.run


def _tables(files: Any) -> list[Path | InMemory]:
    if isinstance(files, str | os.PathLike):
        return [Path(files)]
    if not hasattr(files, "columns"):
        if not (files := list(files)):
            raise UserError("name a file to import")
        if not isinstance(files[0], Mapping):
            return list(map(Path, files))
    return [in_memory("`results`", files, index_ids(files))]


def _field(typed: str, column: str) -> str:
    key = typed.lower()
    key = next((known for known, others in FIELDS.items() if key in others), key)
    if key in FIELDS:
        return key
    if column.lower() in FIELDS:
        raise UserError(f"--column {typed}={column} is the wrong way round: write {column}={typed}")
    raise unknown("--column field", typed, FIELDS)


def _default_arms(files: Sequence[ResultsFile], arms: Sequence[str]) -> list[str | None]:
    if not all(map(str.strip, arms)):
        raise UserError("--arm needs a name")
    if not arms:
        return [None if "arm" in file.places else file.path.stem.strip("`") for file in files]
    if len(arms) not in (1, len(files)):
        raise UserError(f"give --arm once, or once for each of the {len(files)} files")
    if all("arm" in file.places for file in files):
        raise UserError("the rows name their own arms: drop --arm, or add --column arm=")
    return [arms[index % len(arms)].strip() for index in range(len(files))]
