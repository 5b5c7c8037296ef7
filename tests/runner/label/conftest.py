import re
import subprocess
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from unittest.mock import MagicMock

import httpx
import pytest

import runner
from tests.inline import InlineCli, captured, ended, exit_status
from tests.support import wait_until

CASES = """id,text,team,note
secret-id-1,I was charged twice,billing,secret-note
secret-id-2,The app crashes,technical,secret-note
secret-id-3,Where is your office?,other,secret-note
"""
STUDY = """
name = "desk"
policy = "policy.txt"

[cases]
file = "cases.csv"
state = "text"

[questions.team]
instructions = "Which team?"
options = ["billing", "technical", "other"]
label = "team"
review = "other"

[arms.keywords]
rules = { billing = ["charged"] }
default = "other"
"""
RIGHT = {"I was charged twice": 0, "The app crashes": 1, "Where is your office?": 2}


class Page:
    """The calls that the page makes."""

    def __init__(self, url):
        self.url = url
        self.origin, token = self.url.split("/#")
        self.client = httpx.Client(
            base_url=self.origin,
            headers={"Authorization": f"Bearer {token}"},
            trust_env=False,
            verify=False,
            timeout=60,
        )

    def view(self):
        return self.client.get("/view").json()

    def post(self, path, active_ms=0, **more):
        body = {"turn": self.view()["turn"], "active_ms": active_ms} | more
        return self.client.post(path, json=body)

    def decide_rightly(self, active_ms=0):
        state = self.view()["case"]["state"]
        self.post("/decide", active_ms, answers={"team": str(RIGHT[state])}).raise_for_status()
        return state


class Call(Page):
    """`runner.label_cases` in a thread, which starts sooner than a command."""

    def __init__(self, pool, arguments, options):
        ready = Future()
        self.ended = pool.submit(
            runner.label_cases, *arguments, **options, open_browser=False, on_ready=ready.set_result
        )
        first = next(as_completed([ready, self.ended], timeout=120))
        assert isinstance(first.result(), str), "no page was served"
        super().__init__(first.result())

    def finish(self):
        if not self.ended.done():
            self.post("/stop")
        return self.ended.result(120)


class InlineCommand(Page):
    """`runner label` in a thread. It prints only as it starts and as it stops."""

    def __init__(self, pool, arguments):
        with captured() as (_, said):
            self.status = pool.submit(exit_status, ["label", *arguments, "--no-open"])
            wait_until(lambda: self.status.done() or re.search("Open .*\n", said.getvalue()))
        self.said = said.getvalue()
        assert "Open " in self.said, self.said
        super().__init__(self.said.split()[-1])

    def stop(self, status, active_ms=0):
        with captured() as printed:
            self.post("/stop", active_ms)
            code = self.status.result(120)
        return ended((), code, printed, status)


class Command(Page):
    """`runner label` in a process, for a test that signals it."""

    def __init__(self, cli, arguments):
        self.process = cli.start("label", *arguments, "--no-open")
        self.said = ""
        for line in self.process.stderr:
            self.said += line
            if line.startswith("Open "):
                break
        assert "Open " in self.said, self.said
        super().__init__(self.said.split()[-1])

    def end(self, status):
        self.process.wait(60)
        stdout, stderr = self.process.stdout.read(), self.process.stderr.read()
        assert self.process.returncode == status, stderr
        return subprocess.CompletedProcess((), status, stdout, stderr)

    def stop(self, status, active_ms=0):
        self.post("/stop", active_ms)
        return self.end(status)


@pytest.fixture
def cli(tmp_path, monkeypatch):
    # The command's handlers are for a process of its own, and a thread may set none.
    monkeypatch.setattr("runner.cli.label.signal", MagicMock())
    return InlineCli(tmp_path, monkeypatch)


@pytest.fixture
def desk(cli):
    """A study of three cases."""
    (cli.folder / "cases.csv").write_text(CASES)
    (cli.folder / "policy.txt").write_text("Money goes to billing.")
    (cli.folder / "study.toml").write_text(STUDY)


@pytest.fixture
def sit(desk):
    started = []

    def start(*arguments, **options):
        started.append(Call(pool, arguments, options))
        return started[-1]

    with ThreadPoolExecutor() as pool:
        yield start
        for each in started:
            each.finish()
            each.client.close()


@pytest.fixture
def label(desk):
    started = []

    def start(*arguments):
        started.append(InlineCommand(pool, arguments))
        return started[-1]

    with ThreadPoolExecutor() as pool:
        yield start
        for each in started:
            if not each.status.done():
                each.stop(None)
            each.client.close()


@pytest.fixture
def label_process(cli, desk):
    started = []

    def start(*arguments):
        started.append(Command(cli, arguments))
        return started[-1]

    yield start
    for each in started:
        each.client.close()
        with each.process:
            each.process.kill()
