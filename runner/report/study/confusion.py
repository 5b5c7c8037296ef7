"""Which labels each arm mistook for which."""

from collections import Counter

from runner.output.tables import Row, Table
from runner.report.document import Exhibit, Section
from runner.report.source import Cell
from runner.report.study.reading import IN_STUDY, Study

MOST_MATRIX_LABELS = 12
MOST_MATRICES = 12
MOST_CONFUSIONS = 12
_ERROR = "(error)"


def add(study: Study, section: Section) -> None:
    """A matrix for each arm, or the commonest confusions where matrices would be too large."""
    found = study.focused().query(f"""
        FROM confusion WHERE {IN_STUDY} AND label_set = $label_set
            AND split = $split ORDER BY n DESC, question, arm, label, answer""")
    matrices: list[Exhibit] = []
    unshown = []
    drawn = study.focus.questions
    leaders = [study.arm(row) for name in drawn[:1] for row in study.ranked(name)[:2]]
    for question in study.plan["questions"]:
        rows = [row for row in found.rows if row["question"] == question["question"]]
        used = {row[key] for row in rows for key in ("label", "answer")} - {None}
        labels = [name for name in question["options"] or () if name in used]
        labels += sorted(used - set(labels))
        arms = study.in_order(found.having(rows)).grouped(study.arm)
        too_large = len(labels) > MOST_MATRIX_LABELS or len(matrices) + len(arms) > MOST_MATRICES
        if too_large or question["question"] not in drawn:
            unshown += [row for row in rows if row["answer"] != row["label"]]
            continue
        about = f", {question['question']}" if found.varying("question") else ""
        for arm, cells in arms.items():
            folded = question["question"] != drawn[0] or arm not in leaders
            title = f"Confusion: {arm}{about}"
            matrices.append(_matrix(title, found.sql, labels, cells, folded=folded))
    rest = found.having(sorted(unshown, key=lambda row: -row["n"])[:MOST_CONFUSIONS])
    columns: dict[str, Cell] = {
        **study.labels(found, "question"),
        "label": "label",
        "answer": lambda row: row["answer"] or _ERROR,
        "decisions": "n",
    }
    section.add(*matrices, rest.exhibit("Commonest confusions", columns, folded=bool(matrices)))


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
    )
