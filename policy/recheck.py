"""Tells an arm that has changed from one that is the same, or that never repeats itself.

If an unchanged arm differs from its record on some share of cases by chance, it differs from itself
about as often. So a change is shown by enough new decisions that all agree with each other.
"""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle, zip_longest
from typing import Literal, NamedTuple, TypeAlias

Answers: TypeAlias = tuple[str | None, ...]
Finding: TypeAlias = Literal["same", "varies", "doubtful", "changed"]
"""Doubtful is a difference from the record that is too rare to tell from chance."""

FIRST_CASES = 8
"""All that an unchanged arm is given, unless it is random."""
MOST_CASES = 16
MOST_SLOW_DRAWS = 48
"""An arm that is slow may be paying a service of its own for each."""
_MOST_DRAWS = 5000
_ENOUGH_LAPSES, _AMPLE_LAPSES = 5, 12
"""How often an arm would have differed from itself by now, if chance explained its differences."""
_TOLERANCE = 1e-3
"""Another processor, or another batch size, moves a probability by less than this."""


class ArmConduct(NamedTuple):
    """What an arm did with one case."""

    answers: Answers
    grounds: tuple[str | None, ...] = ()
    """Its reasons for a review, or for having no answer."""
    measures: tuple[float | None, ...] = ()
    requests: tuple[str, ...] = ()
    """The requests that it made, and to which there is no recorded reply."""


@dataclass(frozen=True, slots=True)
class Recheck:
    finding: Finding
    tried: int = 0
    changed: Sequence[tuple[int, ArmConduct]] = ()
    """The places of the cases that differ from their record, and what is done with them now."""


@dataclass(frozen=True, slots=True)
class Rechecker:
    recorded: Sequence[ArmConduct]
    shares: Mapping[Answers, float]
    """The share of the run's decisions that has each answer."""
    decide: Callable[[int], Awaitable[ArmConduct]]
    """Puts the case at a place of `recorded` through the arm again."""
    has_time: Callable[[], bool]
    """Whether the arm has been quick enough to be given more than `MOST_SLOW_DRAWS`."""
    _draws: dict[tuple[int, int], ArmConduct] = field(default_factory=dict)

    async def run(self) -> Recheck:
        found = await self._compare(_is_same)
        if found.finding != "varies":
            return found
        # Its probabilities or its prompts may vary while its answers do not.
        by_answers = await self._compare(lambda a, b: a.answers == b.answers)
        return found if by_answers.finding == "same" else by_answers

    async def _compare(self, is_same: Callable[[ArmConduct, ArmConduct], bool]) -> Recheck:
        recorded, order = self.recorded, _spread_over_answers(self.recorded)
        for suspect in order[:FIRST_CASES]:
            if not is_same(await self._draw(suspect, 0), recorded[suspect]):
                break
        else:
            return Recheck("same")
        # A change may touch one answer alone, so the cases with the suspect's answer come first.
        alike = [place for place in order if recorded[place].answers == recorded[suspect].answers]
        places = list(dict.fromkeys([suspect, *alike[:FIRST_CASES], *order]))[:MOST_CASES]
        repeats: Counter[int] = Counter()
        changed: dict[int, ArmConduct] = {}
        for place in cycle(places):
            repeats[place] += 1
            now = await self._draw(place, 0)
            if not is_same(await self._draw(place, repeats[place]), now):
                return Recheck("varies")
            if not is_same(now, recorded[place]):
                changed[place] = now
            draws = repeats.total() + len(repeats)
            lapses = draws * self._changed_share(changed, repeats)
            is_slow = len(self._draws) >= MOST_SLOW_DRAWS and not self.has_time()
            if lapses >= _AMPLE_LAPSES or draws >= _MOST_DRAWS or is_slow:
                break
        finding: Finding = "changed" if lapses >= _ENOUGH_LAPSES else "doubtful"
        return Recheck(finding, len(repeats), list(changed.items()))

    async def _draw(self, place: int, number: int) -> ArmConduct:
        if (place, number) not in self._draws:
            self._draws[place, number] = await self.decide(place)
        return self._draws[place, number]

    def _changed_share(self, changed: Iterable[int], tried: Iterable[int]) -> float:
        """The share of the run that changed. Half a case comes off, since a few may be luck."""
        differing = Counter(self.recorded[place].answers for place in changed)
        seen = Counter(self.recorded[place].answers for place in tried)
        return sum(self.shares[each] * (n - 0.5) / seen[each] for each, n in differing.items())


def _spread_over_answers(recorded: Sequence[ArmConduct]) -> list[int]:
    """One case of each answer, then a second of each, and so on: a rare answer is tried too."""
    piles: dict[Answers, list[int]] = {}
    for place, conduct in enumerate(recorded):
        piles.setdefault(conduct.answers, []).append(place)
    return [place for turn in zip_longest(*piles.values()) for place in turn if place is not None]


def _is_same(a: ArmConduct, b: ArmConduct) -> bool:
    if (a.answers, a.grounds, a.requests) != (b.answers, b.grounds, b.requests):
        return False
    if len(a.measures) != len(b.measures):
        return False
    return all(
        x == y if x is None or y is None else abs(x - y) <= _TOLERANCE
        for x, y in zip(a.measures, b.measures, strict=True)
    )
