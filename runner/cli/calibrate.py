"""`runner calibrate`: thresholds from recorded answers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from db.store import Store
from runner.analysis import coverage
from runner.analysis.answers import read_answers
from runner.analysis.chosen import Chosen, file_entries, record
from runner.analysis.error_bound import choose_by_error
from runner.analysis.margin import EVERY_KEY, MARGIN, MarginRule, choose_by_margin
from runner.analysis.subject import Findings, Subject, parts_of, subjects
from runner.cli import findings as shared
from runner.cli.options import Count, Number
from runner.cli.output import reading
from specs.errors import UserError
from specs.files.study import comma_separated
from specs.files.thresholds import write_thresholds

_FRACTION = Number(0, 1)
_MARGIN_OPTIONS = ("floor", "pool", "write_keys", "reference", "override", "reason")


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
@click.option("--floor", metavar="[KEY=]T", multiple=True, help="Rule two's least threshold.")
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
    callback=shared.names,
    help="The keys that gate writes. They are pooled, and checked against the reference.",
)
@click.option("--override", metavar="ARM:KEY=T", multiple=True, help="Replace rule two's value.")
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
    run: str | None, store_path: Path | None, output_format: str, out: Path | None, **options: Any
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
    rule = _margin_rule(options)
    has_rule = rule is not None or options["max_error"] is not None
    if not has_rule and (out or options["choose_on"] or options["score_on"]):
        raise UserError("there is nothing to choose without a rule: give --max-error or --margin")
    findings, arms = Findings(), options["arms"]
    if arms and rule and rule.reference:
        arms = [*arms, rule.reference]
    with reading(store_path) as database:
        found = subjects(database, run, options["study"], arms, options["question"])
        if len(found) > 1 and (out or rule):
            studies = ", ".join(each.study for each in found)
            raise UserError(f"the run has several studies: name one of {studies} with --study")
        choices = [each for subject in found for each in _study(subject, rule, options, findings)]
    if not findings.rows:
        raise UserError(
            f"run {found[0].run!r} has no labelled answers with a confidence or probability"
            + " to choose on: for an arm that lists picks, use --margin"
            * bool(options["max_error"])
        )
    is_empty = all(each.threshold is None for each in choices)
    if out and is_empty:
        findings.note(f"There is no threshold, so {out} was not written.")
    elif out:
        write_thresholds(out, file_entries(choices))
        findings.note(
            f"Wrote {out}. To use it, put it beside the study file and add this line to the arm's "
            f'table: thresholds_file = "{out.name}"'
        )
        if any(each.subject.arms[each.arm].spec.get("threshold") for each in choices):
            findings.note("An arm's own `threshold` overrides the file, so remove it.")
    elif not is_empty:
        findings.note("No file was written: --out thresholds.toml writes one for studies to load.")
    elif not has_rule:
        findings.note(
            "A threshold picked from this table is scored on the cases that it was picked on. "
            "--max-error and --margin choose by a rule, and --out then writes a thresholds file."
        )
        if output_format == "table":
            _shorten(findings, found[0], options)
    if choices:
        record(Store(store_path, create=False), choices)
    shared.print_findings(findings, output_format, found[0])
    return int(bool(out) and is_empty)


def _shorten(findings: Findings, subject: Subject, options: dict[str, Any]) -> None:
    shown = {row["question"] for rows in findings.rows.values() for row in rows}
    if shown <= subject.questions.keys():  # and not the keys of picks
        shared.shorten(findings, "question", subject.questions)
    for kept in () if options["at"] else ((0.5, 0.8, 0.95), (0.8,)):
        findings.shorten("threshold", kept, "Some thresholds are left out: --at T shows any.")


def _study(
    subject: Subject, rule: MarginRule | None, options: dict[str, Any], findings: Findings
) -> list[Chosen]:
    measure, max_error, bins = options["measure"], options["max_error"], options["bins"]
    parts = None
    if rule or max_error:
        parts = parts_of(subject, options["choose_on"], options["score_on"], options["seed"])
        if rule and parts.seed is not None:
            findings.notes += parts.warnings()
            parts = None
    answers = read_answers(
        subject, findings, label_set=options["label_set"], measures=[measure], parts=parts
    )
    describes = not (rule or max_error)
    prints_measures = describes or options["at"] or bins
    has_picks = (
        prints_measures and not max_error and coverage.gate_picks(answers, measure, findings)
    )
    needs_measure = not has_picks and (prints_measures or max_error)
    if needs_measure and not coverage.gate_answers(answers, measure, findings):
        coverage.add_noul_scores(subject, findings)
        return []
    if describes or options["at"]:
        coverage.add_coverage(subject, options["at"], findings)
    if describes or bins:
        coverage.add_calibration(subject, bins or coverage.BINS, findings)
        coverage.add_noul_scores(subject, findings)
    if bins:
        coverage.add_reliability(subject, bins, findings)
    if rule:
        return choose_by_margin(answers, measure, parts, rule, findings)
    return choose_by_error(subject, parts, max_error, findings) if parts else []


def _margin_rule(options: dict[str, Any]) -> MarginRule | None:
    if options["margin"] is None and not any(options[name] for name in _MARGIN_OPTIONS):
        return None
    if options["max_error"] is not None:
        raise UserError("--max-error is a rule of its own: leave out --margin and its options")
    if options["write_keys"] and not options["reference"]:
        raise UserError("--write-keys needs --reference, the arm whose wrong writes are the limit")
    reason = (options["reason"] or "").strip()
    if reason and not options["override"]:
        raise UserError("--reason explains an --override: give one, or leave it out")
    floors = (text if "=" in text else f"{EVERY_KEY}={text}" for text in options["floor"])
    overrides = {}
    for target, value in _numbers(options["override"], "--override", "ARM:KEY=0.85").items():
        arm, _, key = target.rpartition(":")
        if not arm:
            raise UserError(f"--override {target} names no arm: write ARM:KEY=0.85")
        overrides[arm, key] = value
    return MarginRule(
        margin=options["margin"] or MARGIN,
        floors=_numbers(list(floors), "--floor", "0.8 or KEY=0.8"),
        pools=[comma_separated(text) for text in options["pool"]],
        write_keys=options["write_keys"],
        reference=options["reference"],
        overrides=overrides,
        reason=reason or None,
    )


def _numbers(texts: Sequence[str], option: str, form: str) -> dict[str, float]:
    numbers = {}
    for name, value in (shared.pair(text, option, form) for text in texts):
        try:
            numbers[name] = _FRACTION.convert(value, None, None)
        except click.BadParameter:
            raise UserError(f"{option} needs a number from 0 to 1, not {value!r}") from None
    return numbers
