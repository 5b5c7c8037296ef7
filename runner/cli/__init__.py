"""The `runner` command. Each subcommand is imported only when it is used, for a quick start."""

import errno
import gc
import sys
from typing import Any

import click

from runner.cli import streams
from runner.version import VERSION
from specs.errors import UserError, unknown

COMMANDS = {
    "games": "Play Othello matches between models or code players.",
    "eval": "Test models on labelled cases.",
    "batch": "Run a job file of matches and studies.",
    "resume": "Go on with a run.",
    "runs": "List runs, with progress and spend.",
    "sql": "Query the store, even while runs are live.",
    "report": "Write an HTML or Markdown report.",
    "verdict": "Say whether a cheaper policy can replace an arm.",
    "calibrate": "Choose thresholds from recorded answers.",
    "route": "See what a combination of arms would have done.",
    "judges": "Score arms under several label sets.",
    "errors": "Count and price each direction of error.",
    "compare": "Compare two runs case by case.",
    "grade": "Solve Othello endgames and grade each move.",
    "plan": "Find how many games or cases are needed, and their cost.",
    "init": "Write a small working study.",
    "freeze": "Lock a study before its test split is opened.",
    "sheet": "Print a study's result sheet, or add human outcomes to it.",
    "label": "Decide a study's cases yourself, in a local page.",
    "import": "Bring in games or answers recorded elsewhere.",
    "export": "Write results as DuckDB, Parquet or CSV.",
    "models": "List models, their prices, limits and keys.",
    "simulate": "Serve the simulator for other programs.",
}


def _load(name: str) -> click.Command:
    match name:
        case "games":
            from runner.cli.games import command
        case "eval":
            from runner.cli.evaluate import command
        case "batch":
            from runner.cli.batch import command
        case "resume":
            from runner.cli.resume import command
        case "runs":
            from runner.cli.runs import command
        case "sql":
            from runner.cli.sql import command
        case "report":
            from runner.cli.report import command
        case "verdict":
            from runner.cli.verdict import command
        case "calibrate":
            from runner.cli.calibrate import command
        case "route":
            from runner.cli.route import command
        case "judges":
            from runner.cli.judges import command
        case "errors":
            from runner.cli.errors import command
        case "compare":
            from runner.cli.compare import command
        case "grade":
            from runner.cli.grade import command
        case "plan":
            from runner.cli.plan import command
        case "init":
            from runner.cli.init import command
        case "freeze":
            from runner.cli.freeze import command
        case "sheet":
            from runner.cli.sheet import command
        case "label":
            from runner.cli.label import command
        case "import":
            from runner.cli.imports import command
        case "export":
            from runner.cli.export import command
        case "models":
            from runner.cli.models import command
        case "simulate":
            from runner.cli.simulate import command
        case _:
            raise unknown("command", name, COMMANDS)
    return command


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        return _load(cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="runner")
def cli() -> None:
    """Find out whether a fast decision model can replace an LLM or a person.

    \b
    Try it with no key:
      runner games --pairing python-atomic:haiku --games 100 --simulate
    """


def main(arguments: list[str] | None = None) -> None:
    # Imports make many objects and no garbage, and collecting it slows the start.
    gc.set_threshold(50_000)
    streams.prepare()
    sys.exit(_exit_status(sys.argv[1:] if arguments is None else arguments))


def _exit_status(arguments: list[str]) -> Any:
    status = 0
    try:
        status = cli.main(arguments or ["--help"], prog_name="runner", standalone_mode=False)
        sys.stdout.flush()
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except click.ClickException as error:
        return _fail(error.format_message(), 2)
    except (click.Abort, KeyboardInterrupt):
        return 130
    except BrokenPipeError:
        streams.abandon_stdout()
        return status
    except BaseException as error:
        from db.journal import JournalFull
        from db.store import StoreError

        if isinstance(error, UserError | StoreError):
            return _fail(str(error), 2)
        if isinstance(error, JournalFull):
            return _fail(f"{error}; free some space", 3)
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            streams.abandon_stdout()
            return _fail(f"cannot write the output: {error.strerror}; free some space", 3)
        raise
    return status


def _fail(message: str, status: int) -> int:
    click.echo(f"error: {' '.join(message.splitlines())}", err=True)
    return status
