"""The server's processes and signals: listening, workers, reloading and stopping."""

import asyncio
import ipaddress
import os
import signal
import socket
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn
from starlette.types import ASGIApp
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors.multiprocess import SIGNALS, Multiprocess

from runner.engine.slots import OpenFiles
from runner.providers.secrets import SHORTEST_KEY
from runner.service.audit import LOGGER
from runner.service.http import ServerSettings, StartedServer
from runner.service.http.app import PolicyServer
from runner.service.http.guard import TOKEN_VARIABLE, Guard
from runner.service.http.metrics import FOLDER_VARIABLE
from runner.service.policy import Policy
from specs.errors import UserError

_BACKLOG = 2048
_KEEP_ALIVE_S = 75
"""Longer than clients and proxies keep a connection, so that none sends on one as it closes."""
_START_PATIENCE_S = 600
_LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"timed": {"format": "%(asctime)s %(levelname)s %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "timed"}},
    "loggers": {
        "runner": {"handlers": ["stderr"], "level": "INFO", "propagate": False},
        "uvicorn": {"handlers": ["stderr"], "level": "WARNING", "propagate": False},
    },
}


@dataclass(frozen=True, slots=True, kw_only=True)
class _AppMaker:
    """What a worker is sent. It holds no token: that stays in the environment."""

    folder: Path
    settings: ServerSettings
    is_loopback: bool

    def load(self) -> Policy:
        policy = Policy(self.folder, self.settings)
        policy.health()  # It opens the log.
        return policy

    def app(self, policy: Policy, on_start: Callable[[], None], *, parent: int | None) -> ASGIApp:
        guard = Guard(self.is_loopback, _token())
        server = PolicyServer(policy, guard, max_waiting=self.settings.max_waiting)

        @asynccontextmanager
        async def lifespan(app: object) -> AsyncIterator[None]:
            async with policy, asyncio.TaskGroup() as tasks:
                loop = asyncio.get_running_loop()
                with _handling(
                    [signal.SIGHUP],
                    lambda: loop.call_soon_threadsafe(lambda: tasks.create_task(server.reload())),
                ):
                    watching = tasks.create_task(watch())
                    on_start()
                    yield
                    watching.cancel()

        async def watch() -> None:
            while parent in (None, os.getppid()):
                server.metrics.note_dropped(policy.dropped)
                await asyncio.sleep(1)
            signal.raise_signal(signal.SIGTERM)  # The parent was killed.

        return server.app(lifespan)

    def __call__(self) -> ASGIApp:
        """Build the app, in one worker of several."""
        # Until the lifespan takes it over, and again while the worker stops.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        parent = os.getppid()
        try:
            return self.app(self.load(), lambda: None, parent=parent)
        except UserError as error:
            LOGGER.error("%s", error)
            raise SystemExit(STARTUP_FAILURE) from None


class _Workers(Multiprocess):
    on_start: Callable[[], None]

    def init_processes(self) -> None:
        super().init_processes()
        if all(each.wait_until_ready(_START_PATIENCE_S) for each in self.processes):
            self.on_start()

    def handle_hup(self) -> None:
        """Each swaps its own folder. New processes would close the callers' connections."""
        for each in self.processes:
            if each.pid:
                with suppress(ProcessLookupError):
                    os.kill(each.pid, signal.SIGHUP)


def run_server(
    folder: Path, settings: ServerSettings, on_ready: Callable[[StartedServer], None]
) -> None:
    with ExitStack() as stack:
        listener = stack.enter_context(_listener(settings.host, settings.port))
        address, port = listener.getsockname()[:2]
        maker = _AppMaker(folder=folder.absolute(), settings=settings, is_loopback=_is_own(address))
        OpenFiles().grant(2 * settings.max_waiting)  # A caller's connection, and a model's.
        policy = maker.load()
        stack.callback(policy.close)
        listening = StartedServer(
            url=f"http://{f'[{address}]' if ':' in address else address}:{port}",
            policy_version=policy.version,
            warnings=policy.health().warnings,
        )

        def on_start() -> None:
            on_ready(listening)

        if settings.workers == 1:
            server = uvicorn.Server(_config(maker.app(policy, on_start, parent=None), settings))
            # Once it has stopped, uvicorn raises the signal again, which would kill the process.
            with _handling([signal.SIGTERM, signal.SIGINT, signal.SIGHUP], lambda: None):
                server.run([listener])
            return
        policy.close()
        stack.enter_context(_shared_metrics())
        stack.enter_context(_handling(list(SIGNALS), lambda: None))
        supervisor = _Workers(_config(maker, settings), [listener])
        supervisor.on_start = on_start
        supervisor.run()
        if any(each.exitcode == STARTUP_FAILURE for each in supervisor.processes):
            raise UserError("a worker could not start: its message is above")


def _config(app: ASGIApp | _AppMaker, settings: ServerSettings) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        factory=isinstance(app, _AppMaker),
        interface="asgi3",
        workers=settings.workers,
        ws="none",
        lifespan="on",
        log_config=_LOGGING,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=_BACKLOG,
        timeout_keep_alive=_KEEP_ALIVE_S,
        timeout_graceful_shutdown=int(settings.deadline_s) + 35,
        timeout_worker_healthcheck=60,
    )


def _listener(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if _token() is None and not _is_own(str(address[0])):
            raise UserError(
                f"other machines could reach {host}, so it needs a token: set {TOKEN_VARIABLE}, "
                "and have callers send it as Authorization: Bearer"
            )
        listener = socket.create_server(address, family=family, backlog=_BACKLOG)
    except (socket.gaierror, UnicodeError):
        raise UserError(f"{host!r} is no address: give --host one of this machine's") from None
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise UserError(
            f"cannot listen on {host} port {port} ({cause}): choose another, or use --port 0"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _is_own(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback


def _token() -> str | None:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if 0 < len(token) < SHORTEST_KEY:
        raise UserError(
            f"{TOKEN_VARIABLE} could be guessed: give it {SHORTEST_KEY} characters or more"
        )
    return token or None


@contextmanager
def _handling(numbers: list[signal.Signals], handler: Callable[[], object]) -> Iterator[None]:
    """Only the main thread can have signals."""
    is_main = threading.current_thread() is threading.main_thread()
    earlier = {each: signal.signal(each, lambda *_: handler()) for each in numbers if is_main}
    try:
        yield
    finally:
        for number, was in earlier.items():
            signal.signal(number, was)


@contextmanager
def _shared_metrics() -> Iterator[None]:
    """The library reads the variable as it is imported, which each worker does afresh."""
    earlier = os.environ.get(FOLDER_VARIABLE)
    with TemporaryDirectory(prefix="runner-metrics-") as folder:
        os.environ[FOLDER_VARIABLE] = folder
        try:
            yield
        finally:
            del os.environ[FOLDER_VARIABLE]
            if earlier:
                os.environ[FOLDER_VARIABLE] = earlier
