"""Whether the scores can be leaned on: repeats, deadlines, option order, versions and labels."""

from db.database import IN_STUDY
from policy.deadline import CAUSES
from runner.output.document import Exhibit, Section
from runner.output.tables import Row
from runner.report.source import Cell, Columns, interval, number, percent, share
from runner.report.study.reading import STRATA, ReportedStudy

_MOST_ROWS_OPEN = 12


def stability(study: ReportedStudy, section: Section) -> None:
    # Imported results have as many repeats as their rows, whatever the plan says.
    if study.plan["repeats"] > 1 or any(row["n"] > row["cases"] for row in study.accuracy.rows):
        columns: dict[str, Cell] = {
            "same answer every time": share("stable", "cases"),
            **{f"{how} right": f"{how}_right" for how in ("always", "sometimes", "never")},
        }
        section.add(_by_arm(study, "stability", "Stability across repeats", STRATA, columns))


def fallbacks(study: ReportedStudy, section: Section) -> None:
    if not any(map(_may_have_a_deadline, study.plan["arms"])):
        return
    columns: dict[str, Cell] = {
        "question": "question",
        "default held": share("fallbacks"),
        **{cause: cause for cause in CAUSES},
    }
    title = "Fallbacks, which accuracy scores as the default"
    section.add(_by_arm(study, "fallbacks", title, (), columns))


def order_bias(study: ReportedStudy, section: Section) -> None:
    if study.plan["shuffled"]:
        columns = {
            "chose the first option": share("chose_first"),
            "95% interval": interval,
            "chance": percent("chance"),
        }
        section.add(_by_arm(study, "order_bias", "Order bias", ("question", "split"), columns))


def versions(study: ReportedStudy, section: Section) -> None:
    if study.rows("""
        SELECT model FROM _attempts WHERE run = $run AND outcome = 'ok' GROUP BY model
        HAVING min(served_model) <> max(served_model)"""):
        columns: dict[str, Cell] = {
            "version": "served_model",
            "correct": share("correct"),
            "95% interval": interval,
        }
        title = "Accuracy by served version"
        section.add(_by_arm(study, "accuracy_by_version", title, STRATA, columns))


def label_agreement(study: ReportedStudy, section: Section) -> None:
    people = [row for row in study.arms.rows if row["by_person"]]
    added = study.rows(f"SELECT DISTINCT label_set FROM _given_labels WHERE {IN_STUDY}")
    if len(people) + len(added) < 2 and (study.brief or not study.accuracy.varying("label_set")):
        return
    found = study.source.query(
        f"FROM label_agreement WHERE {IN_STUDY} AND split IS NULL ORDER BY ALL"
    )
    columns: dict[str, Cell] = {
        **found.varying("question"),
        "labels": "label_set_a",
        "against": "label_set_b",
        "agreed": share("agreed", "cases"),
        "95% interval": interval,
        "kappa": number("kappa"),
    }
    folded = len(found.rows) > _MOST_ROWS_OPEN
    section.add(found.exhibit("Agreement between label sets", columns, folded=folded))


def _by_arm(
    study: ReportedStudy, view: str, title: str, strata: tuple[str, ...], columns: Columns
) -> Exhibit | None:
    found = study.view(view, *strata)
    shown = {**study.labels(found, *strata), **columns}
    return found.exhibit(title, shown, folded=len(found.rows) > _MOST_ROWS_OPEN)


def _may_have_a_deadline(arm: Row) -> bool:
    """A Python arm may set its own, and a route may have such a stage."""
    return arm["kind"] in ("python", "route") or "deadline_ms" in (arm["spec"] or "")
