"""`label_cases`: a person's answers, as labels or as one more arm."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import msgspec

from runner.api.result import Result, open_run
from runner.api.stored import run_named, store_at
from runner.label.picking import Picking
from runner.label.sitting import DEFAULT_ARM, Sitting, SittingEnd, SittingOptions, names_cases, sit
from runner.label.target import usual_run_name
from runner.runs.names import LATEST, run_name
from specs.files.study import AnswerOptions, IdColumn, Instructions, Multi
from specs.lists import options_typed
from specs.options import (
    Encoding,
    Flag,
    Keywords,
    Names,
    Options,
    PathName,
    Sheet,
    paths_as_text,
    takes_options,
)


class CasesToLabel(Options, frozen=True, kw_only=True):
    cases: Annotated[
        str | None, Flag("The table to label, or other cases than STUDY's own.", "FILE")
    ] = None
    text: Annotated[Names, Flag("With no STUDY: the column to show. Repeats.", "COL")] = []
    options: Annotated[
        AnswerOptions,
        Flag("The possible labels, or a file of them.", "A,B|FILE", from_typed=options_typed),
    ] = None
    id: IdColumn = None
    instructions: Instructions = None
    multi: Multi = False
    encoding: Encoding = None
    sheet: Sheet = None
    split: Annotated[Names, Flag("The splits to label, or all.", "A,B")] = []


@dataclass(frozen=True, kw_only=True)
class Labelling(SittingEnd):
    result: Result | None
    """None while cases are waiting, since scores would tell the person about the labels."""


@takes_options
def label_cases(
    study: PathName | None = None,
    *,
    table: Annotated[Keywords, CasesToLabel],
    labels: Annotated[Keywords, Picking],
    how: SittingOptions,
    on_ready: Callable[[str], None] | None = None,
) -> Labelling:
    """Serve the labelling page until the page stops it, or Ctrl-C does.

    The answers are labels with `options`, `label_set`, `pick`, `by` or `output`, and in a run of a
    policy at work. Otherwise they are an arm. `on_ready` is given the page's address. With
    `export`, the picked cases are written to that file, and no page is served.
    """
    spec = paths_as_text({"study": study}) | {key: value for key, value in table.items() if value}
    run, arm = how.run, how.arm.strip()
    store = store_at(how.store, create=names_cases(spec) or run is None)
    if run == LATEST or (run and not names_cases(spec)):
        run = run_named(store, run)
    makes_labels = "options" in spec or bool(labels.keys() - {"seed"})
    # A person who gave their name has their labels under it.
    labels["label_set"] = labels.get("label_set") or (None if arm == DEFAULT_ARM else arm)
    sitting = Sitting(
        store=store,
        run=run_name(run or usual_run_name(spec), "label"),
        spec=spec,
        how=msgspec.structs.replace(how, arm=arm),
        picking=Picking(**labels),
        makes_labels=makes_labels,
        on_ready=on_ready,
    )
    end = sit(sitting)
    result = None if end.waiting else open_run(end.run, store=end.store)
    return Labelling(**vars(end), result=result)
