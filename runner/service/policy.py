"""`load_policy`: the arm that was measured, inside the caller's own program."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from multiprocessing.util import Finalize
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias, TypeVar

from policy.live_audit import Tally
from runner.service import process
from runner.service.audit import LOGGER
from runner.service.decision import Decisions, State
from runner.service.session import PolicySession
from runner.service.version import LoadedVersion, ServiceSettings
from specs.errors import UserError
from specs.options import takes_options
from specs.questions import Image

_Folder: TypeAlias = str | os.PathLike[str]
Returned = TypeVar("Returned")


@dataclass(frozen=True, slots=True, kw_only=True)
class Health:
    status: Literal["ok", "fallen_back", "over_budget"]
    """After the live audit has shown its promise broken, a policy has fallen back."""
    policy: str
    policy_version: str
    agreement: float | None
    """What it promises of its agreement with its last stage."""
    audited: int
    disagreed: int
    spent_today_usd: float
    daily_budget: float | None
    waiting: int
    dropped: int
    """With `waiting`, of this process alone."""
    warnings: list[str]


@takes_options
def load_policy(folder: _Folder, *, settings: ServiceSettings) -> "Policy":
    """Load a folder that `runner ship` wrote. Use it in `async with`, or in `with` to block.

    With `store` or `run`, every decision is logged. Past `max_waiting` decisions at once, or
    `daily_budget` dollars in a day, a case goes straight to review. `audit` is the share of cases
    that the last stage decides as well: by default 0.02, if the policy promises agreement with it.
    """
    return Policy(Path(folder), settings)


class Policy:
    """It opens at its first use, and again after a close or a fork."""

    def __init__(self, folder: Path, settings: ServiceSettings) -> None:
        self._folder, self._settings = folder.absolute(), settings.anchored()
        self._is_blocking = False
        self._before: tuple[Path, LoadedVersion] | None = None
        self._session: PolicySession | None = None
        self._last_session: PolicySession | None = None
        self._lock = threading.RLock()
        self._dropped_earlier = 0
        with process.UNFORKED:
            self.loaded = LoadedVersion(self._folder, self._settings)
            process.WATCHED.add(self)
        self._warn()

    @property
    def version(self) -> str:
        """The `policy_version` of the decisions that it now makes."""
        return self.loaded.id

    @property
    def warnings(self) -> list[str]:
        """What to know before trusting it. Each also goes to the logger `runner`."""
        return self.loaded.warnings

    @property
    def dropped(self) -> int:
        """The records that could not be logged, and the shadows and audits that were shed."""
        return self._dropped_earlier + (self._last_session.dropped if self._last_session else 0)

    @property
    def spent_today_usd(self) -> float:
        """The day's spend, by every process that shares its budget."""
        return (self._last_session or self._opened()).budget.spent_usd

    def health(self) -> Health:
        session = self._last_session or self._opened()
        at_work = session.at_work
        version, warnings = at_work.version, list(at_work.version.warnings)
        tally = at_work.audit.worst() if at_work.audit else Tally()
        status: Literal["ok", "fallen_back", "over_budget"] = "ok"
        if session.budget.is_used_up:
            status = "over_budget"
            warnings.insert(0, "The daily budget is used up, so what needs a model goes to review.")
        if at_work.has_fallen_back:
            status = "fallen_back"
            warnings.insert(
                0,
                "The live audit showed the promise of agreement broken, so the last stage decides "
                "everything until the policy is replaced.",
            )
        evidence = version.deployment.evidence
        return Health(
            status=status,
            policy=evidence.policy if evidence else version.arm.name,
            policy_version=version.id,
            agreement=version.agreement,
            audited=tally.audited,
            disagreed=tally.disagreed,
            spent_today_usd=session.budget.spent_usd,
            daily_budget=self._settings.daily_budget,
            waiting=session.deciding,
            dropped=self.dropped,
            warnings=warnings,
        )

    async def decide(
        self, state: State, *, id: object = None, images: Sequence[Image] = ()
    ) -> Decisions:
        """Decide one case. Several questions give a dict of decisions.

        It raises only for a state that lacks a column. Whatever else goes wrong, the case goes to
        the next stage, or to review with a reason.
        """
        session = self._opened()
        return await session.decide(session.admit(state, id, images))

    def shadow(
        self,
        state: State,
        *,
        current: object,
        id: object = None,
        images: Sequence[Image] = (),
        current_ms: float | None = None,
        current_cost_usd: float | None = None,
    ) -> str:
        """Decide in the background, and log the old path's answer beside it. Returns the id."""
        with self._lock:
            session = self._opened()
            case = session.admit(state, id, images)
            recorder = case.at_work.recorder_for("a shadow")
            case.old_path = recorder.old_path(
                case.admitted.id, current, current_ms, current_cost_usd
            )
            if process.running_loop() and not self._is_blocking:
                session.start_shadow(case)
            else:
                session.own_loop().call_soon_threadsafe(session.start_shadow, case)
        return case.admitted.id

    def outcome(self, id: object, label: object) -> None:
        """Log the right answer to a case, once it is known. Several questions take a dict."""
        with self._lock:
            self._opened().at_work.recorder_for("an outcome").outcome(id, label)

    async def swap(self, folder: _Folder | None = None) -> str:
        """Put another folder to work, or load the same one again. Returns its version.

        Cases in flight end under the old version, which stays at work if the new one is refused.
        """
        return await asyncio.to_thread(self._swap, folder)

    async def roll_back(self) -> str:
        """Go back to the version before the last swap, even if its folder has gone."""
        return self._roll_back()

    async def aclose(self) -> None:
        """Wait for the decisions in flight, up to their deadline, and finish the log."""
        await asyncio.sleep(0)  # A task that was made just now begins, and so is waited for.
        if session := self._detached():
            await session.aclose()

    def close(self) -> None:
        """As `aclose`, from outside its loops."""
        if session := self._detached():
            session.close()

    def blocking(self) -> "BlockingPolicy":
        """The form for code that is not async. Any number of threads may share it."""
        self._run(lambda session: session.connect())
        self._is_blocking = True
        return BlockingPolicy(self)

    async def __aenter__(self) -> Self:
        await self._opened().connect()
        return self

    async def __aexit__(self, *details: object) -> None:
        await self.aclose()

    def __enter__(self) -> "BlockingPolicy":
        return self.blocking()

    def __exit__(self, *details: object) -> None:
        self.close()

    def loops(self) -> list[asyncio.AbstractEventLoop]:
        return self._last_session.loops() if self._last_session else []

    def start_afresh(self) -> None:
        if self._last_session:
            process.never_finalise(self._last_session)
        self._lock = threading.RLock()
        self._session = self._last_session = None
        self._dropped_earlier = 0

    def finish_shadows(self) -> None:
        if session := self._session:
            session.finish_shadows()

    def _opened(self) -> PolicySession:
        if session := self._session:
            return session
        with self._lock, process.UNFORKED:
            if self._session is None:
                session = PolicySession(self.loaded, self._settings)
                self._dropped_earlier = self.dropped
                self._session = self._last_session = session
                # Unlike `atexit`, this also runs when a child of `multiprocessing` ends.
                self._at_exit = Finalize(None, self.close, exitpriority=0)
            return self._session

    def _detached(self) -> PolicySession | None:
        with self._lock:
            session, self._session = self._session, None
            if session:
                self._at_exit.cancel()
            return session

    def _run(self, start: Callable[[PolicySession], Coroutine[Any, Any, Returned]]) -> Returned:
        # Under the lock, so that a close in another thread comes wholly before it or after it.
        with self._lock:
            session = self._opened()
            running = asyncio.run_coroutine_threadsafe(start(session), session.own_loop())
        return running.result()

    def _swap(self, folder: _Folder | None = None) -> str:
        path = self._folder if folder is None else Path(folder).absolute()
        version = LoadedVersion(path, self._settings)
        version.check_replaces(self.loaded)
        return self._put_to_work(path, version)

    def _roll_back(self) -> str:
        if self._before is None:
            raise UserError("there is no earlier version to go back to: none has been swapped out")
        return self._put_to_work(*self._before)

    def _put_to_work(self, folder: Path, version: LoadedVersion) -> str:
        with self._lock:
            if self._session:
                self._session.put_to_work(version)
            if version.id != self.loaded.id:
                self._before = self._folder, self.loaded
            self._folder, self.loaded = folder, version
        self._warn()
        return version.id

    def _warn(self) -> None:
        for each in self.warnings:
            LOGGER.warning(each)


class BlockingPolicy:
    """Each method is that of `Policy`. The work is done on a loop in a thread of its own."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self.shadow, self.outcome, self.health = policy.shadow, policy.outcome, policy.health
        self.swap, self.roll_back, self.close = policy._swap, policy._roll_back, policy.close

    @property
    def version(self) -> str:
        return self._policy.version

    @property
    def warnings(self) -> list[str]:
        return self._policy.warnings

    @property
    def dropped(self) -> int:
        return self._policy.dropped

    @property
    def spent_today_usd(self) -> float:
        return self._policy.spent_today_usd

    def decide(self, state: State, *, id: object = None, images: Sequence[Image] = ()) -> Decisions:
        return self._policy._run(lambda session: session.decide(session.admit(state, id, images)))
