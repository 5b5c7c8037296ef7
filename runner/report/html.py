"""A report as one HTML file that needs nothing else."""

import base64
import hashlib
import re
from itertools import count
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from runner.output.charts import Bars, Chart, Intervals, Lines
from runner.output.document import Document
from runner.output.tables import Table, cell_text, is_figure
from runner.report import drawing
from runner.version import VERSION

_FOLDER = Path(__file__).parent / "page"
_SCRIPTS = ("tables.js", "parts.js", "board.js", "cases.js")
_FRACTION = re.compile(r"\d+/\d+")
_MOST_CELL_CHARS = 500
_MOST_UNBROKEN_CHARS = 28
_PIECE = re.compile(rf"\s+|[^\s_]{{1,{_MOST_UNBROKEN_CHARS}}}_*|_+")
_JOINED = re.compile(r"[\w-][-/]\w")
_CHARS_ACROSS_PAPER = 100


def render(report: Document) -> str:
    style = _read("report.css") + _read("browsers.css")
    script = "".join(map(_read, _SCRIPTS))
    numbers = count()

    def picture(chart: Chart, simulated: bool, *, wide: bool = False) -> Markup:
        width = drawing.WIDE if wide else drawing.NARROW
        name = f"chart {next(numbers)}"
        return Markup(drawing.draw(chart, width=width, name=name, simulated=simulated))

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "picture": picture,
        "legend": _legend,
        "in_words": _in_words,
        "cell": lambda value: _in_words(_cell(value)),
        "is_too_wide_for_paper": _is_too_wide_for_paper,
        "column_classes": _column_classes,
    }
    environment.tests["intervals"] = lambda chart: isinstance(chart, Intervals)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; "
        "base-uri 'none'; form-action 'none'"
    )
    return environment.get_template("report.html").render(
        report=report, policy=policy, style=Markup(style), script=Markup(script), version=VERSION
    )


def _read(name: str) -> str:
    return (_FOLDER / name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _legend(chart: Chart) -> list[tuple[str, str]]:
    """It is text beside the picture, so that long names wrap."""
    names = []
    if isinstance(chart, Lines):
        names = [series.name for series in chart.series]
    elif isinstance(chart, Bars):
        names = list(chart.parts)
    return list(zip(drawing.GLYPHS, names, strict=False))


def _cell(value: Any) -> str:
    text = f"{value:,}" if type(value) is int else cell_text(value)
    return text if len(text) <= _MOST_CELL_CHARS else f"{text[:_MOST_CELL_CHARS]}…"


def _in_words(text: str) -> Markup:
    """With the places where a line may break, which are never inside a figure or a short word."""

    def word(found: str) -> Markup:
        if _JOINED.search(found) and len(found) <= _MOST_UNBROKEN_CHARS:
            return Markup('<span class="whole">{}</span>').format(found)
        return Markup("<wbr>").join(_PIECE.findall(found))

    return Markup("").join(map(word, re.split(r"(\s+)", text)))


def _is_too_wide_for_paper(table: Table) -> bool:
    def narrowest(cells: tuple[Any, ...]) -> int:
        return max(
            (len(piece) for cell in cells for piece in _PIECE.findall(_cell(cell))), default=0
        )

    columns = zip(table.columns, *table.rows, strict=True)
    return sum(narrowest(cells) + 1 for cells in columns) > _CHARS_ACROSS_PAPER


def _is_figure_or_fraction(cell: Any) -> bool:
    return bool(_FRACTION.fullmatch(cell)) if isinstance(cell, str) else is_figure(cell)


def _column_classes(table: Table) -> list[str]:
    def kind(cells: tuple[Any, ...]) -> str:
        if all(map(_is_figure_or_fraction, cells)):
            return "figure"
        return "prose" if any(len(_cell(cell)) > _MOST_UNBROKEN_CHARS for cell in cells) else "name"

    return [kind(cells) for cells in zip(*table.rows, strict=True)]
