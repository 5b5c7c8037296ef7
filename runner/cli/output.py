"""Printing a command's results."""

import os
import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from runner.api.display import Displayed
from runner.api.stored import reading as reading
from runner.output.tables import Table, printable
from runner.report.document import Section
from runner.report.text import write


def present(value: Displayed, output_format: str) -> None:
    write(value.summary(), output_format)


def say(*lines: str) -> None:
    """On standard error, where no failure may change the exit status."""
    with suppress(OSError):
        print(*map(printable, lines), sep="\n", file=sys.stderr, flush=True)


def command_line(*arguments: str, store: Path | None = None) -> str:
    """A command for the user to type next."""
    words = [os.environ.get("RUNNER_COMMAND", "runner"), *arguments]
    if store and store != Path("results").resolve():
        words += ["--store", str(store)]
    return shlex.join(words)


def show(
    tables: Sequence[Table],
    output_format: str,
    notes: Sequence[str] = (),
    simulated: bool = False,
) -> None:
    write(Section.of(*tables, notes=notes, simulated=simulated), output_format)
