"""`runner plan`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import click

from policy.power import MAX_N, Design, independent_discordance
from runner.cli.options import Count, Number, format_option
from runner.cli.output import show
from runner.cli.players import PLAYER_SETTINGS, player_options
from runner.output import figures
from runner.output.tables import Shown, Table
from runner.runs.settings import MAX_CONCURRENCY, Settings
from specs.errors import UserError

USUAL_WIN_RATES = (0.55, 0.6, 0.65, 0.7, 0.8)
_SETTINGS = ("concurrency", "rpm", "tpm", "models_file")


class _Share(click.ParamType[float]):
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


@dataclass(frozen=True, slots=True)
class _Planned:
    """One row of the plan: what is assumed, and the test that follows."""

    assumed: dict[str, float]
    design: Design


_SIZE = Count(1, MAX_N)


@click.command()
@click.option(
    "--win-rate",
    "win_rates",
    type=_Share(),
    multiple=True,
    help="A player's true share of the decided games, as 0.6 or 60%. Repeat it to compare.",
)
@click.option("--draws", type=_Share(0, 0.99), help="The share of games drawn. The default is 0.")
@click.option("--games", metavar="N", type=_SIZE, help="Give the power of this many games.")
@click.option("--accuracy", type=_Share(), help="An arm's true accuracy.")
@click.option("--target", type=_Share(1e-6, 1 - 1e-6), help="The accuracy that it must clear.")
@click.option("--versus", type=_Share(), help="A second arm's true accuracy on the same cases.")
@click.option(
    "--discordant",
    type=_Share(),
    help="The share of cases that just one of the two arms gets right. "
    "The default takes their errors as unrelated.",
)
@click.option("--cases", metavar="N", type=_SIZE, help="Give the power of this many cases.")
@click.option(
    "--power",
    type=_Share(0.1, 0.999),
    default=0.8,
    show_default=True,
    help="The chance of detection to plan for.",
)
@click.option(
    "--alpha",
    type=_Share(1e-6, 0.5),
    default=0.05,
    show_default=True,
    help="The two-sided significance level.",
)
@click.option("--pairing", metavar="A:B", help="Estimate the cost and time for these players.")
@click.option("--study", help="Estimate the cost and time for this study file or bundled study.")
@click.option("--arms", metavar="A,B", help="The study's arms to count.")
@player_options
@click.option(
    "--concurrency", metavar="N", type=Count(1, MAX_CONCURRENCY), help="Calls in flight per model."
)
@click.option(
    "--rpm",
    metavar="N",
    type=Number(0),
    help="Requests a minute per model. 0 lifts token limits too.",
)
@click.option("--tpm", metavar="N", type=Number(0), help="Input tokens a minute per model.")
@click.option(
    "--models-file",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True),
    help="Models to add to the bundled ones. The default is ./models.toml.",
)
@format_option
def command(output_format: str, **options: Any) -> int:
    """Find the games or cases needed to detect a difference, or the power of a given number.

    Power is exact. With --pairing or --study, it also estimates cost and time. Nothing is sent,
    and no key is needed.

    \b
    Examples:
      runner plan --win-rate 0.6 --draws 0.03 --pairing python-atomic:haiku
      runner plan --win-rate 0.6 --games 100
      runner plan --accuracy 0.95 --target 0.9
      runner plan --accuracy 0.9 --versus 0.8 --study tickets --arms jev,haiku
    """
    unit = _unit(options)
    n, power = options[unit], options["power"]
    plans, notes = _match(options) if unit == "games" else _study(options)
    rows: list[dict[str, Any]] = []
    for plan in plans:
        row: dict[str, Any] = {name: _percent(share) for name, share in plan.assumed.items()}
        needed = None if n else plan.design.needed(power)
        row[unit] = needed.safe if needed else n
        row["power"] = _chance(plan.design.power(row[unit]))
        rows.append(row | ({"first_enough": needed.first} if needed else {}))
    if not n:
        notes.append(
            f"Every number of {unit} from the one given has at least {_percent(power).text} "
            "power. Exact power is a saw-tooth: it first gets there at first_enough, and can dip."
        )
    if options["pairing"] or options["study"]:
        notes += _add_estimates(rows, unit, options)
    show([Table.of("", rows)], output_format, notes)
    return 0


def _add_estimates(rows: list[dict[str, Any]], unit: str, options: dict[str, Any]) -> list[str]:
    from runner.work import planning

    settings = Settings(**{name: options[name] for name in _SETTINGS})
    players = {name: options[name] for name in PLAYER_SETTINGS if options[name] is not None}
    for row in sorted(rows, key=lambda row: row[unit]):  # The notes are about the largest.
        if unit == "games":
            outlay = planning.of_match(options["pairing"], players, row[unit], settings)
        else:
            outlay = planning.of_study(options["study"], options["arms"], row[unit], settings)
        row["calls"] = outlay.calls
        row["cost_usd"] = figures.dollars(outlay.cost_usd)
        row["least_time"] = figures.duration(outlay.seconds)
    if not outlay.calls:
        return ["No model is asked, so the cost is nothing and the time depends on the machine."]
    notes = [
        "Calls, cost and time are estimates, from a simulated sample at list prices. Real replies "
        f"may be longer or slower. The time is the least allowed by {outlay.bound_by}."
    ]
    if outlay.unpriced:
        notes.append(f"The cost is unknown: give {outlay.unpriced[0]} a price in models.toml.")
    return notes


def _unit(options: dict[str, Any]) -> str:
    def given(names: Sequence[str]) -> list[str]:
        return [name for name in names if options[name] not in (None, ())]

    games = given(["win_rates", "draws", "games", "pairing", *PLAYER_SETTINGS])
    cases = given(["accuracy", "target", "versus", "discordant", "cases", "study", "arms"])
    if games and cases:
        flag = games[0].replace("win_rates", "win_rate").replace("_", "-")
        raise UserError(f"--{flag} plans a match and --{cases[0]} a study: plan one at a time")
    if options["arms"] and not options["study"]:
        raise UserError("--arms needs --study")
    return "cases" if cases else "games"


def _match(options: dict[str, Any]) -> tuple[list[_Planned], list[str]]:
    draws, alpha, games = options["draws"] or 0.0, options["alpha"], options["games"]
    notes = [f"Exact two-sided binomial test of the decided games, at {alpha:g}."]
    if games:
        least = Design.match(1, draws, alpha).detectable(games, options["power"])
        chance = f"{_percent(options['power']).text} of the time"
        notes.append(
            f"The least win rate that {games:,} games detect {chance} is {_percent(least).text}."
            if least
            else f"No win rate is detected {chance} in so few games."
        )
    return [
        _Planned({"win_rate": rate, "draws": draws}, Design.match(rate, draws, alpha))
        for rate in options["win_rates"] or USUAL_WIN_RATES
    ], notes


def _study(options: dict[str, Any]) -> tuple[list[_Planned], list[str]]:
    accuracy, target, versus, discordant, alpha = (
        options[name] for name in ("accuracy", "target", "versus", "discordant", "alpha")
    )
    if accuracy is None or (target is None) == (versus is None):
        raise UserError(
            "a study's plan needs --accuracy, and one of --target (a fixed accuracy) and "
            "--versus (a second arm's): try --accuracy 0.95 --target 0.9"
        )
    if target is not None:
        if discordant is not None:
            raise UserError("--discordant is for two arms: give --versus in place of --target")
        design = Design.against_target(accuracy, target, alpha)
        side = "above" if accuracy > target else "below"
        note = (
            f"Detection is an exact {_percent(1 - alpha).text} interval wholly {side} the target."
        )
        return [_Planned({"accuracy": accuracy, "target": target}, design)], [note]
    notes = [f"McNemar's exact two-sided test on the same cases, at {alpha:g}."]
    if discordant is None:
        discordant = independent_discordance(accuracy, versus)
        notes.append(
            "This takes the arms' errors as unrelated. Arms that miss the same cases need fewer: "
            "give --discordant from a pilot run."
        )
    assumed = {"accuracy": accuracy, "versus": versus, "discordant": discordant}
    return [_Planned(assumed, Design.paired(accuracy, versus, discordant, alpha))], notes


def _chance(power: float) -> Shown:
    return Shown(power, ">99.9%" if power > 0.999 else f"{power:.1%}")


def _percent(share: float) -> Shown:
    """As typed, with no rounding to whole numbers."""
    return Shown(share, f"{share * 100:.6g}%")
