"""`plan`: how many games or cases are needed, and what they would cost."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias

import msgspec

from games.settings import PlayerSettings
from policy.power import MAX_N, TrialDesign, independent_discordance
from policy.sizing import cases_to_clear, chance_of_clearing
from policy.verdict.risk import risk_of_try
from runner.output import figures
from runner.output.display import Displayable
from runner.output.document import Section
from runner.output.tables import RoundedCell, Table
from runner.runs.settings import Concurrency, Settings
from specs.errors import UserError, flags_explained
from specs.lists import listed
from specs.options import (
    Flag,
    Fraction,
    Keywords,
    ModelsFile,
    Names,
    OpenFraction,
    Options,
    RequestsAMinute,
    TokensAMinute,
    names_in,
    takes_options,
)

if TYPE_CHECKING:
    from runner.work.planning import Outlay

USUAL_WIN_RATES = (0.55, 0.6, 0.65, 0.7, 0.8)
USUAL_DISCORDANCE = (0.02, 0.05, 0.1, 0.2)

_Size: TypeAlias = Annotated[int, msgspec.Meta(ge=1, le=MAX_N)]
_OF_A_MATCH = ("win_rate", "draws", "games", "pairing", *names_in(PlayerSettings))
_OF_A_STUDY = ("accuracy", "target", "versus", "discordant", "margin", "cases", "study", "arms")


class PlanOptions(Options, frozen=True, kw_only=True):
    win_rate: Annotated[
        Fraction | list[Fraction],
        Flag("A player's true share of the decided games, as 0.6 or 60%. Repeat it to compare."),
    ] = []
    draws: Annotated[
        float, msgspec.Meta(ge=0, le=0.99), Flag("The share of games drawn.", default="0")
    ] = 0.0
    games: Annotated[_Size | None, Flag("Give the power of this many games.")] = None
    pairing: Annotated[str | None, Flag("Estimate the cost and time for these players.", "A:B")] = (
        None
    )
    accuracy: Annotated[Fraction | None, Flag("An arm's true accuracy.")] = None
    target: Annotated[OpenFraction | None, Flag("The accuracy that it must clear.")] = None
    versus: Annotated[Fraction | None, Flag("A second arm's true accuracy on the same cases.")] = (
        None
    )
    discordant: Annotated[
        Fraction | None,
        Flag(
            "The share of cases that just one of the two arms gets right.",
            default="their errors are unrelated",
        ),
    ] = None
    margin: Annotated[
        Annotated[float, msgspec.Meta(ge=1e-6, le=0.5)] | None,
        Flag(
            "Size a study for `runner verdict` at this margin. --versus is then the arm to replace."
        ),
    ] = None
    cases: Annotated[_Size | None, Flag("Give the power of this many cases.")] = None
    study: Annotated[
        str | None, Flag("Estimate the cost and time for this study file or bundled study.")
    ] = None
    arms: Annotated[Names, Flag("The study's arms to count.", "A,B")] = []
    power: Annotated[
        float, msgspec.Meta(ge=0.1, le=0.999), Flag("The chance of detection to plan for.")
    ] = 0.8
    alpha: Annotated[
        float, msgspec.Meta(ge=1e-6, le=0.5), Flag("The two-sided significance level.")
    ] = 0.05


class PlannedLimits(Options, frozen=True, kw_only=True):
    concurrency: Concurrency = None
    rpm: RequestsAMinute = None
    tpm: TokensAMinute = None
    models_file: ModelsFile = None


@dataclass(frozen=True, kw_only=True)
class PlannedSize:
    """A number of games or cases, under one assumption."""

    assumed: dict[str, float]
    n: int
    power: float
    first_enough: int | None
    """The least n with enough power, though a larger one may dip. None if n was given."""
    outlay: "Outlay | None" = None
    """`calls`, `cost_usd` and `seconds`, if a pairing or a study was given."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Plan(Displayable):
    unit: Literal["games", "cases"]
    sizes: list[PlannedSize]
    least_win_rate: float | None
    """The least that a given number of games detects."""
    notes: list[str]

    def summary(self) -> Section:
        rows = [_row(size, self.unit) for size in self.sizes]
        return Section.of(Table.of("", rows), notes=self.notes)


@takes_options
def plan(
    *,
    given: Annotated[Keywords, PlanOptions],
    players: Annotated[Keywords, PlayerSettings],
    limits: Annotated[Keywords, PlannedLimits],
) -> Plan:
    """The games or cases needed to detect a difference, or the power of a given number.

    The keywords are the flags of `runner plan`, and shares are fractions. Nothing is sent.
    """
    asked = PlanOptions(**given)
    chosen = [name for name, value in (given | players).items() if value != []]
    of_match = [name for name in _OF_A_MATCH if name in chosen]
    of_study = [name for name in _OF_A_STUDY if name in chosen]
    if of_match and of_study:
        flag = of_match[0].replace("_", "-")
        raise UserError(f"--{flag} plans a match and --{of_study[0]} a study: plan one at a time")
    if asked.arms and not asked.study:
        raise UserError("--arms needs --study")
    if asked.margin:
        found = _for_a_verdict(asked, asked.margin)
    else:
        found = _for_a_study(asked) if of_study else _for_a_match(asked)
    notes = list(found.notes)
    if not (asked.games or asked.cases or asked.margin):
        notes.append(
            f"Every number of {found.unit} from the one given has at least "
            f"{_percent(asked.power).text} power. Exact power is a saw-tooth: it first gets there "
            "at first_enough, and can dip."
        )
    sizes = found.sizes
    if asked.pairing or asked.study:
        outlays = {size.n: _outlay(asked, size.n, players, Settings(**limits)) for size in sizes}
        sizes = [replace(size, outlay=outlays[size.n]) for size in sizes]
        notes += _about_the_estimate(outlays[max(outlays)])
    return replace(found, sizes=sizes, notes=notes)


def _for_a_match(asked: PlanOptions) -> Plan:
    notes = [f"Exact two-sided binomial test of the decided games, at {asked.alpha:g}."]
    least = None
    if asked.games:
        least = TrialDesign.match(1, asked.draws, asked.alpha).detectable(asked.games, asked.power)
        chance = f"{_percent(asked.power).text} of the time"
        notes.append(
            f"The least win rate that {asked.games:,} games detect {chance} is "
            f"{_percent(least).text}."
            if least
            else f"No win rate is detected {chance} in so few games."
        )
    rates = asked.win_rate if isinstance(asked.win_rate, list) else [asked.win_rate]
    sizes = [
        _size(
            TrialDesign.match(rate, asked.draws, asked.alpha),
            asked,
            win_rate=rate,
            draws=asked.draws,
        )
        for rate in rates or USUAL_WIN_RATES
    ]
    return Plan(unit="games", sizes=sizes, least_win_rate=least, notes=notes)


def _for_a_study(asked: PlanOptions) -> Plan:
    accuracy, target, versus = asked.accuracy, asked.target, asked.versus
    discordant = asked.discordant
    if accuracy is not None and target is not None and versus is None:
        if discordant is not None:
            raise UserError("--discordant is for two arms: give --versus in place of --target")
        design = TrialDesign.against_target(accuracy, target, asked.alpha)
        size = _size(design, asked, accuracy=accuracy, target=target)
        level, side = _percent(1 - asked.alpha).text, "above" if accuracy > target else "below"
        notes = [f"Detection is an exact {level} interval wholly {side} the target."]
    elif accuracy is not None and versus is not None and target is None:
        notes = [f"McNemar's exact two-sided test on the same cases, at {asked.alpha:g}."]
        if discordant is None:
            discordant = independent_discordance(accuracy, versus)
            notes.append(
                "This takes the arms' errors as unrelated. Arms that miss the same cases need "
                "fewer: give --discordant from a pilot run."
            )
        design = TrialDesign.paired(accuracy, versus, discordant, asked.alpha)
        size = _size(design, asked, accuracy=accuracy, versus=versus, discordant=discordant)
    else:
        raise UserError(
            "a study's plan needs --accuracy, and one of --target (a fixed accuracy) and "
            "--versus (a second arm's): try --accuracy 0.95 --target 0.9"
        )
    return Plan(unit="cases", sizes=[size], least_win_rate=None, notes=notes)


def _for_a_verdict(asked: PlanOptions, margin: float) -> Plan:
    """`accuracy` is the policy's, and `versus` that of the arm to replace."""
    if asked.target is not None or (asked.versus is not None and asked.accuracy is None):
        raise UserError(
            "--margin takes the policy's --accuracy, and the replaced arm's as --versus"
        )
    a, b = asked.accuracy, asked.accuracy if asked.versus is None else asked.versus
    gain = 0 if a is None or b is None else round(a - b, 12)
    if gain + margin <= 0:
        raise UserError(
            "that policy is worse by the margin or more, so no number of cases gives a yes"
        )
    if asked.discordant is not None and asked.discordant < abs(gain):
        raise UserError(f"with those accuracies, --discordant must be at least {abs(gain):g}")
    shares: Sequence[float] = USUAL_DISCORDANCE
    if asked.discordant is not None:
        shares = [asked.discordant]
    elif a is not None and b is not None:
        unrelated = round(independent_discordance(a, b), 4)
        shares = [*(each for each in shares if abs(gain) <= each < unrelated), unrelated]
    sizes, risk = [], risk_of_try(1, asked.alpha)
    for discordant in shares:
        room, variance = gain + margin, discordant - gain**2
        n = asked.cases or cases_to_clear(
            room=room, variance=variance, power=asked.power, risk=risk
        )
        if n is None:
            raise UserError("that needs too many cases: plan for a wider margin")
        power = chance_of_clearing(n, room=room, variance=variance, risk=risk)
        assumed = {"margin": margin, "difference": gain, "discordant": discordant}
        sizes.append(PlannedSize(assumed=assumed, n=n, power=power, first_enough=None))
    notes = [
        "Power is about the chance that `runner verdict` says yes. Discordant is the share of "
        "cases "
        "that just one of the policy and the arm gets right.",
        "A policy that sends its unsure cases to the replaced arm needs fewer.",
    ]
    return Plan(unit="cases", sizes=sizes, least_win_rate=None, notes=notes)


def _size(design: TrialDesign, asked: PlanOptions, **assumed: float) -> PlannedSize:
    if n := asked.games or asked.cases:
        return PlannedSize(assumed=assumed, n=n, power=design.power(n), first_enough=None)
    needed = design.needed(asked.power)
    power = design.power(needed.safe)
    return PlannedSize(assumed=assumed, n=needed.safe, power=power, first_enough=needed.first)


def _outlay(asked: PlanOptions, n: int, players: Keywords, settings: Settings) -> "Outlay":
    from runner.work import planning
    from specs.files.study import IN_PLACE_OF_FLAGS

    if asked.study:
        with flags_explained(IN_PLACE_OF_FLAGS.get):
            return planning.of_study(asked.study, listed(asked.arms), n, settings)
    return planning.of_match(asked.pairing or "", players, n, settings)


def _about_the_estimate(outlay: "Outlay") -> list[str]:
    if not outlay.calls:
        return ["No model is asked, so the cost is nothing and the time depends on the machine."]
    notes = [
        "Calls, cost and time are estimates, from a simulated sample at list prices. Real replies "
        f"may be longer or slower. The time is the least allowed by {outlay.bound_by}."
    ]
    if outlay.unpriced:
        notes.append(f"The cost is unknown: give {outlay.unpriced[0]} a price in models.toml.")
    return notes


def _row(size: PlannedSize, unit: str) -> dict[str, Any]:
    row: dict[str, Any] = {name: _percent(share) for name, share in size.assumed.items()}
    row[unit] = size.n
    row["power"] = RoundedCell(size.power, ">99.9%" if size.power > 0.999 else f"{size.power:.1%}")
    if size.first_enough is not None:
        row["first_enough"] = size.first_enough
    if size.outlay:
        row["calls"] = size.outlay.calls
        row["cost_usd"] = figures.dollars(size.outlay.cost_usd)
        row["least_time"] = figures.duration(size.outlay.seconds)
    return row


def _percent(share: float) -> RoundedCell:
    """As typed, with no rounding to whole numbers."""
    return RoundedCell(share, f"{share * 100:.6g}%")
