"""The loopback server and the case file that several benchmarks share."""

import json
import os
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.simulator.launch import SimulatorOptions, serve
from scripts.benchmarks.measure import run_runner

SERVER_CORE, CLIENT_CORE = 0, 1
OPTIONS = ("billing", "technical")


@dataclass(frozen=True)
class Server:
    url: str

    @property
    def env(self) -> dict[str, str]:
        return {
            "TYPESAFE_BASE_URL": self.url,
            "TYPESAFE_API_KEY": "benchmark",
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": "benchmark",
        }

    def take_stats(self) -> dict[str, Any]:
        """What the server has counted since the last time."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(urllib.request.Request(f"{self.url}/stats", method="DELETE")) as reply:
            return json.load(reply)


@contextmanager
def server(latency_ms: float | None = None, **options: Any) -> Iterator[Server]:
    """The simulator, on a core of its own."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {SERVER_CORE})
    with serve(SimulatorOptions(latency=latency_ms, **options)) as url:
        os.sched_setaffinity(0, cores)
        yield Server(url)


def write_cases(path: Path, count: int) -> Path:
    """Cases of 1.4 KB each."""
    with path.open("w") as out:
        out.write("id,text,label\n")
        for number in range(count):
            out.write(f"{number},{number} {'ticket text ' * 117},{OPTIONS[number % 2]}\n")
    return path


def evaluate(cases: Path, *options: object) -> list[object]:
    columns = ("--id", "id", "--text", "text", "--label", "label")
    return ["eval", "--cases", cases, *columns, "--arms", "jev", *options]


def query(folder: Path | str, sql: str) -> list[dict[str, Any]]:
    return json.loads(run_runner("sql", sql, "--format", "json", cwd=folder).stdout)
