"""Draws charts with matplotlib, as SVG that takes its colours and font from the page."""

import io
import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from xml.etree import ElementTree

from matplotlib import style, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis as DrawnAxis
from matplotlib.figure import Figure

from runner.output.charts import Axis, Bars, Chart, Intervals, Lines
from runner.output.tables import printable

NARROW, WIDE = 360, 900
MARKERS = "os^Dv<>X"
GLYPHS = "●■▲◆▼◀▶✖"
"""The markers as the legend writes them, so that no series is told apart by colour alone."""

# Stand-ins, which become the page's variables and so follow its light or dark scheme.
_INK, _SOFT, _LINE, _CARD = "#010101", "#020202", "#030303", "#040404"
_SERIES = [f"#1000{number:02}" for number in range(len(MARKERS))]
_VARIABLES = {_INK: "ink", _SOFT: "soft", _LINE: "line", _CARD: "card"} | {
    colour: f"series-{number}" for number, colour in enumerate(_SERIES)
}
_STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 12,
    "text.color": _INK,
    "axes.labelcolor": _SOFT,
    "axes.edgecolor": _LINE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": _LINE,
    "xtick.color": _SOFT,
    "ytick.color": _SOFT,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "xtick.major.pad": 6,
    "lines.linewidth": 1.8,
}
_TOP, _BOTTOM = 20, 44
_CHAR_WIDTH = 6.6
_BOLD_WIDENING = 1.15
_MOST_MARKERS = 14
_NOT_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")


def draw(chart: Chart, *, width: int, name: str, simulated: bool) -> str:
    """`name` keeps this picture's ids apart from the others' on the page."""
    with style.context(["default", _STYLE, {"svg.hashsalt": name}]), warnings.catch_warnings():
        # The browser sets the text, in fonts that matplotlib does not know of.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure()
        match chart:
            case Intervals():
                _intervals(figure, chart, width)
            case Lines():
                _lines(figure, chart, width)
            case Bars():
                _bars(figure, chart, width)
        if simulated:
            figure.text(0.995, 0.995, "simulated", ha="right", va="top", color=_SOFT, size=11)
        picture = io.StringIO()
        figure.savefig(picture, format="svg", transparent=True)
    return _for_a_page(picture.getvalue())


def _axes(figure: Figure, width: int, inner_height: float, left: float, right: float) -> Axes:
    """Sizes are in points, which are the picture's own units."""
    height = _TOP + inner_height + _BOTTOM
    figure.set_size_inches(width / 72, height / 72)
    box = left / width, _BOTTOM / height, 1 - (left + right) / width, inner_height / height
    return figure.add_axes(box)


def _rows(figure: Figure, width: int, height: float, left: float, right: float) -> Axes:
    """Axes whose y counts points from the top."""
    axes = _axes(figure, width, height, left, right)
    axes.set_ylim(height, 0)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
    return axes


def _write(axes: Axes, y: float, text: str, *, right: bool = False, bold: bool = False) -> None:
    """Puts the text at an edge of the picture."""
    box = axes.get_position()
    x = ((0.998 if right else 0.002) - box.x0) / box.width
    axes.text(
        x,
        y,
        text,
        transform=axes.get_yaxis_transform(),
        ha="right" if right else "left",
        va="center",
        color=_SOFT if right else _INK,
        weight="bold" if bold else "normal",
    )


def _intervals(figure: Figure, chart: Intervals, width: int) -> None:
    """With room, a row's words are beside its interval, and otherwise above it."""
    beside = width >= WIDE
    places, headings, height = [], [], 0.0
    for row, before in zip(chart.rows, [None, *chart.rows], strict=False):
        if row.group and (before is None or before.group != row.group):
            headings.append((height + 16, row.group))
            height += 26
        height += 24 if beside else 38
        places.append(height - 12)
    texts = _CHAR_WIDTH * max(len(row.text) for row in chart.rows) + 20
    labels = min(300, _CHAR_WIDTH * max(len(row.label) for row in chart.rows) + 30)
    axes = _rows(figure, width, height + 4, *((labels, texts) if beside else (14, 18)))
    for y, heading in headings:
        _write(axes, y, _fitted(heading, width / _BOLD_WIDENING), bold=True)
    for y, row in zip(places, chart.rows, strict=True):
        words_y = y if beside else y - 15
        _write(axes, words_y, _fitted(row.label, labels - 10 if beside else width - texts))
        _write(axes, words_y, row.text, right=True)
    spans = [(y, row) for y, row in zip(places, chart.rows, strict=True) if row.low is not None]
    axes.hlines(places, 0, 1, color=_LINE, linewidth=0.8, transform=axes.get_yaxis_transform())
    axes.hlines(
        [y for y, _ in spans],
        [row.low or 0 for _, row in spans],
        [row.high or 0 for _, row in spans],
        color=_SERIES[0],
        linewidth=3,
    )
    for hollow in (False, True):
        dots = [(r.value, y) for y, r in zip(places, chart.rows, strict=True) if r.hollow == hollow]
        if dots:
            face = _CARD if hollow else _SERIES[0]
            axes.plot(*zip(*dots, strict=True), "o", c=_SERIES[0], mfc=face, ms=8, clip_on=False)
    if ticks := [(row.chance, y) for y, row in zip(places, chart.rows, strict=True) if row.chance]:
        axes.plot(*zip(*ticks, strict=True), "|", color=_INK, ms=13, mew=1.8)
    if chart.reference is not None and beside:
        axes.axvline(chart.reference, color=_SOFT, linewidth=1, linestyle="--")
    elif chart.reference is not None:
        axes.plot([chart.reference] * len(places), places, "|", color=_SOFT, ms=12)
    axes.grid(axis="x", visible=beside)
    axes.set_xlim(0, 1 if chart.axis.whole else None)
    _label(axes.xaxis, chart.axis)


def _lines(figure: Figure, chart: Lines, width: int) -> None:
    axes = _axes(figure, width, 185, 60, 24)
    axes.grid(visible=True)
    if chart.diagonal:
        axes.plot([0, 1], [0, 1], color=_SOFT, linewidth=1, linestyle="--")
    for series, colour, marker in zip(chart.series, _SERIES, MARKERS, strict=False):
        xs, ys = zip(*series.points, strict=True)
        if series.spans:
            axes.vlines(xs, *zip(*series.spans, strict=True), color=colour, linewidth=1, alpha=0.6)
        axes.plot(
            xs,
            ys,
            color=colour,
            marker=marker,
            linestyle="-" if series.joined else "none",
            markersize=9 if len(xs) == 1 else 5.5,
            markevery=1 if len(xs) <= _MOST_MARKERS or not series.joined else max(2, len(xs) // 6),
            clip_on=False,
        )
        if series.limit:
            axes.axhline(series.limit, color=colour, linewidth=1.2, linestyle="--")
    if level := chart.level:
        axes.axhline(level.y, color=_SOFT, linewidth=1.2, linestyle="--")
        # Above the plot, where no point can lie under it.
        key = f"- - {level.text}"
        axes.text(0, 1.02, key, transform=axes.transAxes, va="bottom", color=_SOFT, size=11)
    points = [point for series in chart.series for point in series.points]
    low, high = min(x for x, _ in points), max(x for x, _ in points)
    # A log scale cannot show zero, and over a narrow range it would have too few ticks.
    x = replace(chart.x, log=chart.x.log and 0 < 5 * low < high)
    if x.log:
        axes.set_xscale("log")
        axes.set_xlim(low / 1.5, high * 1.5)
    else:
        axes.set_xlim(0, 1 if x.whole else 1.05 * high or 1)
    if chart.y.whole:
        axes.set_ylim(0, 1)
    elif chart.y.from_zero:
        axes.set_ylim(0, _top(axes.get_ylim()[1], chart.y))
    _label(axes.xaxis, x)
    _label(axes.yaxis, chart.y)


def _top(highest: float, axis: Axis) -> float:
    if axis.unit == "rate":
        return min(1, max(highest * 1.1, 0.05))
    return highest * 1.03 if axis.unit == "usd" else max(1, highest * 1.03)


def _bars(figure: Figure, chart: Bars, width: int) -> None:
    axes = _rows(figure, width, 44 * len(chart.rows), 14, 18)
    for place, (label, shares, text) in enumerate(chart.rows):
        y, start = 44 * place + 28, 0.0
        _write(axes, y - 18, _fitted(label, width - _CHAR_WIDTH * len(text) - 10))
        _write(axes, y - 18, text, right=True)
        for share, colour, glyph in zip(shares, _SERIES, GLYPHS, strict=False):
            if share:
                axes.barh(y, share, 18, start, color=colour, edgecolor=_CARD)
            if share > 0.04:
                axes.text(start + share / 2, y, glyph, ha="center", va="center", c=_CARD, size=10)
            start += share
    axes.set_xlim(0, 1)
    _label(axes.xaxis, chart.axis)


def _label(drawn: DrawnAxis, axis: Axis) -> None:
    def text(value: float, _: object) -> str:
        if axis.unit == "ms":
            return f"{value / 1000:,g} s" if value >= 1000 else f"{_plain(value)} ms"
        if axis.unit == "rate":
            return f"{_plain(value * 100)}%"
        return f"${_plain(value)}" if axis.unit == "usd" else _plain(value)

    drawn.set_label_text(f"{axis.label} (log scale)" if axis.log else axis.label)
    if axis.log:
        low, high = drawn.get_view_interval()
        steps: Sequence[int] = (
            (1,) if high > 300 * low else (1, 3) if high > 25 * low else (1, 2, 5)
        )
        drawn.set_major_locator(
            ticker.LogLocator(subs=steps, numticks=5 if len(steps) == 1 else 20)
        )
        drawn.set_minor_locator(ticker.NullLocator())
    elif axis.whole:
        drawn.set_major_locator(ticker.MultipleLocator(0.25))
    else:
        drawn.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    drawn.set_major_formatter(text)


def _plain(value: float) -> str:
    return f"{value:z,.9f}".rstrip("0").rstrip(".")


def _fitted(text: str, room: float) -> str:
    """Cut to about that many points. East Asian characters are twice as wide."""
    text, used = _NOT_XML.sub("\ufffd", printable(text)), 0.0
    for place, character in enumerate(text):
        used += _CHAR_WIDTH * (2 if ord(character) > 0x2E80 else 1)
        if used > room:
            return f"{text[: max(1, place - 1)]}…"
    return text


def _for_a_page(svg: str) -> str:
    """Styles become attributes, which a content security policy allows."""
    root = ElementTree.fromstring(svg)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        attributes = {name.rpartition("}")[2]: value for name, value in element.attrib.items()}
        for rule in filter(None, attributes.pop("style", "").split(";")):
            name, _, value = map(str.strip, rule.partition(":"))
            attributes[name] = f"var(--{_VARIABLES[value]})" if value in _VARIABLES else value
        attributes.pop("font-family", None)
        if element.tag == "g":
            attributes.pop("id", None)
        element.attrib = attributes
    for parent in list(root.iter()):
        parent[:] = [child for child in parent if child.tag not in ("metadata", "style")]
    root.attrib = {"viewBox": root.attrib["viewBox"], "aria-hidden": "true"}
    return re.sub(r"\s*\n\s*", " ", ElementTree.tostring(root, encoding="unicode"))
