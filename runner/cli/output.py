"""Printing a command's results."""

import sys
from contextlib import suppress

from runner.output.display import Displayable, write
from runner.output.tables import printable


def present(value: Displayable, output_format: str) -> None:
    write(value.written_as(output_format), output_format)


def say(*lines: str) -> None:
    """On standard error, where no failure may change the exit status."""
    with suppress(OSError):
        print(*map(printable, lines), sep="\n", file=sys.stderr, flush=True)
