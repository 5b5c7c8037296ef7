"""`runner label`."""

import signal
from collections.abc import Mapping
from pathlib import Path

import click

from runner.api.labelling import DEFAULT_ARM, Labelling, label_cases
from runner.cli.options import Count, Number, format_option, store_option
from runner.cli.output import command_line, present, say
from runner.label.picking import WAYS, By
from specs.files.study import comma_separated


@click.command("label")
@click.argument("study", required=False)
@click.option(
    "--cases", metavar="FILE", help="The table to label, or other cases than STUDY's own."
)
@click.option("--text", metavar="COL", multiple=True, help="With no STUDY: the column to show.")
@click.option("--options", metavar="A,B", help="With no STUDY: the possible labels.")
@click.option("--output", "-o", metavar="FILE", help="Write your table with a label column.")
@click.option("--pick", metavar="N", type=Count(1), help="Only N cases. It can be raised later.")
@click.option(
    "--by",
    type=click.Choice(WAYS, case_sensitive=False),
    help="Which cases to pick. Only random ones are a fair sample.  [default: random]",
)
@click.option("--label-set", metavar="NAME", help="What to call the labels.  [default: gold]")
@click.option("--export", metavar="FILE", help="Write the picked cases, to label them elsewhere.")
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
@click.option("--id", metavar="COL", help="With no STUDY: the column of ids.")
@click.option("--instructions", metavar="TEXT", help="With no STUDY: the question to ask.")
@click.option("--multi", is_flag=True, help="With no STUDY: a case may have several labels.")
@click.option("--seed", metavar="N", type=int, default=0, help="Seeds the sample.  [default: 0]")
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
    *,
    cases: str | None,
    text: tuple[str, ...],
    options: str | None,
    output: str | None,
    pick: int | None,
    by: By | None,
    label_set: str | None,
    export: str | None,
    run: str | None,
    arm: str,
    hourly_rate: float | None,
    id: str | None,
    instructions: str | None,
    multi: bool,
    seed: int,
    split: tuple[str, ...],
    port: int,
    no_open: bool,
    store_path: Path | None,
    output_format: str,
) -> int:
    """Label cases yourself, in a local page that shows no label and no model's answer.

    Give a table, or a run whose cases need labels. With just a STUDY or its run, your answers and
    your time become an arm, to be scored beside the models.

    \b
    Examples:
      runner label --cases new.csv --text body --options billing,technical \\
          --pick 300 --output labelled.csv
      runner label --run live --pick 200
      runner label --run pilot --by suspect
      runner label returns --run returns --hourly-rate 10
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
        text=text,
        options=None if options is None else comma_separated(options),
        id=id,
        instructions=instructions,
        multi=multi,
        label_set=label_set,
        pick=pick,
        by=by,
        seed=seed,
        output=output,
        export=export,
        split=split,
        port=port,
        open_browser=not no_open,
        store=store_path,
    )
    in_store = {"store": labelling.store}
    for kept in labelling.set_aside:
        say(f"The file there was not as labelling last wrote it, so it is kept as {kept}.")
    if export:
        back = ("import", "labels", export, "--run", labelling.run)
        again = command_line(*back, "--label-set", labelling.label_set or "", **in_store)
        say(f"Wrote {export}. Fill in its labels, and then: {again}")
        return 0
    if output:
        say(f"Wrote {output}.")
    if labelling.result is None:
        flags = {"--pick": pick, "--by": by, "--seed": seed, "--output": output}
        _say_how_to_go_on(labelling, flags | {"--label-set": labelling.label_set})
        return 130 if labelling.interrupted else 3
    present(labelling.result, output_format)
    if labelling.label_set and cases and options and not labelling.result.accuracy:
        asked = ["--cases", cases, *(word for name in text for word in ("--text", name))]
        asked += ["--options", options]
        asked += [*(["--id", id] if id else []), *(["--multi"] if multi else [])]
        score = command_line("eval", *asked, "--arms", "jev", "--run", labelling.run, **in_store)
        say(
            f"Run {labelling.run} has {labelling.decided:,} cases labelled as "
            f"{labelling.label_set}.",
            f"To score a model against them: {score}",
        )
    elif labelling.label_set:
        say(
            f"Run {labelling.run} has every case that was picked labelled as {labelling.label_set}."
        )
    else:
        say(f"Run {labelling.run} has every case decided by {arm}.")
    if not (labelling.label_set or labelling.result.accuracy):
        own = command_line("label", "--run", labelling.run, "--label-set", "gold", **in_store)
        say(f"These answers are an arm, and no labels. To make labels: {own}")
    return 0


def _say_how_to_go_on(labelling: Labelling, flags: Mapping[str, object]) -> None:
    again = ["label", labelling.study, "--run", labelling.run]
    if labelling.arm != DEFAULT_ARM:
        again += ["--arm", labelling.arm]
    again += [word for flag, value in flags.items() if value for word in (flag, str(value))]
    say(
        f"Saved: {labelling.decided:,} decided, {labelling.waiting:,} to go.",
        f"Go on with: {command_line(*again, store=labelling.store)}",
    )
