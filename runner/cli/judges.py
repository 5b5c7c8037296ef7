"""`runner judges`: the arms under several label sets."""

from pathlib import Path

import click

from runner.analysis.judges import compare_judges
from runner.analysis.subject import Findings, subjects
from runner.cli import findings as shared
from runner.cli.output import reading
from specs.errors import UserError


@click.command()
@click.argument("run", required=False)
@shared.arms_option
@click.option(
    "--label-sets",
    metavar="A,B",
    multiple=True,
    callback=shared.names,
    help="These label sets.  [default: all]",
)
@shared.seed_option
@shared.scope_options
def command(
    run: str | None,
    arms: list[str],
    label_sets: list[str],
    seed: int,
    study: str | None,
    question: str | None,
    store_path: Path | None,
    output_format: str,
) -> int:
    """Score the arms of RUN under each label set, where the sets agree, and on each split.

    It gives the judges' agreement and Cohen's kappa, and says when a ranking flips or a gap is
    within the noise. RUN defaults to the newest.

    \b
    Example:
      runner judges pilot --question tier --label-sets opus,sonnet
    """
    findings = Findings()
    with reading(store_path) as database:
        found = subjects(database, run, study, arms, question)
        for subject in found:
            wide = output_format in shared.FOR_PEOPLE
            compare_judges(subject, label_sets, seed, findings, wide=wide)
    if not findings.rows:
        raise UserError(f"run {found[0].run!r} has no labelled answers: add labels or a judge arm")
    shared.print_findings(findings, output_format, found[0])
    return 0
