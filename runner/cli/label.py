"""`runner label`."""

import signal
from collections.abc import Mapping
from typing import Any

import click

from runner.api.labelling import Labelling, label_cases
from runner.cli.flags import command, format_option
from runner.cli.output import present, say
from runner.output.commands import command_line

_OF_THE_TABLE = ("cases", "text", "id", "instructions", "encoding", "sheet")
_OF_THE_SITTING = ("arm", "pick", "by", "seed", "output")


@command(lambda: label_cases)
@click.argument("study", required=False)
@format_option
def label_command(study: str | None, output_format: str, **keywords: Any) -> int:
    """Label cases yourself, in a local page that shows no label and no model's answer.

    Give a table, or a run whose cases need labels. With just a STUDY or its run, your answers and
    your time become an arm, to be scored beside the models.

    \b
    Examples:
      runner label --cases new.csv --text body --options billing,technical \\
          --pick 300 --output labelled.csv
      runner label --run live --pick 200
      runner label --run monday --by review --output final.csv
      runner label --run pilot --by suspect
      runner label returns --run returns --hourly-rate 10
    """
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    labelling = label_cases(study, **keywords)
    for kept in labelling.set_aside:
        say(f"The file there was not as labelling last wrote it, so it is kept as {kept}.")
    if export := keywords.get("export"):
        back = _in_the_run(labelling, "import", "labels", export, label_set=labelling.label_set)
        say(f"Wrote {export}. Fill in its labels, and then: {back}")
        return 0
    if output := keywords.get("output"):
        say(f"Wrote {output}.")
    if labelling.result is None:
        same = {name: keywords.get(name) for name in _OF_THE_SITTING}
        again = _in_the_run(
            labelling, "label", labelling.study, **same, label_set=labelling.label_set
        )
        say(
            f"Saved: {labelling.decided:,} decided, {labelling.waiting:,} to go.",
            f"Go on with: {again}",
        )
        return 130 if labelling.interrupted else 3
    present(labelling.result, output_format)
    say(*_what_was_made(labelling, keywords, is_scored=bool(labelling.result.accuracy)))
    return 0


def _what_was_made(labelling: Labelling, typed: Mapping[str, Any], *, is_scored: bool) -> list[str]:
    has, label_set = f"Run {labelling.run} has", labelling.label_set
    if label_set is None:
        own = _in_the_run(labelling, "label", label_set="gold")
        advice = (
            [] if is_scored else [f"These answers are an arm, and no labels. To make labels: {own}"]
        )
        return [f"{has} every case decided by {labelling.arm}.", *advice]
    if typed.get("by") == "review":
        return [f"{has} no row waiting for review."]
    if is_scored or not {"cases", "options"} <= typed.keys():
        return [f"{has} every case that was picked labelled as {label_set}."]
    table = {name: typed.get(name) for name in _OF_THE_TABLE}
    options = ",".join(f'"{name}"' if "," in name else name for name in typed["options"])
    multi = ["--multi"] if typed.get("multi") else []
    score = _in_the_run(labelling, "eval", *multi, **table, options=options, arms="jev")
    return [
        f"{has} {labelling.decided:,} cases labelled as {label_set}.",
        f"To score a model against them: {score}",
    ]


def _in_the_run(labelling: Labelling, *words: str, **keywords: Any) -> str:
    """A command on the run, with a flag for each keyword that is set."""
    flags = ["--run", labelling.run]
    for name, given in keywords.items():
        for value in filter(None, given if isinstance(given, list) else [given]):
            flags += [f"--{name.replace('_', '-')}", str(value)]
    return command_line(*words, *flags, store=labelling.store)
