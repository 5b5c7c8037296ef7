"""Runs arms through the real engine and store, against a scripted server."""

from dataclasses import dataclass

import pytest

from db.store import Store
from runner import CallFailed, Choice
from runner.runs.lane import Lane, UnfinishedUnits
from runner.runs.launch import start_run
from runner.runs.run import Work
from runner.runs.settings import LaunchOptions, Settings
from tests.mock import Mock

QUESTIONS = {"q": Choice("Which?", ["a", "b", "c"])}


async def ask_once(ctx):
    return (await ctx.ask("jev", state=ctx.unit, questions=QUESTIONS))["q"].choice


@dataclass
class Item:
    unit: str


class Arms(Work):
    """Work that keeps its results in memory, so that a resume performs every item again."""

    kind, name = "test", "arms"

    def __init__(self, arms, count, models, sensitive):
        self.arms, self.count, self.models, self.sensitive = arms, count, models, sensitive
        self.results = {name: {} for name in arms}

    def spec(self):
        return {}

    def identity(self):
        return {}

    def check(self, models, *, simulated):
        pass

    def lanes(self, start):
        return [
            Lane(
                name,
                self._task(name),
                (Item(f"u{number}") for number in range(self.count)),
                self.count,
                models=self.models,
                shares_calls=len(self.arms) > 1,
            )
            for name in self.arms
        ]

    def _task(self, name):
        async def task(session, item):
            ctx = session.context(item.unit, name, sensitive=self.sensitive)
            try:
                result = await self.arms[name](ctx)
            except CallFailed as failure:
                result = failure.reason
            self.results[name][item.unit] = result

        return task

    def replay(self, start):
        return [UnfinishedUnits(prefix="u", failures_stand=not start.retry_errors)]


class Rig:
    def __init__(self, store, mock, http):
        self.store, self.mock, self.http = store, mock, http

    def run(
        self,
        count,
        arms=None,
        *,
        run="r",
        models=("jev",),
        retry_errors=False,
        sensitive=False,
        **settings,
    ):
        work = Arms(arms or {"arm": ask_once}, count, models, sensitive)
        self.results = work.results
        how = LaunchOptions(
            run=run, store=self.store.folder, retry_errors=retry_errors, progress=False
        )
        settings = Settings(**{"rpm": 0, "http": self.http} | settings)
        return start_run([work], settings, how, kind="test")

    def rows(self, sql):
        with self.store.database() as database:
            return database.execute(sql).fetchall()


@pytest.fixture
def http():
    return "httpx"


@pytest.fixture
def rig(tmp_path, monkeypatch, http):
    monkeypatch.chdir(tmp_path)
    # The catalog file has its own tests, and takes longer to make than these take to run.
    monkeypatch.setattr("db.catalog.is_current", lambda folder: True)
    monkeypatch.setattr("runner.engine.live.FIRST_BACKOFF_S", 0.01)
    monkeypatch.setattr("runner.runs.engine.FIRST_PROBE_S", 0.02)
    with Mock() as mock:
        for name, value in mock.env.items():
            monkeypatch.setenv(name, value)
        yield Rig(Store(tmp_path / "results"), mock, http)
