"""`label_cases`: a person's answers, as labels or as one more arm."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec

from runner.api.result import Result, open_run
from runner.api.stored import run_named, store_at
from runner.label.label_set import Picking
from runner.label.picking import By
from runner.label.sitting import DEFAULT_ARM, Sitting, SittingEnd, names_cases, own_label_set, sit
from runner.label.target import usual_run_name
from runner.runs.names import LATEST, run_name
from specs.files.study import AnswerOptions, IdColumn, Instructions, Multi
from specs.lists import options_typed
from specs.options import (
    Count,
    Encoding,
    Flag,
    Keywords,
    Names,
    Options,
    PathName,
    Sheet,
    StoreFolder,
    paths_as_text,
    takes_options,
)

SUSPECTS = 100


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


class LabelSetOptions(Options, frozen=True, kw_only=True):
    output: Annotated[
        str | None, Flag("Write your table with a label column.", "FILE", spelt="--output -o")
    ] = None
    pick: Annotated[Count | None, Flag("Only N cases. It can be raised later.")] = None
    by: Annotated[
        By | None,
        Flag("Which cases to pick. Only random ones are a fair sample.", default="random"),
    ] = None
    seed: Annotated[int, Flag("Seeds the sample.", default="0")] = 0
    label_set: Annotated[str | None, Flag("What to call the labels.", "NAME", default="gold")] = (
        None
    )
    export: Annotated[
        str | None, Flag("Write the picked cases, to label them elsewhere.", "FILE")
    ] = None


class SittingOptions(Options, frozen=True, kw_only=True):
    run: Annotated[
        str | None, Flag("The run to join or go on with, or a name for a new one.", "NAME")
    ] = None
    arm: Annotated[str, Flag("The name of this person's arm.", "NAME")] = DEFAULT_ARM
    hourly_rate: Annotated[
        Annotated[float, msgspec.Meta(ge=0, le=1_000_000)] | None,
        Flag("What an hour of the person's time costs. Without it, their cost is unknown.", "USD"),
    ] = None
    port: Annotated[
        int, msgspec.Meta(ge=0, le=65_535), Flag("The port on 127.0.0.1.", default="a free one")
    ] = 0
    open_browser: Annotated[
        bool, Flag("Print the page's address without opening a browser.", spelt="--no-open")
    ] = True
    store: StoreFolder = None


@dataclass(frozen=True, kw_only=True)
class Labelling(SittingEnd):
    result: Result | None
    """None while cases are waiting, since scores would tell the person about the labels."""


@takes_options
def label_cases(
    study: PathName | None = None,
    *,
    table: Annotated[Keywords, CasesToLabel],
    labels: LabelSetOptions,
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
    picking = Picking(
        by=labels.by or "random",
        count=labels.pick or (SUSPECTS if labels.by == "suspect" else None),
        seed=labels.seed,
        label_set=labels.label_set or own_label_set(arm),
    )
    makes_labels = "options" in spec or labels != LabelSetOptions(seed=labels.seed)
    sitting = Sitting(
        store=store,
        run=run_name(run or usual_run_name(spec), "label"),
        spec=spec,
        arm=arm,
        hourly_rate=how.hourly_rate,
        picking=picking if makes_labels else None,
        output=Path(labels.output) if labels.output else None,
        export=Path(labels.export) if labels.export else None,
        port=how.port,
        open_browser=how.open_browser,
        on_ready=on_ready,
    )
    end = sit(sitting)
    result = None if end.waiting else open_run(end.run, store=end.store)
    return Labelling(**vars(end), result=result)
