"""One sitting of one person: find their cases, serve the page, and write their files."""

import os
import sys
import threading
import webbrowser
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from db.journal import Journal
from db.store import Store, StoreError
from runner.label.arm import PersonArm
from runner.label.carrying import CHANGEABLE, carry_over
from runner.label.drafts import Drafts
from runner.label.label_set import LabelSet, Picking
from runner.label.server import LabelServer
from runner.label.tables import OutputFile
from runner.label.target import (
    CasesChanged,
    LabelTarget,
    applied_work,
    existing_target,
    new_target,
)
from runner.output.tables import printable
from runner.runs.names import RunFacts, find_run
from runner.work.apply.work import ApplyWork
from runner.work.labels.questions import StoredStudy
from specs.errors import UserError

DEFAULT_ARM = "person"
_WAIT_FOR_A_COLLEAGUE_S = 10.0


@dataclass(frozen=True, kw_only=True)
class Sitting:
    store: Store
    run: str
    spec: dict[str, Any]
    """What was said about the study, as a job file would hold it."""
    arm: str
    hourly_rate: float | None
    picking: Picking | None
    """None where the answers are an arm."""
    output: Path | None
    export: Path | None
    port: int
    open_browser: bool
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
    """Whether it is enough for a new run."""
    return "study" in spec or "options" in spec


def own_label_set(arm: str) -> str | None:
    """A person who gave their name has their labels under it."""
    return None if arm == DEFAULT_ARM else arm


def _sit(sitting: Sitting, earlier_run: str | None) -> SittingEnd:
    store, run = sitting.store, sitting.run
    with store.sharing(_sittings_of(run)), store.journal(run) as journal, ExitStack() as held:
        with _setting_up(sitting):
            person, study = _person(sitting, journal)
            _take_the_seat(held, store, run, person.name)
            server = None
            if _needs_page(sitting, person):
                server = held.enter_context(LabelServer(person.session, sitting.port))
            person.start()
        interrupted = bool(server and _serve(server, sitting, person.name, earlier_run))
        person.finish()
        files = _write_files(sitting, person) if isinstance(person, LabelSet) else []
    store.tidy()
    return SittingEnd(
        run=run,
        study=study,
        arm=sitting.arm,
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
    if sitting.picking and not names_cases(sitting.spec) and sitting.store.is_live(sitting.run):
        return nullcontext()
    return sitting.store.lock(sitting.run, wait_s=_WAIT_FOR_A_COLLEAGUE_S)


def _person(sitting: Sitting, journal: Journal) -> tuple[PersonArm | LabelSet, str]:
    """The person as an arm, and their study's name."""
    store, run = sitting.store, sitting.run
    target, name = _target(sitting)
    if target and not sitting.picking:
        drafts = Drafts(store.drafts_file(run, sitting.arm))
        return PersonArm(target, journal, sitting.hourly_rate, drafts), name
    if target:
        target.write_cases(journal)
    picking = sitting.picking or Picking(label_set=own_label_set(sitting.arm))
    drafts = Drafts(store.drafts_file(run, f"{picking.label_set} {picking.by}"))
    with store.database(run) as database:
        work = target.work if target else _applied(sitting, find_run(database, run))
        study = StoredStudy.read(database, run, name)
        labels = LabelSet(database, study, picking, work, journal, drafts)
    for path in filter(None, (sitting.output, sitting.export)):
        labels.check_output(path)
    if sitting.output:
        labels.check_readable()
    return labels, name


def _target(sitting: Sitting) -> tuple[LabelTarget | None, str]:
    """What is labelled, and its study's name. A run made from no study has only the name."""
    run, spec = sitting.run, sitting.spec
    if not sitting.store.has_run(run):
        target = new_target(run, sitting.arm, spec)
        return target, target.work.name
    with sitting.store.database(run) as database:
        row = find_run(database, run)
        names = database.value("SELECT list(study) FROM _study_plans WHERE run = $run", run=run)
        if names and not any(work.kind == "study" for work in row.stored_works):
            if len(names) > 1 and spec.get("study") not in names:
                raise UserError(f"run {run!r} has several studies: name one of {', '.join(names)}")
            return None, spec["study"] if len(names) > 1 else names[0]
        target = existing_target(database, row, sitting.arm, spec)
    return target, target.work.name


def _applied(sitting: Sitting, row: RunFacts) -> ApplyWork | None:
    """A final table needs the user's own. Anything else can do with the texts in the store."""
    is_review = sitting.picking is not None and sitting.picking.by == "review"
    if not (is_review or sitting.output):
        return None
    try:
        return applied_work(row)
    except UserError:
        if is_review and sitting.output:
            raise
        return None


def _needs_page(sitting: Sitting, person: PersonArm | LabelSet) -> bool:
    if sitting.picking and sitting.picking.by == "review":
        return not sitting.export and person.session.undecided > 0
    return not sitting.export and person.session.total > 0


def _write_files(sitting: Sitting, labels: LabelSet) -> list[OutputFile]:
    files = []
    if sitting.export:
        files.append(OutputFile(sitting.store, sitting.run, sitting.export))
        with files[-1].replacing(labels.name):
            labels.write_export(sitting.export)
    if sitting.output:
        files.append(OutputFile(sitting.store, sitting.run, sitting.output))
        with (
            files[-1].replacing(labels.name) as label_sets,
            sitting.store.database(sitting.run) as database,
        ):
            labels.write_output(database, sitting.output, label_sets)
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
    """Whether Ctrl-C ended it."""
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
        if sitting.open_browser:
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
