"""`runner simulate`."""

from contextlib import suppress
from typing import Any

import click

from runner.api.simulation import USUAL_PORT, Address, Simulator, simulate
from runner.cli.flags import command
from specs.model import DEFAULT_TIME_SCALE


@command(lambda: simulate, lambda: Simulator.serve)
def simulate_command(port: int = USUAL_PORT, **keywords: Any) -> None:
    """Serve the simulator for other programs, until Ctrl-C.

    It speaks every provider's format on one loopback port, and prints the variables that point
    their SDKs at it. Its answers are heuristics, not a model's. GET /stats gives its counts.

    \b
    Examples:
      runner simulate --time-scale 1
      runner simulate --latency 100 --rpm 0 --faults 0.05 --fault-kinds 429,reset
    """
    time_scale = keywords.get("time_scale", DEFAULT_TIME_SCALE)

    def announce(server: Address) -> None:
        click.echo("\n".join(f"export {name}={text}" for name, text in server.environment.items()))
        click.echo(
            f"Serving simulated answers at {server.url}, time scale {time_scale:g}. Ctrl-C stops.",
            err=True,
        )

    simulator = simulate(**keywords)
    with suppress(KeyboardInterrupt):
        simulator.serve(announce, port=port)
