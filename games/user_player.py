"""A user's own async function as a player."""

import inspect
import traceback
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any

import orjson
from anyio.lowlevel import checkpoint

from games.rules import SQUARES
from games.turn import TRIES, Choose, Forfeit, Pick, Player, Turn
from specs.answers import Answer, Answers
from specs.context import Context, ContextWrapper
from specs.decision import Decision
from specs.errors import CallFailed, UserError
from specs.files.usercode import UserFunction
from specs.text import mend_surrogates

MAX_DETAILS_BYTES = 20_000


class UserPlayer(Player):
    """Calls `async def play(ctx, turn)`, which returns a move's name, `Answer` or `Decision`."""

    asks_any_model = True

    def __init__(self, name: str, function: UserFunction, model: str | None = None) -> None:
        if not _takes_a_turn(function.load()):
            raise UserError(f"{name} is not a player: write `async def {function.name}(ctx, turn)`")
        self._models_by_parameter = _model_parameters(function.load())
        if model is not None:
            if "model" not in self._models_by_parameter:
                raise UserError(f"{name} has no parameter `model` to set: leave out @{model}")
            self._models_by_parameter["model"] = model
        super().__init__(name, tuple(dict.fromkeys(self._models_by_parameter.values())))
        self.function = function

    def identity(self) -> dict[str, str]:
        return {"code": self.function.code_hash[:16]}

    @asynccontextmanager
    async def seat(self, ctx: Context) -> AsyncIterator[Choose]:
        memory: dict[str, Any] = {}
        yield lambda turn: self.choose(ctx, replace(turn, memory=memory))

    async def choose(self, ctx: Context, turn: Turn) -> Pick:
        await checkpoint()
        started, calls_ms = perf_counter(), ctx.usage.total_ms
        for _ in range(TRIES):
            try:
                result = await self._call(ctx, turn)
            except CallFailed as failure:
                if failure.reason != "invalid_reply":
                    raise
                complaint = failure.message
                continue
            answer = _answer_in(result)
            move = answer.value if answer else result
            square = SQUARES.get(move, -1) if isinstance(move, str) else -1
            if square in turn.squares:
                own_ms = (perf_counter() - started) * 1000 - (ctx.usage.total_ms - calls_ms)
                details = _details_in(result)
                return Pick(square, self.name, answer, own_ms=max(0.0, own_ms), details=details)
            complaint = f"it returned {move!r}, and not one of {', '.join(turn.legal_moves)}"
        raise Forfeit.after_tries(complaint)

    async def _call(self, ctx: Context, turn: Turn) -> object:
        # The function may sort or empty the lists that it is given.
        own_copy = replace(turn, squares=turn.squares[:], legal_moves=turn.legal_moves[:])
        try:
            return await self.function(
                _MoveContext(ctx, turn), own_copy, **self._models_by_parameter
            )
        except (Exception, SystemExit) as error:
            raise self._failure(error) from error

    def _failure(self, error: BaseException) -> CallFailed:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, CallFailed):
            return CallFailed(error.reason, error.message)
        frames = [
            f"{Path(frame.filename).name} line {frame.lineno}"
            for frame in traceback.extract_tb(error.__traceback__)
            if Path(frame.filename).name in {Path(file).name for file in self.function.sources}
        ]
        where = frames[-1] if frames else self.name
        return CallFailed("error", mend_surrogates(f"{where}: {type(error).__name__}: {error}"))


def _answer_in(result: object) -> Answer | None:
    """With plain floats, since a player's numbers may be NumPy's, or no numbers at all."""
    if not isinstance(result, Answer | Decision):
        return None
    try:
        return Answer(
            "choice",
            result.value if isinstance(result, Answer) else result.answer,
            probability=None if result.probability is None else float(result.probability),
            confidence=None if result.confidence is None else float(result.confidence),
            probabilities={
                str(move).upper(): float(chance)
                for move, chance in (result.probabilities or {}).items()
                if chance is not None
            },
        )
    except (TypeError, ValueError, AttributeError) as error:
        raise CallFailed(
            "error", f"a move's probabilities and confidence must be numbers: {error}"
        ) from error


def _details_in(result: object) -> object:
    """A copy, since the player may go on changing its own."""
    if not isinstance(result, Decision) or result.details is None:
        return None
    try:
        written = orjson.dumps(result.details)
    except TypeError as error:
        raise CallFailed("error", f"a move's details are not JSON: {error}") from error
    if len(written) > MAX_DETAILS_BYTES:
        raise CallFailed("error", f"a move's details are over {MAX_DETAILS_BYTES:,} bytes")
    return orjson.loads(written)


def _model_parameters(function: Any) -> dict[str, str]:
    """The parameters that name a model, so that its key and price are checked before the run."""
    return {
        name: parameter.default
        for name, parameter in inspect.signature(function).parameters.items()
        if isinstance(parameter.default, str) and (name == "model" or name.endswith("_model"))
    }


def _takes_a_turn(function: Any) -> bool:
    try:
        inspect.signature(function).bind("ctx", "turn")
    except TypeError:
        return False
    return inspect.iscoroutinefunction(function)


class _MoveContext(ContextWrapper):
    """Adds the move number to each step, as the built-in players do."""

    def __init__(self, ctx: Context, turn: Turn) -> None:
        super().__init__(ctx)
        self._turn = turn

    async def ask(self, model: str, *, step: str = "ask", **request: Any) -> Answers:
        return await self._ctx.ask(model, step=self._turn.step(step), **request)
