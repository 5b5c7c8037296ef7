"""The code of the last release, for figures that are measured against it."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from db.compaction import compact
from db.store import Store
from scripts.benchmarks.measure import ROUNDS, Measured, run_runner

RELEASE = "e220e39"
ROOT = Path(__file__).resolve().parents[2]


@contextmanager
def released_code() -> Iterator[dict[str, str]]:
    """The environment in which `run_runner` runs that release. It needs the git history."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)
        yield {"PYTHONPATH": folder}


def beside_the_release(
    command: Sequence[object], folder: str, rounds: int = ROUNDS
) -> tuple[list[Measured], list[Measured]]:
    """A command on a store, with this code and with the release's, in turns."""
    # For a minute after a run its journals are being emptied, and whichever went first would pay.
    compact(Store(Path(folder, "results"), create=False).data_folder, empty_after_s=0)
    now: list[Measured] = []
    before: list[Measured] = []
    with released_code() as released:
        for env, measured in [({}, now), (released, before)] * rounds:
            run_runner("runs", env=env, cwd=folder)  # This updates the store's catalog.
            measured.append(run_runner(*command, env=env, cwd=folder))
    return now, before
