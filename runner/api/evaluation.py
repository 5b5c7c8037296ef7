"""`runner.evaluate`: a study from a script or a notebook."""

import io
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

from db.store import Store, StoreError
from runner.output.summary import SIMULATED, Summary
from runner.output.tables import printable, write_tables
from runner.runs.run import check, execute
from runner.runs.settings import Settings
from runner.work import study as studies
from specs.errors import UserError
from specs.files.catalog import load_catalog
from specs.files.tomlfile import convert

Arm = str | Callable[..., Any]

_NOT_ROWS = "cases must be a file, a list of dicts or a data frame"


@dataclass(frozen=True, repr=False)
class Result:
    """A run that has ended. Printing it gives the summary."""

    run: str
    status: str
    """done, stopped or interrupted. The same call with `run=` set goes on with it."""
    reason: str | None
    simulated: bool
    store: Path

    def sql(self, query: str, /, **parameters: Any) -> list[dict[str, Any]]:
        """Rows from the store's views, which hold every run. `$run` is this one's name."""
        with Store(self.store, create=False).database() as database:
            return database.rows(query, **{"run": self.run} | parameters)

    @property
    def accuracy(self) -> list[dict[str, Any]]:
        """This run's rows of the view `accuracy`."""
        return self.sql("FROM accuracy WHERE run = $run ORDER BY ALL")

    @property
    def passed(self) -> bool:
        """Whether the run finished and met every declared limit."""
        return self.status == "done" and not self._summary.missed_limit

    @cached_property
    def _summary(self) -> Summary:
        with Store(self.store, create=False).database() as database:
            from runner.report.summary.study import summarise_run

            return summarise_run(database, self.run)

    def __repr__(self) -> str:
        text = io.StringIO()
        write_tables(self._summary.tables, "table", text)
        ending = (
            f"Run {self.run} is done."
            if self.status == "done"
            else f"Run {self.run}: {self.reason}"
        )
        notes = [*self._summary.notes, *[SIMULATED] * self.simulated, ending]
        return "\n".join([text.getvalue(), *map(printable, notes)])


def evaluate(
    study: str | os.PathLike[str] | None = None,
    *,
    cases: Any = None,
    train: Any = None,
    arms: Arm | Sequence[Arm] | Mapping[str, Callable[..., Any]] = (),
    run: str | None = None,
    store: str | os.PathLike[str] | None = None,
    retry_errors: bool = False,
    progress: bool = True,
    **options: Any,
) -> Result:
    """Run a study, or the quick form, as `runner eval` does.

    `cases` and `train` are files, lists of dicts or data frames. An arm is a name or a function.
    `options` are the command's other options, such as `text`, `label`, `repeat` and `simulate`.
    """
    options = {key: _path_as_text(value) for key, value in options.items() if value is not None}
    given = {key: options.pop(key) for key in Settings.__struct_fields__ if key in options}
    settings = convert(given, Settings, "evaluate")
    names, functions = _named_arms(arms)
    with TemporaryDirectory(prefix="runner-cases-") as scratch:
        spec = options | {
            "study": _path_as_text(study),
            "cases": _as_file(cases, Path(scratch, "cases.jsonl")),
            "train": _as_file(train, Path(scratch, "train.jsonl")),
            "arms": names,
            "functions": list(functions),
        }
        try:
            works = studies.load(spec, Path.cwd(), load_catalog(settings.models_path), functions)
        except UserError as error:
            # The user gave rows, and knows nothing of this file.
            message = re.sub(
                rf"{re.escape(str(Path(scratch).resolve()))}/(\w+)\.jsonl", r"`\1`", str(error)
            )
            raise UserError(message) from error.__cause__
        check(works, settings)
        try:
            opened = Store(_path_as_text(store))
            ended = execute(
                works,
                kind="eval",
                store=opened,
                settings=settings,
                run=run,
                retry_errors=retry_errors,
                progress=progress,
            )
        except StoreError as error:
            raise UserError(str(error)) from None
    return Result(ended.run, ended.status, ended.reason, settings.simulate, opened.folder)


def _path_as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _named_arms(arms: Any) -> tuple[list[str], dict[str, Callable[..., Any]]]:
    if not isinstance(arms, Mapping):
        listed = [arms] if isinstance(arms, str) or callable(arms) else list(arms)
        names = [arm if isinstance(arm, str) else getattr(arm, "__name__", "") for arm in listed]
        if len(set(names)) < len(names) or "" in names or "<lambda>" in names:
            raise UserError('give each arm a name of its own, as in arms={"mine": function}')
        arms = dict(zip(names, listed, strict=True))
    for name, arm in arms.items():
        if not callable(arm) and arm != name:
            raise UserError(f"the arm {name!r} must be a function, or its own name")
    return list(arms), {name: arm for name, arm in arms.items() if callable(arm)}


def _as_file(cases: Any, path: Path) -> str | None:
    """Rows in memory pass through a file outside the store, since they may be sensitive."""
    if cases is None or isinstance(cases, str | os.PathLike):
        return None if cases is None else os.fspath(cases)
    with path.open("w", encoding="ascii") as file:
        for row in _rows_of(cases):
            if not isinstance(row, Mapping):
                raise UserError(_NOT_ROWS)
            print(json.dumps({str(key): row[key] for key in row}, default=_plain), file=file)
    return str(path)


def _rows_of(cases: Any) -> Iterable[Any]:
    if hasattr(cases, "lazy"):  # Polars
        return cast(Iterable[Any], cases.lazy().collect().iter_rows(named=True))
    if hasattr(cases, "notna") and hasattr(cases, "columns"):  # pandas
        named_index = [name for name in cases.index.names if name and name not in cases.columns]
        frame = cases.reset_index(named_index) if named_index else cases
        if frame.columns.has_duplicates:
            twice = frame.columns[frame.columns.duplicated()][0]
            raise UserError(f"the data frame has several columns called {twice!r}: keep one")
        # One missing value turns a column of whole numbers into 1.0, 2.0 and so on.
        frame = frame.convert_dtypes().astype(object)
        return cast(Iterable[Any], frame.where(frame.notna(), None).to_dict("records"))
    if not isinstance(cases, Iterable):
        raise UserError(_NOT_ROWS)
    return cases


def _plain(value: Any) -> Any:
    if isinstance(value, date):
        return value.isoformat()
    return value.tolist() if hasattr(value, "tolist") else str(value)
