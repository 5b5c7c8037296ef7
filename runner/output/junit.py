"""A command's checks as JUnit XML, which CI services show as tests."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Literal, TypeAlias
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from db.files import write_whole
from specs.errors import UserError
from specs.safeguards import writing_output

Destination: TypeAlias = str | os.PathLike[str] | None

_BAD_INPUT = 2
_BEGINNING = re.compile(rb"\W*(\?xml.*?)?testsuite", re.DOTALL)


@dataclass(frozen=True, slots=True, kw_only=True)
class Check:
    group: str
    """What was checked, such as a study and an arm."""
    name: str
    """With no run's name or measured figure in it, so that CI can follow it across builds."""
    outcome: Literal["passed", "failure", "error", "skipped"]
    """An error is a check that should have been made, and could not be."""
    detail: str = ""


def begin_junit(path: Destination, command: str) -> None:
    """Call it before the work: a bad path then costs nothing, and no old pass outlives a crash."""
    detail = "The command ended before it made its checks: see its output."
    unfinished = Check(group=command, name="finished", outcome="error", detail=detail)
    write_junit(path, command, [unfinished], simulated=False)


def match_exit_status(arguments: Sequence[str], status: int) -> None:
    """After a command that did not exit with 0, its `--junit` file must not show a pass.

    The flags are read here, since the command may have ended because it could not read them.
    """
    words = [part for each in arguments for part in re.split("(?<=^--junit)=", each)]
    for flag, name in pairwise(words):
        if flag == "--junit" and not name.startswith("-"):
            with suppress(OSError, UserError):
                earlier = Path(name).read_bytes() if Path(name).is_file() else b""
                if status == _BAD_INPUT or not re.search(b"<(failure|error)", earlier):
                    begin_junit(name, arguments[0])


def write_junit(
    path: Destination, command: str, checks: Sequence[Check], *, simulated: bool
) -> None:
    """With no path, nothing is written."""
    if path is None:
        return
    root = Element("testsuites", _counts(checks))
    del root.attrib["skipped"]  # The schema has it on a suite alone.
    mark = " (simulated)" if simulated else ""
    suite = SubElement(root, "testsuite", _counts(checks), name=f"runner {command}{mark}")
    for check in checks:
        name, detail = _as_xml(check.name + mark), _as_xml(check.detail)
        case = SubElement(suite, "testcase", classname=_as_xml(check.group), name=name)
        if check.outcome != "passed":
            SubElement(case, check.outcome, message=detail).text = detail
        elif detail:
            SubElement(case, "system-out").text = detail
    indent(root)
    _write(Path(path), tostring(root, encoding="utf-8", xml_declaration=True) + b"\n")


def _counts(checks: Sequence[Check]) -> dict[str, str]:
    outcomes = [check.outcome for check in checks]
    return {
        "tests": str(len(outcomes)),
        "failures": str(outcomes.count("failure")),
        "errors": str(outcomes.count("error")),
        "skipped": str(outcomes.count("skipped")),
    }


def _as_xml(text: str) -> str:
    """XML has no way to write most control characters."""
    return "".join(char if char.isprintable() or char == "\n" else " " for char in text)


def _write(path: Path, content: bytes) -> None:
    with writing_output(path, flag="--junit"):
        if path.is_file() and path.stat().st_size:
            with path.open("rb") as earlier:
                if not _BEGINNING.match(earlier.read(1024)):
                    raise UserError(f"{path} exists and is no JUnit file: give --junit a new name")
        write_whole(path, content)
