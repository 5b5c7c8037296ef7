"""What `calibrate` says."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import astuple

from policy.calibration import margin_threshold
from runner.analysis.calibration import Calibration
from runner.analysis.chosen import ByError, ByMargin, ChosenThreshold
from runner.analysis.subject import AboutTheRun, ChoosingAndScoringSplits, FigureScope, section_of
from runner.output import figures
from runner.output.document import Section
from runner.output.tables import RoundedCell, Row
from runner.report.commands.shared import (
    Titled,
    add_tables,
    arm_name,
    how_chosen,
    keep_one,
    label_set_notes,
    scope,
    section_about,
    shorten,
    split_warnings,
    values_of,
)


@section_of.register
def section(found: Calibration, output_format: str) -> Section:
    section = section_about(*found.studies)
    tables: Titled = defaultdict(list)
    _add_measures(section, tables, found)
    _add_thresholds(section, tables, found)
    section.note(*_file_notes(found))
    if found.parts is None and output_format == "table":
        _shorten(found, section, tables)
    if found.parts and found.parts.same_cases and output_format == "table":
        for row in (row for rows in tables.values() for row in rows):
            row.pop("chosen on: accepted", None)
            row.pop("chosen on: wrong", None)
    add_tables(section, tables)
    return section


def _file_notes(found: Calibration) -> Iterator[str]:
    if found.path:
        yield (
            f"Wrote {found.path}. To use it, put it beside the study file and add this line to "
            f'the arm\'s table: thresholds_file = "{found.path.name}"'
        )
        if found.overriding:
            yield "An arm's own `threshold` overrides the file, so remove it."
    elif found.out:
        yield f"There is no threshold, so {found.out} was not written."
    elif found.any_chosen:
        yield "No file was written: --out thresholds.toml writes one for studies to load."
    elif found.parts is None:
        yield (
            "A threshold picked from this table is scored on the cases that it was picked on. "
            "--max-error and --margin choose by a rule, and --out then writes a thresholds "
            "file."
        )


def _shorten(found: Calibration, section: Section, tables: Titled) -> None:
    questions = found.about.questions
    if set(values_of("question", *tables.values())) <= set(questions):  # not the keys of picks
        keep_one(section, tables, "question", questions)
    for kept in () if found.every_threshold else ((0.5, 0.8, 0.95), (0.8,)):
        if shorten(tables, "threshold", kept):
            section.note("Some thresholds are left out: --at T shows any.")


def _add_measures(section: Section, tables: Titled, found: Calibration) -> None:
    def add(title: str, of: FigureScope, arm: str, cells: Row) -> None:
        tables[title].append(scope(of) | {"arm": arm_name(arm, of.study, found)} | cells)

    section.note(*label_set_notes(found.defaulted))
    if found.of_picks:
        section.note("These are the arms' raw picks, by threshold key. --margin chooses from them.")
    if found.unmeasured:
        measured = {each.arm for each in found.coverage} | {each.arm for each in found.thresholds}
        names = {f"{arm} on {q}" if arm in measured else arm for arm, q in found.unmeasured}
        what = found.measure or "confidence or probability"
        section.note(f"No {what} was recorded for {', '.join(sorted(names))}.")
    for row in found.coverage:
        cells = {name: getattr(row, name) for name in ("measure", "threshold", "accepted", "n")} | {
            "coverage": figures.percent(row.coverage, 1),
            "coverage 95%": figures.interval(row.coverage_low, row.coverage_high),
            "correct": row.correct,
            "accuracy": figures.percent(row.accuracy, 1),
            "accuracy 95%": figures.interval(row.ci_low, row.ci_high),
        }
        add("Coverage and accuracy at each threshold", row, row.arm, cells)
    if any(row.auto < row.accepted for row in found.coverage):
        section.note(
            "Accepted counts the threshold alone: the gate still sends some of those to review."
        )
    if any(row.cases < row.n for row in found.coverage):
        section.note("Counts are of decisions. Intervals count cases, not repeats.")
    for forecast in found.forecasts:
        names_of = ("mean", "accuracy", "calibration_error", "brier")
        cells = {"measure": forecast.measure, "n": forecast.n}
        cells |= {name: figures.rounded(getattr(forecast, name)) for name in names_of}
        add(f"Calibration, in {found.bins} bins", forecast, forecast.arm, cells)
    for noul in found.nouls:
        cells = {
            "n": noul.n,
            "auc": figures.rounded(noul.auc),
            "brier": figures.rounded(noul.brier),
            "flagged": noul.flagged,
            "precision": figures.percent(noul.precision),
            "precision 95%": figures.interval(noul.ci_low, noul.ci_high),
            "base_rate": figures.percent(noul.base_rate),
            "recall": figures.percent(noul.recall),
            "auc 95%": figures.between(noul.auc_low, noul.auc_high),
        }
        add("Yes-or-no questions", noul, noul.arm, cells)
    for band in found.reliability:
        cells = {
            "measure": band.measure,
            "bin": RoundedCell([band.low, band.high], f"{band.low:.3g}-{band.high:.3g}"),
            "n": band.n,
            "correct": band.correct,
            "mean": figures.rounded(band.mean),
            "accuracy": figures.rounded(band.accuracy),
            "accuracy 95%": figures.interval(band.ci_low, band.ci_high),
        }
        add("Reliability", band, band.arm, cells)


def _add_thresholds(section: Section, tables: Titled, found: Calibration) -> None:
    if (parts := found.parts) is None:
        return
    any_writes = any(
        getattr(c.evidence, "wrong_writes", None) is not None for c in found.thresholds
    )
    for chosen in found.thresholds:
        if isinstance(evidence := chosen.evidence, ByError):
            _add_by_error(section, tables, found.about, chosen, evidence, parts)
        else:
            row = _margin_row(chosen, evidence)
            row |= {"wrong_writes": evidence.wrong_writes} if any_writes else {}
            title = f"Thresholds at a margin of {evidence.margin:g}"
            tables[title].append(row | {"note": reason(chosen) or ""})
    by_margin = any(each.rule == "margin" for each in found.thresholds)
    if by_margin and parts.same_cases:
        section.note(
            *split_warnings(parts),
            "Chosen on all the cases, with none held out: confirm them on cases of another run.",
        )
    elif parts.same_cases:
        section.note(
            *split_warnings(parts),
            "Thresholds were tested from the highest down, all on the same cases. The bound holds, "
            "though the error beside it flatters a little.",
        )
    else:
        section.note(how_chosen(parts))
    if len(cohorts := found.about.cohorts) > 1 and found.thresholds:
        how = "clears the wrong answers of" if by_margin else "must hold in each of"
        section.note(f"A threshold {how} the cohorts {', '.join(cohorts)}: --cohort picks one.")
    for each in found.thresholds:
        if each.threshold is not None and isinstance(each.evidence, ByError):
            section.note(
                "With 95% confidence, each threshold's error on cases like these is "
                f"{each.evidence.max_error * 100:g}% or less."
            )


def _add_by_error(
    section: Section,
    tables: Titled,
    about: AboutTheRun,
    chosen: ChosenThreshold,
    seen: ByError,
    parts: ChoosingAndScoringSplits,
) -> None:
    limit, name = f"{seen.max_error * 100:g}%", "same cases" if parts.same_cases else "held out"
    where = f"{chosen.arm}, {chosen.key}" if len(about.questions) > 1 else chosen.arm
    if why := reason(chosen):
        section.note(f"{where}: {why}.")
    for each in seen.cohorts:
        low, high = astuple(each.error_interval) if each.error_interval else (None, None)
        tables[f"The widest coverage with at most {limit} wrong"].append(
            {
                "study": chosen.study,
                "question": chosen.key,
                "label_set": chosen.label_set,
                "arm": chosen.arm,
                "measure": chosen.measure,
                "threshold": chosen.threshold,
                "chosen on: accepted": figures.share(_count(each.accepted), each.cases),
                "chosen on: wrong": _count(each.wrong),
                f"{name}: accepted": figures.share(_count(each.scored_accepted), each.scored_cases),
                f"{name}: wrong": _count(each.scored_wrong),
                "error": figures.percent(each.error, 1),
                "error 95%": figures.interval(low, high, 1),
                "cohort": each.cohort,
            },
        )
        there = f"{where}, {each.cohort}" if len(seen.cohorts) > 1 else where
        if not why and low is None:
            section.note(f"{there}: it accepts no held-out case, so nothing confirms it.")
        elif low is not None and low > seen.max_error:
            section.note(f"{there}: the held-out error is clearly over {limit}. Do not use it.")
    if seen.grouped:
        section.note(
            "Copies and the cases of a group may err together, so a group counts as one case."
        )


def reason(chosen: ChosenThreshold) -> str | None:
    """Why there is no threshold, or why the rule's was overridden. It is recorded too."""
    seen = chosen.evidence
    if isinstance(seen, ByError):
        return chosen.withheld and _why_no_bound(chosen, seen)
    match chosen.withheld:
        case "no_evidence":
            return "no wrong answer and no floor: give a --floor"
        case "over_one":
            return f"the rule gives {seen.by_rule:g}, which is over 1"
        case "wrong_writes":
            counts = f"{seen.wrong_writes} against {seen.reference_writes}"
            return f"more wrong writes than {seen.reference}: {counts}"
    return (chosen.override_reason or "at or above the rule") if chosen.overridden else None


def _why_no_bound(chosen: ChosenThreshold, seen: ByError) -> str:
    limiting = (each.cases for each in seen.cohorts if each.cohort == seen.limiting_cohort)
    cases = next(limiting, seen.cases)
    if chosen.withheld == "too_few_cases":
        why = f"too few cases: it has {cases:,} to choose on, and needs about {seen.cases_needed:,}"
    elif chosen.withheld == "unfair_labels":
        why = "its labels are no fair sample, or are its own answers"
    else:
        why = f"no threshold shows so low an error on its {cases:,} cases"
    if seen.limiting_cohort:
        why = f"in the cohort {seen.limiting_cohort}, {why}"
    if seen.lowest_bound is None:
        return why
    return f"{why}. The lowest bound that these cases can show is --max-error {seen.lowest_bound:g}"


def _margin_row(chosen: ChosenThreshold, seen: ByMargin) -> Row:
    if chosen.threshold is None:
        source = "withheld"
    elif chosen.overridden:
        source = "override"
    else:
        source = "floor" if seen.by_rule == margin_threshold(None, seen.floor, 0) else "measured"
    through = "held out" if chosen.scored_on else "same cases"
    return {
        "study": chosen.study,
        "arm": chosen.arm,
        "key": chosen.key,
        "measure": chosen.measure,
        "answers": seen.answers,
        "floor": seen.floor,
        "highest_wrong": seen.highest_wrong,
        "rule": seen.by_rule,
        "threshold": chosen.threshold,
        "source": source,
        f"{through}: wrong": None if chosen.threshold is None else seen.wrong_through,
    }


def _count(cases: float | None) -> float | None:
    return cases and round(cases, 2)
