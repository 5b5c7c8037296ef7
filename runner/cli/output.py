"""Printing a command's results."""

import sys
from contextlib import suppress

from runner.output.tables import printable
from runner.report.display import Displayed
from runner.report.text import write


def present(value: Displayed, output_format: str) -> None:
    write(value.written_as(output_format), output_format)


def say(*lines: str) -> None:
    """On standard error, where no failure may change the exit status."""
    with suppress(OSError):
        print(*map(printable, lines), sep="\n", file=sys.stderr, flush=True)
