"""`runner apply`."""

from typing import Unpack

import click

from runner.api.applying import ApplyOptions, apply
from runner.cli.ending import finish
from runner.cli.options import Share, run_options, thresholds_typed
from specs.errors import UserError
from specs.files.study import comma_separated


@click.command()
@click.argument("policy", required=False)
@click.option(
    "--cases",
    metavar="FILE",
    required=True,
    help="The rows: CSV, TSV, JSON, JSONL, Parquet or xlsx.",
)
@click.option(
    "--output",
    "-o",
    metavar="FILE",
    help="Your table with the answers beside it, in any of those formats.",
)
@click.option(
    "--review-output", metavar="FILE", help="Also write just the rows that need a person."
)
@click.option(
    "--text", metavar="COL", multiple=True, help="The column to read.  [default: the policy's]"
)
@click.option(
    "--options", "typed_options", metavar="A,B", help="With no POLICY: the possible answers."
)
@click.option(
    "--arms",
    metavar="ARM",
    multiple=True,
    help="With no shipped POLICY: one arm, or a policy of arms.",
)
@click.option(
    "--match",
    metavar="ARM",
    help="Agree with this expensive arm, while asking it as little as possible.",
)
@click.option(
    "--agreement",
    type=Share(1e-6, 1 - 1e-9),
    help="With --match: the share of rows.  [default: 0.95]",
)
@click.option(
    "--risk",
    type=Share(1e-9, 0.5),
    help="With --match: the chance of falling short.  [default: 0.05]",
)
@click.option("--id", metavar="COL", help="The column of ids.  [default: id, else a number]")
@click.option("--instructions", metavar="TEXT", help="With no POLICY: the question to ask.")
@click.option("--multi", is_flag=True, help="With no POLICY: any number of the options may apply.")
@click.option(
    "--review", metavar="LABEL", multiple=True, help="An option that means: send it to a person."
)
@click.option(
    "--threshold",
    "typed_thresholds",
    metavar="[KEY=]VALUE",
    multiple=True,
    help="Answers under it go to review.",
)
@click.option("--measure", metavar="NAME", help="What thresholds gate, such as probability.")
@click.option("--train", metavar="FILE", help="Training cases, for keywords and classifier.")
@click.option("--label", metavar="COL", help="The training cases' column of right answers.")
@click.option(
    "--seed", metavar="N", type=int, help="Seeds the rows that --match audits.  [default: 0]"
)
@click.option(
    "--allow-simulated", is_flag=True, help="Use for real a policy that a simulated run measured."
)
@click.option("--encoding", metavar="NAME", help="The file's encoding, if not detected.")
@click.option("--sheet", metavar="NAME", help="The workbook's sheet, if not detected.")
@run_options
def command(
    policy: str | None,
    cases: str,
    typed_options: str | None,
    typed_thresholds: tuple[str, ...],
    dry_run: bool,
    output_format: str,
    **options: Unpack[ApplyOptions],
) -> int:
    """Decide rows that have no labels, and write your table with the answers beside it.

    POLICY is a folder from `runner ship`, or a study. With none, give --text, --options and --arms.
    Rows with the same text are paid for once.

    \b
    Examples:
      runner apply support-policy --cases new.csv --output decided.csv
      runner apply --cases new.csv --text body --options billing,technical \\
          --arms jev --match haiku --agreement 0.95 --output decided.csv
    """
    if not (options.get("output") or options.get("review_output") or dry_run):
        raise UserError("name the file to write, as in --output decided.csv")
    if typed_options is not None:
        options["options"] = comma_separated(typed_options)
    options["threshold"], options["thresholds"] = thresholds_typed(typed_thresholds)
    return finish(apply(policy, cases=cases, dry_run=dry_run, **options), output_format)
