"""The `runner` command. Each subcommand is imported only when it is used, for a quick start."""

import errno
import gc
import sys
import warnings
from importlib import import_module
from typing import Any, cast

import click

from runner.cli import streams
from runner.version import VERSION
from specs.errors import FailedAfterSending, UserError, unknown
from specs.safeguards import as_one_command

UNEXPECTED = 4
"""The exit status of an error that no one foresaw."""
# Each section of the help, with each command's module and summary.
SECTIONS = {
    "Measure": {
        "init": ("preparing", "Write a small working study."),
        "eval": ("running", "Test models on labelled cases."),
        "label": ("label", "Label cases yourself, in a local page."),
        "plan": ("preparing", "Find how many cases or games are needed, and their cost."),
        "freeze": ("preparing", "Lock a study before its test split is opened."),
        "games": ("running", "Play Othello matches between models or code players."),
        "batch": ("running", "Run a job file of studies and matches."),
    },
    "Decide": {
        "verdict": ("analyses", "Say whether a cheaper policy can replace an arm."),
        "report": ("stores", "Write an HTML or Markdown report."),
        "calibrate": ("analyses", "Choose thresholds from recorded answers."),
        "route": ("analyses", "See what a combination of arms would have done."),
        "compare": ("analyses", "Compare runs case by case."),
        "errors": ("analyses", "Count and price each direction of error."),
        "judges": ("analyses", "Score arms under several label sets."),
        "sheet": ("analyses", "Print a study's result sheet, or add human outcomes to it."),
        "grade": ("analyses", "Solve Othello endgames and grade each move."),
        "sql": ("stores", "Query the store, even while runs are live."),
    },
    "Use": {
        "learn": ("analyses", "Learn a local model from a log of answers, test it and ship it."),
        "ship": ("analyses", "Write a measured policy as a folder to deploy."),
        "apply": ("running", "Decide the rows of a table that has no labels."),
        "serve": ("serve", "Serve a shipped policy over HTTP."),
        "drift": ("analyses", "Say whether a policy's traffic has changed."),
    },
    "Look after": {
        "runs": ("stores", "List runs, with progress and spend."),
        "resume": ("running", "Go on with a run."),
        "tune": ("stores", "Change the limits of a live run, or pause or stop it."),
        "delete": ("stores", "Remove a run and all of its text."),
        "check": ("stores", "Verify a store, and repair what can be repaired."),
        "models": ("preparing", "List models, their prices, limits and keys."),
        "import": ("imports", "Bring in answers, labels, games or a run from elsewhere."),
        "export": ("stores", "Write results as DuckDB, Parquet or CSV."),
        "simulate": ("simulate", "Serve the simulator for other programs."),
    },
}
_MODULES = {name: module for each in SECTIONS.values() for name, (module, _) in each.items()}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in _MODULES:
            raise unknown("command", cmd_name, _MODULES)
        build = getattr(import_module(f"runner.cli.{_MODULES[cmd_name]}"), f"{cmd_name}_command")
        return cast(click.Command, build())

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(len(name) for name in _MODULES)
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(name.ljust(width), text) for name, (_, text) in section.items()]
                )


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="runner")
def cli() -> None:
    """Find out whether a fast decision model can replace an LLM or a person.

    \b
    Try it with no key:
      runner init demo
      runner eval demo --simulate
    """


def main(arguments: list[str] | None = None) -> None:
    # Imports make many objects and no garbage, and collecting it slows the start.
    gc.set_threshold(50_000)
    streams.prepare()
    warnings.showwarning = _show_warning  # type: ignore[assignment]
    arguments = sys.argv[1:] if arguments is None else arguments
    if status := _exit_status(arguments):
        from runner.output.junit import match_exit_status

        match_exit_status(arguments, status)
    gc.freeze()  # Or Python walks every object once more on its way out.
    sys.exit(status)


def _exit_status(arguments: list[str]) -> Any:
    status = 0
    try:
        with as_one_command():
            status = cli.main(arguments or ["--help"], prog_name="runner", standalone_mode=False)
        sys.stdout.flush()
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except click.ClickException as error:
        return _fail(error.format_message(), 2)
    except UserError as error:
        return _fail(str(error), 2)
    except FailedAfterSending as error:
        return _fail(f"{error}. What was paid for is stored", 3)
    except (click.Abort, KeyboardInterrupt):
        return 130
    except BrokenPipeError:
        streams.abandon_stdout()
        return status
    except BaseException as error:
        from db.journal import JournalFull

        if isinstance(error, JournalFull):
            return _fail(f"{error}; free some space", 3)
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            streams.abandon_stdout()
            return _fail(f"cannot write the output: {error.strerror}; free some space", 3)
        if not isinstance(error, Exception):
            raise
        import traceback

        traceback.print_exc()
        return _fail("that is a fault in decision-runner. What was recorded is safe", UNEXPECTED)
    return status


def _show_warning(message: Warning | str, category: type[Warning], *where: Any) -> None:
    is_ours = category.__name__ == "StoreDamaged"
    text = (
        f"Warning: {message}\n"
        if is_ours
        else warnings.formatwarning(message, category, *where[:2])
    )
    click.echo(text, err=True, nl=False)


def _fail(message: str, status: int) -> int:
    click.echo(f"error: {' '.join(message.splitlines())}", err=True)
    return status
