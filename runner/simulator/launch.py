"""Starts the simulator in a process of its own, so that it never delays the client's loop."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import msgspec

from runner.simulator.faults import BATCH_FAULT_KINDS, FAULT_KINDS
from specs.errors import UserError
from specs.model import DEFAULT_TIME_SCALE
from specs.options import (
    Count,
    FaultShare,
    Flag,
    ModelsFile,
    Names,
    Options,
    RequestsAMinute,
    TimeScale,
    TokensAMinute,
)

_INHERITED = ("PYTHON", "LANG", "LC_", "LD_LIBRARY_PATH", "DYLD_", "HOME")
"""Only what the interpreter needs: a key can be in a variable of any name."""


class SimulatorOptions(Options, frozen=True, kw_only=True):
    time_scale: TimeScale = DEFAULT_TIME_SCALE
    latency: Annotated[
        Annotated[float, msgspec.Meta(ge=0, le=1e6)] | None,
        Flag("Answer after this fixed real delay, in place of each model's latency.", "MS"),
    ] = None
    faults: FaultShare = 0.0
    fault_kinds: Annotated[
        Names | None,
        Flag(
            f"Limit the faults to some of: {', '.join(FAULT_KINDS + BATCH_FAULT_KINDS)}.",
            "A,B",
            default="all but those of batches",
        ),
    ] = None
    seed: Annotated[int, Flag("Decides which attempts fail, and no answer.")] = 0
    rpm: RequestsAMinute = None
    tpm: TokensAMinute = None
    batch_queue: Annotated[
        Count, Flag("The most requests that may wait in each API's batches.")
    ] = 200_000
    """The default is that of Anthropic's lowest tier."""
    models_file: ModelsFile = None
    any_model: bool = True
    """Whether ids in no models.toml are served, as `systemone/ID` and `anthropic/ID` need."""
    batch_folder: str | None = None
    """Where batches are kept, so that a later simulator finds them."""


@contextmanager
def serve(options: SimulatorOptions) -> Iterator[str]:
    """Yield the URL of a new simulator.

    It ends when its standard input closes, so it cannot outlive this process. Its own process
    group keeps the terminal's Ctrl-C from it, so calls in flight can still finish.
    """
    written = json.dumps(msgspec.structs.asdict(options))
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "runner.simulator.server", written],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={name: value for name, value in os.environ.items() if name.startswith(_INHERITED)},
        start_new_session=True,
        text=True,
    ) as process:
        try:
            assert process.stdout is not None
            line = process.stdout.readline().strip()
            if not line.startswith("http://"):
                raise UserError(line or "the simulator did not start: see its error above")
            yield line
        finally:
            process.kill()
