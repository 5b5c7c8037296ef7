"""Which labels each arm mistook for which."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace

from db.database import IN_STUDY
from db.schema import literal
from runner.analysis.confusions import Confusion, commonest_confusions
from runner.output.document import Exhibit, Mistake, Section
from runner.output.tables import Row, Table, table
from runner.report.commands.errors import split_warning
from runner.report.study.reading import ReportedStudy

MOST_MATRIX_LABELS = 12
MOST_MATRICES = 12
MOST_CONFUSIONS = 10
_ERROR = "(error)"


def add(study: ReportedStudy, section: Section) -> None:
    """Each arm's commonest confusions with some of their cases, and a matrix where one fits."""
    drawn = study.focus.questions
    if not drawn:
        return
    leaders = [study.arm(row) for row in study.ranked(drawn[0])[:2]]
    pooled = ", all cohorts together" if study.accuracy.varying("cohort") else ""
    _add_lists(study, section, leaders, pooled)
    found = study.focused().query(f"""
        FROM confusion WHERE {IN_STUDY} AND label_set = $label_set
            AND split = $split ORDER BY n DESC, question, arm, label, answer""")
    matrices = 0
    for question in (each for each in study.plan["questions"] if each["question"] in drawn):
        rows = [row for row in found.rows if row["question"] == question["question"]]
        used = {row[key] for row in rows for key in ("label", "answer")} - {None}
        labels = [name for name in question["options"] or () if name in used]
        labels += sorted(used - set(labels))
        arms = study.in_order(found.having(rows)).grouped(study.arm)
        if len(labels) > MOST_MATRIX_LABELS or matrices + len(arms) > MOST_MATRICES:
            continue
        about = f", {question['question']}" if found.varying("question") else ""
        for arm, cells in arms.items():
            folded = question["question"] != drawn[0] or arm not in leaders
            title = f"Confusion: {arm}{about}{pooled}"
            section.add(_matrix(title, found.sql, labels, cells, folded=folded))
            matrices += 1


def _add_lists(study: ReportedStudy, section: Section, leaders: Sequence[str], pooled: str) -> None:
    subject, label_set = study.subject, study.focus.label_set
    graded = f"FROM _graded WHERE {IN_STUDY} AND label_set = {literal(label_set)} AND NOT disputed"
    every = commonest_confusions(subject, graded, MOST_CONFUSIONS)
    command = study.source.command(
        "errors", study.run, "--study", study.name, "--label-set", label_set
    )
    for arm in subject.arms:
        own = sorted((each for each in every if each.arm == arm), key=lambda each: -each.n)
        if own := own[:MOST_CONFUSIONS]:
            name = study.arm({"arm": arm})
            where = "" if own[0].split == "all" else f", in the {own[0].split} split"
            listed = _list(f"Commonest confusions: {name}{where}{pooled}", own, study)
            section.add(replace(listed, sql=command, folded=name not in leaders[:1]))


def _mistake(row: Row) -> Mistake:
    return Mistake(row["arm"], row["question"], row["label"], row["answer"])


def _list(title: str, confusions: Sequence[Confusion], study: ReportedStudy) -> Exhibit:
    rows = [
        {
            "times": each.n,
            "question": each.question,
            "label": each.label,
            "answer": each.answer,
            "for example": "\n".join(
                f"{case.case_id}: {case.text}" if case.text else case.case_id
                for case in each.examples
            ),
        }
        for each in confusions
    ]
    return Exhibit(
        title,
        table=table("", rows, spared=["question"] if len(study.plan["questions"]) == 1 else []),
        note=" ".join(split_warning(confusions)),
        opens={(place, 0): _mistake(asdict(each)) for place, each in enumerate(confusions)},
        quotes=[case.case_id for each in confusions for case in each.examples if case.text],
    )


def _matrix(title: str, sql: str, labels: list[str], rows: list[Row], *, folded: bool) -> Exhibit:
    counts = Counter({(row["label"], row["answer"]): row["n"] for row in rows})
    answers = [*labels, None] if any(row["answer"] is None for row in rows) else labels
    cells = {label: [counts[label, answer] for answer in answers] for label in labels}
    cells = {label: line for label, line in cells.items() if any(line)}
    return Exhibit(
        title,
        sql=sql,
        table=Table(
            "",
            ["label", *(_ERROR if answer is None else answer for answer in answers)],
            [[label, *line] for label, line in cells.items()],
        ),
        note="A row for each label, and a column for each answer.",
        folded=folded,
        shades=[[0, *(count / sum(line) for count in line)] for line in cells.values()],
        opens={
            (list(cells).index(row["label"]), answers.index(row["answer"]) + 1): _mistake(row)
            for row in rows
            if row["answer"] != row["label"]
        },
    )
