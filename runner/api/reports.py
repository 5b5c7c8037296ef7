"""`report`: runs as one HTML page, or as Markdown."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeAlias

from db.files import write_whole
from runner.api.stored import StoredRun, reading, run_named, store_at
from runner.output import document
from runner.runs.names import LATEST, find_run
from specs.errors import UserError
from specs.options import Flag, Options, PathName, takes_options
from specs.safeguards import refuse_to_write_over_input, writing_output
from specs.text import mend_surrogates

if TYPE_CHECKING:
    from runner.analysis.verdict import Verdict

ReportFormat: TypeAlias = Literal["html", "markdown"]

_MARKDOWN_SUFFIXES = (".md", ".markdown")
_SUFFIXES = (".html", ".htm", ".txt", "", *_MARKDOWN_SUFFIXES)


@dataclass(frozen=True, kw_only=True, repr=False)
class Report:
    text: str
    format: ReportFormat
    path: Path | None
    """None if no file was written."""
    simulated: bool
    case_texts: int
    """How many cases' text it holds."""

    def __repr__(self) -> str:
        if self.path is None:
            return self.text
        mark = ", simulated" if self.simulated else ""
        held = document.counted(self.case_texts, "case") if self.case_texts else "no case"
        size = f"{len(self.text.encode()) / 1e6:.2f} MB"
        return f"Wrote {self.path} ({size}{mark}). It holds the text of {held}."

    def _repr_markdown_(self) -> str | None:
        return self.text if self.format == "markdown" and self.path is None else None


class ReportOptions(Options, frozen=True, kw_only=True):
    format: Annotated[
        ReportFormat | None,
        Flag("What to write.", default="markdown if the file ends in .md, else html"),
    ] = None
    everything: Annotated[bool, Flag("Include every case and game, however large.")] = False


@takes_options
def report_run(run: StoredRun, output: PathName | None = None, *, options: ReportOptions) -> Report:
    """Write the run's report. With the output "-", or Markdown and no output, only return it."""
    return report(run.store, [run.run], output, options)


def report(
    store: Path, runs: Sequence[str], output: PathName | None, options: ReportOptions
) -> Report:
    path = None if output is None else Path(output)
    suffix = path.suffix.lower() if path else ""
    if suffix not in _SUFFIXES:
        raise UserError(f"a report is HTML or Markdown: end {output} in .html or .md")
    wanted = options.format or ("markdown" if suffix in _MARKDOWN_SUFFIXES else "html")
    built = assemble(store, runs, browsers=wanted == "html", everything=options.everything)
    if wanted == "html":
        from runner.report.html import render

        path = path or Path(_file_name([chapter.run for chapter in built.chapters]))
    else:
        from runner.report.markdown import render
    content = mend_surrogates(render(built)).encode()
    if path == Path("-"):
        path = None
    if path:
        refuse_to_write_over_input(path)
        with writing_output(path, flag="--output"):
            write_whole(path, content, private=built.case_texts > 0)
    simulated = any(chapter.simulated for chapter in built.chapters)
    return Report(
        text=content.decode(),
        format=wanted,
        path=path,
        simulated=simulated,
        case_texts=built.case_texts,
    )


def assemble(
    store: Path, runs: Sequence[str], *, browsers: bool = True, everything: bool = False
) -> document.Document:
    # Here, since `runner sql` and `runner runs` import this module, and have no use for numpy.
    from runner.api.verdicts import for_report
    from runner.report.build import build
    from runner.report.samples import EVERYTHING, USUAL

    names = [run_named(store_at(store), name) for name in runs or [LATEST]]
    with reading(store, *names) as database:
        found = {name: find_run(database, name) for name in names}

        def verdict_of(run: str, study: str) -> "Verdict | str":
            row = found[run]
            stored = StoredRun(
                run=run, status=row.status, reason=row.reason, simulated=row.simulated, store=store
            )
            return for_report(database, stored, study)

        room = (EVERYTHING if everything else USUAL) if browsers else None
        return build(database, list(found.values()), room=room, verdict_of=verdict_of)


def _file_name(runs: list[str]) -> str:
    name = re.sub(r"[^\w.-]+", "-", runs[0])[:60]
    others = f"-and-{len(runs) - 1}-more" if len(runs) > 1 else ""
    return f"report-{name}{others}.html"
