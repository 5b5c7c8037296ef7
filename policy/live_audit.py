"""Whether a policy at work still keeps its promise of agreement, by a test valid at any time.

Each audited case disagrees with the promised chance at most. A bet that it disagrees more often
is then fair or losing, so by Ville's inequality a stake of 1 ever grows to 1 / risk with chance
`risk` at most, however often one looks. A little of the stake starts a new bet at each audit, so
that a long good record does not hide a change, and each bet is spread over several sizes of change.
"""

from dataclasses import dataclass

DEFAULT_SHARE = 0.02
"""The share of the cases that are audited."""
RISK = 0.01
"""The chance that a promise that is kept is ever called broken."""

_ODDS_RATIOS = (1.2, 1.5, 2.5, 5.0, 15.0)
_SPREAD_AUDITS = 1000
_LEAST_ALLOWED = 1e-9


@dataclass(frozen=True, slots=True)
class Tally:
    """All that the test needs to know of the audits so far."""

    audited: int = 0
    disagreed: int = 0
    bets: tuple[float, ...] = (0.0,) * len(_ODDS_RATIOS)
    is_broken: bool = False


def after_audit(tally: Tally, *, disagrees: bool, agreement: float, risk: float = RISK) -> Tally:
    """The tally after one more case, drawn at random from all traffic. Broken stays broken."""
    if tally.is_broken:
        return tally
    allowed, audited = max(1 - agreement, _LEAST_ALLOWED), tally.audited + 1
    new_stake = (_unstaked(tally.audited) - _unstaked(audited)) / len(_ODDS_RATIOS)
    bets = tuple(
        (bet + new_stake) * (ratio if disagrees else 1) / (1 - allowed + ratio * allowed)
        for bet, ratio in zip(tally.bets, _ODDS_RATIOS, strict=True)
    )
    return Tally(
        audited=audited,
        disagreed=tally.disagreed + 1 if disagrees else tally.disagreed,
        bets=bets,
        is_broken=sum(bets) + _unstaked(audited) >= 1 / risk,
    )


def _unstaked(audited: int) -> float:
    """It falls slowly from 1 towards 0, so a change after a million audits is still found soon."""
    return float((1 + audited / _SPREAD_AUDITS) ** -0.5)
