"""The keys that set up players and position runs. `runner eval` reads them with no game loaded."""

from pathlib import Path
from typing import Annotated

import msgspec

from specs.options import Count, Flag, Fraction, Seconds, Seed

DEFAULT_MODEL = "jev"
DEFAULT_FALLBACK = "haiku"
DEFAULT_THRESHOLD = 0.5
DEFAULT_GTP_COMMAND = "gtp-rhino --book=0"
"""Its opening book is off, since that varies at random and no seed would repeat a game."""


class PlayerSettings(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    router_model: Annotated[str, Flag("The router's first model.", "MODEL")] = DEFAULT_MODEL
    router_fallback: Annotated[
        str, Flag("The model that the router hands unsure moves to.", "MODEL")
    ] = DEFAULT_FALLBACK
    router_threshold: Annotated[
        Fraction | None,
        Flag(
            "The least confidence that keeps the first model's move.",
            "CONFIDENCE",
            default=str(DEFAULT_THRESHOLD),
        ),
    ] = None
    router_thresholds_file: Annotated[
        str | None,
        Flag("Take the router's threshold from a file that `runner calibrate` wrote.", "FILE"),
    ] = None
    gtp_command: Annotated[
        str, Flag("The engine that plays as gtp, with its arguments.", "COMMAND")
    ] = DEFAULT_GTP_COMMAND
    gtp_timeout: Annotated[
        Seconds, Flag("The longest wait for one answer of the engine.", "SECONDS")
    ] = 60.0
    folder: str | None = None
    """What paths are relative to, if not the job file's folder."""

    @property
    def base_folder(self) -> Path:
        return Path(self.folder or "")

    def settle(self, folder: Path) -> None:
        """Make `folder` absolute, so that a resume finds the same files from anywhere."""
        self.folder = str((folder / self.base_folder).resolve())


class PositionsSpec(PlayerSettings, kw_only=True):
    name: Annotated[str, msgspec.Meta(min_length=1)] = "positions"
    file: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    run: str | None = None
    store: str | None = None
    arms: Annotated[list[str], msgspec.Meta(min_length=1)]
    empties: Annotated[
        Annotated[int, msgspec.Meta(ge=1, le=60)] | None,
        Flag("Keep positions with at most N empty squares.", default="12 for a run, else all"),
    ] = None
    split: list[str] = msgspec.field(default_factory=list)
    sample: Annotated[Count | None, Flag("Keep N positions, drawn by --seed.")] = None
    repeat: Annotated[int, msgspec.Meta(ge=1, le=10_000)] = 1
    seed: Seed = 0
