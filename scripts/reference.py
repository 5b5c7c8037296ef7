"""Writes the reference of commands and of views: `.venv/bin/python -m scripts.reference`."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click

from db import schema
from db.store import Store
from runner.api.launch import GivenSettings
from runner.cli import cli
from runner.cli.flags import command, format_option
from runner.runs.settings import LaunchOptions

DOCS = Path(__file__).parent.parent / "docs" / "reference"
GENERATED = "<!-- Written by scripts/reference.py. -->"


def _calls_models(*, how: LaunchOptions, settings: GivenSettings) -> None:
    """Stands for each command that starts a run."""


def commands_page() -> str:
    shared = command(lambda: _calls_models)(format_option(lambda: 0))()
    root = click.Context(cli, info_name="runner", terminal_width=100, max_content_width=100)
    lines = [
        f"# Commands\n\n{GENERATED}\n",
        "Results go to standard output, and progress to standard error. The exit status is 0 when "
        "done, 1 when a check was missed, 2 for bad input (nothing was sent), 3 when the "
        "run stopped early and can be resumed, 4 for a fault in decision-runner itself, and 130 "
        "when it was interrupted.\n",
        "No command writes over a file that it reads, or into the store's own files, under any "
        "name or link.\n",
        "A share is written `0.05` or `5%`. A list is written `A,B`, or with its flag repeated. A "
        "name with a comma in it stays whole if the study or the run has that name, or if it is in "
        "double quotes: `--options '\"Fees, rates\",Cards'`. A flag that takes one value is "
        "refused if it is given two.\n",
        "## Options of commands that call models\n",
        *_options_table(shared.params, root),
    ]
    shared_names = {option.name for option in shared.params}
    for context in _contexts(cli, root):
        usage = " ".join([context.command_path, *context.command.collect_usage_pieces(context)])
        lines += [f"## {context.command_path}\n", f"```text\n{usage}\n\n{_help(context)}\n```\n"]
        options = context.command.params
        if calls_models := "dry_run" in {option.name for option in options}:
            options = [option for option in options if option.name not in shared_names]
        lines += _options_table(options, context)
        if calls_models:
            lines.append(
                "It also takes [the options above](#options-of-commands-that-call-models).\n"
            )
    return "\n".join(lines)


def _contexts(group: click.Group, parent: click.Context) -> Iterator[click.Context]:
    for name in group.list_commands(parent):
        found = group.get_command(parent, name)
        assert found
        context = click.Context(found, parent, name)
        yield from _contexts(found, context) if isinstance(found, click.Group) else [context]


def _help(context: click.Context) -> str:
    formatter = context.make_formatter()
    context.command.format_help_text(context, formatter)
    return re.sub(r"(?m)^  ", "", formatter.getvalue()).strip()


def _options_table(parameters: list[click.Parameter], context: click.Context) -> list[str]:
    options = [each for each in parameters if isinstance(each, click.Option)]
    records = [record for each in options if (record := each.get_help_record(context))]
    rows = [f"| `{_cell(name)}` | {_cell(text)} |" for name, text in records]
    return ["| Option | Meaning |", "|---|---|", *rows, ""] if rows else []


def views_page() -> str:
    lines = [
        f"# Views and macros\n\n{GENERATED}\n",
        "Rates are fractions, times are UTC, and what is unknown is NULL. Names that begin with "
        f"`_` are private and may change: such views are in the schema `{schema.INTERNAL}`. "
        "[Query the store](../guides/query-the-store.md) has examples.\n",
    ]
    with tempfile.TemporaryDirectory() as folder, Store(folder).database() as database:
        first = [row["view_name"] for row in database.rows(f"FROM {schema.GUIDE}")]
        lines.append(
            f"Most questions need only the first twelve views, which `FROM {schema.GUIDE}` lists: "
            + ", ".join(f"[{name}](#{name})" for name in first)
            + ". The rest follow in alphabetical order.\n"
        )
        for name in dict.fromkeys([*first, *sorted([*schema.public_views(), schema.GUIDE])]):
            view = schema.definitions()[name]
            lines += [f"## {name}\n", f"{view.description}\n", "| Column | Meaning |", "|---|---|"]
            notes: dict[str, list[str]] = {}
            for column, *_ in database.execute(f"DESCRIBE {name}").fetchall():
                notes.setdefault(view.column_note(column) or "", []).append(f"`{column}`")
            lines += [f"| {', '.join(names)} | {_cell(note)} |" for note, names in notes.items()]
            lines.append("")
    lines += ["## Macros\n", "| Macro | Meaning |", "|---|---|"]
    for name, macro in sorted(schema.definitions().items()):
        if macro.kind == "MACRO" and not name.startswith("_"):
            signature = " ".join(macro.sql.removeprefix("CREATE MACRO ").split(" AS")[0].split())
            text = " ".join(
                re.sub(r"--   ([\w, ]+):", r"`\1`:", macro.comment).replace("--", "").split()
            )
            lines.append(f"| `{signature}` | {_cell(text)} |")
    return "\n".join(lines) + "\n"


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


PAGES = {"commands.md": commands_page, "views.md": views_page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (DOCS / name).write_text(page(), encoding="utf-8")
