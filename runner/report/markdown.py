"""A report as Markdown: its words and tables, for a pull request or a post."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace

from runner.output.document import Chapter, Document, Exhibit
from runner.output.tables import markdown_text, write_tables

_STARTS_A_BLOCK = re.compile(r"^(\d*)([#+=.)-])(?<!\d[#+=-])(?!\d)")


def render(report: Document) -> str:
    blocks = [f"> **{_text(report.notice)}**"] if report.notice else []
    for chapter in report.chapters:
        blocks += _chapter(chapter)
    return "\n\n".join(blocks) + "\n"


def _chapter(chapter: Chapter) -> Iterator[str]:
    mark = " (simulated)" if chapter.simulated else ""
    yield f"# Run {_text(chapter.run)}{mark}"
    yield chapter.byline
    if chapter.problems:
        yield "**What went wrong**"
        yield "\n".join(f"- {_text(problem)}" for problem in chapter.problems)
    for finding in chapter.findings:
        yield f"**{_text(finding.claim)}** {_text(finding.evidence)}".strip()
    yield from map(_text, chapter.next_steps)
    if chapter.terms:
        terms = chapter.terms.items()
        yield "\n".join(f"- **{_text(name)}**: {_text(meaning)}" for name, meaning in terms)
    if chapter.warnings:
        yield "## Warnings"
        yield "\n".join(f"- {_text(warning)}" for warning in chapter.warnings)
    for section in chapter.sections:
        yield f"## {_text(section.title)}"
        yield from map(_text, section.notes)
        if section.command:
            yield _fenced(section.command, "sh")
        for exhibit in section.exhibits:
            yield from _exhibit(exhibit, mark)


def _exhibit(exhibit: Exhibit, mark: str) -> Iterator[str]:
    if exhibit.table is None:
        return
    table = io.StringIO()
    rows = [list(map(_on_one_line, row)) for row in exhibit.table.rows]
    write_tables([replace(exhibit.table, title="", rows=rows)], "markdown", table)
    yield f"### {_text(exhibit.title)}{mark}"
    if exhibit.note:
        yield _text(exhibit.note)
    yield table.getvalue().rstrip()
    if exhibit.cut:
        yield exhibit.cut
    if not exhibit.sql:
        return
    name, language = ("Command", "sh") if exhibit.is_command else ("SQL", "sql")
    yield f"<details><summary>{name}</summary>\n\n{_fenced(exhibit.sql, language)}\n\n</details>"


def _on_one_line(cell: object) -> object:
    return cell.replace("\n", " / ") if isinstance(cell, str) else cell


def _text(text: str) -> str:
    return _STARTS_A_BLOCK.sub(r"\1\\\2", markdown_text(text).strip())


def _fenced(code: str, language: str) -> str:
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", code))])
    return f"{fence}{language}\n{code}\n{fence}"
