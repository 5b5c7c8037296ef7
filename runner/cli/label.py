"""`runner label`: a person as one more arm."""

import os
import shlex
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from runner.cli.options import Count, Number, format_option, store_option
from runner.output.tables import printable

if TYPE_CHECKING:
    from db.store import Store
    from runner.label.server import LabelServer
    from runner.label.session import Session
    from runner.label.target import Target


@click.command("label")
@click.argument("study", required=False)
@click.option(
    "--run", metavar="NAME", help="The run to join or go on with, or a name for a new one."
)
@click.option(
    "--arm",
    metavar="NAME",
    default="person",
    show_default=True,
    help="The name of this person's arm.",
)
@click.option(
    "--hourly-rate",
    metavar="USD",
    type=Number(0, 1_000_000),
    help="What an hour of the person's time costs. Without it, their cost is unknown.",
)
@click.option("--cases", metavar="FILE", help="Other cases than the study's own.")
@click.option("--split", metavar="A,B", multiple=True, help="The splits to label, or all.")
@click.option(
    "--port",
    metavar="N",
    type=Count(0, 65535),
    default=0,
    help="The port on 127.0.0.1.  [default: a free one]",
)
@click.option("--no-open", is_flag=True, help="Print the page's address without opening a browser.")
@store_option
@format_option
def command(
    run: str | None,
    arm: str,
    hourly_rate: float | None,
    port: int,
    no_open: bool,
    store_path: Path | None,
    output_format: str,
    **about_study: Any,
) -> int:
    """Decide a study's cases yourself, in a local page.

    Your answers and active time become an arm of the run, beside the models'. The page shows no
    label and no model's answer. STUDY may be left out with an existing --run, or `latest`.

    \b
    Examples:
      runner label returns --run returns --hourly-rate 10
      runner label --run latest --arm second-opinion
    """
    from db.store import Store
    from runner.label.arm import PersonArm
    from runner.label.server import LabelServer
    from runner.label.target import existing_target, new_target
    from runner.runs.records import LATEST, find_run, run_name

    given = {key: value for key, value in about_study.items() if value not in (None, ())}
    store = Store(store_path, create="study" in given or run is None)
    if run == LATEST or (run and "study" not in given):
        with store.database() as database:
            run = find_run(database, run)["run"]
    run = run_name(run, "label")
    with store.lock(run), store.journal(run) as journal:
        if store.has_run(run):
            with store.database() as database:
                target = existing_target(database, find_run(database, run), arm.strip(), given)
        else:
            target = new_target(run, arm.strip(), given)
        person = PersonArm(target, journal, hourly_rate)
        with LabelServer(person.session, port) as server:
            person.start()
            interrupted = _serve(server, target, open_browser=not no_open)
        person.finish()
    store.tidy()
    if person.session.waiting:
        _say_how_to_go_on(store, target, person.session)
        return 130 if interrupted else 3
    _show_results(store, target, output_format)
    return 0


def _serve(server: "LabelServer", target: "Target", *, open_browser: bool) -> bool:
    """Until the page stops it, or a signal does, which returns True."""
    import threading
    import webbrowser

    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    session = server.session
    try:
        _say(
            f"Run {target.run}, arm {target.arm}: {len(session.decided):,} decided, "
            f"{len(session.waiting):,} to go. Each answer is saved at once, and Ctrl-C stops.",
            *filter(None, [target.notice]),
            f"Open {server.url}",
        )
        # With no display, a text browser would take over the terminal, and it runs no script.
        has_display = sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)
        if open_browser and has_display:
            threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        server.serve_forever(poll_interval=0.1)
    except KeyboardInterrupt:
        return True
    return False


def _say_how_to_go_on(store: "Store", target: "Target", session: "Session") -> None:
    again = [os.environ.get("RUNNER_COMMAND", "runner"), "label", target.work.name]
    again += ["--run", target.run, *(["--arm", target.arm] if target.arm != "person" else [])]
    again += [] if store.folder == Path("results").resolve() else ["--store", str(store.folder)]
    # Scores would tell the person something about the labels, so they wait for the last case.
    _say(
        f"Saved: {len(session.decided):,} decided, {len(session.waiting):,} to go.",
        f"Go on with: {shlex.join(again)}",
    )


def _show_results(store: "Store", target: "Target", output_format: str) -> None:
    from runner.cli.output import show
    from runner.report.summary.study import summarise_run

    with store.database() as database:
        summary = summarise_run(database, target.run)
    show(summary.tables, output_format, summary.notes, simulated=target.simulated)
    _say(f"Run {target.run} has every case decided by {target.arm}.")


def _say(*lines: str) -> None:
    with suppress(OSError):
        print(*map(printable, lines), sep="\n", file=sys.stderr, flush=True)
