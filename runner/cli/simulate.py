"""`runner simulate`: the simulator, served for other programs."""

import math
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from runner.simulator.faults import FAULT_KINDS
from specs.errors import UserError
from specs.model import DEFAULT_TIME_SCALE

DEFAULT_PORT = 8787


class _Number(click.FloatRange):
    """NaN passes every comparison of a plain range."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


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
    type=_Number(0.001, 1e6),
    default=DEFAULT_TIME_SCALE,
    show_default=True,
    help="Divide latencies and multiply limits by this; 1 is real time.",
)
@click.option(
    "--latency",
    "latency_ms",
    type=_Number(0, 1e6),
    metavar="MS",
    help="Answer after this fixed real delay, in place of each model's latency.",
)
@click.option(
    "--faults",
    type=_Number(0, 1),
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
    type=_Number(0),
    metavar="N",
    help="Requests a minute for each model; 0 lifts the request and token limits.",
)
@click.option(
    "--tpm",
    type=_Number(0),
    metavar="N",
    help="Input tokens a minute for each model; 0 lifts the token limits.",
)
@click.option(
    "--models-file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Your own models and limits, in place of ./models.toml.",
)
def command(port: int, fault_kinds: str | None, **options: Any) -> int:
    """Serve the simulator for other programs, until Ctrl-C.

    It speaks every provider's format on one loopback port, and prints the variables that point
    their SDKs at it. Its answers are heuristics, not a model's. GET /stats gives its counts.

    \b
    Examples:
      runner simulate --time-scale 1
      runner simulate --latency 100 --rpm 0 --faults 0.05 --fault-kinds 429,reset
    """
    from runner.simulator.server import run_server
    from runner.simulator.service import Service

    kinds = (fault_kinds or "").lower().replace(",", " ").split()
    if kinds and not options["faults"]:
        raise UserError("--fault-kinds needs a share of attempts to fail: add --faults 0.05")
    service = Service(fault_kinds=kinds or FAULT_KINDS, any_model=False, **options)
    try:
        with suppress(KeyboardInterrupt):
            run_server(service, port, lambda url: _announce(url, options["time_scale"]))
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise UserError(
            f"cannot listen on port {port} ({cause}): choose another, or use --port 0"
        ) from None
    return 0


def _announce(url: str, time_scale: float) -> None:
    variables = {
        "TYPESAFE_BASE_URL": url,
        "TYPESAFE_API_KEY": "simulated",
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "simulated",
        "OPENAI_BASE_URL": f"{url}/v1",
        "OPENAI_API_KEY": "simulated",
        "CLOUDFLARE_BASE_URL": f"{url}/client/v4",
        "CLOUDFLARE_ACCOUNT_ID": "simulated",
        "CLOUDFLARE_API_TOKEN": "simulated",
    }
    click.echo("\n".join(f"export {name}={value}" for name, value in variables.items()))
    click.echo(
        f"Serving simulated answers at {url}, time scale {time_scale:g}. Ctrl-C stops.", err=True
    )
