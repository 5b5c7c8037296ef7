"""`runner serve`."""

from typing import Any

import click

import runner
from runner.cli.flags import command
from runner.service.http import StartedServer


@command(lambda: runner.serve, first=("port", "host", "workers"))
@click.argument("policy")
def serve_command(policy: str, **keywords: Any) -> None:
    """Serve a shipped policy over HTTP, until Ctrl-C or SIGTERM.

    POST /decide takes a case as a JSON object. /openapi.json describes every route. SIGHUP loads
    the folder again, and drops no request.

    \b
    Example:
      runner serve support --port 8000 --run live --daily-budget 20
    """

    def announce(server: StartedServer) -> None:
        click.echo(f"Serving {policy}, version {server.policy_version}, at {server.url}")
        if keywords.get("simulate"):
            click.echo("Simulated: the models' answers come from a simulator.", err=True)
        for each in server.warnings:
            click.echo(f"Warning: {each}", err=True)

    runner.serve(policy, on_ready=announce, **keywords)
