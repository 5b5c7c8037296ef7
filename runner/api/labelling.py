"""`label_cases`: a person's answers, as labels or as one more arm."""

import os
import sys
import threading
import webbrowser
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from db.journal import Journal
from db.store import Store, StoreError
from runner.api.options import Names, PathName, given, listed
from runner.api.result import Result, open_run
from runner.api.stored import run_named, store_at, store_errors
from runner.label.arm import PersonArm
from runner.label.drafts import Drafts
from runner.label.label_set import LabelSet, Wish
from runner.label.outputs import Outputs
from runner.label.picking import WAYS, By
from runner.label.server import LabelServer
from runner.label.target import Target, existing_target, new_target
from runner.output.tables import printable
from runner.runs.records import LATEST, find_run, run_name
from specs.errors import UserError, unknown

DEFAULT_ARM = "person"
SUSPECTS = 100
_WAIT_FOR_A_COLLEAGUE_S = 10.0


@dataclass(frozen=True, kw_only=True)
class Labelling:
    run: str
    study: str
    arm: str
    label_set: str | None
    """None where the answers are an arm."""
    store: Path
    decided: int
    waiting: int
    interrupted: bool
    set_aside: list[Path]
    """Copies of output files that held something else than labelling had last written."""
    result: Result | None
    """None while cases are waiting, since scores would tell the person about the labels."""


def label_cases(
    study: PathName | None = None,
    *,
    run: str | None = None,
    arm: str = DEFAULT_ARM,
    hourly_rate: float | None = None,
    cases: PathName | None = None,
    text: Names = (),
    options: Sequence[str] | None = None,
    id: str | None = None,
    instructions: str | None = None,
    multi: bool = False,
    split: Names = (),
    label_set: str | None = None,
    pick: int | None = None,
    by: By | None = None,
    seed: int = 0,
    output: PathName | None = None,
    export: PathName | None = None,
    port: int = 0,
    open_browser: bool = True,
    store: PathName | None = None,
    on_ready: Callable[[str], None] | None = None,
) -> Labelling:
    """Serve the labelling page until the page stops it, or Ctrl-C does.

    The answers are labels with `options`, `label_set`, `pick`, `by` or `output`, and in a run of a
    policy at work. Otherwise they are an arm. `on_ready` is given the page's address. With
    `export`, the picked cases are written to that file, and no page is served.
    """
    if by not in (None, *WAYS):
        raise unknown("way to pick", str(by), WAYS)
    if pick is not None and pick < 1:
        raise UserError("--pick needs a number of cases, of at least 1")
    about = {"study": study, "cases": cases, "split": listed(split) or None, "id": id}
    about |= {"text": listed(text) or None, "options": options, "multi": multi or None}  # type: ignore[dict-item]
    spec, arm = given(about | {"instructions": instructions}, [*about, "instructions"]), arm.strip()
    is_new_work = study is not None or options is not None
    opened = store_at(store, create=is_new_work or run is None)
    if run == LATEST or (run and not is_new_work):
        run = run_named(opened, run)
    # The same command goes on with the same table.
    name = run_name(
        run or (f"label-{Path(cases).stem}"[:100] if cases and options else None), "label"
    )
    makes_labels = bool(options or label_set or pick or by or output or export)
    with store_errors(), opened.journal(name) as journal, ExitStack() as held:
        with ExitStack() as setting_up:
            if not (makes_labels and opened.is_live(name) and not is_new_work):
                setting_up.enter_context(opened.lock(name, wait_s=_WAIT_FOR_A_COLLEAGUE_S))
            target, of_study = _target(opened, name, arm, spec)
            person: PersonArm | LabelSet
            if target and not makes_labels:
                drafts = Drafts(opened.drafts_file(name, arm))
                person = PersonArm(target, journal, hourly_rate, drafts)
            else:
                wish = Wish(
                    run=name,
                    study=of_study,
                    by=by or "random",
                    count=pick or (SUSPECTS if by == "suspect" else None),
                    seed=seed,
                    label_set=label_set or (None if arm == DEFAULT_ARM else arm),
                    output=Path(output) if output else None,
                )
                person = _label_set(opened, wish, target, journal)
            _take_the_seat(held, opened, name, person.name)
            server = None if export else held.enter_context(LabelServer(person.session, port))
            person.start()
        interrupted = False
        if server:
            interrupted = _serve(server, name, person.name, open_browser, on_ready)
        outputs = Outputs(lambda of: opened.drafts_file(name, of))
        if export and isinstance(person, LabelSet):
            with outputs.replacing(Path(export)):
                person.write_picked(Path(export))
        with outputs.replacing(Path(output)) if output else nullcontext():
            person.finish()
    opened.tidy()
    return Labelling(
        run=name,
        study=of_study,
        arm=arm,
        label_set=person.name if isinstance(person, LabelSet) else None,
        store=opened.folder,
        decided=len(person.session.decided),
        waiting=len(person.session.waiting),
        interrupted=interrupted,
        set_aside=outputs.set_aside,
        result=None if person.session.waiting else open_run(name, store=opened.folder),
    )


def _target(store: Store, run: str, arm: str, spec: dict[str, Any]) -> tuple[Target | None, str]:
    """With its study's name. A run that was made from no study has only the name."""
    if not store.has_run(run):
        target = new_target(run, arm, spec)
        return target, target.work.name
    with store.database(run) as database:
        row = find_run(database, run)
        names = database.value("SELECT list(study) FROM _study_plans WHERE run = $run", run=run)
        if names and not any(work["kind"] == "study" for work in orjson.loads(row["works"])):
            if len(names) > 1 and spec.get("study") not in names:
                raise UserError(f"run {run!r} has several studies: name one of {', '.join(names)}")
            return None, spec["study"] if len(names) > 1 else names[0]
        target = existing_target(database, row, arm, spec)
    return target, target.work.name


def _label_set(store: Store, wish: Wish, target: Target | None, journal: Journal) -> LabelSet:
    if target:
        target.write_cases(journal)
    drafts = Drafts(store.drafts_file(wish.run, f"{wish.label_set} {wish.by}"))
    with store.database(wish.run) as database:
        return LabelSet(database, wish, target.work if target else None, journal, drafts)


def _take_the_seat(held: ExitStack, store: Store, run: str, person: str) -> None:
    try:
        held.enter_context(store.lock(f"{run}\n{person}"))
    except StoreError:
        raise UserError(
            f"someone is already labelling run {run!r} as {person}: give each person a name, with "
            "--label-set or --arm"
        ) from None


def _serve(
    server: LabelServer,
    run: str,
    name: str,
    open_browser: bool,
    on_ready: Callable[[str], None] | None,
) -> bool:
    """Whether Ctrl-C ended it."""
    session = server.session
    lines = [
        f"Run {run}, as {name}: {len(session.decided):,} decided, {len(session.waiting):,} to go. "
        "Each answer is saved at once, and Ctrl-C stops.",
        *filter(None, [session.notice]),
        f"Open {server.url}",
    ]
    try:
        with suppress(OSError):
            print(*map(printable, lines), sep="\n", file=sys.stderr, flush=True)
        if open_browser:
            _open_browser(server.url)
        if on_ready:
            on_ready(server.url)
        server.serve_forever(poll_interval=0.1)
    except KeyboardInterrupt:
        return True
    finally:
        server.server_close()
    return False


def _open_browser(url: str) -> None:
    # With no display, a text browser would take over the terminal, and it runs no script.
    if sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ):
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
