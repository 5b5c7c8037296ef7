"""The methods that ask a model."""

from collections import Counter
from collections.abc import Callable
from hashlib import sha256
from time import perf_counter

from games import prompts
from games.rules import SQUARES, START
from games.turn import TRIES, Forfeit, Pick, Player, Turn
from specs.answers import Answers
from specs.context import Context
from specs.errors import CallFailed
from specs.files.thresholds import Thresholds
from specs.questions import Request


async def _ask(ctx: Context, model: str, request: Request, step: str) -> Answers:
    for _ in range(TRIES):
        try:
            return await ctx.ask(model, state=request.state, questions=request.questions, step=step)
        except CallFailed as failure:
            if failure.reason != "invalid_reply":
                raise
            complaint = failure.message
    raise Forfeit.after_tries(complaint)


async def _pick(ctx: Context, model: str, request: Request, step: str) -> Pick:
    answer = (await _ask(ctx, model, request, step))[prompts.MOVE]
    return Pick(SQUARES[answer.choice], model, answer)


class ModelPlayer(Player):
    def __init__(self, name: str, model: str) -> None:
        super().__init__(name, (model,))
        self.model = model

    def requests(self, turn: Turn) -> list[Request]:
        """One of each kind of request that it may send."""
        raise NotImplementedError

    def identity(self) -> dict[str, str]:
        sample = [(each.state, each.questions) for each in self.requests(Turn.of(START, ""))]
        return {"prompts": sha256(repr(sample).encode()).hexdigest()[:16]}


class OneQuestion(ModelPlayer):
    """Shows the board and asks for the move."""

    def __init__(self, name: str, model: str, prompt: Callable[[Turn], Request]) -> None:
        super().__init__(name, model)
        self._prompt = prompt

    def requests(self, turn: Turn) -> list[Request]:
        return [self._prompt(turn)]

    async def choose(self, ctx: Context, turn: Turn) -> Pick:
        return await _pick(ctx, self.model, self._prompt(turn), turn.step("choose"))


class MajorityVote(ModelPlayer):
    """Asks for the best move by each of four principles, and plays the one with most votes."""

    def requests(self, turn: Turn) -> list[Request]:
        return [prompts.four_votes(turn)]

    async def choose(self, ctx: Context, turn: Turn) -> Pick:
        answers = await _ask(ctx, self.model, prompts.four_votes(turn), turn.step("vote"))
        votes = Counter(answer.choice for answer in answers.values())

        def support(move: str) -> tuple[int, float]:
            chances = [(each.probabilities or {}).get(move, 0) for each in answers.values()]
            return votes[move], sum(chances)

        return Pick(SQUARES[max(turn.legal_moves, key=support)], self.model)


class PythonAtomic(ModelPlayer):
    """Code answers the seven checks, and the model chooses from them."""

    def requests(self, turn: Turn) -> list[Request]:
        return [prompts.from_checks(turn, turn.check_bits)]

    async def choose(self, ctx: Context, turn: Turn) -> Pick:
        started = perf_counter()
        checks = turn.check_bits
        own_ms = (perf_counter() - started) * 1000
        pick = await self._choose_from(ctx, turn, checks)
        pick.own_ms = own_ms
        return pick

    async def _choose_from(self, ctx: Context, turn: Turn, checks: list[int]) -> Pick:
        request = prompts.from_checks(turn, checks)
        pick = await _pick(ctx, self.model, request, turn.step("choose"))
        pick.checks = checks
        return pick


class ModelAtomic(PythonAtomic):
    """The model answers the seven checks too."""

    def requests(self, turn: Turn) -> list[Request]:
        return [prompts.seven_checks(turn), *super().requests(turn)]

    async def choose(self, ctx: Context, turn: Turn) -> Pick:
        asked = await _ask(ctx, self.model, prompts.seven_checks(turn), turn.step("checks"))
        answers = asked.by_question
        checks = [
            sum(1 << bit for bit, key in enumerate(prompts.CHECK_IDS[square]) if answers[key].value)
            for square in turn.squares
        ]
        return await self._choose_from(ctx, turn, checks)


class Router(PythonAtomic):
    """`python-atomic`, except that a second model makes the moves that the first is unsure of."""

    measured: Thresholds | None = None
    """The entry of a thresholds file that its threshold came from."""

    def __init__(self, name: str, model: str, fallback: str, threshold: float) -> None:
        super().__init__(name, model)
        self.models = tuple(dict.fromkeys((model, fallback)))
        self._fallback = fallback
        self._threshold = threshold

    def requests(self, turn: Turn) -> list[Request]:
        return [*super().requests(turn), prompts.plain(turn)]

    def identity(self) -> dict[str, str]:
        return super().identity() | {
            "models": f"{self.model}, then {self._fallback}",
            "threshold": repr(self._threshold),
        }

    async def choose(self, ctx: Context, turn: Turn) -> Pick:
        first = await super().choose(ctx, turn)
        sure = first.confidence is not None and first.confidence >= self._threshold
        pick = first
        if not sure:
            pick = await _pick(ctx, self._fallback, prompts.plain(turn), turn.step("hand-off"))
            pick.checks, pick.own_ms = first.checks, first.own_ms
        pick.gate, pick.handed_off = first.answer, not sure
        return pick
