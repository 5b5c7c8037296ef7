"""`runner simulate`."""

from contextlib import suppress
from pathlib import Path

import click

from runner.api.simulation import Address, simulate
from runner.cli.options import Number
from runner.simulator.faults import FAULT_KINDS
from specs.model import DEFAULT_TIME_SCALE

DEFAULT_PORT = 8787


@click.command("simulate")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    default=DEFAULT_PORT,
    show_default=True,
    help="The port on 127.0.0.1; 0 takes a free one.",
)
@click.option(
    "--time-scale",
    type=Number(0.001, 1e6),
    default=DEFAULT_TIME_SCALE,
    show_default=True,
    help="Divide latencies and multiply limits by this; 1 is real time.",
)
@click.option(
    "--latency",
    type=Number(0, 1e6),
    metavar="MS",
    help="Answer after this fixed real delay, in place of each model's latency.",
)
@click.option(
    "--faults",
    type=Number(0, 1),
    default=0.0,
    metavar="SHARE",
    help="The share of attempts that fail, such as 0.05.",
)
@click.option(
    "--fault-kinds",
    metavar="A,B",
    help=f"Limit the faults to some of: {', '.join(FAULT_KINDS)}.",
)
@click.option("--seed", type=int, default=0, help="Decides which attempts fail, and no answer.")
@click.option(
    "--rpm",
    type=Number(0),
    metavar="N",
    help="Requests a minute for each model; 0 lifts the request and token limits.",
)
@click.option(
    "--tpm",
    type=Number(0),
    metavar="N",
    help="Input tokens a minute for each model; 0 lifts the token limits.",
)
@click.option(
    "--models-file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Your own models and limits, in place of ./models.toml.",
)
def command(
    port: int,
    time_scale: float,
    latency: float | None,
    faults: float,
    fault_kinds: str | None,
    seed: int,
    rpm: float | None,
    tpm: float | None,
    models_file: Path | None,
) -> int:
    """Serve the simulator for other programs, until Ctrl-C.

    It speaks every provider's format on one loopback port, and prints the variables that point
    their SDKs at it. Its answers are heuristics, not a model's. GET /stats gives its counts.

    \b
    Examples:
      runner simulate --time-scale 1
      runner simulate --latency 100 --rpm 0 --faults 0.05 --fault-kinds 429,reset
    """

    def announce(server: Address) -> None:
        click.echo("\n".join(f"export {name}={text}" for name, text in server.environment.items()))
        click.echo(
            f"Serving simulated answers at {server.url}, time scale {time_scale:g}. Ctrl-C stops.",
            err=True,
        )

    simulator = simulate(
        time_scale=time_scale,
        latency=latency,
        faults=faults,
        fault_kinds=fault_kinds or (),
        seed=seed,
        rpm=rpm,
        tpm=tpm,
        models_file=models_file,
    )
    with suppress(KeyboardInterrupt):
        simulator.serve(announce, port=port)
    return 0
