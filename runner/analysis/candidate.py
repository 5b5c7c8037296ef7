"""The one policy that a verdict tests: the cheapest that is likely to pass, on other cases."""

from dataclasses import dataclass, replace

from policy.routes import Route, Stage
from policy.sizing import chance_of_clearing
from runner.analysis.board import Board
from runner.analysis.frontier import Axis, Tried, axis_of, cheapest_first, try_policies, unbeaten
from runner.analysis.parts import Parts
from specs.errors import UserError

LIKELY = 0.8
THRESHOLDS = (1.0, 0.999, 0.995, 0.99, 0.98, 0.97, *(step / 20 for step in range(19, 0, -1)))
_NEARLY_AS_LIKELY = 0.9


@dataclass(frozen=True, slots=True, kw_only=True)
class Goal:
    replace: str
    """The arm whose cost is to be saved."""
    margin: float | None
    """None where accuracy is not compared."""
    max_error: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Candidate:
    route: Route
    tried: int
    axis: Axis
    frontier: list[Route]
    """The policies of several stages that nothing beat on both accuracy and cost."""


def choose(board: Board, parts: Parts, goal: Goal, review_usd: float = 0) -> Candidate:
    """It reads only the cases of `parts.choose`, and the count of the others.

    `review_usd` is the cost of each answer that a policy leaves for a person to review.
    """
    axis, alone = axis_of(board), Route((Stage((goal.replace,)),))
    tried = every = try_policies(board, parts.choose, THRESHOLDS, axis)
    if axis == "cost_per_100_usd":
        priced = (replace(each, cost=each.cost + each.reviewed * review_usd) for each in every)
        tried = cheapest_first(priced)
        if not any(each.cost for each in tried if each.route == alone):
            free = {each.route for each in tried if not each.cost}
            is_timed = not any(arm.no_time for arm in board.arms.values())
            axis = "time_ms" if is_timed else "arms_asked"
            every = try_policies(board, parts.choose, THRESHOLDS, axis)
            tried = [each for each in every if each.route in free]
    [before] = (each for each in tried if each.route == alone)
    # Where nothing is known of cost, any other arm alone may be the cheaper one.
    most = before.cost if axis == "arms_asked" else before.cost * (1 - 1e-9)
    cheaper = [each for each in tried if each is not before and each.cost <= most]
    if not cheaper:
        raise UserError(
            f"nothing in this run costs less than {goal.replace}"
            f"{', counting the review that it leaves to people' if review_usd else ''}: name a "
            "dearer arm with --replace, or a policy to test with --policy"
        )
    chances = [_chance(board, parts, each, before, goal) for each in cheaper]
    enough = min(LIKELY, _NEARLY_AS_LIKELY * max(chances))
    if max(chances) >= LIKELY:
        enough = LIKELY
    best = next(each for each, chance in zip(cheaper, chances, strict=True) if chance >= enough)
    if max(chances) < 1e-6 and goal.margin is not None:
        best = max(cheaper, key=lambda each: each.accuracy)
    frontier = [each.route for each in unbeaten(every) if len(each.route.stages) > 1]
    return Candidate(route=best.route, tried=len(cheaper), axis=axis, frontier=frontier)


def _chance(board: Board, parts: Parts, policy: Tried, before: Tried, goal: Goal) -> float:
    seen, held_out, chance = board.units[parts.choose], board.units[parts.score], 1.0
    if goal.margin is not None:
        gain = policy.accuracy - before.accuracy
        variance = max(0.0, policy.differs - gain**2)
        chance *= chance_of_clearing(
            held_out, room=gain + goal.margin, variance=variance, seen=seen
        )
    if goal.max_error is not None:
        if policy.unattended <= 0:
            return 0.0
        error = policy.unseen / policy.unattended
        chance *= chance_of_clearing(
            held_out * policy.unattended,
            room=goal.max_error - error,
            variance=error * (1 - error),
            seen=seen * policy.unattended,
        )
    return chance
