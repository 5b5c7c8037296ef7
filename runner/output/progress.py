"""Progress: a bar for each lane on a terminal or in a notebook, else a line now and then."""

import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from html import escape
from typing import Any, Protocol

from runner.output import figures
from runner.output.tables import printable

FIRST_LINE_S = 2
SLOWEST_LINE_S = 60


class LaneCounts(Protocol):
    name: str
    state: str
    total: int
    done: int
    under_way: int
    errors: int


class ProgressDisplay:
    """A closed terminal or pipe never ends a run, so write errors are ignored."""

    def __init__(self, run: str, *, simulated: bool, shown: bool) -> None:
        self._label = f"{run} (simulated)" if simulated else run
        self._shown = shown
        self.state = ""
        self._bars: list[tuple[LaneCounts, Any]] = []
        self._heading: Any = None
        self._notebook: NotebookBars | None = None
        self._lanes: Sequence[LaneCounts] = ()
        self._began = time.monotonic()
        self._next_line_s: float = FIRST_LINE_S

    def start(self, lanes: Sequence[LaneCounts]) -> None:
        self._lanes = lanes
        if not self._shown:
            return
        done = sum(lane.done for lane in lanes)
        self.notify(f"run {self._label}" + (f": going on from {done:,} done" if done else ""))
        if in_a_notebook():
            self._notebook = NotebookBars(lanes)
        elif sys.stderr.isatty():
            from tqdm import tqdm

            width = max((len(lane.name) for lane in lanes), default=0)
            # The totals come first, since a small window hides the last bars.
            self._heading = tqdm(bar_format="{desc}", position=0, dynamic_ncols=True)
            for position, lane in enumerate(lanes, start=1):
                bar = tqdm(
                    desc=printable(lane.name).ljust(width),
                    total=lane.total,
                    initial=lane.done,
                    position=position,
                    unit="",
                    dynamic_ncols=True,
                    smoothing=0,
                )
                self._bars.append((lane, bar))

    def update(self, attempts: int, spent_usd: float, unpriced: int = 0) -> None:
        """`unpriced` counts the attempts whose cost is unknown."""
        elapsed_s = time.monotonic() - self._began
        done = sum(lane.done for lane in self._lanes)
        total = sum(lane.total for lane in self._lanes)
        parts = [f"{done:,} of {total:,} done in {figures.duration(elapsed_s).text}"]
        if errors := sum(lane.errors for lane in self._lanes):
            parts.append(f"{errors:,} failed")
        if begun := sum(lane.under_way for lane in self._lanes):
            parts.append(f"{begun:,} under way")
        parts.append(f"{attempts:,} calls")
        if spent_usd or not unpriced:
            parts.append(figures.dollars(spent_usd).text)
        if unpriced:
            parts.append(f"{unpriced:,} calls of unknown cost")
        parts += [lane.state for lane in self._lanes]
        so_far = ", ".join(filter(None, [*parts, self.state]))
        if self._notebook is not None:
            self._notebook.update(so_far)
            return
        with suppress(OSError):
            if self._heading is not None:
                self._heading.set_description_str(so_far)
            for lane, bar in self._bars:
                if (bar.n, bar.total) != (lane.done, lane.total):
                    bar.n, bar.total = lane.done, lane.total
                    bar.refresh()
        if self._shown and not self._bars and elapsed_s >= self._next_line_s:
            self._next_line_s = elapsed_s + min(SLOWEST_LINE_S, elapsed_s)
            self.notify(f"{self._label}: {so_far}")

    def notify(self, message: str) -> None:
        with suppress(OSError):
            if self._bars:
                self._bars[0][1].write(printable(message), file=sys.stderr)
            else:
                print(printable(message), file=sys.stderr, flush=True)

    def close(self) -> None:
        with suppress(OSError):
            if self._heading is not None:
                self._heading.close()
            for _, bar in self._bars:
                bar.close()
        self._heading, self._bars = None, []


def in_a_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class NotebookBars:
    def __init__(self, lanes: Sequence[LaneCounts]) -> None:
        self._lanes = lanes
        display = sys.modules["IPython.display"].display
        self._output: Any = display(self._drawn(""), raw=True, display_id=True)

    def update(self, so_far: str) -> None:
        self._output.update(self._drawn(so_far), raw=True)

    def _drawn(self, so_far: str) -> dict[str, str]:
        bars = [
            f'<progress value="{lane.done}" max="{lane.total or 1}"></progress> '
            f"{escape(lane.name)}: {lane.done:,} of {lane.total:,}"
            for lane in self._lanes
        ]
        return {"text/plain": so_far, "text/html": "<br>".join([escape(so_far), *bars])}
