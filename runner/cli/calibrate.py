"""`runner calibrate`: thresholds from recorded answers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

import click

from runner.api.calibration import MARGIN, CalibrateOptions
from runner.api.result import open_run
from runner.cli import analysis as shared
from runner.cli.options import Count, Number
from runner.cli.output import present
from specs.errors import UserError

_FRACTION = Number(0, 1)


@click.command()
@click.argument("run", required=False)
@shared.arms_option
@click.option(
    "--measure",
    metavar="NAME",
    help="confidence, probability, lowest_confidence, lowest_probability or an arm's own.  "
    "[default: what each arm's gate compares]",
)
@click.option(
    "--at", type=_FRACTION, metavar="T", multiple=True, help="A threshold for the coverage table."
)
@click.option(
    "--bins", type=Count(1, 100), metavar="N", help="Also print reliability, in N equal bins."
)
@click.option(
    "--max-error",
    type=Number(0, 1, min_open=True, max_open=True),
    metavar="SHARE",
    help="Rule one: the widest coverage whose error is shown to be at most this.",
)
@click.option(
    "--margin",
    type=Number(0, 1, min_open=True),
    metavar="M",
    help=f"Rule two: this much over the highest wrong answer.  [default: {MARGIN}]",
)
@click.option(
    "--floor", "floors", metavar="[KEY=]T", multiple=True, help="Rule two's least threshold."
)
@click.option(
    "--reference",
    metavar="ARM",
    help="The arm whose thresholds are the floors, and whose wrong writes are the limit.",
)
@click.option("--pool", metavar="KEY,KEY", multiple=True, help="Keys that share wrong answers.")
@click.option(
    "--write-keys",
    metavar="KEY,KEY",
    multiple=True,
    help="The keys that gate writes. They are pooled, and checked against the reference.",
)
@click.option(
    "--override", "overrides", metavar="ARM:KEY=T", multiple=True, help="Replace rule two's value."
)
@click.option("--reason", metavar="TEXT", help="Why an override is below the rule. It is recorded.")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Write the chosen thresholds to a file that studies and players load.",
)
@shared.split_options
@shared.label_set_option
@shared.scope_options
def command(
    run: str | None,
    floors: Sequence[str],
    overrides: Sequence[str],
    store_path: Path | None,
    output_format: str,
    **options: Unpack[CalibrateOptions],
) -> int:
    """Show what each threshold accepts in RUN, or choose thresholds by a rule.

    It makes no calls. RUN defaults to the newest. With a rule, --out writes the thresholds to a
    file, which a study's arm loads as thresholds_file. The exit status is then 1 if the rule gave
    no threshold at all.

    \b
    Examples:
      runner calibrate pilot
      runner calibrate pilot --max-error 0.05 --out thresholds.toml
      runner calibrate pilot --margin 0.05 --floor 0.8
    """
    keyed = [text if "=" in text else f"*={text}" for text in floors]
    options["floor"] = _numbers(keyed, "--floor", "0.8 or KEY=0.8")
    options["override"] = _numbers(overrides, "--override", "ARM:KEY=0.85")
    found = open_run(run, store=store_path).calibrate(**options)
    present(found, output_format)
    return 1 if options.get("out") and found.path is None else 0


def _numbers(texts: Sequence[str], option: str, form: str) -> dict[str, float]:
    numbers = {}
    for name, value in (shared.pair(text, option, form) for text in texts):
        try:
            numbers[name] = _FRACTION.convert(value, None, None)
        except click.BadParameter:
            raise UserError(f"{option} needs a number from 0 to 1, not {value!r}") from None
    return numbers
