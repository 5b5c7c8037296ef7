"""`label_cases`: a person as one more arm."""

import os
import sys
import threading
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from runner.api.options import Names, PathName, given, listed
from runner.api.result import Result, open_run
from runner.api.stored import store_at, store_errors
from runner.label.arm import PersonArm
from runner.label.server import LabelServer
from runner.label.target import Target, existing_target, new_target
from runner.output.tables import printable
from runner.runs.records import LATEST, find_run, run_name

DEFAULT_ARM = "person"


@dataclass(frozen=True, kw_only=True)
class Labelling:
    run: str
    study: str
    arm: str
    store: Path
    decided: int
    waiting: int
    interrupted: bool
    result: Result | None
    """None while cases are waiting, since scores would tell the person about the labels."""


def label_cases(
    study: PathName | None = None,
    *,
    run: str | None = None,
    arm: str = DEFAULT_ARM,
    hourly_rate: float | None = None,
    cases: PathName | None = None,
    split: Names = (),
    port: int = 0,
    open_browser: bool = True,
    store: PathName | None = None,
    on_ready: Callable[[str], None] | None = None,
) -> Labelling:
    """Serve the labelling page until every case is decided, the page stops it, or Ctrl-C does.

    `on_ready` is given the page's address.
    """
    about = {"study": study, "cases": cases, "split": listed(split) or None}
    spec = given(about, about)
    opened = store_at(store, create=study is not None or run is None)
    if run == LATEST or (run and study is None):
        with opened.database() as database:
            run = find_run(database, run)["run"]
    name = run_name(run, "label")
    with store_errors(), opened.lock(name), opened.journal(name) as journal:
        if opened.has_run(name):
            with opened.database() as database:
                target = existing_target(database, find_run(database, name), arm.strip(), spec)
        else:
            target = new_target(name, arm.strip(), spec)
        person = PersonArm(target, journal, hourly_rate)
        with LabelServer(person.session, port) as server:
            person.start()
            interrupted = False
            try:
                _announce(server, target)
                if open_browser:
                    _open_browser(server.url)
                if on_ready:
                    on_ready(server.url)
                server.serve_forever(poll_interval=0.1)
            except KeyboardInterrupt:
                interrupted = True
        person.finish()
    opened.tidy()
    return Labelling(
        run=name,
        study=target.work.name,
        arm=target.arm,
        store=opened.folder,
        decided=len(person.session.decided),
        waiting=len(person.session.waiting),
        interrupted=interrupted,
        result=None if person.session.waiting else open_run(name, store=opened.folder),
    )


def _announce(server: LabelServer, target: Target) -> None:
    session = server.session
    lines = [
        f"Run {target.run}, arm {target.arm}: {len(session.decided):,} decided, "
        f"{len(session.waiting):,} to go. Each answer is saved at once, and Ctrl-C stops.",
        *filter(None, [target.notice]),
        f"Open {server.url}",
    ]
    with suppress(OSError):
        print(*map(printable, lines), sep="\n", file=sys.stderr, flush=True)


def _open_browser(url: str) -> None:
    # With no display, a text browser would take over the terminal, and it runs no script.
    if sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ):
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
