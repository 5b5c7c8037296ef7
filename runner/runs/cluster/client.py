"""Connects to a Dask cluster, or starts a local one on loopback."""

import logging
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from multiprocessing import resource_tracker
from typing import Any

from runner.version import VERSION
from specs.errors import UserError
from specs.extras import require

CONNECT_S = 10
_DIRECT_S = 2
_CONFIG = {
    "distributed.worker.daemon": True,
    "distributed.admin.tick.interval": "1s",
    "distributed.worker.profile.enabled": False,
    # A shard's memory is bounded, and a pause or restart would lose its calls in flight.
    "distributed.worker.memory.pause": False,
    "distributed.worker.memory.terminate": False,
    "distributed.admin.system-monitor.gil.enabled": False,
}


@contextmanager
def connect(workers: int | None, scheduler: str | None) -> Iterator[Any]:
    distributed = require("distributed", "cluster")
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    with ExitStack() as stack:
        if scheduler:
            try:
                client = distributed.Client(scheduler, timeout=CONNECT_S, set_as_default=False)
                stack.enter_context(client)
                client.wait_for_workers(1, timeout=CONNECT_S)
                versions = set(client.run(_version).values())
            except Exception as error:
                raise UserError(
                    f"cannot use the cluster at {scheduler} ({error}): it needs a running worker "
                    "with decision-runner installed"
                ) from error
            if versions != {VERSION}:
                raise UserError(f"install decision-runner {VERSION} on every worker of the cluster")
        else:
            stack.enter_context(require("dask", "cluster").config.set(_CONFIG))
            with _deaf_children():
                cluster = distributed.LocalCluster(
                    n_workers=workers,
                    threads_per_worker=1,
                    host="127.0.0.1",
                    # Even with no dashboard there is a status page, by default on every interface.
                    dashboard_address="127.0.0.1:0",
                    scheduler_kwargs={"dashboard": False},
                    silence_logs=logging.CRITICAL,
                    memory_limit=0,
                )
                stack.enter_context(cluster)
            client = stack.enter_context(distributed.Client(cluster, set_as_default=False))
        yield client


@asynccontextmanager
async def direct_line(
    client: Any, address: str | None
) -> AsyncIterator[Callable[..., Awaitable[Any]] | None]:
    """Sends requests straight to a worker, at a fraction of the cost of the scheduler's relay.

    None where only the scheduler can reach that worker.
    """
    core = require("distributed.core", "cluster")
    try:
        comm = await core.connect(address, timeout=_DIRECT_S, **client.connection_args)
    except OSError:
        yield None
        return
    comm.allow_offload = False  # What is sent is bytes already, so it need not be sized up.
    try:
        yield lambda request, sent, **more: core.send_recv(comm, op=request, sent=sent, **more)
    finally:
        comm.abort()


@contextmanager
def _deaf_children() -> Iterator[None]:
    """A signal to the process group is for the coordinator, which winds its workers down.

    Dask's threads inherit this mask, and so do the workers that they start, now or later.
    """
    resource_tracker.ensure_running()  # Starting it would undo the mask.
    before = signal.pthread_sigmask(
        signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
    )
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _version() -> str:
    return VERSION
