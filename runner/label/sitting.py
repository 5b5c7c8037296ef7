"""One sitting of one person: find their cases, serve the page, and write their files."""

import os
import sys
import threading
import webbrowser
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec

from db.errors import StoreError
from db.journal import Journal
from db.store import Store
from runner.label.arm import PersonArm
from runner.label.carrying import CHANGEABLE, carry_over
from runner.label.label_set import LabelSet
from runner.label.picking import Picking
from runner.label.server import LabelServer
from runner.label.session import Drafts
from runner.label.tables import OutputFile
from runner.label.target import CasesChanged, LabelTarget, applied_work, existing_target, new_target
from runner.output.tables import printable
from runner.runs.names import RunFacts, find_run
from runner.work.apply.work import ApplyWork
from runner.work.labels.questions import StoredStudy
from specs.errors import UserError
from specs.options import Flag, Options, Port, StoreFolder

DEFAULT_ARM = "person"
_WAIT_FOR_A_COLLEAGUE_S = 10.0


class SittingOptions(Options, frozen=True, kw_only=True):
    run: Annotated[
        str | None, Flag("The run to join or go on with, or a name for a new one.", "NAME")
    ] = None
    arm: Annotated[str, Flag("The name of this person's arm.", "NAME")] = DEFAULT_ARM
    hourly_rate: Annotated[
        Annotated[float, msgspec.Meta(ge=0, le=1_000_000)] | None,
        Flag("What an hour of the person's time costs. Without it, their cost is unknown.", "USD"),
    ] = None
    port: Annotated[Port, Flag("The port on 127.0.0.1.", default="a free one")] = 0
    open_browser: Annotated[
        bool, Flag("Print the page's address without opening a browser.", spelt="--no-open")
    ] = True
    store: StoreFolder = None


@dataclass(frozen=True, kw_only=True)
class Sitting:
    store: Store
    run: str
    spec: dict[str, Any]
    """What was said about the study, as a job file would hold it."""
    how: SittingOptions
    picking: Picking
    makes_labels: bool
    """If not, the answers are an arm, unless the run has no study for one to join."""
    on_ready: Callable[[str], None] | None


@dataclass(frozen=True, kw_only=True)
class SittingEnd:
    run: str
    study: str
    arm: str
    label_set: str | None
    """None where the answers are an arm."""
    store: Path
    decided: int
    waiting: int
    """The cases that still wait, the skipped ones among them."""
    interrupted: bool
    set_aside: list[Path]
    """Copies of output files that held something else than labelling had last written."""
    earlier_run: str | None
    """Where the run as it was is kept, if its answers were carried over to changed cases."""


def sit(sitting: Sitting) -> SittingEnd:
    try:
        return _sit(sitting, earlier_run=None)
    except CasesChanged as change:
        earlier_run = _carry_over(sitting.store, change)
    return _sit(sitting, earlier_run)


def names_cases(spec: dict[str, Any]) -> bool:
    """Whether what was said of the study is enough for a new run."""
    return "study" in spec or "options" in spec


def _sit(sitting: Sitting, earlier_run: str | None) -> SittingEnd:
    store, run = sitting.store, sitting.run
    with store.sharing(_sittings_of(run)), store.journal(run) as journal, ExitStack() as held:
        with _setting_up(sitting):
            person, study = _person(sitting, journal)
            _take_the_seat(held, store, run, person.name)
            server = None
            if _needs_page(sitting, person):
                server = held.enter_context(LabelServer(person.session, sitting.how.port))
            person.start()
        interrupted = bool(server and _serve(server, sitting, person.name, earlier_run))
        person.finish()
        files = _write_files(sitting, person) if isinstance(person, LabelSet) else []
    store.tidy()
    return SittingEnd(
        run=run,
        study=study,
        arm=sitting.how.arm,
        label_set=person.name if isinstance(person, LabelSet) else None,
        store=store.folder,
        decided=len(person.session.decided),
        waiting=person.session.undecided,
        interrupted=interrupted,
        set_aside=[file.set_aside for file in files if file.set_aside],
        earlier_run=earlier_run,
    )


def _sittings_of(run: str) -> str:
    """The name of a lock that everyone who is labelling the run has a share of."""
    return f"{run}\n"


def _carry_over(store: Store, change: CasesChanged) -> str:
    """Only a run that people alone have worked on follows its table."""
    target = change.target
    if target.has_models or not CHANGEABLE.issuperset(change.parts):
        raise change
    with ExitStack() as held:
        try:
            held.enter_context(store.lock(_sittings_of(target.run)))
        except StoreError:
            raise UserError(
                f"the cases of run {target.run!r} have changed, and someone is still labelling the "
                "earlier ones: let them stop first"
            ) from None
        if (earlier_run := carry_over(store, target)) is None:
            raise change
    return earlier_run


def _setting_up(sitting: Sitting) -> AbstractContextManager[None]:
    """Labels can be added to a run that is live, such as a service's log, without its lock."""
    if (
        sitting.makes_labels
        and not names_cases(sitting.spec)
        and sitting.store.is_live(sitting.run)
    ):
        return nullcontext()
    return sitting.store.lock(sitting.run, wait_s=_WAIT_FOR_A_COLLEAGUE_S)


def _person(sitting: Sitting, journal: Journal) -> tuple[PersonArm | LabelSet, str]:
    """What stores the person's answers, and their study's name."""
    store, run, picking = sitting.store, sitting.run, sitting.picking
    target, name = _target(sitting)
    if target and not sitting.makes_labels:
        drafts = Drafts(store.drafts_file(run, sitting.how.arm))
        return PersonArm(target, journal, sitting.how.hourly_rate, drafts), name
    if target:
        target.write_cases(journal)
    drafts = Drafts(store.drafts_file(run, f"{picking.label_set} {picking.by}"))
    with store.database(run) as database:
        work = target.work if target else _applied(sitting, find_run(database, run))
        study = StoredStudy.read(database, run, name)
        labels = LabelSet(database, study, picking, work, journal, drafts)
    for path in filter(None, (picking.output, picking.export)):
        labels.check_output(Path(path))
    if picking.output:
        labels.check_readable()
    return labels, name


def _target(sitting: Sitting) -> tuple[LabelTarget | None, str]:
    """What is labelled, and its study's name. A run made from no study has only the name."""
    run, spec = sitting.run, sitting.spec
    if not sitting.store.has_run(run):
        target = new_target(run, sitting.how.arm, spec)
        return target, target.work.name
    with sitting.store.database(run) as database:
        row = find_run(database, run)
        names = database.value("SELECT list(study) FROM _study_plans WHERE run = $run", run=run)
        if names and not any(work.kind == "study" for work in row.stored_works):
            if len(names) > 1 and spec.get("study") not in names:
                raise UserError(f"run {run!r} has several studies: name one of {', '.join(names)}")
            return None, spec["study"] if len(names) > 1 else names[0]
        target = existing_target(database, row, sitting.how.arm, spec)
    return target, target.work.name


def _applied(sitting: Sitting, row: RunFacts) -> ApplyWork | None:
    """A final table needs the user's own. Anything else can do with the texts in the store."""
    is_review = sitting.picking.by == "review"
    if not (is_review or sitting.picking.output):
        return None
    try:
        return applied_work(row)
    except UserError:
        if is_review and sitting.picking.output:
            raise
        return None


def _needs_page(sitting: Sitting, person: PersonArm | LabelSet) -> bool:
    shown = person.session.undecided if sitting.picking.by == "review" else person.session.total
    return shown > 0 and not sitting.picking.export


def _write_files(sitting: Sitting, labels: LabelSet) -> list[OutputFile]:
    store, run, files = sitting.store, sitting.run, []
    if export := sitting.picking.export:
        files.append(file := OutputFile(store, run, Path(export)))
        with file.replacing(labels.name):
            labels.write_export(file.path)
    if output := sitting.picking.output:
        files.append(file := OutputFile(store, run, Path(output)))
        with file.replacing(labels.name) as label_sets, store.database(run) as database:
            labels.write_output(database, file.path, label_sets)
    return files


def _take_the_seat(held: ExitStack, store: Store, run: str, person: str) -> None:
    try:
        held.enter_context(store.lock(f"{run}\n{person}"))
    except StoreError:
        raise UserError(
            f"someone is already labelling run {run!r} as {person}: give each person a name, with "
            "--label-set or --arm"
        ) from None


def _serve(server: LabelServer, sitting: Sitting, name: str, earlier_run: str | None) -> bool:
    """Serve the page, and return whether Ctrl-C ended the sitting."""
    session = server.session
    carried = earlier_run and (
        "The cases or options have changed, and the answers so far are carried over. The run as it "
        f"was is kept as {earlier_run}."
    )
    lines = [
        *filter(None, [carried]),
        f"Run {sitting.run}, as {name}: {len(session.decided):,} decided, {session.undecided:,} to "
        "go. Each answer is saved at once, and Ctrl-C stops.",
        *filter(None, [session.notice]),
        f"Open {server.url}",
    ]
    try:
        with suppress(OSError):
            print(*map(printable, lines), sep="\n", file=sys.stderr, flush=True)
        if sitting.how.open_browser:
            _open_browser(server.url)
        if sitting.on_ready:
            sitting.on_ready(server.url)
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
