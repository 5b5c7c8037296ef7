"""What `compare` says."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from runner.analysis.comparison import Change, Comparison, Flip
from runner.analysis.factors import Factor, Factors
from runner.analysis.subject import section_of
from runner.output import figures
from runner.output.document import Section, counted
from runner.output.junit import Check
from runner.output.tables import RoundedCell, Row
from runner.report.commands.shared import Titled, add_tables, scope, section_about

_FACTORS = ("model", "served_version", "questions", "state", "policy", "cases")


@section_of.register
def section(found: Comparison, output_format: str) -> Section:
    section = section_about(*found.studies)
    section.note(*_factor_notes(found))
    tables: Titled = defaultdict(list)
    in_rounds = len({each.run for each in found.factors}) > 1
    if in_rounds:
        tables[f"Rounds, each against {found.run}"] = list(map(_round, found.changes))
    for each in found.factors:
        later = {"run": each.run} if in_rounds else {}
        cells = {name.replace("_", " "): _factor(getattr(each, name)) for name in _FACTORS}
        tables["What varied"].append(later | {"study": each.study, "arm": each.arm} | cells)
    if not in_rounds:
        title = f"Paired result: A is {found.run}, and B is {found.factors[0].run}"
        tables[title] = list(map(_result, found.changes))
        tables["Cases that flipped"] = list(map(_flip, found.flips))
        if (total := sum(each.broke + each.fixed for each in found.changes)) > len(found.flips):
            section.note(
                f"{len(found.flips):,} of {total:,} flips are listed: --flips {total} lists "
                "them all."
            )
    add_tables(section, tables)
    section.note(*_notes(found))
    if found.gates and found.passed:
        section.note(f"No regression found. {_what_is_ruled_out(found.changes)}")
    elif found.gates:
        section.note(f"Regression: {'; '.join(_regressions(found))}.")
    return section


def checks(found: Comparison) -> list[Check]:
    checks = [
        Check(group="compare", name=f"has {what}", outcome="error", detail=f"{run} lacks it")
        for run, what in found.lacking
    ]
    for each in found.changes:
        a, b = (figures.percent(share).text for share in (each.a, each.b))
        where = f"{each.question}, {each.label_set}, {each.split}, {each.cohort}"
        checks.append(
            Check(
                group=f"{each.study}.{each.arm}",
                name=f"no regression ({where})",
                outcome="failure" if each in found.regressions else "passed",
                detail=f"{a} to {b} on {each.matched:,} cases: {each.broke:,} broke, "
                f"{each.fixed:,} were fixed, and {each.only_in_a:,} are missing",
            )
        )
    return checks


def _notes(found: Comparison) -> Iterator[str]:
    changes = found.changes
    for change in (each for each in changes if each.a_failed or each.b_failed):
        yield (
            f"Warning: {_name_of(change, changes)} gave no answer for {change.a_failed:,.0f} cases "
            f"in {found.run} and {change.b_failed:,.0f} in {change.run}, which count as wrong."
        )
    if not all(each.same_repeats for each in found.factors):
        yield "The runs differ in repeats. Flips use those that both have, and the test all."
    if any(change.only_in_a or change.only_in_b for change in changes):
        yield "Cases that only one run decided are counted, and left out of the result."
    if len(changes) > 1:
        yield f"Better and worse are corrected for there being {len(changes)} comparisons."
    if found.wordings > 1:
        yield (
            f"This store has tried {counted(found.wordings, 'wording')} on these cases. The best "
            "of several scores higher than it will on new cases, so confirm it on others."
        )
    if found.lacking:
        lacks = "; ".join(f"{run} lacks {what}" for run, what in found.lacking)
        yield f"Not compared, because {lacks}."


def _regressions(found: Comparison) -> Iterator[str]:
    yield from (f"{run} lacks {what}" for run, what in found.lacking)
    for change in found.regressions:
        name = _name_of(change, found.changes)
        if change.only_in_a:
            yield f"{name} lacks {change.only_in_a:,} of the first run's cases"
        else:
            yield (
                f"{name} fell by {-(change.change or 0) * 100:.3g} points: it broke "
                f"{change.broke:,} cases and fixed {change.fixed:,}"
            )


def _what_is_ruled_out(changes: Sequence[Change]) -> str:
    lowest = min((each.ci_low for each in changes if each.ci_low is not None), default=-1)
    if lowest >= 0:
        return "These cases rule out any fall."
    return (
        f"These cases rule out a fall of more than {-lowest * 100:.1f} points, and cannot rule "
        "out a smaller one."
    )


def _name_of(change: Change, every: Sequence[Change]) -> str:
    keys = ("run", "study", "question", "label_set", "split", "cohort")
    where = [getattr(change, key) for key in keys if len({getattr(e, key) for e in every}) > 1]
    return f"{change.arm} ({', '.join(where)})" if where else change.arm


def _round(change: Change) -> Row:
    return {
        "run": change.run,
        **scope(change),
        "arm": change.arm,
        "matched": change.matched,
        "first": figures.percent(change.a, 1),
        "accuracy": figures.percent(change.b, 1),
        "change": figures.points(change.change),
        "95%": figures.points_interval(change.ci_low, change.ci_high),
        "p_holm": figures.p_value(change.p_holm),
        "it is": _in_a_word(change),
    }


def _factor_notes(found: Comparison) -> Iterator[str]:
    is_simulated = {each.run: each.simulated for each in found.studies}
    for each in found.factors:
        varied = _varied(each)
        if is_simulated[found.run] != is_simulated[each.run]:
            real, simulated = sorted((found.run, each.run), key=is_simulated.__getitem__)
            yield (
                f"Warning: {simulated} is simulated and {real} is not, so a difference says "
                "nothing about the model."
            )
            varied.append("whether it was simulated")
        if len(varied) > 1:
            yield (
                f"Warning: more than one thing varied for {each.arm} ({', '.join(varied)}), so "
                "a difference cannot be put down to any one of them."
            )
        if each.relabelled:
            yield "Some labels differ between the runs. Each run is scored on its own."
    compared = {name for each in found.factors for name in (each.arm, *each.arm.split(":"))}
    for arm in (arm for study in found.studies for arm in study.saw_truth if arm in compared):
        yield f"{arm} saw the truth, so its score is a what-if."


def _varied(factors: Factors) -> list[str]:
    """A new model and its version count as one."""
    names = [name for name in _FACTORS if getattr(factors, name).status == "varied"]
    if "model" in names and "served_version" in names:
        names.remove("served_version")
    return [name.replace("_", " ") for name in names]


def _factor(factor: Factor) -> str:
    is_named = factor.status == "varied" and factor.before
    return f"{factor.before} to {factor.after}" if is_named else factor.status


def _in_a_word(change: Change) -> RoundedCell | str | None:
    if change.change is None:
        return None
    if change.is_clear:
        word = "better" if change.change > 0 else "worse"
        return (
            RoundedCell(word, f"{word}, perhaps by failures")
            if change.failures_may_explain
            else word
        )
    return "within the noise" if change.fixed or change.broke or change.change else "the same"


def _result(change: Change) -> Row:
    points = "-" if change.change is None else f"{change.change * 100:+.3g} pts"
    return scope(change) | {
        "arm": change.arm,
        "matched": change.matched,
        "A": figures.percent(change.a, 1),
        "B": figures.percent(change.b, 1),
        "change": RoundedCell(change.change, points),
        "broke": change.broke,
        "fixed": change.fixed,
        "p_value": figures.p_value(change.p_value),
        "B is": _in_a_word(change),
        "only_in_a": change.only_in_a,
        "only_in_b": change.only_in_b,
        "change 95%": figures.points_interval(change.ci_low, change.ci_high),
    }


def _flip(flip: Flip) -> Row:
    is_relabelled = flip.a_label != flip.b_label
    return scope(flip) | {
        "arm": flip.arm,
        "case_id": flip.case_id,
        "flip": "fixed" if flip.b_right > flip.a_right else "broke",
        "label": f"{flip.a_label} to {flip.b_label}" if is_relabelled else flip.a_label,
        "A": _flipped_answer(flip.a_right, flip.a_label, flip.a_answer),
        "B": _flipped_answer(flip.b_right, flip.b_label, flip.b_answer),
    }


def _flipped_answer(right: float, label: str, wrong: str | None) -> str | None:
    if 0 < right < 1:
        return f"{wrong or 'no answer'} ({1 - right:.0%} wrong)"
    return label if right else wrong
