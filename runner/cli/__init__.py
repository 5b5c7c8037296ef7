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
# Each section of the help, with its commands.
SECTIONS = {
    "Measure": {
        "init": "Write a small working study.",
        "eval": "Test models on labelled cases.",
        "label": "Label cases yourself, in a local page.",
        "plan": "Find how many cases or games are needed, and their cost.",
        "freeze": "Lock a study before its test split is opened.",
        "games": "Play Othello matches between models or code players.",
        "batch": "Run a job file of studies and matches.",
    },
    "Decide": {
        "verdict": "Say whether a cheaper policy can replace an arm.",
        "report": "Write an HTML or Markdown report.",
        "calibrate": "Choose thresholds from recorded answers.",
        "route": "See what a combination of arms would have done.",
        "compare": "Compare runs case by case.",
        "errors": "Count and price each direction of error.",
        "judges": "Score arms under several label sets.",
        "sheet": "Print a study's result sheet, or add human outcomes to it.",
        "grade": "Solve Othello endgames and grade each move.",
        "sql": "Query the store, even while runs are live.",
    },
    "Use": {
        "learn": "Learn a local model from a log of answers, test it and ship it.",
        "ship": "Write a measured policy as a folder to deploy.",
        "apply": "Decide the rows of a table that has no labels.",
        "serve": "Serve a shipped policy over HTTP.",
        "drift": "Say whether a policy's traffic has changed.",
    },
    "Look after": {
        "runs": "List runs, with progress and spend.",
        "resume": "Go on with a run.",
        "tune": "Change the limits of a live run, or pause or stop it.",
        "delete": "Remove a run and all of its text.",
        "check": "Verify a store, and repair what can be repaired.",
        "models": "List models, their prices, limits and keys.",
        "import": "Bring in answers, labels, games or a run from elsewhere.",
        "export": "Write results as DuckDB, Parquet or CSV.",
        "simulate": "Serve the simulator for other programs.",
    },
}
COMMANDS = {name: text for section in SECTIONS.values() for name, text in section.items()}
# Each module of this package, with its commands.
_MODULES = {
    "preparing": ("init", "freeze", "plan", "models"),
    "running": ("eval", "games", "batch", "resume", "apply"),
    "label": ("label",),
    "analyses": (
        *("verdict", "calibrate", "route", "compare", "errors", "judges"),
        *("sheet", "grade", "drift", "ship", "learn"),
    ),
    "stores": ("runs", "tune", "delete", "check", "sql", "report", "export"),
    "imports": ("import",),
    "serve": ("serve",),
    "simulate": ("simulate",),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        for module, names in _MODULES.items():
            if cmd_name in names:
                build = getattr(import_module(f"runner.cli.{module}"), f"{cmd_name}_command")
                return cast(click.Command, build())
        raise unknown("command", cmd_name, COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(len(name) for name in COMMANDS)
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), text) for name, text in section.items()])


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
