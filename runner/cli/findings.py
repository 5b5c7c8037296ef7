"""What the commands that analyse a run share."""

from collections.abc import Callable, Iterable
from typing import Any

import click

from runner.analysis.subject import Findings, Subject
from runner.cli.options import Count, format_option, store_option
from runner.cli.output import show
from specs.errors import UserError
from specs.files.study import comma_separated

FOR_PEOPLE = ("table", "markdown")

Decorator = Callable[[Callable[..., int]], Callable[..., int]]


def names(ctx: click.Context, parameter: click.Parameter, given: Iterable[str]) -> list[str]:
    return comma_separated(list(given))


def _together(*options: Any) -> Decorator:
    def decorate(command: Callable[..., int]) -> Callable[..., int]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


scope_options = _together(
    click.option("--study", metavar="NAME", help="One study of the run.  [default: all]"),
    click.option("--question", metavar="ID", help="One question.  [default: all]"),
    store_option,
    format_option,
)
arms_option = click.option(
    "--arms", metavar="A,B", multiple=True, callback=names, help="These arms.  [default: all]"
)
label_set_option = click.option(
    "--label-set", metavar="NAME", help="The labels to score on.  [default: gold, or the fullest]"
)
seed_option = click.option(
    "--seed",
    type=Count(0, 2**63 - 1),
    metavar="N",
    default=0,
    show_default=True,
    help="Seeds the halves of a run that has no splits.",
)
split_options = _together(
    click.option("--choose-on", metavar="SPLIT", help="The split to choose on.  [default: dev]"),
    click.option("--score-on", metavar="SPLIT", help="The split to score on.  [default: test]"),
    seed_option,
)


def pair(text: str, option: str, form: str) -> tuple[str, str]:
    """The two sides of NAME=VALUE."""
    name, _, value = (part.strip() for part in text.rpartition("="))
    if not name or not value:
        raise UserError(f"cannot read {option} {text}: write {form}")
    return name, value


def shorten(findings: Findings, column: str, preferred: Iterable[str]) -> None:
    """Keep long tables to one `question` or one `label_set`."""
    shown = [row[column] for rows in findings.rows.values() for row in rows]
    kept = next((name for name in preferred if name in shown), shown[0])
    others = ", ".join(name for name in dict.fromkeys(shown) if name != kept)
    option = "--" + column.replace("_", "-")
    findings.shorten(column, [kept], f"Only {kept} is shown. {option} picks one of {others}.")


def print_findings(findings: Findings, output_format: str, *about: Subject) -> None:
    for each in about:
        if (status := each.run_row["status"]) != "done":
            findings.note(f"Run {each.run} is {status}, so this is only a part of its cases.")
        for arm in each.arms.values():
            if each.simulated and arm.kind == "person":
                findings.note(f"{arm.name} is a real person, and the other arms are simulated.")
    tables = findings.tables(for_people=output_format in FOR_PEOPLE)
    show(tables, output_format, findings.notes, any(each.simulated for each in about))
