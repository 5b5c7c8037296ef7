"""Any engine that speaks the Go Text Protocol, as a player. Each game has its own process."""

import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from time import perf_counter

import anyio
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream

from games.rules import NAMES, SQUARES, replay
from games.settings import DEFAULT_GTP_COMMAND
from games.turn import TRIES, Choose, Forfeit, Pick, Player, Turn
from specs.context import Context
from specs.errors import CallFailed, UserError

_MAX_LINE_BYTES = 2**16


def find_engine(command: str, folder: Path) -> list[str]:
    """The command's words, with the program's full path. No shell is involved."""
    try:
        program, *arguments = shlex.split(command)
    except ValueError:
        raise UserError(
            f"cannot read the GTP command {command!r}: give a program and its arguments, "
            "with every quotation mark closed"
        ) from None
    if "/" in program:
        program = str(folder.absolute() / Path(program).expanduser())
    found = shutil.which(program) or shutil.which(program, path="/usr/games")
    if found is None:
        raise UserError(
            f"cannot find the GTP engine {program!r}: name one with --gtp-command, "
            "or install gtp-rhino (apt install grhino)"
        )
    return [found, *arguments]


class GtpPlayer(Player):
    # The four first moves are mirror images, and gtp-rhino picks among them by the clock. A resume
    # would then play another game, and waste what the opponent had already been paid for.
    first_move = SQUARES["f5"]
    max_games = 16

    def __init__(self, name: str, command: Sequence[str], timeout_s: float) -> None:
        super().__init__(name)
        self.command = list(command)
        self._timeout_s = timeout_s
        self._engine = shlex.join([Path(command[0]).name, *command[1:]])
        if self._engine != DEFAULT_GTP_COMMAND:
            self.label = f"{name} ({self._engine})"

    def identity(self) -> dict[str, str]:
        return {"engine": self._engine}

    @asynccontextmanager
    async def seat(self, ctx: Context) -> AsyncIterator[Choose]:
        try:
            # In a session of its own, the engine does not die of the terminal's Ctrl-C.
            process = await anyio.open_process(
                self.command, stderr=subprocess.DEVNULL, start_new_session=True
            )
        except OSError as error:
            raise CallFailed("error", f"cannot start {self._engine}: {error.strerror}") from None
        try:
            yield _Engine(self.name, process, self._timeout_s).choose
        finally:
            with anyio.CancelScope(shield=True):
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.aclose()


class _Engine:
    def __init__(self, name: str, process: Process, timeout_s: float) -> None:
        assert process.stdin is not None
        assert process.stdout is not None
        self._name = name
        self._input = process.stdin
        self._output = BufferedByteReceiveStream(process.stdout)
        self._timeout_s = timeout_s
        self._moves_known: int | None = None

    async def choose(self, turn: Turn) -> Pick:
        if turn.history is None:
            raise CallFailed("error", "a GTP engine needs the moves that led to the position")
        own_ms = 0.0
        for _ in range(TRIES):
            await self._catch_up(turn.history)
            started = perf_counter()
            said = await self._command(f"genmove {turn.current_player}", pass_first=True)
            own_ms += (perf_counter() - started) * 1000
            if said.lower() == "resign":
                raise Forfeit("the engine resigned")
            if (square := SQUARES.get(said, -1)) in turn.squares:
                self._moves_known = len(turn.history) + 1
                return Pick(square, self._name, own_ms=own_ms)
            self._moves_known = None
        raise Forfeit.after_tries(f"the engine answered {said!r}")

    async def _catch_up(self, history: Sequence[int]) -> None:
        if self._moves_known is None:
            await self._command("boardsize 8")
            await self._command("clear_board")
            self._moves_known = 0
        played = list(zip(replay(history), history, strict=False))
        for position, square in played[self._moves_known :]:
            await self._command(f"play {position.side} {NAMES[square]}", pass_first=True)

    async def _command(self, command: str, *, pass_first: bool = False) -> str:
        """Some engines must be told of a pass and others reject that, so tell only on refusal."""
        accepted, text = await self._exchange(command)
        if not accepted and pass_first:
            opponent = "W" if command.split()[1] == "B" else "B"
            if (await self._exchange(f"play {opponent} pass"))[0]:
                accepted, text = await self._exchange(command)
        if not accepted:
            raise CallFailed("error", f"the GTP engine refused {command!r}: {text[:200]}")
        return text

    async def _exchange(self, command: str) -> tuple[bool, str]:
        try:
            with anyio.fail_after(self._timeout_s):
                await self._input.send(f"{command}\n".encode())
                while not (reply := await self._line()).startswith(("=", "?")):
                    pass
                while await self._line():
                    pass
        except TimeoutError:
            raise CallFailed(
                "timeout",
                f"the GTP engine did not answer {command!r} in {self._timeout_s:g} s: "
                "raise --gtp-timeout",
            ) from None
        except (
            anyio.IncompleteRead,
            anyio.BrokenResourceError,
            anyio.ClosedResourceError,
            OSError,
        ):
            raise CallFailed(
                "error", f"the GTP engine ended before answering {command!r}"
            ) from None
        except anyio.DelimiterNotFound:
            raise CallFailed("error", f"the engine's answer to {command!r} is not GTP") from None
        return reply[0] == "=", reply[1:].strip()

    async def _line(self) -> str:
        await anyio.lowlevel.checkpoint_if_cancelled()
        line = await self._output.receive_until(b"\n", _MAX_LINE_BYTES)
        return line.decode(errors="replace").strip()
