"""What `judges` says."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from runner.analysis.judges import AGREED, Agreement, Halves, Judges, LabelSetScore, Ranking
from runner.analysis.subject import AboutTheRun, FigureScope, section_of
from runner.output import figures
from runner.output.document import Section
from runner.output.tables import FOR_PEOPLE, UNKNOWN, RoundedCell, Row
from runner.report.commands.shared import (
    Titled,
    add_tables,
    arm_name,
    scope,
    section_about,
)

MAX_FLIPS_NAMED = 5


@section_of.register
def section(found: Judges, output_format: str) -> Section:
    section = section_about(*found.studies)
    if found.left_out:
        section.note(f"Left out, with one label set or none: {', '.join(found.left_out)}.")
    if not found.agreement:
        section.note("There is one label set, so only the splits are compared.")
    section.note(*map(_halving, found.halves))
    tables: Titled = defaultdict(list)
    tables["Agreement between label sets"] = list(map(_agreement, found.agreement))
    for about in found.studies:
        for question in about.questions:
            asked = about.study, question
            scores = [each for each in found.scores if (each.study, each.question) == asked]
            if output_format in FOR_PEOPLE:
                title = f"Accuracy on {question} in {about.study}, with 95% intervals"
                tables[title] = _side_by_side(found, scores)
            else:
                tables["Accuracy under each label set"] += [_score(found, s) for s in scores]
            rankings = [each for each in found.rankings if (each.study, each.question) == asked]
            tables["Rankings"] += map(_ranking, rankings)
            if rankings:
                section.note(*_ranking_notes(found, about, rankings))
    add_tables(section, tables)
    return section


def _agreement(each: Agreement) -> Row:
    names = ("study", "question", "label_set_a", "label_set_b", "agreed", "cases")
    return {name: getattr(each, name) for name in names} | {
        "agreement": figures.percent(each.agreement),
        "95%": figures.interval(each.ci_low, each.ci_high),
        "kappa": figures.rounded(each.kappa, 2),
        "kappa 95%": figures.between(each.kappa_low, each.kappa_high),
    }


def _score(found: Judges, score: LabelSetScore) -> Row:
    return scope(score) | {
        "arm": arm_name(score.arm, score.study, found),
        "cases": score.cases,
        "accuracy": figures.percent(score.accuracy),
        "95%": figures.interval(score.ci_low, score.ci_high),
    }


def _side_by_side(found: Judges, scores: Sequence[LabelSetScore]) -> list[Row]:
    """A row for each arm, and a column for each label set, split and cohort."""
    headings = [", ".join([each.label_set, *_parts(each)]) for each in scores]
    by_arm: dict[str, dict[str, RoundedCell | None]] = {}
    for each, heading in zip(scores, headings, strict=True):
        cells = by_arm.setdefault(arm_name(each.arm, each.study, found), dict.fromkeys(headings))
        ends = figures.interval(each.ci_low, each.ci_high).text.removesuffix("%")
        text = f"{figures.percent(each.accuracy).text} of {each.cases} ({ends})"
        cells[heading] = RoundedCell(each.accuracy, text)
    return [{"arm": name, **cells} for name, cells in by_arm.items()]


def _ranking(ranking: Ranking) -> Row:
    clear = [f"{a} > {b}" for a, b in ranking.clear]
    pairs = len(ranking.accuracy) * (len(ranking.accuracy) - 1) // 2
    text = f"{len(clear)} of {pairs} gaps" if len(clear) > 2 else ", ".join(clear) or UNKNOWN
    return scope(ranking) | {
        "ranking": _order(ranking),
        "top two, p": figures.p_value(ranking.top_two_p),
        "beyond the noise": RoundedCell(clear, text),
    }


def _ranking_notes(found: Judges, about: AboutTheRun, rankings: Sequence[Ranking]) -> Iterator[str]:
    """The notes on one question's rankings."""
    if not all(each.same_cases for each in rankings):
        yield (
            "The arms decided different cases. Each is ranked on its own, and each gap is tested "
            "on those that both decided."
        )
    prefix = f"{rankings[0].question}: " if len(about.questions) > 1 else ""
    flips = [each for each in found.reversals if each.leads in rankings]
    for flip in flips[:MAX_FLIPS_NAMED]:
        yield (
            f"{prefix}The ranking flips: {flip.arm} leads {flip.other} {_where(flip.leads)}, and "
            f"trails it {_where(flip.trails)}."
        )
    if (more := len(flips) - MAX_FLIPS_NAMED) > 0:
        yield f"{prefix}{more} more of its pairs change places."
    if not any(each.clear for each in rankings):
        yield f"{prefix}Every gap between arms is within the noise."
    yield (
        "A gap is beyond the noise at p < 0.05 by the paired test, with Holm's correction for "
        "the pairs of its row."
    )


def _order(ranking: Ranking) -> str:
    text = next(iter(ranking.accuracy))
    for (_, above), (arm, below) in pairwise(ranking.accuracy.items()):
        text += f" {'=' if abs(above - below) < 1e-12 else '>'} {arm}"
    return text


def _parts(of: FigureScope) -> list[str]:
    return [name for name in (of.split, of.cohort) if name != "all"]


def _where(of: FigureScope) -> str:
    labels = "where all agree" if of.label_set == AGREED else f"under {of.label_set}"
    return f"{labels} ({', '.join(_parts(of))})" if _parts(of) else labels


def _halving(halves: Halves) -> str:
    has = "no splits" if halves.split == "all" else f"only the {halves.split} split"
    return (
        f"The run has {has}, so its cases were halved with seed {halves.seed}, and are shown "
        "whole and in halves."
    )
