"""Progress in a notebook: one output that is redrawn, with no need of ipywidgets."""

import sys
from collections.abc import Sequence
from html import escape
from typing import Any

from runner.runs.lane import Lane


def in_a_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class NotebookBars:
    def __init__(self, lanes: Sequence[Lane]) -> None:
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
