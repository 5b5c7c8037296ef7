"""An arm and the clock: its deadline, our patience with its code, and its turn to run."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from concurrent.futures import Future
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from anyio.lowlevel import RunVar

from policy.deadline import FALLBACK_FLAGS, within_deadline
from runner.arms.decided import Decider, StagedDecision
from runner.arms.returned import as_returned
from specs.answers import Answers
from specs.cases.case_labels import ScoredQuestion
from specs.context import Context, ContextWrapper
from specs.decision import Decision
from specs.errors import CallFailed, UserError, shortened
from specs.files.study import ArmSpec

DEFAULT_PATIENCE_S = 300.0
LEAST_PATIENCE_S = 5.0
"""An answer that is only late is still worth grading."""

_TRIVIAL_WORK_S = 0.0005
_LONGEST_LOOK_S = 0.02
_LONGEST_FIRST_TURN_S = 2.0
_turn: RunVar[asyncio.Lock] = RunVar("turn")


def patience_s(timeout_s: float | None) -> float:
    return max(timeout_s, LEAST_PATIENCE_S) if timeout_s else DEFAULT_PATIENCE_S


async def in_own_thread(function: Callable[[], Any]) -> Any:
    """Python waits at exit for a pool's threads, so one that hung would hold the process."""
    outcome: Future[tuple[Any, BaseException | None]] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result((function(), None))
        except BaseException as error:  # A future refuses some exceptions, such as StopIteration.
            outcome.set_result((None, error))

    threading.Thread(target=run, name="arm", daemon=True).start()
    result, error = await asyncio.wrap_future(outcome)
    if error is not None:
        raise error
    return result


class CallPacer:
    """Starts a plain function's calls no faster than the interpreter can run them.

    Threads that compute all at once take as long in all, and each one's time includes the others'.
    So a call has the turn until it ends, or is seen to be waiting, as it is for a service.
    """

    def __init__(self) -> None:
        self._usual_work_s: float | None = None

    def timed(self, call: Callable[[], Any]) -> tuple[Any, float]:
        """Its result and its seconds on the clock. This runs in the call's own thread."""
        started, worked_before = time.perf_counter(), time.thread_time()
        try:
            return call(), time.perf_counter() - started
        finally:
            work_s = time.thread_time() - worked_before
            self._usual_work_s = 0.8 * (self._usual_work_s or work_s) + 0.2 * work_s

    @asynccontextmanager
    async def taken(self) -> AsyncIterator[None]:
        if self._usual_work_s is not None and self._usual_work_s < _TRIVIAL_WORK_S:
            yield
            return
        if (turn := _turn.get(None)) is None:
            _turn.set(turn := asyncio.Lock())
        await turn.acquire()
        holding = asyncio.create_task(self._while_working())
        holding.add_done_callback(lambda _: turn.release())
        try:
            yield
        finally:
            holding.cancel()

    async def _while_working(self) -> None:
        usual_s = self._usual_work_s
        if usual_s is not None and usual_s < _TRIVIAL_WORK_S:
            return
        look_s = min(max(usual_s or _LONGEST_LOOK_S, 0.002), _LONGEST_LOOK_S)
        most_s = 4 * usual_s if usual_s else _LONGEST_FIRST_TURN_S
        first = last = _work_of_other_threads_s()
        while last - first < most_s:
            await asyncio.sleep(look_s)
            before, last = last, _work_of_other_threads_s()
            if last - before < look_s / 10:
                return


def _work_of_other_threads_s() -> float:
    return time.process_time() - time.thread_time()


class WatchedContext(ContextWrapper):
    """Gives up on an arm that hangs. Its clock stops during a call, so none is ever cancelled."""

    def __init__(self, ctx: Context, patience_s: float) -> None:
        super().__init__(ctx)
        self._patience_s = patience_s
        self._asking = 0
        self._clock: asyncio.Timeout | None = None

    async def wait_for(self, deciding: Awaitable[Any]) -> Any:
        try:
            async with asyncio.timeout(self._patience_s) as clock:
                self._clock = clock
                return await deciding
        except TimeoutError:
            if not clock.expired():
                raise
            raise CallFailed(
                "timeout",
                f"its own code ran for {self._patience_s:g} s: gate.timeout_s sets how long it may",
            ) from None
        finally:
            self._clock = None

    async def ask(self, model: str, **request: Any) -> Answers:
        self._count(+1)
        try:
            return await self._ctx.ask(model, **request)
        finally:
            self._count(-1)

    def _count(self, change: int) -> None:
        self._asking += change
        if self._clock and not self._clock.expired():
            now = asyncio.get_running_loop().time()
            self._clock.reschedule(None if self._asking else now + self._patience_s)


@dataclass(frozen=True, slots=True)
class Deadline:
    question: ScoredQuestion
    deadline_ms: float
    default: str

    @classmethod
    def of(cls, spec: ArmSpec, questions: Mapping[str, ScoredQuestion]) -> "Deadline | None":
        if spec.deadline_ms is None:
            return None
        if len(questions) > 1:
            raise UserError("a deadline's default answers one question: name it with `only`")
        [question] = questions.values()
        if spec.default is None:
            raise UserError(
                "`deadline_ms` needs a `default`, the answer that holds when it is late"
            )
        if (default := question.match(spec.default)) is None:
            options = shortened(question.choices(), 20)
            raise UserError(f"its default {spec.default!r} is not one of: {options}")
        return cls(question, spec.deadline_ms, default)

    async def keep(self, ctx: Context, answering: Awaitable[Any]) -> Decision:
        async def answer() -> Any:
            returned = await answering
            is_by_question = isinstance(returned, Mapping) and self.question.id in returned
            return returned[self.question.id] if is_by_question else returned

        default = as_returned(self.default, self.question)
        decision = await within_deadline(
            ctx,
            answer(),
            deadline_ms=self.deadline_ms,
            default=default,
            legal=lambda answer: self.question.match(answer) is not None,
        )
        if FALLBACK_FLAGS.isdisjoint(decision.flags):
            return decision
        return StagedDecision.of_stage(decision, Decider("default"))
