"""`runner label`."""

import signal
from pathlib import Path

import click

from runner.api.labelling import DEFAULT_ARM, Labelling, label_cases
from runner.cli.options import Count, Number, format_option, store_option
from runner.cli.output import command_line, present, say


@click.command("label")
@click.argument("study", required=False)
@click.option(
    "--run", metavar="NAME", help="The run to join or go on with, or a name for a new one."
)
@click.option(
    "--arm",
    metavar="NAME",
    default=DEFAULT_ARM,
    show_default=True,
    help="The name of this person's arm.",
)
@click.option(
    "--hourly-rate",
    metavar="USD",
    type=Number(0, 1_000_000),
    help="What an hour of the person's time costs. Without it, their cost is unknown.",
)
@click.option("--cases", metavar="FILE", help="Other cases than the study's own.")
@click.option("--split", metavar="A,B", multiple=True, help="The splits to label, or all.")
@click.option(
    "--port",
    metavar="N",
    type=Count(0, 65535),
    default=0,
    help="The port on 127.0.0.1.  [default: a free one]",
)
@click.option("--no-open", is_flag=True, help="Print the page's address without opening a browser.")
@store_option
@format_option
def command(
    study: str | None,
    run: str | None,
    arm: str,
    hourly_rate: float | None,
    cases: str | None,
    split: tuple[str, ...],
    port: int,
    no_open: bool,
    store_path: Path | None,
    output_format: str,
) -> int:
    """Decide a study's cases yourself, in a local page.

    Your answers and active time become an arm of the run, beside the models'. The page shows no
    label and no model's answer. STUDY may be left out with an existing --run, or `latest`.

    \b
    Examples:
      runner label returns --run returns --hourly-rate 10
      runner label --run latest --arm second-opinion
    """
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    labelling = label_cases(
        study,
        run=run,
        arm=arm,
        hourly_rate=hourly_rate,
        cases=cases,
        split=split,
        port=port,
        open_browser=not no_open,
        store=store_path,
    )
    if labelling.result is None:
        _say_how_to_go_on(labelling)
        return 130 if labelling.interrupted else 3
    present(labelling.result, output_format)
    say(f"Run {labelling.run} has every case decided by {labelling.arm}.")
    return 0


def _say_how_to_go_on(labelling: Labelling) -> None:
    again = ["label", labelling.study, "--run", labelling.run]
    if labelling.arm != DEFAULT_ARM:
        again += ["--arm", labelling.arm]
    say(
        f"Saved: {labelling.decided:,} decided, {labelling.waiting:,} to go.",
        f"Go on with: {command_line(*again, store=labelling.store)}",
    )
