"""A policy from its opening to its close, in one process: deciding, auditing and logging."""

import asyncio
import random
import secrets
import time
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner.arms.arm import AdmittedCase, Arm
from runner.arms.decided import CaseDecisions, Decider, GatedDecision
from runner.arms.privacy import ApprovedOnly
from runner.engine.shared import Listener
from runner.service.audit import LiveAudit
from runner.service.decision import Decisions, State, columns_of, decisions_of
from runner.service.limits import DailyBudget, DeadlineContext, OverBudget
from runner.service.loops import LoopThread, LoopWork
from runner.service.process import running_loop
from runner.service.shared_file import machine_folder
from runner.service.version import LoadedVersion, ServiceSettings
from specs.answers import Usage
from specs.context import Context
from specs.errors import CallFailed, UserError
from specs.questions import Image, Json
from specs.text import mend_surrogates

if TYPE_CHECKING:
    from runner.service.log import DecisionLog
    from runner.service.recording import VersionRecorder
    from runner.work.cases.rows import CaseRow, DecisionRow

_GRACE_S = 0.05
_CLOSING_S = 10.0


@dataclass(frozen=True, slots=True)
class AtWork:
    """A version, with what this session keeps of it. A case stays with the one that took it."""

    version: LoadedVersion
    recorder: "VersionRecorder | None"
    audit: LiveAudit | None

    @property
    def has_fallen_back(self) -> bool:
        return self.audit is not None and self.audit.has_fallen_back

    def recorder_for(self, what: str) -> "VersionRecorder":
        if self.recorder is None:
            raise UserError(f"{what} needs a log to write to: give the policy a store or a run")
        return self.recorder


@dataclass(slots=True, kw_only=True)
class LiveCase:
    at_work: AtWork
    admitted: AdmittedCase
    screened: Json
    """The study's own columns, which the log keeps."""
    has_own_id: bool
    old_path: "DecisionRow | None" = None


class PolicySession:
    def __init__(self, version: LoadedVersion, settings: ServiceSettings) -> None:
        self._settings = settings
        self._prefix, self._numbers = secrets.token_hex(6), count(1)
        self._random = random.Random()
        self._on_loops: dict[asyncio.AbstractEventLoop, LoopWork] = {}
        self._thread: LoopThread | None = None
        self._shed = 0
        self._simulator_url = None
        with ExitStack() as resources:
            self._log = _open_log(version, settings) if settings.is_logged else None
            if self._log:
                resources.callback(self._log.close)
            self.budget = DailyBudget(
                settings.daily_budget, self._budget_file(), deadline_s=settings.deadline_s
            )
            if settings.simulate:
                from runner.simulator.launch import SimulatorOptions, serve

                self._simulator_url = resources.enter_context(serve(SimulatorOptions(time_scale=1)))
            self.put_to_work(version)
            self._resources = resources.pop_all()

    @property
    def dropped(self) -> int:
        return self._shed + (self._log.dropped if self._log else 0)

    @property
    def deciding(self) -> int:
        return sum(each.deciding for each in list(self._on_loops.values()))

    def loops(self) -> list[asyncio.AbstractEventLoop]:
        return list(self._on_loops)

    def put_to_work(self, version: LoadedVersion) -> None:
        recorder = audit = None
        if version.agreement is not None:
            stem = self._log.folder.stem if self._log else self._machine_stem("audits")
            questions = len(version.arm.questions)
            audit = LiveAudit(stem, version.id, agreement=version.agreement, questions=questions)
        if self._log:
            from runner.service.recording import VersionRecorder

            recorder = VersionRecorder(version, self._log)
        self.at_work = AtWork(version, recorder, audit)

    def _budget_file(self) -> Path | None:
        if self._log:
            return self._log.folder.budget_file
        if self._settings.daily_budget is None:
            return None
        return self._machine_stem("daily.budget")

    def _machine_stem(self, name: str) -> Path:
        return machine_folder() / (f"simulated-{name}" if self._settings.simulate else name)

    def _work_on(self, loop: asyncio.AbstractEventLoop) -> LoopWork:
        if (work := self._on_loops.get(loop)) is None:
            for ended in [each for each in self.loops() if each.is_closed()]:
                self._on_loops.pop(ended, None)
            work = self._on_loops[loop] = LoopWork(
                self._settings,
                listener=self._log or Listener(),
                budget=self.budget,
                simulator_url=self._simulator_url,
            )
        return work

    def _work_here(self) -> LoopWork:
        return self._work_on(asyncio.get_running_loop())

    def own_loop(self) -> asyncio.AbstractEventLoop:
        """The loop for callers that have none."""
        if self._thread is None:
            self._thread = LoopThread()
            self._work_on(self._thread.loop)
        return self._thread.loop

    async def connect(self) -> None:
        """So that a bad setting fails now, and not at the first case."""
        self._work_here().engine(self.at_work.version)

    def admit(self, state: State, case_id: object, images: Sequence[Image]) -> LiveCase:
        at_work = self.at_work
        arm, screened_names = at_work.version.arm, at_work.version.deployment.brief.state
        screened = columns_of(state, screened_names)
        own = screened if arm.state == screened_names else columns_of(state, arm.state)
        name = f"{self._prefix}-{next(self._numbers)}" if case_id is None else str(case_id)
        return LiveCase(
            at_work=at_work,
            admitted=arm.admit(mend_surrogates(name), own, images=images, screened=screened or ""),
            screened=screened,
            has_own_id=case_id is not None,
        )

    def start_shadow(self, case: LiveCase) -> None:
        self._in_background(partial(self.decide, case))

    def _in_background(self, start: Callable[[], Coroutine[Any, Any, object]]) -> None:
        background = self._work_here().background
        if len(background) >= self._settings.max_waiting:
            self._shed += 1
            return
        background.add(task := asyncio.create_task(start()))
        task.add_done_callback(background.discard)

    async def decide(self, case: LiveCase) -> Decisions:
        began, at_work = time.monotonic(), case.at_work
        version, recorder = at_work.version, at_work.recorder
        work = self._work_here()
        last = version.last_stage
        arm = last.alone if last and at_work.has_fallen_back else version.arm
        unit = f"{self._prefix}/{next(self._numbers)}"
        entry = self._log.begin(unit) if self._log else None
        work.deciding += 1
        try:
            if work.deciding > self._settings.max_waiting:
                decided = _unanswered(arm, "overloaded", "too many decisions are waiting")
                usage = Usage()
            else:
                decided, usage = await self._in_time(case, arm, unit, arm.name)
            if entry and recorder:
                recorder.fill(entry, case.admitted, case.screened, decided, usage)
                entry.claims_id = case.has_own_id
                if case.old_path:
                    entry.records.append(("decisions", case.old_path))
        finally:
            work.deciding -= 1
            if self._log:
                self._log.end(unit)
        if self._random.random() < version.audit_share:
            self._in_background(partial(self._audit, case, decided, entry.case if entry else None))
        return decisions_of(
            case.admitted.id,
            decided,
            usage,
            version=version.id,
            time_ms=(time.monotonic() - began) * 1000,
            in_full=self._settings.shows_errors,
        )

    async def _in_time(
        self, case: LiveCase, arm: Arm, unit: str, charged_to: str
    ) -> tuple[CaseDecisions, Usage]:
        version, recorder = case.at_work.version, case.at_work.recorder
        data, deadline_s = version.deployment.data, self._settings.deadline_s
        ctx: Context = (
            self._work_here()
            .engine(version)
            .context(
                unit,
                charged_to,
                sensitive=data.sensitive,
                hash_key=recorder.hash_key if recorder else b"",
            )
        )
        if data.sensitive and not self._settings.simulate:
            ctx = ApprovedOnly(ctx, data.approved_routes)
        ctx = DeadlineContext(ctx, time.monotonic() + deadline_s, arm.models)
        try:
            async with asyncio.timeout(deadline_s + _GRACE_S):
                decided = await arm.decide(ctx, case.admitted)
        except TimeoutError:
            decided = _unanswered(arm, "timeout", "no answer before the deadline")
        if isinstance(decided.error, OverBudget):
            for each in decided.by_question.values():
                each.reason = "budget"
        return decided, ctx.usage

    async def _audit(self, case: LiveCase, own: CaseDecisions, logged: "CaseRow | None") -> None:
        """A case that the last stage decided is audited too, for nothing: the sample stays fair."""
        at_work = case.at_work
        last, audit, recorder = at_work.version.last_stage, at_work.audit, at_work.recorder
        assert last
        gates = own.by_question
        answers = {q: g.answer if g.decided_by == last.name else None for q, g in gates.items()}
        settled = [q for q, g in gates.items() if g.outcome == "auto" and answers[q] is None]
        unit, usage = f"{self._prefix}/{next(self._numbers)}", Usage()
        entry = self._log.begin(unit) if self._log else None
        try:
            if settled:
                second, usage = await self._in_time(case, last.alone, unit, "audit")
                answers |= {name: second.by_question[name].answer for name in settled}
            if audit and not audit.has_fallen_back:
                # Else an outage, when every audit fails, would count as a run of agreements.
                judged = [
                    q
                    for q, gated in gates.items()
                    if (answers[q] if q in settled else gated.answer) is not None
                ]
                audit.count({q: q in settled and answers[q] != gates[q].answer for q in judged})
            if entry and recorder:
                entry.case = logged
                entry.records += recorder.audit_rows(
                    own,
                    answers,
                    settled,
                    cost_usd=usage.cost_usd,
                    fell_back=at_work.has_fallen_back,
                )
        finally:
            if self._log:
                self._log.end(unit)

    def finish_shadows(self) -> None:
        """Wait for what callers with no loop have left in the background."""

        async def finish() -> None:
            if background := self._work_here().background:
                await asyncio.wait(background)

        if self._thread:
            wait([asyncio.run_coroutine_threadsafe(finish(), self._thread.loop)], self._closing_s)

    async def aclose(self) -> None:
        try:
            elsewhere = self._close_other_loops()
            if work := self._on_loops.get(asyncio.get_running_loop()):
                await work.aclose()
            if elsewhere:
                await asyncio.wait(map(asyncio.wrap_future, elsewhere), timeout=self._closing_s)
            if self._log:
                self._log.finish()
                while self._log.is_writing():  # noqa: ASYNC110
                    await asyncio.sleep(0.002)
        finally:
            self._release()

    def close(self) -> None:
        try:
            wait(self._close_other_loops(), timeout=self._closing_s)
        finally:
            self._release()

    @property
    def _closing_s(self) -> float:
        """A decision and then its audit. Only a loop that has stopped takes longer."""
        return 2 * self._settings.deadline_s + _CLOSING_S

    def _close_other_loops(self) -> list[Future[None]]:
        closing = []
        for loop, work in list(self._on_loops.items()):
            if loop.is_running() and loop is not running_loop():
                with suppress(RuntimeError):  # It closed just now.
                    closing.append(asyncio.run_coroutine_threadsafe(work.aclose(), loop))
        return closing

    def _release(self) -> None:
        if self._thread:
            self._thread.stop()
        self._resources.close()
        self._shed += self.deciding  # They are on a loop that no longer runs.


def _open_log(version: LoadedVersion, settings: ServiceSettings) -> "DecisionLog":
    """The store's modules are loaded only for a policy that keeps a log."""
    from runner.service.log import DecisionLog
    from runner.service.log_folder import LogOwner

    deployment = version.deployment
    owner = LogOwner(
        study=deployment.name,
        questions=list(version.arm.questions),
        simulated=settings.simulate,
        key_beside=str(deployment.path) if deployment.data.sensitive else None,
    )
    return DecisionLog(settings.store, settings.run or deployment.name, owner)


def _unanswered(arm: Arm, reason: str, message: str) -> CaseDecisions:
    by_question = {
        name: GatedDecision(question=name, kind=each.kind, decision=None, reason=reason)
        for name, each in arm.questions.items()
    }
    error = CallFailed("error", message)
    return CaseDecisions(
        by_question=by_question,
        error=error,
        asked=(),
        own_stage=Decider(arm.name),
        facts={},
        elapsed_ms=0,
    )
