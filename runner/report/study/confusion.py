"""Which labels each arm mistook for which."""

from collections import Counter
from collections.abc import Sequence

from db.database import IN_STUDY
from runner.output.tables import Row, Table
from runner.report.document import Exhibit, Mistake, Section
from runner.report.study.reading import Study

MOST_MATRIX_LABELS = 12
MOST_MATRICES = 12
MOST_CONFUSIONS = 10
_ERROR = "(error)"


def add(study: Study, section: Section) -> None:
    """A matrix for each arm, or its commonest confusions where a matrix would be too large."""
    found = study.focused().query(f"""
        FROM confusion WHERE {IN_STUDY} AND label_set = $label_set
            AND split = $split ORDER BY n DESC, question, arm, label, answer""")
    drawn, matrices = study.focus.questions, 0
    leaders = [study.arm(row) for name in drawn[:1] for row in study.ranked(name)[:2]]
    pooled = ", all cohorts together" if study.accuracy.varying("cohort") else ""
    unshown: list[Row] = []
    for question in study.plan["questions"]:
        rows = [row for row in found.rows if row["question"] == question["question"]]
        used = {row[key] for row in rows for key in ("label", "answer")} - {None}
        labels = [name for name in question["options"] or () if name in used]
        labels += sorted(used - set(labels))
        arms = study.in_order(found.having(rows)).grouped(study.arm)
        too_large = len(labels) > MOST_MATRIX_LABELS or matrices + len(arms) > MOST_MATRICES
        if too_large or question["question"] not in drawn:
            unshown += [row for row in rows if row["answer"] != row["label"]]
            continue
        about = f", {question['question']}" if found.varying("question") else ""
        for arm, cells in arms.items():
            folded = question["question"] != drawn[0] or arm not in leaders
            title = f"Confusion: {arm}{about}{pooled}"
            section.add(_matrix(title, found.sql, labels, cells, folded=folded))
            matrices += 1
    for arm, rows in study.in_order(found.having(unshown)).grouped(study.arm).items():
        commonest = sorted(rows, key=lambda row: -row["n"])[:MOST_CONFUSIONS]
        title, folded = f"Commonest confusions: {arm}{pooled}", bool(matrices) or arm not in leaders
        section.add(_list(title, found.sql, commonest, bool(found.varying("question")), folded))


def _mistake(row: Row) -> Mistake:
    return Mistake(row["arm"], row["question"], row["label"], row["answer"])


def _list(title: str, sql: str, rows: Sequence[Row], by_question: bool, folded: bool) -> Exhibit:
    shown = [
        {"times": row["n"], "label": row["label"], "answer": row["answer"] or _ERROR}
        | ({"question": row["question"]} if by_question else {})
        for row in rows
    ]
    opens = {(place, 0): _mistake(row) for place, row in enumerate(rows)}
    return Exhibit(title, sql=sql, table=Table.of("", shown), folded=folded, opens=opens)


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
