"""`Result.calibrate`: what each threshold accepts, and thresholds that a rule chooses."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import msgspec

from db.files import write_whole
from runner.analysis import calibration
from runner.analysis.calibration import Calibration
from runner.analysis.chosen import ByError, ChosenThreshold
from runner.analysis.margin import EVERY_KEY, MarginRule
from runner.analysis.subject import Subject, only, together
from runner.api.scope import SplitOptions, names, parts_in, subjects_in
from runner.api.stored import StoredRun, record
from runner.report.commands.calibration import reason
from specs.errors import UserError
from specs.files.thresholds import Thresholds, joined, thresholds_text
from specs.options import Flag, Fraction, Names, OpenFraction, Options, takes_options
from specs.safeguards import refuse_to_write_over_input, writing_output

MARGIN = 0.05


class MarginOptions(Options, frozen=True, kw_only=True):
    margin: Annotated[
        Annotated[float, msgspec.Meta(gt=0, le=1)] | None,
        Flag("Rule two: this much over the highest wrong answer.", "M", default=str(MARGIN)),
    ] = None
    floor: Annotated[
        Fraction | dict[str, Fraction], Flag("Rule two's least threshold.", "[KEY=]T")
    ] = {}
    reference: Annotated[
        str | None,
        Flag(
            "The arm whose thresholds are the floors, and whose wrong writes are the limit.", "ARM"
        ),
    ] = None
    pool: Annotated[str | list[Names], Flag("Keys that share wrong answers.", "KEY,KEY")] = []
    write_keys: Annotated[
        Names,
        Flag(
            "The keys that gate writes. They are pooled, and checked against the reference.",
            "KEY,KEY",
        ),
    ] = []
    override: Annotated[dict[str, Fraction], Flag("Replace rule two's value.", "ARM:KEY=T")] = {}
    reason: Annotated[str | None, Flag("Why an override is below the rule. It is recorded.")] = None


class CalibrateOptions(SplitOptions, frozen=True, kw_only=True):
    at: Annotated[Fraction | list[Fraction], Flag("A threshold for the coverage table.", "T")] = []
    bins: Annotated[
        Annotated[int, msgspec.Meta(ge=1, le=100)] | None,
        Flag("Also print reliability, in N equal bins."),
    ] = None
    out: Annotated[
        str | None,
        Flag("Write the chosen thresholds to a file that studies and players load.", "FILE"),
    ] = None
    max_error: Annotated[
        OpenFraction | None,
        Flag("Rule one: the widest coverage whose error is shown to be at most this."),
    ] = None


@takes_options
def calibrate(
    run: StoredRun, *, options: CalibrateOptions, by_margin: MarginOptions
) -> Calibration:
    """Show what each threshold accepts, or choose thresholds by `max_error` or by `margin`.

    `floor` is a number or a dict by key, and `override` is as in {"jev:team": 0.85}.
    """
    margin_rule = _margin_rule(run, by_margin)
    out = Path(options.out) if options.out else None
    if margin_rule and options.max_error is not None:
        raise UserError("--max-error is a rule of its own: leave out --margin and its options")
    rule = margin_rule or options.max_error
    if not rule and (out or options.choose_on or options.score_on):
        raise UserError("there is nothing to choose without a rule: give --max-error or --margin")
    at = options.at if isinstance(options.at, list) else [options.at]
    arms = names(run, "arm", options.arms)
    if arms and margin_rule and margin_rule.reference:
        arms.append(margin_rule.reference)
    with run.reading() as database:
        if out:
            refuse_to_write_over_input(out)
        subjects = subjects_in(database, run, options, arms)
        studies = [
            calibration.calibrate(
                subject,
                rule=rule,
                parts=parts_in(subject, options) if rule else None,
                measure=options.measure,
                label_set=options.label_set,
                at=at,
                bins=options.bins,
            )
            for subject in ([only(subjects)] if rule else subjects)
        ]
    found = together(studies)
    if found.is_empty:
        lacking = f"run {run.run!r} has no labelled answers with a confidence or probability"
        if options.max_error:
            lacking += " to choose on: for an arm that lists picks, use --margin"
        raise UserError(lacking)
    subject, choices = subjects[0], found.thresholds
    if out and found.any_chosen:
        text = thresholds_text(out, _file_entries(subject, choices))
        with writing_output(out):
            write_whole(out, text.encode())
    if choices:
        record(run, {"thresholds": [_stored_row(subject, each) for each in choices]})
    overriding = any(subject.arms[each.arm].spec.get("threshold") for each in choices)
    return replace(found, out=out, overriding=overriding)


def _margin_rule(run: StoredRun, options: MarginOptions) -> MarginRule | None:
    if options == MarginOptions():
        return None
    if options.write_keys and not options.reference:
        raise UserError("--write-keys needs --reference, the arm whose wrong writes are the limit")
    why = (options.reason or "").strip()
    if why and not options.override:
        raise UserError("--reason explains an --override: give one, or leave it out")
    floors = options.floor if isinstance(options.floor, dict) else {EVERY_KEY: options.floor}
    pools = [options.pool] if isinstance(options.pool, str) else options.pool
    overrides = {}
    for target, value in options.override.items():
        arm, _, key = target.rpartition(":")
        if not arm:
            raise UserError(f"--override {target} names no arm: write ARM:KEY=0.85")
        overrides[arm, key] = value
    return MarginRule(
        margin=options.margin or MARGIN,
        floors={key or EVERY_KEY: floor for key, floor in floors.items()},
        pools=[names(run, "key", each) for each in pools],
        write_keys=names(run, "key", options.write_keys),
        reference=options.reference,
        overrides=overrides,
        reason=why or None,
    )


def _model(subject: Subject, arm: str) -> str:
    return joined((subject.arms[arm].model or arm).split("+"))


def _stored_row(subject: Subject, choice: ChosenThreshold) -> dict[str, object]:
    return {
        "study": choice.study,
        "arm": choice.arm,
        "model": _model(subject, choice.arm),
        "label_set": choice.label_set,
        "threshold_key": choice.key,
        "measure": choice.measure,
        "threshold": choice.threshold,
        "rule": "override" if choice.overridden else choice.rule,
        "chosen_on": choice.chosen_on,
        "scored_on": choice.scored_on,
        "same_cases": choice.scored_on is None,
        "reason": reason(choice),
        "settings": asdict(choice.evidence),
        "recorded_at": datetime.now(UTC),
    }


def _file_entries(subject: Subject, choices: Sequence[ChosenThreshold]) -> list[Thresholds]:
    grouped: dict[tuple[str, str], list[ChosenThreshold]] = {}
    for each in choices:
        grouped.setdefault((each.arm, each.measure), []).append(each)
    entries = []
    for (arm, measure), group in grouped.items():
        seen = group[0].evidence
        setting = seen.max_error if isinstance(seen, ByError) else seen.margin
        entries.append(
            Thresholds(
                model=_model(subject, arm),
                measure=measure,
                version=subject.version(subject.arms[arm].model),
                arm=arm,
                run=subject.run,
                rule=f"{group[0].rule} {setting:g}",
                chosen_on=group[0].chosen_on,
                simulated=subject.about.simulated,
                values={each.key: each.threshold for each in group if each.threshold is not None},
                withheld={each.key: reason(each) or "" for each in group if each.threshold is None},
                overrides={each.key: reason(each) or "" for each in group if each.overridden},
            )
        )
    return entries
