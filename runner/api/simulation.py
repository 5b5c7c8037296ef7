"""`simulate`: the simulator, served for other programs."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Annotated

from msgspec.structs import replace

from runner.simulator import launch
from runner.simulator.launch import SimulatorOptions
from specs.errors import UserError
from specs.lists import listed
from specs.options import Flag, Port, takes_options

USUAL_PORT = 8787
"""The command's port. From Python, the default is a free port."""


@dataclass(frozen=True)
class Address:
    url: str

    @property
    def environment(self) -> dict[str, str]:
        """The variables that point each provider's SDK here."""
        return {
            "TYPESAFE_BASE_URL": self.url,
            "TYPESAFE_API_KEY": "simulated",
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": "simulated",
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": "simulated",
            "CLOUDFLARE_BASE_URL": f"{self.url}/client/v4",
            "CLOUDFLARE_ACCOUNT_ID": "simulated",
            "CLOUDFLARE_API_TOKEN": "simulated",
        }


class Simulator:
    """In a `with` block it serves from a process of its own, on a free port."""

    def __init__(self, options: SimulatorOptions) -> None:
        self._options = options
        self._running = ExitStack()

    def __enter__(self) -> Address:
        return Address(self._running.enter_context(launch.serve(self._options)))

    def __exit__(self, *details: object) -> None:
        self._running.close()

    @takes_options
    def serve(
        self,
        on_ready: Callable[[Address], None],
        *,
        port: Annotated[
            Port, Flag("The port on 127.0.0.1; 0 takes a free one.", default=str(USUAL_PORT))
        ] = 0,
    ) -> None:
        """Serve from this process, until Ctrl-C or SIGTERM. Port 0 takes a free one."""
        from runner.simulator.server import run_server
        from runner.simulator.service import Service

        service = Service(self._options)
        try:
            run_server(service, port, lambda url: on_ready(Address(url)))
        except BrokenPipeError:
            raise
        except OSError as error:
            cause = os.strerror(error.errno or 0).lower()
            raise UserError(
                f"cannot listen on port {port} ({cause}): choose another, or use --port 0"
            ) from None


@takes_options
def simulate(*, options: SimulatorOptions) -> Simulator:
    """A loopback server in every provider's format: `with runner.simulate() as server:`.

    `latency` is in milliseconds.
    """
    kinds = " ".join(listed(options.fault_kinds)).lower().replace(",", " ").split()
    if kinds and not options.faults:
        raise UserError("--fault-kinds needs a share of attempts to fail: add --faults 0.05")
    return Simulator(replace(options, fault_kinds=kinds, any_model=False))
