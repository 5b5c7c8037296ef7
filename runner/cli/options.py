"""The options that several commands share."""

import math
from collections.abc import Callable, Iterable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from runner.cli import streams
from runner.output.tables import FORMATS
from runner.runs.settings import MAX_CONCURRENCY, Settings
from specs.errors import UserError
from specs.tables.cells import parse_number

_DEFAULTS = Settings()


class Number(click.FloatRange):
    """A finite number. `nan` compares as within every range."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value!r} is not a number.", param, ctx)
        return number


class Count(click.IntRange):
    name = "whole number"


class Share(click.ParamType[float]):
    """A fraction, or a percentage with its sign. 60 alone is refused, since 1 could be either."""

    name = "share"

    def __init__(self, low: float = 0, high: float = 1) -> None:
        self.low, self.high = low, high

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        text = str(value).strip()
        try:
            share = round(float(text[:-1]) / 100, 15) if text.endswith("%") else float(text)
        except ValueError:
            share = -1
        if not self.low <= share <= self.high:
            percentages = f"{self.low * 100:g}% to {self.high * 100:g}%"
            ends = f"from {self.low:g} to {self.high:g}, or {percentages}"
            self.fail(f"{text!r} is not a share {ends}", param, ctx)
        return share


def _store_option(parameter: str) -> Callable[[Any], Any]:
    return click.option(
        "--store",
        parameter,
        type=click.Path(file_okay=False, path_type=Path),
        help="The store's folder.  [default: RUNNER_STORE, else results]",
    )


store_option: Callable[[Callable[..., int]], Callable[..., int]] = _store_option("store_path")
format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(FORMATS, case_sensitive=False),
    default="table",
    show_default=True,
    help="How rows are printed.",
)
junit_option = click.option(
    "--junit",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write the checks as JUnit XML, for CI.",
)
_name_option = click.option(
    "--run", metavar="NAME", help="Name the run. The same command with the same name resumes it."
)


def _flag(name: str, help_text: str) -> Callable[[Any], Any]:
    return click.option(name, is_flag=True, default=None, help=help_text)


def _value(name: str, metavar: str, kind: Any, help_text: str) -> Callable[[Any], Any]:
    """None when not given, so that a job file or an earlier part of the run can set it."""
    default = getattr(_DEFAULTS, name.removeprefix("--").replace("-", "_"))
    shown = f"  [default: {default:g}]" if default and not isinstance(default, str) else ""
    return click.option(name, metavar=metavar, type=kind, help=help_text + shown)


_POSITIVE = Number(0, 86_400, min_open=True)
_CALL_OPTIONS = (
    _flag("--simulate", "Ask a local simulator, with no key and no cost."),
    _value("--time-scale", "N", _POSITIVE, "How many times faster than real the simulator runs."),
    _value("--faults", "SHARE", Number(0, 1), "The share of simulated attempts that fail."),
    click.option(
        "--dry-run", is_flag=True, help="Send nothing: estimate calls, tokens, cost and time."
    ),
    _value("--budget", "USD", Number(0), "A cap on the whole run's spend, across resumes."),
    click.option(
        "--batch-api/--no-batch-api",
        default=None,
        help="Ask Anthropic and OpenAI in batches, at half the price and within a day.",
    ),
    click.option(
        "--batches",
        type=click.Choice(["wait", "leave", "cancel"], case_sensitive=False),
        help="What to do about batches that are out.  [default: wait]",
    ),
    _value("--concurrency", "N", Count(1, MAX_CONCURRENCY), "Calls in flight per model."),
    _value("--rpm", "N", Number(0), "Requests a minute per model. 0 lifts token limits too."),
    _value("--tpm", "N", Number(0), "Input tokens a minute per model."),
    _value("--retries", "N", Count(0, 1000), "Further attempts after a passing error."),
    _value("--timeout", "SECONDS", _POSITIVE, "The limit on each attempt."),
    _value("--outage-wait", "SECONDS", Number(0), "How long to probe a failing model."),
    _flag("--retry-errors", "Ask failed items again, keeping their earlier attempts."),
    _flag("--keep-going", "Go on even when nearly every item of an arm fails."),
    _value("--max-calls", "N", Count(1), "The most calls for one case, or one side of a game."),
    _value("--reuse", "RUN", str, "Answer identical requests from an earlier run."),
    _value(
        "--models-file",
        "FILE",
        click.Path(exists=True, dir_okay=False, resolve_path=True),
        "Models to add or override.  [default: models.toml]",
    ),
    _value(
        "--http",
        "[auto|httpx|fast]",
        click.Choice(["auto", "httpx", "fast"], case_sensitive=False),
        "The HTTP client.  [default: auto, which is fast where that is installed]",
    ),
    _value("--workers", "N", Count(1, 1024), "Spread the work over local processes."),
    _value("--scheduler", "ADDRESS", str, "Spread the work over a Dask cluster."),
)


def run_options(command: Callable[..., int]) -> Callable[..., int]:
    """Add `output_format`, `dry_run` and every key of `RunOptions`."""
    return _name_option(resume_options(command))


def resume_options(function: Callable[..., int]) -> Callable[..., int]:
    @wraps(function)
    def diverted(*arguments: object, **options: object) -> int:
        streams.divert_stdout()
        try:
            return function(*arguments, **options)
        finally:
            streams.restore_stdout()

    command: Callable[..., int] = diverted
    for option in reversed((_store_option("store"), format_option, *_CALL_OPTIONS)):
        command = option(command)
    return command


def thresholds_typed(texts: Iterable[str]) -> tuple[float | None, dict[str, float]]:
    """The one that has no key, and the others."""
    thresholds = {}
    for typed in texts:
        key, _, text = typed.rpartition("=")
        try:
            value = parse_number(text)
        except ValueError:
            value = -1
        if not 0 <= value <= 1:
            raise UserError(
                f"--threshold {typed}: write a number from 0 to 1, as in 0.8 or jev=0.8"
            )
        thresholds[key.strip()] = value
    return thresholds.pop("", None), thresholds
